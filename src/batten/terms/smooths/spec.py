"""The arguments of `s`, `te` and `ti`."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.bases.registry import BASES
from batten.bases.shaped import BENDS, SLOPES
from batten.errors import BattenError, one_of
from batten.formula.functions import numbers
from batten.formula.syntax import Call, Literal, Name, Node
from batten.frame.learning import Arguments
from batten.frame.training import FrameBuilder
from batten.limits import number_between, whole_number

SMOOTH_FUNCTIONS = ("s", "te", "ti")
_SCAM_BASES = {
    "mpi": ("increasing",),
    "mpd": ("decreasing",),
    "cx": ("convex",),
    "cv": ("concave",),
    "micx": ("increasing", "convex"),
    "micv": ("increasing", "concave"),
    "mdcx": ("decreasing", "convex"),
    "mdcv": ("decreasing", "concave"),
}
_SHARED = ["...", "k", "fx", "bs", "m", "by", "sp", "period"]
_PARAMETERS = {
    "s": [*_SHARED, "xt", "shape"],
    "te": [*_SHARED, "d", "np"],
    "ti": [*_SHARED, "d", "np", "mc"],
}


@dataclass(frozen=True)
class MarginSpec:
    """One basis of a smooth. `basis` and `k` are None where the formula leaves them open.

    An open k is `start`, if that is set, and otherwise the basis's usual size.
    """

    keys: tuple[str, ...]
    basis: str | None
    k: int | None
    m: tuple[float, ...] = ()
    fixed: bool = False
    centred: bool = False
    shape: tuple[str, ...] = ()
    slack: Array | None = None  # see `bases.shaped.slack`
    start: int | None = None
    period: float | None = None


@dataclass(frozen=True)
class SmoothSpec:
    """A smooth as written. `multipliers` are the numeric variables of a random slope."""

    label: str
    kind: str
    margins: tuple[MarginSpec, ...]
    by: str | None
    sp: tuple[float, ...] | None
    group: str | None = None
    multipliers: tuple[str, ...] = ()
    by_values: bool = True


def request_smooth(builder: FrameBuilder, call: Call) -> SmoothSpec:
    """Read the call, and ask the frame for its variables."""
    given = Arguments(builder.learner, call, _PARAMETERS[call.function])
    nodes = given.rest
    if not nodes or any(isinstance(node, Literal) for node in nodes):
        raise BattenError("a smooth takes columns, and then named options such as k = 5.")
    if len(set(map(str, nodes))) < len(nodes):
        raise BattenError("a variable is repeated.")
    names = (node.text if isinstance(node, Name) else str(node) for node in nodes)
    label = f"{call.function}({','.join(names)})"
    by = builder.add_node(given.named["by"]) if "by" in given.named else None
    values = given.vector("sp")
    sp = None if values is None else tuple(values.tolist())
    bases = given.texts("bs")
    if call.function != "s":
        margins = _tensor_margins(builder, given, bases or ("cr",))
        return SmoothSpec(label, call.function, margins, by, sp, by_values=given.flag("np", True))
    if bases and len(bases) > 1:
        raise BattenError("s() takes one basis. For one to each variable, use te().")
    if shape := _shape(given, bases[0] if bases else "ps", len(nodes)):
        _refuse_options(given, "a smooth with a shape", "m", "xt")
        margin = replace(_single_margin(builder, given, nodes, "ps"), shape=shape)
        return SmoothSpec(label, "s", (margin,), by, sp)
    basis = one_of("basis", bases[0], [*BASES, "re", "fs"]) if bases else None
    if basis not in ("re", "fs"):
        _refuse_options(given, f'bs = "{basis or "tp"}"', "xt")
        return SmoothSpec(label, "s", (_single_margin(builder, given, nodes, basis),), by, sp)
    group, numeric = _grouping(builder, nodes, basis)
    if given.flag("fx"):
        raise BattenError(f'bs = "{basis}" is always penalised, so fx does not apply to it.')
    if basis == "re":
        _refuse_options(given, 'bs = "re"', "k", "m", "xt", "period")
        slopes = tuple(builder.add_node(node, "number") for node in numeric)
        return SmoothSpec(label, "re", (), by, sp, group, slopes)
    margin = _single_margin(builder, given, numeric, _inner_basis(given))
    return SmoothSpec(label, "fs", (margin,), by, sp, group)


def _refuse_options(given: Arguments, subject: str, *names: str) -> None:
    for name in (name for name in names if name in given.named):
        raise BattenError(f"{name} does not apply to {subject}. Leave it out.")


def _checked(margin: MarginSpec) -> MarginSpec:
    """Refuse an order or a period that the basis would not read."""
    name = margin.basis or "tp"
    kind, m = BASES[name], [order for order in margin.m if not np.isnan(order)]
    if not kind.orders and set(m) - {2}:
        raise BattenError(f'bs = "{name}" has only m = 2. For other orders use "tp" or "ps".')
    if len(m) > 2 or (kind.radial and m[1:] not in ([], [0])):
        allowed = "one order, then 0 to leave out the polynomials" if kind.radial else "two orders"
        raise BattenError(f'for bs = "{name}", m takes at most {allowed}.')
    if margin.period is not None and not kind.cyclic:
        raise BattenError('period is for a cyclic basis: bs = "cc" or "cp".')
    if margin.period is not None:
        number_between("period", margin.period, 0)
    return margin


def _shape(given: Arguments, basis: str, variables: int) -> tuple[str, ...]:
    written = given.texts("shape") or _SCAM_BASES.get(basis, ())
    words = (word for text in written for word in re.split(r"[\s,+_&-]+", text) if word != "and")
    shape = tuple(dict.fromkeys(one_of("shape", word, [*SLOPES, *BENDS]) for word in words))
    if SLOPES.keys() <= set(shape) or BENDS.keys() <= set(shape):
        raise BattenError(f"a curve cannot be {' and '.join(shape)}.")
    if shape and (variables > 1 or basis not in ("ps", *_SCAM_BASES)):
        raise BattenError(
            "shape= is for a smooth of one variable, and brings its own basis: leave out bs=."
        )
    return shape


def _grouping(builder: FrameBuilder, nodes: list[Node], basis: str) -> tuple[str, list[Node]]:
    """The key of the grouping factor, and the numeric variables."""
    factors = [node for node in nodes if builder.is_factor(node)]
    numeric = [node for node in nodes if node not in factors]
    if not factors or (basis == "fs" and not numeric):
        example = "s(factor(id), " if basis == "re" else "s(x, factor(id), "
        raise BattenError(
            f'bs = "{basis}" needs a grouping factor{" and a number" if basis == "fs" else ""}. '
            f'If the groups are coded as numbers, write {example}bs = "{basis}").'
        )
    joint = Call("interaction", (*factors, Literal(":")), (*[None] * len(factors), "sep"))
    return builder.add_node(factors[0] if len(factors) == 1 else joint, "random"), numeric


def _inner_basis(given: Arguments) -> str | None:
    node = given.named.get("xt")
    if isinstance(node, Call) and node.function == "list":
        return _named_basis(Arguments(given.learner, node, ["bs"]), "bs")
    return _named_basis(given, "xt")


def _named_basis(given: Arguments, parameter: str) -> str | None:
    texts = given.texts(parameter)
    return one_of("basis", ", ".join(texts), BASES) if texts else None


def _basis_size(value: float | None) -> int | None:
    return None if value is None or np.isnan(value) or value == -1 else whole_number("k", value, 1)


def _single_margin(
    builder: FrameBuilder, given: Arguments, nodes: list[Node], basis: str | None
) -> MarginSpec:
    if len(nodes) > 1 and basis and not BASES[basis].radial:
        raise BattenError(f'bs = "{basis}" takes one variable. For several, use te().')
    keys = tuple(builder.add_node(node, "number") for node in nodes)
    orders = given.vector("m")
    m = () if orders is None else tuple(orders.tolist())
    k = _basis_size(given.number("k"))
    return _checked(MarginSpec(keys, basis, k, m, given.flag("fx"), period=given.number("period")))


def _tensor_margins(
    builder: FrameBuilder, given: Arguments, bases: tuple[str, ...]
) -> tuple[MarginSpec, ...]:
    keys = [builder.add_node(node, "number") for node in given.rest]
    dimensions = given.vector("d")
    sizes = [
        whole_number("d", d, 1) for d in ([1] * len(keys) if dimensions is None else dimensions)
    ]
    if sum(sizes) != len(keys):
        raise BattenError(f"d must add up to the number of variables, {len(keys)}.")

    def each(name: str, values: list[Any]) -> list[Any]:
        if len(values) not in (1, len(sizes)):
            raise BattenError(f"{name} needs one value, or one for each of {len(sizes)} margins.")
        return values * (len(sizes) // len(values))

    def option(name: str, default: float) -> list[float]:
        values = given.vector(name)
        return each(name, [default] if values is None else values.tolist())

    listed = given.named.get("m")
    if isinstance(listed, Call) and listed.function == "list":
        parts = Arguments(given.learner, listed, ["..."]).rest
        orders = each("m", [tuple(numbers(given.constant(part)).tolist()) for part in parts])
    else:
        orders = [(m,) for m in option("m", np.nan)]
    names = [one_of("basis", basis, BASES) for basis in each("bs", list(bases))]
    ks, fixed, periods = option("k", np.nan), option("fx", 0), option("period", np.nan)
    centred = option("mc", given.call.function == "ti")
    cyclic = [BASES[name].cyclic for name in names]
    if len(set(periods)) == 1 and any(cyclic):  # one period is that of the cyclic margins
        periods = np.where(cyclic, periods, np.nan).tolist()
    margins = []
    for j, size in enumerate(sizes):
        own, keys = tuple(keys[:size]), keys[size:]
        margin = MarginSpec(
            keys=own,
            basis="tp" if size > 1 and not BASES[names[j]].radial else names[j],
            k=_basis_size(ks[j]),
            m=orders[j],
            fixed=bool(fixed[j]),
            centred=bool(centred[j]),
            start=5**size,
            period=None if np.isnan(periods[j]) else periods[j],
        )
        if margin.basis != names[j] and (names[j] != "cr" or len(bases) > 1):
            raise BattenError(f'bs = "{names[j]}" takes one variable. For several, use "tp".')
        margins.append(_checked(margin))
    return tuple(margins)
