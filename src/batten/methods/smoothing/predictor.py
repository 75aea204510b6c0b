"""Predictors made from smoothers: one alone, or several on top of a linear part."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.rows import Block
from batten.fitting.estimate import Estimate
from batten.inference.linear import LinearPredictor
from batten.inference.predictor import Part, Predictor
from batten.methods.backfit.solver import Bend
from batten.terms.design import same_label
from batten.terms.term import Smooth


def _points(keys: Sequence[str], blocks: Sequence[Block]) -> list[list[Array]]:
    return [[block[key] for key in keys] for block in blocks]


def _part(label: str, keys: tuple[str, ...]) -> Part:
    return Part(label, keys, Smooth(label, "s", "", keys, 0, 0))


@dataclass(frozen=True)
class SmootherPredictor(Predictor):
    """`level` plus one smoother. `scale` is called only when errors are wanted."""

    label: str
    variables: tuple[str, ...]
    smoother: Any
    level: float
    scale: Any

    @property
    def parts(self) -> list[Part]:
        return [_part(self.label, self.variables)]

    def eta(self, block: Block) -> Array:
        return self.level + self.smoother(*(block[key] for key in self.variables))[None]

    def variance(self, block: Block) -> Array:
        unit = self.smoother.variance(_points(self.variables, [block]), [1.0])
        return self.scale() * unit[None, None]

    def curve(
        self, blocks: Sequence[Block], weights: Sequence[float], predictor: int = 0
    ) -> Estimate:
        points, scale = _points(self.variables, blocks), self.scale()
        fit = sum(w * self.smoother(*own) for w, own in zip(weights, points, strict=True))
        error = np.sqrt(np.maximum(scale * self.smoother.variance(points, weights), 0))
        return Estimate(
            np.asarray(fit + self.level * sum(weights)),
            error,
            lambda: (np.eye(len(error)), scale * self.smoother.covariance(points, weights)),
        )

    def effect(self, parts: Sequence[Part], block: Block) -> Estimate:
        return replace(self, level=0.0).curve([block], [1.0])

    def average(self, predictor: int) -> float:
        return self.level


@dataclass(frozen=True)
class BackfitPredictor(Predictor):
    """A linear part and the non-linear parts of its smooths, with their variances added."""

    linear: LinearPredictor
    bends: tuple[Bend, ...]

    @property
    def parts(self) -> list[Part]:
        bent = {bend.label for bend in self.bends}
        return [_part(p.label, p.keys) if p.label in bent else p for p in self.linear.parts]

    @property
    def curved_keys(self) -> list[str]:
        return self.linear.curved_keys

    def eta(self, block: Block) -> Array:
        return self.linear.eta(block) + sum(
            bend(*(block[k] for k in bend.keys)) for bend in self.bends
        )

    def variance(self, block: Block) -> Array:
        own = sum(_bend_variance(bend, [block], [1.0]) for bend in self.bends)
        return self.linear.variance(block) + self.linear.posterior.scale * own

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
        own = [bend for bend in self.bends if bend.label == parts[0].label]
        return self._bent(straight, own, [block], [1.0])

    def _bent(
        self,
        straight: Estimate,
        bends: Sequence[Bend],
        blocks: Sequence[Block],
        weights: Sequence[float],
    ) -> Estimate:
        fit, variance, scale = straight.fit, straight.se**2, self.linear.posterior.scale
        for bend in bends:
            points = _points(bend.keys, blocks)
            fit = fit + sum(w * bend(*own) for w, own in zip(weights, points, strict=True))
            variance = variance + scale * _bend_variance(bend, blocks, weights)

        def joint() -> tuple[Array, Array]:
            assert straight.joint
            rows, covariance = straight.joint()
            total = rows @ covariance @ rows.T
            for bend in bends:
                line = _line_rows(bend, blocks, weights)
                total += scale * (
                    bend.curve.covariance(_points(bend.keys, blocks), weights) - line @ line.T
                )
            return np.eye(len(total)), total

        return Estimate(fit, np.sqrt(variance), joint)

    def average(self, predictor: int) -> float:
        return self.linear.average(predictor)

    def undetermined(self, block: Block) -> Array | None:
        return self.linear.undetermined(block)


def _line_rows(bend: Bend, blocks: Sequence[Block], weights: Sequence[float]) -> Array:
    points = _points(bend.keys, blocks)
    return np.asarray(sum(w * bend.line_rows(own) for w, own in zip(weights, points, strict=True)))


def _bend_variance(bend: Bend, blocks: Sequence[Block], weights: Sequence[float]) -> Array:
    """The smoother's variance less that of its line (Chambers and Hastie 1992, section 7.4)."""
    whole = bend.curve.variance(_points(bend.keys, blocks), weights)
    return np.maximum(whole - np.square(_line_rows(bend, blocks, weights)).sum(axis=1), 0)
