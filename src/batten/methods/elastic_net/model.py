"""The fit and the model of `glmnet`, at one `lam`."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from batten.arrays import Array
from batten.data.threads import computing
from batten.fitting.posterior import Posterior
from batten.inference.linear import LinearPredictor
from batten.limits import number_between
from batten.methods.elastic_net.solver import ElasticNet
from batten.methods.elastic_net.wide import elastic_net
from batten.model.fit import Refit
from batten.model.linear import LinearFit, LinearModel, beside_coefficients
from batten.present.document import Section, number
from batten.tables import Columns, UserTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ElasticNetFit(LinearFit):
    estimates: Posterior
    alpha: float

    @property
    def linear(self) -> LinearPredictor:
        return LinearPredictor(self.estimates)

    @property
    def test_df(self) -> float:
        return np.inf

    def solver(self) -> ElasticNet:
        rows = self.fitted().training.rows
        return elastic_net(self.estimates.plan.terms, self.family, rows, self.alpha)

    @cached_property
    def path(self) -> tuple[Columns, Columns]:
        """The statistics at each `lam`, and the coefficients."""
        with computing():
            solver = self.solver()
            lams = solver.default_path()
            betas, deviances = map(np.array, zip(*map(solver.solve, lams), strict=True))
            explained = 1 - deviances / self.statistics["null_deviance"]
        table = {
            "lam": lams,
            "df": np.count_nonzero(betas[:, 1:], axis=1),
            "deviance_explained": explained,
        }
        return table, dict(zip(solver.plan.names, solver.plan.listed_values(betas.T), strict=True))

    def refitter(self) -> Refit:
        solver = self.solver()
        return lambda lam: (solver.solve(checked_lam(lam))[0], self.family)

    def sections(self) -> list[Section]:
        values = self.statistics
        settings = f"alpha = {self.alpha:g}   lambda = {number(values['lam'])}"
        explained = f"Deviance explained = {number(100 * values['deviance_explained'], 3)}%"
        return [
            Section(lines=[f"Family: {self.family}", settings]),
            *self.coefficient_sections(),
            Section(
                lines=[f"{explained}   non-zero slopes = {values['df']}   n = {values['nobs']}"]
            ),
        ]


def checked_lam(lam: float) -> float:
    return 0.0 if lam == 0 else number_between("lam", lam, 0)


class ElasticNetModel(LinearModel):
    """Ridge, the lasso or the elastic net."""

    _fit: ElasticNetFit

    @computing()
    def default_path(self) -> Array:
        """The values of `lam` in `path`."""
        return self._fit.solver().default_path()

    @property
    def path(self) -> UserTable:
        """A row for each of glmnet's 100 `lam`: `df`, `deviance_explained`, the coefficients."""
        return self._table(beside_coefficients(*self._fit.path))

    def plot_path(self, ax: Any = None) -> "Figure":
        """Draw the slopes in `path` that leave zero, and mark this model's `lam`."""
        from batten.present.path_plots import plot_shrinkage

        table, coefficients = self._fit.path
        slopes = {name: path for name, path in list(coefficients.items())[1:] if path.any()}
        return plot_shrinkage(table["lam"], slopes, self.statistics["lam"], ax)
