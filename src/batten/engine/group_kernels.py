"""Numba kernels for the columns of random effects.

Row i has the level `codes[i]` of a group, and the values `z[i]` in that level's columns. The other
terms are runs, as in `kernels`.
"""

import numba
import numpy as np

from batten.arrays import Array
from batten.compiled import CUBE, INT, INTS, MATRIX, REAL, VECTOR, kernel, reads
from batten.engine.lanes import load, multiply, multiply_add, splat, store, total

_CODES = reads(numba.int32, 1)
_RUNS = reads(numba.int32, 2), CUBE, INTS


@kernel(_CODES, MATRIX, MATRIX, REAL[::1])
def times(codes: Array, z: Array, beta: Array, out: Array) -> None:
    """out += Z beta, for beta of (levels, width)."""
    for i in range(len(codes)):
        for a in range(z.shape[1]):
            out[i] += z[i, a] * beta[np.uintp(codes[i]), a]


@kernel(_CODES, MATRIX, VECTOR, REAL[:, ::1])
def transposed_times(codes: Array, z: Array, v: Array, out: Array) -> None:
    """out += Z'v."""
    for i in range(len(codes)):
        for a in range(z.shape[1]):
            out[np.uintp(codes[i]), a] += z[i, a] * v[i]


@kernel(_CODES, _CODES, INT, INTS, INTS, numba.int32[::1])
def find_pairs(
    first: Array, second: Array, levels: int, pairs: Array, begins: Array, out: Array
) -> None:
    """Each row's place among the sorted `pairs`; those of a first level start at its `begins`."""
    for i in range(len(first)):
        wanted = np.intp(first[i]) * levels + second[i]
        low = begins[first[i]]
        count = begins[first[i] + 1] - low
        while count > 1:
            half = count >> 1
            low += half * (pairs[np.uintp(low + half)] <= wanted)
            count -= half
        out[i] = low


@kernel(_CODES, MATRIX, MATRIX, VECTOR, REAL[:, :, ::1])
def block_gram(places: Array, z: Array, other: Array, weights: Array, out: Array) -> None:
    """out[places[i]] += weights[i] z[i] other[i]'."""
    for i in range(len(places)):
        for a in range(z.shape[1]):
            factor = weights[i] * z[i, a]
            for b in range(other.shape[1]):
                out[np.uintp(places[i]), a, b] += factor * other[i, b]


@kernel(_CODES, MATRIX, MATRIX, CUBE, REAL[::1], reorder=True)
def block_quadratic(places: Array, z: Array, other: Array, blocks: Array, out: Array) -> None:
    """out[i] = z[i]' blocks[places[i]] other[i]."""
    for i in range(len(places)):
        sums = 0.0
        for a in range(z.shape[1]):
            for b in range(other.shape[1]):
                sums += z[i, a] * blocks[np.uintp(places[i]), a, b] * other[i, b]
        out[i] = sums


@kernel(_CODES, MATRIX, *_RUNS, MATRIX, REAL[:, ::1])
def border_gram(
    codes: Array, z: Array, starts: Array, values: Array, owners: Array, weights: Array, out: Array
) -> None:
    """out += Z'WL, for the `weights` between this group's linear predictor and each, (K, n)."""
    runs = starts.shape[1]
    width = z.shape[1]
    stride = out.shape[1]
    for i in range(len(codes)):
        corner = np.intp(codes[i]) * width * stride
        for r in range(runs):
            weight = splat(weights[np.uintp(owners[r]), i])
            run = multiply(weight, load(values, 4 * (i * runs + r)))
            for a in range(width):
                at = corner + a * stride + starts[i, r]
                store(out, at, multiply_add(splat(z[i, a]), run, load(out, at)))


@kernel(_CODES, MATRIX, *_RUNS, MATRIX, REAL[:, ::1])
def border_quadratic(
    codes: Array, z: Array, starts: Array, values: Array, owners: Array, matrix: Array, out: Array
) -> None:
    """out[k, i] += z[i]' M (row i of L for linear predictor k)."""
    runs = starts.shape[1]
    width = z.shape[1]
    stride = matrix.shape[1]
    for i in range(len(codes)):
        corner = np.intp(codes[i]) * width * stride
        for r in range(runs):
            sums = splat(0.0)
            for a in range(width):
                row = load(matrix, corner + a * stride + starts[i, r])
                sums = multiply_add(splat(z[i, a]), row, sums)
            out[np.uintp(owners[r]), i] += total(multiply(sums, load(values, 4 * (i * runs + r))))
