"""The scaled Student t family: (y - mu) / sigma has a t distribution."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from batten.arrays import Array
from batten.families.family import MeanFamily
from batten.families.special import LOG_2PI, stirling_error
from batten.limits import number_between


@dataclass(frozen=True)
class StudentT(MeanFamily):
    """The working parameters are log(df) and log(sigma). An estimated df is at least 3."""

    link: str = "identity"

    name = "student_t"
    links = ("identity", "log", "inverse")
    fits_the_mean = False
    theta_bounds = ((float(np.log(3)), 12.0), (-300.0, 300.0))

    @property
    def parameters(self) -> dict[str, float]:
        return {"df": float(np.exp(self.theta[0])), "sigma": float(np.exp(self.theta[1]))}

    def first_theta(self, y: Array, mu: Array, weight: Array) -> Array:
        errors = abs(y - mu)
        return np.log([6.0, 1.4 * np.median(errors) or errors.mean() or 1.0])

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        df, sigma = self.parameters.values()
        return (df + 1) * weight * np.log1p(np.square((y - mu) / sigma) / df)

    def in_mean(self, y: Array, mu: Array, expected: bool) -> tuple[Array, Array]:
        df, sigma = self.parameters.values()
        error = y - mu
        spread = df * sigma**2 + error * error
        pull = (df + 1) / spread
        if expected:
            return pull * error, np.full(len(y), (df + 1) / ((df + 3) * sigma**2))
        return pull * error, pull * (1 - 2 * error * error / spread)

    def scoring(self, y: Array, eta: Array, mu: Array, weight: Array) -> tuple[Array, Array]:
        """With the weights of the EM algorithm, whose steps keep pace with the residuals."""
        df, sigma = self.parameters.values()
        slope = self.inverse_link.slope(eta[0], mu)
        pull = weight * slope * (df + 1) / (df * sigma**2 + np.square(y - mu))
        return (pull * (y - mu))[None], (pull * slope)[None, None]

    def variance(self, mu: Array) -> float:
        df, sigma = self.parameters.values()
        return sigma**2 * (df / (df - 2) if df > 2 else 1.0)

    def log_constant(self, y: Array, weight: Array, scale: float) -> float:
        df, sigma = self.parameters.values()
        # log Gamma((df + 1) / 2) - log Gamma(df / 2) - log(df / 2) / 2, without cancellation
        ratio = np.diff(stirling_error([df / 2, (df + 1) / 2]))[0] + (df * np.log1p(1 / df) - 1) / 2
        return float(weight.sum() * (ratio - LOG_2PI / 2 - np.log(sigma)))

    def cdf(self, y: Array, mu: Array, weight: Array, scale: float) -> Array:
        df, sigma = self.parameters.values()
        return stdtr(df, (y - mu) / sigma)

    def draw(self, random: np.random.Generator, mu: Array, weight: Array, scale: float) -> Array:
        df, sigma = self.parameters.values()
        return mu + sigma * random.standard_t(df, mu.shape)


def student_t(df: float | None = None, sigma: float | None = None) -> StudentT:
    """Heavy-tailed errors. `df` and `sigma` are each estimated unless given."""
    given = {"df": df, "sigma": sigma}
    theta = [np.log(number_between(k, 1 if v is None else v, 0)) for k, v in given.items()]
    free = [i for i, value in enumerate(given.values()) if value is None]
    return StudentT(theta=tuple(map(float, theta)), free=tuple(free))
