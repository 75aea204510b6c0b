"""What users may pass as data, and which of those are read block by block."""

import functools
import os
import pickle
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data.columns import Column, Factor
from batten.data.files import File
from batten.data.frames import Table, frame_from_mapping, make_table
from batten.data.progress import tracked
from batten.data.rows import Block, Rows
from batten.data.streams import Reader, StreamRows
from batten.data.threads import in_parallel
from batten.errors import BattenError, unknown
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
        self.native, self.names, self.kind, self.dates = native, list(names), kind, set()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"native": None}

    def column(self, name: str) -> Column:
        raise unknown("column", name, self.names)

    def snapshot(self) -> Table:
        return self

    def rows(self, names: Iterable[str]) -> Rows:
        used = list(names)
        for name in (name for name in used if name not in self.names):
            self.column(name)
        return StreamRows(self._reader(used))

    def _reader(self, names: list[str]) -> Reader:
        raise NotImplementedError

    def tables(self, names: Sequence[str] | None = None) -> Iterator[Table]:
        """The parts in order, with these columns or with all."""
        raise NotImplementedError

    def mapped(self, compute: Mapper, names: Sequence[str], keep: bool, vector: bool) -> Any:
        """`compute` on every part, which needs these columns: lazily if the source is lazy.

        The result is a table, after the source's own columns if `keep`; or a `vector`.
        """
        if self.native is None:
            StreamRows(None).reader  # noqa: B018
        parts = [
            (table if keep else None, compute(table))
            for table in self.tables(None if keep else names)
        ]
        if keep:
            frames = [table.with_columns(own) for table, own in parts if table is not None]
            return pd.concat(
                [own if isinstance(own, pd.DataFrame) else own.to_pandas() for own in frames],
                ignore_index=True,
            )
        columns = {name: np.concatenate([own[name] for _, own in parts]) for name in parts[0][1]}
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


def block_of(table: Table, names: Sequence[str], first_row: int, dates: set[str]) -> Block:
    """A part's columns, numbered from `first_row`. Those that hold dates are added to `dates`."""
    columns = table.block(names).columns
    dates.update(table.dates)
    return Block(columns, range(first_row, first_row + len(table)))


class ParquetSource(Source):
    def __init__(self, files: Any) -> None:
        super().__init__(files, files.names)

    def _reader(self, names: list[str]) -> Reader:
        def blocks(group: Any) -> Iterator[Block]:
            row = group.first_row
            for table in self._read(group, names or self.names[:1]):
                yield block_of(table, names, row, self.dates)
                row += len(table)

        return LocalReader([functools.partial(blocks, group) for group in self.native.groups])

    def _read(self, group: Any, names: Sequence[str]) -> Iterator[Table]:
        try:
            yield from (Table(table, "pyarrow") for table in group.tables(names))
        except (OSError, ValueError) as error:
            raise BattenError(f"Cannot read {group.path!r}: {error}") from None

    def tables(self, names: Sequence[str] | None = None) -> Iterator[Table]:
        for group in tracked(self.native.groups, len(self.native.groups), "Reading rows"):
            yield from self._read(group, names or self.names)


class SpooledSource(Source):
    """One that is slow to read, so its used columns are copied once to a temporary folder."""

    def _reader(self, names: list[str]) -> Reader:
        folder, row = Path(tempfile.mkdtemp(prefix="batten-")), 0
        loaders: list[Callable[[], Iterable[Block]]] = []
        reader = LocalReader(loaders)
        weakref.finalize(reader, shutil.rmtree, folder, ignore_errors=True)
        for table in self.tables(names):
            path = folder / str(len(loaders))
            path.write_bytes(pickle.dumps(block_of(table, names, row, self.dates), protocol=5))
            loaders.append(functools.partial(lambda own: [pickle.loads(own.read_bytes())], path))
            row += len(table)
        return reader


class TextSource(SpooledSource):
    def __init__(self, file: File) -> None:
        super().__init__(file, file.layout.names)
        self.chunk_rows = _CHUNK_ROWS

    def tables(self, names: Sequence[str] | None = None) -> Iterator[Table]:
        """A column that starts as text stays text, whatever a later chunk looks like."""
        file = (
            self.native
            if names is None
            else replace(self.native, wanted=[*names, *set(self.native.wanted) - {"."}])
        )
        head = Table(next(file.chunks(_CHUNK_ROWS // 8)), "pandas")
        kinds = {name: head.column(name) for name in names or head.names if name}
        text = {
            name for name, own in kinds.items() if isinstance(own, Factor) and own.kind == "text"
        }
        for frame in replace(file, text={*file.text, *text}).chunks(self.chunk_rows):
            yield Table(frame, "pandas")


class PolarsSource(SpooledSource):
    def __init__(self, lazy: Any) -> None:
        super().__init__(lazy, lazy.collect_schema().names(), "polars")

    def tables(self, names: Sequence[str] | None = None) -> Iterator[Table]:
        chosen = self.native.select(list(names or self.names))
        return (Table(frame, "polars") for frame in chosen.collect_batches(chunk_size=_CHUNK_ROWS))

    def mapped(self, compute: Mapper, names: Sequence[str], keep: bool, vector: bool) -> Any:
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
    most = _memory_bytes() * (1 if streams else _LOADABLE)
    if file.parquet_files:
        from batten.data.files.parquet import ParquetFiles

        files = ParquetFiles(file)
        if 8 * files.rows * len(files.names) <= _memory_bytes():
            return Table(files.frame(), "pandas")
        used = [name for name in files.names if name in file.wanted or "." in file.wanted]
        if streams:
            return ParquetSource(files)
        if 8 * files.rows * len(used) <= most:
            return Table(files.frame(used or files.names[:1]), "pandas")
    else:
        size = os.path.getsize(file.path) if os.path.isfile(file.path) else 0
        if size * (4 if file.path.endswith(".gz") else 1) <= most or file.is_workbook:
            return Table(file.frame(), "pandas")
        if streams:
            return TextSource(file)
    raise _needs_all_rows(f"{file.path!r} is large", "batten.read(path)")


def _needs_all_rows(what: str, remedy: str) -> BattenError:
    return BattenError(
        f"This needs all rows in memory at once, and {what}. Only lm, glm and gam, and "
        "prediction, work "
        f"block by block. If the rows do fit in memory, pass {remedy}; or else a sample of them."
    )


def as_table(
    data: Any, wanted: Sequence[str] = (".",), streams: bool = False, text: Sequence[str] = ()
) -> Table:
    """Wrap the user's data. The result is a `Source` only if the caller `streams`.

    In a file, `wanted` names help to find the header, and `text` columns are left as text.
    """
    if isinstance(data, Table) and (streams or not isinstance(data, Source)):
        return data
    if isinstance(data, pd.DataFrame):
        return Table(data, "pandas")
    if isinstance(data, str | os.PathLike | File):
        file = data if isinstance(data, File) else File(os.path.expanduser(data))
        return _from_file(replace(file, wanted=tuple(wanted), text=tuple(text)), streams)
    if isinstance(data, Mapping):
        return Table(frame_from_mapping(data), "pandas")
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
        "The data must be a pandas, Polars or Dask frame, an Arrow table, a dict of arrays or a "
        "path, "
        f"not {type(data).__name__}."
    )
