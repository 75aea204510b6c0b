"""Predictors that are a model matrix times coefficients."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from batten.arrays import Array
from batten.data.rows import Block
from batten.fitting.estimate import Estimate
from batten.fitting.penalised import CutErrors
from batten.fitting.posterior import Posterior
from batten.inference.distributions import coefficient_table
from batten.inference.groups import GroupEffect, group_effects
from batten.inference.predictor import Part, Predictor
from batten.tables import Columns
from batten.terms.design import Design
from batten.terms.term import Expansion, Values

_UNIT = "~unit"  # a variable that is one in a single column


@dataclass(frozen=True)
class LinearPredictor(Predictor):
    """X beta, for the beta of a `posterior`."""

    posterior: Posterior

    @property
    def design(self) -> Design:
        return self.posterior.design

    @cached_property
    def parts(self) -> list[Part]:
        return [
            Part(
                label=smooth.label if smooth else term.label,
                keys=term.keys,
                smooth=smooth,
                predictor=term.predictor,
                columns=term.joined.names if term.joined else (),
            )
            for term, where in zip(self.design.terms, self.design.slots, strict=True)
            if not (term.is_intercept or self.posterior.is_muted(where))
            for smooth in term.smooths or [None]
        ]

    @cached_property
    def curved_keys(self) -> list[str]:
        margins = (margin for term in self.design.terms for margin in term.margins)
        curved = (m for m in margins if isinstance(m, Expansion) and not m.is_periodic)
        return [key for margin in curved for key in margin.keys]

    @property
    def has_errors(self) -> bool:
        return self.posterior.has_errors

    def eta(self, block: Block) -> Array:
        return self.posterior.eta(block)

    def variance(self, block: Block) -> Array:
        return self.posterior.variance(block)

    def at_unit_scale(self) -> Self:
        return replace(self, posterior=replace(self.posterior, scale=1.0))

    def _marked(self, labels: Collection[str]) -> Array:
        """Which coefficients belong to these terms or smooths."""
        marks = np.zeros(self.design.size, dtype=bool)
        for label in labels:
            marks[self.design.find(label)] = True
        return marks

    def without(self, labels: Collection[str]) -> Self:
        return replace(self, posterior=self.posterior.without(self._marked(labels)))

    def curve(
        self, blocks: Sequence[Block], weights: Sequence[float], predictor: int = 0
    ) -> Estimate:
        return self.posterior.combination(blocks, weights, predictor)

    def effect(self, parts: Sequence[Part], block: Block) -> Estimate:
        return self._effect(parts, block, None)

    def effect_with_average(self, parts: Sequence[Part], block: Block) -> Estimate:
        return self._effect(parts, block, parts[0].predictor)

    def _effect(self, parts: Sequence[Part], block: Block, average_of: int | None) -> Estimate:
        """A smooth is centred already, by its constraint."""
        first = parts[0]
        chosen = self._marked([part.label for part in parts])
        posterior = self.posterior
        if first.column is not None:
            (joined,) = (t.joined for t in self.design.terms if t.label == first.label and t.joined)
            posterior = posterior.with_margin(joined, Values((_UNIT,), joined.size))
            unit = np.tile(np.arange(joined.size) == first.column, (len(block), 1))
            block = block.with_columns({_UNIT: unit.astype(float)})
        if first.is_random:
            return posterior.group_contribution(chosen, block, first.predictor, average_of)
        return self.posterior.contribution(chosen, block, not first.smooth, average_of)

    def average(self, predictor: int) -> float:
        return self.posterior.average(predictor)

    def undetermined(self, block: Block) -> Array | None:
        return self.posterior.undetermined(block)

    def tidy(self, df: float) -> Columns:
        """The table of the parametric coefficients."""
        terms = self.design.terms
        parametric = np.repeat([not t.smooths for t in terms], [len(t.offered) for t in terms])
        names = [name for term in terms if not term.smooths for name in term.names]
        errors = np.full(len(names), np.nan)
        if self.has_errors:
            errors = np.sqrt(self.posterior.covariance(parametric).diagonal())
        return coefficient_table(names, self.posterior.coefficients()[parametric], errors, df)


@dataclass(frozen=True, kw_only=True)
class PenalisedPredictor(LinearPredictor):
    """One that knows its coefficients' prior `precision`, and any errors of cut points."""

    precision: Array
    cut_errors: CutErrors | None = None
    of_responses: bool = False

    def for_responses(self) -> Self:
        return replace(self, of_responses=True)

    @cached_property
    def group_effects(self) -> list[GroupEffect]:
        variances = np.where(self.precision > 0, self.posterior.scale / self.precision, 0.0)
        return group_effects(self.design, variances, self.posterior.muted)

    @property
    def keys(self) -> list[str]:
        effects = self.group_effects if self.of_responses else []
        more = [key for effect in effects for margin in effect.margins for key in margin.keys]
        return list(dict.fromkeys([*super().keys, *more]))

    def cut_moves(self, block: Block) -> tuple[Array, Array] | None:
        if self.cut_errors is None:
            return None
        moves = self.posterior.variants(self.cut_errors.beta).etas(block)
        return np.array([eta[0] for eta in moves]), self.cut_errors.theta
