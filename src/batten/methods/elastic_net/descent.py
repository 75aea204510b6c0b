"""Coordinate descent for the elastic net on cross-products (Friedman, Hastie and Tibshirani 2010).

scikit-learn's warns where it stops early, and silencing that would change every thread's filters.
"""

import numpy as np

from batten.arrays import Array
from batten.engine.compiled import INT, MATRIX, REAL, VECTOR, kernel


@kernel(MATRIX, VECTOR, REAL, REAL, VECTOR, REAL, INT)
def descend(
    gram: Array, scores: Array, lasso: float, ridge: float, start: Array, tol: float, sweeps: int
) -> tuple[Array, bool]:
    """Minimise b'Gb / 2 - scores'b + lasso |b|_1 + ridge |b|^2 / 2, and say whether it settled.

    b_j <- sign(z) (|z| - lasso)_+ / (G_jj + ridge),  z = scores_j - sum_{k != j} G_jk b_k
    """
    beta = start.copy()
    gradient = scores.copy()
    for j in range(len(beta)):
        for k in range(len(beta)):
            gradient[k] -= gram[j, k] * beta[j]
    for _ in range(sweeps):
        largest = 0.0
        for j in range(len(beta)):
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
