"""Numba kernels for the sparse columns of a factor U D U', with U unit lower triangular.

Column j has `values` in the sorted `rows[starts[j]:starts[j + 1]]`, below its diagonal. From
`splits[j]` on, those rows are in the dense end of the matrix. For each row k before that end,
`places[row_starts[k]:row_starts[k + 1]]` says where its values are, and `columns` in which columns.
"""

import numba
import numpy as np

from batten.arrays import Array
from batten.compiled import INT, INTS, MATRIX, REAL, VECTOR, kernel, reads

_ROWS = reads(numba.uint32, 1)
_BY_COLUMN = INTS, INTS, _ROWS
_BY_ROW = INTS, INTS, INTS


@kernel(*_BY_COLUMN, *_BY_ROW, INT, REAL[::1], REAL[::1])
def factor(
    starts: Array,
    splits: Array,
    rows: Array,
    row_starts: Array,
    places: Array,
    columns: Array,
    size: int,
    pivots: Array,
    values: Array,
) -> None:
    """Overwrite the matrix's columns by U's, and its diagonal by D:

    D_k U_ik = A_ik - sum_j U_ij D_j U_kj
    """
    sums = np.zeros(size)
    for k in range(len(pivots)):
        for r in range(row_starts[k], row_starts[k + 1]):
            j = columns[r]
            weight = values[places[r]] * pivots[j]
            pivots[k] -= values[places[r]] * weight
            for p in range(np.uintp(places[r] + 1), np.uintp(starts[j + 1])):
                sums[rows[p]] += values[p] * weight
        for p in range(np.uintp(starts[k]), np.uintp(starts[k + 1])):
            values[p] = (values[p] - sums[rows[p]]) / pivots[k]
            sums[rows[p]] = 0.0


@kernel(*_BY_COLUMN, VECTOR, VECTOR, REAL[:, ::1])
def update_end(
    starts: Array, splits: Array, rows: Array, pivots: Array, values: Array, end: Array
) -> None:
    """Subtract U D U' from the upper triangle of the dense end."""
    first = np.uintp(len(pivots))
    for j in range(len(pivots)):
        stop = np.uintp(starts[j + 1])
        for p in range(np.uintp(splits[j]), stop):
            weight = values[p] * pivots[j]
            line = end[rows[p] - first]
            for q in range(p, stop):
                line[rows[q] - first] -= weight * values[q]


@kernel(MATRIX, REAL[:, ::1])
def mirror(upper: Array, lower: Array) -> None:
    """Copy an upper triangle to a lower one, in strips that stay in cache."""
    for first in range(0, len(upper), 16):
        for i in range(first, len(upper)):
            for j in range(first, min(first + 16, i + 1)):
                lower[i, j] = upper[j, i]


@kernel(*_BY_COLUMN, VECTOR, MATRIX, REAL[::1])
def end_times_columns(
    starts: Array, splits: Array, rows: Array, values: Array, end: Array, out: Array
) -> None:
    """out -= Z U on U's rows in the dense end, for the symmetric Z with upper triangle `end`."""
    first = np.uintp(len(splits))
    for j in range(len(splits)):
        stop = np.uintp(starts[j + 1])
        for p in range(np.uintp(splits[j]), stop):
            line = end[rows[p] - first]
            sums = line[rows[p] - first] * values[p]
            for q in range(p + np.uintp(1), stop):
                entry = line[rows[q] - first]
                sums += entry * values[q]
                out[q] -= entry * values[p]
            out[p] -= sums


@kernel(*_BY_COLUMN, *_BY_ROW, INT, VECTOR, VECTOR, REAL[::1], REAL[::1], reorder=True)
def select_inverse(
    starts: Array,
    splits: Array,
    rows: Array,
    row_starts: Array,
    places: Array,
    columns: Array,
    size: int,
    pivots: Array,
    values: Array,
    diagonal: Array,
    out: Array,
) -> None:
    """The inverse Z on U's pattern, given the dense end's share of the sums (Takahashi 1973):

    Z_ij = -sum_k Z_ik U_kj, and Z_jj = 1 / D_j - sum_k Z_kj U_kj
    """
    column = np.zeros(size)
    for k in range(len(pivots) - 1, -1, -1):
        variance = 1 / pivots[k]
        for p in range(np.uintp(starts[k]), np.uintp(starts[k + 1])):
            variance -= out[p] * values[p]
            column[rows[p]] = out[p]
        diagonal[k] = variance
        for r in range(row_starts[k], row_starts[k + 1]):
            weight = values[places[r]]
            sums = variance * weight
            for p in range(np.uintp(places[r] + 1), np.uintp(starts[columns[r] + 1])):
                sums += column[rows[p]] * values[p]
                out[p] -= column[rows[p]] * weight
            out[places[r]] -= sums


@kernel(*_BY_COLUMN, VECTOR, REAL[:, ::1])
def forward(starts: Array, stops: Array, rows: Array, values: Array, x: Array) -> None:
    """Overwrite x by U^-1 x, where U's columns end at `stops`."""
    for j in range(len(stops)):
        for p in range(np.uintp(starts[j]), np.uintp(stops[j])):
            row = rows[p]
            value = values[p]
            for c in range(x.shape[1]):
                x[row, c] -= value * x[j, c]


@kernel(*_BY_COLUMN, VECTOR, REAL[:, ::1])
def backward(starts: Array, stops: Array, rows: Array, values: Array, x: Array) -> None:
    """Overwrite x by U'^-1 x."""
    for j in range(len(stops) - 1, -1, -1):
        for p in range(np.uintp(starts[j]), np.uintp(stops[j])):
            row = rows[p]
            value = values[p]
            for c in range(x.shape[1]):
                x[j, c] -= value * x[row, c]


@numba.njit(inline="always")
def _solve_unit(starts: Array, rows: Array, values: Array, j: int, y: Array, found: Array) -> Array:
    """y = U^-1 e_j. Returns its non-zeros: j's ancestors, and the last one's rows."""
    y[j] = 1.0
    found[0] = j
    count = 1
    while j < len(starts) - 1 and starts[j] < starts[j + 1]:
        for p in range(starts[j], starts[j + 1]):
            y[rows[p]] -= values[p] * y[j]
        below = rows[starts[j] : starts[j + 1]]
        j = below[0]
        more = 1 if j < len(starts) - 1 else len(below)
        found[count : count + more] = below[:more]
        count += more
    return found[:count]


@kernel(INTS, _ROWS, VECTOR, VECTOR, MATRIX, INTS, INTS, REAL[::1])
def inverse_entries(
    starts: Array,
    rows: Array,
    pivots: Array,
    values: Array,
    end: Array,
    firsts: Array,
    seconds: Array,
    out: Array,
) -> None:
    """Any entries of the inverse: (U^-1 e_i)' D^-1 (U^-1 e_j), where `end` ends D^-1."""
    sparse = len(pivots)
    size = sparse + len(end)
    x = np.zeros(size)
    y = np.zeros(size)
    of_x = np.empty(size, dtype=np.intp)
    of_y = np.empty(size, dtype=np.intp)
    for n in range(len(out)):
        in_x = _solve_unit(starts, rows, values, firsts[n], x, of_x)
        in_y = _solve_unit(starts, rows, values, seconds[n], y, of_y)
        sums = 0.0
        for a in in_x:
            if a < sparse:
                sums += x[a] * y[a] / pivots[a]
                continue
            for b in in_y:
                if b >= sparse:
                    sums += x[a] * y[b] * end[min(a, b) - sparse, max(a, b) - sparse]
        out[n] = sums
        x[in_x] = 0.0
        y[in_y] = 0.0


@kernel(INTS, INTS, MATRIX, MATRIX, REAL[::1], reorder=True)
def add_outer_entries(rows: Array, columns: Array, left: Array, right: Array, out: Array) -> None:
    """out += these entries of left @ right.T."""
    for n in range(len(out)):
        sums = 0.0
        for c in range(left.shape[1]):
            sums += left[np.uintp(rows[n]), c] * right[np.uintp(columns[n]), c]
        out[n] += sums


@kernel(INTS, INTS, reads(numba.boolean, 1), VECTOR, MATRIX, REAL[:, ::1])
def symmetric_times(
    rows: Array, columns: Array, mirrored: Array, values: Array, x: Array, out: Array
) -> None:
    """out += M x, for M with these entries and the mirror images of some."""
    for n in range(len(values)):
        i = np.uintp(rows[n])
        j = np.uintp(columns[n])
        for c in range(x.shape[1]):
            out[i, c] += values[n] * x[j, c]
        for c in range(x.shape[1] if mirrored[n] else 0):
            out[j, c] += values[n] * x[i, c]
