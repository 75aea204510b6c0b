"""Tables that are read block by block."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data.columns import Column, Factor
from batten.data.frames import Levels, Table, make_table
from batten.data.progress import tracked
from batten.data.rows import Block, Rows
from batten.data.streams.passes import Merge, Reader, StreamRows, Sums, Work
from batten.data.streams.spool import Spool
from batten.data.threads import in_parallel
from batten.errors import BattenError, unknown, warning_once
from batten.tables import UserTable

_CHUNK_ROWS = 2**18
Mapper = Callable[[Table], Mapping[str, Array]]


class Source(Table):
    """A table that is never whole in memory."""

    def __init__(self, native: Any, names: Sequence[str], library: str = "pandas") -> None:
        self.native = native
        self._start(library, names)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "native"}

    @functools.cached_property
    def native(self) -> Any:
        """Only a copy lacks one of its own."""
        raise BattenError("A pickled model has no link to its streamed rows. Pass the data.")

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

    def mapped(self, compute: Mapper, names: Sequence[str], keep: bool, vector: bool) -> UserTable:
        """`compute` on every part, which needs these columns: lazily if the source is lazy.

        The result is a table, after the source's own columns if `keep`; or a `vector`.
        """
        if keep:
            frames = self.through(None, lambda tables: [t.with_columns(compute(t)) for t in tables])
            return pd.concat(frames)
        parts = self.through(names, lambda tables: list(map(compute, tables)))
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        if not vector:
            return make_table(columns)
        return np.column_stack(list(columns.values())) if len(columns) > 1 else columns.popitem()[1]


@dataclass(frozen=True)
class LocalReader:
    """Parts that are read on this machine, a thread to a core."""

    loaders: Sequence[Callable[[], Iterable[Block]]]

    def first(self, work: Work) -> Sums:
        return next((found for load in self.loaders if (found := work(load())) is not None), None)

    def reduce(self, work: Work, merge: Merge) -> Sums:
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

    def mapped(self, compute: Mapper, names: Sequence[str], keep: bool, vector: bool) -> UserTable:
        @warning_once
        def part(frame: Any) -> Any:
            table = Table(frame, "polars")
            columns = compute(table)
            return table.with_columns(columns) if keep else make_table(columns, "polars")

        chosen = self.native if keep else self.native.select(list(names or self.names[:1]))
        schema = part(chosen.head(1).collect()).schema
        pushdowns = {f"{name}_pushdown": False for name in ("predicate", "projection", "slice")}
        return chosen.map_batches(part, schema=schema, streamable=True, **pushdowns)
