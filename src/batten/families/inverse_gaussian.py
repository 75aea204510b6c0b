"""The inverse Gaussian family."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtr

from batten.arrays import Array
from batten.families.distribution import Distribution, Parameter
from batten.families.family import plain_constant
from batten.families.mean import MeanFamily
from batten.families.support import POSITIVE


class InverseGaussianDistribution(Distribution):
    """The variance is dispersion * mean^3."""

    name = "inverse_gaussian"
    parameters = (
        Parameter("mean", "log", lambda mean, sd: mean),
        Parameter("dispersion", "log", lambda mean, sd: sd**2 / mean**3),
    )
    support = POSITIVE

    def log_density(self, y: Array, mu: Array, dispersion: Array) -> Array:
        exponent = np.where(mu > 0, np.square(y / mu - 1) / (y * dispersion), np.nan)
        return -(exponent + np.log(2 * np.pi * dispersion) + 3 * np.log(y)) / 2

    def cdf(self, y: Array, mu: Array, dispersion: Array) -> Array:
        root = np.sqrt(1 / (dispersion * np.maximum(y, 1e-300)))
        log_reflected = 2 / (dispersion * mu) + log_ndtr(-root * (y / mu + 1))
        return ndtr(root * (y / mu - 1)) + np.exp(log_reflected)

    def draw(self, random: np.random.Generator, mu: Array, dispersion: Array) -> Array:
        return random.wald(mu, 1 / dispersion)


@dataclass(frozen=True)
class InverseGaussian(MeanFamily):
    link: str = "inverse_squared"

    name = "inverse_gaussian"
    links = ("inverse_squared", "log", "inverse", "identity")
    canonical_link = "inverse_squared"
    scale_known = False
    distribution = InverseGaussianDistribution()
    support = POSITIVE

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        return np.where(mu > 0, weight * np.square(y / mu - 1) / y, np.nan)

    def variance(self, mu: Array) -> Array:
        return mu * mu * mu

    def variance_slope(self, mu: Array) -> Array:
        return 3 / mu

    def log_constant(self, y: Array, weight: Array, scale: float) -> float:
        return plain_constant(weight, scale) - 1.5 * float(np.log(y).sum())

    def reported_constant(
        self, y: Array, weight: Array, trials: Array | None, scale: float
    ) -> float:
        return -float(weight @ (np.log(2 * np.pi * scale) + 3 * np.log(y))) / 2
