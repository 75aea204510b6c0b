"""The predictor of one smoother."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from batten.arrays import Array
from batten.data.rows import Block
from batten.fitting.estimate import Estimate
from batten.inference.predictor import Part, Predictor
from batten.methods.smoothing.smoother import Curve, Points
from batten.terms.term import Smooth


def points_of(keys: Sequence[str], blocks: Sequence[Block]) -> Points:
    return [[block[key] for key in keys] for block in blocks]


def weighted_sum(function: Callable[..., Array], points: Points, weights: Sequence[float]) -> Array:
    """sum_k weights[k] function(points[k])."""
    return np.asarray(sum(w * function(*at) for w, at in zip(weights, points, strict=True)))


def smooth_part(label: str, keys: tuple[str, ...]) -> Part:
    return Part(label, keys, Smooth(label=label, kind="s", basis="", keys=keys, start=0, stop=0))


@dataclass(frozen=True, kw_only=True)
class SmootherPredictor(Predictor):
    """`mean` plus one smoother. `dispersion` is called only when errors are wanted."""

    label: str
    variables: tuple[str, ...]
    smoother: Curve
    mean: float
    dispersion: Callable[[], float]

    @property
    def parts(self) -> list[Part]:
        return [smooth_part(self.label, self.variables)]

    def eta(self, block: Block) -> Array:
        return self.mean + self.smoother(*(block[key] for key in self.variables))[None]

    def variance(self, block: Block) -> Array:
        unit = self.smoother.variance(points_of(self.variables, [block]), [1.0])
        return self.dispersion() * unit[None, None]

    def curve(
        self, blocks: Sequence[Block], weights: Sequence[float], predictor: int = 0
    ) -> Estimate:
        points = points_of(self.variables, blocks)
        scale = self.dispersion()
        fit = weighted_sum(self.smoother, points, weights)
        error = np.sqrt(np.maximum(scale * self.smoother.variance(points, weights), 0))
        return Estimate(
            fit + self.mean * sum(weights),
            error,
            lambda: (np.eye(len(error)), scale * self.smoother.covariance(points, weights)),
        )

    def effect(self, parts: Sequence[Part], block: Block) -> Estimate:
        return replace(self, mean=0.0).curve([block], [1.0])

    def average(self, predictor: int) -> float:
        return self.mean
