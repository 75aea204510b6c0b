"""The multinomial family: a linear predictor for each level's log odds against the first."""

from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.families.categorical import Categorical

_LEAST_LOG_ODDS = -600  # against the likeliest level, so that no probability is zero


@dataclass(frozen=True)
class Multinomial(Categorical):
    """`mu` holds every level's probability."""

    name = "multinomial"
    canonical_link = "logit"

    @property
    def predictors(self) -> int:
        return len(self.levels) - 1

    @property
    def prefixes(self) -> tuple[str, ...]:
        return self.levels[1:]

    def _shares(self, y: Array) -> Array:
        """The indicator of each level, (levels, n), moved off 0 and 1 by the shift."""
        count = len(self.levels)
        return (y == np.arange(count)[:, None]) * (
            1 - count * self.boundary_shift
        ) + self.boundary_shift

    def flat_eta(self, mean: float, variance: float) -> Array:
        return np.zeros(self.predictors)

    def first_eta(self, y: Array, weight: Array, mean: float) -> Array:
        shares = self._shares(y)
        return 2 * (shares[1:] - shares[0])

    def mean(self, eta: Array) -> Array:
        odds = np.vstack([np.zeros(eta.shape[1]), eta])
        odds = np.exp(np.maximum(odds - odds.max(axis=0), _LEAST_LOG_ODDS))
        return odds / odds.sum(axis=0)

    def probabilities(self, mu: Array) -> Array:
        return mu

    def errors(self, y: Array, mu: Array) -> Array:
        """The probability given to the levels that did not occur."""
        return np.where(np.isnan(y), np.nan, 1 - (self._shares(y) * mu).sum(axis=0))

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        return -2 * weight * (self._shares(y) * np.log(mu)).sum(axis=0)

    def working(
        self, y: Array, eta: Array, mu: Array, weight: Array, expected: bool = False
    ) -> tuple[Array, Array]:
        """score = w (indicators - p), and information = w (diag(p) - p p')."""
        p = mu[1:]
        weighted = weight * p
        information = -weighted[:, None] * p
        information[np.diag_indices(len(p))] += weighted
        return weight * self._shares(y)[1:] - weighted, information
