"""What the solver needs: the likelihood of independent rows, and its expansion in eta."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from batten.arrays import Array
from batten.families.links import LINKS, Link
from batten.families.support import REAL, Support

# How far a response on a boundary is moved inside for fitting. Separated data then have a finite
# fit, near eta = -21, and any other fit moves by less than its tolerance.
BOUNDARY_SHIFT = 1e-9


@dataclass(frozen=True)
class Likelihood:
    """For y given K linear predictors `eta`, (K, n), and prior weights:

        log-likelihood = -sum(loss(y, mu)) / (2 scale) + log_constant(scale)

    where mu = mean(eta). `theta` holds parameters that all rows share, on an unbounded scale, and
    `free` lists those to estimate. The solver finds derivatives in theta, and third derivatives in
    eta, by differences. `boundary_shift` is zero except while fitting.
    """

    link: str
    theta: tuple[float, ...] = ()
    free: tuple[int, ...] = ()
    boundary_shift: float = 0.0

    # Ranges
    support: ClassVar[Support] = REAL
    theta_bounds: ClassVar[tuple[tuple[float, float], ...]] = ()

    # What spares the solver work
    canonical_link: ClassVar[str | None] = None
    scale_known: ClassVar[bool] = True
    plain_scale: ClassVar[bool] = True  # log_constant is -n/2 log(scale) and a constant
    fits_the_mean: ClassVar[bool] = True  # the null model has the weighted mean as mu
    is_normal: ClassVar[bool] = False  # y - mu is Gaussian, with one variance

    # What the solver must guard against
    can_collapse: ClassVar[bool] = False  # it has a `restricted_score` for a vanishing sd
    has_rough_information: ClassVar[bool] = False  # too rough, if observed, to choose smoothness
    needs_calibration: ClassVar[bool] = False  # a loss that only a pilot fit puts on a scale

    @property
    def predictors(self) -> int:
        return 1

    @property
    def inverse_link(self) -> Link:
        return LINKS[self.link]

    @property
    def is_canonical(self) -> bool:
        """Whether observed and expected information are the same."""
        return self.link == self.canonical_link

    @property
    def is_linear(self) -> bool:
        """Whether the fit is least squares, with weights that never change."""
        return self.is_canonical and self.inverse_link.is_identity

    def with_free(self, values: Array) -> Self:
        """With these values for the free parameters."""
        theta = np.array(self.theta)
        theta[list(self.free)] = values
        return replace(self, theta=tuple(theta.tolist()))

    # Starting values

    def first_theta(self, y: Array, mu: Array, weight: Array) -> Array:
        """Starting values for all of `theta`."""
        return np.zeros(len(self.theta))

    def first_eta(self, y: Array, weight: Array, mean: float) -> Array:
        """Linear predictors near the data, (K, n), given the mean response; NaN for no view."""
        raise NotImplementedError

    def flat_eta(self, mean: float, variance: float) -> Array:
        """Constant linear predictors that suit a response with these moments, (K,)."""
        raise NotImplementedError

    # The objective

    def mean(self, eta: Array) -> Array:
        """mu, the inverse link of eta."""
        raise NotImplementedError

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        """Each row's 2 scale (log-likelihood at the best mu for that row - that at mu)."""
        raise NotImplementedError

    def loss(self, y: Array, mu: Array, weight: Array) -> Array:
        """Each row's part of the fitting objective. It is NaN where mu is not allowed."""
        return self.deviance(y, mu, weight)

    def loss_beyond(self, eta: Array, score: Array) -> float:
        """What the loss misses where mu is held still, though the score pulls on.

        Without it, a step that brings such a row back would seem to gain nothing.
        """
        return 0.0

    def log_constant(self, y: Array, weight: Array, scale: float) -> float:
        """The part of the log-likelihood that does not depend on eta."""
        return 0.0

    def working(
        self, y: Array, eta: Array, mu: Array, weight: Array, expected: bool = False
    ) -> tuple[Array, Array]:
        """Each row's score and its information, observed or `expected`:

        score       = -1/2 d loss / d eta      (K, n)
        information = -d score / d eta         (K, K, n)
        """
        raise NotImplementedError

    def scoring(self, y: Array, eta: Array, mu: Array, weight: Array) -> tuple[Array, Array]:
        """`working`, with a positive information that gives sound steps far from the optimum."""
        return self.working(y, eta, mu, weight, expected=True)

    def restricted_score(self, eta: Array, weight: Array, variance: Array, typical: Array) -> Array:
        """If it `can_collapse`: what integrating out the mean adds to the score, (K, n).

        `variance` is the covariance of each row's linear predictors, and `typical` their mean.
        """
        raise NotImplementedError

    # Separation

    @property
    def boundaries(self) -> tuple[float, ...]:
        """The responses that only an infinite eta fits."""
        return self.support.ends

    def for_fitting(self, mean: float) -> Self:
        """The likelihood for fitting, with a `boundary_shift` that suits the mean response."""
        return self

    def inside(self, y: Array) -> Array:
        """y moved off the `boundaries` by the shift."""
        return y

    def at_edge(self, mu: Array, within: float = 1e-8) -> int:
        """How many means are as near one of the `boundaries` as only separation brings them."""
        return sum(int(np.count_nonzero(abs(mu - edge) < within)) for edge in self.boundaries)
