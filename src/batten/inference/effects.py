"""Each term's curve on a grid, its slope, and the difference between two levels' curves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from batten.arrays import Array
from batten.data.columns import Column, Factor, is_missing, label_of
from batten.data.rows import Block
from batten.errors import BattenError, unknown
from batten.families.links import Link
from batten.fitting.estimate import Estimate
from batten.frame.frame import Domain, Frame
from batten.inference.predictor import Part, Predictor
from batten.limits import within_limit
from batten.tables import Columns
from batten.terms.design import same_label

_POINTS = {0: 1, 1: 200, 2: 40}  # along each numeric axis, by their number
_MOST_GRID_ROWS = 2e5  # past which a grid with many levels gets fewer points
_STEP = 1e-6  # of a column's range, for central differences
_LEAST_STEP = 1e-11  # of its largest value, so that the step survives rounding


@dataclass(frozen=True)
class Axis:
    """A direction of a grid: a variable by its key, or a column of the data by its name."""

    name: str
    label: str
    domain: Domain

    @classmethod
    def of_variable(cls, frame: Frame, key: str) -> Self:
        return cls(key, frame.variables[key].label, frame.variables[key].domain)

    @classmethod
    def of_column(cls, frame: Frame, name: str) -> Self:
        return cls(name, name, frame.columns[name])

    @property
    def is_factor(self) -> bool:
        return self.domain.levels is not None


@dataclass(frozen=True)
class Effect:
    """The parts that make one panel, and its axes. Other variables are held at typical values."""

    label: str
    parts: tuple[Part, ...]
    numeric: tuple[Axis, ...]
    factors: tuple[Axis, ...]
    on_columns: bool  # whether the axes are columns of the data, and not variables

    @property
    def whole_label(self) -> str:
        """The term's name, where this is its smooth for one level."""
        smooth = self.parts[0].smooth
        return smooth.term if smooth and smooth.term else self.label


def list_effects(predictor: Predictor, frame: Frame, term: str | None = None) -> list[Effect]:
    """One effect for each part. Parametric terms in the same one number are joined."""
    groups: dict[tuple[int, str] | str, list[Part]] = {}
    for part in predictor.parts:
        columns = frame.needs(part.keys)
        alone = not part.smooth and len(columns) == 1 and _is_numeric(part, frame)
        groups.setdefault((part.predictor, columns[0]) if alone else part.label, []).append(part)
    effects = [_effect(parts, frame) for parts in groups.values()]
    effects = [each for effect in effects for each in _by_column(effect)]
    effects.sort(key=lambda e: (e.parts[0].predictor, e.parts[0].smooth is None))
    if term is None:
        return effects
    exact = [e for e in effects if any(same_label(name, term) for name in _names(e))]
    chosen = exact or [e for e in effects if term in frame.needs(e.parts[0].keys)]
    if not chosen:
        raise unknown("term", term, (effect.label for effect in effects))
    return chosen


def _by_column(effect: Effect) -> list[Effect]:
    """For one of lme4's terms, each level's intercept, and each of its slopes."""
    first = effect.parts[0]
    return [
        replace(
            effect,
            label=f"{first.label}: {name}" if len(first.columns) > 1 else first.label,
            parts=(replace(first, column=j),),
        )
        for j, name in enumerate(first.columns)
    ] or [effect]


def _names(effect: Effect) -> list[str]:
    return [effect.label, effect.whole_label, *(part.label for part in effect.parts)]


def _is_numeric(part: Part, frame: Frame) -> bool:
    return all(frame.variables[key].domain.levels is None for key in part.keys)


def _effect(parts: list[Part], frame: Frame) -> Effect:
    first = parts[0]
    smooth = parts[0].smooth
    keys = first.keys
    on_columns = False
    if smooth:
        curved = smooth.keys if smooth.has_curve else ()
        keys = (*curved, *([smooth.group] if smooth.group else []))
    else:
        columns = frame.needs(first.keys)
        stepped = any(frame.columns[name].levels is None for name in columns) and len(keys) == 1
        on_columns = _is_numeric(first, frame) or (stepped and "cut(" in first.label)
        on_columns |= any(frame.variables[key].width > 1 for key in keys)
    if on_columns:
        axes = [Axis.of_column(frame, name) for name in frame.needs(keys)]
    else:
        axes = [Axis.of_variable(frame, key) for key in keys]
    return Effect(
        label=" + ".join(part.label for part in parts),
        parts=tuple(parts),
        numeric=tuple(axis for axis in axes if not axis.is_factor)[:2],
        factors=tuple(axis for axis in axes if axis.is_factor),
        on_columns=on_columns,
    )


def _grid(numeric: Sequence[Axis], factors: Sequence[Axis], points: int | None) -> Block:
    """Every combination, the first numeric axis varying fastest."""
    sizes = [len(axis.domain.levels or ()) for axis in factors]
    count = points or max(2, min(_POINTS[len(numeric)], int(_MOST_GRID_ROWS / np.prod(sizes))))
    shape = [*sizes, *[count] * len(numeric)]
    within_limit("rows in a grid", np.prod(shape, dtype=float))
    columns: dict[str, Column] = {}
    for axis, index in zip([*factors, *numeric[::-1]], np.indices(shape), strict=True):
        domain = axis.domain
        if domain.levels is None:
            columns[axis.name] = np.linspace(domain.low, domain.high, count)[index.ravel()]
        else:
            columns[axis.name] = Factor(index.ravel().astype(np.int32), domain.levels, domain.kind)
    return Block(columns, range(int(np.prod(shape))))


def typical_variables(frame: Frame, block: Block) -> Block:
    """The block with each variable that it lacks held at a typical value."""
    filled: dict[str, Column] = {}
    for key, variable in frame.variables.items():
        if key not in block.columns:
            wide = variable.width > 1
            shape = (len(block), variable.width)
            filled[key] = np.zeros(shape) if wide else variable.domain.filled(len(block))
    return block.with_columns(filled)


def _from_columns(frame: Frame, grid: Block, keys: Sequence[str]) -> tuple[Block, Array]:
    """The variables on a grid of columns, and the rows where all are defined."""
    typical = {name: frame.columns[name].filled(len(grid)) for name in frame.needs(keys)}
    block = frame.evaluate(Block(typical | grid.columns, grid.positions), keys, strict=False)
    gaps = [is_missing(column) for column in block.columns.values()]
    return typical_variables(frame, block), ~np.logical_or.reduce(gaps)


def effect_curve(
    predictor: Predictor, frame: Frame, effect: Effect, points: int | None, with_average: bool
) -> tuple[Columns, Estimate]:
    """The grid's columns `x`, `x2` and `level`, and the effect there."""
    grid = _grid(effect.numeric, effect.factors, points)
    smooth = effect.parts[0].smooth
    level = None
    if effect.on_columns:
        keys = list(dict.fromkeys(key for part in effect.parts for key in part.keys))
        block, defined = _from_columns(frame, grid, keys)
        grid = grid.take(defined)
        block = block.take(defined)
    else:
        block = typical_variables(frame, grid)
    if smooth:
        multipliers = () if smooth.has_curve else smooth.keys
        block = block.with_columns({key: np.ones(block[key].shape) for key in multipliers})
    if smooth and smooth.by:
        domain = frame.variables[smooth.by].domain
        held = replace(domain, typical=1.0 if smooth.level is None else smooth.level)
        block = block.with_columns({smooth.by: held.filled(len(block))})
        level = domain.levels[smooth.level or 0] if domain.levels else None
    table = _coordinates(grid, effect.numeric, effect.factors, level)
    of_parts = predictor.effect_with_average if with_average else predictor.effect
    return table, of_parts(effect.parts, block)


def _coordinates(
    grid: Block, numeric: Sequence[Axis], factors: Sequence[Axis], level: str | None = None
) -> Columns:
    axes = [grid[axis.name] for axis in numeric] + [np.full(len(grid), np.nan)] * 2
    labels = [grid[axis.name].labels() for axis in factors]
    levels = np.full(len(grid), level, dtype=object)
    if labels:
        levels[:] = list(map(":".join, zip(*labels, strict=True)))
    return {"x": axes[0], "x2": axes[1], "level": levels}


def _column_axis(frame: Frame, name: str, factor: bool) -> Axis:
    if name not in frame.columns:
        raise unknown("predictor column", name, frame.columns)
    axis = Axis.of_column(frame, name)
    if axis.is_factor != factor:
        raise BattenError(f"{name!r} must be a {'factor' if factor else 'numeric'} column.")
    return axis


def slope_curve(
    predictor: Predictor, frame: Frame, column: str, points: int | None, k: int, link: Link | None
) -> tuple[Columns, Estimate]:
    """The slope in a column, at each level of the factors that modify it.

    It is that of linear predictor k or, if a `link` is given, of the mean:

        f'(x) = (f(x + step) - f(x - step)) / (2 step)
    """
    axis = _column_axis(frame, column, factor=False)
    parts = [part for part in predictor.parts if column in frame.needs(part.keys)]
    for key in (key for part in parts for key in part.keys):
        if frame.variables[key].domain.levels and column in frame.needs([key]):
            raise BattenError(f"{frame.variables[key].label} is a step function, with no slope.")
    keys = list(dict.fromkeys(key for part in parts for key in part.keys))
    numeric = [key for key in predictor.keys if not frame.variables[key].domain.levels]
    within = frame.needs(key for key in keys if key in numeric)
    axes = {name: Axis.of_column(frame, name) for name in within}
    axes |= {key: Axis.of_variable(frame, key) for key in keys}
    factors = [other for other in axes.values() if other.is_factor]
    grid = _grid([axis], factors, points)
    low = axis.domain.low
    high = axis.domain.high
    step = max(_STEP * (high - low), _LEAST_STEP * max(abs(low), abs(high)))
    centre = np.clip(grid[column], low + step, high - step)
    if unrelated := [p.label for p in predictor.parts if p.is_random and p not in parts]:
        predictor = predictor.without(unrelated)
    levels = {factor.name: grid[factor.name] for factor in factors}
    ends = (grid.with_columns({column: centre + shift}) for shift in (step, -step))
    up, down = (_from_columns(frame, end, numeric)[0].with_columns(levels) for end in ends)
    slope = predictor.curve([up, down], [0.5 / step, -0.5 / step], k)
    if link:
        above, below = (predictor.curve([block], [1.0], k) for block in (up, down))
        slope = _slope_of_mean(link, slope, above, below, step)
    return _coordinates(grid, [axis], factors), slope


def _slope_of_mean(
    link: Link, slope: Estimate, up: Estimate, down: Estimate, step: float
) -> Estimate:
    """mu'(eta) eta', from the slope eta' and from eta one step to either side.

    Its error is mu' (d eta' + bend eta' d eta), and cov(eta, eta') is half the slope of var(eta).
    """
    eta = (up.fit + down.fit) / 2
    mu = link.inverse(eta)
    mu_slope = link.slope(eta, mu)
    weight = link.log_slope_derivative(eta, mu) * slope.fit
    covariance = (up.se**2 - down.se**2) / (4 * step)
    variance = slope.se**2 + 2 * weight * covariance + np.square(weight * up.se)
    se = abs(mu_slope) * np.sqrt(np.maximum(variance, 0))

    def joint() -> tuple[Array, Array]:
        """With the correlations of the slope on the link scale."""
        assert slope.joint
        rows, matrix = slope.joint()
        return rows * np.nan_to_num(se / slope.se)[:, None], matrix

    return Estimate(mu_slope * slope.fit, se, joint if slope.joint else None)


def difference_curve(
    predictor: Predictor,
    frame: Frame,
    column: str,
    factor: str,
    levels: Sequence[object],
    points: int | None,
    k: int,
) -> tuple[Columns, Estimate]:
    """Linear predictor k along a column at one level of a factor, less that at another."""
    axis = _column_axis(frame, column, factor=False)
    keys = [key for key in predictor.keys if {column, factor} & set(frame.needs([key]))]
    if factor not in frame.columns:
        raise unknown("predictor column", factor, frame.columns)
    grid = _grid([axis], [], points)
    labels = tuple(map(label_of, levels))
    blocks = []
    known = frame.columns[factor].levels
    for label in labels:
        if known and label not in known:
            raise unknown(f"level of {factor}", label, known)
        held = Factor(np.zeros(len(grid), dtype=np.int32), (label,), "declared")
        values = held if known else np.full(len(grid), held.level_numbers[0])
        block, defined = _from_columns(frame, grid.with_columns({factor: values}), keys)
        if not defined.all():
            raise BattenError(f"The model is not defined where {factor} is {label}.")
        blocks.append(block)
    difference = predictor.curve(blocks, [1.0, -1.0], k)
    return _coordinates(grid, [axis], [], " - ".join(labels)), difference
