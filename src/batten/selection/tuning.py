"""The scores of a grid, and the rules for choosing from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from batten.arrays import Array
from batten.data.frames import columns_of, make_table
from batten.errors import BattenError, one_of
from batten.limits import number_between
from batten.model.model import Model
from batten.present.document import Document, Printed, Section, text_table
from batten.selection.metrics import Metric
from batten.tables import Columns, Panels, Plot, UserTable

Point: TypeAlias = dict[str, Any]  # of a grid: a value for each placeholder or option
RULES = ("best", "one_se", "pct_loss")


@dataclass(frozen=True, repr=False)
class Scores(Printed):
    """The result of `tune` or `cross_validate`. A candidate that failed in any fold has no mean."""

    _points: Sequence[Point]
    _metric: Metric
    _test: Array  # (points, folds)
    _training: Array
    _errors: dict[tuple[int, int], str]
    _pooled_errors: Array | None
    _library: str
    _fit: Callable[[Point], Model] | None = None

    @property
    def metric(self) -> str:
        return self._metric.name

    def _parameters(self, repeats: int = 1) -> Columns:
        columns = {name: [point[name] for point in self._points] for name in self._points[0]}
        return {
            name: np.repeat(
                values if all(np.isscalar(v) for v in values) else list(map(str, values)), repeats
            )
            for name, values in columns.items()
        }

    def _table(self) -> Columns:
        count = self._test.shape[1]
        errors = np.full(len(self._points), np.nan)
        if count > 1:
            errors = self._test.std(axis=1, ddof=1) / np.sqrt(count)
        return self._parameters() | {
            "mean": self._test.mean(axis=1),
            "std_err": errors if self._pooled_errors is None else self._pooled_errors,
            "training": self._training.mean(axis=1),
            "failed": np.bincount([i for i, _ in self._errors], minlength=len(errors)).astype(int),
        }

    @property
    def table(self) -> UserTable:
        """A row for each candidate, in the grid's order.

        It has the parameters, the metric's `mean` and `std_err` over the folds, its mean on the
        `training` rows, and the number of folds that `failed`.
        """
        return make_table(self._table(), self._library)

    @property
    def folds(self) -> UserTable:
        """A row for each candidate and `fold`, with its `score` and its `training` score."""
        count = self._test.shape[1]
        scores = {"score": self._test.flatten(), "training": self._training.flatten()}
        folds = {"fold": np.tile(np.arange(count) + 1, len(self._points))}
        return make_table(self._parameters(count) | folds | scores, self._library)

    @property
    def failures(self) -> UserTable:
        """A row for each `candidate` and `fold` that failed, with the `message`."""
        rows = [
            (str(self._points[point]), fold + 1, text)
            for (point, fold), text in sorted(self._errors.items())
        ]
        return make_table(columns_of(rows, candidate=str, fold=int, message=str), self._library)

    @property
    def mean(self) -> float:
        """The metric's mean over the folds, for the best or only candidate."""
        return self._of_best("mean")

    @property
    def std_err(self) -> float:
        """The standard error of `mean`."""
        return self._of_best("std_err")

    def _of_best(self, column: str) -> float:
        return float(self._table()[column][self._chosen("best", 0) if len(self._points) > 1 else 0])

    def _chosen(self, rule: str, limit: float) -> int:
        one_of("rule", rule, RULES)
        table = self._table()
        sign = -1 if self._metric.higher_is_better else 1
        losses = np.nan_to_num(sign * table["mean"], nan=np.inf, posinf=np.inf)
        best = int(losses.argmin())
        if not np.isfinite(losses[best]):
            raise BattenError(
                f"Every candidate failed in some fold. First: {next(iter(self._errors.values()))}"
            )
        if rule == "one_se" and np.isnan(table["std_err"][best]):
            raise BattenError("The one_se rule needs a standard error, and so several folds.")
        slack = {
            "best": 0.0,
            "one_se": table["std_err"][best],
            "pct_loss": abs(losses[best]) * limit / 100,
        }
        order = self._simplest_first(sign * table["training"])
        return int(order[np.argmax(losses[order] <= losses[best] + slack[rule])])

    def _simplest_first(self, training: Array) -> Array:
        """Along each numeric parameter, simpler is the way in which the training error grows."""
        keys = [np.arange(len(training))]
        known = np.isfinite(training)
        errors = training[known]
        for values in reversed(self._parameters().values()):
            if values.dtype.kind in "iuf":
                ranks = np.unique(values, return_inverse=True)[1][known]
                grows = known.any() and (ranks - ranks.mean()) @ (errors - errors.mean()) > 0
                keys.append(-values if grows else values)
        return np.lexsort(keys)

    def best(self, rule: str = "best", limit: float = 2.0) -> Point:
        """The chosen parameters.

        `rule` is "best"; "one_se" for the simplest within a standard error of the best; or
        "pct_loss" for the simplest within `limit` percent of it.
        """
        return dict(self._points[self._chosen(rule, number_between("limit", limit, -1e-300))])

    def fit(self, rule: str = "best", limit: float = 2.0) -> Model:
        """The workflow, with the parameters of `best`, fitted to all the rows."""
        assert self._fit
        return self._fit(self.best(rule, limit))

    def plot(self, ax: Panels = None) -> Plot:
        """Draw `table`: the held-out metric with its error bars, and the training metric."""
        from batten.present.path_plots import plot_tuning

        return plot_tuning(
            self._table(), list(self._points[0]), self.metric, self._chosen("best", 0), ax
        )

    def _document(self) -> Document:
        table = self._table()
        shown = {name: name for name in table if name != "failed" or self._errors}
        folds = f"{self._test.shape[1]} folds" if self._pooled_errors is None else "leave-one-out"
        return Document(f"{self.metric}, {folds}", [Section(table=text_table(table, shown))])
