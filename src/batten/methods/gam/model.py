"""The fit and the model of `lm`, `glm` and `gam`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data.summaries import Numbers
from batten.data.threads import computing
from batten.engine.matrices import Symmetric
from batten.errors import BattenError
from batten.families import Family
from batten.fitting.compiling import compile_terms
from batten.fitting.penalised import PenalisedFit, approach, finish, fit_penalised
from batten.fitting.probes import probes
from batten.inference import checks, patterns
from batten.inference.checks import Finding
from batten.inference.diagnostics import checked_rows, used_leverages
from batten.inference.distributions import changes
from batten.inference.intervals import spread_table
from batten.inference.linear import PenalisedPredictor
from batten.inference.residual_checks import cell_sums
from batten.inference.smooth_tests import (
    corrected_edf,
    smooth_table,
    total_reference_edf,
    wald_table,
)
from batten.inference.unconditional import MEAN, Allowance, unconditional_inverse
from batten.inference.variances import variance_table
from batten.limits import number_between
from batten.methods.gam.reporting import CONVENTIONS, Conventions, foot_lines
from batten.methods.gam.sequential import sequential_table
from batten.model.fit import Fit, Nested, Refit
from batten.model.linear import LinearFit, LinearModel
from batten.present import summary
from batten.present.document import Section
from batten.tables import Columns, Data, UserTable


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LikelihoodFit(LinearFit):
    penalised: PenalisedFit

    @property
    def conventions(self) -> Conventions:
        return CONVENTIONS[self.verb]

    @cached_property
    def linear(self) -> PenalisedPredictor:
        posterior = self.penalised.posterior(self.statistics["scale"])
        return PenalisedPredictor(posterior, precision=self.penalised.penalty.values)

    def _with_cuts(self, inverse: Symmetric) -> PenalisedPredictor:
        """The predictor with this covariance, and the errors of any cut points."""
        if cuts := self.penalised.cut_errors:
            inverse = inverse.plus_outer(cuts.beta.T)
        posterior = replace(self.linear.posterior, inverse=inverse)
        return replace(self.linear, posterior=posterior, cut_errors=cuts)

    @cached_property
    def _conditional(self) -> PenalisedPredictor:
        return self._with_cuts(self.penalised.inverse)

    @cached_property
    def _unconditional(self) -> dict[Allowance, PenalisedPredictor]:
        return {}

    def unconditional_predictor(self, allowance: Allowance) -> PenalisedPredictor:
        if allowance not in self._unconditional:
            inverse = unconditional_inverse(self.penalised, self.statistics["scale"], allowance)
            self._unconditional[allowance] = self._with_cuts(inverse)
        return self._unconditional[allowance]

    def tabulated(self, unconditional: bool = False) -> PenalisedPredictor:
        return self.unconditional_predictor(MEAN) if unconditional else self._conditional

    def smooths(self) -> Columns:
        return smooth_table(self.penalised, self.statistics["scale"], self.test_df)

    def variance_components(self, level: float = 0.95) -> Columns:
        return variance_table(self.penalised, self.frame, self.statistics["scale"], level)

    def leverages(self) -> Array:
        return used_leverages(self.fitted(), self.linear.at_unit_scale())

    def nested(self) -> Nested:
        """Deviances at different values of a family's parameter cannot be compared, so such a
        family is compared by its likelihood."""
        penalised = self.penalised
        statistics = self.statistics
        if self.family.has_rough_information:
            raise BattenError("Quantile fits each have a loss of their own. Test with smooths().")
        used = total_reference_edf(penalised) + corrected_edf(penalised) - statistics["edf"]
        by_likelihood = self.family.free or not self.family.shares_formula
        return Nested(
            df_residual=statistics["nobs"] - used,
            deviance=-2 * statistics["loglik"] if by_likelihood else statistics["deviance"],
            scale=1.0 if self.family.free else statistics["scale"],
            chose_smoothness=bool(np.isnan(penalised.design.sp).any()),
        )

    def compare(self, fits: Sequence[Fit]) -> Columns:
        """With lme4's terms, by the ratio of marginal likelihoods, as lme4 compares them."""
        alike = [fit for fit in fits if isinstance(fit, LikelihoodFit)]
        terms = (term for fit in alike for term in fit.penalised.design.terms)
        if not any(term.joined for term in terms):
            return super().compare(fits)
        if len(alike) < len(fits) or not self.family.has_likelihood:
            raise BattenError(
                "Mixed models are compared by their likelihoods. Fit each with gam(), in a family "
                "that has one."
            )
        deviance, parameters = np.transpose([fit._marginal() for fit in alike])
        return changes(self.statistics["nobs"] - parameters, deviance, scale=1.0, test_df=np.inf)

    def _marginal(self) -> tuple[float, int]:
        """-2 log likelihood by ML, with the penalised terms integrated out, and its parameters."""
        fit = self.penalised
        if (fit.method, fit.gamma) != ("ML", 1):
            if self.sample is None:
                raise BattenError("To compare mixed models after saving, fit them by method='ML'.")
            compiled = compile_terms(fit.design.terms, self.family, self.sample.rows)
            fit = fit_penalised(compiled, self.family, "ML")[0]
        plan = fit.plan
        variances = np.isnan(plan.sp).sum() + sum(plan.angles.values())
        of_family = len(self.family.free) + (not self.family.scale_known)
        return 2 * fit.score, int((~plan.penalised).sum() + variances + of_family)

    def term_tests(self) -> Columns:
        if self.conventions.as_mgcv or not self.family.shares_formula:
            return wald_table(self.penalised, self._conditional.posterior, self.test_df)
        rows = self.fitted().training.rows
        return sequential_table(self.penalised, rows, self.statistics, self.test_df)

    def refitter(self) -> Refit | None:
        """At another `gamma`, unless the fit chose a term's form: a shape's penalty, or axes."""
        penalised = self.penalised
        terms = penalised.design.terms
        if any(term.is_correlated or any(s.shape for s in term.smooths) for term in terms):
            return None
        compiled = compile_terms(terms, self.family, self.fitted().training.rows)

        def refit(gamma: float) -> tuple[Array, Family]:
            gamma = number_between("gamma", gamma, 0)
            route = approach(compiled, self.family, penalised.method, gamma, penalised.ridge)
            refitted = finish(compiled, route, penalised.ridge)[0]
            if not refitted.convergence.converged:
                raise BattenError("The fit did not converge.")
            return refitted.beta, refitted.family

        return refit

    def checks(self) -> tuple[list[Finding], dict[str, Columns]]:
        penalised = self.penalised
        fitted = self.fitted()
        rows = fitted.training.rows
        distinct = cache(lambda key: Numbers.at(rows, key).distinct)
        probed = probes(penalised.design, len(rows), distinct)
        sums = cell_sums(fitted, [probe.grid for probe in probed])
        of_size = patterns.basis_size(penalised, probed, sums)
        of_concurvity, concurvity = checks.concurvity(penalised, rows)
        k_indices = patterns.k_indices(penalised, *checked_rows(fitted))
        return [*of_size, *of_concurvity], {"basis_size": k_indices, "concurvity": concurvity}

    @property
    def smoothed_keys(self) -> set[str]:
        smooths = (smooth for _, smooth, _ in self.penalised.design.smooths if smooth.has_curve)
        return {key for smooth in smooths for key in smooth.keys}

    def sections(self) -> list[Section]:
        conventions = self.conventions
        heading = "Parametric coefficients" if conventions.as_mgcv else "Coefficients"
        return [
            *([] if conventions.as_least_squares else [summary.family_section(self.family)]),
            *self.coefficient_sections(heading),
            *summary.smooth_section(
                "Approximate significance of smooth terms", self.smooths(), self.test_df
            ),
            Section(lines=[summary.SIGNIFICANCE]),
            *summary.variance_section(self.variance_components()),
            Section(lines=foot_lines(self.penalised, self.statistics, conventions)),
        ]


class LikelihoodModel(LinearModel):
    """A fit by penalised likelihood. For `lm` and `glm` there is no penalty."""

    _fit: LikelihoodFit

    @property
    def sp(self) -> "pd.Series[float]":
        """The smoothing parameters by penalty, on mgcv's scale. `gam(sp=...)` takes them back."""
        penalised = self._fit.penalised
        return pd.Series(penalised.sp.copy(), index=penalised.design.sp_labels, dtype=float)

    @property
    def knots(self) -> dict[str, Array | list[Array]]:
        """Each smooth's knots; for a tensor product, a list with each margin's."""
        smooths = (smooth for _, smooth, _ in self._fit.penalised.design.smooths if smooth.knots)
        margins = {smooth.label: [knots.copy() for knots in smooth.knots] for smooth in smooths}
        return {label: knots[0] if len(knots) == 1 else knots for label, knots in margins.items()}

    @property
    def penalties(self) -> dict[str, pd.DataFrame]:
        """Each penalty matrix, on its smooth's coefficients, before it is multiplied by `sp`."""
        return {
            label: pd.DataFrame(matrix, index=names, columns=names)
            for label, names, matrix in self._fit.penalised.design.penalty_matrices()
        }

    @computing()
    def variance_components(self, level: float = 0.95) -> UserTable:
        """The random effects' standard deviations, and the residual's if the family has a scale.

        A table of `group`, `term`, `sd`, `lower`, `upper` and `correlation`, which is with the
        first coefficient of the same term. A larger term adds `correlation_2` and so on.
        """
        return self._table(self._fit.variance_components(number_between("level", level, 0, 1)))

    @computing()
    def spread(
        self, new: Data = None, level: float = 0.95, unconditional: bool = True
    ) -> UserTable:
        """For `gaussian_ls`, the standard deviation: a table of `fit`, `se`, `lower`, `upper`."""
        if not self.family.models_spread:
            raise BattenError("spread() is for family='gaussian_ls'. Here, see sigma in glance().")
        level = number_between("level", level, 0, 1)
        return self._table(spread_table(self._fit.fitted(unconditional), new, level))
