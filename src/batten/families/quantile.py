"""Quantiles, by the check loss with its corner rounded (Fasiolo et al. 2021).

With r = weight * (y - eta), the loss is

    2 / sigma * ((tau - 1) r + width * log(1 + exp(r / width)))
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.errors import BattenError
from batten.families.family import Family
from batten.limits import number_between

_LEAST_CURVATURE = 1e-6  # of the mean curvature, so that rows far from the corner keep a weight


class Tuning(NamedTuple):
    """For one quantile. `centre` is that quantile of weight * (y - mean); `tau` is moved to
    undo the bias of the rounding; `curvature` is the loss's mean curvature, times sigma."""

    centre: float
    tau: float
    width: float
    curvature: float
    sigma: float


@dataclass(frozen=True)
class Quantile(Family):
    """One linear predictor for each of `taus`. The solver sets their `tuning`."""

    link: str = "identity"
    taus: tuple[float, ...] = (0.5,)
    tuning: tuple[Tuning, ...] = ()

    name = "quantile"
    links = ("identity",)
    has_likelihood = False
    fits_the_mean = False
    has_rough_information = True
    needs_calibration = True

    @property
    def predictors(self) -> int:
        return len(self.taus)

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(f"{tau:g}" for tau in self.taus) if len(self.taus) > 1 else ()

    @property
    def prefixes(self) -> tuple[str, ...]:
        return self.outputs or ("",)

    def __str__(self) -> str:
        return f"quantile({', '.join(f'{tau:g}' for tau in self.taus)})"

    def flat_eta(self, mean: float, variance: float) -> Array:
        return np.full(len(self.taus), mean)

    def first_eta(self, y: Array, weight: Array, mean: float) -> Array:
        return y + np.array(self.tuning)[:, :1] / weight

    def mean(self, eta: Array) -> Array:
        return eta

    def predicted(self, eta: Array) -> Array:
        """Several quantiles are sorted, so they never cross (Chernozhukov et al. 2010)."""
        return np.sort(eta, axis=0) if self.outputs else eta[0]

    def errors(self, y: Array, mu: Array) -> Array:
        """From the quantile nearest the median."""
        return y - mu[int(np.argmin(abs(np.array(self.taus) - 0.5)))]

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        """Twice the check loss."""
        errors = y - mu
        return 2 * weight * (errors * (np.array(self.taus)[:, None] - (errors < 0))).sum(axis=0)

    def loss(self, y: Array, mu: Array, weight: Array) -> Array:
        if not self.tuning:
            return self.deviance(y, mu, weight)
        _, tau, width, _, sigma = np.array(self.tuning).T[:, :, None]
        errors = weight * (y - mu)
        corner = width * np.log1p(np.exp(-abs(errors) / width))
        return (2 / sigma * (errors * (tau - (errors < 0)) + corner)).sum(axis=0)

    def working(
        self, y: Array, eta: Array, mu: Array, weight: Array, expected: bool = False
    ) -> tuple[Array, Array]:
        """With a = logistic(r / width):

        score       = w (tau - 1 + a) / sigma
        information = w^2 a (1 - a) / (width sigma)
        """
        if not self.tuning:  # the check loss, as if the errors had a density of one
            score = weight * (np.array(self.taus)[:, None] - (y < mu))
            return score, np.eye(len(score))[:, :, None] * weight**2
        _, tau, width, curvature, sigma = np.array(self.tuning).T[:, :, None]
        above = (1 + np.tanh(weight * (y - mu) / (2 * width))) / 2
        if not expected:
            curvature = above * (1 - above) / width + _LEAST_CURVATURE * curvature
        information = np.eye(len(tau))[:, :, None] * (weight**2 * curvature / sigma)
        return weight * (tau - 1 + above) / sigma, information

    def no_distribution(self) -> BattenError:
        return BattenError(
            "A quantile fit has no distribution. For a prediction interval, fit its two ends: "
            "quantile([0.025, 0.975])."
        )


def quantile(tau: float | Sequence[float] = 0.5) -> Quantile:
    """The conditional quantile `tau`; or several, which are then kept from crossing."""
    taus = sorted({number_between("tau", value, 0, 1) for value in np.ravel(tau).tolist()})
    if not taus:
        raise BattenError("quantile() needs at least one tau.")
    return Quantile(taus=tuple(taus))
