"""The start, the fit and the record that `rlm` and `quantreg` share."""

from dataclasses import dataclass, replace

import numpy as np

from batten.arrays import Array, are_unit
from batten.engine.matrices import Dense
from batten.families import Family, resolve
from batten.fitting.compiling import column_centres, compile_terms
from batten.fitting.convergence import Convergence
from batten.fitting.posterior import Posterior
from batten.frame.frame import RESPONSE, offset_of
from batten.inference.linear import LinearPredictor
from batten.inference.statistics import glance_row
from batten.model.assembly import common_fields, deviance_at, parametric_training
from batten.model.linear import LinearFit
from batten.model.notes import fit_notes
from batten.model.records import fit_record, statistics_key
from batten.present import summary
from batten.present.document import Section, degrees, number
from batten.storage.schema import Tagged
from batten.storage.types import TEXT
from batten.tables import Data, Weights


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RobustFit(LinearFit):
    estimates: Posterior
    description: str

    @property
    def linear(self) -> LinearPredictor:
        return LinearPredictor(self.estimates)

    @property
    def test_df(self) -> float:
        return self.statistics["df_residual"]

    def sections(self) -> list[Section]:
        if "sigma" in self.statistics:
            size = f"Residual scale: {number(self.statistics['sigma'])}"
        else:
            size = f"Check loss: {number(self.statistics['deviance'] / 2, 5)}"
        return [
            Section(lines=[self.description]),
            *self.coefficient_sections(),
            Section(lines=[summary.SIGNIFICANCE]),
            Section(lines=[f"{size} on {degrees(self.test_df)} degrees of freedom"]),
        ]


@dataclass(frozen=True, kw_only=True)
class RobustEstimate:
    """`sigma` is the residuals' robust scale, for a method that reports one."""

    beta: Array
    covariance: Array
    convergence: Convergence
    sigma: float | None = None


class LeastSquaresStart:
    """The rows, their response `y` less its offset, and its least squares coefficients `beta`."""

    def __init__(self, formula: str, data: Data, weights: Weights, missing: str) -> None:
        gaussian = resolve("gaussian")
        self.training, terms = parametric_training(formula, data, gaussian, weights, missing)
        self._compiled = compile_terms(terms, gaussian, self.training.rows)
        first = self._compiled.first
        self.plan = self._compiled.matrix.plan
        self.block = self.training.rows.block
        self.y = self.block[RESPONSE] - np.ravel(offset_of(self.block))
        self.beta = first.beta + np.linalg.solve(first.gram.core, first.score)

    def fit(
        self, verb: str, estimate: RobustEstimate, family: Family, null: float, description: str
    ) -> RobustFit:
        """The fit at a robust estimate. `family` gives its deviance, and `null` a constant's."""
        training = replace(self.training, family=family)
        posterior = Posterior(
            plan=self.plan,
            beta=estimate.beta,
            means=column_centres(self.plan, self._compiled.first.gram),
            inverse=Dense(estimate.covariance),
            scale=1.0,
            aliasing=self._compiled.aliasing,
        )
        eta = self._compiled.matrix.eta(estimate.beta)
        sigma = estimate.sigma
        statistics = glance_row(
            nobs=len(training.rows),
            edf=self.plan.size,
            deviance=deviance_at(training, eta),
            null_deviance=null,
            is_least_squares=family.is_linear,
            further=None if sigma is None else {"sigma": sigma, "scale": sigma**2},
            convergence=estimate.convergence,
        )
        notes = fit_notes(training, self.plan, 0)
        common = common_fields(verb, training, eta, notes, estimate.convergence)
        return RobustFit(
            **common, estimates=posterior, description=description, reported=statistics
        )


ROBUST_RECORD = fit_record(
    "robust_model",
    RobustFit,
    estimates=Tagged("linear_predictor"),
    description=TEXT,
    statistics=statistics_key("df_residual"),
)


def weighted_quantile(values: Array, weight: Array, share: float) -> float:
    if are_unit(weight):
        return float(np.quantile(values, share))
    return float(np.quantile(values, share, weights=weight, method="inverted_cdf"))
