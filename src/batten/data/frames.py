"""Users' frames: reading their columns, and returning tables of the same kind."""

import copy
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data.columns import Column, Factor, factor_of, logical
from batten.data.rows import Block, Rows
from batten.errors import BattenError, unknown

_COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3
_PER_DAY = {"s": 86400, "ms": 86400 * 10**3, "us": 86400 * 10**6, "ns": 86400 * 10**9}
_NUMBER_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}


class Table:
    """A pandas, Polars or Arrow frame. Dates and durations are read as days."""

    def __init__(self, native: Any, kind: str) -> None:
        self.native = native
        self.kind = kind
        labels = native.column_names if kind == "pyarrow" else list(native.columns)
        self.names = [str(label) for label in labels]
        self._labels = dict(zip(self.names, labels, strict=True))
        self.dates: set[str] = set()  # filled as columns are read
        self._given: dict[str, Column] = {}  # columns that stand in for the frame's own

    def __len__(self) -> int:
        return len(self.native)

    def column(self, name: str) -> Column:
        """One column as numbers or a factor."""
        if name in self._given:
            return self._given[name]
        if len(self._labels) < len(self.names) and Counter(self.names)[name] > 1:
            raise BattenError(f"More than one column is named {name!r}. Rename one of them.")
        if (
            self.kind != "pandas"
            and name in self._labels
            and (plain := _plain_floats(self.native[name])) is not None
        ):
            return plain
        column, is_date = read_series(self.series(name), name)
        if is_date:
            self.dates.add(name)
        return column

    def series(self, name: str) -> Any:
        """One of the frame's own columns, as pandas holds it."""
        if name not in self._labels:
            raise unknown("column", name, self.names)
        series = self.native[self._labels[name]]
        return series if self.kind == "pandas" else _pandas_series(series, self.kind)

    def block(self, names: Iterable[str]) -> Block:
        """These columns, whole."""
        return Block({name: self.column(name) for name in names}, range(len(self)))

    def rows(self, names: Iterable[str]) -> Rows:
        """These columns, ready for passes."""
        return Rows(self.block(names))

    def snapshot(self) -> "Table":
        """A table that later changes to the user's frame do not reach."""
        own = copy.copy(self)
        if self.kind == "pandas":
            own.native = self.native.copy(deep=not _COPIES_ON_WRITE)
        elif self.kind == "polars":
            own.native = self.native.clone()
        return own

    def replacing(self, columns: Mapping[str, Column]) -> "Table":
        """The table as models see it, with these columns replaced or added."""
        own = copy.copy(self)
        own._given, own.names = (
            self._given | dict(columns),
            list(dict.fromkeys([*self.names, *columns])),
        )
        return own

    def with_columns(self, columns: Mapping[str, Array]) -> Any:
        """The native frame with these columns added."""
        if self.kind == "pandas":
            return self.native.assign(**columns)
        import narwhals as nw

        added = nw.from_native(make_table(columns, self.kind), eager_only=True)
        frame = nw.from_native(self.native, eager_only=True)
        return frame.with_columns(*added.iter_columns()).to_native()


class BlockTable(Table):
    """Columns that are already read, such as the rows of one fold."""

    def __init__(self, block: Block, dates: set[str], whole: int) -> None:
        self.whole = whole  # the number of rows in the user's data
        self.kind, self.names, self.dates = "pandas", list(block.columns), dates
        self._given, self._labels, self.origin = block.columns, {}, block.index

    def __len__(self) -> int:
        return len(self.origin)

    def snapshot(self) -> Table:
        return self

    def with_block(self, columns: Mapping[str, Column]) -> "BlockTable":
        return BlockTable(Block(self._given | dict(columns), self.origin), self.dates, self.whole)

    def with_columns(self, columns: Mapping[str, Array]) -> Any:
        own = {n: c.labels() if isinstance(c, Factor) else c for n, c in self._given.items()}
        return make_table(own | dict(columns))

    def take(self, rows: Array) -> "BlockTable":
        """These rows. `origin` keeps their positions in the user's data."""
        return BlockTable(Block(self._given, self.origin).take(rows), self.dates, self.whole)


def frame_from_mapping(data: Mapping[Any, Any]) -> pd.DataFrame:
    # Columns pair up by position: pandas would align two Series on their indexes.
    columns = {
        name: values.array if isinstance(values, pd.Series) else values
        for name, values in data.items()
    }
    try:
        scalars = columns and all(map(pd.api.types.is_scalar, columns.values()))
        return pd.DataFrame(columns, index=[0] if scalars else None)
    except (ValueError, TypeError) as error:
        sizes = ", ".join(f"{name}: {np.size(values)}" for name, values in data.items())
        raise BattenError(
            f"The columns must be one-dimensional and equally long ({sizes})."
        ) from error


def _plain_floats(series: Any) -> Array | None:
    """A Polars or Arrow column of doubles, without a copy where it has no gaps."""
    return (
        np.ascontiguousarray(series.to_numpy())
        if str(getattr(series, "dtype", None) or series.type) in ("Float64", "double")
        else None
    )


def _pandas_series(series: Any, kind: str) -> Any:
    """A Polars or Arrow column as pandas holds it, keeping only a declared order of levels."""
    import pyarrow as pa

    undeclared = kind == "polars" and str(series.dtype).startswith("Categorical")
    array = (series.cast(str) if undeclared else series).to_arrow() if kind == "polars" else series
    if pa.types.is_integer(array.type) and array.null_count:
        return pd.Series(pd.arrays.ArrowExtensionArray(array))
    converted = array.to_pandas(date_as_object=False)
    if kind == "polars" and pa.types.is_dictionary(array.type):
        return converted.cat.as_unordered()
    return converted


def read_series(series: Any, name: str) -> tuple[Column, bool]:
    """A pandas Series as a column, and whether it holds dates."""
    dtype = series.dtype
    if dtype.kind in "iu" and dtype.itemsize == 8 and _too_long_for_floats(series):
        series = series.astype(str).where(series.notna())
        dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiu":
        return np.ascontiguousarray(series.to_numpy(), dtype=float), False
    if isinstance(dtype, pd.CategoricalDtype):
        kind = "ordered" if dtype.ordered else "declared"
        return factor_of(series.array.codes, dtype.categories.tolist(), kind), False
    if isinstance(dtype, pd.PeriodDtype):
        return _days(series.dt.to_timestamp()), True
    content = pd.api.types.infer_dtype(series, skipna=True) if dtype.kind == "O" else ""
    if dtype.kind in "fiu" or content in _NUMBER_OBJECTS:
        return np.ascontiguousarray(series.to_numpy(dtype=float, na_value=np.nan)), False
    if dtype.kind == "b" or content == "boolean":
        truth = series.to_numpy(dtype=bool, na_value=False)
        return logical(truth, series.isna().to_numpy()), False
    if dtype.kind == "M" or content in ("date", "datetime", "datetime64"):
        return _days(pd.to_datetime(series, utc=True, cache=False).dt.tz_localize(None)), True
    if dtype.kind == "m" or content == "timedelta":
        return _days(pd.to_timedelta(series)), False
    if dtype.kind == "c":
        raise BattenError(f"Column {name!r} holds complex numbers.")
    try:
        codes, values = pd.factorize(series)
    except (TypeError, NotImplementedError) as error:
        raise BattenError(f"Column {name!r} holds nested values, not numbers or text.") from error
    return factor_of(codes, values.tolist()), False


def _too_long_for_floats(series: Any) -> bool:
    """Whether different integers, such as identifiers, would become one number."""
    values = series.to_numpy() if isinstance(series.dtype, np.dtype) else series.dropna().to_numpy()
    if max(int(values.max(initial=0)), -int(values.min(initial=0))) <= 2**53:
        return False
    distinct = np.unique(values)
    return len(np.unique(distinct.astype(float))) < 0.99 * len(distinct)


def _days(series: Any) -> Array:
    stamps = series.to_numpy()
    per_day = _PER_DAY[np.datetime_data(stamps.dtype)[0]]
    whole, part = np.divmod(stamps.view(np.int64), per_day)
    return np.where(np.isnat(stamps), np.nan, whole + part / per_day)


def read_vector(values: Any, name: str) -> Column:
    """An array, list or series as a column."""
    if np.ndim(values) > 1:
        raise BattenError(f"{name} must be one-dimensional, not of shape {np.shape(values)}.")
    plain = isinstance(values, pd.Series | pd.Categorical | list)
    return read_series(pd.Series(values if plain else np.atleast_1d(values)), name)[0]


def from_pandas(frame: pd.DataFrame, kind: str) -> Any:
    """A pandas frame as the given kind."""
    if kind == "pandas":
        return frame
    import narwhals as nw

    own = nw.from_native(frame, eager_only=True)
    return own.to_polars() if kind == "polars" else own.to_arrow()


def make_table(columns: Mapping[str, Any], kind: str = "pandas") -> Any:
    """A frame of the given kind."""
    if kind == "pandas":
        return pd.DataFrame(dict(columns), copy=False)
    import narwhals as nw

    arrays = {name: np.asarray(values) for name, values in columns.items()}
    plain = {name: a.tolist() if a.dtype.kind in "OU" else a for name, a in arrays.items()}
    backend: Any = kind
    return nw.from_dict(plain, backend=backend).to_native()


def columns_of(rows: Sequence[Sequence[Any]], **types: type) -> dict[str, Any]:
    """Rows as named, typed columns."""
    return {
        name: np.array([row[j] for row in rows], dtype=object if kind is str else kind)
        for j, (name, kind) in enumerate(types.items())
    }
