"""A surface's columns as S T: a row of S is a small stencil of nodes, and T has a row for each."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from batten.arrays import Array
from batten.bases.radial import Radial
from batten.bases.tabulated import Tabulated, grid_size
from batten.data.rows import Block
from batten.engine.runs import MarginRuns, empty_runs, find_cells
from batten.terms.term import Expansion, Margin, row_product


class Stencils(NamedTuple):
    """Row i has outer[i, r] * inner[i, a] at the node corners[i] + offsets[r] + a, for a < 4."""

    corners: Array
    outer: Array
    inner: Array


class Nodes(Protocol):
    size: int
    offsets: Array

    @property
    def table(self) -> Array:
        """T."""

    def covers(self, block: Block) -> bool:
        """Whether S T is the basis for all these rows."""

    def stencils(self, block: Block) -> Stencils: ...


class _Grid:
    """The nodes of a tabulated basis are its products of B-splines."""

    def __init__(self, keys: tuple[str, ...], basis: Tabulated) -> None:
        self._keys = keys
        self._basis = basis
        self.size = grid_size(basis.breaks)
        self._axes = [
            MarginRuns(Expansion((key,), axis), axis.size)
            for key, axis in zip(keys, basis.axes, strict=True)
        ]
        self.offsets = np.zeros(1, dtype=np.intp)
        for axis in basis.axes[1:]:
            self.offsets = axis.size * (self.offsets[:, None] + np.arange(4)).ravel()

    @property
    def table(self) -> Array:
        return self._basis.table

    def covers(self, block: Block) -> bool:
        return not len(block) or all(
            breaks[0] <= block[key].min() and block[key].max() <= breaks[-1]
            for key, breaks in zip(self._keys, self._basis.breaks, strict=True)
        )

    def stencils(self, block: Block) -> Stencils:
        corners = np.zeros(len(block), dtype=np.int32)
        splines = []
        for axis in self._axes:
            starts, values = empty_runs(len(block), 1)
            axis.put(starts, values, 0, 0, block)
            corners = corners * axis.size + starts[:, 0]
            splines.append(values[:, 0])
        return Stencils(corners, row_product(splines[:-1], len(block)), splines[-1])


class _Sites:
    """The nodes of a radial basis are its knots. They serve where every row is at one."""

    def __init__(self, keys: tuple[str, ...], basis: Radial) -> None:
        self._keys = keys
        self._basis = basis
        self.size = len(basis.knots)
        self.offsets = np.zeros(1, dtype=np.intp)
        # Along this direction, even the points of a lattice are apart.
        self._direction = math.pi ** np.arange(len(keys)) / np.ptp(basis.knots, axis=0).clip(1e-300)
        along = basis.knots @ self._direction
        self._order = along.argsort().astype(np.int32)
        along = along[self._order]
        self._breaks = np.concatenate([along[:1], (along[1:] + along[:-1]) / 2, along[-1:]])

    @property
    def table(self) -> Array:
        return self._basis.at_knots

    def _nearest(self, block: Block) -> tuple[Array, Array]:
        """The rows' centred points, and the knot that is nearest to each along the direction."""
        points = np.column_stack([block[key] for key in self._keys]) - self._basis.centre
        return points, self._order[find_cells(self._breaks, points @ self._direction)]

    def covers(self, block: Block) -> bool:
        points, nearest = self._nearest(block)
        return np.array_equal(points, self._basis.knots.take(nearest, axis=0))

    def stencils(self, block: Block) -> Stencils:
        inner = np.zeros((len(block), 4))
        inner[:, 0] = 1.0
        return Stencils(self._nearest(block)[1], np.ones((len(block), 1)), inner)


def nodes_of(margin: Margin) -> Nodes | None:
    if isinstance(margin, Expansion) and isinstance(margin.basis, Tabulated):
        return _Grid(margin.keys, margin.basis)
    if isinstance(margin, Expansion) and isinstance(margin.basis, Radial):
        return _Sites(margin.keys, margin.basis)
    return None
