"""The gamma family."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc

from batten.arrays import Array, are_unit
from batten.families.family import POSITIVE, MeanFamily
from batten.families.special import LOG_2PI, stirling_error


@dataclass(frozen=True)
class Gamma(MeanFamily):
    link: str = "inverse"

    name = "gamma"
    links = ("inverse", "log", "identity", "sqrt")
    canonical_link = "inverse"
    scale_known = False
    plain_scale = False
    rule = POSITIVE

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

    def cdf(self, y: Array, mu: Array, weight: Array, scale: float) -> Array:
        return gammainc(weight / scale, np.maximum(y, 0) * weight / (scale * mu))

    def draw(self, random: np.random.Generator, mu: Array, weight: Array, scale: float) -> Array:
        return random.gamma(weight / scale, mu * scale / weight)


def _saturated(shape: Array) -> Array:
    """The log density at 1 of the gamma distribution with mean 1."""
    return (np.log(shape) - LOG_2PI) / 2 - stirling_error(shape)
