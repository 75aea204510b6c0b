"""What the solver needs to know of a response distribution."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from batten.arrays import Array, are_unit
from batten.errors import BattenError
from batten.families.links import LINKS, Link


@dataclass(frozen=True)
class Rule:
    """A condition on the response: `broken(y)` marks the rows, and `text` ends the message."""

    broken: Callable[[Array], Array]
    text: str


NUDGE = 1e-9
NOT_NEGATIVE = Rule(lambda y: y < 0, "cannot be negative")
POSITIVE = Rule(lambda y: y <= 0, "must be above zero (for data with zeros, see 'tweedie')")


@dataclass(frozen=True)
class Family:
    """A likelihood for y given K linear predictors `eta`, (K, n), and prior weights:

    log-likelihood = -sum(loss) / (2 scale) + log_constant(scale)

    `theta` holds the family's own parameters on an unbounded scale, and `free` lists those to
    estimate. Their derivatives, and third derivatives in eta, are taken by differences.
    """

    link: str
    theta: tuple[float, ...] = ()
    free: tuple[int, ...] = ()
    nudge: float = 0.0

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    canonical_link: ClassVar[str | None] = None
    scale_known: ClassVar[bool] = True
    plain_scale: ClassVar[bool] = True  # log_constant is -n/2 log(scale) and a constant
    fits_the_mean: ClassVar[bool] = True  # the null model has the weighted mean as mu
    has_likelihood: ClassVar[bool] = True
    theta_bounds: ClassVar[tuple[tuple[float, float], ...]] = ()
    rule: ClassVar[Rule | None] = None
    takes_levels: ClassVar[bool] = False
    needs_levels: ClassVar[bool] = False  # numbers in the response are levels too
    shares_formula: ClassVar[bool] = True  # one formula may serve every linear predictor
    reports_observed: ClassVar[bool] = False  # the covariance is from the observed information
    takes_trials: ClassVar[bool] = False
    can_collapse: ClassVar[bool] = False  # the likelihood is unbounded as a row's spread vanishes
    predicts_with_theta: ClassVar[bool] = False  # so its errors are part of every error
    has_rough_information: ClassVar[bool] = False  # too rough, if observed, to choose smoothness
    discrete: ClassVar[bool] = False
    is_normal: ClassVar[bool] = False  # y - mu is Gaussian, with one variance
    models_spread: ClassVar[bool] = False  # the second linear predictor is log(sd)
    needs_calibration: ClassVar[bool] = False  # a loss that only a pilot fit puts on a scale
    overdispersed_alternatives: ClassVar[tuple[str, ...]] = ()  # if its variance is set by its mean
    fractional_alternative: ClassVar[str | None] = None  # if it is for whole counts
    boundaries: ClassVar[tuple[float, ...]] = ()  # responses that only an infinite eta fits

    @property
    def predictors(self) -> int:
        return 1

    @property
    def prefixes(self) -> tuple[str, ...]:
        """What the names of each linear predictor's terms start with."""
        return ("",)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The columns of a prediction, where it has several."""
        return ()

    @property
    def is_canonical(self) -> bool:
        """Whether observed and expected information are the same."""
        return self.link == self.canonical_link

    @property
    def is_linear(self) -> bool:
        """Whether the fit is least squares, with weights that never change."""
        return self.is_canonical and self.link == "identity"

    @property
    def has_distribution(self) -> bool:
        return type(self).cdf is not Family.cdf

    @property
    def parameters(self) -> dict[str, float]:
        """The family's own parameters, by name, on their usual scale."""
        return {}

    @property
    def inverse_link(self) -> Link:
        return LINKS[self.link]

    def __str__(self) -> str:
        own = ", ".join(f"{name} = {value:.4g}" for name, value in self.parameters.items())
        return f"{self.name}({own})" if own else self.name

    def with_free(self, values: Array) -> Self:
        """The family with these values for its free parameters."""
        theta = np.array(self.theta)
        theta[list(self.free)] = values
        return replace(self, theta=tuple(theta.tolist()))

    def with_levels(self, levels: tuple[str, ...], label: str, kind: str) -> Self:
        """The family for a response that is a factor."""
        return self

    def first_theta(self, y: Array, mu: Array, weight: Array) -> Array:
        """Starting values for all of `theta`."""
        return np.zeros(len(self.theta))

    def first_eta(self, y: Array, weight: Array, mean: float) -> Array:
        """Linear predictors near the data, (K, n), given the mean response; NaN for no view."""
        raise NotImplementedError

    def flat_eta(self, mean: float, variance: float) -> Array:
        """Constant linear predictors that suit a response with these moments, (K,)."""
        raise NotImplementedError

    def errors(self, y: Array, mu: Array) -> Array:
        """Response residuals."""
        return y - mu

    def at_edge(self, mu: Array, within: float = 1e-8) -> int:
        """How many means are as near one of the `boundaries` as only separation brings them."""
        return sum(int(np.count_nonzero(abs(mu - edge) < within)) for edge in self.boundaries)

    def allowed(self, mu: Array) -> Array:
        """Means moved into the range that the distribution allows."""
        if self.rule is None:
            return mu
        return np.clip(mu, 1e-100, max(self.boundaries, default=0) or 1e100)

    def nudged(self, mean: float) -> Self:
        """The family for fitting, with a `nudge` that suits the mean response."""
        return self

    def inside(self, y: Array) -> Array:
        """y moved off the `boundaries` by the nudge, so that separated data have a finite fit."""
        return y

    def mean(self, eta: Array) -> Array:
        """The inverse link of eta."""
        raise NotImplementedError

    def predicted(self, eta: Array) -> Array:
        """The prediction on the response's scale: (n,), or a row for each of `outputs`."""
        return self.mean(eta)

    def predicted_slope(self, eta: Array, direction: Array) -> Array:
        """If it `predicts_with_theta`: the derivative of `predicted` as theta moves that way."""
        raise NotImplementedError

    def loss(self, y: Array, mu: Array, weight: Array) -> Array:
        """Each row's part of the fitting objective. It is NaN where mu is not allowed."""
        return self.deviance(y, mu, weight)

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        """Each row's deviance."""
        raise NotImplementedError

    def working(
        self, y: Array, eta: Array, mu: Array, weight: Array, expected: bool = False
    ) -> tuple[Array, Array]:
        """The gradient in eta of -loss / 2, (K, n), and the information, (K, K, n)."""
        raise NotImplementedError

    def scoring(self, y: Array, eta: Array, mu: Array, weight: Array) -> tuple[Array, Array]:
        """`working`, with a positive information that gives sound steps far from the optimum."""
        return self.working(y, eta, mu, weight, expected=True)

    def restricted_score(self, eta: Array, weight: Array, variance: Array, typical: Array) -> Array:
        """If it `can_collapse`: what integrating out the mean adds to the score, (K, n).

        `variance` is the covariance of each row's linear predictors, and `typical` their mean.
        """
        raise NotImplementedError

    def log_constant(self, y: Array, weight: Array, scale: float) -> float:
        """The part of the log-likelihood that does not depend on eta."""
        raise NotImplementedError

    def reported_constant(
        self, y: Array, weight: Array, trials: Array | None, scale: float
    ) -> float:
        """`log_constant` as R counts it in a reported log-likelihood."""
        return self.log_constant(y, weight, scale)

    def likeliest_scale(self, deviance: float, count: int, total_weight: float) -> float:
        """The scale at which R reports a generalised linear model's log-likelihood."""
        return 1.0 if self.scale_known else deviance / total_weight

    def variance(self, mu: Array) -> Any:
        """The variance of y at unit scale and weight."""
        raise NotImplementedError

    def variance_slope(self, mu: Array) -> Any:
        """The derivative of log `variance` in mu."""
        return 0.0

    def cdf(self, y: Array, mu: Array, weight: Array, scale: float) -> Array:
        """The probability of a response at or below y."""
        raise self._no_distribution()

    def cdf_range(self, y: Array, mu: Array, weight: Array, scale: float) -> Array | None:
        """The probability of a response below y, and at or below it, (2, n), if that is known."""
        if not self.has_distribution:
            return None
        if not (self.discrete or self.boundaries):
            return np.tile(self.cdf(y, mu, weight, scale), (2, 1))
        below = y - 0.5 / np.maximum(weight, 1) if self.discrete else np.where(y > 0, y, -1.0)
        return np.array([self.cdf(own, mu, weight, scale) for own in (below, y)])

    def draw(self, random: np.random.Generator, mu: Array, weight: Array, scale: float) -> Array:
        """Random responses."""
        raise self._no_distribution()

    def _no_distribution(self) -> BattenError:
        return BattenError(
            f"The {self.name} family gives a mean and a variance but no distribution. Use a "
            "confidence interval, or a family such as 'negative_binomial', 'tweedie' or 'beta'."
        )


@dataclass(frozen=True)
class MeanFamily(Family):
    """One linear predictor, for the mean. By default the score is (y - mu) / variance(mu)."""

    def first_eta(self, y: Array, weight: Array, mean: float) -> Array:
        return self.inverse_link.forward(self.first_mean(y, weight, mean))[None]

    def flat_eta(self, mean: float, variance: float) -> Array:
        level = self.inverse_link.forward(np.array([mean]))
        if np.isfinite(level[0]) and mean not in self.boundaries:
            return level
        return self.first_eta(np.array([mean]), np.ones(1), mean or 1.0)[0]

    def first_mean(self, y: Array, weight: Array, mean: float) -> Array:
        """Means near the data that the link allows."""
        return y if self.link == "identity" else np.maximum(y, 0) + 0.1 * abs(mean)

    def mean(self, eta: Array) -> Array:
        return self.inverse_link.inverse(eta[0])

    def working(
        self, y: Array, eta: Array, mu: Array, weight: Array, expected: bool = False
    ) -> tuple[Array, Array]:
        slope = self.inverse_link.slope(eta[0], mu)
        if self.is_canonical and self.link in ("identity", "log", "logit"):
            return (weight * (y - mu))[None], (weight * slope)[None, None]
        score, information = self.in_mean(y, mu, expected)
        information = information * slope
        if not expected:
            information = information - score * self.inverse_link.bend(eta[0], mu)
        slope = slope * weight
        return (score * slope)[None], (information * slope)[None, None]

    def in_mean(self, y: Array, mu: Array, expected: bool) -> tuple[Array, Array]:
        """The score and the information for mu, at unit weight."""
        precision = 1 / self.variance(mu)
        score = (y - mu) * precision
        return score, precision if expected else precision + score * self.variance_slope(mu)


def quasi_constant(weight: Array, scale: float) -> float:
    """-1/2 sum(log(scale / weight)), from the extended quasi-likelihood."""
    return plain_constant(weight, scale / (2 * np.pi))


def plain_constant(weight: Array, scale: float) -> float:
    """-1/2 sum(log(2 pi scale / weight))."""
    logs = np.log(weight).sum() if not are_unit(weight) else 0.0
    return float(logs - len(weight) * np.log(2 * np.pi * scale)) / 2
