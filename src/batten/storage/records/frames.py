"""Records of the model frame: columns, variables, and the expressions between them."""

import math

import numpy as np

from batten.data.columns import Column, Factor
from batten.formula.functions import ROW_FUNCTIONS
from batten.frame.codings import Interaction, Relevel, ToNumbers, ToText
from batten.frame.expressions import Apply, Coded, Constant, Expanded, Field
from batten.frame.frame import Domain, Frame, Variable
from batten.limits import within_limit
from batten.storage.schema import Record, Scope, Tagged, Type
from batten.storage.tree import Invalid, Node, require
from batten.storage.types import (
    FLAG,
    NUMBER,
    SIZE,
    TEXT,
    TEXTS,
    Floats,
    Integers,
    Many,
    Maybe,
    Named,
    Scalar,
    among,
    require_within,
)

_FACTOR_KINDS = ("text", "declared", "ordered", "logical", "numerals")


class _VariableKey(Type):
    """The key of one of the variables of the model's frame."""

    def read(self, node: Node, scope: Scope) -> str:
        if TEXT.read(node, scope) not in scope.earlier["frame"].variables:
            raise Invalid(f"the frame has no variable {node!r:.40}")
        return node


class _Column(Type):
    """Numbers or a factor."""

    def write(self, value: Column, scope: Scope) -> Node:
        return value if isinstance(value, np.ndarray) else Tagged("factor").write(value, scope)

    def read(self, node: Node, scope: Scope) -> Column:
        return (Floats() if isinstance(node, np.ndarray) else Tagged("factor")).read(node, scope)


VARIABLE_KEY = _VariableKey()
EXPRESSION = Tagged("column", "constant", "call", "expanded", "coded")


def variable_of(key: str, scope: Scope) -> Variable:
    return scope.earlier["frame"].variables[key]


def require_numeric(keys: tuple[str, ...], scope: Scope) -> None:
    for key in keys:
        require(variable_of(key, scope).domain.levels is None, f"{key!r} must be numeric")


def _check_frame(frame: Frame, scope: Scope) -> None:
    require(frame.variables.keys() >= set(frame.offset_keys), "an offset is not a variable")
    require(frame.columns.keys() >= set(frame.needs(frame.variables)), "a column is not described")
    for variable in frame.variables.values():
        within_limit("basis functions in a term", variable.width)
        require(variable.domain.levels or not variable.random, "only a factor can be random")


def _check_domain(domain: Domain, scope: Scope) -> None:
    no_range = math.isnan(domain.low) and math.isnan(domain.high)
    require(no_range or domain.low <= domain.high, "the range must run from low to high")
    is_factor = domain.kind in _FACTOR_KINDS
    require(is_factor == (domain.levels is not None), "levels go with a factor, and nothing else")
    levels = domain.levels or ()
    require(len(set(levels)) == len(levels), "a level is repeated")


def _check_factor(factor: Factor, scope: Scope) -> None:
    require_within(factor.codes, -1, len(factor.levels), "a code")


def _check_call(call: Apply, scope: Scope) -> None:
    function = ROW_FUNCTIONS[call.function]
    count = len(call.arguments)
    too_many = "..." not in function.parameters and count > len(function.parameters)
    require(count >= function.required and not too_many, "the arguments are too few or too many")


RECORDS = (
    Record(
        "frame",
        Frame,
        variables=Named(Tagged("variable")),
        response=Maybe(Tagged("variable")),
        offsets=Many(TEXTS),
        weights=Maybe(TEXT),
        columns=Named(Tagged("domain")),
        check=_check_frame,
    ),
    Record(
        "variable",
        Variable,
        label=TEXT,
        expression=EXPRESSION,
        domain=Tagged("domain"),
        width=SIZE,
        random=FLAG,
    ),
    Record(
        "domain",
        Domain,
        low=NUMBER,
        high=NUMBER,
        typical=NUMBER,
        levels=Maybe(TEXTS),
        kind=among(("number", "date", "local time", "zoned time", *_FACTOR_KINDS)),
        check=_check_domain,
    ),
    Record(
        "factor",
        Factor,
        codes=Integers(None),
        levels=TEXTS,
        kind=among(_FACTOR_KINDS),
        check=_check_factor,
    ),
    Record("column", Field, name=TEXT),
    Record("constant", Constant, value=_Column()),
    Record(
        "call",
        Apply,
        function=Scalar("a known function", (str,), ROW_FUNCTIONS.__contains__),
        arguments=Many(EXPRESSION),
        check=_check_call,
    ),
    Record(
        "expanded",
        Expanded,
        basis=Tagged("spline", "polynomial", "bins"),
        argument=EXPRESSION,
        label=TEXT,
        low=NUMBER,
        high=NUMBER,
    ),
    Record(
        "coded",
        Coded,
        coding=Tagged("relevel", "interaction", "to_text", "to_numbers"),
        arguments=Many(EXPRESSION),
    ),
    Record(
        "relevel",
        Relevel,
        levels=Many(TEXT, "levels"),
        labels=Many(TEXT, "levels"),
        closed=FLAG,
        kind=among(_FACTOR_KINDS),
    ),
    Record("interaction", Interaction, separator=TEXT),
    Record("to_text", ToText),
    Record("to_numbers", ToNumbers, levels=TEXTS),
)
