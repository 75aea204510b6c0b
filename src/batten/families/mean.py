"""Families with one linear predictor, for the mean, and derivatives written by hand."""

from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.families.distributional import DistributionFamily
from batten.families.family import Family

START_SHIFT = 0.1  # of the mean, added to y so that a starting mean is above zero


@dataclass(frozen=True)
class MeanFamily(Family):
    """By default the score for mu is (y - mu) / V(mu)."""

    def for_formulas(self, count: int) -> Family:
        """With several, the distribution's other parameters vary by row too.

        Not if one of them was given, nor for a subclass that may have changed the likelihood.
        """
        distribution = vars(type(self)).get("distribution")
        if distribution is None or len(self.free) < len(self.theta):
            return self
        if count == 1 or len(distribution.parameters) == 1:
            return self
        return DistributionFamily(self.link, distribution=distribution)

    def first_eta(self, y: Array, weight: Array, mean: float) -> Array:
        return self.inverse_link.forward(self.first_mean(y, weight, mean))[None]

    def flat_eta(self, mean: float, variance: float) -> Array:
        eta = self.inverse_link.forward(np.array([mean]))
        if np.isfinite(eta[0]) and mean not in self.boundaries:
            return eta
        return self.first_eta(np.array([mean]), np.ones(1), mean or 1.0)[0]

    def first_mean(self, y: Array, weight: Array, mean: float) -> Array:
        """Means near the data that the link allows."""
        return y if self.inverse_link.is_identity else np.maximum(y, 0) + START_SHIFT * abs(mean)

    def mean(self, eta: Array) -> Array:
        return self.inverse_link.inverse(eta[0])

    def loss_beyond(self, eta: Array, score: Array) -> float:
        """The loss goes on as a line: -2 score (eta - the end of the link's reach)."""
        reach = self.inverse_link.reach
        if reach is None or not (eta.min(initial=0) < reach[0] or eta.max(initial=0) > reach[1]):
            return 0.0
        return -2 * float(np.vdot(score, eta - np.clip(eta, *reach)))

    def working(
        self, y: Array, eta: Array, mu: Array, weight: Array, expected: bool = False
    ) -> tuple[Array, Array]:
        """With u and i the score and information for mu, and mu' = d mu / d eta:

        score       = w u mu'
        information = w (i mu'^2 - u mu''), whose expectation lacks the last term
        """
        link = self.inverse_link
        slope = link.slope(eta[0], mu)
        if self.is_canonical and link.increasing:  # mu' = V(mu)
            return (weight * (y - mu))[None], (weight * slope)[None, None]
        score, information = self.in_mean(y, mu, expected)
        information = information * slope
        if not expected:
            information = information - score * link.log_slope_derivative(eta[0], mu)
        slope = slope * weight
        return (score * slope)[None], (information * slope)[None, None]

    def in_mean(self, y: Array, mu: Array, expected: bool) -> tuple[Array, Array | float]:
        """The score and the information for mu, at unit weight:

        u = (y - mu) / V
        i = 1 / V + u V' / V, whose expectation is 1 / V
        """
        precision = 1 / self.variance(mu)
        score = (y - mu) * precision
        return score, precision if expected else precision + score * self.variance_slope(mu)
