"""The gamma family."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc

from batten.arrays import Array, are_unit
from batten.families.distribution import Distribution, Parameter
from batten.families.mean import MeanFamily
from batten.families.special import LOG_2PI, stirling_error
from batten.families.support import POSITIVE


class GammaDistribution(Distribution):
    """The variance is dispersion * mean^2."""

    name = "gamma"
    parameters = (
        Parameter("mean", "log", lambda mean, sd: mean),
        Parameter("dispersion", "log", lambda mean, sd: (sd / mean) ** 2),
    )
    support = POSITIVE

    def log_density(self, y: Array, mu: Array, dispersion: Array) -> Array:
        return _saturated(1 / dispersion) - np.log(y) - (y / mu - 1 - np.log(y / mu)) / dispersion

    def cdf(self, y: Array, mu: Array, dispersion: Array) -> Array:
        return gammainc(1 / dispersion, y / (dispersion * mu))

    def draw(self, random: np.random.Generator, mu: Array, dispersion: Array) -> Array:
        return random.gamma(1 / dispersion, mu * dispersion)


@dataclass(frozen=True)
class Gamma(MeanFamily):
    link: str = "inverse"

    name = "gamma"
    links = ("inverse", "log", "identity", "sqrt")
    canonical_link = "inverse"
    scale_known = False
    plain_scale = False
    distribution = GammaDistribution()
    support = POSITIVE

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        ratio = y / mu
        return 2 * weight * (ratio - 1 - np.log(ratio))

    def variance(self, mu: Array) -> Array:
        return mu * mu

    def variance_slope(self, mu: Array) -> Array:
        return 2 / mu

    def log_constant(self, y: Array, weight: Array, scale: float) -> float:
        shapes = (weight[:1] if are_unit(weight) else weight) / scale
        return float(_saturated(shapes).mean() * len(y) - np.log(y).sum()) if len(y) else 0.0

    def reported_constant(
        self, y: Array, weight: Array, trials: Array | None, scale: float
    ) -> float:
        return float(weight @ (_saturated(np.array([1 / scale])) - np.log(y)))


def _saturated(shape: Array) -> Array:
    """The log density at 1 of the gamma distribution with mean 1."""
    return (np.log(shape) - LOG_2PI) / 2 - stirling_error(shape)
