"""Constant vectors in formulas: `c`, `seq`, `rep` and `:`."""

import numpy as np

from batten.arrays import Array
from batten.data.columns import Column, Factor, as_factor, factor_of, logical
from batten.errors import BattenError
from batten.formula.functions import numbers
from batten.limits import whole_number, within_limit

_FUZZ = 1e-10  # of a step: as in R, a sequence reaches an end that rounding puts just beyond it


def literal(value: float | str | bool) -> Column:
    """One value as a column."""
    if isinstance(value, bool):
        return logical(np.array([value]))
    return (
        factor_of(np.zeros(1, dtype=np.int32), [value])
        if isinstance(value, str)
        else np.array([value])
    )


def concatenate(columns: list[Column]) -> Column:
    """R's `c`."""
    within_limit("values in a sequence", sum(map(len, columns)))
    if any(isinstance(column, Factor) and column.kind != "logical" for column in columns):
        labels = [label for column in columns for label in as_factor(column).labels()]
        return factor_of(np.arange(len(labels)), labels)
    return np.concatenate([np.empty(0), *(numbers(column).ravel() for column in columns)])


def sequence(
    start: float | None, end: float | None, by: float | None = None, length: float | None = None
) -> Array:
    """R's `seq`."""
    if not np.isfinite([value for value in (start, end, by) if value is not None]).all():
        raise BattenError("a sequence needs finite numbers.")
    if length is not None:
        count = whole_number("length.out", np.ceil(length))
        within_limit("values in a sequence", count)
        if end is None:
            return (1.0 if start is None else start) + (by or 1.0) * np.arange(count)
        return np.linspace(end - (by or 1.0) * (count - 1) if start is None else start, end, count)
    if end is None:
        end = 1.0 if start is None else start
        start = 1.0
    first = 1.0 if start is None else start
    step = (1.0 if end >= first else -1.0) if by is None else by
    if step == 0 or (end - first) * step < 0:
        raise BattenError(f"steps of {step:g} never lead from {first:g} to {end:g}.")
    steps = (end - first) / step + _FUZZ
    within_limit("values in a sequence", steps)
    return np.clip(first + step * np.arange(int(steps) + 1), min(first, end), max(first, end))


def repeat(column: Column, times: float, each: float) -> Column:
    """R's `rep`."""
    within_limit("values in a sequence", max(len(column), 1) * max(times, 1) * max(each, 1))
    once = np.repeat(np.arange(len(column)), whole_number("each", each))
    return column[np.tile(once, whole_number("times", times))]
