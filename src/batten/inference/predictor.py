"""A fitted function of the model's variables, as prediction, effects and plots need it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from batten.arrays import Array
from batten.data.rows import Block
from batten.errors import BattenError
from batten.fitting.estimate import Estimate
from batten.inference.groups import GroupEffect
from batten.terms.term import Smooth, Term


@dataclass(frozen=True)
class Part:
    """An additive part of a predictor, as `effects` and `exclude` name it.

    One of lme4's terms has an effect for each of its `columns`; one such effect is of `column`.
    """

    label: str
    keys: tuple[str, ...]
    smooth: Smooth | None = None
    predictor: int = 0
    columns: Sequence[str] = ()
    column: int | None = None

    @property
    def is_random(self) -> bool:
        return bool(self.smooth and self.smooth.group)


class Predictor:
    """Blocks hold the evaluated variables, with none missing. Offsets are not included."""

    @property
    def keys(self) -> list[str]:
        """The variables that must be known."""
        return list(dict.fromkeys(key for part in self.parts for key in part.keys))

    @property
    def parts(self) -> list[Part]:
        raise NotImplementedError

    @property
    def curved_keys(self) -> list[str]:
        """The variables in which going beyond the training range deserves a warning."""
        return self.keys

    @property
    def has_errors(self) -> bool:
        return True

    def eta(self, block: Block) -> Array:
        """The linear predictors, (K, n)."""
        raise NotImplementedError

    def variance(self, block: Block) -> Array:
        """Their covariance, (K, K, n)."""
        raise NotImplementedError

    def without(self, labels: Collection[str]) -> "Predictor":
        """The predictor with these parts left out."""
        raise BattenError("This model is not a sum of terms, so none can be excluded.")

    def curve(
        self, blocks: Sequence[Block], weights: Sequence[float], predictor: int = 0
    ) -> Estimate:
        """A weighted sum of the predictor at several blocks: a value, a slope or a difference."""
        fit = sum(w * self.eta(b)[predictor] for w, b in zip(weights, blocks, strict=True))
        if len(blocks) > 1 or not self.has_errors:
            return Estimate.bare(np.asarray(fit))
        error = np.sqrt(self.variance(blocks[0])[predictor, predictor])
        return Estimate(np.asarray(fit), abs(weights[0]) * error)

    def effect(self, parts: Sequence[Part], block: Block) -> Estimate:
        """The centred contribution of these parts."""
        return self.curve([block], [1.0])

    def effect_with_average(self, parts: Sequence[Part], block: Block) -> Estimate:
        """The effect plus what it is relative to, with the errors of that sum."""
        curve = self.effect(parts, block)
        return replace(curve, fit=curve.fit + self.average(parts[0].predictor))

    def for_responses(self) -> "Predictor":
        """The predictor that also asks for the variables of its `group_effects`."""
        return self

    @property
    def group_effects(self) -> list[GroupEffect]:
        return []

    def cut_moves(self, block: Block) -> tuple[Array, Array] | None:
        """How eta, (t, n), and an ordinal family's parameters, (t, t), move with their errors."""
        return None

    def average(self, predictor: int) -> float:
        """What the centred effects are relative to."""
        return 0.0

    def undetermined(self, block: Block) -> Array | None:
        """The rows whose prediction depends on what the training data left open."""
        return None


@dataclass(frozen=True)
class TermsPredictor(Predictor):
    """Terms with no coefficients yet: enough to prepare new rows for them."""

    terms: Sequence[Term]

    @property
    def parts(self) -> list[Part]:
        return [Part(term.label, term.keys) for term in self.terms]
