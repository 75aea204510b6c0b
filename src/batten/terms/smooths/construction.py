"""From a call of `s`, `te` or `ti` to a term: what every kind of smooth shares."""

import math
from dataclasses import dataclass, replace

import numpy as np

from batten.errors import BattenError
from batten.formula.syntax import Call, Literal, Name
from batten.frame.frame import Variable
from batten.frame.learning import Arguments
from batten.frame.training import FrameBuilder
from batten.limits import within_limit
from batten.terms.parametric import require_two_levels
from batten.terms.penalty import Penalty
from batten.terms.smooths.margins import BuiltMargin, SizedMargin
from batten.terms.smooths.registry import construction_for, marginal_bases
from batten.terms.smooths.spec import SmoothCall, SmoothData, SmoothSpec
from batten.terms.term import Indicator, Smooth, Term, Values, plain_term

_SHARED = ["...", "k", "fx", "bs", "m", "by", "sp", "period"]
_PARAMETERS = {
    "s": [*_SHARED, "xt", "shape"],
    "te": [*_SHARED, "d", "np"],
    "ti": [*_SHARED, "d", "np", "mc"],
}


@dataclass(frozen=True)
class SizedSmooth:
    """A smooth that will add at least `least_dense` coefficients to those held densely."""

    spec: SmoothSpec
    margins: list[SizedMargin]
    least_dense: int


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


def request_smooth(builder: FrameBuilder, call: Call) -> SmoothSpec:
    """Read the call, and ask the frame for its variables."""
    given = Arguments(builder.learner, call, _PARAMETERS[call.function])
    nodes = given.rest
    if not nodes or any(isinstance(node, Literal) for node in nodes):
        raise BattenError("a smooth takes columns, and then named options such as k = 5.")
    if len(set(map(str, nodes))) < len(nodes):
        raise BattenError("a variable is repeated.")
    names = (node.text if isinstance(node, Name) else str(node) for node in nodes)
    by = builder.add_node(given.named["by"]) if "by" in given.named else None
    sp = given.vector("sp")
    arguments = SmoothCall(builder=builder, given=given, bases=marginal_bases())
    return replace(
        construction_for(given).read(arguments),
        label=f"{call.function}({','.join(names)})",
        by=by,
        sp=None if sp is None else tuple(sp.tolist()),
    )


def sized_smooth(spec: SmoothSpec, data: SmoothData) -> SizedSmooth:
    """Refuse a smooth that is too large, before any basis is built."""
    margins = [spec.construction.margin(margin, data) for margin in spec.margins]
    within_limit("basis functions in a term", math.prod(margin.size for margin in margins))
    by = data.training.frame.variables[spec.by].domain if spec.by else None
    curves = len(by.levels) - (by.kind == "ordered") if by and by.levels else 1
    each = math.prod(m.size - m.spec.centred for m in margins)
    each -= not any(margin.spec.centred for margin in margins)
    least_dense = 0 if spec.group else curves * each
    within_limit("coefficients held densely", least_dense)
    return SizedSmooth(spec, margins, least_dense)


def smooth_term(sized: SizedSmooth, data: SmoothData) -> BuiltSmooth:
    spec = sized.spec
    margins = [margin.built() for margin in sized.margins]
    within_limit("basis functions in a term", math.prod(m.penalised.basis.size for m in margins))
    by = data.training.frame.variables[spec.by] if spec.by else None
    varies_by_number = by and by.domain.levels is None and by.domain.low != by.domain.high
    columns = spec.construction.columns(spec, margins, data, centred=not varies_by_number)
    term = plain_term(columns.margins, spec.label, columns.transform)

    penalties = [penalty for penalty in columns.penalties if penalty.values.any()]
    free = sum((penalty.diagonal for penalty in penalties), np.zeros(term.size)) == 0
    if data.select and free.any() and not any(margin.fixed for margin in spec.margins):
        penalties.append(Penalty(free.astype(float)))
    smooth = Smooth(
        label=spec.label,
        kind=spec.construction.kind,
        basis=", ".join(margin.basis for margin in margins) or spec.construction.kind,
        keys=spec.multipliers + tuple(key for margin in spec.margins for key in margin.keys),
        start=0,
        stop=term.size,
        knots=tuple(margin.penalised.knots for margin in margins),
        group=spec.group,
        by=spec.by,
        shape=spec.margins[0].shape if spec.margins else (),
    )
    term = replace(term, penalties=tuple(penalties), smooths=(smooth,))
    if spec.by and by:
        term = (_by_factor if by.domain.levels else _by_number)(term, spec.by, by)
    return BuiltSmooth(spec, margins, _with_sp(term, spec.sp))


def _by_factor(term: Term, key: str, by: Variable) -> Term:
    """A smooth for each level; for an ordered factor, as in mgcv, for each but the first."""
    (smooth,) = term.smooths
    levels = by.domain.levels or ()
    require_two_levels(by.label, levels)
    within_limit("coefficients held densely", term.size * len(levels))
    first = int(by.domain.kind == "ordered")
    label = f"{smooth.label}:{by.label}"
    smooths = [
        replace(
            smooth,
            label=f"{label}[{level}]",
            start=i * term.size,
            stop=(i + 1) * term.size,
            level=i,
            term=label,
        )
        for i, level in enumerate(levels)
    ][first:]
    each_level = np.eye(len(levels))[first:]
    columns = np.arange(smooths[0].start, smooths[-1].stop)
    return replace(
        term,
        label=label,
        margins=(Indicator((key,), len(levels)), *term.margins),
        offered=columns,
        selection=columns,
        penalties=tuple(p.for_levels(level) for level in each_level for p in term.penalties),
        smooths=tuple(smooths),
    )


def _by_number(term: Term, key: str, by: Variable) -> Term:
    if by.width > 1:
        raise BattenError(f"by = {by.label} has several columns, and must have one.")
    (smooth,) = term.smooths
    place = int(smooth.group is not None)  # a group's levels stay first
    label = f"{smooth.label}:{by.label}"
    margins = (*term.margins[:place], Values((key,)), *term.margins[place:])
    return replace(term, label=label, margins=margins, smooths=(replace(smooth, label=label),))


def _with_sp(term: Term, sp: tuple[float, ...] | None) -> Term:
    """With each penalty named after its smooth, and with any smoothing parameters given."""
    count = len(term.penalties) // len(term.smooths)
    given = (math.nan,) * count if sp is None else sp
    if len(given) != count:
        raise BattenError(f"sp needs {count} values here, one for each penalty, not {len(given)}.")
    labels = [f"{s.label}{j + 1 if count > 1 else ''}" for s in term.smooths for j in range(count)]
    named = (replace(p, label=label) for p, label in zip(term.penalties, labels, strict=True))
    return replace(term, penalties=tuple(named)).with_sp(given * len(term.smooths))
