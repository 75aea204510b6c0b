"""The model that `lm`, `glm` and `gam` return."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data.frames import make_table
from batten.data.summaries import Numbers
from batten.data.threads import computing
from batten.engine.matrices import Symmetric
from batten.errors import BattenError
from batten.families import Family
from batten.fitting.penalised import PenalisedFit, approach, compile_terms, finish
from batten.fitting.probes import probes
from batten.frame.frame import RESPONSE, WEIGHT
from batten.inference import checks, patterns
from batten.inference.linear import PenalisedPredictor
from batten.inference.nested import sequential_table
from batten.inference.residuals import leverages
from batten.inference.smooth_tests import corrected_edf, reference_edf, smooth_table, wald_table
from batten.inference.unconditional import Allowance, unconditional_inverse
from batten.limits import number_between
from batten.model.core import StoredStatistics
from batten.model.linear import LinearModel
from batten.present import summary
from batten.present.document import Section


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodModel(StoredStatistics, LinearModel):
    """A fit by penalised likelihood. For `lm` and `glm` there is no penalty."""

    fit: PenalisedFit
    values: dict[str, Any]

    @cached_property
    def linear(self) -> PenalisedPredictor:
        fit = self.fit
        precision = fit.penalty.values
        return PenalisedPredictor(fit.posterior(self.values["scale"]), precision=precision)

    def _with_cuts(self, inverse: Symmetric) -> PenalisedPredictor:
        """The predictor with this covariance, and the errors of any cut points."""
        if cuts := self.fit.cut_errors:
            inverse = inverse.plus_outer(cuts.beta.T)
        return replace(
            self.linear, posterior=replace(self.linear.posterior, inverse=inverse), cut_errors=cuts
        )

    @cached_property
    def _reported(self) -> PenalisedPredictor:
        return self._with_cuts(self.fit.inverse)

    @cached_property
    def _allowed(self) -> dict[Allowance, PenalisedPredictor]:
        return {}

    def _allowing(self, allowance: Allowance) -> PenalisedPredictor:
        if allowance not in self._allowed:
            inverse = unconditional_inverse(self.fit, self.values["scale"], allowance)
            self._allowed[allowance] = self._with_cuts(inverse)
        return self._allowed[allowance]

    @property
    def sp(self) -> "pd.Series[float]":
        """The smoothing parameters by penalty, on mgcv's scale. `gam(sp=...)` takes them back."""
        return pd.Series(self.fit.sp.copy(), index=self.fit.design.sp_labels, dtype=float)

    @property
    def knots(self) -> dict[str, Any]:
        """Each smooth's knots; for a tensor product, a list with each margin's."""
        found = {s.label: [k.copy() for k in s.knots] for _, s, _ in self.fit.design.smooths}
        return {label: own[0] if len(own) == 1 else own for label, own in found.items() if own}

    @property
    def penalties(self) -> dict[str, pd.DataFrame]:
        """Each penalty matrix, on its smooth's coefficients, before it is multiplied by `sp`."""
        return {
            label: pd.DataFrame(matrix, index=names, columns=names)
            for label, names, matrix in self.fit.design.penalty_matrices()
        }

    @computing()
    def spread(self, new: Any = None, level: float = 0.95, unconditional: bool = True) -> Any:
        """For `gaussian_ls`, the standard deviation: a table of `fit`, `se`, `lower`, `upper`."""
        if not self.family.models_spread:
            raise BattenError("spread() is for family='gaussian_ls'. Here, see sigma in glance().")
        fitted = self._fitted_for_band(unconditional)
        return make_table(fitted.spread(new, number_between("level", level, 0, 1)), self.kind)

    def _smooths(self) -> dict[str, Any]:
        return smooth_table(self.fit, self.values["scale"], self._test_df)

    def _leverages(self) -> Array:
        block = self._fitted.used.block
        unit = self.linear.at_unit_scale()
        eta = self._fitted.training.eta
        return leverages(self.family, block[RESPONSE], eta, block[WEIGHT], unit.variance(block))

    def _nested(self) -> tuple[float, float]:
        fit, values = self.fit, self.values
        if fit.family.has_rough_information:
            raise BattenError("Quantile fits each have a loss of their own. Test with smooths().")
        used = reference_edf(fit).sum() + corrected_edf(fit) - values["edf"]
        # Deviances at different values of a family's parameter cannot be compared.
        by_likelihood = fit.family.free or not fit.family.shares_formula
        deviance = -2 * values["loglik"] if by_likelihood else values["deviance"]
        return values["nobs"] - used, deviance

    @property
    def _nested_scale(self) -> float:
        return 1.0 if self.fit.family.free else self.values["scale"]

    @property
    def _chose_smoothness(self) -> bool:
        return bool(np.isnan(self.fit.design.sp).any())

    def _anova(self) -> dict[str, Any]:
        if self.verb == "gam" or not self.family.shares_formula:
            return wald_table(self.fit, self._reported.posterior, self._test_df)
        return sequential_table(self.fit, self._fitted.training.rows, self.values, self._test_df)

    @property
    def _can_refit(self) -> bool:
        """A shaped smooth's penalty depends on a first fit, and so on `gamma`."""
        return not any(smooth.shape for _, smooth, _ in self.fit.design.smooths)

    def _refitter(self) -> Callable[..., tuple[Array, Family]]:
        compiled = compile_terms(self.fit.design.terms, self.family, self._fitted.training.rows)

        def refit(gamma: float) -> tuple[Array, Family]:
            cost = number_between("gamma", gamma, 0)
            route = approach(compiled, self.family, self.fit.method, cost, self.fit.ridge)
            fit = finish(compiled, route, self.fit.ridge)[0]
            if not fit.convergence.converged:
                raise BattenError("The fit did not converge.")
            return fit.beta, fit.family

        return refit

    def _own_checks(self) -> tuple[list[checks.Finding], dict[str, Any]]:
        fit, fitted = self.fit, self._fitted
        rows = fitted.training.rows
        distinct = cache(lambda key: Numbers.at(rows, key).distinct)
        looks = probes(fit.design, len(rows), distinct)
        sized = patterns.basis_size(fit, looks, fitted.cell_sums([own.grid for own in looks]))
        entangled, shares = checks.concurvity(fit, rows)
        sizes = patterns.k_indices(fit, *fitted.checked_rows())
        return [*sized, *entangled], {"basis_size": sizes, "concurvity": shares}

    @property
    def _smoothed_keys(self) -> set[str]:
        smooths = (smooth for _, smooth, _ in self.fit.design.smooths if smooth.kind != "re")
        return {key for smooth in smooths for key in smooth.keys}

    def _sections(self) -> list[Section]:
        family, values, df = self.family, self.values, self._test_df
        head = [summary.family_section(family)]
        title = "Parametric coefficients" if self.verb == "gam" else "Coefficients"
        tables = summary.coefficient_section(title, self._tidy(), df)
        tables += summary.smooth_section(
            "Approximate significance of smooth terms", self._smooths(), df
        )
        if self.verb == "lm":
            head, foot = [], summary.least_squares_lines(values)
        elif self.verb == "glm":
            intercepts = sum(term.is_intercept for term in self.fit.design.terms)
            foot = summary.deviance_lines(values, values["nobs"] - intercepts)
        else:
            names = {"REML": "-REML", "ML": "-ML", "GCV": "UBRE" if family.scale_known else "GCV"}
            foot = summary.additive_lines(values, names[self.fit.method])
        return [*head, *tables, Section(lines=[summary.SIGNIFICANCE]), Section(lines=foot)]
