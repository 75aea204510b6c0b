"""Numba kernels for the `Stencils` S of a surface. The other terms are runs, as in `kernels`.

S'WS is B + B', for a B that is held as a band: `band[i, p, j]` is its entry in row i and column
i - `lags[p]` + j - 3, for j < 7. Runs r and s of a stencil are `lags[pairs[r, s]]` nodes apart.
"""

import numba
import numpy as np

from batten.arrays import Array
from batten.compiled import CUBE, INT, INTS, MATRIX, REAL, VECTOR, kernel, reads
from batten.engine.lanes import load, multiply, multiply_add, splat, store, total

_STENCILS = reads(numba.int32, 1), MATRIX, MATRIX, INTS
_RUNS = reads(numba.int32, 2), CUBE, INTS


@kernel(*_STENCILS, VECTOR, REAL[::1])
def times(
    corners: Array, outer: Array, inner: Array, offsets: Array, beta: Array, out: Array
) -> None:
    """out += S beta."""
    for i in range(len(corners)):
        sums = splat(0.0)
        for r in range(len(offsets)):
            sums = multiply_add(splat(outer[i, r]), load(beta, corners[i] + offsets[r]), sums)
        out[i] += total(multiply(sums, load(inner, 4 * i)))


@kernel(*_STENCILS, VECTOR, REAL[::1])
def transposed_times(
    corners: Array, outer: Array, inner: Array, offsets: Array, v: Array, out: Array
) -> None:
    """out += S'v."""
    for i in range(len(corners)):
        run = multiply(splat(v[i]), load(inner, 4 * i))
        for r in range(len(offsets)):
            at = corners[i] + offsets[r]
            store(out, at, multiply_add(splat(outer[i, r]), run, load(out, at)))


@kernel(*_STENCILS, reads(INT, 2), VECTOR, REAL[:, :, ::1])
def gram(
    corners: Array,
    outer: Array,
    inner: Array,
    offsets: Array,
    pairs: Array,
    weights: Array,
    band: Array,
) -> None:
    """B + B' += S'WS."""
    step = 8 * band.shape[1] - 1
    for i in range(len(corners)):
        run = multiply(splat(weights[i]), load(inner, 4 * i))
        v0 = multiply(splat(inner[i, 0]), run)
        v1 = multiply(splat(inner[i, 1]), run)
        v2 = multiply(splat(inner[i, 2]), run)
        v3 = multiply(splat(inner[i, 3]), run)
        for r in range(len(offsets)):
            row = (corners[i] + offsets[r]) * (step + 1) + 3
            for s in range(r + 1):
                factor = splat(outer[i, r] * outer[i, s] * (0.5 if s == r else 1.0))
                at = row + 8 * pairs[r, s]
                store(band, at, multiply_add(factor, v0, load(band, at)))
                at += step
                store(band, at, multiply_add(factor, v1, load(band, at)))
                at += step
                store(band, at, multiply_add(factor, v2, load(band, at)))
                at += step
                store(band, at, multiply_add(factor, v3, load(band, at)))


@kernel(*_STENCILS, reads(INT, 2), CUBE, REAL[::1])
def quadratic(
    corners: Array,
    outer: Array,
    inner: Array,
    offsets: Array,
    pairs: Array,
    band: Array,
    out: Array,
) -> None:
    """out[i] += s_i' M s_i / 2, for the symmetric M that has these entries in the band."""
    step = 8 * band.shape[1] - 1
    for i in range(len(corners)):
        v0 = v1 = v2 = v3 = splat(0.0)
        for r in range(len(offsets)):
            row = (corners[i] + offsets[r]) * (step + 1) + 3
            for s in range(r + 1):
                factor = splat(outer[i, r] * outer[i, s] * (0.5 if s == r else 1.0))
                at = row + 8 * pairs[r, s]
                v0 = multiply_add(factor, load(band, at), v0)
                v1 = multiply_add(factor, load(band, at + step), v1)
                v2 = multiply_add(factor, load(band, at + 2 * step), v2)
                v3 = multiply_add(factor, load(band, at + 3 * step), v3)
        sums = multiply_add(splat(inner[i, 1]), v1, multiply(splat(inner[i, 0]), v0))
        sums = multiply_add(splat(inner[i, 3]), v3, multiply_add(splat(inner[i, 2]), v2, sums))
        out[i] += total(multiply(sums, load(inner, 4 * i)))


@kernel(*_STENCILS, *_RUNS, MATRIX, REAL[:, ::1])
def border_gram(
    corners: Array,
    outer: Array,
    inner: Array,
    offsets: Array,
    starts: Array,
    values: Array,
    owners: Array,
    weights: Array,
    out: Array,
) -> None:
    """out += S'WL, for the `weights` between the surface's linear predictor and each, (K, n)."""
    runs = starts.shape[1]
    stride = out.shape[1]
    for i in range(len(corners)):
        for c in range(runs):
            run = multiply(splat(weights[np.uintp(owners[c]), i]), load(values, 4 * (i * runs + c)))
            for r in range(len(offsets)):
                scaled = multiply(splat(outer[i, r]), run)
                for a in range(4):
                    at = (corners[i] + offsets[r] + a) * stride + starts[i, c]
                    store(out, at, multiply_add(splat(inner[i, a]), scaled, load(out, at)))


@kernel(*_STENCILS, *_RUNS, MATRIX, REAL[:, ::1])
def border_quadratic(
    corners: Array,
    outer: Array,
    inner: Array,
    offsets: Array,
    starts: Array,
    values: Array,
    owners: Array,
    matrix: Array,
    out: Array,
) -> None:
    """out[k, i] += s_i' M (row i of L for linear predictor k)."""
    runs = starts.shape[1]
    stride = matrix.shape[1]
    for i in range(len(corners)):
        for c in range(runs):
            sums = splat(0.0)
            for r in range(len(offsets)):
                part = splat(0.0)
                for a in range(4):
                    row = load(matrix, (corners[i] + offsets[r] + a) * stride + starts[i, c])
                    part = multiply_add(splat(inner[i, a]), row, part)
                sums = multiply_add(splat(outer[i, r]), part, sums)
            out[np.uintp(owners[c]), i] += total(multiply(sums, load(values, 4 * (i * runs + c))))


@kernel(CUBE, INTS, INTS, MATRIX, REAL[:, ::1])
def band_times(band: Array, lags: Array, nodes: Array, table: Array, out: Array) -> None:
    """out += B[nodes] table."""
    for i, node in enumerate(nodes):
        for p in range(len(lags)):
            for j in range(7):
                other = node - lags[p] + j - 3
                entry = band[node, p, j]
                if entry != 0 and 0 <= other < len(table):
                    for c in range(table.shape[1]):
                        out[i, c] += entry * table[np.uintp(other), c]


@kernel(MATRIX, INTS, MATRIX, INTS, REAL[:, :, ::1], reorder=True)
def band_of_product(left: Array, nodes: Array, right: Array, lags: Array, band: Array) -> None:
    """Fill the band's rows for these nodes with the entries of left right'."""
    for i, node in enumerate(nodes):
        for p in range(len(lags)):
            for j in range(7):
                other = node - lags[p] + j - 3
                if 0 <= other < len(right):
                    entry = 0.0
                    for c in range(left.shape[1]):
                        entry += left[i, c] * right[np.uintp(other), c]
                    band[node, p, j] = entry
