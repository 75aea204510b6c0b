"""M-estimation by iteratively reweighted least squares (Huber 1981)."""

import numpy as np

from batten.arrays import Array
from batten.engine.model_matrix import HeldMatrix
from batten.fitting.convergence import Convergence
from batten.methods.robust.fit import RobustEstimate

TUNING_CONSTANTS = {"huber": 1.345, "bisquare": 4.685}  # 95% efficiency for Gaussian errors
_GAUSSIAN_MAD = 0.6745  # the median of |z|
_TOLERANCE = 1e-10  # a step's fall in the sum of squares, over sigma^2
_MOST_STEPS = 500


def _psi(name: str, u: Array) -> tuple[Array, Array]:
    """psi(u) / u and psi'(u). For r = |u| / c, the first is min(1, 1 / r) or (1 - r^2)_+^2."""
    r = abs(u) / TUNING_CONSTANTS[name]
    if name == "huber":
        return 1 / np.maximum(r, 1), r <= 1
    inside = 1 - np.square(np.minimum(r, 1))
    return inside * inside, inside * (5 * inside - 4)


def m_estimate(
    matrix: HeldMatrix, y: Array, weight: Array, beta: Array, psi: str
) -> RobustEstimate:
    """Solve X' psi(e / sigma) = 0 from `beta`, with sigma from the median absolute residual.

    The covariance is Huber's corrected one, as in `MASS::rlm`:

        K^2 sigma^2 sum(psi^2) / (n - p) / mean(psi')^2 (X'X)^-1
        K = 1 + p var(psi') / (n mean(psi')^2)
    """
    root = np.sqrt(weight)
    errors = y - matrix.times(beta)
    convergence = Convergence(False, "too many steps", _MOST_STEPS)
    rounding = 1e-15 * abs(y).max() + 1e-300
    for count in range(1, _MOST_STEPS + 1):
        sigma = max(float(np.median(abs(root * errors))) / _GAUSSIAN_MAD, rounding)
        robustness, slopes = _psi(psi, root * errors / sigma)
        score = matrix.transposed_times(weight * robustness * errors)
        step = np.linalg.lstsq(matrix.gram(weight * robustness), score, rcond=1e-14)[0]
        beta = beta + step
        errors = errors - matrix.times(step)
        if step @ score <= _TOLERANCE * sigma**2 or sigma <= 10 * rounding:
            convergence = Convergence(True, "the coefficients settled", count)
            break
    n = len(y)
    p = len(beta)
    correction = (1 + p * slopes.var(ddof=1) / (n * slopes.mean() ** 2)) / slopes.mean()
    scale = np.square(root * errors * robustness).sum() / (n - p) * correction**2
    covariance = scale * np.linalg.inv(matrix.gram(weight))
    return RobustEstimate(beta=beta, covariance=covariance, sigma=sigma, convergence=convergence)
