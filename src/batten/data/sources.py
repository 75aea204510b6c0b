"""What users may pass as data, and which of those are read block by block."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data.columns import Column, Factor
from batten.data.files.file import File
from batten.data.frames import (
    Levels,
    Table,
    is_records,
    make_table,
    table_of_mapping,
    table_of_records,
)
from batten.data.progress import tracked
from batten.data.rows import Block, Rows
from batten.data.spool import Spool
from batten.data.streams import Reader, StreamRows
from batten.data.threads import in_parallel
from batten.errors import BattenError, unknown, warning_once
from batten.limits import whole_number

_CHUNK_ROWS = 2**18
_LOADABLE = 8  # times the size for streaming, which a verb that needs all rows will still load
Work = Callable[[Iterable[Block]], Any]
Mapper = Callable[[Table], Mapping[str, Array]]


def _memory_bytes() -> int:
    """Files larger than this are streamed."""
    setting = os.environ.get("BATTEN_MEMORY_MB", "128")
    return whole_number("BATTEN_MEMORY_MB", int(setting) if setting.isdigit() else setting) * 2**20


class Source(Table):
    """A table that is never whole in memory."""

    def __init__(self, native: Any, names: Sequence[str], kind: str = "pandas") -> None:
        self.native = native
        self._start(kind, names)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"native": None}

    def column(self, name: str) -> Column:
        raise unknown("column", name, self.names)

    def snapshot(self) -> Table:
        return self

    def only_used(self) -> Table:
        return self

    def rows(self, names: Iterable[str]) -> Rows:
        used = list(names)
        self.require_columns(used)
        return StreamRows(self._reader(used))

    def _reader(self, names: list[str]) -> Reader:
        """By default the columns are read once, and kept on disk for the passes."""

        def spooled(tables: Iterator[Table]) -> Reader:
            spool = Spool()
            row = 0
            for table in tables:
                spool.append(block_of(table, names, row))
                self.dates.update(table.dates)
                row += len(table)
            return LocalReader([functools.partial(spool.load, j) for j in range(len(spool))])

        return self.through(names, spooled)

    def tables(self, names: Sequence[str] | None = None) -> Iterator[Table]:
        raise NotImplementedError

    def mapped(self, compute: Mapper, names: Sequence[str], keep: bool, vector: bool) -> Any:
        """`compute` on every part, which needs these columns: lazily if the source is lazy.

        The result is a table, after the source's own columns if `keep`; or a `vector`.
        """
        if self.native is None:
            StreamRows(None).reader  # noqa: B018
        if keep:
            frames = self.through(None, lambda tables: [t.with_columns(compute(t)) for t in tables])
            return pd.concat(frames)
        parts = self.through(names, lambda tables: list(map(compute, tables)))
        columns = {
            name: np.concatenate([computed[name] for computed in parts]) for name in parts[0]
        }
        if not vector:
            return make_table(columns)
        return np.column_stack(list(columns.values())) if len(columns) > 1 else columns.popitem()[1]


@dataclass(frozen=True)
class LocalReader:
    """Parts that are read on this machine, a thread to a core."""

    loaders: Sequence[Callable[[], Iterable[Block]]]

    def first(self, work: Work) -> Any:
        return next((found for load in self.loaders if (found := work(load())) is not None), None)

    def reduce(self, work: Work, merge: Callable[[Any, Any], Any]) -> Any:
        results = in_parallel(lambda load: work(load()), self.loaders)
        return functools.reduce(
            merge, tracked(results, len(self.loaders), "Reading rows"), work([])
        )


def block_of(table: Table, names: Sequence[str], first_row: int) -> Block:
    """A part's columns, numbered from `first_row`."""
    return Block(table.block(names).columns, range(first_row, first_row + len(table)))


class FramePart(Table):
    """Part of a lazy frame. Its long integers are levels only if the whole frame's are."""

    def _read(self, name: str) -> Column:
        column = super()._read(name)
        if isinstance(column, Factor) and column.kind == "numerals" and name not in self.text:
            return np.append(column.level_numbers, np.nan)[column.codes]
        return column


def with_identifiers(head: Table, text: Mapping[str, Levels]) -> dict[str, Levels]:
    """`text`, and the columns of a lazy frame whose first rows show them to be identifiers."""
    columns = head.block(head.names).columns.items()
    found = (
        name for name, column in columns if isinstance(column, Factor) and column.kind == "numerals"
    )
    return {**dict.fromkeys(found), **text}


class PolarsSource(Source):
    def __init__(self, lazy: Any) -> None:
        super().__init__(lazy, lazy.collect_schema().names(), "polars")

    def tables(self, names: Sequence[str] | None = None) -> Iterator[Table]:
        text = None
        chosen = self.native.select(list(names or self.names))
        for frame in chosen.collect_batches(chunk_size=_CHUNK_ROWS):
            if text is None:
                text = with_identifiers(Table(frame.select(names or []), "polars"), self.text)
            yield FramePart(frame, "polars").using(self.used, text)

    def mapped(self, compute: Mapper, names: Sequence[str], keep: bool, vector: bool) -> Any:
        @warning_once
        def part(frame: Any) -> Any:
            table = Table(frame, "polars")
            return (
                table.with_columns(compute(table)) if keep else make_table(compute(table), "polars")
            )

        chosen = self.native if keep else self.native.select(list(names or self.names[:1]))
        schema = part(chosen.head(1).collect()).schema
        pushdowns = dict.fromkeys(
            ("predicate_pushdown", "projection_pushdown", "slice_pushdown"), False
        )
        return chosen.map_batches(part, schema=schema, streamable=True, **pushdowns)


def _from_file(file: File, streams: bool) -> Table:
    from batten.data.files.formats import contents_of
    from batten.data.files.table import loaded
    from batten.data.streamed_files import FileSource

    contents = contents_of(file)
    if contents.size <= _memory_bytes():
        return loaded(contents)
    if streams:
        return FileSource(contents)
    names = contents.names
    if not contents.sep and file.wanted and "." not in file.wanted:  # Parquet reads only these
        names = [name for name in names if name in file.wanted] or names[:1]
    if contents.size * len(names) <= _LOADABLE * _memory_bytes() * len(contents.names):
        return loaded(contents, names)
    raise _needs_all_rows(f"{file.path!r} is large", "batten.read(path)")


def _needs_all_rows(what: str, remedy: str) -> BattenError:
    return BattenError(
        f"This needs all rows in memory at once, and {what}. Only lm, glm and gam, and "
        "prediction, work "
        f"block by block. If the rows do fit in memory, pass {remedy}; or else a sample of them."
    )


def as_table(
    data: Any,
    wanted: Sequence[str] = (),
    streams: bool = False,
    text: Mapping[str, Levels] | None = None,
) -> Table:
    """Wrap the user's data. The result is a `Source` only if the caller `streams`.

    `wanted` are the names that a formula or model uses, and `text` those that it uses as levels.
    """
    if isinstance(data, str | os.PathLike | File):
        file = data if isinstance(data, File) else File(os.path.expanduser(data))
        data = _from_file(replace(file, wanted=tuple(wanted), text=text or {}), streams)
    table = _wrapped(data, streams)
    return table.using(wanted, text or {}) if wanted else table


def _wrapped(data: Any, streams: bool) -> Table:
    if isinstance(data, Table) and (streams or not isinstance(data, Source)):
        return data
    if isinstance(data, pd.DataFrame):
        return Table(data, "pandas")
    if isinstance(data, Mapping):
        return table_of_mapping(data)
    if is_records(data):
        return table_of_records(data)
    import narwhals.dependencies as known

    if known.is_polars_dataframe(data) or known.is_pyarrow_table(data):
        return Table(data, "polars" if known.is_polars_dataframe(data) else "pyarrow")
    if known.is_polars_lazyframe(data) or known.is_dask_dataframe(data):
        from batten.data.cluster import DaskSource

        if not streams:
            raise _needs_all_rows(
                "the frame is lazy",
                "data.collect()" if known.is_polars_lazyframe(data) else "data.compute()",
            )
        return PolarsSource(data) if known.is_polars_lazyframe(data) else DaskSource(data)
    raise BattenError(
        "The data must be a pandas, Polars or Dask frame, an Arrow table, a dict of arrays, a "
        f"list of dicts or a path, not {type(data).__name__}."
    )
