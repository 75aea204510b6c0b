"""Estimates of several quantities at once, with their errors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.engine.matrices import Dense
from batten.errors import BattenError

_DRAWS = 10_000  # for a simultaneous band, whose multiplier is then right to about 0.5%


@dataclass(frozen=True)
class Estimate:
    """`joint()` gives a Jacobian J and a covariance V, for which J V J' is that of `fit`."""

    fit: Array
    se: Array
    joint: Callable[[], tuple[Array, Array]] | None = None

    @classmethod
    def linear(cls, fit: Array, jacobian: Array, covariance: Array) -> "Estimate":
        variance = np.einsum("ij,ij->i", jacobian @ covariance, jacobian)
        return cls(fit, np.sqrt(np.maximum(variance, 0)), lambda: (jacobian, covariance))

    @classmethod
    def bare(cls, fit: Array) -> "Estimate":
        return cls(fit, np.full(len(fit), np.nan))

    def simultaneous_multiplier(self, level: float, df: float) -> float:
        """The multiple of `se` that covers the whole curve, by seeded simulation."""
        if self.joint is None:
            raise BattenError("This model has no simultaneous bands. Use kind='confidence'.")
        random = np.random.default_rng(0)
        varies = self.se > 0
        jacobian, covariance = self.joint()
        jacobian = jacobian[varies] / self.se[varies, None]
        draws = Dense(covariance).draws(random, _DRAWS)
        largest = [
            abs(jacobian @ part).max(axis=0, initial=0) for part in np.split(draws, 20, axis=1)
        ]
        sigma_ratio = 1.0 if np.isinf(df) else np.sqrt(random.chisquare(df, _DRAWS) / df)
        return float(np.quantile(np.concatenate(largest) / sigma_ratio, level))
