"""M-estimation, and linear quantile regression."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from batten.arrays import Array
from batten.engine.model_matrix import HeldMatrix
from batten.errors import BattenError
from batten.fitting.convergence import Convergence

_MOST_STEPS = 500
_SOLVED = Convergence(True, "the linear programme was solved")
_CORNERS = {"huber": 1.345, "bisquare": 4.685}  # 95% efficiency for Gaussian errors


@dataclass(frozen=True)
class RobustFit:
    """The coefficients' covariance is `covariance`; `spread` is the residuals' robust scale."""

    beta: Array
    covariance: Array
    spread: float
    convergence: Convergence


def _psi(kind: str, u: Array) -> tuple[Array, Array]:
    """psi(u) / u, and the derivative of psi."""
    share = abs(u) / _CORNERS[kind]
    if kind == "huber":
        return 1 / np.maximum(share, 1), share <= 1
    inside = 1 - np.square(np.minimum(share, 1))
    return inside * inside, inside * (5 * inside - 4)


def m_estimate(matrix: HeldMatrix, y: Array, weight: Array, beta: Array, kind: str) -> RobustFit:
    """Reweighted least squares from `beta`, with the scale from the median absolute residual.

    The covariance is Huber's (1981) corrected one, as in `MASS::rlm`.
    """
    root, errors = np.sqrt(weight), y - matrix.times(beta)
    ended = Convergence(False, "too many steps", _MOST_STEPS)
    negligible = 1e-15 * abs(y).max() + 1e-300
    for count in range(1, _MOST_STEPS + 1):
        spread = max(float(np.median(abs(root * errors))) / 0.6745, negligible)
        trust, slopes = _psi(kind, root * errors / spread)
        gram, pull = matrix.gram(weight * trust), matrix.transposed_times(weight * trust * errors)
        step = np.linalg.lstsq(gram, pull, rcond=1e-14)[0]
        beta, errors = beta + step, errors - matrix.times(step)
        if step @ pull <= 1e-10 * spread**2 or spread <= 10 * negligible:
            ended = Convergence(True, "the coefficients settled", count)
            break
    n, p, mean = len(y), len(beta), slopes.mean()
    correction = (1 + p * slopes.var(ddof=1) / (n * mean**2)) / mean
    scale = np.square(root * errors * trust).sum() / (n - p) * correction**2
    return RobustFit(beta, scale * np.linalg.inv(matrix.gram(weight)), spread, ended)


def _linear_programme(x: Array, y: Array, tau: float, outside: Array | float = 0.0) -> Array | None:
    """Solve the dual problem. `outside` is X'(tau - [below]) of the rows whose side is known."""
    from scipy.optimize import linprog

    target = np.broadcast_to(-outside, x.shape[1:])
    method = "highs-ds" if len(y) < 2000 else "highs-ipm"
    found = linprog(
        -y, A_eq=x.T, b_eq=target, bounds=(tau - 1, tau), method=method, options={"presolve": False}
    )
    return -found.eqlin.marginals if found.success else None


def quantile_coefficients(x: Array, y: Array, tau: float) -> Array:
    """The exact minimiser of the check loss.

    For many rows, a sample's fit shows which lie clearly above or below. Those enter only as a
    sum, and the signs are checked afterwards (Portnoy and Koenker 1997).
    """
    n, p = x.shape
    size = int(2 * (n * n * p) ** (1 / 3))
    if size < n / 2:
        rows = np.random.default_rng(0).choice(n, size // 2, replace=False)
        beta = quantile_coefficients(x[rows], y[rows], tau)
        reach = np.sqrt(
            np.einsum("ij,ij->i", x @ np.linalg.pinv(x[rows].T @ x[rows] + 1e-6 * np.eye(p)), x)
        )
        errors = y - x @ beta
        distance = abs(errors) / (reach + 1e-300)
        while size < n / 2:
            near = distance <= np.partition(distance, size)[size]
            for _ in range(5):
                outside = np.where(near, 0.0, tau - (errors < 0)) @ x
                if (step := _linear_programme(x[near], errors[near], tau, outside)) is None:
                    break
                crossed = ~near & (errors * (errors - x @ step) < 0)
                if not crossed.any():
                    return beta + step
                near |= crossed
            size *= 2
    if (found := _linear_programme(x, y, tau)) is None:
        raise BattenError("The linear programme for this quantile could not be solved.")
    return found


def _typical_size(errors: Array, y: Array) -> float:
    """The median of the errors that are more than rounding."""
    sizes = abs(errors)
    real = sizes[sizes > 1e-13 * abs(y)]
    return float(np.median(real[:: 1 + len(real) // 20_000])) if len(real) else 0.0


def _exact_quantile(x: Array, y: Array, beta: Array, tau: float) -> tuple[Array, Array, float]:
    """The coefficients, the errors and their typical size, from a start that outliers may spoil.

    The programme is solved only to a share of its largest error. But a far row counts by its side
    alone, so it is brought in, and the programme is solved again until the scale has settled.
    """
    errors, reach = y - x @ beta, 1e3
    unit = _typical_size(errors, y) or float(abs(errors).max())
    for _ in range(20):
        near = np.clip(errors / unit, -reach, reach)
        step = quantile_coefficients(x, near, tau)
        far = abs(near) == reach
        kept_sides = (np.sign(near[far]) * (near[far] - x[far] @ step) > 1e-3).all()
        beta = beta + unit * step
        errors = y - x @ beta
        size = _typical_size(errors, y)
        if kept_sides and not 0 < size < 0.01 * unit:
            break
        unit, reach = size or unit, reach if kept_sides else 100 * reach
    return beta, errors, unit


def quantile_fit(x: Array, y: Array, beta: Array, tau: float) -> RobustFit:
    """From the least squares `beta`. The covariance is Powell's (1991) kernel sandwich."""
    errors = y - x @ beta
    if not abs(errors).mean() > 1e-14 * abs(y).max():
        return RobustFit(beta, np.zeros((len(beta),) * 2), 0.0, _SOLVED)
    beta, errors, unit = _exact_quantile(x, y, beta, tau)
    z = ndtri(tau)
    window = (1.5 * 1.96**2 * np.exp(-z * z) / (2 * np.pi) / (2 * z * z + 1) / len(y)) ** (1 / 3)
    while not window < min(tau, 1 - tau):  # Hall and Sheather's bandwidth, kept inside (0, 1)
        window /= 2
    spread = min(errors.std(ddof=1), np.diff(np.quantile(errors, [0.25, 0.75]))[0] / 1.34) or unit
    width = (ndtri(tau + window) - ndtri(tau - window)) * spread
    density = np.exp(-np.square(errors / width) / 2) / (width * np.sqrt(2 * np.pi))
    bread = np.linalg.pinv((x.T * density) @ x, hermitian=True)
    return RobustFit(beta, tau * (1 - tau) * bread @ (x.T @ x) @ bread, spread, _SOLVED)
