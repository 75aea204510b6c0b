"""The model matrix as X = L T: L has a few non-zeros a row, and T is small.

A pass accumulates on L (16 products for each pair of splines, whatever their k), and its sums
are mapped to the model's coefficients afterwards.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from batten.arrays import Array
from batten.data.rows import BLOCK_ROWS, Block
from batten.engine import kernels
from batten.engine.dense import DenseRows, dense_rows
from batten.engine.matrices import Arrow, Symmetric
from batten.engine.plan import Plan
from batten.engine.runs import MarginRuns, ProductRuns, empty_runs, run_widths
from batten.terms.term import Indicator, Term, row_product

_MOST_BY_KERNEL = 24  # above this many dense columns, BLAS multiplies them among themselves
_MOST_LOCAL = 700  # a term's local columns, so that its cross-products stay in cache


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
        sums = _slots(self.layout.shape[:1])
        v = np.ascontiguousarray(v)
        kernels.transposed_times(self.starts, self.values, self.layout.owners, v, sums)
        return _added_up(sums)

    def gram(self, weights: Array) -> Array:
        slots = _slots(self.layout.shape)
        weights = np.ascontiguousarray(weights)
        kernels.gram(*self._pairs(), weights, slots)
        sums = _added_up(slots)
        if self.dense:
            d = len(self.dense.columns)
            sums[:d, :d] = self.dense.gram(weights)
        return sums

    def quadratic(self, matrix: Array) -> Array:
        count = self.layout.plan.predictors
        lower = np.zeros((count, count, len(self.starts)))
        kernels.quadratic(*self._pairs(), matrix, lower)
        if self.dense:
            d = len(self.dense.columns)
            lower += self.dense.quadratic(matrix[:d, :d])
        return lower + lower.swapaxes(0, 1)

    def _pairs(self) -> tuple[Any, ...]:
        of = self.layout
        return self.starts, self.values, of.widths, of.owners, of.skips


def _slots(shape: tuple[int, ...]) -> Array:
    """Zeros to accumulate into, with four aligned slots for each start while that fits in cache.

    Runs that overlap in memory stall the processor's store forwarding, which doubles the time.
    """
    size = 4 * math.prod(shape)
    if size > 2**19:
        return np.zeros((*shape, 1))
    memory = np.zeros(size + 4)
    start = -memory.ctypes.data // 8 % 4
    return memory[start : start + size].reshape(*shape, 4)


def _added_up(slots: Array) -> Array:
    sums = np.ascontiguousarray(slots[..., 0])
    for lane in range(1, slots.shape[-1]):
        sums[..., lane:] += slots[..., :-lane, lane]
    return sums


class LocalLayout:
    """Rows as `LocalRows`: the core's dense columns, then its local terms.

    A spline with many more B-splines than `most_local` is dense.
    """

    def __init__(self, plan: Plan, most_local: int = _MOST_LOCAL) -> None:
        self.plan = plan
        whitened = set(plan.whitened)
        products = {i: _product(plan.terms[i], most_local) for i in plan.core if i not in whitened}
        self._local = {i: product for i, product in products.items() if product}
        self._dense = [i for i in plan.core if i not in self._local]
        self._dense_margins = {
            i: [MarginRuns(margin, 0) for margin in plan.terms[i].margins] for i in self._dense
        }
        self._dense_size = len(plan.positions(self._dense))
        self._core = self._dense_size + sum(product.size for product in self._local.values())
        self.size = self._core + 3  # with room to read the last run whole
        self.shape = self.size, self.size
        self._lay_out_runs()
        self._map = self._local_to_working()
        self.row_bytes = 36 * max(len(self.widths), 1) + 8 * self._dense_size
        worth_a_gram = 4 * 8 * math.prod(self.shape) // self.row_bytes
        self.block_rows = max(
            min(BLOCK_ROWS, 2**24 // self.row_bytes), min(worth_a_gram, 2**19), 256
        )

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
        self.skips = np.where(np.arange(len(runs)) < skipped, len(runs), 0)
        begins = np.flatnonzero(np.diff(self.owners, prepend=-1)).tolist()
        ends = [*begins[1:], len(runs)]
        self.stretches = [(int(self.owners[b]), b, e) for b, e in zip(begins, ends, strict=False)]

    def _local_to_working(self) -> Any:
        """T: dense if it is small, else sparse."""
        algebra = _DENSE if self._core * self.plan.core_size <= 40_000 else _sparse_algebra()
        maps = [
            _term_map(self.plan.terms[i], product, algebra) for i, product in self._local.items()
        ]
        order = np.argsort(self.plan.positions([*self._dense, *self._local]))
        return algebra.block_diagonal([algebra.identity(self._dense_size), *maps])[:, order]

    def _columns(self, i: int, block: Block) -> Array:
        factors = [margin.columns(block) for margin in self._dense_margins[i]]
        return self.plan.terms[i].finished(row_product(factors, len(block)))

    def encode(self, block: Block) -> LocalRows:
        starts, values = empty_runs(len(block), len(self.widths))
        dense = dense_rows(self.plan, self._dense, block, self._columns)
        run = 0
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
        return np.concatenate([self._map @ beta, np.zeros((3, *beta.shape[1:]))])

    def gather_vector(self, sums: Array) -> Array:
        return self._map.T @ sums[: self._core]

    def scatter_matrix(self, matrix: Symmetric) -> Array:
        """The lower triangle with its diagonal halved, so that x'Mx is twice what it gives."""
        core = matrix.among(np.arange(self.plan.core_size))
        return np.pad(_halved(self._map @ (self._map @ core).T), (0, 3))

    def gather_matrix(self, sums: Array) -> Arrow:
        back = self._map.T
        return Arrow(back @ (back @ _mirrored(sums[: self._core, : self._core])).T)


def _halved(matrices: Array) -> Array:
    return np.tril(matrices) - matrices * (np.eye(matrices.shape[-1]) / 2)


def _mirrored(matrices: Array) -> Array:
    return np.tril(matrices) + np.tril(matrices, -1).swapaxes(-1, -2)


def _product(term: Term, most_local: int) -> ProductRuns | None:
    """The term on local bases, or None where no margin has one."""
    margins = [
        MarginRuns(margin, min(max(200, 8 * margin.size), max(most_local, margin.size + 4)))
        for margin in term.margins
    ]
    while math.prod(m.size for m in margins) > max(_MOST_LOCAL, 3 * term.size):
        j = int(np.argmax([m.size / m.margin.size for m in margins]))
        margins[j] = MarginRuns(term.margins[j], 0)
    local = (m.matrix is not None or isinstance(m.margin, Indicator) for m in margins)
    return ProductRuns(margins) if any(local) else None


class _Algebra(NamedTuple):
    identity: Callable[..., Any]
    kron: Callable[..., Any]
    block_diagonal: Callable[..., Any]


_DENSE = _Algebra(np.identity, np.kron, lambda blocks: block_diag(*blocks))


def _sparse_algebra() -> _Algebra:
    from scipy import sparse

    functions = sparse.identity, sparse.kron, sparse.block_diag
    return _Algebra(*(functools.partial(function, format="csc") for function in functions))


def _term_map(term: Term, product: ProductRuns, algebra: _Algebra) -> Any:
    """The matrix from a term's local columns to its working ones."""
    factors = [algebra.identity(m.size) if m.matrix is None else m.matrix for m in product.margins]
    matrix = functools.reduce(algebra.kron, factors)
    if term.transform is not None:
        levels = algebra.identity(matrix.shape[1] // len(term.transform))
        matrix = matrix @ algebra.kron(levels, term.transform)
    return matrix if len(term.selection) == term.size else matrix[:, term.selection]
