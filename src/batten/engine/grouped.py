"""The model matrix as [L Z]: the local layout of the core, and the columns of random effects."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np

from batten.arrays import Array
from batten.data.rows import Block, Rows
from batten.engine import group_kernels
from batten.engine.blocks import Blocks
from batten.engine.crossed import Crossed
from batten.engine.layout import LocalMatrix
from batten.engine.local import LocalRows
from batten.engine.matrices import Arrow, Dense, Symmetric
from batten.engine.pattern import Pattern, Piece
from batten.engine.plan import Group, Plan
from batten.engine.runs import MarginRuns
from batten.engine.surface import SurfaceRows, core_layout
from batten.terms.term import row_product


@dataclass(frozen=True)
class MatrixSums:
    """A symmetric matrix in a `GroupedLayout`: the `tail` is on its pattern."""

    core: LocalMatrix
    border: Array
    tail: Array

    def __add__(self, other: "MatrixSums") -> "MatrixSums":
        return MatrixSums(
            self.core + other.core, self.border + other.border, self.tail + other.tail
        )


@dataclass(frozen=True)
class GroupedRows:
    """For each group, the rows' `codes` and their `columns` within a level, (n, width)."""

    layout: "GroupedLayout"
    core: LocalRows | SurfaceRows
    codes: list[Array]
    columns: list[Array]

    def _groups(self, by_coefficient: Array) -> Iterator[tuple[Group, Array, Array, Array]]:
        """Each group, its rows, and its share of an array whose first axis is the tail's."""
        shares = np.split(by_coefficient, self.layout.pattern.starts[1:-1])
        return zip(self.layout.plan.groups, self.codes, self.columns, shares, strict=True)

    @cached_property
    def _places(self) -> list[Array]:
        """For each piece of the pattern, the block that each row adds to."""
        return [self._find(piece) for piece in self.layout.pattern.pieces]

    def _find(self, piece: Piece) -> Array:
        first = self.codes[piece.first]
        if piece.first == piece.second:
            return first
        levels = self.layout.pattern.levels[piece.second]
        begins = self.layout.begins[piece.first, piece.second]
        places = np.empty_like(first)
        group_kernels.find_pairs(
            first, self.codes[piece.second], levels, piece.pairs, begins, places
        )
        return places

    def _pieces(self, tail: Array) -> Iterator[tuple[int, int, tuple[Array, ...], Array]]:
        """Each piece's two linear predictors, its rows, and its blocks."""
        groups = self.layout.plan.groups
        pieces = self.layout.pattern.blocks(tail)
        for (piece, blocks), places in zip(pieces, self._places, strict=True):
            rows = places, self.columns[piece.first], self.columns[piece.second]
            yield groups[piece.first].predictor, groups[piece.second].predictor, rows, blocks

    def times(self, beta: Array) -> Array:
        split = self.layout.core.size
        eta = self.core.times(beta[:split])
        for group, codes, z, part in self._groups(beta[split:]):
            group_kernels.times(codes, z, part.reshape(-1, group.width), eta[group.predictor])
        return eta

    def transposed_times(self, v: Array) -> Array:
        v = np.ascontiguousarray(v)
        sums = np.zeros(self.layout.pattern.size)
        for group, codes, z, part in self._groups(sums):
            by_level = part.reshape(-1, group.width)
            group_kernels.transposed_times(codes, z, v[group.predictor], by_level)
        return np.concatenate([self.core.transposed_times(v), sums])

    def gram(self, weights: Array) -> MatrixSums:
        weights = np.ascontiguousarray(weights)
        pattern = self.layout.pattern
        border = np.zeros((pattern.size, self.layout.core.size))
        for group, codes, z, part in self._groups(border):
            group_kernels.border_gram(codes, z, *self.core.runs, weights[group.predictor], part)
        tail = np.zeros(pattern.count)
        for k, j, rows, blocks in self._pieces(tail):
            group_kernels.block_gram(*rows, weights[k, j], blocks)
        return MatrixSums(self.core.gram(weights), border, tail)

    def quadratic(self, matrix: MatrixSums) -> Array:
        whole = self.core.quadratic(matrix.core)
        half = np.zeros(whole.shape)
        for group, codes, z, part in self._groups(matrix.border):
            group_kernels.border_quadratic(codes, z, *self.core.runs, part, half[group.predictor])
        values = np.empty(whole.shape[-1])
        pieces = zip(self.layout.pattern.pieces, self._pieces(matrix.tail), strict=True)
        for piece, (k, j, rows, blocks) in pieces:
            group_kernels.block_quadratic(*rows, blocks, values)
            (whole if piece.first == piece.second else half)[k, j] += values
        return whole + half + half.swapaxes(0, 1)


class GroupedLayout:
    """Rows as `GroupedRows`, for the pairs of levels that these `rows` have."""

    def __init__(self, plan: Plan, rows: Rows) -> None:
        self.plan = plan
        groups = plan.groups
        pairs = rows.reduce(partial(_pairs, groups), _merged) if len(groups) > 1 else ()
        levels = tuple(group.levels for group in groups)
        self.pattern = Pattern(levels, tuple(group.width for group in groups), pairs)
        self.begins = {
            (g, h): pairs.searchsorted(np.arange(levels[g] + 1) * levels[h])
            for g, h, pairs, _, _ in self.pattern.pieces
            if h < g
        }
        self.core = core_layout(plan, rows, beside=self.pattern.size)
        self._margins = {
            i: [MarginRuns(margin, 0) for margin in plan.terms[i].margins[1:]] for i in plan.grouped
        }
        widths = sum(self.pattern.widths)
        self.row_bytes = self.core.row_bytes + 8 * widths + 4 * len(self.pattern.pieces)
        sums = self.pattern.size * self.core.size + self.pattern.count
        self.block_rows = max(self.core.block_rows, min(4 * 8 * sums // self.row_bytes, 2**19))

    def _level_columns(self, i: int, block: Block) -> Array:
        product = row_product([margin.columns(block) for margin in self._margins[i]], len(block))
        transform = self.plan.terms[i].transform
        return product if transform is None else product @ transform

    def encode(self, block: Block) -> GroupedRows:
        codes = []
        columns = []
        for group in self.plan.groups:
            its_codes, known = _known_codes(group, block)
            z = np.hstack([self._level_columns(i, block) for i in group.terms])
            codes.append(its_codes)
            columns.append(np.multiply(z, known[:, None], order="C"))
        return GroupedRows(layout=self, core=self.core.encode(block), codes=codes, columns=columns)

    def scatter_vector(self, beta: Array) -> Array:
        split = self.plan.core_size
        return np.concatenate([self.core.scatter_vector(beta[:split]), beta[split:]])

    def gather_vector(self, sums: Array) -> Array:
        split = self.core.size
        return np.concatenate([self.core.gather_vector(sums[:split]), sums[split:]])

    def scatter_matrix(self, matrix: Symmetric) -> MatrixSums:
        assert not isinstance(matrix, Dense)
        border = matrix.columns(np.arange(self.plan.core_size))[self.plan.core_size :]
        return MatrixSums(
            core=self.core.scatter_matrix(matrix),
            border=np.ascontiguousarray(self.core.scatter_vector(border.T).T),
            tail=matrix.on_pattern(self.pattern),
        )

    def gather_matrix(self, sums: MatrixSums) -> Arrow:
        pattern = self.pattern
        is_single = len(pattern.levels) == 1
        return Arrow(
            self.core.gather_matrix(sums.core).core,
            np.ascontiguousarray(self.core.gather_vector(sums.border.T).T),
            Blocks(sums.tail.reshape(pattern.pieces[0].shape))
            if is_single
            else Crossed(pattern, sums.tail),
        )


def _known_codes(group: Group, block: Block) -> tuple[Array, Array]:
    """The rows' levels, and which are known. The others stand at the first level."""
    codes = block[group.key].codes
    known = (codes >= 0) & (codes < group.levels)
    return (codes * known).astype(np.int32, copy=False), known


def _pairs(groups: list[Group], block: Block) -> tuple[Array, ...]:
    codes = [_known_codes(group, block)[0].astype(np.intp) for group in groups]
    return tuple(
        _distinct(codes[g] * groups[h].levels + codes[h])
        for g in range(len(groups))
        for h in range(g)
    )


def _merged(left: tuple[Array, ...], right: tuple[Array, ...]) -> tuple[Array, ...]:
    return tuple(
        _distinct(np.concatenate(both), "stable") for both in zip(left, right, strict=True)
    )


def _distinct(pairs: Array, algorithm: Literal["quicksort", "stable"] = "quicksort") -> Array:
    """As `np.unique`, whose hashing is several times slower than a sort."""
    pairs.sort(kind=algorithm)
    return pairs[np.diff(pairs, prepend=-1) > 0]
