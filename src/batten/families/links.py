"""Link functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from batten.arrays import Array

_EPS = np.finfo(float).eps


@dataclass(frozen=True)
class Link:
    """eta = forward(mu) and mu = inverse(eta).

    `slope(eta, mu)` is d mu / d eta, and `bend(eta, mu)` is the derivative of its logarithm.
    """

    forward: Callable[[Any], Any]
    inverse: Callable[[Array], Array]
    slope: Callable[[Array, Array], Any]
    bend: Callable[[Array, Array], Any]
    increasing: bool = True
    is_identity: bool = False
    ends_at_zero: bool = False  # eta cannot cross zero
    has_pole: bool = False  # mu is infinite where eta is zero


def _probability(p: Array) -> Array:
    return np.clip(p, _EPS, 1 - _EPS, out=p)


def _logistic(eta: Array) -> Array:
    odds_against = np.exp(-eta)
    odds_against += 1
    return _probability(np.reciprocal(odds_against, out=odds_against))


LINKS = {
    "identity": Link(
        lambda mu: mu, lambda eta: eta, lambda eta, mu: 1.0, lambda eta, mu: 0.0, is_identity=True
    ),
    "log": Link(
        np.log, lambda eta: np.exp(np.maximum(eta, -300)), lambda eta, mu: mu, lambda eta, mu: 1.0
    ),
    "logit": Link(
        special.logit, _logistic, lambda eta, mu: mu * (1 - mu), lambda eta, mu: 1 - 2 * mu
    ),
    "probit": Link(
        special.ndtri,
        lambda eta: _probability(special.ndtr(eta)),
        lambda eta, mu: np.maximum(np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi), _EPS),
        lambda eta, mu: -np.clip(eta, -8, 8),
    ),
    "cloglog": Link(
        lambda mu: np.log(-np.log1p(-mu)),
        lambda eta: _probability(-np.expm1(-np.exp(eta))),
        lambda eta, mu: (mu - 1) * np.log1p(-mu),
        lambda eta, mu: 1 + np.log1p(-mu),
    ),
    "cauchit": Link(
        lambda mu: np.tan(np.pi * (mu - 0.5)),
        lambda eta: _probability(np.arctan2(1, -eta) / np.pi),
        lambda eta, mu: 1 / (np.pi * (1 + eta**2)),
        lambda eta, mu: -2 * eta / (1 + eta**2),
    ),
    "inverse": Link(
        lambda mu: np.divide(1, mu),
        lambda eta: 1 / eta,
        lambda eta, mu: -(mu**2),
        lambda eta, mu: -2 * mu,
        increasing=False,
        ends_at_zero=True,
        has_pole=True,
    ),
    "inverse_squared": Link(
        lambda mu: np.divide(1, mu**2),
        lambda eta: 1 / np.sqrt(eta),
        lambda eta, mu: -(mu**2) * mu / 2,
        lambda eta, mu: -1.5 / eta,
        increasing=False,
        ends_at_zero=True,
        has_pole=True,
    ),
    "sqrt": Link(
        np.sqrt,
        lambda eta: np.where(eta > 0, eta**2, np.nan),
        lambda eta, mu: 2 * eta,
        lambda eta, mu: 1 / eta,
        ends_at_zero=True,
    ),
}
