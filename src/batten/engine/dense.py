"""The model matrix held densely, a block at a time.

It serves small problems, which need no Numba, and those of many small terms, where BLAS is quicker.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from batten.arrays import Array
from batten.data.rows import Block
from batten.engine.matrices import Arrow, Symmetric
from batten.engine.plan import Plan

_PANEL = 96  # columns: wide enough for BLAS, and narrow enough to skip most of a triangle


@dataclass(frozen=True)
class DenseRows:
    """X', (p, n); `spans[k]` are the columns of linear predictor k."""

    columns: Array
    spans: Sequence[slice]

    def times(self, beta: Array) -> Array:
        return np.array([beta[span] @ self.columns[span] for span in self.spans])

    def transposed_times(self, v: Array) -> Array:
        return np.concatenate([self.columns[s] @ row for s, row in zip(self.spans, v, strict=True)])

    def gram(self, weights: Array) -> Array:
        product = np.empty((len(self.columns),) * 2)
        for k, rows in enumerate(self.spans):
            part = self.columns[rows]
            if weights[k, k].min(initial=0) >= 0:
                rooted = part * np.sqrt(weights[k, k])
                product[rows, rows] = rooted @ rooted.T
            else:
                product[rows, rows] = (part * weights[k, k]) @ part.T
            for j, others in enumerate(self.spans[:k]):
                product[rows, others] = (part * weights[k, j]) @ self.columns[others].T
                product[others, rows] = product[rows, others].T
        return product

    def quadratic(self, matrix: Array) -> Array:
        x = self.columns
        forms = np.zeros((len(self.spans), len(self.spans), x.shape[1]))
        for k, span in enumerate(self.spans):
            for start in range(span.start, span.stop, _PANEL):
                stop = min(start + _PANEL, span.stop)
                lower = matrix[start:stop, span.start : stop].copy()
                lower[:, : start - span.start] *= 2
                forms[k, k] += np.einsum("ij,ij->j", lower @ x[span.start : stop], x[start:stop])
            for j, other in enumerate(self.spans[:k]):
                product = matrix[span, other] @ x[other]
                forms[k, j] = forms[j, k] = np.einsum("ij,ij->j", product, x[span])
        return forms


def gram_cost(columns: int) -> float:
    """Roughly the nanoseconds that a row of X'WX takes: BLAS, and making the columns."""
    return columns * (columns / 44 + 3.5)


def dense_rows(
    plan: Plan, terms: Sequence[int], block: Block, columns_of: Callable[[int, Block], Array]
) -> DenseRows:
    """The working columns of these terms, which are in working order and include the whitened."""
    sizes = [0] * plan.predictors
    columns = np.empty((sum(len(plan.terms[i].selection) for i in terms), len(block)))
    row = 0
    for i in terms:
        term = plan.terms[i]
        columns[row : row + len(term.selection)] = columns_of(i, block).T
        row += len(term.selection)
        sizes[term.predictor] += len(term.selection)
    spans = [slice(*ends) for ends in pairwise([0, *np.cumsum(sizes).tolist()])]
    for span, whitening in zip(spans, plan.whitening, strict=True):
        leading = columns[span][: len(whitening.matrix)]
        leading[:] = whitening.matrix.T @ leading
    return DenseRows(columns, spans)


class DenseLayout:
    """Rows as `DenseRows`, whose coordinates are the working ones already."""

    def __init__(self, plan: Plan, columns: Callable[[int, Block], Array] | None = None) -> None:
        self.plan = plan
        self.row_bytes = 8 * plan.size
        self.block_rows = int(np.clip(2**20 // max(plan.size, 1), 2048, 32_768))
        self._columns = columns or self._own_columns

    def _own_columns(self, i: int, block: Block) -> Array:
        return self.plan.terms[i](block)

    def encode(self, block: Block) -> DenseRows:
        return dense_rows(self.plan, self.plan.core, block, self._columns)

    def scatter_vector(self, beta: Array) -> Array:
        return beta

    def gather_vector(self, sums: Array) -> Array:
        return sums

    def scatter_matrix(self, matrix: Symmetric) -> Array:
        return matrix.among(np.arange(self.plan.size))

    def gather_matrix(self, sums: Array) -> Arrow:
        return Arrow(sums)
