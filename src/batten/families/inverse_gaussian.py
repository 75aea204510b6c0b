"""The inverse Gaussian family."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtr

from batten.arrays import Array
from batten.families.family import POSITIVE, MeanFamily, plain_constant


@dataclass(frozen=True)
class InverseGaussian(MeanFamily):
    link: str = "inverse_squared"

    name = "inverse_gaussian"
    links = ("inverse_squared", "log", "inverse", "identity")
    canonical_link = "inverse_squared"
    scale_known = False
    rule = POSITIVE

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

    def cdf(self, y: Array, mu: Array, weight: Array, scale: float) -> Array:
        shape, y = weight / scale, np.maximum(y, 1e-300)
        root = np.sqrt(shape / y)
        return ndtr(root * (y / mu - 1)) + np.exp(2 * shape / mu + log_ndtr(-root * (y / mu + 1)))

    def draw(self, random: np.random.Generator, mu: Array, weight: Array, scale: float) -> Array:
        return random.wald(mu, weight / scale)
