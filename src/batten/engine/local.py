"""The model matrix as X = L T: L has a few non-zeros a row, and T is small.

A pass accumulates on L (16 products for each pair of splines, whatever their k), and its sums
are mapped to the model's coefficients afterwards.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.rows import BLOCK_ROWS, Block
from batten.engine import kernels
from batten.engine.dense import DenseRows, dense_rows, gram_cost
from batten.engine.matrices import Arrow, Symmetric
from batten.engine.plan import Plan
from batten.engine.runs import MarginRuns, ProductRuns, TermColumns, empty_runs, run_widths
from batten.terms.term import Expansion, Indicator, Term

_MOST_BY_KERNEL = 24  # above this many dense columns, BLAS multiplies them among themselves
_MOST_IN_A_PRODUCT = 700  # local columns of a tensor product
_MOST_LOCAL = 4000  # local columns in all, whose cross-products then take 130 MB
_MOST_TILED = 250  # local columns, whose tiles then take 1 MB
_CACHED_SIZE = 1300  # local columns, at which missing the cache doubles the time for a pair of runs
_LONG_BLOCK = 100_000  # rows, about the most that share one matrix of sums


@dataclass(frozen=True)
class LocalRows:
    """A block of L, with the products of `DenseRows`. The first columns are the `dense` ones."""

    layout: "LocalLayout"
    starts: Array
    values: Array
    dense: DenseRows | None  # where BLAS handles them

    @property
    def runs(self) -> tuple[Array, Array, Array]:
        """The starts, values and owners of `kernels`."""
        return self.starts, self.values, self.layout.owners

    def times(self, beta: Array) -> Array:
        eta = np.zeros((self.layout.plan.predictors, len(self.starts)))
        for owner, begin, end in self.layout.stretches:
            kernels.times(self.starts, self.values, begin, end, beta, eta[owner])
        return eta

    def transposed_times(self, v: Array) -> Array:
        quads = _quads(self.layout.size)
        v = np.ascontiguousarray(v)
        kernels.transposed_times(self.starts, self.values, self.layout.owners, v, quads)
        sums = quads[:, 0].copy()
        for lane in range(1, 4):
            sums[lane:] += quads[:-lane, lane]
        return sums

    def gram(self, weights: Array) -> Array:
        """B, for which B + B' = L'WL.

        While they fit in cache, each pair of starts has an aligned tile, which saves up to a third.
        """
        size = self.layout.size
        sums = np.zeros((size, size))
        weights = np.ascontiguousarray(weights)
        columns = np.arange(size)
        if size <= _MOST_TILED:
            corners = 2 * columns * (columns + 7)  # start c meets columns 0 to c + 3
            tiles = _quads(corners[-3] // 4)
            kernels.gram(*self._pairs(), weights, corners, 4, tiles)
            kernels.add_tiles(tiles, corners, sums)
        else:
            kernels.gram(*self._pairs(), weights, columns, size, sums)
        if self.dense:
            d = len(self.dense.columns)
            sums[:d, :d] = self.dense.gram(weights) / 2
        return sums

    def quadratic(self, matrix: Array) -> Array:
        count = self.layout.plan.predictors
        lower = np.zeros((count, count, len(self.starts)))
        kernels.quadratic(*self._pairs(), matrix, lower)
        if self.dense:
            d = len(self.dense.columns)
            lower += self.dense.quadratic(matrix[:d, :d]) / 2
        return lower + lower.swapaxes(0, 1)

    def _pairs(self) -> tuple[Any, ...]:
        of = self.layout
        return self.starts, self.values, of.widths, of.owners, of.skips


def _quads(count: int) -> Array:
    """Aligned zeros, (count, 4). Sums into runs that overlap in memory take twice as long."""
    memory = np.zeros(4 * count + 4)
    start = -memory.ctypes.data // 8 % 4
    return memory[start : start + 4 * count].reshape(count, 4)


class LocalLayout:
    """Rows as `LocalRows`: the core's dense columns, then its local terms.

    A spline with many B-splines is dense if they are more than `most_local`, or than the `rows`
    repay. An intercept that would be the only dense column is the sum of a term's B-splines.
    """

    def __init__(self, plan: Plan, rows: int, most_local: int = _MOST_LOCAL) -> None:
        self.plan = plan
        self._local = _local_terms(plan, rows, most_local)
        self._dense = [i for i in plan.core if i not in self._local]
        self._host = _host_of_intercept(plan, self._local)
        if self._host is not None:
            self._dense = []
        self._columns = TermColumns({i: plan.terms[i] for i in self._dense})
        self._dense_slots = plan.positions(self._dense)
        self._dense_size = len(self._dense_slots)
        self._core = self._dense_size + sum(product.size for product in self._local.values())
        self.size = _unaliased(self._core + 3)  # with room to read the last run whole
        self._lay_out_runs()
        self.row_bytes = 36 * max(len(self.widths), 1) + 8 * self._dense_size
        worth_a_gram = 16 * self.size**2 // self.row_bytes
        self.block_rows = max(
            min(BLOCK_ROWS, 2**24 // self.row_bytes), min(worth_a_gram, 2**19), 256
        )

    def gram_cost(self, rows: int) -> float:
        """Roughly the nanoseconds that a row of X'WX takes, as `dense.gram_cost`."""
        runs = sum(len(product.widths) for product in self._local.values())
        return _cost(self._dense_size, self._core - self._dense_size, runs, rows)

    def _lay_out_runs(self) -> None:
        terms = self.plan.terms
        runs = []
        for k in range(self.plan.predictors):
            size = sum(len(terms[i].selection) for i in self._dense if terms[i].predictor == k)
            runs += [(k, width) for width in run_widths(size)]
        self._by_blas = self._dense_size > _MOST_BY_KERNEL
        skipped = len(runs) if self._by_blas else 0
        for i, product in self._local.items():
            runs += [(terms[i].predictor, width) for width in product.widths]
        self.owners, self.widths = np.array(runs, dtype=np.intp).reshape(-1, 2).T.copy()
        self.skips = (np.arange(len(runs)) < skipped).astype(np.intp)
        begins = np.flatnonzero(np.diff(self.owners, prepend=-1)).tolist()
        ends = [*begins[1:], len(runs)]
        self.stretches = [(int(self.owners[b]), b, e) for b, e in zip(begins, ends, strict=False)]

    def encode(self, block: Block) -> LocalRows:
        starts, values = empty_runs(len(block), len(self.widths))
        dense = None
        run = 0
        if self._dense:
            dense = dense_rows(self.plan, self._dense, block, self._columns)
            for span in dense.spans:
                kernels.put_columns(starts, values, run, span.start, dense.columns[span].T)
                run += len(run_widths(span.stop - span.start))
        base = self._dense_size
        for product in self._local.values():
            product.put(starts, values, run, base, block)
            run = run + len(product.widths)
            base = base + product.size
        return LocalRows(
            layout=self,
            starts=starts,
            values=values,
            dense=dense if self._by_blas else None,
        )

    def scatter_vector(self, beta: Array) -> Array:
        """T beta, for a vector or for each column of a matrix."""
        columns = beta if beta.ndim > 1 else beta[:, None]
        parts = [columns[self._dense_slots]]
        for i, product in self._local.items():
            parts.append(
                product.to_local(_unfinished(self.plan.terms[i], columns[self.plan.slots[i]]))
            )
            if i == self._host:
                parts[-1] += self.plan.whitening[0].matrix * columns[0]
        parts.append(np.zeros((self.size - self._core, columns.shape[1])))
        return np.concatenate(parts).reshape(self.size, *beta.shape[1:])

    def gather_vector(self, sums: Array) -> Array:
        """T' sums, for a vector or for each column of a matrix."""
        columns = sums if sums.ndim > 1 else sums[:, None]
        working = np.empty((self.plan.core_size, columns.shape[1]))
        base = self._dense_size
        working[self._dense_slots] = columns[:base]
        for i, product in self._local.items():
            own = columns[base : (base := base + product.size)]
            working[self.plan.slots[i]] = self.plan.terms[i].finished(product.from_local(own).T).T
            if i == self._host:
                working[:1] = self.plan.whitening[0].matrix * own.sum(axis=0)
        return working.reshape(len(working), *sums.shape[1:])

    def scatter_matrix(self, matrix: Symmetric) -> Array:
        core = matrix.among(np.arange(self.plan.core_size))
        return np.ascontiguousarray(self.scatter_vector(self.scatter_vector(core).T))

    def gather_matrix(self, sums: Array) -> Arrow:
        half = self.gather_vector(self.gather_vector(sums).T)
        return Arrow(half + half.T)


def _unfinished(term: Term, beta: Array) -> Array:
    """Coefficients, (selected, m), for the product of the margins: `Term.finished` transposed."""
    whole = np.zeros((term.size, beta.shape[1]))
    whole[term.selection] = beta
    if term.transform is None:
        return whole
    return term.transform @ whole.reshape(-1, term.transform.shape[1], beta.shape[1])


def _host_of_intercept(plan: Plan, local: dict[int, ProductRuns]) -> int | None:
    """A term whose local columns sum to one, if the intercept is all that is not local.

    With four smooths, a run of its own would be a fifth of a pass.
    """
    others = [i for i in plan.core if i not in local]
    if plan.predictors > 1 or others != plan.whitened or len(plan.positions(others)) != 1:
        return None
    hosts = (i for i, product in local.items() if all(m.sums_to_one for m in product.margins))
    return next(hosts, None) if all(plan.terms[i].is_intercept for i in others) else None


def _unaliased(size: int) -> int:
    """The next size at which nearby rows of a matrix do not lie a multiple of 4 kB apart.

    Those share their places in the cache, and 512 columns take five times as long as 520.
    """
    while size > _MOST_TILED and any((rows * size + 7) % 512 < 15 for rows in range(1, 5)):
        size += 1
    return size


def _cost(dense: int, local: int, local_runs: int, rows: int) -> float:
    """Roughly the nanoseconds for a row of X'WX, given the numbers of dense and local columns.

    They go on its pairs of runs, its runs, and a share of clearing and mapping the sums.
    """
    size = dense + local
    runs = local_runs + math.ceil(dense / 4)
    pairs = runs**2 / 2
    cost = 12 * runs + 3 * size**2 / min(rows, _LONG_BLOCK)
    if dense > _MOST_BY_KERNEL:
        pairs -= (runs - local_runs) ** 2 / 2
        cost += gram_cost(dense)
    return cost + 3.5 * (1 + (size / _CACHED_SIZE) ** 2) * pairs


def _local_terms(plan: Plan, rows: int, most_local: int) -> dict[int, ProductRuns]:
    """The terms on local bases. As many of the most inflated are given up as saves most time."""
    whitened = set(plan.whitened)
    terms = {i: plan.terms[i] for i in plan.core if i not in whitened}
    products = {i: _product(term, rows, most_local) for i, term in terms.items()}

    def extent(i: int, product: ProductRuns | None) -> Array:
        """The term's dense columns, local columns and local runs."""
        return np.array(
            (0, product.size, len(product.widths)) if product else (terms[i].size, 0, 0)
        )

    totals = [sum(map(extent, terms, products.values()), np.array([len(whitened), 0, 0]))]
    if totals[0][1] > 2 * _MOST_TILED:
        order = sorted(terms, key=lambda i: terms[i].size / extent(i, products[i])[:2].sum())
        smaller = [(i, _product(terms[i], rows, 0)) for i in order]
        for i, product in smaller:
            totals.append(totals[-1] - extent(i, products[i]) + extent(i, product))
        most = max(_MOST_LOCAL, totals[-1][1])
        costs = [_cost(d, size, runs, rows) if size <= most else np.inf for d, size, runs in totals]
        products |= smaller[: int(np.argmin(costs))]
    return {i: product for i, product in products.items() if product}


def _product(term: Term, rows: int, most_local: int) -> ProductRuns | None:
    """The term on local bases, or None where no margin has one."""
    usual = max(200, math.isqrt(rows) // 2)
    margins = [
        MarginRuns(margin, min(max(usual, 8 * margin.size), max(most_local, margin.size + 4)))
        for margin in term.margins
    ]
    is_tensor = sum(isinstance(margin, Expansion) for margin in term.margins) > 1
    most = max(_MOST_IN_A_PRODUCT, 3 * term.size)
    while is_tensor and math.prod(m.size for m in margins) > most:
        j = int(np.argmax([m.size / m.margin.size for m in margins]))
        margins[j] = MarginRuns(term.margins[j], 0)
    local = (m.matrix is not None or isinstance(m.margin, Indicator) for m in margins)
    return ProductRuns(margins) if any(local) else None
