"""Grids of predictor values, as R's modelr makes them."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from batten.arrays import Array
from batten.data.columns import Factor, is_missing
from batten.data.frames import Table, from_pandas
from batten.data.opening import as_table
from batten.data.series import ZONED_TIME, arrow_of_polars, pandas_series, read_series
from batten.data.summaries import level_counts
from batten.errors import BattenError
from batten.limits import number_between, whole_number, within_limit
from batten.model.model import Model
from batten.tables import Data, UserTable


def seq_range(
    x: ArrayLike,
    n: int | None = None,
    *,
    by: float | None = None,
    pretty: bool = False,
    trim: float = 0.0,
    expand: float = 0.0,
) -> Array | pd.DatetimeIndex:
    """Evenly spaced values over the range of x. Dates give dates, in their own time zone.

    Args:
        x: Numbers or dates.
        n: How many values.
        by: Their spacing, in place of `n`; in days for dates.
        pretty: Round values that cover the range, about `n` of them.
        trim: The share of x to leave out, half at each end.
        expand: The share of the range to add, half at each end.
    """
    series = _as_series(x)
    values, times = read_series(series, "x")
    if isinstance(values, Factor) or not np.isfinite(values).any() or (n is None) == (by is None):
        raise BattenError("seq_range() needs some numbers or dates, and one of n and by.")
    half = number_between("trim", trim, -1e-300, 1) / 2
    low, high = np.quantile(values[np.isfinite(values)], [half, 1 - half])
    margin = (high - low) * number_between("expand", expand, -1) / 2
    low = low - margin
    high = high + margin
    count = (
        whole_number("n", n, 1) if by is None else (high - low) / number_between("by", by, 0) + 1
    )
    within_limit("rows in a grid", count)
    if by is not None:
        grid = low + by * np.arange(int(count + 1e-10))
    else:
        grid = (_pretty if pretty and high > low else np.linspace)(low, high, int(count))
    if not times:
        return grid
    stamps = np.rint(grid * 86400e6).astype("datetime64[us]")
    if times != ZONED_TIME:
        return stamps
    return pd.DatetimeIndex(stamps, tz="UTC").tz_convert(series.dropna().iloc[0].tzinfo)


def _as_series(values: Any) -> pd.Series:
    keeps_type = isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray | list)
    if hasattr(values, "to_arrow"):  # a Polars column, whose time zone NumPy would drop
        return pandas_series(arrow_of_polars(values))
    return pd.Series(values if keeps_type else np.ravel(values))


def _pretty(low: float, high: float, intervals: int) -> Array:
    """Multiples of 1, 2 or 5 times a power of ten, with the leaning to larger steps that R has."""
    wanted = (high - low) / intervals
    exponent = math.floor(math.log10(wanted))
    unit = 10.0**exponent
    step = (1, 2, 5, 10)[int(np.searchsorted([1.4, 2.8, 7.0], wanted / unit))] * unit
    multiples = np.arange(math.floor(low / step + 1e-7), math.ceil(high / step - 1e-7) + 1)
    return np.round(multiples * step, max(0, -exponent))


def _values(table: Table, name: str, typical: bool, as_level: bool) -> pd.Series:
    """A column's distinct values in order, or its typical one, in the column's own type."""
    column = table.column(name)
    series = table.series(name)
    known = np.flatnonzero(~is_missing(column))
    if not len(known):
        raise BattenError(f"{name!r} has no values.")
    if isinstance(column, Factor):
        counts = level_counts(table.rows([name]), lambda block: block[name], False)
        keys = column.recoded(tuple(counts))[known]
    else:
        keys = column[known]
    _, first, repeats = np.unique(keys, return_index=True, return_counts=True)
    if not typical:
        return series.iloc[known[first]]
    if isinstance(column, Factor) or as_level:
        return series.iloc[known[first[[repeats.argmax()]]]]
    if name in table.dates or series.dtype.kind == "m":
        return series.iloc[known[np.argsort(keys)[[len(keys) // 2]]]]
    return pd.Series([np.median(keys)])


def data_grid(
    data: Data, /, *columns: str, model: Model | None = None, **values: ArrayLike
) -> UserTable:
    """Every combination of some columns' values, the first varying slowest.

    Args:
        data: A frame.
        *columns: Columns that take each of their distinct values.
        model: Its other predictors are added, at their median or their commonest level.
        **values: Columns that take the values given, such as those of `seq_range`.
    """
    inputs = model._fit.inputs if model else None
    wanted = [*columns, *values, *(inputs.wanted if inputs else ())]
    table = as_table(data, wanted, text=inputs.text_columns if inputs else None)
    axes = {name: _values(table, name, False, False) for name in columns}
    for name, given in values.items():
        table.series(name)
        axes[name] = _as_series(given)
    if model is not None:
        frame = model._fit.frame
        coded = [
            key
            for key, v in frame.variables.items()
            if v.domain.levels and not v.label.startswith(("cut(", "ntile(", "I("))
        ]
        held = [name for name in frame.columns if name not in axes]
        axes |= {name: _values(table, name, True, name in frame.needs(coded)) for name in held}
    sizes = [len(axis) for axis in axes.values()]
    within_limit("rows in a grid", math.prod(sizes))
    index = np.indices(sizes).reshape(len(sizes), math.prod(sizes))
    grid = {
        name: axis.array.take(rows) for (name, axis), rows in zip(axes.items(), index, strict=True)
    }
    return from_pandas(pd.DataFrame(grid), table.kind)
