"""Predictors that are a model matrix times coefficients."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from batten.arrays import Array
from batten.data.rows import Block, Rows
from batten.engine.matrices import Symmetric
from batten.engine.model_matrix import ModelMatrix
from batten.engine.plan import Design
from batten.fitting.penalised import Aliasing, CutErrors
from batten.inference.coefficients import coefficient_table, listed_covariance, listed_values
from batten.inference.groups import GroupEffect, group_effects
from batten.inference.predictor import Curve, Part, Predictor
from batten.limits import within_limit
from batten.terms.term import Expansion, Indicator, row_product

_MOST_CELLS = 2**22  # of a dense part of the model matrix


@dataclass(frozen=True)
class LinearPredictor(Predictor):
    """X beta, where beta has covariance `scale` * `inverse`, or none that is known."""

    design: Design
    beta: Array
    inverse: Symmetric | None
    scale: float
    means: Array
    aliasing: Aliasing | None = None
    muted: Array | None = None

    def __post_init__(self) -> None:
        if self.beta.shape != (self.design.size,):
            raise ValueError("a model's terms and coefficients differ in number")

    @cached_property
    def parts(self) -> list[Part]:
        return [
            Part(smooth.label if smooth else term.label, term.keys, smooth, term.predictor)
            for term, where in zip(self.design.terms, self.design.slots, strict=True)
            if term.margins and (self.muted is None or not self.muted[where].all())
            for smooth in term.smooths or [None]
        ]

    @cached_property
    def curved_keys(self) -> list[str]:
        margins = (
            m for term in self.design.terms for m in term.margins if isinstance(m, Expansion)
        )
        return [
            key for m in margins for key in m.keys if getattr(m.basis, "beyond", "") != "periodic"
        ]

    @property
    def has_errors(self) -> bool:
        return self.inverse is not None

    def eta(self, block: Block) -> Array:
        return ModelMatrix(self.design, Rows(block)).eta(self.beta)

    def variance(self, block: Block) -> Array:
        assert self.inverse is not None
        return self.scale * ModelMatrix(self.design, Rows(block)).quadratic(self.inverse)

    def without(self, labels: Collection[str]) -> "LinearPredictor":
        muted = np.zeros(self.design.size, dtype=bool)
        for label in labels:
            muted[self.design.find(label)] = True
        return self._muting(muted)

    def _kept(self, muted: Array | None) -> Array:
        """The working coefficients that still count. Whitened columns are muted in the design."""
        kept = np.ones(self.design.size, dtype=bool) if muted is None else ~muted
        for whitening in self.design.whitening:
            kept[self.design.positions(whitening.terms)] = True
        return kept

    def _muting(self, muted: Array) -> "LinearPredictor":
        kept = self._kept(muted)
        inverse = self.inverse and self.inverse.scaled(kept)
        design = self.design.muted(muted)
        beta = self.beta * kept
        return replace(self, design=design, beta=beta, inverse=inverse, aliasing=None, muted=muted)

    def rows(self, block: Block) -> Array:
        """The model matrix for the columns as the formula wrote them, in working order."""
        design = self.design
        rows = np.zeros((len(block), design.size))
        for term, where in zip(design.terms, design.slots, strict=True):
            rows[:, where] = term(block)
        return rows if self.muted is None else rows * ~self.muted

    def _working_rows(self, rows: Array) -> Array:
        """Rows for the columns as the formula wrote them, changed in place to working ones."""
        for whitening in self.design.whitening:
            where = self.design.positions(whitening.terms)
            rows[..., where] = rows[..., where] @ whitening.matrix
        return rows

    def _curve(self, rows: Array, where: Array) -> Curve:
        """For working rows that are zero but at the positions `where`."""
        used = rows.any(axis=0)
        rows, where = rows[:, used], where[used]
        if self.inverse is None:
            return Curve.bare(rows @ self.beta[where])
        return Curve.linear(rows @ self.beta[where], rows, self.scale * self.inverse.among(where))

    def curve(self, blocks: Sequence[Block], weights: Sequence[float], predictor: int = 0) -> Curve:
        """In parts, each with only its own levels' columns of a large random effect."""

        def part(cut: slice) -> Curve:
            taken = [block.take(cut) for block in blocks]
            return self._curve(*self._combined_rows(taken, weights, predictor))

        def joint() -> tuple[Array, Array]:
            within_limit("coefficients outside the largest random effect", self.design.size)
            whole = part(slice(None)).joint
            assert whole
            return whole()

        step = 1000 if self.design.grouped else max(1000, _MOST_CELLS // self.design.size)
        parts = [part(slice(at, at + step)) for at in range(0, len(blocks[0]) or 1, step)]
        if len(parts) == 1:
            return parts[0]
        fit, se = (np.concatenate(own) for own in zip(*((p.fit, p.se) for p in parts), strict=True))
        return Curve(fit, se, joint if self.has_errors else None)

    def _combined_rows(
        self, blocks: Sequence[Block], weights: Sequence[float], predictor: int
    ) -> tuple[Array, Array]:
        """A weighted sum of the blocks' working rows, and the positions of its columns."""
        design, count = self.design, len(blocks[0])
        core, columns, positions = np.zeros((count, design.core_size)), [], []
        for i, (term, where) in enumerate(zip(design.terms, design.slots, strict=True)):
            if term.predictor != predictor or (self.muted is not None and self.muted[where].all()):
                continue
            if i not in design.grouped:
                core[:, where] = sum(w * term(b) for w, b in zip(weights, blocks, strict=True))
                continue
            group, *others = term.margins
            assert isinstance(group, Indicator)
            codes = [block[group.keys[0]].codes for block in blocks]
            levels = np.unique(np.concatenate(codes))
            levels = levels[levels < group.size]
            products = (
                w * row_product([own[:, None] == levels, *(m(block) for m in others)], count)
                for w, own, block in zip(weights, codes, blocks, strict=True)
            )
            columns.append(np.asarray(sum(products)))
            positions.append(where.reshape(group.size, -1)[levels].ravel())
        where = np.concatenate([np.arange(design.core_size), *positions])
        rows = np.hstack([self._working_rows(core), *columns])
        return rows * self._kept(self.muted)[where], where

    def effect(self, parts: Sequence[Part], block: Block) -> Curve:
        return self._effect(parts, block, np.zeros(self.design.size))

    def effect_with_average(self, parts: Sequence[Part], block: Block) -> Curve:
        average = np.zeros(self.design.size)
        where = self._parametric(parts[0].predictor)
        average[where] = self._plain_means[where]
        return self._effect(parts, block, average)

    def _effect(self, parts: Sequence[Part], block: Block, added: Array) -> Curve:
        """The parts' centred contribution, plus that of one `added` row."""
        design, smooth = self.design, parts[0].smooth
        own = np.zeros(design.size, dtype=bool)
        for part in parts:
            own[design.find(part.label)] = True
        if smooth and smooth.group:
            return self._group_effect(own, block, self._working_rows(added), parts[0].predictor)
        rows = np.zeros((len(block), design.core_size))
        for term, where in zip(design.terms, design.slots, strict=True):
            if own[where].any():
                rows[:, where] = term(block)
        core = np.arange(design.core_size)
        rows = (rows if smooth else rows - self._plain_means[core]) * own[core] + added[core]
        return self._curve(self._working_rows(rows), core)

    def _group_effect(self, own: Array, block: Block, added: Array, k: int) -> Curve:
        """With var(x'b + a'b) = x'Vx + 2 x'Va + a'Va, so that no row need be dense."""
        alone = self._muting(~own)
        curve = Predictor.curve(alone, [block], [1.0], k)
        if self.inverse is None or not added.any():
            return curve
        moved = self.scale * (self.inverse @ added)
        variance = curve.se**2 + 2 * replace(alone, beta=moved * own).eta(block)[k] + added @ moved
        return Curve(curve.fit + added @ self.beta, np.sqrt(np.maximum(variance, 0)))

    def _parametric(self, predictor: int) -> Array:
        terms = enumerate(self.design.terms)
        return self.design.positions(
            [i for i, term in terms if term.predictor == predictor and not term.smooths]
        )

    def average(self, predictor: int) -> float:
        where = self._parametric(predictor)
        return float(self.means[where] @ self.beta[where])

    @cached_property
    def _plain_means(self) -> Array:
        means = self.means.copy()
        for whitening in (w for w in self.design.whitening if len(w.matrix)):
            where = self.design.positions(whitening.terms)
            means[where] = solve_triangular(whitening.matrix, means[where], trans="T")
        return means

    def undetermined(self, block: Block) -> Array | None:
        if self.aliasing is None:
            return None
        probed = ModelMatrix(self.aliasing.design, Rows(block)).eta(self.aliasing.probe)
        return abs(probed).max(axis=0) > 1e-3

    def coefficients(self) -> Array:
        return listed_values(self.design, self.beta)

    def tidy(self, df: float) -> dict[str, Any]:
        """The table of the parametric coefficients."""
        terms = self.design.terms
        offered = np.repeat([not t.smooths for t in terms], [len(t.offered) for t in terms])
        names = [name for term in terms if not term.smooths for name in term.names]
        error = np.full(len(names), np.nan)
        if self.inverse is not None:
            covariance = listed_covariance(self.design, self.inverse, self.design.listed[offered])
            error = np.sqrt(self.scale * covariance.diagonal())
        return coefficient_table(names, self.coefficients()[offered], error, df)


@dataclass(frozen=True, kw_only=True)
class PenalisedPredictor(LinearPredictor):
    """One that knows its coefficients' prior `precision`, and any errors of cut points."""

    precision: Array
    cut_errors: CutErrors | None = None
    of_responses: bool = False

    def for_responses(self) -> "PenalisedPredictor":
        return replace(self, of_responses=True)

    @cached_property
    def group_effects(self) -> list[GroupEffect]:
        variances = np.where(self.precision > 0, self.scale / self.precision, 0.0)
        return group_effects(self.design, variances, self.muted)

    @property
    def keys(self) -> list[str]:
        effects = self.group_effects if self.of_responses else []
        more = [key for effect in effects for margin in effect.margins for key in margin.keys]
        return list(dict.fromkeys([*super().keys, *more]))

    def cut_moves(self, block: Block) -> tuple[Array, Array] | None:
        if self.cut_errors is None:
            return None
        matrix = ModelMatrix(self.design, Rows(block), reused=True)
        moves = [matrix.eta(beta * self._kept(self.muted))[0] for beta in self.cut_errors.beta]
        return np.array(moves), self.cut_errors.theta
