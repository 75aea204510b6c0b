"""Cross-validation of recipes. Everything that a recipe learns is learnt again in every fold."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from batten.arrays import Array
from batten.data.frames import BlockTable, Table
from batten.errors import BattenError, silently, warn
from batten.families import Family
from batten.formula.functions import ROW_FUNCTIONS
from batten.formula.parser import parse
from batten.formula.syntax import Call, walk
from batten.limits import within_limit
from batten.model.fit import Learnt, Refit
from batten.model.method import method_of
from batten.model.model import Model
from batten.selection.metrics import Metric, Outcome
from batten.selection.recipe import Filter, Recipe, Search, Validation, as_used, scored_rows
from batten.selection.resampling import Fold, Resampling, as_resampling
from batten.selection.scoring import Judge, attempt, require_converged
from batten.selection.terms import Written, most_correlated, sequential
from batten.selection.tuning import Point, Scores
from batten.selection.workers import run_folds

_FULL_LEVERAGE = 1 - 1e-8  # above this, a row cannot be predicted from the rest by its leverage
# Functions whose columns span the same space whichever rows they were learnt from.
_ROW_BLIND = {*ROW_FUNCTIONS, "(", "I", "c", ":", "seq", "poly", "offset"}
_ROW_BLIND |= {"factor", "as.factor", "relevel", "interaction"}


def fit_recipe(recipe: Recipe, table: Table, parameters: Point | None = None) -> Model:
    """Learn the steps from these rows, then fit."""
    recipe.require_filled()
    table = as_used([recipe], table)
    imputer = recipe.imputer(table)
    filled = imputer.filled(table) if imputer else table
    labels = list[str]()
    for step in recipe.choosers:
        written = Written.of(recipe.formulas[0], table.names, recipe.reserved)
        if isinstance(step, Filter):
            labels = most_correlated(written, filled, step.size)  # type: ignore[arg-type]
        else:
            labels = _search(replace(recipe, choosers=()), written, table, step)
        recipe = recipe.keeping(written, labels)
    learnt = Learnt(tuple(labels), dict(parameters or {}), imputer)
    return recipe.call(filled)._with(workflow=learnt)


def _search(recipe: Recipe, written: Written, table: Table, step: Search) -> list[str]:
    with silently():
        scheme = as_resampling(step.validation.folds, recipe.columns(table).response)
        rows = scored_rows([recipe], table, scheme)
        whole = recipe.keeping(written, written.labels)
        folds = [
            _subset_judge(whole, written, *fold.tables(rows))
            for fold in scheme.make(rows, np.random.default_rng(step.validation.seed))
        ]
        metric = step.validation.metric
        errors = []

        def loss(labels: frozenset[str]) -> float:
            score = attempt(lambda: _mean_score(metric, [fold(labels) for fold in folds], scheme))
            if isinstance(score, str):
                errors.append(score)
                return math.inf
            return -score if metric.higher_is_better else score

        labels = sequential(written.labels, loss, step.method, step.size)
        if not labels and not math.isfinite(loss(frozenset())):
            raise BattenError(f"Every set of terms failed in some fold. First: {errors[0]}")
    if errors:
        warn(
            f"{len(errors)} sets of terms failed in some fold, and were passed over. First: "
            f"{errors[0]}"
        )
    return labels


def _subset_judge(
    recipe: Recipe, written: Written, training: Table, test: Table
) -> Callable[[frozenset[str]], Outcome]:
    """The held-out outcome for any set of terms. Imputation is learnt once for the fold."""
    if imputer := recipe.imputer(training):
        training = imputer.filled(training)
        test = imputer.filled(test)
    if recipe.method.refits_terms:
        judge = attempt(lambda: Judge.on_test(recipe.call(training)._fit, test))
        if not isinstance(judge, str) and (refit := judge.fit.refitter()):
            outcome = judge.for_refits(squares=False)
            return lambda labels: outcome(*refit(terms=labels))

    def refitted(labels: frozenset[str]) -> Outcome:
        fit = recipe.keeping(written, labels).call(training)._fit
        return Judge.on_test(require_converged(fit), test).outcome()

    return refitted


def _pooled(outcomes: Sequence[Outcome]) -> Outcome:
    return Outcome(
        family=outcomes[0].family,
        y=np.concatenate([outcome.y for outcome in outcomes]),
        weight=np.concatenate([outcome.weight for outcome in outcomes]),
        eta=np.concatenate([outcome.eta for outcome in outcomes], axis=-1),
    )


def _score(metric: Metric, outcome: Outcome) -> float:
    if math.isfinite(value := metric(outcome)):
        return value
    raise BattenError(f"The {metric.name} of these {len(outcome.y)} rows is {value}.")


def _mean_score(metric: Metric, outcomes: Sequence[Outcome], scheme: Resampling) -> float:
    scored = [_pooled(outcomes)] if scheme.one_by_one else outcomes
    return float(np.mean([_score(metric, outcome) for outcome in scored]))


def grid_points(grid: Mapping[str, Any]) -> list[Point]:
    """Every combination, the last key varying fastest."""
    if not isinstance(grid, Mapping):
        raise BattenError('The grid must be a dict of lists, such as {"degree": range(1, 11)}.')
    axes = [[v] if isinstance(v, str) or not hasattr(v, "__len__") else v for v in grid.values()]
    within_limit("points in a tuning grid", math.prod(map(len, axes)))
    if empty := [name for name, values in zip(grid, axes, strict=True) if not len(values)]:
        raise BattenError(f"The grid has no values for {empty[0]!r}.")
    plain = [[v.item() if isinstance(v, np.generic) else v for v in values] for values in axes]
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*plain)]


Fitter = Callable[[Recipe, Table], Model]
Work = Callable[[], tuple[Outcome, Outcome]]  # gives the held-out and the training outcome


class FoldScore(NamedTuple):
    """For leave-one-out the `held_out` outcome is kept, since its metric is taken over all."""

    held_out: Any
    training: float


def _fold_work(
    fitter: Fitter,
    recipe: Recipe,
    points: Sequence[Point],
    tables: tuple[Table, Table],
    squares: bool,
) -> Iterator[tuple[int, Work]]:
    """The work for each point. Points that differ only in a quick option share one fit."""
    training, test = tables

    def judges(point: Point) -> tuple[Judge, Judge]:
        fit = require_converged(fitter(recipe.at(point), training)._fit)
        return Judge.on_test(fit, test), Judge.on_training(fit)

    def alone(point: Point) -> tuple[Outcome, Outcome]:
        on_test, on_training = judges(point)
        return on_test.outcome(), on_training.outcome()

    quick = recipe.method.quick_option
    has_steps = fitter is not fit_recipe or recipe.choosers
    if not quick or has_steps or quick.name not in points[0] or quick.name in recipe.placeholders:
        yield from ((i, partial(alone, point)) for i, point in enumerate(points))
        return
    groups: dict[str, dict[int, Any]] = {}
    for i, point in enumerate(points):
        groups.setdefault(str({**point, quick.name: None}), {})[i] = point[quick.name]
    for values in groups.values():
        pair: tuple[Judge, Judge] | str = ""
        if len(values) > 1 and all(isinstance(value, int | float) for value in values.values()):
            extreme = {**points[min(values)], quick.name: quick.extreme(values.values())}
            pair = attempt(partial(judges, extreme))
        if isinstance(pair, str) or not (refit := pair[0].fit.refitter()):
            yield from ((i, partial(alone, points[i])) for i in values)
            continue
        outcomes = [judge.for_refits(squares) for judge in pair]
        for i in sorted(values, key=values.__getitem__, reverse=True):
            yield i, partial(_refitted, refit, {quick.name: values[i]}, outcomes)


def _refitted(
    refit: Refit, change: Point, outcomes: Sequence[Callable[[Array, Family], Outcome]]
) -> tuple[Outcome, Outcome]:
    beta, family = refit(**change)
    return outcomes[0](beta, family), outcomes[1](beta, family)


def _by_hat_matrix(recipe: Recipe, rows: BlockTable) -> tuple[Outcome, Outcome] | None:
    """Leave-one-out from one fit, where that is exact: least squares on columns that stay put.

    The error at a row that is left out is e / (1 - hat).
    """
    sides = (side for text in recipe.formulas for side in vars(parse(text)).values())
    calls = (node for side in sides for node in walk(side) if isinstance(node, Call))
    fixed = all(
        call.function in _ROW_BLIND
        or (call.function == "bs" and "knots" in call.names)
        or {"knots", "Boundary.knots"} <= {*call.names}
        for call in calls
    )
    if not fixed or not recipe.method.is_projection or recipe.imputation or recipe.choosers:
        return None
    fit = attempt(lambda: recipe.call(rows)._fit)
    if isinstance(fit, str) or not fit.family.is_linear or fit.statistics["nobs"] < len(rows):
        return None
    hat = fit.leverages()
    if hat is None or hat.max() > _FULL_LEVERAGE:
        return None
    training = Judge.on_training(fit).outcome()
    return replace(training, eta=(training.y - training.errors / (1 - hat))[None]), training


def score_grid(
    fitter: Fitter,
    recipe: Recipe,
    points: Sequence[Point],
    table: Table,
    validation: Validation,
    examples: Sequence[Recipe],
    jobs: int | None = None,
) -> Scores:
    """Score each point on each fold. `examples` are recipes that between them use every column."""
    metric = validation.metric
    scheme = as_resampling(validation.folds, examples[0].columns(table).response)
    rows = scored_rows(examples, table, scheme)
    if any("." in text for text in recipe.formulas):
        used = {name for example in examples for names in example.columns(table) for name in names}
        recipe = replace(recipe, hidden=tuple(set(rows.names) - used))
    if scheme.one_by_one and fitter is fit_recipe:
        with silently():
            exact = [pair for point in points if (pair := _by_hat_matrix(recipe.at(point), rows))]
        if len(exact) == len(points):
            scores = [FoldScore(held_out, metric(training)) for held_out, training in exact]
            return _gathered([scores], points, metric, scheme, table.kind)

    def scored(work: Work) -> FoldScore:
        held_out, training = work()
        kept = held_out if scheme.one_by_one else _score(metric, held_out)
        return FoldScore(kept, metric(training))

    def one_fold(fold: Fold) -> list[FoldScore | str]:
        works = _fold_work(fitter, recipe, points, fold.tables(rows), metric.of_squares)
        by_point = {i: attempt(partial(scored, work)) for i, work in works}
        return [by_point[i] for i in range(len(points))]

    text = None  # a user's function may name any registered class
    if method_of(recipe.verb):
        text = str([(example.formulas, example.options.get("family")) for example in examples])
    folds = scheme.make(rows, np.random.default_rng(validation.seed))
    return _gathered(run_folds(one_fold, folds, jobs, text), points, metric, scheme, table.kind)


def _gathered(
    by_fold: Sequence[Sequence[FoldScore | str]],
    points: Sequence[Point],
    metric: Metric,
    scheme: Resampling,
    library: str,
) -> Scores:
    errors = {
        (point, fold): result
        for fold, results in enumerate(by_fold)
        for point, result in enumerate(results)
        if isinstance(result, str)
    }
    if len(errors) == len(points) * len(by_fold):
        raise BattenError(f"Every fold failed. {errors[0, 0]}")
    failed = {point for point, _ in errors}
    if errors:
        (point, fold), message = min(errors.items())
        place = f" at {points[point]}" if points[point] else ""
        warn(
            f"{len(errors)} fits failed, so {len(failed)} of {len(points)} candidates have no "
            f"mean; see .failures. First, fold {fold + 1}{place}: {message}"
        )
    by_point = [
        [FoldScore(np.nan, np.nan) if isinstance(result, str) else result for result in results]
        for results in zip(*by_fold, strict=True)
    ]
    held_out = [[score.held_out for score in scores] for scores in by_point]
    training = np.array([[score.training for score in scores] for scores in by_point])
    pooled_errors = None
    if scheme.one_by_one:
        pooled = [None if i in failed else _pooled(each) for i, each in enumerate(held_out)]
        held_out = [[metric(outcome) if outcome else np.nan] for outcome in pooled]
        pooled_errors = np.array([metric.standard_error(o) if o else np.nan for o in pooled])
        training = training.mean(axis=1, keepdims=True)
    return Scores(
        _points=points,
        _metric=metric,
        _test=np.array(held_out),
        _training=training,
        _errors=errors,
        _pooled_errors=pooled_errors,
        _library=library,
    )
