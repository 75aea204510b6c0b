"""The term algebra of R's formulas: `+ - * : / ^ %in% . 0 1` (Wilkinson and Rogers 1973)."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from batten.errors import BattenError
from batten.formula.syntax import (
    Call,
    Formula,
    Literal,
    Name,
    Node,
    Sum,
    children,
    is_call,
    names_in,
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
        self.intercept = True

    def expand(self, node: Node, removing: bool = False) -> list[_Term]:
        match node:
            case Literal(value):
                if value not in (0, 1):
                    raise BattenError(f"{node} cannot be a term. For arithmetic, use I().")
                self.intercept = (value == 1) != removing
                return []
            case Name("."):
                return _distinct(self._variable(Name(name)) for name in self.dot)
            case Sum(arguments, signs):
                return self._sum(arguments, signs, removing)
            case Call("(" | "+", (inner,)):
                return self.expand(inner, removing)
            case Call("-", (inner,)):
                return self._sum((inner,), ("-",), removing)
            case Call("^", (base, power)):
                return self._power(self.expand(base, removing), power, node)
            case Call(":" | "*" | "/" | "%in%" as operator, (left, right)):
                return _combine(operator, self.expand(left, removing), self.expand(right, removing))
            case Call("|", _):
                raise BattenError(
                    f'{node}: write a random intercept as s(group, bs = "re"), a random slope as '
                    's(group, x, bs = "re"), and a logical "or" inside I().'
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
                within_limit("terms in a formula", len(terms))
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
