"""The binomial and quasibinomial families. y is a proportion, and its weight the trials."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.special import betainc, gammaln, xlog1py, xlogy

from batten.arrays import Array
from batten.errors import BattenError, listing
from batten.families.distribution import Distribution, Parameter
from batten.families.family import quasi_constant
from batten.families.likelihood import BOUNDARY_SHIFT
from batten.families.mean import MeanFamily
from batten.families.special import x_log_ratio
from batten.families.support import Support

_ROUNDING = 1e-9  # a proportion times its trials may fall this far short of a whole number


class BinomialDistribution(Distribution):
    """The proportion of successes in a given number of `trials`."""

    name = "binomial"
    parameters = (Parameter("mean", "logit", lambda mean, sd: mean),)
    support = Support(0.0, 1.0, closed=True, advice="for counts, write cbind(successes, failures)")

    def log_density(self, y: Array, mu: Array, trials: Array | float = 1.0) -> Array:
        return _log_ways(y, trials) + trials * (xlogy(y, mu) + xlog1py(1 - y, -mu))

    def cdf(self, y: Array, mu: Array, trials: Array | float = 1.0) -> Array:
        count = np.floor(y * trials + _ROUNDING)
        inside = betainc(np.maximum(trials - count, 1), count + 1, 1 - mu)
        return np.where(count >= trials, 1.0, inside)

    def draw(self, random: np.random.Generator, mu: Array, trials: Array | float = 1.0) -> Array:
        return random.binomial(np.asarray(trials, dtype=np.int64), mu) / trials


def _log_ways(y: Array, trials: Array | float) -> Array:
    return gammaln(trials + 1) - gammaln(trials * y + 1) - gammaln(trials * (1 - y) + 1)


@dataclass(frozen=True)
class Binomial(MeanFamily):
    link: str = "logit"

    name = "binomial"
    links = ("logit", "probit", "cloglog", "cauchit", "log", "identity")
    canonical_link = "logit"
    distribution: ClassVar[Distribution | None] = BinomialDistribution()
    support = BinomialDistribution.support
    takes_levels = True
    takes_trials = True
    discrete = True
    overdispersed_alternatives: ClassVar[tuple[str, ...]] = ("quasibinomial",)
    fractional_alternative: ClassVar[str | None] = "quasibinomial"

    def with_levels(self, levels: tuple[str, ...], label: str, factor_kind: str) -> Self:
        if len(levels) != 2:
            raise BattenError(
                f"A {self.name} response needs two levels, and {label!r} has {len(levels)}: "
                f'{listing(levels)}. Choose one, as in I({label} == "{levels[-1]}").'
            )
        return self

    def first_mean(self, y: Array, weight: Array, mean: float) -> Array:
        """As if each row had one more trial, with the mean outcome."""
        return (weight * y + np.clip(mean, 1e-6, 1 - 1e-6)) / (weight + 1)

    def for_fitting(self, mean: float) -> Self:
        return replace(self, boundary_shift=BOUNDARY_SHIFT)

    def inside(self, y: Array) -> Array:
        return np.clip(y, self.boundary_shift, 1 - self.boundary_shift)

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        return 2 * weight * (x_log_ratio(y, mu) + x_log_ratio(1 - y, 1 - mu))

    def variance(self, mu: Array) -> Array:
        return mu * (1 - mu)

    def variance_slope(self, mu: Array) -> Array:
        return (1 - 2 * mu) / (mu * (1 - mu))

    def log_constant(self, y: Array, weight: Array, scale: float) -> float:
        return self.reported_constant(y, weight, None, scale)

    def reported_constant(
        self, y: Array, weight: Array, trials: Array | None, scale: float
    ) -> float:
        mixed = np.flatnonzero((y > 0) & (y < 1))
        y = y[mixed]
        weight = weight[mixed]
        size = weight if trials is None else trials[mixed]
        ways = _log_ways(y, size)
        return float(weight @ (ways / size + y * np.log(y) + (1 - y) * np.log1p(-y)))

    def row_parameters(self, mu: Array, weight: Array, scale: float) -> tuple[Array, Array]:
        return mu, whole_trials(weight)


def whole_trials(weight: Array) -> Array:
    """The number of trials that each prior weight stands for."""
    return np.maximum(np.round(weight), 1)


@dataclass(frozen=True)
class QuasiBinomial(Binomial):
    name = "quasibinomial"
    scale_known = False
    has_likelihood = False
    overdispersed_alternatives = ()
    fractional_alternative = None
    distribution = None

    def log_constant(self, y: Array, weight: Array, scale: float) -> float:
        return quasi_constant(weight, scale)

    def cdf_range(self, y: Array, mu: Array, weight: Array, scale: float) -> Array | None:
        """Binary responses can only be Bernoulli's."""
        binary = np.isin(y, (0, 1)).all()
        return Binomial().cdf_range(y, mu, np.ones(len(y)), 1.0) if binary else None
