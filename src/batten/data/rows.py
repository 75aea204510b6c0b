"""Rows in blocks. Everything learnt from data is a reduction over these blocks."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from batten.arrays import Array
from batten.data.columns import Column, Factor, as_factor
from batten.data.threads import in_parallel

BLOCK_ROWS = 32_768
SHORT_COLUMN = 5_000  # rows, for which copying a column takes less time than a call for it
Batch = TypeVar("Batch")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Block:
    """Equally long columns, and each row's position in the user's data."""

    columns: dict[str, Column]
    positions: range | Array

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    def take(self, rows: slice | Array) -> "Block":
        """The rows picked by a slice, a mask or indices."""
        positions = self.positions[rows] if isinstance(rows, slice) else self.index[rows]
        return Block({name: column[rows] for name, column in self.columns.items()}, positions)

    def copy(self) -> "Block":
        """A block that does not keep a larger one's memory alive."""
        return self.take(np.arange(len(self)))

    def with_columns(self, columns: dict[str, Column]) -> "Block":
        return Block(self.columns | columns, self.positions)

    @property
    def index(self) -> Array:
        """The positions as an array."""
        where = self.positions
        return np.arange(where.start, where.stop, where.step) if isinstance(where, range) else where

    @property
    def selector(self) -> slice | Array:
        """What picks these rows from an array as long as the user's data."""
        where = self.positions
        return slice(where.start, where.stop, where.step) if isinstance(where, range) else where

    def row_name(self, row: int) -> str:
        """A row as messages name it."""
        return f"row {self.positions[row] + 1}"


def concatenate(blocks: Sequence[Block]) -> Block:
    """The rows of several blocks with the same columns."""
    columns: dict[str, Column] = {}
    for name in blocks[0].columns:
        parts = [block[name] for block in blocks]
        if factors := [part for part in parts if isinstance(part, Factor)]:
            levels = tuple(
                dict.fromkeys(
                    level
                    for of_part in {as_factor(part).levels: 0 for part in parts}
                    for level in of_part
                )
            )
            columns[name] = Factor(
                np.concatenate([as_factor(part).recoded(levels) for part in parts]),
                levels,
                factors[0].kind,
            )
        else:
            columns[name] = np.concatenate(parts)
    return Block(columns, np.concatenate([block.index for block in blocks]))


@dataclass(frozen=True)
class Batches(Generic[Batch]):
    """Blocks, each prepared anew on every pass."""

    items: Sequence[Any]
    prepare: Callable[[Any], Batch]

    def map(self, task: Callable[[Batch], Result]) -> Iterator[Result]:
        """One pass: the task's result for each batch, in order."""
        return in_parallel(lambda item: task(self.prepare(item)), self.items)

    def reduce(
        self, task: Callable[[Batch], Result], merge: Callable[..., Result] = operator.add
    ) -> Result:
        """One pass: the task's results, merged."""
        return functools.reduce(merge, self.map(task))

    def kept(self) -> "Batches[Batch]":
        """The same batches, prepared once and held."""
        return Batches(list(self.map(_same)), _same)


def _same(item: Any) -> Any:
    return item


def _run(job: Callable[[], Result]) -> Result:
    return job()


def _triangle(*parts: Array) -> Array:
    return np.asarray(np.linalg.qr(np.vstack(parts), mode="r"))


def add_each(left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, ...]:
    """Merge two tuples of sums. A sum that was not asked for is None."""
    return tuple(None if a is None else a + b for a, b in zip(left, right, strict=True))


class Rows:
    """Rows held in memory."""

    streamed = False

    def __init__(self, block: Block) -> None:
        self.block = block

    def __len__(self) -> int:
        return len(self.block)

    def derive(self, step: Callable[[Block], Block], same_rows: bool = False) -> "Rows":
        """Rows made from these, block by block. `same_rows` promises that none is dropped."""
        return Rows(step(self.block))

    def batches(self, prepare: Callable[[Block], Batch], size: int = BLOCK_ROWS) -> Batches[Batch]:
        """Equal blocks of at most `size` rows, to be prepared for each pass."""
        count = -(-len(self) // size)
        if count <= 1:
            return Batches([self.block], prepare)
        step = -(-len(self) // (count + count % 2))
        cuts = [slice(start, start + step) for start in range(0, len(self), step)]
        return Batches(cuts, lambda cut: prepare(self.block.take(cut)))

    def reduce(
        self, task: Callable[[Block], Result], merge: Callable[..., Result] = operator.add
    ) -> Result:
        """One pass with a task that needs little more memory than its columns."""
        return self.batches(_same, 8 * BLOCK_ROWS).reduce(task, merge)

    def triangle(self, columns_of: Callable[[Block], Array]) -> Array:
        """R of the QR decomposition of some columns over all the rows."""
        return self.batches(columns_of).reduce(_triangle, _triangle)

    def together(self, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        """Run jobs that each make passes of their own, in the way that suits these rows."""
        return list(in_parallel(_run, jobs) if len(self) > 50_000 else map(_run, jobs))

    def sample(self, size: int) -> Block:
        """About `size` rows spread through the data, for starting values and pictures."""
        if len(self) <= size:
            return self.block
        edges = np.arange(size + 1) * len(self) // size  # whole, so that no row is taken twice
        within = (np.arange(size) * 0.6180339887498949) % 1  # never in step with periodic data
        return self.block.take((edges[:-1] + within * np.diff(edges)).astype(np.intp))
