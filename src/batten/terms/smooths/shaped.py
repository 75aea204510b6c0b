"""Smooths with a shape: `shape=`, and scam's names for its bases."""

import re
from dataclasses import dataclass, replace

from batten.bases.penalised import BasisKind
from batten.bases.shaped import BENDS, SLOPES, shaped_spline
from batten.errors import BattenError, Note, one_of
from batten.terms.smooths.margins import (
    MarginSpec,
    SizedMargin,
    at_least,
    bulk_is_narrow,
    read_margin,
    request_for,
)
from batten.terms.smooths.single import OneBasis
from batten.terms.smooths.spec import SmoothCall, SmoothData, SmoothSpec

_LEAST_K = 5
_USUAL_K = 10  # as in scam
_LEAST_BULK = 0.17  # below it, knots go at quantiles: even ones adapt less than a thin plate does

SCAM_SHAPES = {
    "mpi": ("increasing",),
    "mpd": ("decreasing",),
    "cx": ("convex",),
    "cv": ("concave",),
    "micx": ("increasing", "convex"),
    "micv": ("increasing", "concave"),
    "mdcx": ("decreasing", "convex"),
    "mdcv": ("decreasing", "concave"),
}


@dataclass(frozen=True)
class Shaped(OneBasis):
    """A cubic P-spline, whose `shape` holds unless the call gives one. The solver enforces it."""

    shape: tuple[str, ...] = ()

    def read(self, call: SmoothCall) -> SmoothSpec:
        written = call.given.texts("shape") or self.shape
        words = [
            word for text in written for word in re.split(r"[\s,+_&-]+", text) if word != "and"
        ]
        shape = tuple(dict.fromkeys(one_of("shape", word, [*SLOPES, *BENDS]) for word in words))
        if SLOPES.keys() <= set(shape) or BENDS.keys() <= set(shape):
            raise BattenError(f"a curve cannot be {' and '.join(shape)}.")
        (basis,) = call.given.texts("bs") or ("ps",)
        if len(call.variables) > 1 or basis not in ("ps", *SCAM_SHAPES):
            raise BattenError(
                "shape= is for a smooth of one variable, and brings its own basis: leave out bs=."
            )
        call.refuse("a smooth with a shape", "m", "xt")
        margin = read_margin(call.builder, call.given, call.variables, call.bases["ps"])
        return SmoothSpec(construction=self, margins=(replace(margin, shape=shape),))

    def margin(self, spec: MarginSpec, data: SmoothData) -> SizedMargin:
        request = request_for(spec, data.training, data.knots)
        notes: list[Note] = []
        request.k = at_least(
            _LEAST_K, spec.k or spec.start or _USUAL_K, repr(request.x.name), notes
        )
        skewed = bulk_is_narrow(request.variables, _LEAST_BULK)
        kind = BasisKind("ps", lambda sized: shaped_spline(sized, spec.shape, spec.slack, skewed))
        return SizedMargin(spec=spec, request=request, kind=kind, notes=tuple(notes))
