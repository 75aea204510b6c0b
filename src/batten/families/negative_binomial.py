"""The negative binomial family, with variance mu + mu^2 / theta."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import betainc

from batten.arrays import Array
from batten.families.distribution import Distribution, Parameter
from batten.families.poisson import NonNegative, saturated_poisson
from batten.families.special import over_counts, stirling_error, x_log_ratio
from batten.families.support import COUNTS
from batten.limits import number_between


class NegativeBinomialDistribution(Distribution):
    name = "negative_binomial"
    parameters = (Parameter("mean", "log", lambda mean, sd: mean), Parameter("theta", "log", 1.0))
    support = COUNTS

    def log_density(self, y: Array, mu: Array, size: Array) -> Array:
        return _saturated(y, size) - _half_deviance(y, mu, size)

    def cdf(self, y: Array, mu: Array, size: Array) -> Array:
        return betainc(size, y + 1, size / (size + mu))

    def draw(self, random: np.random.Generator, mu: Array, size: Array) -> Array:
        return random.poisson(random.gamma(size, mu / size))


def _half_deviance(y: Array, mu: Array, size: Array | float) -> Array:
    """y log(y / mu) - (y + size) log((y + size) / (mu + size))."""
    return x_log_ratio(y, mu) - (y + size) * np.log1p((y - mu) / (mu + size))


def _saturated(y: Array, size: Array | float) -> Array:
    """The log probability of y when the mean is y."""
    errors = stirling_error(y + size) - stirling_error(size)
    return saturated_poisson(y) + errors - np.log1p(y / size) / 2


@dataclass(frozen=True)
class NegativeBinomial(NonNegative):
    """The working parameter is log(theta)."""

    theta: tuple[float, ...] = (0.0,)
    free: tuple[int, ...] = (0,)

    name = "negative_binomial"
    distribution = NegativeBinomialDistribution()
    theta_bounds = ((-12.0, 18.0),)
    discrete = True
    fractional_alternative = "quasipoisson"

    @property
    def size(self) -> float:
        return float(np.exp(self.theta[0]))

    @property
    def parameters(self) -> dict[str, float]:
        return {"theta": self.size}

    def first_theta(self, y: Array, mu: Array, weight: Array) -> Array:
        """By moments: E((y - mu)^2 - mu) = mu^2 / theta."""
        excess = np.sum(weight * (np.square(y - mu) - mu)) / np.sum(weight * mu * mu)
        return np.array([-np.log(np.clip(excess, 0.01, 10))])

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        return 2 * weight * _half_deviance(y, mu, self.size)

    def variance(self, mu: Array) -> Array:
        return mu + mu * mu / self.size

    def variance_slope(self, mu: Array) -> Array:
        return 1 / mu + 1 / (mu + self.size)

    def log_constant(self, y: Array, weight: Array, scale: float) -> float:
        return over_counts(partial(_saturated, size=self.size), y, weight)


def negative_binomial(theta: float | None = None) -> NegativeBinomial:
    """Overdispersed counts, with variance mu + mu^2 / theta. `theta` is estimated unless given."""
    if theta is None:
        return NegativeBinomial()
    return NegativeBinomial(theta=(float(np.log(number_between("theta", theta, 0))),), free=())
