"""The Gaussian family."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from batten.arrays import Array
from batten.families.family import MeanFamily, plain_constant


@dataclass(frozen=True)
class Gaussian(MeanFamily):
    link: str = "identity"

    name = "gaussian"
    links = ("identity", "log", "inverse", "sqrt")
    canonical_link = "identity"
    scale_known = False
    is_normal = True

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        return weight * np.square(y - mu)

    def variance(self, mu: Array) -> float:
        return 1.0

    def log_constant(self, y: Array, weight: Array, scale: float) -> float:
        return plain_constant(weight, scale)

    def likeliest_scale(self, deviance: float, count: int, total_weight: float) -> float:
        return deviance / count

    def cdf(self, y: Array, mu: Array, weight: Array, scale: float) -> Array:
        return ndtr((y - mu) * np.sqrt(weight / scale))

    def draw(self, random: np.random.Generator, mu: Array, weight: Array, scale: float) -> Array:
        return random.normal(mu, np.sqrt(scale / weight))
