"""Users' frames: reading their columns, and returning tables of the same kind."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data.columns import Column, Factor
from batten.data.rows import SHORT_COLUMN, Block, Result, Rows
from batten.data.series import arrow_of_polars, pandas_series, read_series, require_same_index
from batten.errors import BattenError, unknown

_COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3
_MANY_COLUMNS = 20
Levels: TypeAlias = tuple[str, ...] | None  # those that a model knows; None before it is fitted


class Table:
    """A pandas, Polars or Arrow frame.

    `used` are the columns that a formula or model uses, and `text` those that it uses as levels.
    """

    def __init__(self, native: Any, kind: str) -> None:
        self.native = native
        self._start(kind, native.column_names if kind == "pyarrow" else list(native.columns))
        self.index = native.index if kind == "pandas" else None

    def _start(self, kind: str, labels: Sequence[Any]) -> None:
        self.kind = kind
        self.names = [str(label) for label in labels]
        self.index = None
        self.used: Sequence[str] = ()
        self.text: Mapping[str, Levels] = {}
        self.dates: dict[str, str] = {}  # each column's kind of time, filled as columns are read
        self._labels = dict(zip(self.names, labels, strict=True))
        self._repeated = {name for name, count in Counter(self.names).items() if count > 1}
        self._given: dict[str, Column] = {}  # columns that stand in for the frame's own

    def __len__(self) -> int:
        return len(self.native)

    def using(self, used: Sequence[str], text: Mapping[str, Levels]) -> Self:
        """The table as a formula or model reads it."""
        table = object.__new__(type(self))
        vars(table).update(vars(self), used=used, text=text)
        return table

    def column(self, name: str) -> Column:
        """One column as numbers or a factor."""
        return self._given[name] if name in self._given else self._read(name)

    def require_columns(self, names: Iterable[str]) -> None:
        """Refuse the first of these names that is not a column."""
        known = set(self.names)
        for name in names:
            if name not in known:
                raise unknown("column", name, self.names)

    def _require(self, name: str) -> None:
        if name not in self._labels:
            raise unknown("column", name, self.names)
        if name in self._repeated:
            raise BattenError(f"More than one column is named {name!r}. Rename one of them.")

    def _read(self, name: str) -> Column:
        self._require(name)
        if self.kind != "pandas" and (plain := plain_floats(self.native[name])) is not None:
            return plain
        return self._typed(self.series(name), name)

    def _typed(self, series: Any, name: str) -> Column:
        column, times = read_series(series, name, name in self.text)
        if times:
            self.dates[name] = times
        return column

    def series(self, name: str) -> Any:
        """One of the frame's own columns, as pandas holds it."""
        self._require(name)
        series = self.native[self._labels[name]]
        if self.kind != "polars":
            return series if self.kind == "pandas" else pandas_series(series)
        converted = pandas_series(arrow_of_polars(series))
        return converted.cat.as_unordered() if converted.dtype == "category" else converted

    def vector(self, values: Any, name: str, as_levels: bool = False) -> Column:
        """An array, list or series with a value for each of the user's rows."""
        column = read_vector(values, name, as_levels)
        if len(column) != self.whole:
            raise BattenError(f"There are {len(column):,} {name} for {self.whole:,} rows.")
        require_same_index(values, self.index, f"the {name}")
        return column

    @property
    def whole(self) -> int:
        """The number of rows in the user's data."""
        return len(self)

    def block(self, names: Iterable[str]) -> Block:
        """These columns, whole."""
        names = list(names)
        ready = self._short_floats(names) if len(names) > _MANY_COLUMNS else {}
        columns = {name: ready[name] if name in ready else self.column(name) for name in names}
        return Block(columns, range(len(self)))

    def _short_floats(self, names: Sequence[str]) -> dict[str, Array]:
        """Those that are short columns of floats in pandas, which is slow to give them singly."""
        if not isinstance(vars(self).get("native"), pd.DataFrame) or len(self) > SHORT_COLUMN:
            return {}
        wanted = set(names) - self._repeated - self._given.keys()
        types = zip(self.names, self.native.dtypes.tolist(), strict=False)
        places = {
            name: j
            for j, (name, dtype) in enumerate(types)
            if name in wanted and isinstance(dtype, np.dtype) and dtype.kind == "f"
        }
        values = self.native.iloc[:, list(places.values())].to_numpy(float)
        return dict(zip(places, np.ascontiguousarray(values.T), strict=True))

    def rows(self, names: Iterable[str]) -> Rows:
        """These columns, ready for passes."""
        return Rows(self.block(names))

    def tables(self, names: Sequence[str] | None = None) -> Iterator["Table"]:
        """The parts in order, with at least these columns, or with all."""
        return iter([self])

    def through(
        self, names: Sequence[str] | None, consume: Callable[[Iterator["Table"]], Result]
    ) -> Result:
        """`consume` on the `tables`. It may be given up part way, and started again."""
        return consume(self.tables(names))

    def snapshot(self) -> "Table":
        """A table that later changes to the user's frame do not reach."""
        table = copy.copy(self)
        if self.kind == "pandas":
            table.native = self.native.copy(deep=not _COPIES_ON_WRITE)
        elif self.kind == "polars":
            table.native = self.native.clone()
        return table

    def only_used(self) -> "Table":
        """A table that holds nothing else of the user's data, to be sent elsewhere."""
        labels = [label for name, label in self._labels.items() if name in self.used]
        if self.kind == "pandas":
            index = self.native.index
            if index.dtype.kind != "i" or index.name is not None:  # a column in all but name
                index = pd.RangeIndex(len(self))
            native = pd.DataFrame({label: self.native[label].array for label in labels}, index)
        else:
            native = self.native.select(labels)
            native = native.replace_schema_metadata() if self.kind == "pyarrow" else native
        given = {name: column for name, column in self._given.items() if name in self.used}
        return Table(native, self.kind).replacing(given).using(self.used, self.text)

    def replacing(self, columns: Mapping[str, Column]) -> "Table":
        """The table as models see it, with these columns replaced or added."""
        table = copy.copy(self)
        table._given = self._given | dict(columns)
        table.names = [*self.names, *(name for name in columns if name not in self.names)]
        return table

    def with_columns(self, columns: Mapping[str, Array]) -> Any:
        """The native frame with these columns added."""
        if self.kind == "pandas":
            return self.native.assign(**columns)
        import narwhals as nw

        added = nw.from_native(make_table(columns, self.kind), eager_only=True)
        frame = nw.from_native(self.native, eager_only=True)
        return frame.with_columns(*added.iter_columns()).to_native()


class BlockTable(Table):
    """Columns that are already read from a `source`, such as the rows of one fold."""

    def __init__(self, block: Block, source: Table) -> None:
        self._start("pandas", [])
        self.names = list(block.columns)
        self._given = block.columns
        self.origin = block.index
        self.dates = source.dates
        self.index = source.index
        self._whole = source.whole

    def __len__(self) -> int:
        return len(self.origin)

    @property
    def whole(self) -> int:
        return self._whole

    def snapshot(self) -> Table:
        return self

    def only_used(self) -> Table:
        columns = {name: column for name, column in self._given.items() if name in self.used}
        table = BlockTable(Block(columns, self.origin), self)
        table.index = None
        return table.using(self.used, self.text)

    def with_columns(self, columns: Mapping[str, Array]) -> Any:
        labelled = {n: c.labels() if isinstance(c, Factor) else c for n, c in self._given.items()}
        return make_table(labelled | dict(columns))

    def take(self, rows: Array) -> "BlockTable":
        """These rows. `origin` keeps their positions in the user's data."""
        return BlockTable(Block(self._given, self.origin).take(rows), self)


def table_of_mapping(data: Mapping[Any, Any]) -> Table:
    """Columns pair up by position: pandas would align two Series on their indexes."""
    labelled = {name: series for name, series in data.items() if isinstance(series, pd.Series)}
    index = next((series.index for series in labelled.values()), None)
    for name, series in labelled.items():
        if not series.index.equals(index) and series.index.isin(index).all():
            require_same_index(series, index, repr(name))
    columns = {name: _as_column(values) for name, values in data.items()}
    try:
        scalars = columns and all(map(pd.api.types.is_scalar, columns.values()))
        table = Table(pd.DataFrame(columns, index=[0] if scalars else None), "pandas")
    except (ValueError, TypeError) as error:
        sizes = ", ".join(f"{name}: {np.size(values)}" for name, values in data.items())
        raise BattenError(
            f"The columns must be one-dimensional and equally long ({sizes})."
        ) from error
    table.index = index
    return table


def _as_column(values: Any) -> Any:
    is_whole = isinstance(values, list) and pd.api.types.infer_dtype(values) == "integer"
    if is_whole and any(value is None for value in values):
        return np.array(values, dtype=object)  # or pandas would make floats of long integers
    return values.array if isinstance(values, pd.Series) else values


def is_records(data: Any) -> bool:
    """Whether this is a list of rows, each a dict."""
    return isinstance(data, list | tuple) and bool(data) and isinstance(data[0], Mapping)


def table_of_records(records: Sequence[Any]) -> Table:
    if not all(isinstance(record, Mapping) for record in records):
        raise BattenError("In a list of records, every row must be a dict.")
    names = dict.fromkeys(name for record in records for name in record)
    return table_of_mapping({name: [record.get(name) for record in records] for name in names})


def plain_floats(series: Any) -> Array | None:
    """A Polars or Arrow column of doubles, without a copy where it has no gaps."""
    return (
        np.ascontiguousarray(series.to_numpy())
        if str(getattr(series, "dtype", None) or series.type) in ("Float64", "double")
        else None
    )


def read_vector(values: Any, name: str, as_levels: bool = False) -> Column:
    """An array, list or series as a column."""
    if np.ndim(values) > 1:
        raise BattenError(f"{name} must be one-dimensional, not of shape {np.shape(values)}.")
    plain = isinstance(values, pd.Series | pd.Categorical | list)
    return read_series(pd.Series(values if plain else np.atleast_1d(values)), name, as_levels)[0]


def from_pandas(frame: pd.DataFrame, kind: str) -> Any:
    """A pandas frame as the given kind."""
    if kind == "pandas":
        return frame
    import narwhals as nw

    wrapped = nw.from_native(frame, eager_only=True)
    return wrapped.to_polars() if kind == "polars" else wrapped.to_arrow()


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
