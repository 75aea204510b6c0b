"""A family: a likelihood, with how to read its response and what a fit says of new ones."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from batten.arrays import Array, are_unit
from batten.errors import BattenError
from batten.families.distribution import Distribution, cdf_anywhere
from batten.families.reporting import Reported

_MEAN_RANGE = 1e100  # means stay within this factor of one, so that their cubes are finite


@dataclass(frozen=True)
class Family(Reported):
    """What `family=` names. The solver uses only its `Likelihood`."""

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    distribution: ClassVar[Distribution | None] = None

    # The response
    discrete: ClassVar[bool] = False
    takes_trials: ClassVar[bool] = False
    takes_levels: ClassVar[bool] = False
    needs_levels: ClassVar[bool] = False  # numbers in the response are levels too

    # The linear predictors
    shares_formula: ClassVar[bool] = True  # if not, each is for a parameter of the distribution
    models_spread: ClassVar[bool] = False  # they are a Gaussian's mean and log(sd)
    predicts_with_theta: ClassVar[bool] = False  # so its errors are part of every error

    predicts_mean: ClassVar[bool] = True  # and not just the first parameter of its distribution
    has_variance_function: ClassVar[bool] = True  # if not, `variance` is costly quadrature

    # What checks suggest instead
    overdispersed_alternatives: ClassVar[tuple[str, ...]] = ()  # if its variance is set by its mean
    fractional_alternative: ClassVar[str | None] = None  # if it is for whole counts

    @property
    def parameters(self) -> dict[str, float]:
        """`theta` by name, on its natural scale."""
        return {}

    def __str__(self) -> str:
        listed = ", ".join(f"{name} = {value:.4g}" for name, value in self.parameters.items())
        return f"{self.name}({listed})" if listed else self.name

    def with_levels(self, levels: tuple[str, ...], label: str, factor_kind: str) -> Self:
        """The family for a response that is a factor."""
        return self

    def for_formulas(self, count: int) -> "Family":
        """The family for a list of this many formulas."""
        return self

    # Predictions and residuals

    @property
    def prefixes(self) -> tuple[str, ...]:
        """What the names of each linear predictor's terms start with."""
        return ("",)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The columns of a prediction, where it has several."""
        return ()

    def link_of(self, predictor: int) -> str:
        return self.link

    def predicted(self, eta: Array) -> Array:
        """The prediction on the response's scale: (n,), or a row for each of `outputs`."""
        return self.mean(eta)

    def predicted_slope(self, eta: Array, direction: Array) -> Array:
        """If it `predicts_with_theta`: the derivative of `predicted` as theta moves that way."""
        raise NotImplementedError

    def errors(self, y: Array, mu: Array) -> Array:
        """Response residuals."""
        return y - mu

    def variance(self, mu: Array) -> Array | float:
        """V(mu), the variance of y at unit scale and weight."""
        return 1.0

    def variance_slope(self, mu: Array) -> Array | float:
        """V'(mu) / V(mu)."""
        return 0.0

    # Each row's distribution

    @property
    def has_distribution(self) -> bool:
        return self.distribution is not None

    def allowed(self, mu: Array) -> Array:
        """Means moved into the range that the distribution allows."""
        if np.isinf(self.support.low):
            return mu
        return np.clip(mu, self.support.low + 1 / _MEAN_RANGE, min(self.support.high, _MEAN_RANGE))

    def row_parameters(self, mu: Array, weight: Array, scale: float) -> tuple[Array | float, ...]:
        """The values of the distribution's parameters: mu, any dispersion, then `theta`."""
        dispersion = () if self.scale_known else (scale / weight,)
        return mu, *dispersion, *self.parameters.values()

    def cdf(self, y: Array, mu: Array, weight: Array, scale: float) -> Array:
        """The probability of a response at or below y."""
        if self.distribution is None:
            raise self.no_distribution()
        return cdf_anywhere(self.distribution, y, *self.row_parameters(mu, weight, scale))

    def cdf_range(self, y: Array, mu: Array, weight: Array, scale: float) -> Array | None:
        """The probability of a response below y, and at or below it, (2, n), if that is known."""
        if not self.has_distribution:
            return None
        if self.discrete:
            below = y - 0.5 / np.maximum(weight, 1)
        elif self.support.ends:  # each may hold a point mass
            below = np.where(np.isin(y, self.support.ends), np.nextafter(y, -np.inf), y)
        else:
            return np.tile(self.cdf(y, mu, weight, scale), (2, 1))
        return np.array([self.cdf(below, mu, weight, scale), self.cdf(y, mu, weight, scale)])

    def draw(self, random: np.random.Generator, mu: Array, weight: Array, scale: float) -> Array:
        """Random responses."""
        if self.distribution is None:
            raise self.no_distribution()
        drawn = self.distribution.draw(random, *self.row_parameters(mu, weight, scale))
        return np.asarray(drawn, dtype=float)

    def no_distribution(self) -> BattenError:
        return BattenError(
            f"The {self.name} family gives a mean and a variance but no distribution. Use a "
            "confidence interval, or a family such as 'negative_binomial', 'tweedie' or 'beta'."
        )


def quasi_constant(weight: Array, scale: float) -> float:
    """-1/2 sum(log(scale / weight)), from the extended quasi-likelihood."""
    return plain_constant(weight, scale / (2 * np.pi))


def plain_constant(weight: Array, scale: float) -> float:
    """-1/2 sum(log(2 pi scale / weight))."""
    logs = np.log(weight).sum() if not are_unit(weight) else 0.0
    return float(logs - len(weight) * np.log(2 * np.pi * scale)) / 2
