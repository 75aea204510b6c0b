"""Where the random effects' part of X'WX can be non-zero.

A row has one level of each grouping factor. So a group's own block is diagonal in its levels, and
the block between two groups has entries only for the pairs of levels that share a row.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from batten.arrays import Array


class Piece(NamedTuple):
    """The blocks between the groups `first` >= `second`, for each of their `pairs` of levels.

    A pair is numbered level * (the second group's levels) + (the second group's level).
    """

    first: int
    second: int
    pairs: Array
    where: slice  # among a matrix's values
    shape: tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Pattern:
    """Groups of so many `levels`, with `widths` coefficients each, which lie level by level.

    `pairs` has the sorted pairs of levels of the groups (1, 0), (2, 0), (2, 1) and so on.
    A matrix on the pattern is one vector of values: piece after piece, and block after block.
    """

    levels: tuple[int, ...]
    widths: tuple[int, ...]
    pairs: tuple[Array, ...] = ()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Without the indices that are worked out from it."""
        return Pattern, (self.levels, self.widths, self.pairs)

    def matches(self, other: "Pattern") -> bool:
        are_alike = (self.levels, self.widths) == (other.levels, other.widths)
        return are_alike and all(map(np.array_equal, self.pairs, other.pairs))

    @cached_property
    def starts(self) -> Array:
        """Of each group's coefficients, and then their end."""
        return np.append(0, np.multiply(self.levels, self.widths).cumsum())

    @property
    def size(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def pieces(self) -> list[Piece]:
        pieces = []
        crossings = iter(self.pairs)
        end = 0
        for g, count in enumerate(self.levels):
            for h in range(g + 1):
                pairs = next(crossings) if h < g else np.arange(count) * (count + 1)
                shape = len(pairs), self.widths[g], self.widths[h]
                where = slice(end, end := end + shape[0] * shape[1] * shape[2])
                pieces.append(Piece(first=g, second=h, pairs=pairs, where=where, shape=shape))
        return pieces

    @property
    def count(self) -> int:
        """Of the values."""
        return self.pieces[-1].where.stop

    def blocks(self, values: Array) -> Iterator[tuple[Piece, Array]]:
        return ((piece, values[piece.where].reshape(piece.shape)) for piece in self.pieces)

    def level_blocks(self, values: Array, positions: Array) -> Array:
        """Each level's own block among these positions: the same few of every level of a group."""
        g = int(self.starts.searchsorted(positions[0], side="right")) - 1
        within = positions[: len(positions) // self.levels[g]] - self.starts[g]
        piece = self.pieces[g * (g + 3) // 2]
        return values.ravel()[piece.where].reshape(piece.shape)[:, within[:, None], within]

    @cached_property
    def entries(self) -> tuple[Array, Array]:
        """The row and the column of each value."""
        rows = np.empty(self.count, dtype=np.intp)
        columns = np.empty(self.count, dtype=np.intp)
        for piece in self.pieces:
            _, height, width = piece.shape
            first, second = np.divmod(piece.pairs[:, None, None], self.levels[piece.second])
            top = self.starts[piece.first] + first * height
            left = self.starts[piece.second] + second * width
            rows[piece.where].reshape(piece.shape)[:] = top + np.arange(height)[:, None]
            columns[piece.where].reshape(piece.shape)[:] = left + np.arange(width)
        return rows, columns

    @cached_property
    def diagonal(self) -> Array:
        """Where the diagonal lies among the values."""
        return np.flatnonzero(np.equal(*self.entries))

    @cached_property
    def mirrored(self) -> Array:
        """Which values stand for their mirror images too: those between two groups."""
        between = [piece.first != piece.second for piece in self.pieces]
        return np.repeat(between, [piece.where.stop - piece.where.start for piece in self.pieces])
