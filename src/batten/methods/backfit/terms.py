"""The smooths of R's gam package: from their calls to their linear parts and their smoothers."""

from dataclasses import dataclass, replace

import numpy as np

from batten.bases.polynomial import Coordinates
from batten.errors import BattenError, Note, concerning
from batten.formula.syntax import Call, Literal
from batten.frame.learning import Arguments
from batten.frame.training import FrameBuilder, Training
from batten.limits import number_between, whole_number
from batten.methods.backfit.solver import SmoothTerm
from batten.methods.loess.smoother import TiedLoessSmoother
from batten.methods.smooth_spline.smoother import spline_smoother
from batten.terms.term import Expansion, Term, plain_term

SMOOTHS = ("s", "lo")
_DEFAULT_DF = 4  # the defaults of R's gam package
_DEFAULT_SPAN = 0.5
_DEFAULT_DEGREE = 1


@dataclass(frozen=True)
class SmoothRequest:
    label: str
    keys: tuple[str, ...]
    given: Arguments


def is_classical(call: Call) -> bool:
    """Whether a smooth is written as R's `gam` package has it: lo(x), s(x, 5) or s(x, df = 5)."""
    positional = [
        node for name, node in zip(call.names, call.arguments, strict=True) if name is None
    ]
    by_number = len(positional) == 2 and isinstance(positional[1], Literal)
    return call.function == "lo" or (
        call.function == "s" and (by_number or bool({"df", "spar"} & {*call.names}))
    )


def request_classical(builder: FrameBuilder, call: Call) -> SmoothRequest:
    with concerning(call):
        if call.function == "s":
            given = Arguments(builder.learner, call, ["x", "df", "spar"])
            nodes = [given.node("x")]
            if {"df", "spar"} <= given.named.keys():
                raise BattenError("give only one of df and spar.")
        else:
            given = Arguments(builder.learner, call, ["...", "span", "degree"])
            nodes = given.rest
            if not 1 <= len(nodes) <= 4:
                raise BattenError("lo() takes one to four variables.")
        return SmoothRequest(
            str(call), tuple(builder.add_node(node, "number") for node in nodes), given
        )


def linear_part(request: SmoothRequest) -> Term:
    count = len(request.keys)
    names = [f"{request.label}[{j + 1}]" for j in range(count)] if count > 1 else [request.label]
    term = plain_term([Expansion(request.keys, Coordinates(count))], request.label)
    return replace(term, names=tuple(names))


def smoother_of(request: SmoothRequest, training: Training) -> tuple[SmoothTerm | None, list[Note]]:
    """The smoother for a term's non-linear part, or None if it has none."""
    given = request.given
    label = request.label
    keys = request.keys
    block = training.rows.block
    x, *_ = [training.varying(key) for key in keys]
    if given.call.function == "lo":
        span = given.number("span", _DEFAULT_SPAN)
        degree = whole_number("degree", given.number("degree", _DEFAULT_DEGREE))
        local = TiedLoessSmoother([block[key] for key in keys], span, degree)
        if not local.cloud.degree:
            raise BattenError("degree must be 1 or 2.")
        return SmoothTerm(label, keys, block, local), []
    df = number_between("df", given.number("df", _DEFAULT_DF), 1 - 1e-9)
    spar = given.number("spar")
    if df <= 1:
        return None, []
    may_be_binary = np.isin(block[keys[0]][:50], x.range).all()  # spares most a sort
    if may_be_binary and len(x.distinct) == 2:
        return None, [Note(f"{keys[0]!r} has only two values, so {label} is a line.")]
    spline = spline_smoother(training, keys[0])
    notes = []
    if df > (most := len(spline.cells.knots) - 1):
        notes.append(Note(f"{keys[0]!r} has too few distinct values for {label}: df is {most}."))

    def tune() -> None:
        edf = min(df, most) + 1
        spline.lam = spline.lam_for_edf(edf) if spar is None else spline.lam_for_spar(spar)

    return SmoothTerm(label, keys, block, spline, tune), notes
