"""A pass that sums the residuals of a fit in a grid of cells, for `fitting.spectrum`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from batten.arrays import Array
from batten.bases.spline import Spline
from batten.data.rows import Block
from batten.engine.dense import DenseLayout
from batten.engine.model_matrix import ModelMatrix
from batten.families import Family
from batten.frame.frame import RESPONSE, WEIGHT

_MOST_BY_NUMPY = 12_000  # rows, past which the kernels are worth loading for the cells alone


@dataclass(frozen=True)
class Ruler:
    """One direction of a grid: a number's intervals between `breaks`, or a factor's levels.

    A number is first moved into the period of its `cycle`, if it has one.
    """

    key: str
    size: int
    breaks: Array | None = None
    cycle: Spline | None = None

    @classmethod
    def through(cls, key: str, values: Array, most: int, cycle: Spline | None = None) -> "Ruler":
        """At most `most` intervals, which hold equally many of the sorted distinct `values`."""
        if cycle:
            values = np.unique(cycle.wrapped(values[:: 1 + len(values) // 20_000]))
        size = min(len(values), most)
        firsts = np.arange(1, size) * len(values) // size
        between = (values[firsts - 1] + values[firsts]) / 2
        return cls(key, size, np.concatenate([values[:1], between, values[-1:]]), cycle)

    def __call__(self, block: Block, compiled: bool) -> Array:
        if self.breaks is None:
            return block[self.key].codes
        x = self.cycle.wrapped(block[self.key]) if self.cycle else block[self.key]
        if not compiled or self.size == 1:
            return self.breaks[1:-1].searchsorted(x, side="right")
        return self._search(x)

    @cached_property
    def _search(self) -> Callable[[Array], Array]:
        from batten.engine.runs import CellSearch

        assert self.breaks is not None
        return CellSearch(self.breaks[1:-1])


@dataclass(frozen=True)
class Grid:
    """Cells `along` some variables, in each cell `across` others.

    The score is that of one linear `predictor`, times the variables that multiply the term.
    """

    along: tuple[Ruler, ...]
    across: tuple[Ruler, ...] = ()
    multipliers: tuple[str, ...] = ()
    predictor: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return math.prod(ruler.size for ruler in self.across), *(r.size for r in self.along)

    def sums(
        self, block: Block, score: Array, information: Array, compiled: bool = False
    ) -> "CellSums":
        """By the kernels if the rows are many, or their model matrix is `compiled` anyway."""
        compiled = compiled or len(block) > _MOST_BY_NUMPY
        first, *others = *self.across, *self.along
        cells = first(block, compiled)
        for ruler in others:
            cells = cells * np.intp(ruler.size) + ruler(block, compiled)
        score = score[self.predictor]
        information = information[self.predictor, self.predictor]
        for key in self.multipliers:
            score = score * block[key]
            information = information * np.square(block[key])
        squares = score * score
        totals = _totals(cells, score, information, math.prod(self.shape), compiled)
        return CellSums(totals.reshape(3, *self.shape), squares @ squares)


def _totals(cells: Array, score: Array, information: Array, count: int, compiled: bool) -> Array:
    """The sums of `CellSums`, (3, count)."""
    if not compiled:
        return np.array([np.bincount(cells, v, count) for v in (score, information, score * score)])
    from batten.engine.kernels import add_to_cells

    totals = np.zeros((count, 3))
    rows = map(np.ascontiguousarray, (cells.astype(np.intp, copy=False), score, information))
    add_to_cells(*rows, totals)
    return totals.T


@dataclass(frozen=True)
class CellSums:
    """In each cell the score, the information and the squared score; and sum(score^4)."""

    cells: Array
    fourth_powers: float

    def centred(self) -> "CellSums":
        """As if a constant had been fitted."""
        score, information, squares = self.cells
        left = score - information * (score.sum() / information.sum())
        return CellSums(np.array([left, information, squares]), self.fourth_powers)

    def __add__(self, other: "CellSums") -> "CellSums":
        return CellSums(self.cells + other.cells, self.fourth_powers + other.fourth_powers)


def block_sums(
    grids: Sequence[Grid], family: Family, block: Block, eta: Array, compiled: bool = False
) -> tuple[CellSums, ...]:
    """Each grid's sums for rows whose linear predictors are `eta`."""
    mu = family.mean(eta)
    score, information = family.working(block[RESPONSE], eta, mu, block[WEIGHT], expected=True)
    return tuple(grid.sums(block, score, information, compiled) for grid in grids)


def cell_pass(
    matrix: ModelMatrix, family: Family, beta: Array, grids: Sequence[Grid]
) -> tuple[CellSums, ...]:
    compiled = not isinstance(matrix.layout, DenseLayout)
    return matrix.sums_at(beta, partial(block_sums, grids, family, compiled=compiled))
