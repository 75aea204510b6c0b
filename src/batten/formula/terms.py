"""The term algebra of R's formulas: `+ - * : / ^ %in% . 0 1` (Wilkinson and Rogers 1973)."""

import functools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeGuard

from batten.errors import BattenError
from batten.formula.syntax import (
    OPERATORS,
    Call,
    Formula,
    Literal,
    Name,
    Node,
    Sum,
    children,
    is_call,
    names_in,
    walk,
)
from batten.limits import within_limit

_Term: TypeAlias = frozenset[int]


@dataclass(frozen=True)
class Terms:
    """A formula expanded. Each term is the variables that it multiplies, in R's order."""

    response: Node | None
    terms: tuple[tuple[Node, ...], ...]
    offsets: tuple[Node, ...]
    intercept: bool
    dotted: frozenset[str]  # the columns that only `.` brought in

    @property
    def variables(self) -> list[Node]:
        """What the terms multiply, with repeats."""
        return [node for term in self.terms for node in term]


def expand(
    formulas: Sequence[Formula], columns: Sequence[str], reserved: Collection[object] = ()
) -> list[Terms]:
    """Expand each right-hand side. All have the first formula's response.

    `.` stands for the `columns` that have a name, less the response's and the `reserved`, such as
    the weights.
    """
    response = formulas[0].response
    taken = names_in(response)
    dot = [name for name in columns if name and name not in taken and name not in reserved]
    return [_expand(Formula(response, formula.predictors), dot) for formula in formulas]


def _expand(formula: Formula, dot: list[str]) -> Terms:
    expander = _Expander(dot)
    found = sorted(expander.expand(formula.predictors), key=len)
    variables = list(expander.variables.values())
    terms = [tuple(variables[i] for i in sorted(term)) for term in found]
    offsets = {}
    for term in terms:
        if len(term) > 1 and any(map(is_bar, term)):
            raise BattenError(f"{term_label(term)}: a random effect can only be added, with '+'.")
        if any(is_call(node, "offset") for node in term):
            if len(term) > 1 or len(children(term[0])) != 1:
                raise BattenError(f"{term_label(term)}: offset() takes one value and stands alone.")
            offsets[term] = children(term[0])[0]
    return Terms(
        response=formula.response,
        terms=tuple(term for term in terms if term not in offsets and term != (formula.response,)),
        offsets=tuple(offsets.values()),
        intercept=expander.intercept,
        dotted=frozenset(dot) - set(names_in(formula.predictors)),
    )


def special_call(term: tuple[Node, ...], functions: Sequence[str]) -> Call | None:
    """The term's call to one of a verb's own `functions`, which must stand alone."""
    calls = [node for node in term if isinstance(node, Call) and node.function in functions]
    if calls and len(term) > 1:
        raise BattenError(
            f"{term_label(term)}: a smooth cannot be crossed with ':' or '*'. In gam(), write "
            "g + s(x, by = g) for a curve in each level, and te(x, z) for a smooth interaction."
        )
    return calls[0] if calls else None


def is_bar(node: Node) -> TypeGuard[Call]:
    """Whether this is one of lme4's terms, such as `(1 | g)`."""
    return is_call(node, "(") and is_call(children(node)[0], "|", "||")


def refuse_bar(node: Node) -> None:
    """Where it would otherwise be read as a logical "or"."""
    if is_bar(node):
        raise BattenError(
            f"{node} is a random effect, which needs gam(), with any smooths written as s(x). "
            'A logical "or" goes inside I().'
        )


def bar_parts(bar: Node) -> tuple[Node, ...]:
    """What varies by group, and the groups."""
    return children(children(bar)[0])


def crossed_variables(node: Node) -> tuple[Node, ...]:
    """Those of a:b:c."""
    if not is_call(node, ":"):
        return (node,)
    return tuple(part for side in children(node) for part in crossed_variables(side))


def _single_bars(bar: Call) -> list[Node]:
    """As in lme4, (x || g) is (1 | g) + (0 + x | g), and (1 | a/b) is (1 | b:a) + (1 | a)."""
    varying, grouping = bar.arguments
    if "." in names_in(bar) or any(is_bar(node) for node in walk(varying)):
        raise BattenError(f"({bar}): name the columns, with no '.' and no further bar.")
    lefts = [varying]
    if bar.function == "||":
        written = _expand(Formula(None, varying), [])
        slopes = (Sum((Literal(0.0), _product(term)), ("+", "+")) for term in written.terms)
        lefts = [*[Literal(1.0)] * written.intercept, *slopes] or lefts
    return [Call("(", (Call("|", (x, g)),)) for g in _groupings(grouping) for x in lefts]


def _groupings(node: Node) -> list[Node]:
    match node:
        case Call("(", (inner,)):
            return _groupings(inner)
        case Call("/", (outer, inner)):
            outers = _groupings(outer)
            return [*(_product((g, outers[0])) for g in _groupings(inner)), *outers]
    if any(
        isinstance(part, Sum | Literal) or is_call(part, "(", "-", "+", *OPERATORS)
        for part in crossed_variables(node)
    ):
        raise BattenError(
            f"{node} cannot follow a bar. Write a factor, a:b or a/b; for crossed factors, "
            "(1 | a) + (1 | b)."
        )
    return [node]


def _product(nodes: Sequence[Node]) -> Node:
    return functools.reduce(lambda left, right: Call(":", (left, right)), nodes)


def term_label(term: Iterable[Node]) -> str:
    return ":".join(map(str, term))


def _distinct(terms: Iterable[_Term]) -> list[_Term]:
    kept = list(dict.fromkeys(terms))
    within_limit("terms in a formula", len(kept))
    return kept


def _crossed(left: list[_Term], right: list[_Term]) -> list[_Term]:
    crossed: dict[_Term, None] = {}
    for a in left:
        crossed.update(dict.fromkeys(a | b for b in right))
        within_limit("terms in a formula", len(crossed))
    return list(crossed)


class _Expander:
    def __init__(self, dot: list[str]) -> None:
        self.dot = dot
        self.variables: dict[str, Node] = {}
        self._numbers: dict[str, int] = {}
        self._exempt = 0  # the terms of `.`, which the data bound
        self.intercept = True

    def expand(self, node: Node, removing: bool = False) -> list[_Term]:
        match node:
            case Literal(value):
                if value not in (0, 1):
                    raise BattenError(f"{node} cannot be a term. For arithmetic, use I().")
                self.intercept = (value == 1) != removing
                return []
            case Name("."):
                self._exempt = len(self.dot)
                return list(dict.fromkeys(self._variable(Name(name)) for name in self.dot))
            case Sum(arguments, signs):
                return self._sum(arguments, signs, removing)
            case Call("(", (Call("|" | "||") as bar,)):
                return _distinct(map(self._variable, _single_bars(bar)))
            case Call("(" | "+", (inner,)):
                return self.expand(inner, removing)
            case Call("-", (inner,)):
                return self._sum((inner,), ("-",), removing)
            case Call("^", (base, power)):
                return self._power(self.expand(base, removing), power, node)
            case Call(":" | "*" | "/" | "%in%" as operator, (left, right)):
                return _combine(operator, self.expand(left, removing), self.expand(right, removing))
            case Call("|" | "||", _):
                raise BattenError(
                    f"{node}: put a random effect in brackets, as in (1 | group), and a logical "
                    '"or" inside I().'
                )
        return [self._variable(node)]

    def _variable(self, node: Node) -> _Term:
        label = str(node)
        self.variables.setdefault(label, node)
        return frozenset([self._numbers.setdefault(label, len(self._numbers))])

    def _sum(self, nodes: Sequence[Node], signs: Sequence[str], removing: bool) -> list[_Term]:
        terms: dict[_Term, None] = {}
        for node, sign in zip(nodes, signs, strict=True):
            if sign == "+":
                terms.update(dict.fromkeys(self.expand(node, removing)))
                within_limit("terms in a formula", len(terms) - self._exempt)
            else:
                for term in self.expand(node, not removing):
                    terms.pop(term, None)
        return list(terms)

    @staticmethod
    def _power(base: list[_Term], power: Node, whole: Node) -> list[_Term]:
        order = power.value if isinstance(power, Literal) else None
        if not isinstance(order, float) or not order.is_integer() or order < 1:
            raise BattenError(f"{whole}: the power must be 1, 2, 3... For arithmetic, use I().")
        if len(base) == 1 and order > 1:
            raise BattenError(
                f"In a formula, ^ crosses terms, so {whole} is not a power. Write I({whole})."
            )
        terms = base
        for _ in range(min(int(order), len(base)) - 1):
            terms = _crossed(base, terms)
        return terms


def _combine(operator: str, left: list[_Term], right: list[_Term]) -> list[_Term]:
    if operator == ":":
        return _crossed(left, right)
    if operator == "*":
        return _distinct([*left, *right, *_crossed(left, right)])
    if operator == "/":
        return _distinct([*left, *_crossed([frozenset().union(*left)], right)])
    return _crossed(left, [frozenset().union(*right)])
