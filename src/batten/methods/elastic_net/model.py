"""The ridge, lasso and elastic net model, at a given `lam`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from batten.arrays import Array
from batten.data.frames import make_table
from batten.data.threads import computing
from batten.errors import BattenError
from batten.families import Family, resolve
from batten.fitting.penalised import column_centres
from batten.fitting.posterior import Posterior
from batten.inference.linear import LinearPredictor
from batten.limits import number_between, within_limit
from batten.methods.elastic_net.solver import ElasticNet
from batten.model import assembly
from batten.model.core import StoredStatistics
from batten.model.linear import LinearModel
from batten.present.document import Section, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class ElasticNetModel(StoredStatistics, LinearModel):
    estimates: Posterior
    alpha: float
    values: dict[str, Any]

    @property
    def linear(self) -> LinearPredictor:
        return LinearPredictor(self.estimates)

    @property
    def _test_df(self) -> float:
        return np.inf

    def _solver(self) -> ElasticNet:
        return ElasticNet(
            self.estimates.plan.terms, self.family, self._fitted.training.rows, self.alpha
        )

    @computing()
    def default_path(self) -> Array:
        """The values of `lam` in `path`."""
        return self._solver().default_path()

    @cached_property
    def _path(self) -> tuple[dict[str, Array], dict[str, Array]]:
        with computing():
            solver = self._solver()
            lams = solver.default_path()
            betas, deviances = map(np.array, zip(*map(solver.solve, lams), strict=True))
            explained = 1 - deviances / self.values["null_deviance"]
        table = {
            "lam": lams,
            "df": np.count_nonzero(betas[:, 1:], axis=1),
            "deviance_explained": explained,
        }
        return table, dict(zip(solver.plan.names, solver.plan.listed_values(betas.T), strict=True))

    @property
    def path(self) -> Any:
        """A row for each of glmnet's 100 `lam`: `df`, `deviance_explained`, the coefficients."""
        table, coefficients = self._path
        named = {
            f"coef {name}" if name in table else name: row for name, row in coefficients.items()
        }
        return make_table({name: row.copy() for name, row in (table | named).items()}, self.kind)

    def plot_path(self, ax: Any = None) -> "Figure":
        """Draw the slopes in `path`, and mark this model's `lam`."""
        from batten.present.path_plots import plot_shrinkage

        table, coefficients = self._path
        return plot_shrinkage(
            table["lam"], dict(list(coefficients.items())[1:]), self.values["lam"], ax
        )

    def _refitter(self) -> Callable[..., tuple[Array, Family]]:
        solver = self._solver()
        return lambda lam: (solver.solve(_checked(lam))[0], self.family)

    def _sections(self) -> list[Section]:
        values = self.values
        settings = f"alpha = {self.alpha:g}   lambda = {number(values['lam'])}"
        explained = f"Deviance explained = {number(100 * values['deviance_explained'], 3)}%"
        return [
            Section(lines=[f"Family: {self.family}", settings]),
            *super()._sections(),
            Section(
                lines=[f"{explained}   non-zero slopes = {values['df']}   n = {values['nobs']}"]
            ),
        ]


def _checked(lam: float) -> float:
    return 0.0 if lam == 0 else number_between("lam", lam, 0)


@computing()
def elastic_net(
    formula: str,
    data: Any,
    *,
    family: str | Family,
    alpha: float,
    lam: float | None,
    weights: Any,
    missing: str,
) -> ElasticNetModel:
    """`glmnet` without its cross-validation: with no `lam`, the fit at the head of the path."""
    chosen, alpha = resolve(family), number_between("alpha", alpha, -1e-300, 1 + 1e-15)
    if chosen.name not in ("gaussian", "binomial", "poisson"):
        raise BattenError(f"glmnet() takes the gaussian, binomial or poisson family, not {chosen}.")
    training, terms = assembly.parametric_training(formula, data, chosen, weights, missing)
    if not terms or terms[0].margins:
        raise BattenError("glmnet() needs an intercept, since it centres its columns.")
    within_limit(
        "coefficients outside the largest random effect", sum(len(t.selection) for t in terms)
    )
    solver = ElasticNet(terms, chosen, training.rows, alpha)
    lam = solver.largest if lam is None else _checked(lam)
    beta, plan = solver.solve(lam)[0], solver.plan
    eta = solver.matrix.eta(beta)
    values = assembly.deviances(training, eta, solver.null.sums.deviance)
    ended = solver.convergence
    values |= {"df": int(np.count_nonzero(beta[1:])), "lam": lam, "converged": ended.converged}
    estimates = Posterior(plan=plan, beta=beta, means=column_centres(plan, solver.prior_gram))
    fields = assembly.common_fields(
        "glmnet", training, eta, assembly.response_notes(training), ended
    )
    return ElasticNetModel(**fields, estimates=estimates, alpha=alpha, values=values)
