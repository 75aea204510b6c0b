"""Enlarging the smooths that have no stated k, where the data clearly need it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from batten.arrays import Array
from batten.engine.cells import cell_pass
from batten.errors import Note
from batten.fitting.iteration import Route
from batten.fitting.probes import Probe, probes
from batten.methods.gam.additive import Additive, Built
from batten.methods.gam.fitter import Attempt, Fitter
from batten.terms.smooths.construction import BuiltSmooth
from batten.terms.smooths.margins import BuiltMargin
from batten.terms.smooths.spec import SmoothSpec
from batten.terms.term import Indicator

_LEVEL = 0.15  # of the test, for a basis that the fit uses to the full
_MOST_FUNCTIONS = {1: 320, 2: 240}  # in a basis, by its number of variables; 440 for more
_LEAST_GAIN = 0.5  # in edf, for a smooth that grew to be allowed to grow again
_LEAST_GROWTH = 1.2  # a factor in k that is worth another fit
_MOST_IN_A_TERM = 1000
_MOST_FOR_A_LEVEL = 40  # of a factor smooth
_MOST_IN_A_MODEL = 3000


@dataclass(frozen=True)
class _Margin:
    """A probed margin, and the number of its smooth among those of the formulas."""

    smooth: int
    built: BuiltMargin
    probe: Probe


def grown(additive: Additive, built: Built, fitter: Fitter) -> tuple[Built, Attempt]:
    """Rebuild the smooths until none needs more. Also gives the last rough fit."""
    first = built
    attempt = fitter.approach(built.terms)
    exhausted: set[int] = set()  # smooths that grew and made no use of it
    while specs := _enlarged(
        built, attempt.route, _wanting(additive, built, attempt.route, exhausted)
    ):
        before = _edf_by_smooth(built, attempt.route)
        changed = [i for i, spec in enumerate(specs) if spec is not built.smooths[i].spec]
        built = additive.rebuilt(built, specs)
        attempt = fitter.approach(built.terms, attempt.route)
        gains = _edf_by_smooth(built, attempt.route) - before
        exhausted |= {i for i in changed if gains[i] < _LEAST_GAIN}
    notes = [
        Note(f"{old.term.label} grew from k = {old.k} to {new.k}, as the data need.", loud=False)
        for old, new in zip(first.smooths, built.smooths, strict=True)
        if old.term.size != new.term.size
    ]
    return replace(built, notes=[*built.notes, *notes]), attempt


def _edf_by_smooth(built: Built, route: Route) -> Array:
    totals = np.zeros(len(built.smooths))
    for source, slots in zip(built.sources, route.plan.slots, strict=True):
        if source is not None:
            totals[source] += route.edf[slots].sum()
    return totals


def _room(route: Route) -> float:
    """How many more coefficients the model may have."""
    return min(_MOST_IN_A_MODEL, route.informative_rows / 2) - route.plan.core_size


def _wanting(
    additive: Additive, built: Built, route: Route, exhausted: set[int]
) -> list[tuple[_Margin, int]]:
    """The margins that may grow and need to, each with its number of doublings."""
    open_smooths = {
        i
        for i, smooth in enumerate(built.smooths)
        if i not in exhausted and smooth.spec.sp is None and any(m.can_grow for m in smooth.margins)
    }
    if not open_smooths or _room(route) <= 0:
        return []
    training = additive.training
    plan = route.plan
    margins = [
        _Margin(source, probed, probe)
        for probe in probes(plan, len(training.rows), lambda k: training.numbers[k].distinct)
        if (source := built.sources[probe.term]) is not None and source in open_smooths
        if (probed := built.smooths[source].margins[probe.margin]).can_grow
    ]
    sums = cell_pass(route.irls.matrix, route.family, route.beta, [m.probe.grid for m in margins])
    return [
        (margin, count)
        for margin, cells in zip(margins, sums, strict=True)
        if (count := margin.probe.doublings(plan, route.edf, cells, _LEVEL))
    ]


def _enlarged(
    built: Built, route: Route, wanting: list[tuple[_Margin, int]]
) -> list[SmoothSpec] | None:
    """Every smooth's specification, if any can grow within the limits."""
    plan = route.plan
    room = _room(route)
    specs = [smooth.spec for smooth in built.smooths]
    sizes = [[margin.request.k for margin in smooth.margins] for smooth in built.smooths]
    growing: list[set[str]] = []
    simplest_first = sorted(wanting, key=lambda pair: len(plan.terms[pair[0].probe.term].keys))
    for margin, count in simplest_first:
        i = margin.smooth
        j = margin.probe.margin
        term = plan.terms[margin.probe.term]
        if any(set(margin.built.spec.keys) <= keys < set(term.keys) for keys in growing):
            continue  # what this sees may be the lack of a simpler smooth, which grows first
        across = math.prod(sizes[i]) // sizes[i][j]
        k = min(
            margin.built.request.k << count,
            _most(built.smooths[i], margin.built),
            _MOST_IN_A_TERM // across,
        )
        cost = 0  # coefficients for each function of this margin, outside a large random effect
        if margin.probe.term not in plan.grouped:
            levels = math.prod(m.size for m in term.margins if isinstance(m, Indicator))
            cost = built.sources.count(i) * levels * across
            k = min(k, sizes[i][j] + int(room / cost))
        if k > _LEAST_GROWTH * sizes[i][j]:
            room -= cost * (k - sizes[i][j])
            sizes[i][j] = k
            specs[i] = _with_size(specs[i], j, k)
            growing.append(set(term.keys))
    return specs if growing else None


def _most(smooth: BuiltSmooth, margin: BuiltMargin) -> int:
    limit = _MOST_FUNCTIONS.get(len(margin.spec.keys), 440)
    return min(_MOST_FOR_A_LEVEL if smooth.spec.group else limit, margin.request.distinct_count)


def _with_size(spec: SmoothSpec, position: int, k: int) -> SmoothSpec:
    margins = [
        replace(margin, start=k) if j == position else margin
        for j, margin in enumerate(spec.margins)
    ]
    return replace(spec, margins=tuple(margins))
