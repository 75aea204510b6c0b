"""The fit and the model of `backfit`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batten.arrays import Array
from batten.data.frames import columns_of
from batten.engine.matrices import Arrow
from batten.fitting.compiling import column_centres
from batten.fitting.posterior import Aliasing, Posterior
from batten.inference.diagnostics import used_leverages
from batten.inference.distributions import chi_squared_p
from batten.inference.linear import LinearPredictor
from batten.methods.backfit.predictor import BackfitPredictor
from batten.methods.backfit.solver import Backfit
from batten.model.fit import Nested, smooth_rows
from batten.model.linear import LinearFit, LinearModel, beside_coefficients
from batten.present import summary
from batten.present.document import Section, text_table
from batten.tables import Columns, Panels, Plot, UserTable


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BackfitFit(LinearFit):
    backfit: Backfit
    aliasing: Aliasing | None

    @cached_property
    def linear(self) -> LinearPredictor:
        backfit = self.backfit
        posterior = Posterior(
            plan=backfit.plan,
            beta=backfit.beta,
            means=column_centres(backfit.plan, Arrow(backfit.gram)),
            inverse=backfit.inverse,
            scale=self.statistics["scale"],
            aliasing=self.aliasing,
        )
        return LinearPredictor(posterior)

    @cached_property
    def predictor(self) -> BackfitPredictor:
        return BackfitPredictor(self.linear, self.backfit.bends)

    def smooths(self) -> Columns:
        """The score test of each non-linear part."""
        rows = []
        for bend in self.backfit.bends:
            chi_squared = bend.drop / np.float64(self.statistics["scale"])
            statistic = chi_squared if np.isinf(self.test_df) else chi_squared / bend.df
            p_value = chi_squared_p(max(chi_squared, 0), bend.df, self.test_df)
            rows.append((bend.label, bend.df + len(bend.keys), bend.df, statistic, p_value))
        return smooth_rows(rows)

    def term_tests(self) -> Columns:
        """The linear part of each term, added in order, in the last weighted least squares fit.

        With X'WX = LL', a term's sum of squares is that of its elements of L'beta.
        """
        plan = self.backfit.plan
        df = self.statistics["df_residual"]
        order = plan.positions(range(len(plan.terms)))
        root = np.linalg.cholesky(self.backfit.gram[np.ix_(order, order)])
        ends = np.cumsum([len(slots) for slots in plan.slots])[:-1]
        by_term = np.split(self.backfit.beta[order] @ root, ends)
        rows = []
        for term, effects in zip(plan.terms, by_term, strict=True):
            if term.margins and (rank := len(effects)):
                chi_squared = effects @ effects / (np.float64(self.statistics["pearson"]) / df)
                p_value = chi_squared_p(chi_squared, rank, df)
                rows.append((term.label, rank, effects @ effects, chi_squared / rank, p_value))
        return columns_of(rows, term=str, df=int, sum_sq=float, statistic=float, p_value=float)

    def nested(self) -> Nested:
        return Nested.of(self.statistics)

    def leverages(self) -> Array:
        at_unit_scale = BackfitPredictor(self.linear.at_unit_scale(), self.backfit.bends)
        return used_leverages(self.fitted(), at_unit_scale)

    def sections(self) -> list[Section]:
        tests = {"statistic": "F value", "p_value": "Pr(>F)"}
        parametric = text_table(
            self.term_tests(), {"term": "", "df": "Df", "sum_sq": "Sum Sq"} | tests
        )
        tests = {"statistic": "Npar F", "p_value": "Pr(F)"}
        if self.family.scale_known:
            tests = {"statistic": "Npar Chisq", "p_value": "P(Chi)"}
        curved = text_table(self.smooths(), {"term": "", "ref_df": "Npar Df"} | tests)
        foot = summary.deviance_lines(self.statistics, self.statistics["nobs"] - 1)
        return [
            summary.family_section(self.family),
            Section("Anova for parametric effects", parametric),
            *([Section("Anova for nonparametric effects", curved)] if self.backfit.bends else []),
            Section(lines=[summary.SIGNIFICANCE]),
            Section(lines=[*foot, f"Backfitting sweeps: {len(self.backfit.betas) - 1}"]),
        ]


class BackfitModel(LinearModel):
    """`coef` and `tidy()` hold the linear part of every term, smooths included."""

    _fit: BackfitFit

    @property
    def history(self) -> UserTable:
        """A row for each sweep, from the start: its deviance, its change and the coefficients."""
        backfit = self._fit.backfit
        sweeps = {
            "iteration": np.arange(len(backfit.betas)),
            "deviance": backfit.deviances,
            "change": backfit.changes,
        }
        return self._table(beside_coefficients(sweeps, backfit.coefficient_history))

    def plot_history(self, ax: Panels = None) -> Plot:
        """Draw `history`: each coefficient by sweep, and the change on a log scale."""
        from batten.present.path_plots import plot_history

        return plot_history(self._fit.backfit.coefficient_history, self._fit.backfit.changes, ax)
