"""Freezing a formula's expressions: whatever they need from the training data is learnt once."""

import itertools
import math
import operator
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from batten.arrays import Array
from batten.bases import bins
from batten.bases.polynomial import Polynomial, polynomial
from batten.bases.regression import b_spline, natural_spline
from batten.data.columns import Column, Factor, as_factor, is_missing
from batten.data.rows import Block, Rows
from batten.data.summaries import Numbers, level_counts
from batten.errors import BattenError, unknown
from batten.formula.arguments import match_arguments
from batten.formula.functions import ROW_FUNCTIONS, numbers
from batten.formula.syntax import Call, Literal, Name, Node, Sum
from batten.frame import constants
from batten.frame.codings import Interaction, Relevel, ToNumbers, ToText
from batten.frame.expressions import (
    Apply,
    Coded,
    ColumnBasis,
    Constant,
    Expanded,
    Expression,
    Field,
    fields,
    single_numbers,
)
from batten.limits import whole_number, within_limit

NAMED_CONSTANTS: dict[str, float | bool] = {"pi": math.pi, "T": True, "F": False}


class Learner:
    """Turns syntax into frozen expressions, reading `rows` for any statistic."""

    def __init__(self, rows: Rows, parameters: Collection[str] = ()) -> None:
        self.rows = rows
        self.parameters = parameters  # names that get a value only later
        self.example = rows.sample(1)

    def freeze(self, node: Node) -> Expression:
        match node:
            case Name(text) if text in self.example.columns or text in self.parameters:
                return Field(text)
            case Name(text) if text in NAMED_CONSTANTS:
                return Constant(constants.literal(NAMED_CONSTANTS[text]))
            case Name(text):
                raise unknown("column", text, self.example.columns)
            case Literal(value):
                return Constant(np.empty(0) if value is None else constants.literal(value))
            case Sum(arguments, signs):
                signed = zip(signs, map(self.freeze, arguments), strict=True)
                return self.apply("+", *(self.apply("-", x) if s == "-" else x for s, x in signed))
            case Call(function) if function in ROW_FUNCTIONS:
                return self._row_function(node)
            case Call(function) if function in LEARNT_FUNCTIONS:
                parameters, learn = LEARNT_FUNCTIONS[function]
                return learn(Arguments(self, node, parameters.split()))
        raise BattenError(f"{node} can only be a term of its own, added to the others.")

    def _row_function(self, call: Call) -> Expression:
        function = ROW_FUNCTIONS[call.function]
        if function.parameters == ("...",) and call.arguments and "na.rm" not in call.names:
            return self.apply(call.function, *map(self.freeze, call.arguments))
        given = Arguments(self, call, function.parameters)
        wanted = function.parameters[: max(len(given.named), function.required)]
        return self.apply(call.function, *map(given.expression, wanted))

    def apply(self, function: str, *arguments: Expression) -> Expression:
        """A row function of the arguments, computed now if all are constant."""
        applied = Apply(function, arguments)
        if all(isinstance(argument, Constant) for argument in arguments):
            return Constant(applied(self.example))
        for argument in arguments[:1] if function == "%in%" else arguments:
            if isinstance(argument, Constant) and len(argument.value) != 1:
                raise BattenError("a column can be combined with one value, not with several.")
        return applied

    def summary(self, expression: Expression, label: str) -> Numbers:
        """Summaries of an expression's values."""
        if not set(fields(expression)).isdisjoint(self.parameters):
            raise BattenError(f"{label} holds a parameter, so no statistic of it can be learnt.")
        if isinstance(expression, Constant):
            return Numbers.of(numbers(expression.value), label)
        return Numbers(self.rows, lambda b: single_numbers(expression(b), b, label), label)

    def levels(self, expression: Expression) -> tuple[str, ...]:
        """The levels that occur in an expression's values, in order."""
        numeric = not isinstance(expression(self.example), Factor)
        return tuple(level_counts(self.rows, lambda b: as_factor(expression(b)), numeric))


class Arguments:
    """One call's arguments, read by parameter as the type that it needs. NULL is absent."""

    def __init__(self, learner: Learner, call: Call, parameters: Sequence[str]) -> None:
        self.learner = learner
        self.call = call
        named, self.rest = match_arguments(call, parameters)
        self.named = {name: node for name, node in named.items() if node != Literal(None)}

    def node(self, name: str) -> Node:
        if name not in self.named:
            raise BattenError(f"{self.call.function}() needs its argument {name!r}.")
        return self.named[name]

    def expression(self, name: str = "x") -> Expression:
        return self.learner.freeze(self.node(name))

    def column(self, name: str = "x") -> Expression:
        """An argument that varies by row."""
        expression = self.expression(name)
        if isinstance(expression, Constant):
            raise BattenError(f"{self.call.function}() needs a column, not {self.node(name)}.")
        return expression

    def summary(self) -> Numbers:
        return self.learner.summary(self.expression(), str(self.node("x")))

    def constant(self, node: Node) -> Column:
        expression = self.learner.freeze(node)
        if not isinstance(expression, Constant):
            raise BattenError(f"{node} must be a fixed value, not a column.")
        return expression.value

    def vector(self, name: str) -> Array | None:
        return numbers(self.constant(self.named[name])).ravel() if name in self.named else None

    @overload
    def number(self, name: str) -> float | None: ...
    @overload
    def number(self, name: str, default: float) -> float: ...
    def number(self, name: str, default: float | None = None) -> float | None:
        values = self.vector(name)
        if values is not None and (len(values) != 1 or np.isnan(values[0])):
            raise BattenError(f"{name} must be one number, not {self.named[name]}.")
        return default if values is None else float(values[0])

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self.number(name, default))

    def texts(self, name: str) -> tuple[str, ...] | None:
        if name not in self.named:
            return None
        return tuple(str(text) for text in as_factor(self.constant(self.named[name])).labels())

    def expanded(
        self, build: Callable[[Numbers], ColumnBasis], node: Node | None = None
    ) -> Expanded:
        """A basis of the argument x, or of `node`."""
        argument = self.column() if node is None else self.learner.freeze(node)
        x = self.learner.summary(argument, str(node or self.node("x")))
        basis = build(x)
        low, high = x.range
        return Expanded(basis=basis, argument=argument, label=x.name, low=low, high=high)


def _constant(value: ArrayLike) -> Constant:
    return Constant(np.atleast_1d(np.asarray(value, dtype=float)))


def _statistic(
    compute: Callable[[Numbers], ArrayLike],
) -> tuple[str, Callable[[Arguments], Constant]]:
    def learn(given: Arguments) -> Constant:
        if given.rest:
            raise BattenError(f"{given.call.function}() takes one column; see pmin() and pmax().")
        return _constant(compute(given.summary()))

    return "x ... na.rm", learn


def _quantile(given: Arguments) -> Constant:
    shares = given.vector("probs")
    if shares is None:
        shares = np.linspace(0, 1, 5)
    if not ((shares >= 0) & (shares <= 1)).all():
        raise BattenError("probs must be between 0 and 1.")
    return _constant(given.summary().quantiles(shares))


def _scale(given: Arguments) -> Expression:
    def setting(name: str, learn: Callable[[], float], unchanged: float) -> float:
        value = given.constant(given.named.get(name, Literal(True)))
        if isinstance(value, Factor):
            return learn() if given.flag(name, True) else unchanged
        return given.number(name, unchanged)

    x = given.summary()
    centre = setting("center", lambda: x.mean, 0.0)
    divisor = setting("scale", lambda: math.sqrt(x.variance(centre)), 1.0)
    if divisor == 0:
        raise BattenError(f"{x.name!r} is constant, so it cannot be scaled.")
    centred = given.learner.apply("+", given.column(), _constant(-centre))
    return given.learner.apply("/", centred, _constant(divisor))


def _poly(given: Arguments) -> Expression:
    nodes = [given.node("x"), *given.rest]
    degree = given.number("degree", given.number("deg", 1))
    if len(nodes) == 2 and isinstance(last := given.learner.freeze(nodes[1]), Constant):
        if len(last.value) != 1:
            raise BattenError("the degree must be one number.")
        nodes = nodes[:1]
        degree = float(numbers(last.value)[0])
    raw = given.flag("raw")
    top = whole_number("degree", degree, 1)
    if len(nodes) == 1:
        return given.expanded(lambda x: polynomial(x, top, raw))
    within_limit("basis functions in a term", math.comb(top + len(nodes), top))
    within_limit("rows in a grid", (top + 1) ** min(len(nodes), 30))
    bases = [given.expanded(lambda x: polynomial(x, top, raw), node) for node in nodes]
    products = []
    for powers in itertools.product(range(top + 1), repeat=len(nodes)):
        if 0 < sum(powers) <= top:
            product: Expression = _constant(1)
            for whole, power in zip(bases, reversed(powers), strict=True):
                if power:
                    assert isinstance(whole.basis, Polynomial)
                    single = replace(whole, basis=replace(whole.basis, only=power))
                    product = Apply("*", (product, single))
            products.append(product)
    return Apply("cbind", tuple(products))


def _bs(given: Arguments) -> Expression:
    return given.expanded(
        partial(
            b_spline,
            df=given.number("df"),
            knots=given.vector("knots"),
            degree=given.number("degree", 3),
            intercept=given.flag("intercept"),
            boundary_knots=given.vector("Boundary.knots"),
        )
    )


def _ns(given: Arguments) -> Expression:
    return given.expanded(
        partial(
            natural_spline,
            df=given.number("df"),
            knots=given.vector("knots"),
            intercept=given.flag("intercept"),
            boundary_knots=given.vector("Boundary.knots"),
        )
    )


def _cut(given: Arguments) -> Expression:
    labels = given.texts("labels")
    numbered = labels == ("FALSE",)
    binned = given.expanded(
        partial(
            bins.cut,
            breaks=numbers(given.constant(given.node("breaks"))),
            labels=None if numbered else labels,
            include_lowest=given.flag("include.lowest"),
            right=given.flag("right", True),
            dig_lab=given.number("dig.lab", 3),
        )
    )
    assert isinstance(binned.basis, bins.Bins)
    return Coded(ToNumbers(binned.basis.levels), (binned,)) if numbered else binned


def _ntile(given: Arguments) -> Expression:
    given.node("n")  # which has no default
    return given.expanded(partial(bins.ntile, n=given.number("n", 0)))


def _factor(given: Arguments) -> Expression:
    x = given.column()
    listed = given.texts("levels")
    levels = given.learner.levels(x) if listed is None else listed
    labels = given.texts("labels") or levels
    if len(labels) != len(levels):
        raise BattenError(f"there are {len(levels)} levels but {len(labels)} labels.")
    ordered = given.flag("ordered", "ordered" in given.call.function)
    coding = Relevel(
        levels=levels,
        labels=labels,
        closed=listed is not None,
        kind="ordered" if ordered else "declared",
    )
    return Coded(coding, (x,))


def _relevel(given: Arguments) -> Expression:
    x = given.column()
    reference = given.constant(given.node("ref"))
    levels = given.learner.levels(x)
    first = ", ".join(given.texts("ref") or ())
    example = x(given.learner.example)
    has_words = isinstance(example, Factor) and example.kind != "numerals"
    if has_words and not isinstance(reference, Factor):
        position = whole_number("ref", given.number("ref"), 1)
        first = levels[position - 1] if position <= len(levels) else first
    if first not in levels:
        raise unknown("level", first, levels)
    order = (first, *(level for level in levels if level != first))
    return Coded(Relevel(order, order), (x,))


def _combined(given: Arguments) -> Coded:
    if not given.rest:
        raise BattenError("interaction() needs at least one factor.")
    factors = [Call("factor", (node,), (None,)) for node in given.rest]
    (separator, *_) = given.texts("sep") or (".",)
    return Coded(Interaction(separator), tuple(map(given.learner.freeze, factors)))


def _interaction(given: Arguments) -> Expression:
    combined = _combined(given)
    if not given.learner.rows.streamed:
        return combined
    # No one block may have every combination, so their order is learnt.
    place = _place_in_full(given.learner, combined)

    def places(block: Block) -> dict[str, float]:
        factor = as_factor(combined(block))
        codes, rows = np.unique(factor.codes, return_index=True)
        found = zip(codes, numbers(place(block))[rows], strict=True)
        return {factor.levels[code]: rank for code, rank in found if code >= 0}

    found = given.learner.rows.reduce(places, operator.or_)
    order = tuple(sorted(found, key=found.__getitem__))
    return Coded(Relevel(order, order), (combined,))


def _all_levels(learner: Learner, x: Expression) -> tuple[str, ...]:
    """The levels that R numbers: the declared ones count even if they do not occur."""
    example = x(learner.example)
    occurring = learner.levels(x)
    if isinstance(example, Factor) and example.kind in ("declared", "ordered"):
        return example.levels if set(occurring) <= set(example.levels) else occurring
    return occurring


def _place_in_full(learner: Learner, combined: Coded) -> Expression:
    """Each row's number among all the combinations of levels, the first factor varying fastest."""
    place: Expression = _constant(1)
    stride = 1
    for factor in combined.arguments:
        assert isinstance(factor, Coded)
        levels = _all_levels(learner, factor.arguments[0])
        rank = Coded(ToNumbers(levels), factor.arguments)
        place = Apply("+", (place, Apply("*", (rank, _constant(stride))), _constant(-stride)))
        stride *= len(levels)
    return place


def _as_numeric(given: Arguments) -> Expression:
    learner = given.learner
    x = given.expression()
    example = x(learner.example)
    if isinstance(example, Factor) and example.kind != "logical":
        x = _numbered(learner, given.column(), given.node("x"), example.kind)
    return learner.apply("trunc" if given.call.function == "as.integer" else "+", x)


def _numbered(learner: Learner, x: Expression, node: Node, kind: str) -> Expression:
    """A factor as the numbers that it spells, or else as the numbers of its levels."""
    if isinstance(node, Call) and node.function == "interaction":
        given = Arguments(learner, node, LEARNT_FUNCTIONS["interaction"][0].split())
        if not given.flag("drop"):
            return _place_in_full(learner, _combined(given))
    spelt = Coded(ToNumbers(), (x,))
    is_text = kind in ("text", "numerals")
    if is_text and learner.rows.reduce(lambda b: (~is_missing(spelt(b))).sum()):
        return spelt
    return Coded(ToNumbers(_all_levels(learner, x)), (x,))


def _concatenate(given: Arguments) -> Constant:
    return Constant(constants.concatenate([given.constant(node) for node in given.rest]))


def _sequence(given: Arguments) -> Constant:
    return Constant(constants.sequence(*map(given.number, ("from", "to", "by", "length.out"))))


def _repeat(given: Arguments) -> Constant:
    values = given.constant(given.node("x"))
    return Constant(constants.repeat(values, given.number("times", 1), given.number("each", 1)))


def _median(x: Numbers) -> Array:
    return x.quantiles(np.array([0.5]))


LEARNT_FUNCTIONS: dict[str, tuple[str, Callable[[Arguments], Expression]]] = {
    "(": ("x", Arguments.expression),
    "I": ("x", Arguments.expression),
    "c": ("...", _concatenate),
    ":": ("from to", _sequence),
    "seq": ("from to by length.out", _sequence),
    "rep": ("x times each", _repeat),
    "mean": _statistic(lambda x: x.mean),
    "median": _statistic(_median),
    "min": _statistic(lambda x: x.range[0]),
    "max": _statistic(lambda x: x.range[1]),
    "range": _statistic(lambda x: x.range),
    "sum": _statistic(lambda x: x.mean * x.count),
    "length": _statistic(lambda x: x.count),
    "var": _statistic(Numbers.variance),
    "sd": _statistic(lambda x: math.sqrt(x.variance())),
    "IQR": _statistic(lambda x: np.diff(x.quantiles(np.array([0.25, 0.75])))),
    "quantile": ("x probs na.rm names", _quantile),
    "scale": ("x center scale", _scale),
    "poly": ("x ... degree deg raw", _poly),
    "bs": ("x df knots degree intercept Boundary.knots", _bs),
    "ns": ("x df knots intercept Boundary.knots", _ns),
    "cut": ("x breaks labels include.lowest right dig.lab", _cut),
    "ntile": ("x n", _ntile),
    "factor": ("x levels labels ... ordered", _factor),
    "ordered": ("x levels labels", _factor),
    "as.factor": ("x", _factor),
    "as.ordered": ("x", _factor),
    "relevel": ("x ref", _relevel),
    "interaction": ("... drop sep", _interaction),
    "as.character": ("x", lambda given: Coded(ToText(), (given.column(),))),
    "as.numeric": ("x", _as_numeric),
    "as.double": ("x", _as_numeric),
    "as.integer": ("x", _as_numeric),
}
