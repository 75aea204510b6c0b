"""What formulas say of their columns before any is read: which are only ever used as levels."""

from collections.abc import Iterator
from itertools import chain

from batten.families import Family
from batten.formula.syntax import Call, Formula, Literal, Name, Node, Sum, children, is_call, walk
from batten.formula.terms import bar_parts, is_bar

_OF_FIRST = ("factor", "as.factor", "ordered", "as.ordered", "relevel", "as.character")


def level_columns(*formulas: Formula, family: Family | None = None) -> dict[str, None]:
    """The columns whose cells must stay apart as they are written, such as 1.1 and 1.10."""
    are_classes = bool(family and family.needs_levels)
    uses: list[tuple[str, bool]] = []
    for formula in formulas:
        uses += [use for node in _added(formula.predictors) for use in _term_uses(node)]
    for formula in formulas:
        uses += _uses(formula.response, are_classes) if formula.response else ()
    others = {name for name, as_levels in uses if not as_levels}
    return {name: None for name, _ in uses if name not in others}


def _added(side: Node) -> list[Node]:
    """A formula's terms, less those that it takes away."""
    if not isinstance(side, Sum):
        return [side]
    return [term for term, sign in zip(side.arguments, side.signs, strict=True) if sign == "+"]


def _term_uses(term: Node) -> Iterator[tuple[str, bool]]:
    if not is_bar(term):
        return _uses(term, False)
    varying, grouping = bar_parts(term)
    return chain(_uses(varying, False), _uses(grouping, True))


def _uses(node: Node, as_levels: bool) -> Iterator[tuple[str, bool]]:
    if isinstance(node, Name):
        yield node.text, as_levels
    grouping = _level_arguments(node) if isinstance(node, Call) else ()
    is_nesting = as_levels and is_call(node, ":", "/")
    for child in children(node):
        yield from _uses(child, is_nesting or child in grouping)


def _level_arguments(call: Call) -> tuple[Node, ...]:
    named = dict(zip(call.names, call.arguments, strict=False))
    unnamed = tuple(a for name, a in zip(call.names, call.arguments, strict=False) if not name)
    if call.function in _OF_FIRST:
        listed = named.get("levels", unnamed[1] if len(unnamed) > 1 else None)
        by_number = call.function != "relevel" and listed and not _has_text(listed)
        return () if by_number else (named["x"],) if "x" in named else unnamed[:1]
    if call.function == "interaction":
        return unnamed
    if call.function == "s" and len(unnamed) == 1 and named.get("bs") == Literal("re"):
        return unnamed
    if is_call(call, "==", "!=", "%in%") and any(map(_has_text, call.arguments)):
        return call.arguments
    return ()


def _has_text(node: Node) -> bool:
    return any(isinstance(part, Literal) and isinstance(part.value, str) for part in walk(node))
