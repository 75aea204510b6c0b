"""The scaled Student t family: (y - mu) / sigma has a t distribution."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from batten.arrays import Array
from batten.families.distribution import Distribution, Parameter
from batten.families.mean import MeanFamily
from batten.families.special import LOG_2PI, stirling_error
from batten.limits import number_between

_FIRST_DF = 6.0
_SIGMA_PER_MAD = 1.4  # at that df, sigma over the median absolute error


class StudentTDistribution(Distribution):
    name = "student_t"
    parameters = (
        Parameter("mean", "identity", lambda mean, sd: mean),
        Parameter("sigma", "log", lambda mean, sd: sd),
        Parameter("df", "log", _FIRST_DF),
    )

    def log_density(self, y: Array, mu: Array, sigma: Array, df: Array) -> Array:
        return _log_peak(sigma, df) - (df + 1) / 2 * np.log1p(np.square((y - mu) / sigma) / df)

    def cdf(self, y: Array, mu: Array, sigma: Array, df: Array) -> Array:
        return stdtr(df, (y - mu) / sigma)

    def draw(self, random: np.random.Generator, mu: Array, sigma: Array, df: Array) -> Array:
        return mu + sigma * random.standard_t(df, mu.shape)


def _log_peak(sigma: Array | float, df: Array | float) -> Array:
    """The log density at y = mu.

    `ratio` is log Gamma((df + 1) / 2) - log Gamma(df / 2) - log(df / 2) / 2, without cancellation.
    """
    ratio = stirling_error((df + 1) / 2) - stirling_error(df / 2) + (df * np.log1p(1 / df) - 1) / 2
    return ratio - LOG_2PI / 2 - np.log(sigma)


@dataclass(frozen=True)
class StudentT(MeanFamily):
    """The working parameters are log(df) and log(sigma). An estimated df is at least 3."""

    link: str = "identity"
    theta: tuple[float, ...] = (0.0, 0.0)
    free: tuple[int, ...] = (0, 1)

    name = "student_t"
    links = ("identity", "log", "inverse")
    distribution = StudentTDistribution()
    fits_the_mean = False
    theta_bounds = ((float(np.log(3)), 12.0), (-300.0, 300.0))

    @property
    def parameters(self) -> dict[str, float]:
        return {"df": float(np.exp(self.theta[0])), "sigma": float(np.exp(self.theta[1]))}

    def first_theta(self, y: Array, mu: Array, weight: Array) -> Array:
        errors = abs(y - mu)
        return np.log([_FIRST_DF, _SIGMA_PER_MAD * np.median(errors) or errors.mean() or 1.0])

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        df, sigma = self.parameters.values()
        return (df + 1) * weight * np.log1p(np.square((y - mu) / sigma) / df)

    def in_mean(self, y: Array, mu: Array, expected: bool) -> tuple[Array, Array]:
        """With r = y - mu, s = df sigma^2 + r^2, and the EM algorithm's weight v = (df + 1) / s:

        u = v r
        i = v (1 - 2 r^2 / s), whose expectation is (df + 1) / ((df + 3) sigma^2)
        """
        df, sigma = self.parameters.values()
        error = y - mu
        squares = df * sigma**2 + error * error
        em_weight = (df + 1) / squares
        if expected:
            return em_weight * error, np.full(len(y), (df + 1) / ((df + 3) * sigma**2))
        return em_weight * error, em_weight * (1 - 2 * error * error / squares)

    def scoring(self, y: Array, eta: Array, mu: Array, weight: Array) -> tuple[Array, Array]:
        """With i = v: the EM algorithm, whose steps keep pace with the residuals."""
        df, sigma = self.parameters.values()
        slope = self.inverse_link.slope(eta[0], mu)
        per_error = weight * slope * (df + 1) / (df * sigma**2 + np.square(y - mu))
        return (per_error * (y - mu))[None], (per_error * slope)[None, None]

    def variance(self, mu: Array) -> float:
        df, sigma = self.parameters.values()
        return sigma**2 * (df / (df - 2) if df > 2 else 1.0)

    def log_constant(self, y: Array, weight: Array, scale: float) -> float:
        df, sigma = self.parameters.values()
        return float(weight.sum() * _log_peak(sigma, df)[0])

    def row_parameters(self, mu: Array, weight: Array, scale: float) -> tuple[Array, float, float]:
        df, sigma = self.parameters.values()
        return mu, sigma, df


def student_t(df: float | None = None, sigma: float | None = None) -> StudentT:
    """Heavy-tailed errors. `df` and `sigma` are each estimated unless given."""
    given = {"df": df, "sigma": sigma}
    theta = [np.log(number_between(k, 1 if v is None else v, 0)) for k, v in given.items()]
    free = [i for i, value in enumerate(given.values()) if value is None]
    return StudentT(theta=tuple(map(float, theta)), free=tuple(free))
