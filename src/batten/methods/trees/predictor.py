"""Grown trees as a function of the model's variables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.data.columns import Factor
from batten.data.rows import Block
from batten.fitting.estimate import Estimate
from batten.fitting.trees import Trees
from batten.inference.predictor import Part, Predictor

_LEAST_SHARE = 1e-12  # keeps the log odds of a pure leaf finite


@dataclass(frozen=True, kw_only=True)
class Feature:
    """A variable as the trees see it: standardised, since they work in single precision."""

    label: str
    key: str
    width: int
    centre: float
    unit: float

    def __call__(self, block: Block) -> Array:
        values = block[self.key]
        if isinstance(values, Factor):
            return values.codes[:, None] == np.arange(self.width)
        return ((values - self.centre) / self.unit).reshape(len(block), self.width)


@dataclass(frozen=True, kw_only=True)
class TreePredictor(Predictor):
    """`constant` + `unit` * the trees; or if it `gives_shares` of classes, their log odds."""

    features: tuple[Feature, ...]
    trees: Trees
    constant: float
    unit: float
    gives_shares: bool
    mean: Array

    @property
    def parts(self) -> list[Part]:
        return [Part(feature.label, (feature.key,)) for feature in self.features]

    @property
    def curved_keys(self) -> list[str]:
        return []

    @property
    def has_errors(self) -> bool:
        return False

    def _linked(self, values: Array) -> Array:
        if not self.gives_shares:
            return self.constant + self.unit * values
        logs = np.log(np.maximum(values, _LEAST_SHARE))
        return logs[1:] - logs[0]

    def eta(self, block: Block) -> Array:
        return self._linked(self.trees(feature_matrix(self.features, block)))

    def effect(self, parts: Sequence[Part], block: Block) -> Estimate:
        keys = {key for part in parts for key in part.keys}
        known = np.repeat([f.key in keys for f in self.features], [f.width for f in self.features])
        return Estimate.bare(
            self._linked(self.trees.partial(feature_matrix(self.features, block), known))[0]
            - self.mean[0]
        )

    def average(self, predictor: int) -> float:
        return float(self.mean[predictor])


def feature_matrix(features: Sequence[Feature], block: Block) -> Array:
    return np.hstack([feature(block) for feature in features], dtype=np.float32)
