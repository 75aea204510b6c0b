"""`quantreg`: its options, and the steps of its fit."""

import numpy as np

from batten.data.threads import computing
from batten.engine.dense import DenseLayout
from batten.families import quantile
from batten.frame.frame import WEIGHT
from batten.limits import number_between
from batten.methods.quantreg.solver import quantile_fit
from batten.methods.robust.fit import ROBUST_RECORD, LeastSquaresStart, weighted_quantile
from batten.model.linear import LinearModel
from batten.model.method import Method, register
from batten.tables import Data, Weights


@computing()
def quantreg(
    formula: str, data: Data, *, tau: float = 0.5, weights: Weights = None, missing: str = "warn"
) -> LinearModel:
    """Linear quantile regression, as `quantreg::rq`, with the standard errors of `se = "ker"`.

    Args:
        formula: As for `lm`.
        data: As for `lm`.
        tau: The quantile.
        weights: As for `lm`. They multiply each row's loss.
        missing: As for `lm`.
    """
    tau = number_between("tau", tau, 0, 1)
    family = quantile(tau)
    start = LeastSquaresStart(formula, data, weights, missing)
    weight = start.block[WEIGHT]
    x = (DenseLayout(start.plan).encode(start.block).columns * weight).T
    estimate = quantile_fit(x, start.y * weight, start.beta, tau)
    constant = np.array([[weighted_quantile(start.y, weight, tau)]])
    null = family.deviance(start.y, constant, weight).sum()
    return LinearModel(start.fit("quantreg", estimate, family, null, f"Quantile: {tau:g}"))


register(
    Method(
        verb=quantreg,
        model=LinearModel,
        records=(ROBUST_RECORD,),
        default_metric=lambda options: "deviance",
    )
)
