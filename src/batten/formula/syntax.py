"""The syntax tree of a formula, printed as R prints it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

CONSTANTS: dict[str, float | bool | None] = {
    "TRUE": True,
    "FALSE": False,
    "True": True,
    "False": False,
    "NULL": None,
    "None": None,
    "Inf": float("inf"),
    "NA": float("nan"),
}
NAME_PATTERN = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
_PLAIN_NAME = re.compile(NAME_PATTERN)
_TIGHT = {"^", ":", "/", "%%", "%/%"}
OPERATORS = _TIGHT | {"*", "%in%", "<", ">", "<=", ">=", "==", "!=", "&", "|", "||"}


@dataclass(frozen=True)
class Name:
    text: str

    def __str__(self) -> str:
        plain = _PLAIN_NAME.fullmatch(self.text) and self.text not in CONSTANTS
        return self.text if plain else f"`{self.text}`"


@dataclass(frozen=True)
class Literal:
    value: float | str | bool | None

    def __str__(self) -> str:
        match self.value:
            case None:
                return "NULL"
            case bool(truth):
                return "TRUE" if truth else "FALSE"
            case str(text):
                return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
            case number:
                text = repr(number).removesuffix(".0")
                return {"inf": "Inf", "nan": "NA"}.get(text, text)


@dataclass(frozen=True)
class Call:
    """A function, an operator or "(" applied to arguments; `names` is None where positional."""

    function: str
    arguments: tuple["Node", ...]
    names: tuple[str | None, ...] = ()

    def __str__(self) -> str:
        parts = [str(argument) for argument in self.arguments]
        if self.function == "(":
            return f"({parts[0]})"
        if self.function in ("-", "+", "!"):
            return self.function + parts[0]
        if self.function in OPERATORS:
            return (self.function if self.function in _TIGHT else f" {self.function} ").join(parts)
        named = (
            text if name is None else f"{Name(name)} = {text}"
            for name, text in zip(self.names, parts, strict=True)
        )
        return f"{self.function}({', '.join(named)})"


@dataclass(frozen=True)
class Sum:
    """`a + b - c`, flat so that long formulas are not deep. The first sign is "+"."""

    arguments: tuple["Node", ...]
    signs: tuple[str, ...]

    def __str__(self) -> str:
        rest = zip(self.signs[1:], self.arguments[1:], strict=True)
        return str(self.arguments[0]) + "".join(f" {sign} {node}" for sign, node in rest)


Node: TypeAlias = Name | Literal | Call | Sum


@dataclass(frozen=True)
class Formula:
    response: Node | None
    predictors: Node

    def __str__(self) -> str:
        return f"{self.response or ''} ~ {self.predictors}".lstrip()


def children(node: Node) -> tuple[Node, ...]:
    return node.arguments if isinstance(node, Call | Sum) else ()


def walk(node: Node | None) -> Iterator[Node]:
    """The node and everything in it, left to right."""
    if node is not None:
        yield node
        for child in children(node):
            yield from walk(child)


def names_in(*nodes: Node | None) -> list[str]:
    """Every name that the nodes mention, once each."""
    found = (part.text for node in nodes for part in walk(node) if isinstance(part, Name))
    return list(dict.fromkeys(found))


def is_call(node: Node, *functions: str) -> bool:
    return isinstance(node, Call) and node.function in functions
