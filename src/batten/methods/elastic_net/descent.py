"""Coordinate descent for the elastic net on cross-products (Friedman, Hastie and Tibshirani 2010).

scikit-learn's warns where it stops early, and silencing that would change every thread's filters.
"""

import numba
import numpy as np

from batten.arrays import Array
from batten.compiled import INT, MATRIX, REAL, VECTOR, kernel


@numba.njit(nogil=True)
def shuffle(values: Array, seed: int) -> None:
    """Correlated columns settle far sooner in a new order for each sweep (Lee and Wright 2019)."""
    state = np.uint64(seed)
    for k in range(len(values) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)  # Knuth's
        other = ((state >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
        values[k], values[other] = values[other], values[k]


@kernel(MATRIX, VECTOR, REAL, REAL, VECTOR, REAL, INT)
def descend(
    gram: Array, scores: Array, lasso: float, ridge: float, start: Array, tol: float, sweeps: int
) -> tuple[Array, bool]:
    """Minimise b'Gb / 2 - scores'b + lasso |b|_1 + ridge |b|^2 / 2, and say whether it settled.

    b_j <- sign(z) (|z| - lasso)_+ / (G_jj + ridge),  z = scores_j - sum_{k != j} G_jk b_k
    """
    beta = start.copy()
    gradient = scores.copy()
    for i in range(len(beta)):
        for k in range(len(beta)):
            gradient[k] -= gram[i, k] * beta[i]
    order = np.arange(len(beta))
    for sweep in range(sweeps):
        largest = 0.0
        shuffle(order, sweep)
        for j in order:
            partial = gradient[j] + gram[j, j] * beta[j]
            excess = abs(partial) - lasso
            best = np.sign(partial) * excess / (gram[j, j] + ridge) if excess > 0 else 0.0
            step = best - beta[j]
            if step != 0:
                for k in range(len(beta)):
                    gradient[k] -= gram[j, k] * step
                beta[j] = best
                largest = max(largest, abs(step) * np.sqrt(gram[j, j]))
        if largest < tol:
            return beta, True
    return beta, False
