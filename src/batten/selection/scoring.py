"""Scoring candidate models on held-out rows, fold by fold. Only the scores are kept."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from batten.arrays import Array
from batten.data.frames import Table
from batten.data.progress import tracked
from batten.data.threads import computing, thread_count
from batten.errors import NEW_GROUPS, BattenError, silently, warn
from batten.families import Family
from batten.frame.frame import RESPONSE, WEIGHT
from batten.inference.new_data import Prepared
from batten.model.fit import Fit
from batten.model.linear import LinearFit
from batten.registrations import REGISTRATIONS
from batten.selection.metrics import Outcome

Item = TypeVar("Item")
Result = TypeVar("Result")
_WORTH_PROCESSES = 8.0  # seconds of remaining work, against about two to start the workers
_IN_FOLD = ContextVar("in_fold", default=False)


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


def _quietly(task: Callable[[Item], Result], item: Item) -> tuple[Result, str | None]:
    """A fold's result, and its warning of unseen groups if it has one."""
    token = _IN_FOLD.set(True)
    try:
        with silently() as held, computing():
            return task(item), held.get(NEW_GROUPS)
    finally:
        _IN_FOLD.reset(token)


def run_folds(
    task: Callable[[Item], Result], folds: Sequence[Item], jobs: int | None
) -> list[Result]:
    """Each fold's result: in other processes if `jobs` or a joblib backend asks, or if it pays."""
    results = list(tracked(_results(partial(_quietly, task), folds, jobs), len(folds), "Folds"))
    if messages := [message for _, message in results if message]:
        warn(messages[0], topic=NEW_GROUPS)
    return [result for result, _ in results]


def _results(
    task: Callable[[Item], Result], folds: Sequence[Item], jobs: int | None
) -> Iterator[Result]:
    import joblib

    if _IN_FOLD.get():
        jobs = 1
    elif jobs is None and (configured := joblib.effective_n_jobs(None)) > 1:
        jobs = configured
    done = 0
    while done < len(folds) and jobs in (None, 1):
        started = time.perf_counter()
        yield task(folds[done])
        done += 1
        remaining = (time.perf_counter() - started) * (len(folds) - done)
        if jobs is None and done > 1 and remaining > _WORTH_PROCESSES:
            jobs = thread_count()
    if done < len(folds):
        try:
            parallel = joblib.Parallel(jobs, return_as="generator")
        except ValueError:  # some backends give their results only all at once
            parallel = joblib.Parallel(jobs)
        registered = list(REGISTRATIONS.values())

        def with_registered(fold: Item) -> Result:
            for register in registered:  # another process knows only what is built in
                register()
            return task(fold)

        # The task is a closure, which plain pickling cannot send.
        sendable = joblib.wrap_non_picklable_objects(with_registered, keep_wrapper=False)
        yield from parallel(joblib.delayed(_run)(sendable, fold) for fold in folds[done:])


def _run(task: Callable[[Item], Result], fold: Item) -> Result:
    return task(fold)
