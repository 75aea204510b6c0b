"""Linear quantile regression, by linear programming (Koenker 2005)."""

import numpy as np
from scipy.special import ndtri

from batten.arrays import Array
from batten.errors import BattenError
from batten.fitting.convergence import Convergence
from batten.methods.robust.fit import RobustEstimate

_SOLVED = Convergence(True, "the linear programme was solved")
_MOST_RESCALINGS = 20
_FARTHEST = 1e3  # typical errors, to which a far row is first brought in
_SETTLED = 0.01  # errors that shrink to less of their unit were solved too roughly
_MOST_SIMPLEX = 2000  # rows, past which the interior point method is quicker
_MOST_REPAIRS = 5  # of rows put on the wrong side, before the band of near rows is doubled
_GAUSSIAN_IQR = 1.34  # in standard deviations, to the digits that R uses


def _linear_programme(x: Array, y: Array, tau: float, outside: Array | float = 0.0) -> Array | None:
    """The dual problem: maximise y'd, with X'd = -outside and tau - 1 <= d <= tau.

    `outside` is X'(tau - [below]) of the rows whose side is known.
    """
    from scipy.optimize import linprog

    target = np.broadcast_to(-outside, x.shape[1:])
    method = "highs-ds" if len(y) < _MOST_SIMPLEX else "highs-ipm"
    solution = linprog(
        -y, A_eq=x.T, b_eq=target, bounds=(tau - 1, tau), method=method, options={"presolve": False}
    )
    return -solution.eqlin.marginals if solution.success else None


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
        inverse = np.linalg.pinv(x[rows].T @ x[rows] + 1e-6 * np.eye(p))
        se = np.sqrt(np.einsum("ij,ij->i", x @ inverse, x))
        errors = y - x @ beta
        distance = abs(errors) / (se + 1e-300)
        while size < n / 2:
            near = distance <= np.partition(distance, size)[size]
            for _ in range(_MOST_REPAIRS):
                outside = np.where(near, 0.0, tau - (errors < 0)) @ x
                if (step := _linear_programme(x[near], errors[near], tau, outside)) is None:
                    break
                crossed = ~near & (errors * (errors - x @ step) < 0)
                if not crossed.any():
                    return beta + step
                near |= crossed
            size *= 2
    if (solution := _linear_programme(x, y, tau)) is None:
        raise BattenError("The linear programme for this quantile could not be solved.")
    return solution


def _typical_size(errors: Array, y: Array) -> float:
    """The median of the errors that are more than rounding."""
    sizes = abs(errors)
    real = sizes[sizes > 1e-13 * abs(y)]
    return float(np.median(real[:: 1 + len(real) // 20_000])) if len(real) else 0.0


def _exact_quantile(
    x: Array, y: Array, beta: Array, tau: float
) -> tuple[Array, float, Convergence]:
    """The coefficients and their errors' typical size, from a start that outliers may spoil.

    The programme is solved only to a share of its largest error. But a far row counts by its side
    alone, so it is brought in, and the programme is solved again until the scale has settled.
    """
    errors = y - x @ beta
    reach = _FARTHEST
    unit = _typical_size(errors, y) or float(abs(errors).max())
    for _ in range(_MOST_RESCALINGS):
        near = np.clip(errors / unit, -reach, reach)
        step = quantile_coefficients(x, near, tau)
        far = abs(near) == reach
        kept_sides = (np.sign(near[far]) * (near[far] - x[far] @ step) > 1e-3).all()
        beta = beta + unit * step
        errors = y - x @ beta
        size = _typical_size(errors, y)
        if kept_sides and not 0 < size < _SETTLED * unit:
            return beta, unit, _SOLVED
        unit = size or unit
        if not kept_sides:
            reach *= 100
    return beta, unit, Convergence(False, "the errors' scale did not settle", _MOST_RESCALINGS)


def quantile_fit(x: Array, y: Array, beta: Array, tau: float) -> RobustEstimate:
    """From the least squares `beta`. The covariance is Powell's (1991) kernel sandwich:

    tau (1 - tau) (X'FX)^-1 X'X (X'FX)^-1,  with F the kernel density of each error at zero
    """
    errors = y - x @ beta
    if not abs(errors).mean() > 1e-14 * abs(y).max():
        return RobustEstimate(beta=beta, covariance=np.zeros((len(beta),) * 2), convergence=_SOLVED)
    beta, unit, convergence = _exact_quantile(x, y, beta, tau)
    errors = y - x @ beta
    z = ndtri(tau)
    window = (1.5 * 1.96**2 * np.exp(-z * z) / (2 * np.pi) / (2 * z * z + 1) / len(y)) ** (1 / 3)
    while not window < min(tau, 1 - tau):  # Hall and Sheather's bandwidth, kept inside (0, 1)
        window /= 2
    iqr = np.diff(np.quantile(errors, [0.25, 0.75]))[0]
    sd = min(errors.std(ddof=1), iqr / _GAUSSIAN_IQR) or unit
    width = (ndtri(tau + window) - ndtri(tau - window)) * sd
    density = np.exp(-np.square(errors / width) / 2) / (width * np.sqrt(2 * np.pi))
    bread = np.linalg.pinv((x.T * density) @ x, hermitian=True)
    covariance = tau * (1 - tau) * bread @ (x.T @ x) @ bread
    return RobustEstimate(beta=beta, covariance=covariance, convergence=convergence)
