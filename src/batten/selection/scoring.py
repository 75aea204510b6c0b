"""Scoring candidate models on held-out rows, fold by fold. Only the scores are kept."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from batten.arrays import Array
from batten.data.frames import Table
from batten.errors import BattenError
from batten.families import Family
from batten.frame.frame import RESPONSE, WEIGHT
from batten.inference.new_data import Prepared
from batten.model.fit import Fit
from batten.model.linear import LinearFit
from batten.selection.metrics import Outcome

Result = TypeVar("Result")


@dataclass(frozen=True)
class Judge:
    """Some rows, ready to be predicted by one model or by its refits."""

    fit: Fit
    rows: Prepared
    y: Array
    weight: Array

    @classmethod
    def on_training(cls, fit: Fit) -> "Judge":
        rows = fit.fitted().used
        return cls(fit=fit, rows=rows, y=rows.block[RESPONSE], weight=rows.block[WEIGHT])

    @classmethod
    def on_test(cls, fit: Fit, table: Table) -> "Judge":
        """Rows beyond the outer breaks of a `cut` count as in its outer bins."""
        fitted = fit.fitted()
        table = fitted.table(table)
        rows = fitted.prepared(table)
        if len(rows.block) < len(table):
            rows = fitted.prepared(_within_range(fit, table, rows))
        observed = fitted.observed(table)
        if lost := len(table) - len(rows.block):
            raise BattenError(f"{lost} of the {len(table)} held-out rows could not be predicted.")
        assert observed
        weight = fitted.weights(table, rows) if fit.frame.weights else observed[WEIGHT]
        usable = np.isfinite(observed[RESPONSE])
        y = np.where(usable, observed[RESPONSE], 0.0)
        return cls(fit=fit, rows=rows, y=y, weight=np.where(usable, weight, 1e-300))

    def outcome(self) -> Outcome:
        sample = self.fit.sample
        if sample and self.rows.block.positions is sample.block.positions:
            return self._at(self.fit.family, sample.eta)
        return self._at(self.fit.family, self.fit.fitted().eta(self.rows))

    def _at(self, family: Family, eta: Array) -> Outcome:
        return Outcome(family=family, y=self.y, weight=self.weight, eta=eta)

    def for_refits(self, squares: bool) -> Callable[[Array, Family], Outcome]:
        """The outcome of other coefficients. With `squares`, only its mean square must be right."""
        assert isinstance(self.fit, LinearFit)
        posterior = self.fit.linear.posterior
        if squares and self.fit.family.is_linear and posterior.is_tall(len(self.y)):
            y = self.y - np.ravel(self.rows.offset)
            mean_square = posterior.mean_square(self.rows.block, y, self.weight)

            def one_row_for_all(beta: Array, family: Family) -> Outcome:
                error = np.sqrt([mean_square(beta)])
                return Outcome(family=family, y=error, weight=np.ones(1), eta=np.zeros((1, 1)))

            return one_row_for_all
        eta = posterior.eta_function(self.rows.block)
        return lambda beta, family: self._at(family, eta(beta) + self.rows.offset)


def _within_range(fit: Fit, table: Table, rows: Prepared) -> Table:
    kept = np.isin(np.arange(len(table)), rows.block.index)
    columns = {name: table.column(name) for name in fit.frame.columns if name in table.names}
    return table.replacing(
        {
            name: np.where(kept, values, np.clip(values, domain.low, domain.high))
            for name, values in columns.items()
            if (domain := fit.frame.columns[name]).levels is None and isinstance(values, np.ndarray)
        }
    )


def require_converged(fit: Fit) -> Fit:
    if not fit.convergence.converged:
        raise BattenError("The fit did not converge.")
    return fit


def attempt(work: Callable[[], Result]) -> Result | str:
    """The result, or the message of the error that stopped it."""
    try:
        return work()
    except BattenError as error:
        return str(error)
