"""The Poisson and quasipoisson families."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.special import betainc, gammaincc

from batten.arrays import Array
from batten.families.family import NOT_NEGATIVE, NUDGE, Family, MeanFamily, quasi_constant
from batten.families.special import LOG_2PI, over_counts, stirling_error, x_log_ratio


@dataclass(frozen=True)
class NonNegative(MeanFamily):
    """A response that may be exactly zero."""

    link: str = "log"

    links: ClassVar[tuple[str, ...]] = ("log", "identity", "sqrt")
    rule = NOT_NEGATIVE
    boundaries = (0.0,)

    def first_mean(self, y: Array, weight: Array, mean: float) -> Array:
        return y + 0.1 * (mean or 1.0)

    def nudged(self, mean: float) -> Self:
        return replace(self, nudge=NUDGE * (min(mean, mean**0.5) or 1.0))

    def inside(self, y: Array) -> Array:
        return y + self.nudge


@dataclass(frozen=True)
class Poisson(NonNegative):
    name = "poisson"
    canonical_link = "log"
    discrete = True
    overdispersed_alternatives: ClassVar[tuple[str, ...]] = ("negative_binomial", "quasipoisson")
    fractional_alternative: ClassVar[str | None] = "quasipoisson"

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        return 2 * weight * (x_log_ratio(y, mu) - (y - mu))

    def variance(self, mu: Array) -> Array:
        return mu

    def variance_slope(self, mu: Array) -> Array:
        return 1 / mu

    def log_constant(self, y: Array, weight: Array, scale: float) -> float:
        return over_counts(saturated_poisson, y, weight)

    def cdf(self, y: Array, mu: Array, weight: Array, scale: float) -> Array:
        return np.where(y < 0, 0.0, gammaincc(np.floor(np.maximum(y, 0)) + 1, mu))

    def draw(self, random: np.random.Generator, mu: Array, weight: Array, scale: float) -> Array:
        return random.poisson(mu).astype(float)


def saturated_poisson(y: Array) -> Array:
    """The log probability of y when the mean is y."""
    positive = np.maximum(y, 1e-300)
    return np.where(y > 0, -stirling_error(positive) - (LOG_2PI + np.log(positive)) / 2, 0.0)


@dataclass(frozen=True)
class QuasiPoisson(Poisson):
    name = "quasipoisson"
    scale_known = False
    has_likelihood = False
    overdispersed_alternatives = ()
    fractional_alternative = None
    cdf = Family.cdf
    draw = Family.draw

    def log_constant(self, y: Array, weight: Array, scale: float) -> float:
        return quasi_constant(weight, scale)

    def cdf_range(self, y: Array, mu: Array, weight: Array, scale: float) -> Array | None:
        """For whole counts, that of the negative binomial with this mean and variance."""
        if (y % 1).any():
            return None
        excess = np.maximum(scale / weight - 1, 1e-6)
        ends = betainc(mu / excess, np.array([np.maximum(y, 1), y + 1]), 1 / (1 + excess))
        return ends * np.array([y > 0, np.ones(len(y))])
