"""Numba kernels for local regression.

`points`, (d, n), are sorted by their first coordinate, and centre v can only reach the rows from
`reach[v, 0]` to `reach[v, 1]`. Monomials are in (x - origin) / radius: monomial k is monomial
`recipe[k, 0]` times coordinate `recipe[k, 1]`, and monomial 0 is one.
"""

import numba
import numpy as np

from batten.arrays import Array
from batten.compiled import CUBE, INT, INTS, MATRIX, REAL, VECTOR, kernel, reads

_CHUNK = 512
_DIGITS = 3
_DIGIT_BITS = 11
_PLACE_BITS = _DIGITS * _DIGIT_BITS
_NEIGHBOURHOODS = MATRIX, VECTOR, MATRIX, MATRIX, VECTOR, reads(INT, 2), reads(INT, 2)


@numba.njit(fastmath={"contract"}, error_model="numpy", nogil=True)
def _fill(
    points: Array,
    weights: Array,
    centre: Array,
    origin: Array,
    radius: float,
    recipe: Array,
    start: int,
    count: int,
    monomials: Array,
    local: Array,
) -> None:
    """The monomials, and the tricube weights times the prior ones, of `count` rows from `start`."""
    rate = 1 / radius
    prior = weights[start : start + count]
    for i in range(count):
        local[i] = 0.0
    for j in range(len(points)):
        x = points[j, start : start + count]
        middle = centre[j]
        for i in range(count):
            local[i] += (x[i] - middle) ** 2
    for i in range(count):
        inside = max(1 - local[i] * np.sqrt(local[i]) * rate**3, 0.0)
        local[i] = prior[i] * inside * inside * inside
    for k in range(1, len(recipe)):
        monomial = monomials[k]
        parent = monomials[recipe[k, 0]]
        j = recipe[k, 1]
        x = points[j, start : start + count]
        middle = origin[j]
        for i in range(count):
            monomial[i] = parent[i] * (x[i] - middle) * rate


@kernel(*_NEIGHBOURHOODS, VECTOR, REAL[:, :, ::1], reorder=True)
def moments(
    points: Array,
    weights: Array,
    centres: Array,
    origins: Array,
    radii: Array,
    reach: Array,
    recipe: Array,
    y: Array,
    out: Array,
) -> None:
    """out[v] += [X'WX | X'Wy] for each centre; only the lower triangle of X'WX."""
    terms = len(recipe)
    monomials = np.ones((terms, _CHUNK))
    local = np.empty(_CHUNK)
    weighted = np.empty(_CHUNK)
    for v in range(len(centres)):
        for start in range(reach[v, 0], reach[v, 1], _CHUNK):
            count = min(_CHUNK, reach[v, 1] - start)
            _fill(
                points,
                weights,
                centres[v],
                origins[v],
                radii[v],
                recipe,
                start,
                count,
                monomials,
                local,
            )
            response = y[start : start + count]
            for a in range(terms):
                total = 0.0
                for i in range(count):
                    weighted[i] = local[i] * monomials[a, i]
                    total += weighted[i] * response[i]
                out[v, a, terms] += total
                for b in range(a + 1):
                    total = 0.0
                    for i in range(count):
                        total += weighted[i] * monomials[b, i]
                    out[v, a, b] += total


@kernel(*_NEIGHBOURHOODS, CUBE, INT, REAL[:, :, ::1])
def operator(
    points: Array,
    weights: Array,
    centres: Array,
    origins: Array,
    radii: Array,
    reach: Array,
    recipe: Array,
    solvers: Array,
    first: int,
    out: Array,
) -> None:
    """out[v, j, i] += the weight of row `first` + i in centre v's solvers[v, j] @ X'W."""
    monomials = np.ones((len(recipe), _CHUNK))
    local = np.empty(_CHUNK)
    for v in range(len(centres)):
        stop = min(reach[v, 1], first + out.shape[2])
        for start in range(max(reach[v, 0], first), stop, _CHUNK):
            count = min(_CHUNK, stop - start)
            _fill(
                points,
                weights,
                centres[v],
                origins[v],
                radii[v],
                recipe,
                start,
                count,
                monomials,
                local,
            )
            for j in range(out.shape[1]):
                row = out[v, j, start - first : start - first + count]
                for k in range(len(recipe)):
                    factor = solvers[v, j, k]
                    monomial = monomials[k]
                    for i in range(count):
                        row[i] += factor * local[i] * monomial[i]


@kernel(VECTOR, VECTOR, INTS, REAL[:, ::1], reorder=True)
def chebyshev_moments(x: Array, masses: Array, breaks: Array, out: Array) -> None:
    """out[piece, k] += sum_i masses[i] T_k(x[i]), with each piece's range mapped to [-1, 1]."""
    twice = np.empty(_CHUNK)
    older = np.empty(_CHUNK)
    newer = np.empty(_CHUNK)
    for piece in range(len(out)):
        low = x[breaks[piece]]
        width = x[breaks[piece + 1] - 1] - low or 1.0
        for start in range(breaks[piece], breaks[piece + 1], _CHUNK):
            count = min(_CHUNK, breaks[piece + 1] - start)
            values = x[start : start + count]
            mass = masses[start : start + count]
            for i in range(count):
                twice[i] = 4 * (values[i] - low) / width - 2
                older[i] = mass[i] * twice[i] / 2  # T_-1 = T_1
                newer[i] = mass[i]
            for k in range(out.shape[1]):
                total = 0.0
                for i in range(count):
                    current = newer[i]
                    total += current
                    newer[i] = twice[i] * current - older[i]
                    older[i] = current
                out[piece, k] += total


@kernel(VECTOR, REAL, REAL, INT[::1])
def rough_order(x: Array, low: float, width: float, order: Array) -> None:
    """A stable radix sort of the rows by their places in the range, cut to whole numbers."""
    row_bits = 64 - _PLACE_BITS
    mask = 2**_DIGIT_BITS - 1
    rate = (2.0**_PLACE_BITS - 1) / width
    starts = np.zeros((_DIGITS, mask + 2), dtype=np.intp)
    source = np.empty(len(x), dtype=np.intp)
    for i in range(len(x)):
        place = np.intp((x[i] - low) * rate)
        source[i] = place << row_bits | i
        for digit in range(_DIGITS):
            starts[digit, (place >> digit * _DIGIT_BITS & mask) + 1] += 1
    target = order
    for digit in range(_DIGITS):
        free = starts[digit].cumsum()
        for key in source:
            bucket = np.uintp(key >> row_bits + digit * _DIGIT_BITS & mask)
            target[np.uintp(free[bucket])] = key
            free[bucket] += 1
        source, target = target, source
    for i in range(len(x)):
        order[i] = source[i] & 2**row_bits - 1


@numba.njit(error_model="numpy", nogil=True)
def _bracketed(
    points: Array, centre: Array, low: float, high: float, kept: Array
) -> tuple[float, int, int]:
    """The least squared distance, the count of those under `low`, and of those up to `high`."""
    squares = np.empty(_CHUNK)
    least = np.inf
    below = 0
    within = 0
    for start in range(0, points.shape[1], _CHUNK):
        count = min(_CHUNK, points.shape[1] - start)
        squares[:] = 0.0
        for j in range(len(points)):
            x = points[j, start : start + count]
            middle = centre[j]
            for i in range(count):
                squares[i] += (x[i] - middle) ** 2
        for i in range(count):
            square = squares[i]
            least = min(least, square)
            below += square < low
            kept[np.uintp(within)] = square
            within += (square >= low) & (square <= high)
    return least, below, within


@kernel(MATRIX, MATRIX, INT, MATRIX, REAL[:, ::1])
def ranked_squares(points: Array, centres: Array, rank: int, brackets: Array, out: Array) -> None:
    """Each centre's least squared distance, and that of this rank, which its bracket may hold."""
    kept = np.empty(points.shape[1])
    for v in range(len(centres)):
        least, below, within = _bracketed(points, centres[v], brackets[v, 0], brackets[v, 1], kept)
        if not below <= rank < below + within:
            least, below, within = _bracketed(points, centres[v], 0.0, np.inf, kept)
        out[0, v] = least
        out[1, v] = np.partition(kept[:within], rank - below)[rank - below]
