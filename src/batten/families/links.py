"""Link functions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from batten.arrays import Array

_EPS = np.finfo(float).eps
_LEAST_LOG = -300  # of a mean, so that its square is above zero
_PROBIT_REACH = 8  # beyond this the probit's mean and slope are held at _EPS


@dataclass(frozen=True)
class Link:
    """eta = forward(mu) and mu = inverse(eta).

    slope(eta, mu) = d mu / d eta
    log_slope_derivative(eta, mu)  = d log|slope| / d eta
    """

    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    slope: Callable[[Array, Array], Array | float]
    log_slope_derivative: Callable[[Array, Array], Array | float]
    increasing: bool = True
    is_identity: bool = False
    ends_at_zero: bool = False  # eta cannot cross zero
    has_pole: bool = False  # mu is infinite where eta is zero
    reach: tuple[float, float] | None = None  # of eta, beyond which mu is held still

    @property
    def has_units(self) -> bool:
        """Whether eta is multiplied when mu is, as a power of it is and its logarithm is not."""
        return self.is_identity or self.ends_at_zero


def _probability(p: Array) -> Array:
    return np.clip(p, _EPS, 1 - _EPS, out=p)


def _logistic(eta: Array) -> Array:
    """More than twice as fast as SciPy's `expit`."""
    odds_against = np.exp(-eta)
    odds_against += 1
    return _probability(np.reciprocal(odds_against, out=odds_against))


LINKS = {
    "identity": Link(
        forward=lambda mu: mu,
        inverse=lambda eta: eta,
        slope=lambda eta, mu: 1.0,
        log_slope_derivative=lambda eta, mu: 0.0,
        is_identity=True,
    ),
    "log": Link(
        forward=np.log,
        inverse=lambda eta: np.exp(np.maximum(eta, _LEAST_LOG)),
        slope=lambda eta, mu: mu,
        log_slope_derivative=lambda eta, mu: 1.0,
        reach=(_LEAST_LOG, np.inf),
    ),
    "logit": Link(
        forward=special.logit,
        inverse=_logistic,
        slope=lambda eta, mu: mu * (1 - mu),
        log_slope_derivative=lambda eta, mu: 1 - 2 * mu,
        reach=(np.log(_EPS), -np.log(_EPS)),
    ),
    "probit": Link(
        forward=special.ndtri,
        inverse=lambda eta: _probability(special.ndtr(eta)),
        slope=lambda eta, mu: np.maximum(np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi), _EPS),
        log_slope_derivative=lambda eta, mu: -np.clip(eta, -_PROBIT_REACH, _PROBIT_REACH),
        reach=(special.ndtri(_EPS), -special.ndtri(_EPS)),
    ),
    "cloglog": Link(
        forward=lambda mu: np.log(-np.log1p(-mu)),
        inverse=lambda eta: _probability(-np.expm1(-np.exp(eta))),
        slope=lambda eta, mu: (mu - 1) * np.log1p(-mu),
        log_slope_derivative=lambda eta, mu: 1 + np.log1p(-mu),
        reach=(np.log(_EPS), np.log(-np.log(_EPS))),
    ),
    "cauchit": Link(
        forward=lambda mu: np.tan(np.pi * (mu - 0.5)),
        inverse=lambda eta: _probability(np.arctan2(1, -eta) / np.pi),
        slope=lambda eta, mu: 1 / (np.pi * (1 + eta**2)),
        log_slope_derivative=lambda eta, mu: -2 * eta / (1 + eta**2),
    ),
    "inverse": Link(
        forward=lambda mu: np.divide(1, mu),
        inverse=lambda eta: 1 / eta,
        slope=lambda eta, mu: -(mu**2),
        log_slope_derivative=lambda eta, mu: -2 * mu,
        increasing=False,
        ends_at_zero=True,
        has_pole=True,
    ),
    "inverse_squared": Link(
        forward=lambda mu: np.divide(1, mu**2),
        inverse=lambda eta: 1 / np.sqrt(eta),
        slope=lambda eta, mu: -(mu**2) * mu / 2,
        log_slope_derivative=lambda eta, mu: -1.5 / eta,
        increasing=False,
        ends_at_zero=True,
        has_pole=True,
    ),
    "sqrt": Link(
        forward=np.sqrt,
        inverse=lambda eta: np.where(eta > 0, eta**2, np.nan),
        slope=lambda eta, mu: 2 * eta,
        log_slope_derivative=lambda eta, mu: 1 / eta,
        ends_at_zero=True,
    ),
}
