"""`rlm`: its options, and the steps of its fit."""

from batten.data.threads import computing
from batten.engine.model_matrix import HeldMatrix
from batten.errors import one_of
from batten.frame.frame import WEIGHT
from batten.methods.rlm.solver import TUNING_CONSTANTS, m_estimate
from batten.methods.robust.fit import ROBUST_RECORD, LeastSquaresStart
from batten.model.assembly import constant_deviance
from batten.model.linear import LinearModel
from batten.model.method import Method, register
from batten.tables import Data, Weights


@computing()
def rlm(
    formula: str, data: Data, *, psi: str = "huber", weights: Weights = None, missing: str = "warn"
) -> LinearModel:
    """A linear model by M-estimation, as `MASS::rlm`.

    Args:
        formula: As for `lm`.
        data: As for `lm`.
        psi: `"huber"` bounds an outlier's influence; `"bisquare"` takes it to zero.
        weights: As for `lm`: inverse variances.
        missing: As for `lm`.
    """
    one_of("psi", psi, TUNING_CONSTANTS)
    start = LeastSquaresStart(formula, data, weights, missing)
    matrix = HeldMatrix(start.plan, start.block)
    estimate = m_estimate(matrix, start.y, start.block[WEIGHT], start.beta, psi)
    null = constant_deviance(start.training)
    description = f"Psi function: {psi}"
    return LinearModel(start.fit("rlm", estimate, start.training.family, null, description))


register(Method(verb=rlm, model=LinearModel, records=(ROBUST_RECORD,)))
