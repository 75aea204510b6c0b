"""Coordinate descent on the columns themselves (Friedman, Hastie and Tibshirani 2010).

`columns`, (p, n), have length one, but for the intercept's, which is first. Several problems share
them, each with its own weights, and so each other array has a row for each problem.
"""

import numba
import numpy as np

from batten.arrays import Array
from batten.compiled import INT, MATRIX, REAL, VECTOR, kernel
from batten.methods.elastic_net.descent import shuffle

_WRITTEN = REAL[:, ::1]
_helper = numba.njit(fastmath={"contract", "reassoc"}, error_model="numpy", nogil=True)


@numba.njit(inline="always")
def _dot(columns: Array, j: int, v: Array) -> float:
    total = 0.0
    for i in range(len(v)):
        total += columns[j, i] * v[i]
    return total


@_helper
def _admit(
    columns: Array,
    sds: Array,
    lasso: float,
    residual: Array,
    reference: Array,
    bounds: Array,
    members: Array,
    count: int,
) -> int:
    """Add to the first `count` members each column whose score x'r beats its penalty.

    `bounds` are at least |x'q|, for the `reference` q, or negative for a member or a constant.
    Since |x'r| <= |a| |x'q| + |r - a q| for any a, few scores need to be worked out.
    """
    length = (reference * reference).sum()
    share = (reference * residual).sum() / length if length > 0 else 0.0
    distance = np.sqrt(((residual - share * reference) ** 2).sum())
    reference[:] = residual
    for j in range(len(bounds)):
        bounds[j] = abs(share) * bounds[j] + distance if bounds[j] >= 0 else -1.0
    for j in range(len(bounds)):
        if bounds[j] > lasso * sds[j]:
            bounds[j] = abs(_dot(columns, j, residual))
            if bounds[j] > lasso * sds[j]:
                bounds[j] = -1.0
                members[count] = j
                count += 1
    return count


@_helper
def _descend(
    columns: Array,
    sds: Array,
    weights: Array,
    residual: Array,
    lasso: float,
    ridge: float,
    tolerance: float,
    most_sweeps: int,
    beta: Array,
    bounds: Array,
    reference: Array,
) -> int:
    """With the intercept eliminated, so that m_j is a column's mean and h_j its sum of squares:

    b_j <- sign(z) (|z| - lasso sd_j)_+ / (h_j + ridge sd_j^2),  z = x_j'r + h_j b_j
    """
    members = np.empty(len(beta), dtype=np.intp)
    means = np.empty(len(beta))
    squares = np.empty(len(beta))
    total = weights.sum()
    shift = residual.sum() / total
    beta[0] += shift
    residual -= shift * weights
    count = 0
    for j in range(1, len(beta)):
        if beta[j] != 0:
            bounds[j] = -1.0
            members[count] = j
            count += 1
    ready = 0
    sweeps = 0
    while sweeps < most_sweeps:
        count = _admit(columns, sds, lasso, residual, reference, bounds, members, count)
        if count == ready:
            break
        for j in members[ready:count]:
            mean = _dot(columns, j, weights) / total
            square = 0.0
            for i in range(len(weights)):
                square += weights[i] * (columns[j, i] - mean) ** 2
            means[j] = mean
            squares[j] = square
        ready = count
        fall = np.inf
        while fall > tolerance and sweeps < most_sweeps:
            sweeps += 1
            fall = 0.0
            shuffle(members[:count], sweeps)
            for j in members[:count]:
                partial = _dot(columns, j, residual) + squares[j] * beta[j]
                excess = max(abs(partial) - lasso * sds[j], 0.0)
                best = np.copysign(excess, partial) / (squares[j] + ridge * sds[j] ** 2)
                step = best - beta[j]
                if step != 0:
                    mean = means[j]
                    for i in range(len(weights)):
                        residual[i] -= step * weights[i] * (columns[j, i] - mean)
                    beta[j] = best
                    beta[0] -= step * mean
                    fall += squares[j] * step * step
    for j in members[:count]:
        bounds[j] = abs(_dot(columns, j, reference))
    return sweeps


@kernel(
    *(MATRIX, MATRIX, MATRIX, MATRIX, REAL, VECTOR, VECTOR, INT),
    *(_WRITTEN, _WRITTEN, _WRITTEN, INT[::1]),
)
def descend(
    columns: Array,
    sds: Array,
    weights: Array,
    scores: Array,
    lasso: float,
    ridges: Array,
    tolerances: Array,
    most_sweeps: int,
    betas: Array,
    bounds: Array,
    references: Array,
    sweeps: Array,
) -> None:
    """Move each beta to the least of its penalised quadratic. One of zero tolerance is left.

    For a change d in eta, that is d'Wd / 2 - scores'd + lasso |sd b|_1 + ridge |sd b|^2 / 2.
    """
    for f in range(len(betas)):
        if tolerances[f] > 0:
            sweeps[f] = _descend(
                columns,
                sds[f],
                weights[f],
                scores[f].copy(),
                lasso,
                ridges[f],
                tolerances[f],
                most_sweeps,
                betas[f],
                bounds[f],
                references[f],
            )


@kernel(MATRIX, MATRIX, MATRIX, _WRITTEN, _WRITTEN)
def evaluate(columns: Array, sds: Array, betas: Array, etas: Array, norms: Array) -> None:
    """etas += X beta, and norms += (|sd b|_1, |sd b|^2)."""
    for f in range(len(betas)):
        for j in range(len(columns)):
            slope = betas[f, j]
            if slope != 0:
                norms[0, f] += abs(sds[f, j] * slope)
                norms[1, f] += (sds[f, j] * slope) ** 2
                for i in range(columns.shape[1]):
                    etas[f, i] += slope * columns[j, i]


@kernel(MATRIX, MATRIX, REAL, _WRITTEN)
def extrapolate(older: Array, newer: Array, reach: float, out: Array) -> None:
    """newer + reach (newer - older), but zero for a slope that this would take past zero."""
    for f in range(len(out)):
        for j in range(out.shape[1]):
            guess = newer[f, j] + reach * (newer[f, j] - older[f, j])
            out[f, j] = guess if guess * newer[f, j] > 0 or j == 0 else 0.0
