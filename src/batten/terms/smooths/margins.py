"""Choosing and building the basis of each margin of a smooth."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.bases.penalised import Penalised, Request
from batten.bases.registry import BASES
from batten.bases.shaped import shaped_spline
from batten.bases.spline import Spline, clamped
from batten.bases.thin_plate import null_size, penalty_order
from batten.data.summaries import Numbers, sorted_quantiles
from batten.errors import BattenError
from batten.frame.training import Training
from batten.limits import within_limit
from batten.terms.smooths.spec import MarginSpec

# A thin plate basis spreads its detail over the range. Where the middle half of the values takes
# up less than this share of it, the bulk is lost, and knots at quantiles do far better.
_LEAST_BULK = 0.015
_LEAST_SHAPED_BULK = 0.17  # the same for the even knots of a shape, which adapt even less


@dataclass(frozen=True)
class Note:
    """Something done on the user's behalf. The summary lists it; a `loud` one also warns."""

    text: str
    loud: bool = True


@dataclass(frozen=True)
class BuiltMargin:
    spec: MarginSpec
    request: Request
    penalised: Penalised
    basis: str
    notes: tuple[Note, ...]

    @property
    def can_grow(self) -> bool:
        """Whether k is open: not stated, not set by the user's knots, and only an upper limit."""
        knots = self.request.knots
        has_knots = knots is not None and len(knots) > 2
        return not (self.spec.k or self.spec.fixed or has_knots or self.basis == "linear")


def build_margin(spec: MarginSpec, training: Training, knots: Mapping[str, Array]) -> BuiltMargin:
    """The margin's basis, with k made to suit the data."""
    variables = [training.varying(key) for key in spec.keys]
    given = _given_knots([training.frame.variables[key].label for key in spec.keys], knots)
    request = Request(training.rows, variables, 0, spec.m, given, spec.period)
    if spec.period and given is not None and not np.isclose(np.ptp(given), spec.period):
        raise BattenError(f"the knots span {np.ptp(given):g}, but the period is {spec.period:g}.")
    name = spec.basis or "tp"
    notes: list[Note] = []
    if spec.shape:
        request.k = _at_least(5, spec.k or spec.start or 10, repr(request.x.name), notes)
        within_limit("basis functions in a term", request.k)
        skewed = _bulk_is_narrow(variables, _LEAST_SHAPED_BULK)
        penalised = shaped_spline(request, spec.shape, spec.slack, skewed)
        return BuiltMargin(spec, request, penalised, "ps", tuple(notes))
    if len(variables) == 1 and len(request.x.distinct) == 2 and given is None:
        request.k = 2
        note = Note(f"{request.x.name!r} has only two values, so its smooth is a straight line.")
        return BuiltMargin(spec, request, _line(request.x), "linear", (note,))
    if (
        spec.basis is None
        and not spec.m
        and given is None
        and _bulk_is_narrow(variables, _LEAST_BULK)
    ):
        name = "cr"
        text = f'{request.x.name!r} has far outliers or a long tail, so its smooth uses bs = "cr".'
        notes.append(Note(text, loud=False))
    k = _basis_size(spec, name, request, notes)
    within_limit("basis functions in a term", k)
    request.k = k
    return BuiltMargin(spec, request, BASES[name].build(request), name, tuple(notes))


def _given_knots(labels: list[str], knots: Mapping[str, Array]) -> Array | None:
    found = [knots[label] for label in labels if label in knots]
    if not found:
        return None
    if len(found) != len(labels) or len({len(values) for values in found}) > 1:
        raise BattenError(f"knots must be given for all of {', '.join(labels)}, equally many.")
    return found[0] if len(found) == 1 else np.column_stack(found)


def _bulk_is_narrow(variables: list[Numbers], share: float) -> bool:
    values = variables[0].distinct
    if len(variables) > 1 or len(values) < 10:
        return False
    low, high = sorted_quantiles(values, np.array([0.25, 0.75]))
    return bool(high - low < share * (values[-1] - values[0]))


def _line(x: Numbers) -> Penalised:
    ends = np.array(x.range)
    return Penalised(Spline(clamped(ends, 1), 1, np.eye(2)), np.zeros((1, 2)), 2, ends, True)


def _at_least(least: int, k: int, subject: str, notes: list[Note]) -> int:
    if k < least:
        notes.append(Note(f"k = {k} is too small for the smooth of {subject}, so {least} is used."))
    return max(k, least)


def _basis_size(spec: MarginSpec, name: str, request: Request, notes: list[Note]) -> int:
    kind, dimensions = BASES[name], len(request.variables)
    least, usual = kind.least_k, 10
    if kind.radial:
        asked = request.order(0, 0)
        order = penalty_order(dimensions, asked)
        if asked not in (0, order):
            notes.append(
                Note(f"m = {asked} is too low in {dimensions} dimensions, so it is {order}.")
            )
        free = null_size(dimensions, order)
        least, usual = free + 1, free + (8, 27, 100)[min(dimensions, 3) - 1]
    k, subject = spec.k or spec.start or usual, ", ".join(repr(x.name) for x in request.variables)
    k = _at_least(least, k, subject, notes)
    distinct = request.distinct_count
    if kind.needs_distinct and request.knots is None and distinct < k:
        if distinct < least and kind.radial:
            raise BattenError(f"{subject}: {distinct} distinct values are too few for this smooth.")
        k = max(distinct, least)
        notes.append(Note(f"{subject} has {distinct} distinct values, so k is lowered to {k}."))
    return k
