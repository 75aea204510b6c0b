"""`rlm` and `quantreg`: linear models that resist outliers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.threads import computing
from batten.engine.dense import DenseLayout
from batten.engine.matrices import Dense
from batten.engine.model_matrix import HeldMatrix
from batten.errors import one_of
from batten.families import quantile, resolve
from batten.fitting.penalised import Compiled, column_centres, compile_terms
from batten.fitting.posterior import Posterior
from batten.frame.frame import RESPONSE, WEIGHT, offset_of
from batten.frame.training import Training
from batten.inference.linear import LinearPredictor
from batten.limits import number_between
from batten.methods.boosting.solver import weighted_quantile
from batten.methods.quantreg.solver import RobustFit, m_estimate, quantile_fit
from batten.model import assembly
from batten.model.core import StoredStatistics
from batten.model.linear import LinearModel
from batten.present import summary
from batten.present.document import Section, degrees, number


@dataclass(frozen=True, eq=False, repr=False)
class RobustModel(StoredStatistics, LinearModel):
    estimates: Posterior
    description: str
    values: dict[str, Any]

    @property
    def linear(self) -> LinearPredictor:
        return LinearPredictor(self.estimates)

    @property
    def _test_df(self) -> float:
        return self.values["df_residual"]

    def _sections(self) -> list[Section]:
        values = self.values
        size = (
            f"Residual scale: {number(values['sigma'])}"
            if "sigma" in values
            else f"Check loss: {number(values['deviance'] / 2, 5)}"
        )
        return [
            Section(lines=[self.description]),
            *super()._sections(),
            Section(lines=[summary.SIGNIFICANCE]),
            Section(lines=[f"{size} on {degrees(values['df_residual'])} degrees of freedom"]),
        ]


def _least_squares(
    formula: str, data: Any, weights: Any, missing: str
) -> tuple[Training, Compiled, Array, Array]:
    """The rows, their plan, the response less its offset, and the least squares coefficients."""
    training, terms = assembly.parametric_training(
        formula, data, resolve("gaussian"), weights, missing
    )
    block = training.rows.block
    compiled = compile_terms(terms, training.family, training.rows)
    beta = compiled.first.beta + np.linalg.solve(compiled.first.gram.core, compiled.first.score)
    return training, compiled, block[RESPONSE] - np.ravel(offset_of(block)), beta


def _model(
    verb: str,
    training: Training,
    compiled: Compiled,
    fit: RobustFit,
    description: str,
    values: dict[str, Any],
) -> RobustModel:
    plan, n = compiled.matrix.plan, len(training.rows)
    centres = column_centres(plan, compiled.first.gram)
    estimates = Posterior(
        plan=plan,
        beta=fit.beta,
        means=centres,
        inverse=Dense(fit.covariance),
        scale=1.0,
        aliasing=compiled.aliasing,
    )
    eta = compiled.matrix.eta(fit.beta)
    sizes = {"nobs": n, "edf": float(plan.size), "df_residual": float(n - plan.size)}
    values = sizes | assembly.deviances(training, eta, values.pop("null_deviance", None)) | values
    notes = assembly.fit_notes(training, plan, 0)
    fields = assembly.common_fields(verb, training, eta, notes, fit.convergence)
    return RobustModel(
        **fields,
        estimates=estimates,
        description=description,
        values=values | {"converged": fit.convergence.converged},
    )


@computing()
def rlm(
    formula: str, data: Any, *, psi: str = "huber", weights: Any = None, missing: str = "warn"
) -> RobustModel:
    """A linear model by M-estimation, as `MASS::rlm`.

    Args:
        formula: As for `lm`.
        data: As for `lm`.
        psi: `"huber"` bounds an outlier's pull; `"bisquare"` takes it to zero.
        weights: As for `lm`: inverse variances.
        missing: As for `lm`.
    """
    one_of("psi", psi, ("huber", "bisquare"))
    training, compiled, y, beta = _least_squares(formula, data, weights, missing)
    block = training.rows.block
    fit = m_estimate(HeldMatrix(compiled.matrix.plan, block), y, block[WEIGHT], beta, psi)
    return _model(
        "rlm",
        training,
        compiled,
        fit,
        f"Psi function: {psi}",
        {"sigma": fit.spread, "scale": fit.spread**2},
    )


@computing()
def quantreg(
    formula: str, data: Any, *, tau: float = 0.5, weights: Any = None, missing: str = "warn"
) -> RobustModel:
    """Linear quantile regression, as `quantreg::rq`, with the standard errors of `se = "ker"`.

    Args:
        formula: As for `lm`.
        data: As for `lm`.
        tau: The quantile.
        weights: As for `lm`. They multiply each row's loss.
        missing: As for `lm`.
    """
    tau = number_between("tau", tau, 0, 1)
    training, compiled, y, beta = _least_squares(formula, data, weights, missing)
    block, family = training.rows.block, quantile(tau)
    weight = block[WEIGHT]
    fit = quantile_fit(
        (DenseLayout(compiled.matrix.plan).encode(block).columns * weight).T,
        y * weight,
        beta,
        tau,
    )
    null = family.deviance(y, np.array([[weighted_quantile(y, weight, tau)]]), weight).sum()
    return _model(
        "quantreg",
        replace(training, family=family),
        compiled,
        fit,
        f"Quantile: {tau:g}",
        {"null_deviance": null},
    )
