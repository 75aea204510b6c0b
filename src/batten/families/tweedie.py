"""The Tweedie family: a Poisson sum of gamma amounts, with variance scale * mu^p, 1 < p < 2."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
from scipy.special import expit, gammainc, gammaln, logit, ndtr

from batten.arrays import Array
from batten.families.family import NUDGE
from batten.families.poisson import NonNegative
from batten.families.special import LOG_2PI, stirling_error
from batten.limits import number_between

_STEP = 1 / 32  # of the table of the density, in log(claims)
_MOST_CLAIMS = 1e7


@dataclass(frozen=True)
class Tweedie(NonNegative):
    """The working parameter is logit(p - 1).

    As in mgcv, an estimated p stays in [1.01, 1.99]. With a given p the scale is Pearson's.
    Each row's prior weight divides the scale.
    """

    name = "tweedie"
    links = ("log", "identity", "sqrt", "inverse")
    scale_known = False
    plain_scale = False
    theta_bounds = ((float(logit(0.01)), float(logit(0.99))),)

    @property
    def power(self) -> float:
        return 1 + float(expit(self.theta[0]))

    @property
    def parameters(self) -> dict[str, float]:
        return {"p": self.power}

    def nudged(self, mean: float) -> Self:
        return replace(self, nudge=NUDGE * (mean or 1.0))

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        p, observed = self.power, y - self.nudge
        own = np.exp((2 - p) * np.log(observed + 1e-300)) * (observed > 0) / ((1 - p) * (2 - p))
        return 2 * weight * (own + np.exp((1 - p) * np.log(mu)) * (mu / (2 - p) + y / (p - 1)))

    def variance(self, mu: Array) -> Array:
        return np.exp(self.power * np.log(mu))

    def variance_slope(self, mu: Array) -> Array:
        return self.power / mu

    def log_constant(self, y: Array, weight: Array, scale: float) -> float:
        """The density at y = mu is f(claims) / y, so one table of f serves every row."""
        positive = np.flatnonzero(y > 0)
        if not len(positive):
            return 0.0
        p, log_y = self.power, np.log(y[positive])
        log_claims = (2 - p) * log_y - np.log(scale * (2 - p) / weight[positive])
        low, high = int(np.floor(log_claims.min())) - 1, int(np.ceil(log_claims.max())) + 1
        position = (log_claims - low) / _STEP - 1
        cell = position.astype(np.intp)
        u = position - cell
        a, b, c, d = (row.take(cell) for row in _density_table(p, low, high))
        return float(np.sum(a + u * (b + u * (c + u * d)) - log_y))

    def _compound(self, mu: Array, weight: Array, scale: float) -> tuple[Array, float, Array]:
        """The mean number of claims, and the shape and scale of each."""
        p, spread = self.power, scale / weight
        return (
            mu ** (2 - p) / (spread * (2 - p)),
            (2 - p) / (p - 1),
            spread * (p - 1) * mu ** (p - 1),
        )

    def cdf(self, y: Array, mu: Array, weight: Array, scale: float) -> Array:
        """The sum over numbers of claims, in strides where many numbers are likely."""
        claims, shape, size = self._compound(mu, weight, scale)
        # With very many claims their chances are lost to rounding, and their sum is Gaussian.
        gaussian = ndtr((y - mu) / (size * np.sqrt(claims * shape * (1 + shape))))
        many = ~(claims < _MOST_CLAIMS)
        claims = np.where(many, 1.0, claims)
        step = np.maximum(np.floor(np.sqrt(claims / (1 + shape))), 1)
        count = np.maximum(np.floor(claims - 7 * np.sqrt(claims)), 1)
        total = np.exp(-claims)
        while (count < claims + 7 * np.sqrt(claims) + 7).any():
            chance = step * np.exp(count * np.log(claims) - claims - gammaln(count + 1))
            total = total + chance * gammainc(count * shape, np.maximum(y, 0) / size)
            count = count + step
        return np.where(y < 0, 0.0, np.where(many, gaussian, total))

    def draw(self, random: np.random.Generator, mu: Array, weight: Array, scale: float) -> Array:
        claims, shape, size = self._compound(mu, weight, scale)
        return random.gamma(random.poisson(claims) * shape, size)


@lru_cache(maxsize=32)
def _density_table(p: float, low: int, high: int) -> Array:
    """Cubic pieces, (4, cells), of the log density at y = mu = 1 against log(mean claims).

    The series of Dunn and Smyth (2005), summed about its peak. Where the peak is wide, terms
    are taken in strides, which is exact to rounding for so smooth a summand.
    """
    shape = (2 - p) / (p - 1)
    claims = np.exp(np.arange(low, high + _STEP, _STEP))[:, None]
    stride = np.maximum(np.floor(np.sqrt(claims / (1 + shape)) / 1.5), 1)
    count = np.maximum(np.round(claims) - 18 * stride, 1) + stride * np.arange(40)
    distance = count * np.log1p((count - claims) / claims) - (count - claims)
    terms = -stirling_error(count) - stirling_error(count * shape) - (1 + shape) * distance
    peak = terms.max(axis=1, keepdims=True)
    sums = stride * np.exp(terms - peak).sum(axis=1, keepdims=True)
    f = (peak + np.log(sums))[:, 0] + np.log(shape) / 2 - LOG_2PI
    through_four = np.linalg.inv(np.vander([-1.0, 0.0, 1.0, 2.0], increasing=True))
    return through_four @ np.array([f[:-3], f[1:-2], f[2:-1], f[3:]])


def tweedie(p: float | None = None) -> Tweedie:
    """Positive amounts with exact zeros. The power `p`, in (1, 2), is estimated unless given."""
    if p is None:
        return Tweedie(theta=(0.0,), free=(0,))
    return Tweedie(theta=(float(logit(number_between("p", p, 1, 2) - 1)),))
