"""What families for a response of several levels share. y is each row's level, counted from 0."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from batten.arrays import Array
from batten.errors import BattenError, listing
from batten.families.family import Family
from batten.families.likelihood import BOUNDARY_SHIFT

MOST_LEVELS = 100


@dataclass(frozen=True)
class Categorical(Family):
    link: str = "logit"
    levels: tuple[str, ...] = ()

    links = ("logit",)
    takes_levels = True
    needs_levels = True
    fits_the_mean = False
    reports_observed = True
    discrete = True

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.levels

    def with_levels(self, levels: tuple[str, ...], label: str, factor_kind: str) -> Self:
        if not 2 <= len(levels) <= MOST_LEVELS:
            raise BattenError(
                f"A {self.name} response needs from 2 to {MOST_LEVELS} levels, and {label!r} has "
                f"{len(levels):,}: {listing(levels)}."
            )
        return replace(self, levels=levels)

    def for_fitting(self, mean: float) -> Self:
        return replace(self, boundary_shift=BOUNDARY_SHIFT)

    def probabilities(self, mu: Array) -> Array:
        """Each level's, (levels, n)."""
        raise NotImplementedError

    def predicted(self, eta: Array) -> Array:
        return self.probabilities(self.mean(eta))

    def at_edge(self, mu: Array, within: float = 1e-8) -> int:
        return int(np.count_nonzero(self.probabilities(mu).max(axis=0) > 1 - within))

    def cdf_range(self, y: Array, mu: Array, weight: Array, scale: float) -> Array:
        chances = self.probabilities(mu)
        observed = y.astype(np.intp), np.arange(len(y))
        through = chances.cumsum(axis=0)[observed]
        return np.array([through - chances[observed], through])

    def draw(self, random: np.random.Generator, mu: Array, weight: Array, scale: float) -> Array:
        below = self.probabilities(mu).cumsum(axis=0)[:-1]
        return (random.random(len(weight)) > below).sum(axis=0).astype(float)

    def no_distribution(self) -> BattenError:
        return BattenError("A response of levels has no prediction interval. Use predict().")
