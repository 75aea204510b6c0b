"""`Workflow`: a verb with the steps before it, to fit, tune and cross-validate as one."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from batten.data.frames import Table
from batten.data.opening import as_table
from batten.data.threads import computing
from batten.errors import BattenError, one_of
from batten.families import resolve
from batten.model.model import Model
from batten.selection.metrics import METRICS, Metric, MetricOption, resolve_metric
from batten.selection.recipe import WEIGHTS, Filter, Recipe, Search, Validation
from batten.selection.resampling import Folds
from batten.selection.terms import SEARCHES
from batten.selection.tuning import RULES, Point, Scores
from batten.selection.validation import fit_recipe, grid_points, score_grid
from batten.tables import Data, Weights


@dataclass(frozen=True)
class _Tuning:
    points: list[Point]
    rule: str
    validation: Validation


class Workflow:
    """A verb, a formula that may hold `{placeholders}`, and the verb's options.

    `imputed`, `filtered`, `selected` and `tuned` each return a new workflow with a step that is
    learnt again inside every fold. Imputation always comes first, and tuning wraps the rest.

    In every method, `folds` is a count, an array of fold labels, a scikit-learn splitter, or one
    of `kfold`, `holdout`, `time_ordered` and `leave_one_out`. `metric` is "rmse", "mse", "mae",
    "r_squared", "deviance", "log_loss", "auc", "accuracy", or a function of the responses and the
    predictions, to be made small unless `maximise`. By default it is "rmse" for a Gaussian family
    and "deviance" for any other. `jobs` is the number of processes; by default several are used
    where that pays.
    """

    def __init__(
        self, verb: Callable[..., Model], formula: str | Sequence[str], **options: Any
    ) -> None:
        formulas = (formula,) if isinstance(formula, str) else formula
        if not callable(verb) or not isinstance(formulas, list | tuple):
            raise BattenError('A workflow takes a verb and a formula: Workflow(bt.lm, "y ~ x").')
        self._weights: Weights = None
        if options.get("weights") is not None and not isinstance(options["weights"], str):
            self._weights = copy.deepcopy(options["weights"])
            options["weights"] = WEIGHTS
        self._recipe = Recipe(verb, tuple(formulas), options)
        self._recipe.require_known(list(options))
        self._tuning: _Tuning | None = None

    def __repr__(self) -> str:
        recipe = self._recipe
        steps = [f"imputed({recipe.imputation})"] if recipe.imputation else []
        steps += [
            f"selected({s.method})" if isinstance(s, Search) else f"filtered({s.size})"
            for s in recipe.choosers
        ]
        steps += [f"tuned({', '.join(self._tuning.points[0])})"] if self._tuning else []
        return f"<Workflow: {' > '.join([*steps, recipe.name])}: {', '.join(recipe.formulas)}>"

    def _with(self, **changes: Any) -> "Workflow":
        flow = copy.copy(self)
        flow._recipe = replace(self._recipe, **changes)
        return flow

    def _validation(
        self, folds: Folds, metric: MetricOption, maximise: bool, seed: int | None
    ) -> Validation:
        if metric is None:
            metric = self._recipe.method.default_metric(self._recipe.options)
        return Validation(folds, resolve_metric(metric, maximise), seed)

    def _points(self, grid: Mapping[str, Any], metric: Metric) -> list[Point]:
        points = grid_points(grid)
        self._recipe.require_known(list(grid), self._recipe.placeholders)
        _require_comparable(points, metric)
        return points

    def imputed(self, method: str = "median") -> "Workflow":
        """Fill missing predictors by "median", "mode", or a "tree" on the other predictors."""
        one_of("method of imputation", method, ("median", "mode", "tree"))
        return self._with(imputation=method)

    def filtered(self, size: float | str = "{size}") -> "Workflow":
        """Keep the terms most correlated with the response: a count, a share, or a placeholder."""
        step = Filter(size.strip("{}") if isinstance(size, str) else size)
        return self._with(choosers=(*self._recipe.choosers, step))

    def selected(
        self,
        method: str = "sfs",
        *,
        folds: Folds = 10,
        metric: MetricOption = None,
        maximise: bool = False,
        size: int | None = None,
        seed: int | None = 0,
    ) -> "Workflow":
        """Choose terms one at a time by cross-validation.

        `method` is "sfs" (forward), "sbs" (backward), or the floating "sffs" or "sfbs". The search
        ends at `size` terms, or else three sizes past its best.
        """
        one_of("method of selection", method, SEARCHES)
        step = Search(method, size, self._validation(folds, metric, maximise, seed))
        return self._with(choosers=(*self._recipe.choosers, step))

    def tuned(
        self,
        grid: Mapping[str, Any],
        *,
        folds: Folds = 10,
        metric: MetricOption = None,
        maximise: bool = False,
        rule: str = "best",
        seed: int | None = 0,
    ) -> "Workflow":
        """Choose the grid's parameters by `rule`, as part of every fit."""
        if self._tuning:
            raise BattenError("The workflow is tuned already. Put every parameter in one grid.")
        validation = self._validation(folds, metric, maximise, seed)
        points = self._points(grid, validation.metric)
        flow = self._with()
        flow._tuning = _Tuning(points, one_of("rule", rule, RULES), validation)
        return flow

    def _table(self, data: Data, *schemes: Folds) -> Table:
        """The data, with the columns that the formulas and these values of `folds` may need."""
        steps = (self._tuning, *self._recipe.choosers)
        schemes += tuple(s.validation.folds for s in steps if isinstance(s, _Tuning | Search))
        columns = [name for scheme in schemes for name in getattr(scheme, "columns", ())]
        table = as_table(data, [*self._recipe.mentioned, *columns]).snapshot()
        if self._weights is None:
            return table
        return table.replacing({WEIGHTS: table.vector(self._weights, "weights")})

    def _fit(self, recipe: Recipe, table: Table, point: Point | None = None) -> Model:
        if (tuning := self._tuning) is None:
            return fit_recipe(recipe, table, point)
        quiet = replace(recipe, options={**recipe.options, "missing": "drop"})
        examples = [quiet.at(candidate) for candidate in tuning.points]
        scores = score_grid(fit_recipe, quiet, tuning.points, table, tuning.validation, examples)
        best = scores.best(tuning.rule)
        return fit_recipe(recipe.at(best), table, {**(point or {}), **best})

    @computing()
    def fit(self, data: Data) -> Model:
        """Learn every step and fit the model. Its `workflow` attribute says what was learnt."""
        return self._fit(self._recipe, self._table(data))

    @computing()
    def tune(
        self,
        data: Data,
        grid: Mapping[str, Any],
        *,
        folds: Folds = 10,
        metric: MetricOption = None,
        maximise: bool = False,
        seed: int | None = 0,
        jobs: int | None = None,
    ) -> Scores:
        """Cross-validate every combination in the grid, on the same folds.

        A key fills the `{placeholder}` of that name, or else is passed to the verb.
        """
        validation = self._validation(folds, metric, maximise, seed)
        points = self._points(grid, validation.metric)
        recipe = self._recipe
        inner = self._tuning.points if self._tuning else [{}]
        examples = [recipe.at(point).at(inner[0]) for point in points]
        examples += [recipe.at(points[0]).at(point) for point in inner]
        examples[0].require_filled()
        table = self._table(data, folds)
        fitter = self._fit if self._tuning else fit_recipe
        scores = score_grid(fitter, recipe, points, table, validation, examples, jobs)
        return replace(scores, _fit=lambda point: self._fit(recipe.at(point), table, point))

    def cross_validate(
        self,
        data: Data,
        *,
        folds: Folds = 10,
        metric: MetricOption = None,
        maximise: bool = False,
        seed: int | None = 0,
        jobs: int | None = None,
    ) -> Scores:
        """Score the whole workflow on rows that none of its steps has seen."""
        return self.tune(
            data, {}, folds=folds, metric=metric, maximise=maximise, seed=seed, jobs=jobs
        )


def _require_comparable(points: list[Point], metric: Metric) -> None:
    """Refuse a grid of families that the metric would judge by different rules."""
    families = set()
    for point in points:
        with suppress(KeyError, BattenError):  # the verb reports a family that it does not know
            families.add(resolve(point["family"]))
    if len({str(family) for family in families}) < 2 or metric not in METRICS.values():
        return
    if metric is METRICS["deviance"]:
        raise BattenError(
            "Each family has a deviance of its own, so that cannot choose between them. Use a "
            "metric such as 'rmse', or compare their AIC."
        )
    if unlike := sorted(family.name for family in families if not family.predicts_mean):
        raise BattenError(
            f"The family {unlike[0]} predicts its first parameter, which need not be the mean, so "
            f"{metric.name!r} cannot compare it with another. Compare their AIC."
        )
