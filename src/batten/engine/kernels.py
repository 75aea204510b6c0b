"""Numba kernels over sparse rows. Importing this module compiles them, or loads them from cache.

Row i has R runs. Run r holds `values[i, r]`, four numbers for the columns from `starts[i, r]`;
only the first `widths[r]` can be non-zero, and it belongs to linear predictor `owners[r]`.
Starts rise along a row. Vectors and matrix rows are padded by three, so a run can always be read
whole.
"""

from typing import Any

import numba
import numpy as np

from batten.arrays import Array
from batten.compiled import CUBE, INT, INTS, MATRIX, REAL, VECTOR, kernel, reads
from batten.engine.lanes import load, multiply, multiply_add, splat, store, total

_RUNS_OUT = numba.int32[:, ::1], REAL[:, :, ::1]
_RUNS = reads(numba.int32, 2), CUBE
_SEARCH = VECTOR, reads(numba.int32, 1), REAL, INT  # the fields of `runs.CellSearch`


@numba.njit(inline="always")
def _cell(value: float, breaks: Array, guide: Array, density: float, stride: int) -> Any:
    """How many breaks are at or below a value, with no branch that depends on it."""
    place = (value - breaks[0]) * density + 1.0
    cell = np.uintp(guide[np.uintp(min(place if place > 0 else 0.0, len(guide) - 1.0))])
    step = np.uintp(stride)
    while step:
        cell += step & -np.uintp(value >= breaks[cell + step - np.uintp(1)])
        step >>= np.uintp(1)
    return cell


@kernel(VECTOR, *_SEARCH, INT[::1])
def find_cells(
    x: Array, breaks: Array, guide: Array, density: float, stride: int, out: Array
) -> None:
    """How many breaks are at or below each value."""
    for i in range(len(x)):
        out[i] = _cell(x[i], breaks, guide, density, stride)


@kernel(INTS, VECTOR, VECTOR, REAL[:, ::1])
def add_to_cells(cells: Array, score: Array, information: Array, out: Array) -> None:
    """Add to each row's cell its score, its information and its squared score."""
    for i in range(len(cells)):
        cell = np.uintp(cells[i])
        out[cell, 0] += score[i]
        out[cell, 1] += information[i]
        out[cell, 2] += score[i] * score[i]


@kernel(*_RUNS_OUT, INT, INT, INTS, VECTOR, VECTOR, VECTOR, INTS, CUBE)
def put_spline(
    starts: Array,
    values: Array,
    run: int,
    base: int,
    cells: Array,
    x: Array,
    origin: Array,
    rate: Array,
    first: Array,
    table: Array,
) -> None:
    """Write the B-splines at x, which lies in these cells, into one run."""
    runs = starts.shape[1]
    for i in range(len(x)):
        cell = np.uintp(cells[i])
        u, at = splat((x[i] - origin[cell]) * rate[cell]), 16 * cells[i]
        piece = multiply_add(load(table, at + 12), u, load(table, at + 8))
        piece = multiply_add(piece, u, load(table, at + 4))
        store(values, 4 * (i * runs + run), multiply_add(piece, u, load(table, at)))
        starts[i, np.uintp(run)] = base + first[cell]


@kernel(*_RUNS_OUT, INT, INT, reads(REAL, 2).copy(layout="A"))
def put_columns(starts: Array, values: Array, run: int, base: int, columns: Array) -> None:
    """Write dense columns, (n, d), into consecutive runs."""
    width = columns.shape[1]
    for i in range(len(starts)):
        for r in range((width + 3) // 4):
            at = np.uintp(run + r)
            starts[i, at] = base + 4 * r
            for a in range(4):
                j = np.uintp(4 * r + a)
                values[i, at, a] = columns[i, j] if j < np.uintp(width) else 0.0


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
    """out += X'v, for v of shape (K, n). Each start has a row of four in `out`."""
    runs = starts.shape[1]
    for i in range(len(starts)):
        for r in range(runs):
            at, factor = 4 * starts[i, r], splat(v[np.uintp(owners[r]), i])
            store(out, at, multiply_add(factor, load(values, 4 * (i * runs + r)), load(out, at)))


_PAIRS = INTS, INTS, INTS


@numba.njit(inline="always")
def _add_products(
    out: Array, at: int, pitch: int, quad: Any, values: Array, i: int, run: int, width: int
) -> None:
    """Add the quad times each value of a run, `pitch` apart."""
    store(out, at, multiply_add(splat(values[i, run, 0]), quad, load(out, at)))
    if width > 1:
        for a in range(1, 4):
            at += pitch
            store(out, at, multiply_add(splat(values[i, run, a]), quad, load(out, at)))


@kernel(*_RUNS, *_PAIRS, CUBE, INTS, INT, REAL[:, ::1])
def gram(
    starts: Array,
    values: Array,
    widths: Array,
    owners: Array,
    skips: Array,
    weights: Array,
    corners: Array,
    pitch: int,
    out: Array,
) -> None:
    """Add up a B for which B + B' = X'WX, leaving out each run r whose `skips[r]` is set.

    A run that starts at c, times column j, is added to `out` at `corners[c]` + j * `pitch`.
    """
    runs, several = starts.shape[1], len(weights) > 1
    for i in range(len(starts)):
        for r in range(runs):
            if skips[r]:
                continue
            corner, owner = corners[np.uintp(starts[i, r])], np.uintp(owners[r])
            own = load(values, 4 * (i * runs + r))
            weighted = multiply(splat(weights[0, 0, i]), own)
            for s in range(r):
                if several:
                    weighted = multiply(splat(weights[owner, np.uintp(owners[s]), i]), own)
                at = corner + pitch * starts[i, s]
                _add_products(out, at, pitch, weighted, values, i, s, widths[s])
            weighted = multiply(splat(weights[owner, owner, i] / 2), own)
            _add_products(
                out, corner + pitch * starts[i, r], pitch, weighted, values, i, r, widths[r]
            )


@kernel(MATRIX, INTS, REAL[:, ::1])
def add_tiles(tiles: Array, corners: Array, out: Array) -> None:
    """out += the B that `gram` summed with a pitch of four."""
    for start in range(len(out) - 3):
        for j in range(start + 4):
            at = j * len(out) + start
            store(
                out,
                at,
                multiply_add(splat(1.0), load(tiles, corners[start] + 4 * j), load(out, at)),
            )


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
    """out[k, l, i] + out[l, k, i] += x_ik' M x_il, over the pairs of runs that `gram` visits."""
    runs, stride = starts.shape[1], matrix.shape[1]
    for i in range(len(starts)):
        for r in range(runs):
            if skips[r]:
                continue
            corner, owner, wide = starts[i, r] * stride, np.uintp(owners[r]), widths[r] > 1
            v0, v1 = splat(values[i, r, 0]), splat(values[i, r, 1])
            v2, v3 = splat(values[i, r, 2]), splat(values[i, r, 3])
            sums = splat(0.0)
            for s in range(r + 1):
                c = np.uintp(s)
                at = corner + starts[i, c]
                row = multiply(v0, load(matrix, at))
                if wide:
                    row = multiply_add(v1, load(matrix, at + stride), row)
                    row = multiply_add(v2, load(matrix, at + 2 * stride), row)
                    row = multiply_add(v3, load(matrix, at + 3 * stride), row)
                if s == r:
                    row = multiply(splat(0.5), row)
                sums = multiply_add(row, load(values, 4 * (i * runs + s)), sums)
                if s == r or owners[c] != owners[c + np.uintp(1)]:
                    out[owner, np.uintp(owners[c]), i] += total(sums)
                    sums = splat(0.0)
