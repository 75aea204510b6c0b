"""The Gaussian family with linear predictors for the mean and for the log standard deviation."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from batten.arrays import Array
from batten.families.family import Family, plain_constant


@dataclass(frozen=True)
class GaussianLocationScale(Family):
    """`mu` is (mean, standard deviation). A prior weight divides the variance."""

    link: str = "identity"

    name = "gaussian_ls"
    links = ("identity",)
    reports_observed = True
    shares_formula = False
    can_collapse = True
    models_spread = True

    @property
    def predictors(self) -> int:
        return 2

    @property
    def prefixes(self) -> tuple[str, ...]:
        return "", "spread"

    def flat_eta(self, mean: float, variance: float) -> Array:
        return np.array([mean, np.log(variance or 1.0) / 2])

    def first_eta(self, y: Array, weight: Array, mean: float) -> Array:
        return np.array([y, np.full(len(y), np.nan)])

    def mean(self, eta: Array) -> Array:
        return np.array([eta[0], np.exp(eta[1])])

    def predicted(self, eta: Array) -> Array:
        return eta[0]

    def errors(self, y: Array, mu: Array) -> Array:
        return y - mu[0]

    def variance(self, mu: Array) -> Array:
        return mu[1] ** 2

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        return weight * np.square((y - mu[0]) / mu[1])

    def loss(self, y: Array, mu: Array, weight: Array) -> Array:
        return self.deviance(y, mu, weight) + 2 * np.log(mu[1])

    def working(
        self, y: Array, eta: Array, mu: Array, weight: Array, expected: bool = False
    ) -> tuple[Array, Array]:
        precision = weight / mu[1] ** 2
        pull = precision * (y - mu[0])
        square = pull * (y - mu[0])
        cross, own = (0 * pull, 0 * pull + 2) if expected else (2 * pull, 2 * square)
        return np.array([pull, square - 1]), np.array([[precision, cross], [cross, own]])

    def restricted_score(self, eta: Array, weight: Array, variance: Array, typical: Array) -> Array:
        """The mean's leverage h, in the score for log(sd) (Smyth 2002).

        A row with h near one says nothing of the spread, and counts as a row of typical spread.
        """
        leverage = np.minimum(weight * variance[0, 0] * np.exp(-2 * eta[1]), 1)
        silent = leverage**16
        return np.array([np.zeros(len(leverage)), leverage + 2 * silent * (typical[1] - eta[1])])

    def log_constant(self, y: Array, weight: Array, scale: float) -> float:
        return plain_constant(weight, 1.0)

    def cdf(self, y: Array, mu: Array, weight: Array, scale: float) -> Array:
        return ndtr((y - mu[0]) * np.sqrt(weight) / mu[1])

    def draw(self, random: np.random.Generator, mu: Array, weight: Array, scale: float) -> Array:
        return random.normal(mu[0], mu[1] / np.sqrt(weight))
