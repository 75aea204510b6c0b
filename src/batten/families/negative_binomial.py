"""The negative binomial family, with variance mu + mu^2 / theta."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc

from batten.arrays import Array
from batten.families.poisson import NonNegative, saturated_poisson
from batten.families.special import over_counts, stirling_error, x_log_ratio
from batten.limits import number_between


@dataclass(frozen=True)
class NegativeBinomial(NonNegative):
    """The working parameter is log(theta)."""

    name = "negative_binomial"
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
        excess = np.sum(weight * (np.square(y - mu) - mu)) / np.sum(weight * mu * mu)
        return np.array([-np.log(np.clip(excess, 0.01, 10))])

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        pull = (y + self.size) * np.log1p((y - mu) / (mu + self.size))
        return 2 * weight * (x_log_ratio(y, mu) - pull)

    def variance(self, mu: Array) -> Array:
        return mu + mu * mu / self.size

    def variance_slope(self, mu: Array) -> Array:
        return 1 / mu + 1 / (mu + self.size)

    def log_constant(self, y: Array, weight: Array, scale: float) -> float:
        def saturated(count: Array) -> Array:
            spread = stirling_error(count + self.size) - stirling_error(self.size)
            return saturated_poisson(count) + spread - np.log1p(count / self.size) / 2

        return over_counts(saturated, y, weight)

    def cdf(self, y: Array, mu: Array, weight: Array, scale: float) -> Array:
        inside = betainc(self.size, np.floor(np.maximum(y, 0)) + 1, self.size / (self.size + mu))
        return np.where(y < 0, 0.0, inside)

    def draw(self, random: np.random.Generator, mu: Array, weight: Array, scale: float) -> Array:
        return random.poisson(random.gamma(self.size, mu / self.size)).astype(float)


def negative_binomial(theta: float | None = None) -> NegativeBinomial:
    """Overdispersed counts, with variance mu + mu^2 / theta. `theta` is estimated unless given."""
    if theta is None:
        return NegativeBinomial(theta=(0.0,), free=(0,))
    return NegativeBinomial(theta=(float(np.log(number_between("theta", theta, 0))),))
