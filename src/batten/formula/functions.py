"""The functions that act on each row alone. Arguments are columns, or constants of length 1."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.data.columns import Column, Factor, as_factor, is_missing, logical
from batten.errors import BattenError


@dataclass(frozen=True)
class RowFunction:
    """`parameters` are R's, in order; the first `required` of them have no default."""

    apply: Callable[..., Column]
    parameters: tuple[str, ...] = ("x",)
    required: int = 1


class NotNumbers(BattenError):
    """Text met where numbers are needed. The evaluator adds the row."""

    def __init__(self, column: Factor) -> None:
        super().__init__(f"numbers are needed, not text such as {column.levels[0]!r}.")
        self.column = column


def numbers(column: Column) -> Array:
    """A column for arithmetic: numbers as they are, logicals as 0 and 1."""
    if not isinstance(column, Factor):
        return column
    if column.kind != "logical" and (column.codes >= 0).any():
        raise NotNumbers(column)
    return np.where(column.codes < 0, np.nan, column.codes)


def _aligned(columns: tuple[Column, ...]) -> list[Array]:
    """Numbers that broadcast by row, where some are matrices."""
    arrays = [numbers(column) for column in columns]
    if any(array.ndim == 2 for array in arrays):
        return [array if array.ndim == 2 else array[:, None] for array in arrays]
    return arrays


def _numeric(function: Callable[..., Array], *parameters: str, required: int = 0) -> RowFunction:
    def apply(*columns: Column) -> Array:
        return np.asarray(function(*_aligned(columns)), dtype=float)

    names = parameters or ("x",)
    return RowFunction(apply, names, required or len(names))


def _is_text(column: Column) -> bool:
    return isinstance(column, Factor) and column.kind != "logical"


def _comparison(compare: Callable[[Array, Array], Array]) -> RowFunction:
    def apply(left: Column, right: Column) -> Factor:
        if compare in (np.equal, np.not_equal) and (_is_text(left) or _is_text(right)):
            first = as_factor(left)
            second = as_factor(right)
            truth = compare(first.codes, second.recoded(first.levels))
        else:
            truth = compare(numbers(left), numbers(right))
        return logical(truth, is_missing(left) | is_missing(right))

    return RowFunction(apply, ("e1", "e2"), 2)


def _connective(decisive: bool) -> RowFunction:
    """`|` (decided by one TRUE) or `&` (by one FALSE), even beside a missing value."""

    def apply(left: Column, right: Column) -> Factor:
        a = numbers(left)
        b = numbers(right)
        decided = ((abs(a) > 0) | (abs(b) > 0)) if decisive else ((a == 0) | (b == 0))
        return logical(decided == decisive, ~decided & (np.isnan(a) | np.isnan(b)))

    return RowFunction(apply, ("e1", "e2"), 2)


def _member(x: Column, table: Column) -> Factor:
    if _is_text(x) or _is_text(table):
        return logical(as_factor(x).recoded(as_factor(table).levels) >= 0)
    return logical(np.isin(numbers(x), numbers(table)))


def _ifelse(test: Column, yes: Column, no: Column) -> Column:
    if not (_is_text(yes) or _is_text(no)):
        chosen, first, second = _aligned((test, yes, no))
        return np.where(np.isnan(chosen), np.nan, np.where(chosen != 0, first, second))
    chosen = numbers(test)
    a, b = map(as_factor, (yes, no))
    levels = tuple(dict.fromkeys(a.levels + b.levels))
    codes = np.where(chosen != 0, a.recoded(levels), b.recoded(levels))
    return Factor(np.where(np.isnan(chosen), -1, codes), levels)


def _cbind(*columns: Column) -> Array:
    arrays = [numbers(column) for column in columns]
    (rows,) = np.broadcast_shapes(*((len(array),) for array in arrays))
    return np.column_stack([np.broadcast_to(a, (rows, *a.shape[1:])) for a in arrays])


def _round(x: Array, digits: Array | float = 0.0) -> Array:
    return np.rint(x * 10.0**digits) / 10.0**digits


def _power(base: Array, exponent: Array) -> Array:
    return base ** (exponent.item() if exponent.size == 1 else exponent)


_ONE_ARGUMENT = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "expm1": np.expm1,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "floor": np.floor,
    "ceiling": np.ceil,
    "trunc": np.trunc,
    "sign": np.sign,
    "gamma": special.gamma,
    "lgamma": special.gammaln,
    "plogis": special.expit,
    "qlogis": special.logit,
    "pnorm": special.ndtr,
    "qnorm": special.ndtri,
}
_ARITHMETIC: dict[str, Callable[..., Array]] = {
    "*": np.multiply,
    "/": np.divide,
    "^": _power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_COMPARISONS = {
    "<": np.less,
    ">": np.greater,
    "<=": np.less_equal,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}

ROW_FUNCTIONS: dict[str, RowFunction] = {
    **{name: _numeric(function) for name, function in _ONE_ARGUMENT.items()},
    **{name: _numeric(function, "e1", "e2") for name, function in _ARITHMETIC.items()},
    **{name: _comparison(function) for name, function in _COMPARISONS.items()},
    "+": _numeric(lambda *x: functools.reduce(np.add, x), "..."),
    "-": _numeric(np.negative),
    "|": _connective(True),
    "&": _connective(False),
    "!": RowFunction(lambda x: logical(numbers(x) == 0, is_missing(x))),
    "%in%": RowFunction(_member, ("x", "table"), 2),
    "is.na": RowFunction(lambda x: logical(is_missing(x))),
    "as.logical": RowFunction(lambda x: logical(numbers(x) != 0, is_missing(x))),
    "ifelse": RowFunction(_ifelse, ("test", "yes", "no"), 3),
    "cbind": RowFunction(_cbind, ("...",)),
    "log": _numeric(lambda x, base=np.e: np.log(x) / np.log(base), "x", "base", required=1),
    "round": _numeric(_round, "x", "digits", required=1),
    "atan2": _numeric(np.arctan2, "y", "x"),
    "pmin": _numeric(lambda *x: functools.reduce(np.minimum, x), "..."),
    "pmax": _numeric(lambda *x: functools.reduce(np.maximum, x), "..."),
}
