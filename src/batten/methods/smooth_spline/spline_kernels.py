"""Numba kernels that fit the smoothing spline, in the cell states of `smoothing.cell_kernels`.

Fitting is a control problem: (f, g, c) is the state and d the control. Two sweeps of rotations
solve it in linear time and, unlike a banded Cholesky factor on B-splines, lose no accuracy when
knots are close, far apart or many (Wecker and Ansley 1983).
"""

import numba
import numpy as np

from batten.arrays import Array
from batten.compiled import CUBE, MATRIX, REAL, VECTOR, kernel

_DEPENDENT = 1e-13  # a pivot that keeps less of its diagonal is rounding


@kernel(REAL[:, :, ::1])
def factorise(gram: Array) -> None:
    """Overwrite each cell's U'DU with D and, above it, U: up to four weighted rows."""
    for factor in gram:
        sizes = factor[0, 0], factor[1, 1], factor[2, 2], factor[3, 3]
        for k in range(4):
            pivot = factor[k, k] if factor[k, k] > _DEPENDENT * sizes[k] else 0.0
            for a in range(3, k, -1):
                share = factor[k, a] / pivot if pivot else 0.0
                for b in range(k + 1, a + 1):
                    factor[b, a] -= share * factor[k, b]
                factor[k, a], factor[a, k] = share, 0.0
            factor[k, k] = pivot


@numba.njit(inline="always")
def _include(upper: Array, row: Array, weight: float) -> None:
    """Rotate a weighted row into a triangle held as `factorise` holds it.

    These are Givens rotations without square roots (Gentleman 1973).
    """
    for k in range(len(upper)):
        lead = row[k]
        if weight == 0 or lead == 0:
            continue
        before = upper[k, k]
        upper[k, k] = before + weight * lead * lead
        scale = 1 / upper[k, k]
        keep, take = before * scale, weight * lead * scale
        weight *= keep
        for j in range(k + 1, len(row)):
            row[j], upper[k, j] = row[j] - lead * upper[k, j], keep * upper[k, j] + take * row[j]


@numba.njit(inline="always")
def _targets(factor: Array, sums: Array) -> tuple[float, float, float, float]:
    """The responses of a cell's weighted rows, times their weights."""
    second = sums[1] - factor[0, 1] * sums[0]
    third = sums[2] - factor[0, 2] * sums[0] - factor[1, 2] * second
    return (
        sums[0],
        second,
        third,
        sums[3] - factor[0, 3] * sums[0] - factor[1, 3] * second - factor[2, 3] * third,
    )


@numba.njit(inline="always")
def _data_row(factor: Array, k: int) -> tuple[float, float, float, float]:
    return (
        1.0 if k == 0 else 0.0,
        factor[k, 1] if k < 1 else 1.0 if k == 1 else 0.0,
        factor[k, 2] if k < 2 else 1.0 if k == 2 else 0.0,
        factor[k, 3] if k < 3 else 1.0,
    )


@numba.njit(inline="always")
def _dot(row: tuple[float, ...], f: float, g: float, c: float, d: float) -> float:
    return row[0] * f + row[1] * g + row[2] * c + row[3] * d


@numba.njit(inline="always")
def _next(h: float, f: float, g: float, c: float, d: float) -> tuple[float, float, float]:
    """The state at the cell's right knot."""
    return f + h * (g + h * (c / 3 + d / 6)), g + h * (c + d) / 2, d


@numba.njit(inline="always")
def _eliminate(
    widths: Array, rows: Array, sums: Array, lam: float, pulse: Array, gains: Array
) -> Array:
    """From right to left, reduce each cell to a triangle in (d, c, g, f | response).

    Its first row, the best control, goes to `gains`; the rest is the cost ahead of the next cell.
    """
    upper, ahead, row = np.zeros((4, 5)), np.zeros((4, 5)), np.empty(5)
    for cell in range(len(widths) - 1, -1, -1):
        h, factor = widths[cell], rows[cell]
        upper, ahead = ahead, upper
        for a in range(4):
            for b in range(5):
                upper[a, b] = 0.0
        upper[0, 0], upper[0, 1], upper[1, 1] = lam * h / 3, 0.5, lam * h / 4
        for k in range(1, 4):
            c, g = 1.0 if k == 1 else 0.0, ahead[1, 2] if k == 1 else 1.0 if k == 2 else 0.0
            f = ahead[k, 3] if k < 3 else 1.0
            row[0], row[1] = c + h * (g / 2 + h * f / 6), h * (g / 2 + h * f / 3)
            row[2], row[3], row[4] = g + h * f, f, ahead[k, 4]
            _include(upper, row, ahead[k, k])
        targets = _targets(factor, sums[cell])
        for k in range(4):
            if factor[k, k] > 0:
                row[3], row[2], row[1], row[0] = _data_row(factor, k)
                row[4] = targets[k] / factor[k, k]
                _include(upper, row, factor[k, k])
        if cell == pulse[0]:
            row[3], row[2], row[1], row[0], row[4] = pulse[1], pulse[2], pulse[3], pulse[4], 1e150
            _include(upper, row, 1e-150)
        for b in range(5):
            gains[cell, b] = upper[0, b]
    return upper


@kernel(VECTOR, CUBE, MATRIX, REAL, VECTOR, REAL[:, ::1], REAL[:, ::1], REAL[:, :, ::1])
def solve(
    widths: Array,
    rows: Array,
    sums: Array,
    lam: float,
    pulse: Array,
    gains: Array,
    states: Array,
    roots: Array,
) -> tuple[float, float]:
    """Fill `states`, and unless it is empty `roots`, whose R'R is each state's covariance.

    `rows` come from `factorise`, and `gains`, (cells, 5), is scratch. `pulse` is a cell and a row
    to add to its `sums`; cell -1 is none. Returns the smoother's trace and the fall in the
    weighted sum of squares.
    """
    first = _eliminate(widths, rows, sums, lam, pulse, gains)
    f = first[3, 4]
    g = first[2, 4] - first[2, 3] * f
    c = first[1, 4] - first[1, 3] * f - first[1, 2] * g
    noise, after, row = np.zeros((3, 3)), np.zeros((3, 3)), np.empty(3)  # in (f, g, c)
    noise[0, 0], noise[1, 1], noise[2, 2] = 1 / first[3, 3], 1 / first[2, 2], 1 / first[1, 1]
    noise[0, 1], noise[1, 2] = -first[2, 3], -first[1, 2]
    noise[0, 2] = first[1, 2] * first[2, 3] - first[1, 3]
    trace = explained = 0.0
    for cell in range(len(widths)):
        h, factor, gain = widths[cell], rows[cell], gains[cell]
        d, targets = gain[4] - gain[1] * c - gain[2] * g - gain[3] * f, _targets(factor, sums[cell])
        states[cell, 0], states[cell, 1], states[cell, 2], states[cell, 3] = f, g, c, d
        for k in range(4):
            if factor[k, k] > 0:
                fit = _dot(_data_row(factor, k), f, g, c, d)
                explained += fit * (2 * targets[k] - factor[k, k] * fit)
        f, g, c = _next(h, f, g, c, d)
        for a in range(3):
            for b in range(3):
                after[a, b] = 0.0
        for j in range(4):  # each independent source of error in (f, g, c, d)
            weight, df = noise[j, j] if j < 3 else 1 / gain[0], 1.0 if j == 0 else 0.0
            dg = noise[0, 1] if j == 0 else 1.0 if j == 1 else 0.0
            dc = noise[j, 2] if j < 2 else 1.0 if j == 2 else 0.0
            dd = 1.0 if j == 3 else -gain[1] * dc - gain[2] * dg - gain[3] * df
            for k in range(4):
                if factor[k, k] > 0:
                    trace += weight * factor[k, k] * _dot(_data_row(factor, k), df, dg, dc, dd) ** 2
            if len(roots):
                size, kept = np.sqrt(weight), roots[cell, j]
                kept[0], kept[1], kept[2], kept[3] = size * df, size * dg, size * dc, size * dd
            row[0], row[1], row[2] = _next(h, df, dg, dc, dd)
            _include(after, row, weight)
        noise, after = after, noise
    return trace, explained
