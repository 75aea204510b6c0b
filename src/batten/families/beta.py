"""The beta family, with variance mu (1 - mu) / (1 + theta) (Ferrari and Cribari-Neto 2004)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, digamma, expit, gammaln, logit

from batten.arrays import Array
from batten.families.family import MeanFamily, Rule
from batten.families.special import trigamma
from batten.limits import number_between


@dataclass(frozen=True)
class Beta(MeanFamily):
    """The working parameter is log(theta). The loss is -2 log-likelihood, not the deviance."""

    link: str = "logit"

    name = "beta"
    links = ("logit", "probit", "cloglog", "cauchit")
    theta_bounds = ((-8.0, 18.0),)
    rule = Rule(
        lambda y: (y <= 0) | (y >= 1),
        "must be strictly between 0 and 1 (with exact zeros or ones, use 'quasibinomial')",
    )

    @property
    def precision(self) -> float:
        return float(np.exp(self.theta[0]))

    @property
    def parameters(self) -> dict[str, float]:
        return {"theta": self.precision}

    def first_mean(self, y: Array, weight: Array, mean: float) -> Array:
        return 0.95 * y + 0.05 * mean

    def first_theta(self, y: Array, mu: Array, weight: Array) -> Array:
        return np.log([np.clip(np.sum(mu * (1 - mu)) / np.sum(np.square(y - mu)) - 1, 0.5, 1e7)])

    def loss(self, y: Array, mu: Array, weight: Array) -> Array:
        a, b = mu * self.precision, (1 - mu) * self.precision
        norm = gammaln(a) + gammaln(b) - gammaln(self.precision)
        return 2 * weight * (norm - (a - 1) * np.log(y) - (b - 1) * np.log1p(-y))

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        best = np.clip(y, 0.01 / (1 + self.precision), 1 - 0.01 / (1 + self.precision))
        for _ in range(30):
            score, information = self.in_mean(y, best, True)
            step = np.clip(score / (information * best * (1 - best)), -1, 1)
            best = expit(logit(best) + step)
            if not abs(step).max(initial=0) > 1e-4:
                break
        return np.maximum(self.loss(y, mu, weight) - self.loss(y, best, weight), 0)

    def in_mean(self, y: Array, mu: Array, expected: bool) -> tuple[Array, Array]:
        a, b = mu * self.precision, (1 - mu) * self.precision
        score = self.precision * (np.log(y / (1 - y)) - digamma(a) + digamma(b))
        return score, self.precision**2 * (trigamma(a) + trigamma(b))

    def variance(self, mu: Array) -> Array:
        return mu * (1 - mu) / (1 + self.precision)

    def log_constant(self, y: Array, weight: Array, scale: float) -> float:
        return 0.0

    def cdf(self, y: Array, mu: Array, weight: Array, scale: float) -> Array:
        return betainc(mu * self.precision, (1 - mu) * self.precision, np.clip(y, 0, 1))

    def draw(self, random: np.random.Generator, mu: Array, weight: Array, scale: float) -> Array:
        return random.beta(mu * self.precision, (1 - mu) * self.precision)


def beta(theta: float | None = None) -> Beta:
    """Proportions strictly between 0 and 1. The precision `theta` is estimated unless given."""
    if theta is None:
        return Beta(theta=(0.0,), free=(0,))
    return Beta(theta=(float(np.log(number_between("theta", theta, 0))),))
