"""Cross-validation of recipes. Everything that a recipe learns is learnt again in every fold."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.frames import BlockTable, Table
from batten.errors import BattenError, silently, warn
from batten.formula.functions import ROW_FUNCTIONS
from batten.formula.parser import parse
from batten.formula.syntax import Call, walk
from batten.limits import within_limit
from batten.model.core import Learnt
from batten.model.linear import LinearModel
from batten.model.model import Model
from batten.selection.metrics import Metric, Outcome
from batten.selection.recipe import Filter, Recipe, Search, as_used, scored_rows
from batten.selection.resampling import Fold, Resampling, as_resampling
from batten.selection.scoring import Judge, attempt, require_converged, run_folds
from batten.selection.terms import Written, most_correlated, sequential
from batten.selection.tuning import Scores

# The option whose values one fit serves, and the value to make that fit with.
_QUICK: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "gam": ("gamma", min),
    "gamboost": ("mstop", max),
    "glmnet": ("lam", max),
    "elastic_net": ("lam", max),
}
# Functions whose columns span the same space whichever rows they were learnt from.
_ROW_BLIND = {
    *ROW_FUNCTIONS,
    "(",
    "I",
    "c",
    ":",
    "seq",
    "poly",
    "factor",
    "as.factor",
    "relevel",
    "interaction",
    "offset",
}


def fit_recipe(recipe: Recipe, table: Table, parameters: Mapping[str, Any] | None = None) -> Model:
    """Learn the steps from these rows, then fit."""
    recipe.require_filled()
    table = as_used([recipe], table)
    imputer = recipe.imputer(table)
    filled, labels = imputer.filled(table) if imputer else table, list[str]()
    for step in recipe.choosers:
        written = Written.of(recipe.formulas[0], table.names, recipe.reserved)
        if isinstance(step, Filter):
            labels = most_correlated(written, filled, step.size)  # type: ignore[arg-type]
        else:
            labels = _search(replace(recipe, choosers=()), written, table, step)
        recipe = recipe.keeping(written, labels)
    return replace(
        recipe.call(filled), workflow=Learnt(tuple(labels), dict(parameters or {}), imputer)
    )


def _search(recipe: Recipe, written: Written, table: Table, step: Search) -> list[str]:
    with silently():
        scheme = as_resampling(step.folds, recipe.columns(table)[0])
        rows = scored_rows([recipe], table, scheme)
        whole = recipe.keeping(written, written.labels)
        folds = [
            _subset_judge(whole, written, *fold.tables(rows))
            for fold in scheme.make(rows, np.random.default_rng(step.seed))
        ]
        metric, errors = step.metric, []

        def loss(labels: frozenset[str]) -> float:
            found = attempt(lambda: _mean_score(metric, [fold(labels) for fold in folds], scheme))
            if isinstance(found, str):
                errors.append(found)
                return math.inf
            return -found if metric.higher_is_better else found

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
    recipe: Recipe, written: Written, training: BlockTable, test: BlockTable
) -> Callable[[frozenset[str]], Outcome]:
    """The held-out outcome for any set of terms. Imputation is learnt once for the fold."""
    imputer = recipe.imputer(training)
    rows, held = (imputer.filled(own) if imputer else own for own in (training, test))
    if recipe.name == "gamboost":  # its learners do not depend on each other
        judge = attempt(lambda: Judge.on_test(recipe.call(rows), held))
        if not isinstance(judge, str):
            refit, outcome = judge.model._refitter(), judge.for_refits(squares=False)
            return lambda labels: outcome(*refit(terms=labels))

    def refitted(labels: frozenset[str]) -> Outcome:
        own = recipe.keeping(written, labels)
        return Judge.on_test(require_converged(own.call(rows)), held).outcome()

    return refitted


def _pooled(outcomes: Sequence[Outcome]) -> Outcome:
    y, weight, eta = (
        np.concatenate(parts, axis=-1)
        for parts in zip(*((o.y, o.weight, o.eta) for o in outcomes), strict=True)
    )
    return Outcome(outcomes[0].family, y, weight, eta)


def _score(metric: Metric, outcome: Outcome) -> float:
    if math.isfinite(value := metric(outcome)):
        return value
    raise BattenError(f"The {metric.name} of these {len(outcome.y)} rows is {value}.")


def _mean_score(metric: Metric, outcomes: Sequence[Outcome], scheme: Resampling) -> float:
    return float(
        np.mean(
            [
                _score(metric, own)
                for own in ([_pooled(outcomes)] if scheme.one_by_one else outcomes)
            ]
        )
    )


def grid_points(grid: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Every combination, the last key varying fastest."""
    if not isinstance(grid, Mapping):
        raise BattenError('The grid must be a dict of lists, such as {"degree": range(1, 11)}.')
    axes = [[v] if isinstance(v, str) or not hasattr(v, "__len__") else v for v in grid.values()]
    within_limit("points in a tuning grid", math.prod(map(len, axes)))
    for name in (name for name, values in zip(grid, axes, strict=True) if not len(values)):
        raise BattenError(f"The grid has no values for {name!r}.")
    plain = [[v.item() if isinstance(v, np.generic) else v for v in values] for values in axes]
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*plain)]


Fitter = Callable[[Recipe, Table], Model]
Work = Callable[[], tuple[Outcome, Outcome]]


def _fold_work(
    fitter: Fitter,
    recipe: Recipe,
    points: Sequence[dict[str, Any]],
    training: Table,
    test: Table,
    quick: bool,
    squares: bool,
) -> Iterator[tuple[int, Work]]:
    """For each point, the function that gives its held-out and its training outcome."""
    option, extreme = _QUICK.get(recipe.name, ("", min))
    quick = (
        quick and option in points[0] and option not in recipe.placeholders and not recipe.choosers
    )
    groups: dict[str, list[int]] = {}
    for i, point in enumerate(points):
        groups.setdefault(str({**point, option: None} if quick else i), []).append(i)

    def judges(point: dict[str, Any]) -> tuple[Judge, Judge]:
        model = require_converged(fitter(recipe.at(point), training))
        return Judge.on_test(model, test), Judge.on_training(model)

    def alone(point: dict[str, Any]) -> tuple[Outcome, Outcome]:
        held, own = judges(point)
        return held.outcome(), own.outcome()

    for group in groups.values():
        values = [points[i].get(option) for i in group]
        numeric = quick and len(group) > 1 and all(isinstance(v, int | float) for v in values)
        pair = (
            attempt(partial(judges, {**points[group[0]], option: extreme(values)}))
            if numeric
            else ""
        )
        if isinstance(pair, str) or not pair[0].model._can_refit:
            yield from ((i, partial(alone, points[i])) for i in group)
            continue
        refit, outcomes = pair[0].model._refitter(), [judge.for_refits(squares) for judge in pair]
        for i in sorted(group, key=lambda i: -points[i][option]):
            yield i, partial(_refitted, refit, {option: points[i][option]}, outcomes)


def _refitted(
    refit: Callable[..., Any], change: dict[str, Any], outcomes: Sequence[Any]
) -> tuple[Outcome, Outcome]:
    found = refit(**change)
    return outcomes[0](*found), outcomes[1](*found)


def _by_hat_matrix(recipe: Recipe, rows: BlockTable) -> tuple[Outcome, Outcome] | None:
    """Leave-one-out from one fit, where that is exact: least squares on columns that stay put."""
    calls = (
        node
        for text in recipe.formulas
        for side in vars(parse(text)).values()
        for node in walk(side)
        if isinstance(node, Call)
    )
    fixed = all(
        call.function in _ROW_BLIND
        or (call.function == "bs" and "knots" in call.names)
        or {"knots", "Boundary.knots"} <= {*call.names}
        for call in calls
    )
    if not fixed or recipe.name not in ("lm", "glm") or recipe.imputation or recipe.choosers:
        return None
    model = attempt(lambda: recipe.call(rows))
    if (
        not isinstance(model, LinearModel)
        or not model.family.is_linear
        or model.statistics["nobs"] < len(rows)
    ):
        return None
    hat, own = model._leverages(), Judge.on_training(model).outcome()
    if hat is None or hat.max() > 1 - 1e-8:
        return None
    return replace(own, eta=(own.y - own.errors / (1 - hat))[None]), own


def score_grid(
    fitter: Fitter,
    recipe: Recipe,
    points: Sequence[dict[str, Any]],
    table: Table,
    scheme: Resampling,
    metric: Metric,
    seed: int | None,
    jobs: int | None,
    examples: Sequence[Recipe],
) -> Scores:
    """Score each point on each fold. `examples` are recipes that between them use every column."""
    rows = scored_rows(examples, table, scheme)
    if any("." in text for text in recipe.formulas):
        recipe = replace(
            recipe,
            hidden=tuple(
                set(rows.names) - {n for e in examples for own in e.columns(table) for n in own}
            ),
        )
    plain = fitter is fit_recipe
    with silently():
        exact = [
            _by_hat_matrix(recipe.at(point), rows) if scheme.one_by_one and plain else None
            for point in points
        ]
    folds = [] if all(exact) else scheme.make(rows, np.random.default_rng(seed))

    def kept(work: Work) -> tuple[Any, float]:
        held, own = work()
        return held if scheme.one_by_one else _score(metric, held), metric(own)

    def one_fold(fold: Fold) -> list[Any]:
        works = _fold_work(fitter, recipe, points, *fold.tables(rows), plain, metric.of_squares)
        found = {i: attempt(partial(kept, work)) for i, work in works}
        return [found[i] for i in range(len(points))]

    results = run_folds(one_fold, folds, jobs) or [
        [(pair[0], metric(pair[1])) for pair in exact if pair]
    ]
    return _gathered(results, points, metric, scheme, table.kind)


def _gathered(
    results: list[list[Any]],
    points: Sequence[dict[str, Any]],
    metric: Metric,
    scheme: Resampling,
    kind: str,
) -> Scores:
    errors = {
        (i, j): own
        for j, fold in enumerate(results)
        for i, own in enumerate(fold)
        if isinstance(own, str)
    }
    if len(errors) == len(points) * len(results):
        raise BattenError(f"Every fold failed. {errors[0, 0]}")
    if errors:
        (point, fold), message = min(errors.items())
        warn(
            f"{len(errors)} fits failed, so {len({i for i, _ in errors})} of {len(points)} "
            "candidates have no mean; "
            "see .failures. First, fold "
            f"{fold + 1}{f' at {points[point]}' if points[point] else ''}: {message}"
        )
    by_point: list[list[Any]] = [
        [(np.nan, np.nan) if isinstance(own, str) else own for own in column]
        for column in zip(*results, strict=True)
    ]
    training: Array = np.array([[own[1] for own in column] for column in by_point])
    if not scheme.one_by_one:
        test, spread = np.array([[own[0] for own in column] for column in by_point]), None
    else:
        failed = {i for i, _ in errors}
        pooled = [
            None if i in failed else _pooled([own[0] for own in column])
            for i, column in enumerate(by_point)
        ]
        test = np.array([[metric(own) if own else np.nan] for own in pooled])
        spread = np.array([metric.standard_error(own) if own else np.nan for own in pooled])
        training = training.mean(axis=1, keepdims=True)
    return Scores(points, metric, test, training, errors, spread, kind)
