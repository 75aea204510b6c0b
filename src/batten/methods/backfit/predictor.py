"""The predictor of a backfitted model."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from batten.arrays import Array
from batten.data.rows import Block
from batten.fitting.estimate import Estimate
from batten.inference.linear import LinearPredictor
from batten.inference.predictor import Part, Predictor
from batten.methods.backfit.solver import Bend
from batten.methods.smoothing.predictor import points_of, smooth_part, weighted_sum
from batten.terms.design import same_label


@dataclass(frozen=True)
class BackfitPredictor(Predictor):
    """A linear part and the non-linear parts of its smooths, with their variances added."""

    linear: LinearPredictor
    bends: tuple[Bend, ...]

    @property
    def parts(self) -> list[Part]:
        bent = {bend.label for bend in self.bends}
        return [smooth_part(p.label, p.keys) if p.label in bent else p for p in self.linear.parts]

    @property
    def curved_keys(self) -> list[str]:
        return self.linear.curved_keys

    def eta(self, block: Block) -> Array:
        curved = sum(bend(*(block[key] for key in bend.keys)) for bend in self.bends)
        return self.linear.eta(block) + curved

    def variance(self, block: Block) -> Array:
        curved = sum(_bend_variance(bend, [block], [1.0]) for bend in self.bends)
        return self.linear.variance(block) + self.linear.posterior.scale * curved

    def without(self, labels: Collection[str]) -> "BackfitPredictor":
        kept = (b for b in self.bends if not any(same_label(b.label, label) for label in labels))
        return BackfitPredictor(self.linear.without(labels), tuple(kept))

    def curve(
        self, blocks: Sequence[Block], weights: Sequence[float], predictor: int = 0
    ) -> Estimate:
        return self._bent(self.linear.curve(blocks, weights), self.bends, blocks, weights)

    def effect(self, parts: Sequence[Part], block: Block) -> Estimate:
        return self._effect(self.linear.effect, parts, block)

    def effect_with_average(self, parts: Sequence[Part], block: Block) -> Estimate:
        return self._effect(self.linear.effect_with_average, parts, block)

    def _effect(
        self, of_line: Callable[..., Estimate], parts: Sequence[Part], block: Block
    ) -> Estimate:
        straight = of_line([replace(part, smooth=None) for part in parts], block)
        curved = [bend for bend in self.bends if bend.label == parts[0].label]
        return self._bent(straight, curved, [block], [1.0])

    def _bent(
        self,
        straight: Estimate,
        bends: Sequence[Bend],
        blocks: Sequence[Block],
        weights: Sequence[float],
    ) -> Estimate:
        fit = straight.fit
        variance = straight.se**2
        scale = self.linear.posterior.scale
        for bend in bends:
            fit = fit + weighted_sum(bend, points_of(bend.keys, blocks), weights)
            variance = variance + scale * _bend_variance(bend, blocks, weights)

        def joint() -> tuple[Array, Array]:
            assert straight.joint
            rows, covariance = straight.joint()
            total = rows @ covariance @ rows.T
            for bend in bends:
                points = points_of(bend.keys, blocks)
                line = weighted_sum(bend.line_rows, points, weights)
                total += scale * (bend.curve.covariance(points, weights) - line @ line.T)
            return np.eye(len(total)), total

        return Estimate(fit, np.sqrt(variance), joint)

    def average(self, predictor: int) -> float:
        return self.linear.average(predictor)

    def undetermined(self, block: Block) -> Array | None:
        return self.linear.undetermined(block)


def _bend_variance(bend: Bend, blocks: Sequence[Block], weights: Sequence[float]) -> Array:
    """The smoother's variance less that of its line (Chambers and Hastie 1992, section 7.4)."""
    points = points_of(bend.keys, blocks)
    of_line = np.square(weighted_sum(bend.line_rows, points, weights)).sum(axis=1)
    return np.maximum(bend.curve.variance(points, weights) - of_line, 0)
