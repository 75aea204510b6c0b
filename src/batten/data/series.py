"""A pandas, Polars or Arrow column as numbers or a factor. Dates and durations are read as days."""

from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data.columns import Column, factor_of, logical
from batten.errors import BattenError

LOCAL_TIME = "local time"
ZONED_TIME = "zoned time"
EXACT_INTEGERS = 2**53  # floats hold every integer up to this
_PER_DAY = {"s": 86400, "ms": 86400 * 10**3, "us": 86400 * 10**6, "ns": 86400 * 10**9}
_NULLABLE = {"bool": "boolean"} | dict.fromkeys(("string", "large_string", "string_view"), "string")
_NUMBER_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}


def arrow_of_polars(series: Any) -> Any:
    """A Polars column as Arrow holds it, keeping only a declared order of levels."""
    import polars as pl

    if str(series.dtype).startswith("Categorical"):
        return series.cast(str).to_arrow()
    if str(series.dtype).endswith("Int128"):  # which Arrow lacks
        digits = series.cast(pl.Decimal(38, 0), strict=False)
        return (
            digits if digits.null_count() == series.null_count() else series.cast(str)
        ).to_arrow()
    return series.to_arrow()


def pandas_series(array: Any, gaps_as_floats: bool = False) -> pd.Series:
    """An Arrow column as pandas holds it. Integers with gaps stay integers if they must."""
    import pyarrow as pa

    if pa.types.is_integer(array.type) and array.null_count:
        series = pd.Series(pd.arrays.ArrowExtensionArray(array))
        if gaps_as_floats and not _is_long(series):
            return series.astype(float)
        return series.astype(str(array.type).title().replace("Ui", "UI"))
    if array.null_count == len(array) > 0 and str(array.type) in _NULLABLE:
        return array.to_pandas().astype(_NULLABLE[str(array.type)])  # or it would pass for numbers
    if pa.types.is_dictionary(array.type):
        chunks = getattr(array, "chunks", [array])
        if any(chunk.dictionary.null_count for chunk in chunks):
            levels = pa.chunked_array([chunk.dictionary for chunk in chunks]).unique().drop_null()
            declared = pd.CategoricalDtype(levels.to_pandas(), array.type.ordered)
            return array.cast(array.type.value_type).to_pandas().astype(declared)
    return array.to_pandas(date_as_object=False)


def read_series(series: pd.Series, name: str, as_levels: bool = False) -> tuple[Column, str | None]:
    """A pandas Series as a column; and if it holds times, whether they are local or zoned.

    Long integers stay apart if they are used `as_levels`, or if floats would merge many of them.
    """
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        order = "ordered" if dtype.ordered else "declared"
        return factor_of(series.array.codes, dtype.categories.tolist(), order), None
    if isinstance(dtype, pd.PeriodDtype):
        return _days(series.dt.to_timestamp()), LOCAL_TIME
    content = pd.api.types.infer_dtype(series, skipna=True) if dtype.kind == "O" else ""
    if (dtype.kind in "iu" or content in ("integer", "decimal")) and _is_long(series):
        codes, values = pd.factorize(series, sort=True)
        if as_levels or len(np.unique(values.to_numpy(float))) < 0.99 * len(values):
            return factor_of(codes, values.tolist(), "numerals"), None
    if isinstance(dtype, np.dtype) and dtype.kind in "fiu":
        return np.ascontiguousarray(series.to_numpy(), dtype=float), None
    if dtype.kind in "fiu" or content in _NUMBER_OBJECTS:
        return np.ascontiguousarray(series.to_numpy(dtype=float, na_value=np.nan)), None
    if dtype.kind == "b" or content == "boolean":
        truth = series.to_numpy(dtype=bool, na_value=False)
        return logical(truth, series.isna().to_numpy()), None
    if dtype.kind == "M" or content in ("date", "datetime", "datetime64"):
        stamps = pd.to_datetime(series, utc=True, cache=False).dt.tz_localize(None)
        return _days(stamps), _kind_of_times(series, name)
    if dtype.kind == "m" or content == "timedelta":
        return _days(pd.to_timedelta(series)), None
    if dtype.kind == "c":
        raise BattenError(f"Column {name!r} holds complex numbers.")
    try:
        codes, values = pd.factorize(series)
    except (TypeError, NotImplementedError) as error:
        raise BattenError(f"Column {name!r} holds nested values, not numbers or text.") from error
    return factor_of(codes, values.tolist()), None


def _is_long(series: pd.Series) -> bool:
    """Whether some integer is too long for a float."""
    is_plain = isinstance(series.dtype, np.dtype) and series.dtype.kind != "O"
    values = series.to_numpy() if is_plain else series.dropna().to_numpy()
    return bool(values.max(initial=0) > EXACT_INTEGERS or values.min(initial=0) < -EXACT_INTEGERS)


def _kind_of_times(series: pd.Series, name: str) -> str:
    stamps = series.dropna() if series.dtype.kind == "O" else series.dropna()[:1]
    zoned = {getattr(stamp, "tzinfo", None) is not None for stamp in stamps}
    if len(zoned) > 1:
        raise BattenError(f"Some times in {name!r} have a zone and some have none. Give all one.")
    return ZONED_TIME if any(zoned) or getattr(series.dtype, "tz", None) else LOCAL_TIME


def _days(series: pd.Series) -> Array:
    stamps = series.to_numpy()
    per_day = _PER_DAY[np.datetime_data(stamps.dtype)[0]]
    whole, part = np.divmod(stamps.view(np.int64), per_day)
    return np.where(np.isnat(stamps), np.nan, whole + part / per_day)


def require_same_index(values: object, index: pd.Index | None, name: str) -> None:
    """Refuse a Series that would pair up with the rows one way by label and another by position.

    A Series that is merely numbered from 0 has no labels, unless the rows have those numbers.
    """
    if not isinstance(values, pd.Series) or index is None or values.index.equals(index):
        return
    is_numbered = values.index.equals(pd.RangeIndex(len(values)))
    if is_numbered and not index.to_flat_index().isin(values.index).all():
        return
    raise BattenError(
        f"The index of {name} differs from that of the data. Pair them by label with "
        ".loc[data.index], or by position with .to_numpy()."
    )
