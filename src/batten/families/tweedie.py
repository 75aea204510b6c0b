"""The Tweedie family: a Poisson sum of gamma amounts, with variance scale * mu^p, 1 < p < 2."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
from scipy.special import expit, gammainc, gammaln, logit, ndtr

from batten.arrays import Array
from batten.families.distribution import Distribution, Parameter
from batten.families.likelihood import BOUNDARY_SHIFT
from batten.families.poisson import NonNegative
from batten.families.special import LOG_2PI, stirling_error
from batten.families.support import NOT_NEGATIVE
from batten.limits import number_between

_STEP = 1 / 32  # of the table of the density, in log(claims)
_MOST_CLAIMS = 1e7  # beyond this their chances are lost to rounding, and their sum is Gaussian
_REACH = 7  # standard deviations of the number of claims, beyond which the chance is under 1e-11


class TweedieDistribution(Distribution):
    """The last parameter is p - 1, which lies between 0 and 1."""

    name = "tweedie"
    parameters = (
        Parameter("mean", "log", lambda mean, sd: mean),
        Parameter("dispersion", "log", lambda mean, sd: sd**2 / mean**1.5),
        Parameter("p - 1", "logit", 0.5),
    )
    support = NOT_NEGATIVE

    def log_density(self, y: Array, mu: Array, dispersion: Array, excess: Array) -> Array:
        p = 1 + excess
        amount = np.where(y > 0, y, 1.0)
        claims, shape, _ = _compound(amount, dispersion, p)
        saturated = _log_series(claims[:, None], shape[:, None]) - np.log(amount)
        return saturated * (y > 0) - _half_deviance(y, y, mu, p) / dispersion

    def cdf(self, y: Array, mu: Array, dispersion: Array, excess: Array) -> Array:
        """The sum over numbers of claims, in strides where many numbers are likely."""
        claims, shape, size = _compound(mu, dispersion, 1 + excess)
        gaussian = ndtr((y - mu) / (size * np.sqrt(claims * shape * (1 + shape))))
        many = ~(claims < _MOST_CLAIMS)
        claims = np.where(many, 1.0, claims)
        stride = np.maximum(np.floor(np.sqrt(claims / (1 + shape))), 1)
        count = np.maximum(np.floor(claims - _REACH * np.sqrt(claims)), 1)
        total = np.exp(-claims)
        while (count < claims + _REACH * np.sqrt(claims) + _REACH).any():
            chance = stride * np.exp(count * np.log(claims) - claims - gammaln(count + 1))
            total = total + chance * gammainc(count * shape, y / size)
            count = count + stride
        return np.where(many, gaussian, total)

    def draw(
        self, random: np.random.Generator, mu: Array, dispersion: Array, excess: Array
    ) -> Array:
        claims, shape, size = _compound(mu, dispersion, 1 + excess)
        return random.gamma(random.poisson(claims) * shape, size)

    def variance(self, mu: Array, dispersion: Array, excess: Array) -> Array:
        return dispersion * mu ** (1 + excess)


def _compound(mu: Array, dispersion: Array, p: Array) -> tuple[Array, Array, Array]:
    """The mean number of claims, and the shape and scale of each."""
    claims = mu ** (2 - p) / (dispersion * (2 - p))
    return claims, (2 - p) / (p - 1), dispersion * (p - 1) * mu ** (p - 1)


def _half_deviance(observed: Array, y: Array, mu: Array, p: Array | float) -> Array:
    """y^(2-p) / ((1-p) (2-p)) + mu^(2-p) / (2-p) + y mu^(1-p) / (p-1).

    The first term has y as `observed`, before any shift.
    """
    first = np.exp((2 - p) * np.log(observed + 1e-300)) * (observed > 0) / ((1 - p) * (2 - p))
    return first + np.exp((1 - p) * np.log(mu)) * (mu / (2 - p) + y / (p - 1))


@dataclass(frozen=True)
class Tweedie(NonNegative):
    """The working parameter is logit(p - 1).

    As in mgcv, an estimated p stays in [1.01, 1.99]. With a given p the scale is Pearson's.
    Each row's prior weight divides the scale.
    """

    theta: tuple[float, ...] = (0.0,)
    free: tuple[int, ...] = (0,)

    name = "tweedie"
    distribution = TweedieDistribution()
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

    def for_fitting(self, mean: float) -> Self:
        return replace(self, boundary_shift=BOUNDARY_SHIFT * (mean or 1.0))

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        return 2 * weight * _half_deviance(y - self.boundary_shift, y, mu, self.power)

    def variance(self, mu: Array) -> Array:
        return np.exp(self.power * np.log(mu))

    def variance_slope(self, mu: Array) -> Array:
        return self.power / mu

    def log_constant(self, y: Array, weight: Array, scale: float) -> float:
        """The density at y = mu is f(claims) / y, so one table of f serves every row."""
        positive = np.flatnonzero(y > 0)
        if not len(positive):
            return 0.0
        p = self.power
        log_y = np.log(y[positive])
        log_claims = (2 - p) * log_y - np.log(scale * (2 - p) / weight[positive])
        low = int(np.floor(log_claims.min())) - 1
        high = int(np.ceil(log_claims.max())) + 1
        position = (log_claims - low) / _STEP - 1
        cell = position.astype(np.intp)
        u = position - cell
        a, b, c, d = (row.take(cell) for row in _density_table(p, low, high))
        return float(np.sum(a + u * (b + u * (c + u * d)) - log_y))

    def row_parameters(self, mu: Array, weight: Array, scale: float) -> tuple[Array, Array, float]:
        return mu, scale / weight, self.power - 1


def _log_series(claims: Array, shape: Array | float) -> Array:
    """The log density at y = mu = 1, for a column of mean numbers of claims.

    The series of Dunn and Smyth (2005), in 40 terms about its peak. Where the peak is wide, terms
    are taken in strides of 2/3 its sd, which is exact to rounding for so smooth a summand.
    """
    stride = np.maximum(np.floor(np.sqrt(claims / (1 + shape)) / 1.5), 1)
    count = np.maximum(np.round(claims) - 18 * stride, 1) + stride * np.arange(40)
    distance = count * np.log1p((count - claims) / claims) - (count - claims)
    terms = -stirling_error(count) - stirling_error(count * shape) - (1 + shape) * distance
    peak = terms.max(axis=1, keepdims=True)
    sums = stride * np.exp(terms - peak).sum(axis=1, keepdims=True)
    return (peak + np.log(sums) + np.log(shape) / 2 - LOG_2PI)[:, 0]


@lru_cache(maxsize=32)
def _density_table(p: float, low: int, high: int) -> Array:
    """Cubic pieces, (4, cells), of `_log_series` against log(claims)."""
    f = _log_series(np.exp(np.arange(low, high + _STEP, _STEP))[:, None], (2 - p) / (p - 1))
    through_four = np.linalg.inv(np.vander([-1.0, 0.0, 1.0, 2.0], increasing=True))
    return through_four @ np.array([f[:-3], f[1:-2], f[2:-1], f[3:]])


def tweedie(p: float | None = None) -> Tweedie:
    """Positive amounts with exact zeros. The power `p`, in (1, 2), is estimated unless given."""
    if p is None:
        return Tweedie()
    return Tweedie(theta=(float(logit(number_between("p", p, 1, 2) - 1)),), free=())
