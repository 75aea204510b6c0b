"""The Poisson and quasipoisson families."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.special import betainc, gammaincc

from batten.arrays import Array
from batten.families.distribution import Distribution, Parameter
from batten.families.family import quasi_constant
from batten.families.likelihood import BOUNDARY_SHIFT
from batten.families.mean import START_SHIFT, MeanFamily
from batten.families.special import LOG_2PI, over_counts, stirling_error, x_log_ratio
from batten.families.support import COUNTS, NOT_NEGATIVE

_LEAST_EXCESS = 1e-6  # of variance over the mean: less is taken as Poisson's


class PoissonDistribution(Distribution):
    name = "poisson"
    parameters = (Parameter("mean", "log", lambda mean, sd: mean),)
    support = COUNTS

    def log_density(self, y: Array, mu: Array) -> Array:
        return saturated_poisson(y) - (x_log_ratio(y, mu) - (y - mu))

    def cdf(self, y: Array, mu: Array) -> Array:
        return gammaincc(y + 1, mu)

    def draw(self, random: np.random.Generator, mu: Array) -> Array:
        return random.poisson(mu)


@dataclass(frozen=True)
class NonNegative(MeanFamily):
    """A response that may be exactly zero."""

    link: str = "log"

    links: ClassVar[tuple[str, ...]] = ("log", "identity", "sqrt")
    support = NOT_NEGATIVE

    def first_mean(self, y: Array, weight: Array, mean: float) -> Array:
        return y + START_SHIFT * (mean or 1.0)

    def for_fitting(self, mean: float) -> Self:
        return replace(self, boundary_shift=BOUNDARY_SHIFT * (min(mean, mean**0.5) or 1.0))

    def inside(self, y: Array) -> Array:
        return y + self.boundary_shift


@dataclass(frozen=True)
class Poisson(NonNegative):
    name = "poisson"
    distribution: ClassVar[Distribution | None] = PoissonDistribution()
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
    distribution = None

    def log_constant(self, y: Array, weight: Array, scale: float) -> float:
        return quasi_constant(weight, scale)

    def cdf_range(self, y: Array, mu: Array, weight: Array, scale: float) -> Array | None:
        """For whole counts, that of the negative binomial with this mean and variance."""
        if (y % 1).any():
            return None
        excess = np.maximum(scale / weight - 1, _LEAST_EXCESS)
        ends = betainc(mu / excess, np.array([np.maximum(y, 1), y + 1]), 1 / (1 + excess))
        return ends * np.array([y > 0, np.ones(len(y))])
