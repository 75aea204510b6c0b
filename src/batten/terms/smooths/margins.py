"""One basis of a smooth: its arguments, its size, and its constraint."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array
from batten.bases.penalised import BasisKind, Penalised, Request
from batten.bases.radial import null_size
from batten.bases.registry import BASES
from batten.bases.spline import Spline, clamped
from batten.bases.thin_plate import penalty_order
from batten.data.summaries import Numbers, sorted_quantiles
from batten.errors import BattenError, Note
from batten.formula.syntax import Node
from batten.frame.learning import Arguments
from batten.frame.training import FrameBuilder, Training
from batten.limits import number_between, whole_number
from batten.terms.term import Expansion, Margin

# A thin plate basis spreads its detail over the range. Where the middle half of the values takes
# up less than this share of it, the bulk is lost, and knots at quantiles do far better.
_LEAST_BULK = 0.015
_VALUES_AT_ONCE = 2**14  # of a spline, which stay in cache
_WIGGLY_FUNCTIONS = (8, 27, 100)  # mgcv's default for a thin plate of 1, 2, or more variables


@dataclass(frozen=True, kw_only=True)
class MarginSpec:
    """One basis of a smooth. `basis` and `k` are None where the formula leaves them open.

    An open k is `start`, if that is set, and otherwise the basis's usual size.
    """

    keys: tuple[str, ...]
    basis: BasisKind | None
    k: int | None
    m: tuple[float, ...] = ()
    fixed: bool = False
    centred: bool = False
    shape: tuple[str, ...] = ()
    slack: Array | None = None  # see `bases.shaped.slack`
    start: int | None = None
    period: float | None = None

    def __post_init__(self) -> None:
        """Refuse an order or a period that the basis would not read."""
        kind = self.basis or BASES["tp"]
        m = [order for order in self.m if not np.isnan(order)]
        if not kind.orders and set(m) - {2}:
            raise BattenError(
                f'bs = "{kind.name}" has only m = 2. For other orders use "tp" or "ps".'
            )
        if len(m) > 2 or (kind.radial and m[1:] not in ([], [0])):
            allowed = (
                "one order, then 0 to leave out the polynomials" if kind.radial else "two orders"
            )
            raise BattenError(f'for bs = "{kind.name}", m takes at most {allowed}.')
        if self.period is not None and not kind.cyclic:
            raise BattenError('period is for a cyclic basis: bs = "cc" or "cp".')
        if self.period is not None:
            number_between("period", self.period, 0)


@dataclass(frozen=True, kw_only=True)
class SizedMargin:
    """A margin whose `kind` and k suit the data. Building it can take far longer."""

    spec: MarginSpec
    request: Request
    kind: BasisKind
    notes: tuple[Note, ...]

    @property
    def size(self) -> int:
        """The number of functions that the basis will have."""
        request = self.request
        if self.kind.radial and request.m[1:] == (0,):
            dimensions = len(request.variables)
            order = penalty_order(dimensions, request.order(0, 0))
            return request.k - null_size(dimensions, order) + 1
        return request.k - self.kind.tied

    def built(self) -> "BuiltMargin":
        kind = self.kind
        penalised = kind.build(self.request)
        return BuiltMargin(
            spec=self.spec,
            request=self.request,
            penalised=penalised.shrunk() if kind.shrinks else penalised,
            basis=kind.name,
            notes=self.notes,
            shrunk_size=penalised.null_size if kind.shrinks else 0,
        )


@dataclass(frozen=True, kw_only=True)
class BuiltMargin:
    """`basis` is the name of the one that was built, which the data may have changed."""

    spec: MarginSpec
    request: Request
    penalised: Penalised
    basis: str
    notes: tuple[Note, ...]
    shrunk_size: int = 0  # of the null space that a shrinkage basis penalises too

    @property
    def can_grow(self) -> bool:
        """Whether k is open: not stated, not set by the user's knots, and only an upper limit."""
        knots = self.request.knots
        has_knots = knots is not None and len(knots) > 2
        stated = self.spec.k or self.spec.fixed or has_knots
        return not stated and self.basis != "linear"


def stated_k(value: float | None) -> int | None:
    """As in mgcv, -1 and NA leave k open."""
    return None if value is None or np.isnan(value) or value == -1 else whole_number("k", value, 1)


def read_margin(
    builder: FrameBuilder, given: Arguments, nodes: list[Node], basis: BasisKind | None
) -> MarginSpec:
    """The one margin of a call of `s`."""
    if basis and not basis.takes(len(nodes)):
        takes = f"{basis.variables} variables"
        if basis.variables == 1:
            takes = "one variable. For several, use te()"
        raise BattenError(f'bs = "{basis.name}" takes {takes}.')
    keys = tuple(builder.add_node(node, "number") for node in nodes)
    orders = given.vector("m")
    return MarginSpec(
        keys=keys,
        basis=basis,
        k=stated_k(given.number("k")),
        m=() if orders is None else tuple(orders.tolist()),
        fixed=given.flag("fx"),
        period=given.number("period"),
    )


def request_for(spec: MarginSpec, training: Training, knots: Mapping[str, Array]) -> Request:
    """What the basis is built from, with its size still to be set."""
    variables = [training.varying(key) for key in spec.keys]
    given = _given_knots([training.frame.variables[key].label for key in spec.keys], knots)
    if spec.period and given is not None and not np.isclose(np.ptp(given), spec.period):
        raise BattenError(f"the knots span {np.ptp(given):g}, but the period is {spec.period:g}.")
    return Request(training.rows, variables, k=0, m=spec.m, knots=given, period=spec.period)


def sized_margin(spec: MarginSpec, training: Training, knots: Mapping[str, Array]) -> SizedMargin:
    request = request_for(spec, training, knots)
    kind = spec.basis or BASES["tp"]
    notes: list[Note] = []
    has_knots = request.knots is not None
    if len(request.variables) == 1 and len(request.x.distinct) == 2 and not has_knots:
        kind = _LINE
        request.k = 2
        notes.append(
            Note(f"{request.x.name!r} has only two values, so its smooth is a straight line.")
        )
    else:
        is_open = spec.basis is None and not spec.m and not has_knots
        if is_open and bulk_is_narrow(request.variables, _LEAST_BULK):
            kind = BASES["cr"]
            text = (
                f'{request.x.name!r} has far outliers or a long tail, so its smooth uses bs = "cr".'
            )
            notes.append(Note(text, loud=False))
        request.k = _basis_size(spec, kind, request, notes)
    return SizedMargin(spec=spec, request=request, kind=kind, notes=tuple(notes))


def _given_knots(labels: list[str], knots: Mapping[str, Array]) -> Array | None:
    given = [knots[label] for label in labels if label in knots]
    if not given:
        return None
    if len(given) != len(labels) or len({len(values) for values in given}) > 1:
        raise BattenError(f"knots must be given for all of {', '.join(labels)}, equally many.")
    return given[0] if len(given) == 1 else np.column_stack(given)


def bulk_is_narrow(variables: Sequence[Numbers], share: float) -> bool:
    """Whether the middle half of one variable's values takes up less than this of their range."""
    if len(variables) > 1 or len(values := variables[0].distinct) < 10:
        return False
    low, high = sorted_quantiles(values, np.array([0.25, 0.75]))
    return bool(high - low < share * (values[-1] - values[0]))


def _line(request: Request) -> Penalised:
    ends = np.array(request.x.range)
    line = Spline(clamped(ends, 1), 1, np.eye(2))
    return Penalised(line, root=np.zeros((1, 2)), null_size=2, knots=ends, by_value=True)


_LINE = BasisKind("linear", _line)


def at_least(least: int, k: int, subject: str, notes: list[Note]) -> int:
    if k < least:
        notes.append(Note(f"k = {k} is too small for the smooth of {subject}, so {least} is used."))
    return max(k, least)


def _basis_size(spec: MarginSpec, kind: BasisKind, request: Request, notes: list[Note]) -> int:
    least = kind.least_k
    usual = kind.usual_k
    if kind.radial:
        dimensions = len(request.variables)
        asked = request.order(0, 0)
        order = penalty_order(dimensions, asked)
        if asked not in (0, order):
            notes.append(
                Note(f"m = {asked} is too low in {dimensions} dimensions, so it is {order}.")
            )
        free = null_size(dimensions, order)
        least = free + 1
        usual = free + _WIGGLY_FUNCTIONS[min(dimensions, 3) - 1]
    subject = ", ".join(repr(x.name) for x in request.variables)
    k = at_least(least, spec.k or spec.start or usual, subject, notes)
    distinct = request.distinct_count
    if kind.needs_distinct and request.knots is None and distinct < k:
        if distinct < least and kind.radial:
            raise BattenError(f"{subject}: {distinct} distinct values are too few for this smooth.")
        k = max(distinct, least)
        notes.append(Note(f"{subject} has {distinct} distinct values, so k is lowered to {k}."))
    return k


def complement(vector: Array) -> Array:
    """Orthonormal columns orthogonal to `vector`: the others of its Householder reflection."""
    _, tail, tau = lapack.dlarfg(len(vector), vector[0], vector[1:])
    normal = np.concatenate([[1.0], tail])
    return np.eye(len(vector))[:, 1:] - tau * normal[:, None] * tail


def centre(margin: BuiltMargin, column_means: Callable[[Sequence[Margin]], Array]) -> Penalised:
    """The margin's functions that sum to zero over the data."""
    penalised = margin.penalised
    basis = penalised.basis
    x = margin.request.x
    if isinstance(basis, Spline) and basis.beyond != "periodic" and x.in_order:
        means = np.add.reduce([basis.sums(part) for part in x.in_order if len(part)]) / x.count
    else:
        means = column_means([Expansion(margin.spec.keys, basis)])
    return replace(penalised.times(complement(means)), null_size=max(penalised.null_size - 1, 0))


def row_sums(penalised: Penalised, points: Array) -> Array:
    """Of the absolute values of the columns."""
    basis = penalised.basis
    step = _VALUES_AT_ONCE // basis.size if isinstance(basis, Spline) else len(points)
    parts = (abs(basis(*points[i : i + step].T)) for i in range(0, len(points), step))
    return np.concatenate([part @ np.ones(basis.size) for part in parts])


def penalty_scale(root: Array, largest_row_sum: float) -> float:
    """mgcv's multiplier of a penalty, |X|_inf^2 / |S|_1, so that `sp` means what it does there."""
    norm = abs(root.T @ root).sum(axis=0).max()
    return largest_row_sum**2 / norm if norm else 0.0


def require_one_penalty(margin: BuiltMargin, within: str) -> None:
    if margin.penalised.splits:
        raise BattenError(
            f'bs = "{margin.basis}" has several penalties, so it cannot be in {within}.'
        )
