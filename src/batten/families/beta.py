"""The beta family, with variance mu (1 - mu) / (1 + theta) (Ferrari and Cribari-Neto 2004)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import betainc, digamma, expit, gammaln, logit

from batten.arrays import Array
from batten.families.distribution import Distribution, Parameter
from batten.families.mean import MeanFamily
from batten.families.special import trigamma
from batten.families.support import Support
from batten.limits import number_between

_SETTLED = 1e-4  # a step in the logit of a row's best mean; the deviance's error is its square


class BetaDistribution(Distribution):
    name = "beta"
    parameters = (
        Parameter("mean", "logit", lambda mean, sd: mean),
        Parameter("theta", "log", lambda mean, sd: mean * (1 - mean) / sd**2),
    )
    support = Support(0.0, 1.0, advice="with exact zeros or ones, use 'quasibinomial'")

    def log_density(self, y: Array, mu: Array, precision: Array | float) -> Array:
        a = mu * precision
        b = (1 - mu) * precision
        log_beta = gammaln(a) + gammaln(b) - gammaln(precision)
        return (a - 1) * np.log(y) - log_beta + (b - 1) * np.log1p(-y)

    def cdf(self, y: Array, mu: Array, precision: Array) -> Array:
        return betainc(mu * precision, (1 - mu) * precision, y)

    def draw(self, random: np.random.Generator, mu: Array, precision: Array) -> Array:
        return random.beta(mu * precision, (1 - mu) * precision)


@dataclass(frozen=True)
class Beta(MeanFamily):
    """The working parameter is log(theta). The loss is -2 log-likelihood, not the deviance."""

    link: str = "logit"
    theta: tuple[float, ...] = (0.0,)
    free: tuple[int, ...] = (0,)

    name = "beta"
    links = ("logit", "probit", "cloglog", "cauchit")
    theta_bounds = ((-8.0, 18.0),)
    distribution: ClassVar[Distribution] = BetaDistribution()
    support = BetaDistribution.support

    @property
    def precision(self) -> float:
        return float(np.exp(self.theta[0]))

    @property
    def parameters(self) -> dict[str, float]:
        return {"theta": self.precision}

    def first_mean(self, y: Array, weight: Array, mean: float) -> Array:
        return 0.95 * y + 0.05 * mean

    def first_theta(self, y: Array, mu: Array, weight: Array) -> Array:
        """By moments: E(y - mu)^2 = mu (1 - mu) / (1 + theta)."""
        return np.log([np.clip(np.sum(mu * (1 - mu)) / np.sum(np.square(y - mu)) - 1, 0.5, 1e7)])

    def loss(self, y: Array, mu: Array, weight: Array) -> Array:
        return -2 * weight * self.distribution.log_density(y, mu, self.precision)

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        """A row's best mean is not y, and is found by scoring on the logit scale."""
        best = np.clip(y, 0.01 / (1 + self.precision), 1 - 0.01 / (1 + self.precision))
        for _ in range(30):
            score, information = self.in_mean(y, best, True)
            step = np.clip(score / (information * best * (1 - best)), -1, 1)
            best = expit(logit(best) + step)
            if not abs(step).max(initial=0) > _SETTLED:
                break
        return np.maximum(self.loss(y, mu, weight) - self.loss(y, best, weight), 0)

    def in_mean(self, y: Array, mu: Array, expected: bool) -> tuple[Array, Array]:
        """With a = mu theta and b = (1 - mu) theta:

        u = theta (logit(y) - digamma(a) + digamma(b))
        i = theta^2 (trigamma(a) + trigamma(b))
        """
        a = mu * self.precision
        b = (1 - mu) * self.precision
        score = self.precision * (np.log(y / (1 - y)) - digamma(a) + digamma(b))
        return score, self.precision**2 * (trigamma(a) + trigamma(b))

    def variance(self, mu: Array) -> Array:
        return mu * (1 - mu) / (1 + self.precision)


def beta(theta: float | None = None) -> Beta:
    """Proportions strictly between 0 and 1. The precision `theta` is estimated unless given."""
    if theta is None:
        return Beta()
    return Beta(theta=(float(np.log(number_between("theta", theta, 0))),), free=())
