"""The Gaussian families: with one variance, or with a linear predictor for log(sd)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from batten.arrays import Array
from batten.families.distribution import Distribution, Parameter
from batten.families.distributional import DistributionFamily
from batten.families.family import Family, plain_constant
from batten.families.mean import MeanFamily
from batten.families.special import LOG_2PI

_SILENCE_POWER = 16  # leverage to this power is under 3% up to 0.8, and one at one


class Normal(Distribution):
    name = "gaussian"
    parameters = (
        Parameter("mean", "identity", lambda mean, sd: mean),
        Parameter("spread", "log", lambda mean, sd: sd),
    )

    def log_density(self, y: Array, mu: Array, sd: Array) -> Array:
        return -(np.square((y - mu) / sd) + LOG_2PI) / 2 - np.log(sd)

    def cdf(self, y: Array, mu: Array, sd: Array) -> Array:
        return ndtr((y - mu) / sd)

    def draw(self, random: np.random.Generator, mu: Array, sd: Array) -> Array:
        return random.normal(mu, sd)

    def variance(self, mu: Array, sd: Array) -> Array:
        return sd**2


@dataclass(frozen=True)
class Gaussian(MeanFamily):
    link: str = "identity"

    name = "gaussian"
    links = ("identity", "log", "inverse", "sqrt")
    distribution = Normal()
    canonical_link = "identity"
    scale_known = False
    is_normal = True

    def for_formulas(self, count: int) -> Family:
        family = super().for_formulas(count)
        return GaussianLocationScale() if family is not self and self.is_linear else family

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        return weight * np.square(y - mu)

    def log_constant(self, y: Array, weight: Array, scale: float) -> float:
        return plain_constant(weight, scale)

    def likeliest_scale(self, deviance: float, count: int, total_weight: float) -> float:
        return deviance / count

    def row_parameters(self, mu: Array, weight: Array, scale: float) -> tuple[Array, Array]:
        return mu, np.sqrt(scale / weight)


@dataclass(frozen=True)
class GaussianLocationScale(DistributionFamily):
    """`mu` is (mean, standard deviation). A prior weight divides the variance."""

    link: str = "identity"
    distribution: Distribution = Normal()  # type: ignore[misc]

    name = "gaussian_ls"
    links = ("identity",)
    can_collapse = True
    models_spread = True

    def __str__(self) -> str:
        return self.name

    def flat_eta(self, mean: float, variance: float) -> Array:
        return np.array([mean, np.log(variance or 1.0) / 2])

    def first_eta(self, y: Array, weight: Array, mean: float) -> Array:
        return np.array([y, np.full(len(y), np.nan)])

    def row_parameters(self, mu: Array, weight: Array, scale: float) -> tuple[Array, Array]:
        return mu[0], mu[1] / np.sqrt(weight)

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        return weight * np.square((y - mu[0]) / mu[1])

    def loss(self, y: Array, mu: Array, weight: Array) -> Array:
        return self.deviance(y, mu, weight) + 2 * np.log(mu[1])

    def log_constant(self, y: Array, weight: Array, scale: float) -> float:
        return plain_constant(weight, 1.0)

    def working(
        self, y: Array, eta: Array, mu: Array, weight: Array, expected: bool = False
    ) -> tuple[Array, Array]:
        """With precision t = w / sd^2 and residual r:

        score       = (t r, t r^2 - 1)
        information = ((t, 2 t r), (2 t r, 2 t r^2)), whose expectation is ((t, 0), (0, 2))
        """
        precision = weight / mu[1] ** 2
        mean_score = precision * (y - mu[0])
        square = mean_score * (y - mu[0])
        cross = 0 * mean_score if expected else 2 * mean_score
        for_sd = cross + 2 if expected else 2 * square
        return np.array([mean_score, square - 1]), np.array([[precision, cross], [cross, for_sd]])

    def scoring(self, y: Array, eta: Array, mu: Array, weight: Array) -> tuple[Array, Array]:
        return self.working(y, eta, mu, weight, expected=True)

    def restricted_score(self, eta: Array, weight: Array, variance: Array, typical: Array) -> Array:
        """The score for log(sd) gains the mean's leverage, h = w var(mean) / sd^2 (Smyth 2002).

        A row with h near one says nothing of the sd, and counts as a row of typical sd.
        """
        leverage = np.minimum(weight * variance[0, 0] * np.exp(-2 * eta[1]), 1)
        silent = leverage**_SILENCE_POWER
        return np.array([np.zeros(len(leverage)), leverage + 2 * silent * (typical[1] - eta[1])])
