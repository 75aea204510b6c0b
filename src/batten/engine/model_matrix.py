"""A plan on some rows: the products that every solver and prediction is built from."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from batten.arrays import Array
from batten.data.rows import Batches, Block, Rows, add_each
from batten.engine.dense import DenseLayout, gram_cost
from batten.engine.layout import EncodedRows, Layout
from batten.engine.matrices import Arrow, Symmetric
from batten.engine.plan import Plan, unwhitened_plan
from batten.frame.frame import WEIGHT, offset_of
from batten.terms.term import Margin, Values, plain_term

Sums = TypeVar("Sums", bound=tuple[Any, ...])

_MOST_DENSE_WORK = 2e7  # rows * (columns + 20)^2, past which the kernels are worth loading
_LEAST_TIMED = 10_000  # rows, below which the calls of a pass cost as much as its sums
_ETA = "(eta)"
_MOST_KEPT_BYTES = 2**25
_MOST_KEPT_DEAR_BYTES = 2**28  # dense columns and surfaces cost more to make again


class Batch(NamedTuple):
    """A block of rows, and its part of the model matrix in the layout's own coordinates."""

    block: Block
    x: EncodedRows

    def eta(self, local_beta: Array) -> Array:
        """The linear predictors with their offsets, (K, n)."""
        eta = self.x.times(local_beta)
        if not isinstance(offset := offset_of(self.block), float):
            eta += offset
        return eta


def choose_layout(plan: Plan, rows: Rows) -> Layout:
    """The quicker layout for these rows. All give the same sums, up to rounding.

    Loading the kernels takes a third of a second, which a small fit does not wait for.
    """
    if plan.grouped:
        from batten.engine.grouped import GroupedLayout

        return GroupedLayout(plan, rows)
    if len(rows) * (plan.size + 20) ** 2 <= _MOST_DENSE_WORK or len(rows) <= 200:
        return DenseLayout(plan)
    if all(isinstance(margin, Values) for term in plan.terms for margin in term.margins):
        return DenseLayout(plan)
    from batten.engine.local import LocalLayout
    from batten.engine.runs import TermColumns
    from batten.engine.surface import core_layout

    layout = core_layout(plan, rows)
    if isinstance(layout, LocalLayout) and gram_cost(plan.size) < layout.gram_cost(len(rows)):
        return DenseLayout(plan, TermColumns(dict(enumerate(plan.terms))))
    return layout


def _encode(layout: Layout, block: Block) -> Batch:
    return Batch(block, layout.encode(block))


class ModelMatrix:
    """X for a plan and rows. It is encoded a block at a time, and held only if it is small."""

    def __init__(
        self, plan: Plan, rows: Rows, reused: bool = False, layout: Layout | None = None
    ) -> None:
        self.plan = plan
        self.rows = rows
        self.layout = layout or choose_layout(plan, rows)
        self._last_eta: tuple[Array, Array] | None = None
        self.batches: Batches[Batch] = rows.batches(
            partial(_encode, self.layout), self.layout.block_rows
        )
        has_surface = any(len(margin.keys) > 1 for term in plan.terms for margin in term.margins)
        is_dear = has_surface or isinstance(self.layout, DenseLayout)
        most = _MOST_KEPT_DEAR_BYTES if is_dear else _MOST_KEPT_BYTES
        self._is_kept = reused and len(rows) * self.layout.row_bytes <= most
        if self._is_kept:
            self.batches = self.batches.kept()

    @property
    def passes_a_gram(self) -> int:
        """Roughly how many passes without X'WX cost half as much as one with it."""
        if len(self.rows) < _LEAST_TIMED:
            return 0
        return self.layout.row_bytes // (400 if self._is_kept else 1500)

    def sums(self, task: Callable[[Batch], Sums]) -> Any:
        """One pass, adding up each of the task's results."""
        return self.batches.reduce(task, add_each)

    def by_row(self, task: Callable[[Batch], Array]) -> Array:
        """One pass, joining the task's results along their last axis."""
        parts = list(self.batches.map(task))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def prior_gram(self) -> Arrow:
        """X'WX with the prior weights."""
        sums = self.batches.reduce(lambda batch: batch.x.gram(batch.block[WEIGHT][None, None]))
        return self.layout.gather_matrix(sums)

    def plain_gram(self) -> Arrow:
        """X'X, within each linear predictor."""
        identity = np.eye(self.plan.predictors)[:, :, None]
        sums = self.batches.reduce(lambda b: b.x.gram(identity * np.ones(len(b.block))))
        return self.layout.gather_matrix(sums)

    def eta(self, beta: Array) -> Array:
        """The linear predictors with their offsets, (K, n)."""
        local = self.layout.scatter_vector(beta)
        return self.by_row(lambda batch: batch.eta(local))

    def kept_eta(self, beta: Array) -> Array:
        """`eta`, which is not worked out again for the same coefficients."""
        if self._last_eta is None or not np.array_equal(self._last_eta[0], beta):
            self._last_eta = beta.copy(), self.eta(beta)
        return self._last_eta[1]

    def sums_at(self, beta: Array, task: Callable[[Block, Array], Sums]) -> Any:
        """`sums`, for a task that needs only the rows and their linear predictors."""
        if self.rows.streamed:
            local = self.layout.scatter_vector(beta)
            return self.sums(lambda batch: task(batch.block, batch.eta(local)))
        rows = Rows(self.rows.block.with_columns({_ETA: self.kept_eta(beta).T}))
        return rows.batches(lambda block: task(block, block[_ETA].T)).reduce(tuple, add_each)

    def quadratic(self, matrix: Symmetric) -> Array:
        """x_k' M x_l for each row and pair of linear predictors, (K, K, n)."""
        local = self.layout.scatter_matrix(matrix)
        return self.by_row(lambda batch: batch.x.quadratic(local))


class HeldMatrix:
    """X for solvers that keep a value for every row, and so can keep its encoding too."""

    def __init__(self, plan: Plan, block: Block) -> None:
        self._layout = choose_layout(plan, Rows(block))
        self._x = self._layout.encode(block)

    def times(self, beta: Array) -> Array:
        return self._x.times(self._layout.scatter_vector(beta))[0]

    def transposed_times(self, v: Array) -> Array:
        return self._layout.gather_vector(self._x.transposed_times(v[None]))

    def gram(self, weights: Array) -> Array:
        return self._layout.gather_matrix(self._x.gram(weights[None, None])).core


def column_means(rows: Rows, margins: Sequence[Margin]) -> Array:
    """The mean over the rows of each column of a product of margins."""
    matrix = ModelMatrix(unwhitened_plan([plain_term(margins)]), rows)
    sums = matrix.batches.reduce(lambda b: b.x.transposed_times(np.ones((1, len(b.block)))))
    return matrix.layout.gather_vector(sums) / len(rows)
