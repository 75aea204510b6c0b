"""Numba kernels for piecewise cubics.

On a cell of width h, at position u in [0, 1], the cubic is

    f + g h u + c h^2 (u^2/2 - u^3/6) + d h^2 u^3/6

where f, g and c are its value, slope and curvature at the left knot, and d its curvature at the
right. Those four are the cell's state.
"""

import numba
import numpy as np

from batten.arrays import Array
from batten.compiled import CUBE, INTS, MATRIX, REAL, VECTOR, kernel


@numba.njit(inline="always")
def _basis(h: float, u: float) -> tuple[float, float, float, float]:
    t = h * u
    cubic = t * t * u / 6
    return 1.0, t, t * t / 2 - cubic, cubic


@kernel(VECTOR, INTS, VECTOR, VECTOR, REAL[:, :, ::1])
def add_gram(widths: Array, cells: Array, places: Array, weights: Array, gram: Array) -> None:
    """Add each row's weighted outer product to its cell."""
    for i in range(len(cells)):
        cell = np.uintp(cells[i])
        row = _basis(widths[cell], places[i])
        for a in range(4):
            for b in range(4):
                gram[cell, a, b] += weights[i] * row[a] * row[b]


@kernel(VECTOR, INTS, VECTOR, VECTOR, REAL[:, ::1])
def add_sums(widths: Array, cells: Array, places: Array, values: Array, sums: Array) -> None:
    """Add each row's basis, times its value, to its cell."""
    for i in range(len(cells)):
        cell = np.uintp(cells[i])
        row = _basis(widths[cell], places[i])
        for a in range(4):
            sums[cell, a] += values[i] * row[a]


@kernel(VECTOR, INTS, VECTOR, MATRIX, REAL[::1])
def evaluate(widths: Array, cells: Array, places: Array, states: Array, out: Array) -> None:
    for i in range(len(cells)):
        cell = np.uintp(cells[i])
        _, g, c, d = _basis(widths[cell], places[i])
        out[i] = states[cell, 0] + g * states[cell, 1] + c * states[cell, 2] + d * states[cell, 3]


@kernel(VECTOR, INTS, VECTOR, CUBE, REAL[::1])
def variances(widths: Array, cells: Array, places: Array, roots: Array, out: Array) -> None:
    for i in range(len(cells)):
        cell = np.uintp(cells[i])
        total = 0.0
        f, g, c, d = _basis(widths[cell], places[i])
        for k in range(4):
            root = roots[cell, k]
            total += (f * root[0] + g * root[1] + c * root[2] + d * root[3]) ** 2
        out[i] = total
