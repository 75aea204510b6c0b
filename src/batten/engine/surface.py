"""The model matrix as [L S]: the local layout of the other terms, and a surface's stencils.

The surface's cross-products are then banded, and a row costs the same whatever its k.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TypeVar

import numpy as np

from batten.arrays import Array
from batten.data.rows import BLOCK_ROWS, Block, Rows
from batten.data.threads import in_parallel
from batten.engine import surface_kernels
from batten.engine.local import LocalLayout, LocalRows
from batten.engine.matrices import Arrow, Dense, Symmetric
from batten.engine.plan import Plan
from batten.engine.stencils import Nodes, Stencils, nodes_of
from batten.terms.term import Indicator, Term, Values

Result = TypeVar("Result")

_SUMS_A_ROW = 80  # beside the core, past which dense columns are quicker than local ones
_STRIP = 2**17  # entries of a table that are multiplied at once
_MOST_SUMS = 2**23  # for a block of rows: 67 MB


@dataclass(frozen=True)
class SurfaceSums:
    """A symmetric matrix in a `SurfaceLayout`."""

    rest: Array
    border: Array
    band: Array

    def __add__(self, other: "SurfaceSums") -> "SurfaceSums":
        return SurfaceSums(
            self.rest + other.rest, self.border + other.border, self.band + other.band
        )


@dataclass(frozen=True)
class SurfaceRows:
    layout: "SurfaceLayout"
    rest: LocalRows
    stencils: Stencils

    @property
    def _stencils(self) -> tuple[Array, ...]:
        return *self.stencils, self.layout.nodes.offsets

    @cached_property
    def runs(self) -> tuple[Array, Array, Array]:
        """All the columns as `LocalRows.runs`."""
        starts, values, owners = self.rest.runs
        corners, outer, inner, offsets = self._stencils
        own_starts = (corners[:, None] + (offsets + self.layout.rest.size)).astype(np.int32)
        return (
            np.hstack([starts, own_starts]),
            np.hstack([values, outer[:, :, None] * inner[:, None]]),
            np.append(owners, np.full(len(offsets), self.layout.term.predictor)),
        )

    def times(self, beta: Array) -> Array:
        split = self.layout.rest.size
        eta = self.rest.times(beta[:split])
        surface_kernels.times(*self._stencils, beta[split:], eta[self.layout.term.predictor])
        return eta

    def transposed_times(self, v: Array) -> Array:
        sums = np.zeros(self.layout.own_size)
        own = np.ascontiguousarray(v[self.layout.term.predictor])
        surface_kernels.transposed_times(*self._stencils, own, sums)
        return np.concatenate([self.rest.transposed_times(v), sums])

    def gram(self, weights: Array) -> SurfaceSums:
        layout = self.layout
        k = layout.term.predictor
        own = np.ascontiguousarray(weights[k])
        border = np.zeros((layout.own_size, layout.rest.size))
        surface_kernels.border_gram(*self._stencils, *self.rest.runs, own, border)
        band = layout.empty_band()
        surface_kernels.gram(*self._stencils, layout.pairs, own[k], band)
        return SurfaceSums(self.rest.gram(weights), border, band)

    def quadratic(self, matrix: SurfaceSums) -> Array:
        k = self.layout.term.predictor
        rest = self.rest.quadratic(matrix.rest)
        half = np.zeros(rest.shape)
        surface_kernels.border_quadratic(*self._stencils, *self.rest.runs, matrix.border, half[k])
        surface_kernels.quadratic(*self._stencils, self.layout.pairs, matrix.band, half[k, k])
        return rest + half + half.swapaxes(0, 1)


class SurfaceLayout:
    """Rows as `SurfaceRows`, for the surface that is term `index`. Each level has its own nodes."""

    def __init__(self, plan: Plan, index: int, nodes: Nodes, rest: LocalLayout) -> None:
        self.plan = plan
        self.term = plan.terms[index]
        self.nodes = nodes
        self.rest = rest
        self._levels = _levels(self.term)
        self._slots = plan.slots[index]
        self._others = np.delete(np.arange(plan.core_size), self._slots)
        self.own_size = self._levels * nodes.size + 3  # with room to read the last run whole
        self.size = rest.size + self.own_size
        self._lags, pairs = np.unique(
            abs(nodes.offsets[:, None] - nodes.offsets), return_inverse=True
        )
        self.pairs = pairs.reshape(len(nodes.offsets), -1)
        self.sums_size = self.own_size * (8 * len(self._lags) + rest.size)
        self.row_bytes = rest.row_bytes + 36 + 8 * len(nodes.offsets)
        worth_a_gram = min(4 * 8 * self.sums_size // self.row_bytes, 8 * BLOCK_ROWS)
        self.block_rows = max(rest.block_rows, min(worth_a_gram, 2**26 // self.row_bytes))

    def empty_band(self) -> Array:
        return np.zeros((self.own_size, len(self._lags), 8))

    def encode(self, block: Block) -> SurfaceRows:
        corners, outer, inner = self.nodes.stencils(block)
        for margin in self.term.margins[:-1]:
            column = block[margin.keys[0]]
            if isinstance(margin, Indicator):
                known = (column.codes >= 0) & (column.codes < margin.size)
                corners = corners + (column.codes * known).astype(np.int32) * self.nodes.size
                column = known
            outer = outer * column.reshape(-1, 1)
        return SurfaceRows(self, self.rest.encode(block), Stencils(corners, outer, inner))

    def _by_level(self, own: Array) -> Array:
        return own[:-3].reshape(self._levels, self.nodes.size, *own.shape[1:])

    def _to_nodes(self, selected: Array) -> Array:
        """T times coefficients of the term's selected columns."""
        whole = np.zeros((self.term.size, *selected.shape[1:]))
        whole[self.term.selection] = selected
        parts = [self.nodes.table @ level for level in np.split(whole, self._levels)]
        return np.concatenate([*parts, np.zeros((3, *selected.shape[1:]))])

    def _from_nodes(self, sums: Array) -> Array:
        parts = [self.nodes.table.T @ level for level in self._by_level(sums)]
        return np.concatenate(parts)[self.term.selection]

    def scatter_vector(self, beta: Array) -> Array:
        rest = self.rest.scatter_vector(beta[self._others])
        return np.concatenate([rest, self._to_nodes(beta[self._slots])])

    def gather_vector(self, sums: Array) -> Array:
        working = np.empty((self.plan.core_size, *sums.shape[1:]))
        working[self._others] = self.rest.gather_vector(sums[: self.rest.size])
        working[self._slots] = self._from_nodes(sums[self.rest.size :])
        return working

    def scatter_matrix(self, matrix: Symmetric) -> SurfaceSums:
        core = matrix.among(np.arange(self.plan.core_size))
        table = self.nodes.table
        band = self.empty_band()
        for level, (columns, slots) in zip(self._by_level(band), self._level_columns, strict=True):
            own = np.zeros((table.shape[1],) * 2)
            own[np.ix_(columns, columns)] = core[np.ix_(slots, slots)]
            _fill_band(level, self._lags, table, own)
        border = self.rest.scatter_vector(core[np.ix_(self._others, self._slots)])
        return SurfaceSums(
            rest=self.rest.scatter_matrix(Dense(core[np.ix_(self._others, self._others)])),
            border=self._to_nodes(border.T),
            band=band,
        )

    def gather_matrix(self, sums: SurfaceSums) -> Arrow:
        table = self.nodes.table
        core = np.zeros((self.plan.core_size,) * 2)
        for level, (columns, slots) in zip(
            self._by_level(sums.band), self._level_columns, strict=True
        ):
            half = _between(table, level, self._lags)
            core[np.ix_(slots, slots)] = (half + half.T)[np.ix_(columns, columns)]
        border = self.rest.gather_vector(self._from_nodes(sums.border).T)
        core[np.ix_(self._others, self._slots)] = border
        core[np.ix_(self._slots, self._others)] = border.T
        core[np.ix_(self._others, self._others)] = self.rest.gather_matrix(sums.rest).core
        return Arrow(core)

    @cached_property
    def _level_columns(self) -> list[tuple[Array, Array]]:
        """For each level, its selected columns of the table, and their working positions."""
        level, column = np.divmod(self.term.selection, self.term.margins[-1].size)
        return [(column[level == j], self._slots[level == j]) for j in range(self._levels)]


def _in_strips(task: Callable[[Array], Result], nodes: Array, table: Array) -> Iterator[Result]:
    """The task for each strip of these nodes; on every core, if there is enough to do."""
    strips = np.array_split(nodes, 1 + len(nodes) * table.shape[1] // _STRIP)
    return in_parallel(task, strips) if len(strips) > 2 else map(task, strips)


def _between(table: Array, band: Array, lags: Array) -> Array:
    """T'BT, from the nodes that some row reaches."""

    def share(nodes: Array) -> Array:
        product = np.zeros((len(nodes), table.shape[1]))
        surface_kernels.band_times(band, lags, nodes, table, product)
        return table[nodes].T @ product

    reached = np.flatnonzero(band.any(axis=(1, 2)))
    return reduce(np.add, _in_strips(share, reached, table))


def _fill_band(band: Array, lags: Array, table: Array, matrix: Array) -> None:
    """With the entries of T M T'."""

    def fill(nodes: Array) -> None:
        surface_kernels.band_of_product(table[nodes] @ matrix, nodes, table, lags, band)

    list(_in_strips(fill, np.arange(len(table)), table))


def _levels(term: Term) -> int:
    return term.size // term.margins[-1].size


def _is_scaled(term: Term) -> bool:
    """Whether the term is its last margin, times at most one factor and any numbers."""
    factors = [m for m in term.margins[:-1] if not (isinstance(m, Values) and m.size == 1)]
    return term.transform is None and [type(m) for m in factors] in ([], [Indicator])


def _without(plan: Plan, index: int) -> Plan:
    """The plan in which this term has no columns."""
    terms = list(plan.terms)
    none = np.arange(0)
    margin = Values((terms[index].margins[-1].keys[0],))
    terms[index] = Term("", (margin,), none, none, predictor=terms[index].predictor)
    return replace(plan, terms=tuple(terms), given_grouped=tuple(plan.grouped))


def core_layout(plan: Plan, rows: Rows, beside: int = 0) -> LocalLayout | SurfaceLayout:
    """With stencils for the largest surface that gains by them.

    Each local column also has a sum for the coefficients `beside` the core, so few rows afford few.
    """
    affordable = min(_SUMS_A_ROW * len(rows), _MOST_SUMS)
    options = {"most_local": affordable // beside} if beside else {}
    terms = {i: plan.terms[i] for i in plan.core if i not in plan.whitened}
    for i, term in sorted(terms.items(), key=lambda pair: -pair[1].size):
        nodes = nodes_of(term.margins[-1]) if term.margins and _is_scaled(term) else None
        if nodes is None or _levels(term) * nodes.size > len(rows):
            continue
        layout = SurfaceLayout(plan, i, nodes, LocalLayout(_without(plan, i), len(rows), **options))
        is_small = layout.sums_size + beside * layout.own_size <= _MOST_SUMS
        if is_small and rows.reduce(nodes.covers, min):
            return layout
    return LocalLayout(plan, len(rows), **options)
