"""The order in which random effects are eliminated, and the pattern of the factor that it gives.

The levels are the nodes of a graph, joined where they share a row. Each round eliminates levels
that are not neighbours: first the largest group, then those of least degree (Liu 1985). Nested
factors vanish so with no fill. What stays of crossed ones is nearly full, and is the dense end.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from batten.arrays import Array
from batten.engine.pattern import Pattern
from batten.limits import within_limit

_FULL = 0.15  # the share of its entries past which a column is quicker in BLAS
_SMALL_END = 64  # coefficients, for which another round costs more than it saves
_GOLDEN = 0.6180339887498949  # its multiples break ties without favouring neighbours


@dataclass(frozen=True, kw_only=True)
class Ordering:
    """Coefficient i is eliminated as number `ranks[i]`. The rest is as in `sparse_kernels`.

    A factor is held as one vector: the pivots, the sparse columns, and the dense end by rows.
    """

    ranks: Array
    starts: Array
    splits: Array
    rows: Array

    @property
    def sparse_size(self) -> int:
        return len(self.splits)

    @property
    def end_size(self) -> int:
        return len(self.ranks) - self.sparse_size

    @property
    def by_column(self) -> tuple[Array, Array, Array]:
        return self.starts, self.splits, self.rows

    @cached_property
    def _columns(self) -> Array:
        return np.repeat(np.arange(self.sparse_size), np.diff(self.starts))

    @cached_property
    def by_row(self) -> tuple[Array, Array, Array]:
        places = np.flatnonzero(self.rows < self.sparse_size)
        places = places[np.argsort(self.rows[places], kind="stable")]
        row_starts = self.rows[places].searchsorted(np.arange(self.sparse_size + 1))
        return row_starts, places, self._columns[places]

    @cached_property
    def full_border(self) -> tuple[Array, Array] | None:
        """If the columns fill the rows of the dense end: those values, and their flat places."""
        counts = (self.starts[1:] - self.splits).astype(float)
        if counts @ counts <= self.sparse_size * (_FULL * self.end_size) ** 2:
            return None
        chosen = np.flatnonzero(self.rows >= self.sparse_size)
        return chosen, self._columns[chosen] * self.end_size + self.rows[chosen] - self.sparse_size

    def zeros(self) -> Array:
        """With a spare row after the end."""
        return np.zeros(self.sparse_size + len(self.rows) + self.end_size * (self.end_size + 1))

    def parts(self, held: Array) -> tuple[Array, Array, Array]:
        """The diagonal and the values of the sparse columns, and the end's upper triangle."""
        first = self.sparse_size
        last = first + len(self.rows)
        end = held[last : last + self.end_size**2].reshape(self.end_size, self.end_size)
        return held[:first], held[first:last], end

    def places(self, rows: Array, columns: Array) -> Array:
        """Where a factor holds these entries; -1 for one that is outside its pattern."""
        size = len(self.ranks)
        first = self.sparse_size
        both = self.ranks[rows], self.ranks[columns]
        low = np.minimum(*both)
        high = np.maximum(*both)
        in_end = first + len(self.rows) + (low - first) * self.end_size + high - first
        places = np.where(low < first, low, in_end)
        below = np.flatnonzero((low < first) & (low < high))
        keys = np.append(self._columns * size + self.rows, size**2)
        wanted = low[below] * size + high[below]
        rising = wanted.argsort()  # which keeps the search in cache
        found = np.empty_like(wanted)
        found[rising] = keys.searchsorted(wanted[rising])
        places[below] = np.where(keys[found] == wanted, first + found, -1)
        return places


def ordering_of(pattern: Pattern) -> Ordering:
    widths = np.repeat(pattern.widths, pattern.levels)
    graph = _graph(pattern)
    left = np.arange(len(widths))
    largest = np.argmax(np.diff(pattern.starts))
    chosen = np.repeat(np.arange(len(pattern.levels)) == largest, pattern.levels)
    eliminated = []
    neighbours = []
    while chosen.any():
        links = graph[chosen][:, ~chosen]
        eliminated.append(left[chosen])
        left = left[~chosen]
        parts = links.data, left[links.indices], links.indptr
        neighbours.append(sparse.csr_array(parts, shape=(links.shape[0], len(widths))))
        graph = graph[~chosen][:, ~chosen] + links.T.tocsr() @ links
        chosen = _least_connected(graph, widths[left])
    within_limit("random coefficients that stay crossed", widths[left].sum())
    order = np.concatenate([*eliminated, left])
    return _by_coefficient(sparse.vstack(neighbours, format="csr")[:, order], order, widths)


def _graph(pattern: Pattern) -> sparse.csr_array:
    """Each level is its own neighbour too."""
    firsts = np.append(0, np.cumsum(pattern.levels))
    ends = [
        np.divmod(pairs, pattern.levels[h]) + firsts[[g, h], None]
        for g, h, pairs, _, _ in pattern.pieces
    ]
    rows, columns = np.hstack(ends)
    lower = sparse.csr_array((np.ones(len(rows), dtype=bool), (rows, columns)))
    return lower + lower.T


def _least_connected(graph: sparse.csr_array, widths: Array) -> Array:
    """The levels that have a low degree, and a lower one than any neighbour."""
    count = len(widths)
    degrees = np.diff(graph.indptr)
    if widths.sum() <= _SMALL_END or degrees.min() > _FULL * count:
        return np.zeros(count, dtype=bool)
    scores = degrees + np.arange(count) * _GOLDEN % 1
    is_least = scores <= np.minimum.reduceat(scores[graph.indices], graph.indptr[:-1])
    return is_least & (degrees <= min(2 * degrees.min() + 2, _FULL * count))


def _by_coefficient(neighbours: sparse.csr_array, order: Array, widths: Array) -> Ordering:
    """From the later `neighbours` of each eliminated level, with levels in their `order`."""
    count = neighbours.shape[0]
    ranked = widths[order]
    size = int(widths.sum())
    owners = np.repeat(np.arange(len(order)), ranked)
    members = sparse.csr_array((np.ones(size, dtype=bool), (owners, np.arange(size))))
    by_level = (neighbours + sparse.eye_array(*neighbours.shape, dtype=bool)) @ members
    by_level.sort_indices()
    first = int(ranked[:count].sum())
    whole = by_level[owners[:first]]
    columns = np.repeat(np.arange(first), np.diff(whole.indptr))
    below = whole.indices > columns
    rows = whole.indices[below]
    columns = columns[below]
    starts = columns.searchsorted(np.arange(first + 1))
    level_ranks = np.empty(len(order), dtype=np.intp)
    level_ranks[order] = ranked.cumsum() - ranked
    return Ordering(
        ranks=np.repeat(level_ranks - (widths.cumsum() - widths), widths) + np.arange(size),
        starts=starts,
        splits=starts[:-1] + np.bincount(columns[rows < first], minlength=first),
        rows=rows.astype(np.uint32),
    )
