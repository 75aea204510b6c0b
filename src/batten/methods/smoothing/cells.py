"""Piecewise cubics on the cells between knots. `cell_kernels` says what a cell's state is."""

from dataclasses import dataclass
from functools import cached_property
from types import ModuleType

import numpy as np

from batten.arrays import Array

_MANY = 5000  # values, for which a compiled search beats NumPy's


def kernels() -> ModuleType:
    """Numba is loaded only when it is needed."""
    from batten.methods.smoothing import cell_kernels

    return cell_kernels


@dataclass(frozen=True)
class Cells:
    """The intervals between knots. `widths` are on the scale where the knots span [0, 1]."""

    knots: Array

    @cached_property
    def widths(self) -> Array:
        return np.diff(self.knots) / (self.knots[-1] - self.knots[0])

    def locate(self, x: Array) -> tuple[Array, Array]:
        """Each value's cell, and its place in it."""
        if len(x) > _MANY:
            from batten.engine.runs import find_cells

            cells = find_cells(self.knots, x)
        else:
            cells = self.knots[1:-1].searchsorted(x, side="right")
        return cells, self.places(cells, x)

    def places(self, cells: Array, x: Array) -> Array:
        return (x - self.knots.take(cells)) / np.diff(self.knots).take(cells)

    def through(self, values: Array, slopes: Array) -> Array:
        """The states of the piecewise cubic with these values and slopes at the knots."""
        h = self.widths
        slopes = slopes * (self.knots[-1] - self.knots[0])
        secants = np.diff(values) / h
        left = slopes[:-1]
        right = slopes[1:]
        bends = (6 * secants - 4 * left - 2 * right) / h, (2 * left + 4 * right - 6 * secants) / h
        return np.column_stack([values[:-1], left, *bends])

    def evaluate(self, states: Array, x: Array, order: int = 0) -> Array:
        """The piecewise cubic, or a derivative, at x."""
        cells, places = self.locate(x)
        values = np.empty(len(x))
        odd = np.flatnonzero((places < 0) | (places > 1) | (order > 0))
        kernels().evaluate(self.widths, cells, places, states, values)
        if len(odd):
            values[odd] = (self.rows(cells[odd], x[odd], order) * states[cells[odd]]).sum(axis=1)
        return values

    def rows(self, cells: Array, x: Array, order: int = 0) -> Array:
        """What multiplies a cell's state to give f(x) or a derivative; straight past the ends."""
        inside = np.clip(x, *self.knots[[0, -1]])
        span = self.knots[-1] - self.knots[0]
        h = self.widths[cells]
        u = self.places(cells, inside)
        beyond = (x - inside) / span
        t = h * u
        zero = np.zeros(len(x))
        slope = np.array([zero, zero + 1, t * (1 - u / 2), t * u / 2])
        if order == 0:
            return (
                np.array([zero + 1, t, t * t * (0.5 - u / 6), t * t * u / 6]) + beyond * slope
            ).T
        rows = slope if order == 1 else np.array([zero, zero, 1 - u, u]) * (beyond == 0)
        return rows.T / span**order
