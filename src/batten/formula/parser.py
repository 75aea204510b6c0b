"""Formula text to a syntax tree, with R's precedence. Nothing is executed."""

import re
from collections.abc import Collection
from functools import cache, lru_cache
from typing import Any, TypeAlias, cast

from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from batten.errors import BattenError, unknown
from batten.formula.syntax import (
    CONSTANTS,
    NAME_PATTERN,
    Call,
    Formula,
    Literal,
    Name,
    Node,
    Sum,
    children,
    walk,
)
from batten.formula.terms import is_bar
from batten.limits import within_limit

_Argument: TypeAlias = tuple[str | None, Node]

_GRAMMAR = rf"""
formula: [either] "~" either
?either: both | either OR both -> binary
?both: negation | both AND negation -> binary
?negation: comparison | NOT negation -> unary
?comparison: sum | sum COMPARE sum -> binary
?sum: product (SIGN product)*
?product: special | product TIMES special -> binary
?special: sequence | special SPECIAL sequence -> binary
?sequence: signed | sequence COLON signed -> binary
?signed: power | SIGN signed -> unary
?power: atom | atom POWER signed -> binary
?atom: NUMBER -> number | STRING -> string | NAME -> name | QUOTED -> quoted
    | "(" either ")" -> group
    | "[" [argument ("," argument)*] "]" -> vector
    | (NAME | QUALIFIED) "(" [argument ("," argument)*] ")" -> call
argument: [(NAME | QUOTED | STRING) "="] either

OR: "||" | "|"
AND: "&"
NOT: "!"
COMPARE: "<=" | ">=" | "==" | "!=" | "<" | ">"
SIGN: "+" | "-"
POWER.2: "^" | "**"
TIMES: "*" | "/"
SPECIAL: "%in%" | "%%" | "%/%"
COLON: ":"
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?L?/
STRING: /"(\\.|[^"\\])*"/s | /'(\\.|[^'\\])*'/s
QUALIFIED.2: /(base|stats|splines|mgcv|gam|mboost|dplyr)::{NAME_PATTERN}/
NAME: /{NAME_PATTERN}/
QUOTED: /`[^`]+`/
%ignore /\s+/
"""


def _unquoted(token: Token) -> str:
    if token.type == "STRING":
        return re.sub(r"\\(.)", r"\1", token[1:-1], flags=re.DOTALL)
    return token[1:-1] if token.type == "QUOTED" else str(token)


@v_args(inline=True)
class _Builder(Transformer[Token, Formula]):
    formula = Formula

    def binary(self, left: Node, operator: Token, right: Node) -> Node:
        return Call("^" if operator == "**" else str(operator), (left, right))

    def unary(self, operator: Token, operand: Node) -> Node:
        return Call(str(operator), (operand,))

    def sum(self, *parts: Any) -> Node:
        return Sum(parts[::2], ("+", *map(str, parts[1::2])))

    def number(self, token: Token) -> Node:
        return Literal(float(token.removesuffix("L")))

    def string(self, token: Token) -> Node:
        return Literal(_unquoted(token))

    def name(self, token: Token) -> Node:
        return Literal(CONSTANTS[token]) if token in CONSTANTS else Name(str(token))

    def quoted(self, token: Token) -> Node:
        return Name(_unquoted(token))

    def group(self, inner: Node) -> Node:
        return Call("(", (inner,))

    def vector(self, *arguments: _Argument | None) -> Node:
        return self.call("c", *arguments)

    def call(self, function: str, *arguments: _Argument | None) -> Node:
        given = [argument for argument in arguments if argument is not None]
        names = tuple(name for name, _ in given)
        nodes = tuple(node for _, node in given)
        return Call(str(function).rpartition("::")[2], nodes, names)

    def argument(self, name: Token | None, value: Node) -> _Argument:
        return (None if name is None else _unquoted(name) or None), value


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="formula", parser="lalr", transformer=_Builder())


def parse(text: str) -> Formula:
    """Parse `response ~ predictors`; the response may be absent."""
    if not isinstance(text, str):
        raise BattenError(
            f"The formula comes first and is text, such as 'y ~ s(x)', not {type(text).__name__}."
        )
    within_limit("characters in a formula", len(text))
    return _parse(text)


@lru_cache(maxsize=256)
def _parse(text: str) -> Formula:
    try:
        formula = cast(Formula, _parser().parse(text))
    except UnexpectedInput as error:
        raise _syntax_error(text, error) from None
    layer = [node for node in (formula.response, formula.predictors) if node is not None]
    depth = 0
    while layer := [child for node in layer for child in children(node)]:
        depth += 1
        within_limit("levels of nesting in a formula", depth)
    return formula


def _syntax_error(text: str, error: UnexpectedInput) -> BattenError:
    ended = getattr(getattr(error, "token", None), "type", "") == "$END"
    place = len(text.rstrip()) if ended else error.pos_in_stream or 0
    if "~" not in text:
        problem = "A formula needs a '~', as in 'y ~ s(x)'"
    elif ended:
        problem = "The formula ends too soon"
    else:
        problem = "The formula cannot be read here (put a name with spaces or signs in `backticks`)"
    return BattenError(f"{problem}:\n{_pointer(text, place)}")


def _pointer(text: str, place: int) -> str:
    start = max(0, place - 60)
    shown = re.sub(r"\s", " ", text[start : place + 30])
    return f"  {shown}\n  {' ' * (place - start)}^"


def require_known_functions(text: str, known: Collection[str]) -> None:
    """Refuse a call to anything outside `known`, and show where it stands."""
    formula = parse(text)
    bars = [children(node)[0] for node in walk(formula.predictors) if is_bar(node)]
    for node in (*walk(formula.response), *walk(formula.predictors)):
        if isinstance(node, Call) and node.function not in known and node not in bars:
            found = re.search(rf"(?<![\w.]){re.escape(node.function)}\s*\(", text)
            error = unknown("function", node.function, (f for f in known if f[0].isalpha()))
            raise BattenError(f"{error}\n{_pointer(text, found.start() if found else 0)}")
