"""Smooth terms: centred, scaled as mgcv scales them, and rotated so that penalties are diagonal.

Diagonal penalties make log|S| exact for any smoothing parameters, and every trace O(p^2).
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from batten.arrays import Array
from batten.bases.penalised import Penalised, Request
from batten.bases.registry import BASES
from batten.errors import BattenError
from batten.frame.training import Training
from batten.limits import within_limit
from batten.terms.parametric import require_two_levels
from batten.terms.penalty import Penalty
from batten.terms.smooths.margins import BuiltMargin, build_margin
from batten.terms.smooths.spec import SmoothSpec
from batten.terms.term import Expansion, Indicator, Margin, Smooth, Term, Values

ColumnMeans: TypeAlias = Callable[[Sequence[Margin]], Array]


@dataclass(frozen=True)
class _Shape:
    """A smooth before any `by` variable: its margins, transform and (m, size) penalties."""

    margins: tuple[Margin, ...]
    penalties: Array
    transform: Array | None = None


@dataclass(frozen=True)
class BuiltSmooth:
    spec: SmoothSpec
    margins: list[BuiltMargin]
    term: Term

    @property
    def k(self) -> str:
        """The size of each margin, as a formula would state it."""
        sizes = ", ".join(str(margin.request.k) for margin in self.margins)
        return f"c({sizes})" if len(self.margins) > 1 else sizes


def smooth_term(
    spec: SmoothSpec,
    training: Training,
    column_means: ColumnMeans,
    knots: Mapping[str, Array],
    select: bool,
) -> BuiltSmooth:
    """Build one smooth. `column_means` averages a product of margins over the training rows."""
    built = [build_margin(margin, training, knots) for margin in spec.margins]
    within_limit("basis functions in a term", math.prod(b.penalised.basis.size for b in built))
    by = training.frame.variables[spec.by].domain if spec.by else None
    centred = by is None or by.levels is not None or by.low == by.high
    if spec.group:
        shape = _grouped(spec, built, training)
    elif spec.kind == "s":
        shape = _single(built[0], column_means if centred else None)
    else:
        shape = _tensor(spec, built, training, column_means, centred and spec.kind == "te")
    penalties = shape.penalties[shape.penalties.any(axis=1)]
    free = ~penalties.any(axis=0)
    if select and free.any() and not any(margin.fixed for margin in spec.margins):
        penalties = np.vstack([penalties, free])
    smooth = Smooth(
        spec.label,
        spec.kind,
        ", ".join(b.basis for b in built) or "re",
        spec.multipliers + tuple(key for margin in spec.margins for key in margin.keys),
        0,
        penalties.shape[1],
        tuple(b.penalised.knots for b in built),
        spec.group,
        spec.by,
        shape=spec.margins[0].shape if spec.margins else (),
    )
    term = _with_by(replace(shape, penalties=penalties), smooth, training)
    return BuiltSmooth(spec, built, _with_sp(term, spec))


def _penalised(margin: BuiltMargin) -> Penalised:
    shrinks = margin.basis in BASES and BASES[margin.basis].shrinks
    return margin.penalised.shrunk() if shrinks else margin.penalised


def _complement(vector: Array) -> Array:
    """Orthonormal columns orthogonal to `vector`."""
    return np.linalg.qr(vector[:, None], mode="complete")[0][:, 1:]


def _centred(penalised: Penalised, keys: tuple[str, ...], column_means: ColumnMeans) -> Penalised:
    """Restricted to functions that sum to zero over the data."""
    constrained = penalised.times(_complement(column_means([Expansion(keys, penalised.basis)])))
    return replace(constrained, null_size=max(penalised.null_size - 1, 0))


def _penalty_scale(penalised: Penalised, largest_row_sum: float) -> float:
    """mgcv's multiplier of a penalty, |X|_inf^2 / |S|_1, so that `sp` means what it does there."""
    norm = abs(penalised.root.T @ penalised.root).sum(axis=0).max()
    return largest_row_sum**2 / norm if norm else 0.0


def _row_sums(penalised: Penalised, points: Array) -> Array:
    return abs(penalised.basis(*points.T)).sum(axis=1)


def _single(margin: BuiltMargin, column_means: ColumnMeans | None) -> _Shape:
    penalised, keys = _penalised(margin), margin.spec.keys
    scale = _penalty_scale(penalised, _row_sums(penalised, margin.request.points).max())
    if column_means:
        penalised = _centred(penalised, keys, column_means)
    values, vectors = penalised.spectrum()
    weight = 0.0 if margin.spec.fixed else scale
    return _Shape((Expansion(keys, penalised.basis.times(vectors)),), weight * values[None])


def _by_values(penalised: Penalised, request: Request) -> Penalised:
    """With the function's values at evenly spaced points as coefficients (Wood 2006)."""
    if penalised.by_value or len(request.variables) > 1:
        return penalised
    values = penalised.basis(np.linspace(*request.x.range, penalised.basis.size))
    return penalised.times(np.linalg.inv(values)) if np.linalg.cond(values) < 2e10 else penalised


def _constant_apart(penalised: Penalised, points: Array) -> tuple[Array, Array]:
    """The spectrum, with the first free vector the constant: products then are 1, x, z and xz."""
    values, vectors = penalised.spectrum()
    if penalised.null_size > 1:
        free = vectors[:, -penalised.null_size :]
        columns = penalised.basis(*points[:: max(1, len(points) // 100)].T) @ free
        constant = np.linalg.lstsq(columns, np.ones((len(columns), 1)), rcond=None)[0]
        free[:] = free @ np.linalg.qr(constant, mode="complete")[0]
    return values, vectors


def _tensor(
    spec: SmoothSpec,
    built: list[BuiltMargin],
    training: Training,
    column_means: ColumnMeans,
    centred: bool,
) -> _Shape:
    """One penalty for each margin. In the margins' eigenbases all are diagonal together."""
    factors = []
    for margin in built:
        penalised = _penalised(margin)
        if margin.spec.centred:
            penalised = _centred(penalised, margin.spec.keys, column_means)
        factors.append(_by_values(penalised, margin.request) if spec.by_values else penalised)
    variables = [x for margin in built for x in margin.request.variables]
    cuts = np.cumsum([len(margin.spec.keys) for margin in built])[:-1]
    points = np.split(Request(training.rows, variables, 0).points, cuts, axis=1)
    largest = np.prod(list(map(_row_sums, factors, points)), axis=0).max()

    margins, penalties = [], []
    sizes = [penalised.basis.size for penalised in factors]
    for position, margin, penalised in zip(np.indices(sizes), built, factors, strict=True):
        values, vectors = _constant_apart(penalised, margin.request.points)
        weight = 0.0 if margin.spec.fixed else _penalty_scale(penalised, largest)
        margins.append(Expansion(margin.spec.keys, penalised.basis.times(vectors)))
        penalties.append(weight * values[position.ravel()])
    shape = _Shape(tuple(margins), np.array(penalties))
    if not centred:
        return shape
    smoothest = [
        np.arange(size) >= size - max(margin.penalised.null_size, 1)
        for size, margin in zip(sizes, built, strict=True)
    ]
    free = ~shape.penalties.any(axis=0)
    holds_constant: Any = free if free.any() else functools.reduce(np.kron, smoothest)
    return _centred_tensor(shape, column_means(margins), holds_constant)


def _centred_tensor(shape: _Shape, means: Array, free: Array) -> _Shape:
    """Centre each penalised column with `free` ones, which leaves the penalties as they are."""
    identity = np.eye(len(means))
    absorbing = np.where(free, means, 0.0) / (means[free] @ means[free])
    penalised = identity[:, ~free] - np.outer(absorbing, means[~free])
    remaining = identity[:, free] @ _complement(means[free])
    penalties = np.hstack([shape.penalties[:, ~free], shape.penalties @ remaining**2])
    return _Shape(shape.margins, penalties, np.hstack([penalised, remaining]))


def _grouped(spec: SmoothSpec, built: list[BuiltMargin], training: Training) -> _Shape:
    """A random effect or factor smooth: the same few columns and penalties for every level."""
    assert spec.group
    levels = training.frame.variables[spec.group].domain.levels or ()
    require_two_levels(training.frame.variables[spec.group].label, levels)
    slopes = tuple(Values((key,), training.frame.variables[key].width) for key in spec.multipliers)
    ridge = np.ones((1, math.prod(slope.size for slope in slopes)))
    inner = _fully_penalised(built[0]) if built else _Shape(slopes, ridge)
    margins = (Indicator((spec.group,), len(levels)), *inner.margins)
    return _Shape(margins, np.tile(inner.penalties, len(levels)))


def _fully_penalised(margin: BuiltMargin) -> _Shape:
    """A ridge on the wiggly part, and one on each free polynomial, orthogonal over the data."""
    penalised, request = _penalised(margin), margin.request
    values, vectors = penalised.spectrum()
    rank = len(values) - penalised.null_size
    root_share = np.sqrt(request.repeats / request.repeats.sum())[:, None]
    columns = root_share * penalised.basis(*request.points.T)
    free = np.linalg.qr(columns @ vectors[:, rank:])[0]
    if penalised.null_size:
        free = free @ np.linalg.qr(free.T @ root_share, mode="complete")[0][:, ::-1]
    to_free = vectors[:, rank:] @ np.linalg.lstsq(columns @ vectors[:, rank:], free, rcond=None)[0]
    wiggly = vectors[:, :rank] / np.sqrt(values[:rank])
    wiggly -= to_free @ (free.T @ columns @ wiggly)
    _, sizes, axes = np.linalg.svd(np.linalg.qr(columns @ wiggly, mode="r"))
    wiggly = wiggly @ axes.T / np.sqrt(np.square(sizes).sum() / max(rank, 1) or 1.0)
    basis = penalised.basis.times(np.hstack([wiggly, to_free]))
    penalties = np.vstack([np.arange(len(values)) < rank, np.eye(len(values))[rank:]])
    scale = abs(basis(*request.points.T)).sum(axis=1).max() ** 2
    return _Shape((Expansion(margin.spec.keys, basis),), scale * penalties)


def _with_by(shape: _Shape, smooth: Smooth, training: Training) -> Term:
    margins, penalties, smooths, size = shape.margins, shape.penalties, [smooth], smooth.stop
    by = training.frame.variables[smooth.by] if smooth.by else None
    if smooth.by and by and by.domain.levels:
        levels = by.domain.levels
        require_two_levels(by.label, levels)
        within_limit("coefficients outside the largest random effect", size * len(levels))
        first = int(by.domain.kind == "ordered")  # as in mgcv: differences from the first level
        margins = (Indicator((smooth.by,), len(levels)), *margins)
        penalties = np.kron(np.eye(len(levels))[first:], penalties)
        whole = f"{smooth.label}:{by.label}"
        smooths = [
            replace(smooth, label=label, start=i * size, stop=(i + 1) * size, level=i, term=whole)
            for i, label in enumerate(f"{whole}[{level}]" for level in levels)
        ][first:]
    elif smooth.by and by:
        if by.width > 1:
            raise BattenError(f"by = {by.label} has several columns, and must have one.")
        place = int(smooth.group is not None)
        margins = (*margins[:place], Values((smooth.by,)), *margins[place:])
        smooths = [replace(smooth, label=f"{smooth.label}:{by.label}")]
    count = len(shape.penalties)
    sp_labels = [f"{s.label}{j + 1 if count > 1 else ''}" for s in smooths for j in range(count)]
    columns = np.arange(smooths[0].start, smooths[-1].stop)
    return Term(
        f"{smooth.label}:{by.label}" if by else smooth.label,
        margins,
        columns,
        columns,
        transform=shape.transform,
        penalties=tuple(
            Penalty(row, label=name) for row, name in zip(penalties, sp_labels, strict=True)
        ),
        smooths=tuple(smooths),
    )


def _with_sp(term: Term, spec: SmoothSpec) -> Term:
    count = len(term.penalties) // len(term.smooths)
    given = (math.nan,) * count if spec.sp is None else spec.sp
    if len(given) != count:
        raise BattenError(f"sp needs {count} values here, one for each penalty, not {len(given)}.")
    return term.with_sp(given * len(term.smooths))
