"""The ordinal family: eta plus logistic noise falls between a level's cut points."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit

from batten.arrays import Array
from batten.errors import BattenError, listing
from batten.families.categorical import MOST_LEVELS, Categorical

# The loss gains shift * eta^2 / _RIDGE_DIVISOR. Its slope balances a separated row's near
# |eta| = 20, which is where the shift holds a separated binomial fit.
_RIDGE_DIVISOR = 20


@dataclass(frozen=True)
class Ordinal(Categorical):
    """As in mgcv the first cut point is -1. The working parameters are the logs of the gaps."""

    name = "ordinal"
    predicts_with_theta = True
    theta_bounds = ((-12.0, 5.0),) * MOST_LEVELS

    @property
    def cuts(self) -> Array:
        return np.cumsum([-1.0, *np.exp(self.theta)])

    @property
    def parameters(self) -> dict[str, float]:
        pairs = zip(self.levels, self.levels[1:], self.cuts.tolist(), strict=False)
        return {f"{below}|{above}": cut for below, above, cut in pairs}

    def with_levels(self, levels: tuple[str, ...], label: str, factor_kind: str) -> Self:
        numbers = [float(found[0]) for level in levels if (found := re.match(r"\d+", level))]
        numerals_rise = len(numbers) == len(levels) and (np.diff(numbers) > 0).all()
        if factor_kind == "text" and len(levels) > 2 and not numerals_rise:
            raise BattenError(
                f"The levels of {label!r} ({listing(levels)}) have no order of their own. Make the "
                f"column an ordered categorical, or write factor({label}, levels = c(...))."
            )
        count = len(levels) - 2
        family = super().with_levels(levels, label, factor_kind)
        return replace(family, theta=(0.0,) * count, free=tuple(range(count)))

    def first_theta(self, y: Array, mu: Array, weight: Array) -> Array:
        counts = np.bincount(y.astype(np.intp), weight, len(self.levels)) + weight.mean() / 2
        return np.log(np.diff(logit(counts.cumsum()[:-1] / counts.sum())))

    def flat_eta(self, mean: float, variance: float) -> Array:
        return np.zeros(1)

    def first_eta(self, y: Array, weight: Array, mean: float) -> Array:
        return (4 * y / (len(self.levels) - 1) - 2)[None]

    def mean(self, eta: Array) -> Array:
        return eta[0]

    def _edges(self, y: Array, mu: Array) -> tuple[Array, Array]:
        """The chance of falling below each row's level, and that of falling above it."""
        cuts = np.concatenate([[-np.inf], self.cuts, [np.inf]])
        level = y.astype(np.intp)
        return 1 / (1 + np.exp(mu - cuts.take(level))), 1 / (1 + np.exp(cuts.take(level + 1) - mu))

    def probabilities(self, mu: Array) -> Array:
        cuts = np.concatenate([[-np.inf], self.cuts, [np.inf]])[:, None]
        return expit(cuts[1:] - mu) * expit(mu - cuts[:-1]) * -np.expm1(cuts[:-1] - cuts[1:])

    def predicted_slope(self, eta: Array, direction: Array) -> Array:
        """P(Y <= j) = F(cut_j - eta), for the logistic F, moves by F (1 - F) d cut_j."""
        below = expit(self.cuts[:, None] - eta)
        moves = np.append(0.0, np.cumsum(np.diff(self.cuts) * direction))
        return np.diff(below * (1 - below) * moves[:, None], axis=0, prepend=0, append=0)

    def errors(self, y: Array, mu: Array) -> Array:
        """The level's number less its expectation."""
        return y - expit(mu - self.cuts[:, None]).sum(axis=0)

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        below, above = self._edges(y, mu)
        gaps = np.concatenate([[1.0], -np.expm1(-np.exp(self.theta)), [1.0]])
        probability = (1 - below) * (1 - above) * gaps.take(y.astype(np.intp))
        return -2 * weight * np.log(probability + 1e-300)

    def loss(self, y: Array, mu: Array, weight: Array) -> Array:
        return (
            self.deviance(y, mu, weight) + self.boundary_shift * weight * mu * mu / _RIDGE_DIVISOR
        )

    def working(
        self, y: Array, eta: Array, mu: Array, weight: Array, expected: bool = False
    ) -> tuple[Array, Array]:
        """With b and a the chances of falling below and above the row's level:

        score       = w (b - a)
        information = w (b (1 - b) + a (1 - a))
        """
        below, above = self._edges(y, mu)
        score = below - above - self.boundary_shift * mu / _RIDGE_DIVISOR
        information = (
            below * (1 - below) + above * (1 - above) + self.boundary_shift / _RIDGE_DIVISOR
        )
        return (weight * score)[None], (weight * information)[None, None]
