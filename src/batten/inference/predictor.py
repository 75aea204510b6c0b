"""A fitted function of the model's variables, as prediction, effects and plots need it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from batten.arrays import Array
from batten.data.rows import Block, Rows
from batten.design.design import Design
from batten.design.term import Expansion, Smooth, Term
from batten.engine.matrices import Dense, Symmetric
from batten.engine.model_matrix import ModelMatrix
from batten.errors import BattenError
from batten.inference.coefficients import coefficient_table, listed_covariance, listed_values
from batten.solvers.penalised import Aliasing


@dataclass(frozen=True)
class Part:
    """An additive part of a predictor, as `effects` and `exclude` name it."""

    label: str
    keys: tuple[str, ...]
    smooth: Smooth | None = None
    predictor: int = 0


@dataclass(frozen=True)
class Curve:
    """Estimates and their errors. `joint()` gives R and V, for which R V R' is their covariance."""

    fit: Array
    se: Array
    joint: Callable[[], tuple[Array, Array]] | None = None

    @classmethod
    def linear(cls, fit: Array, rows: Array, covariance: Array) -> "Curve":
        variance = np.einsum("ij,ij->i", rows @ covariance, rows)
        return cls(fit, np.sqrt(np.maximum(variance, 0)), lambda: (rows, covariance))

    @classmethod
    def bare(cls, fit: Array) -> "Curve":
        return cls(fit, np.full(len(fit), np.nan))

    def simultaneous_multiplier(self, level: float, df: float) -> float:
        """The multiple of `se` that covers the whole curve, by seeded simulation."""
        if self.joint is None:
            raise BattenError("This model has no simultaneous bands. Use kind='confidence'.")
        random, varies = np.random.default_rng(0), self.se > 0
        rows, covariance = self.joint()
        rows = rows[varies] / self.se[varies, None]
        draws = Dense(covariance).draws(random, 10_000)
        largest = [abs(rows @ part).max(axis=0, initial=0) for part in np.split(draws, 20, axis=1)]
        spread = 1.0 if np.isinf(df) else np.sqrt(random.chisquare(df, 10_000) / df)
        return float(np.quantile(np.concatenate(largest) / spread, level))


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

    def curve(self, blocks: Sequence[Block], weights: Sequence[float], predictor: int = 0) -> Curve:
        """A weighted sum of the predictor at several blocks: a value, a slope or a difference."""
        fit = sum(w * self.eta(b)[predictor] for w, b in zip(weights, blocks, strict=True))
        if len(blocks) > 1 or not self.has_errors:
            return Curve.bare(np.asarray(fit))
        error = np.sqrt(self.variance(blocks[0])[predictor, predictor])
        return Curve(np.asarray(fit), abs(weights[0]) * error)

    def effect(self, parts: Sequence[Part], block: Block) -> Curve:
        """The centred contribution of these parts."""
        return self.curve([block], [1.0])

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

    def _muting(self, muted: Array) -> "LinearPredictor":
        kept = ~muted
        for whitening in self.design.whitening:
            kept[self.design.positions(whitening.terms)] = True
        inverse = self.inverse and self.inverse.scaled(kept)
        design = self.design.muted(muted)
        return LinearPredictor(
            design, self.beta * kept, inverse, self.scale, self.means, None, muted
        )

    def rows(self, block: Block, predictor: int | None = None) -> Array:
        """The model matrix for the columns as the formula wrote them, in working order."""
        design = self.design
        rows = np.zeros((len(block), design.size))
        for term, where in zip(design.terms, design.slots, strict=True):
            if predictor in (None, term.predictor):
                rows[:, where] = term(block)
        return rows if self.muted is None else rows * ~self.muted

    def _curve(self, rows: Array) -> Curve:
        for whitening in self.design.whitening:
            where = self.design.positions(whitening.terms)
            rows[:, where] = rows[:, where] @ whitening.matrix
        if self.inverse is None:
            return Curve.bare(rows @ self.beta)
        used = np.flatnonzero(rows.any(axis=0))
        return Curve.linear(rows @ self.beta, rows[:, used], self.scale * self.inverse.among(used))

    def curve(self, blocks: Sequence[Block], weights: Sequence[float], predictor: int = 0) -> Curve:
        terms = (w * self.rows(block, predictor) for w, block in zip(weights, blocks, strict=True))
        return self._curve(np.asarray(sum(terms)))

    def effect(self, parts: Sequence[Part], block: Block) -> Curve:
        design, smooth = self.design, parts[0].smooth
        own = np.zeros(design.size, dtype=bool)
        for part in parts:
            own[design.find(part.label)] = True
        if smooth and smooth.group:
            alone, k = self._muting(~own), parts[0].predictor
            return Predictor.curve(alone, [block], [1.0], k)
        rows = np.zeros((len(block), design.size))
        for term, where in zip(design.terms, design.slots, strict=True):
            if own[where].any():
                rows[:, where] = term(block)
        return self._curve((rows if smooth else rows - self._plain_means) * own)

    def average(self, predictor: int) -> float:
        terms = enumerate(self.design.terms)
        where = self.design.positions(
            [i for i, t in terms if t.predictor == predictor and not t.smooths]
        )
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
