"""Numba kernels over sparse rows. Importing this module compiles them, or loads them from cache.

Row i has R runs. Run r holds `values[i, r]`, four numbers for the columns from `starts[i, r]`;
only the first `widths[r]` can be non-zero, and it belongs to linear predictor `owners[r]`.
Vectors and matrix rows are padded by three, so a run can always be read whole.
"""

from typing import Any

import numba
import numpy as np

from batten.arrays import Array
from batten.engine.compiled import CUBE, INT, INTS, MATRIX, REAL, VECTOR, kernel, reads
from batten.engine.lanes import load, multiply, multiply_add, splat, store, total

_RUNS_OUT = numba.int32[:, ::1], REAL[:, :, ::1]
_RUNS = reads(numba.int32, 2), CUBE


@numba.njit(inline="always")
def _cell(value: float, breaks: Array, guide: Array, density: float) -> Any:
    """How many breaks are at or below a value. `guide` brackets that for evenly spaced bins."""
    place = (value - breaks[0]) * density + 1.0
    slot = np.uintp(min(place, len(guide) - 2.0)) if place > 0 else np.uintp(0)
    cell, last = np.uintp(guide[slot]), np.uintp(guide[slot + np.uintp(1)])
    while cell < last:
        middle = (cell + last) >> np.uintp(1)
        if value >= breaks[middle]:
            cell = middle + np.uintp(1)
        else:
            last = middle
    return cell


@kernel(VECTOR, VECTOR, INTS, INT[::1])
def find_cells(x: Array, breaks: Array, guide: Array, out: Array) -> None:
    """The interval between breaks that holds each value, or the nearest."""
    density = (len(guide) - 3) / (breaks[-1] - breaks[0])
    for i in range(len(x)):
        out[i] = min(max(np.intp(_cell(x[i], breaks, guide, density)) - 1, 0), len(breaks) - 2)


@kernel(*_RUNS_OUT, INT, INT, VECTOR, VECTOR, INTS, VECTOR, VECTOR, INTS, CUBE)
def put_spline(
    starts: Array,
    values: Array,
    run: int,
    base: int,
    x: Array,
    breaks: Array,
    guide: Array,
    origin: Array,
    rate: Array,
    first: Array,
    table: Array,
) -> None:
    """Write the B-splines at x into one run."""
    runs, density = starts.shape[1], (len(guide) - 3) / (breaks[-1] - breaks[0])
    for i in range(len(x)):
        value = x[i]
        cell = _cell(value, breaks, guide, density)
        u, at = splat((value - origin[cell]) * rate[cell]), 16 * np.intp(cell)
        piece = multiply_add(load(table, at + 12), u, load(table, at + 8))
        piece = multiply_add(piece, u, load(table, at + 4))
        store(values, 4 * (i * runs + run), multiply_add(piece, u, load(table, at)))
        starts[i, np.uintp(run)] = base + first[cell]


@kernel(*_RUNS_OUT, INT, INT, reads(REAL, 2).copy(layout="A"))
def put_columns(starts: Array, values: Array, run: int, base: int, columns: Array) -> None:
    """Write dense columns, (n, d), into consecutive runs."""
    width, runs = columns.shape[1], starts.shape[1]
    for i in range(len(starts)):
        for r in range((width + 3) // 4):
            at = np.uintp(run + r)
            starts[i, at] = base + 4 * r
            store(values, 4 * (i * runs + run + r), splat(0.0))
            for j in range(min(4, width - 4 * r)):
                values[i, at, np.uintp(j)] = columns[i, np.uintp(4 * r + j)]


@kernel(*_RUNS_OUT, INT, INT, reads(numba.int32, 1), INT)
def put_levels(starts: Array, values: Array, run: int, base: int, codes: Array, size: int) -> None:
    """Write a factor into one run. A code outside its levels gives a row of zeros."""
    runs, at = starts.shape[1], np.uintp(run)
    for i in range(len(codes)):
        known = 0 <= codes[i] < size
        starts[i, at] = base + (codes[i] if known else 0)
        store(values, 4 * (i * runs + run), splat(0.0))
        values[i, at, 0] = 1.0 if known else 0.0


@kernel(*_RUNS_OUT, INT, INT, *_RUNS, INT, INT)
def multiply_runs(
    starts: Array,
    values: Array,
    run: int,
    count: int,
    outer_starts: Array,
    outer_values: Array,
    width: int,
    stride: int,
) -> None:
    """Replace `count` runs by their Kronecker product with `width` consecutive outer columns."""
    runs = starts.shape[1]
    for i in range(len(starts)):
        for a in range(width - 1, -1, -1):
            factor = splat(outer_values[i, np.uintp(a >> 2), np.uintp(a & 3)])
            shift = (outer_starts[i, 0] + a) * stride
            for r in range(run, run + count):
                target = r + a * count
                product = multiply(factor, load(values, 4 * (i * runs + r)))
                store(values, 4 * (i * runs + target), product)
                starts[i, np.uintp(target)] = starts[i, np.uintp(r)] + shift


@kernel(*_RUNS, MATRIX, REAL[:, ::1])
def run_times_matrix(starts: Array, values: Array, matrix: Array, out: Array) -> None:
    """One run times a matrix. Both it and `out` have a multiple of four columns."""
    width = matrix.shape[1]
    for i in range(len(starts)):
        for j in range(0, width, 4):
            product = splat(0.0)
            for a in range(4):
                row = load(matrix, (starts[i, 0] + a) * width + j)
                product = multiply_add(splat(values[i, 0, a]), row, product)
            store(out, i * width + j, product)


@kernel(*_RUNS, INT, INT, VECTOR, REAL[::1])
def times(starts: Array, values: Array, begin: int, end: int, beta: Array, out: Array) -> None:
    """out = X beta, over the runs from `begin` to `end`."""
    runs = starts.shape[1]
    for i in range(len(starts)):
        sums = splat(0.0)
        for r in range(begin, end):
            run_values = load(values, 4 * (i * runs + r))
            sums = multiply_add(run_values, load(beta, starts[i, np.uintp(r)]), sums)
        out[i] += total(sums)


@kernel(*_RUNS, INTS, MATRIX, REAL[:, ::1])
def transposed_times(starts: Array, values: Array, owners: Array, v: Array, out: Array) -> None:
    """out += X'v, for v of shape (K, n). Each start has its own `out.shape[1]` slots."""
    runs, pitch = starts.shape[1], out.shape[1]
    for i in range(len(starts)):
        for r in range(runs):
            at, factor = pitch * starts[i, r], splat(v[np.uintp(owners[r]), i])
            store(out, at, multiply_add(factor, load(values, 4 * (i * runs + r)), load(out, at)))


_PAIRS = INTS, INTS, INTS


@kernel(*_RUNS, *_PAIRS, CUBE, REAL[:, :, ::1])
def gram(
    starts: Array,
    values: Array,
    widths: Array,
    owners: Array,
    skips: Array,
    weights: Array,
    out: Array,
) -> None:
    """out += the lower triangle of X'WX, leaving out the runs before `skips[r]` for run r.

    Each start has its own `out.shape[2]` slots in a row of `out`.
    """
    runs, pitch, several = starts.shape[1], out.shape[2], len(weights) > 1
    stride = pitch * out.shape[1]
    for i in range(len(starts)):
        shared = 1.0 if several else weights[0, 0, i]
        for r in range(runs):
            corner, owner, wide = starts[i, r] * stride, np.uintp(owners[r]), widths[r] > 1
            v0, v1 = splat(shared * values[i, r, 0]), splat(shared * values[i, r, 1])
            v2, v3 = splat(shared * values[i, r, 2]), splat(shared * values[i, r, 3])
            for s in range(skips[r], r + 1):
                other, c = load(values, 4 * (i * runs + s)), np.uintp(s)
                if several:
                    other = multiply(splat(weights[owner, np.uintp(owners[c]), i]), other)
                at = corner + pitch * starts[i, c]
                store(out, at, multiply_add(v0, other, load(out, at)))
                if wide:
                    at += stride
                    store(out, at, multiply_add(v1, other, load(out, at)))
                    at += stride
                    store(out, at, multiply_add(v2, other, load(out, at)))
                    at += stride
                    store(out, at, multiply_add(v3, other, load(out, at)))


@kernel(*_RUNS, *_PAIRS, MATRIX, REAL[:, :, ::1])
def quadratic(
    starts: Array,
    values: Array,
    widths: Array,
    owners: Array,
    skips: Array,
    matrix: Array,
    out: Array,
) -> None:
    """out[k, l, i] += x_ik' M x_il over the pairs of runs that `gram` visits, in its layout."""
    runs, stride = starts.shape[1], matrix.shape[1]
    for i in range(len(starts)):
        for r in range(runs):
            corner, owner, wide = starts[i, r] * stride, np.uintp(owners[r]), widths[r] > 1
            v0, v1 = splat(values[i, r, 0]), splat(values[i, r, 1])
            v2, v3 = splat(values[i, r, 2]), splat(values[i, r, 3])
            sums = splat(0.0)
            for s in range(skips[r], r + 1):
                c = np.uintp(s)
                at = corner + starts[i, c]
                row = multiply(v0, load(matrix, at))
                if wide:
                    row = multiply_add(v1, load(matrix, at + stride), row)
                    row = multiply_add(v2, load(matrix, at + 2 * stride), row)
                    row = multiply_add(v3, load(matrix, at + 3 * stride), row)
                sums = multiply_add(row, load(values, 4 * (i * runs + s)), sums)
                if s == r or owners[c] != owners[c + np.uintp(1)]:
                    out[owner, np.uintp(owners[c]), i] += total(sums)
                    sums = splat(0.0)
