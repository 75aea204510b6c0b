"""Fitted coefficients and their covariance, in the terms that the model declared.

This is the way back from the solver's working coordinates, which stay behind it. They are kept
because an error worked out from raw columns, such as powers of a year, is lost to cancellation.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from batten.arrays import Array
from batten.data.rows import Block, Rows
from batten.engine.matrices import Symmetric
from batten.engine.model_matrix import HeldMatrix, ModelMatrix
from batten.engine.plan import Plan
from batten.fitting.estimate import Estimate
from batten.limits import within_limit
from batten.terms.design import Design
from batten.terms.term import Indicator, Margin, row_product

_MOST_CELLS = 2**22  # of a dense part of the model matrix
_LEAST_ROWS = 1000  # in such a part
_UNDETERMINED = 1e-3  # a row's product with the probe, of order one if the row is not identified


@dataclass(frozen=True)
class Aliasing:
    """The plan before columns were dropped. Its rows times `probe` are zero where identified."""

    plan: Plan
    probe: Array


@dataclass(frozen=True, kw_only=True)
class Posterior:
    """beta ~ N(`beta`, `scale` * `inverse`), or a point if there is no `inverse`.

    `means` are the columns'. Coefficients that are `muted` contribute nothing.
    """

    plan: Plan
    beta: Array
    means: Array
    inverse: Symmetric | None = None
    scale: float = np.nan
    aliasing: Aliasing | None = None
    muted: Array | None = None

    def __post_init__(self) -> None:
        if self.beta.shape != (self.plan.size,):
            raise ValueError("a model's terms and coefficients differ in number")

    @property
    def design(self) -> Design:
        return self.plan

    @property
    def has_errors(self) -> bool:
        return self.inverse is not None

    def coefficients(self) -> Array:
        """In the order of `design.names`; NaN if aliased."""
        return self.plan.listed_values(self.beta)

    def covariance(self, chosen: Array | slice = slice(None)) -> Array:
        """Of the `chosen` among `coefficients()`."""
        listed = self.plan.listed[chosen]
        known = listed >= 0
        matrix = np.full((len(listed), len(listed)), np.nan)
        if self.inverse is not None:
            matrix[np.ix_(known, known)] = self.plan.unwhitened_among(self.inverse, listed[known])
        return self.scale * matrix

    def model_matrix(self, block: Block) -> Array:
        """X', with a row for each of `coefficients()`; zero if aliased."""
        plan = self.plan
        rows = np.zeros((len(block), plan.size))
        for term, where in zip(plan.terms, plan.slots, strict=True):
            rows[:, where] = term(block)
        return rows.T[plan.listed] * (plan.listed >= 0)[:, None]

    def eta(self, block: Block) -> Array:
        """X beta for each linear predictor, (K, n)."""
        return ModelMatrix(self.plan, Rows(block)).eta(self.beta)

    def variance(self, block: Block) -> Array:
        """x_k' V x_l for each row and pair of linear predictors, (K, K, n)."""
        assert self.inverse is not None
        return self.scale * ModelMatrix(self.plan, Rows(block)).quadratic(self.inverse)

    def draws(self, random: np.random.Generator, count: int) -> "Variants":
        assert self.inverse is not None
        noise = self.inverse.draws(random, count)
        return self.variants(self.beta + np.sqrt(self.scale) * noise.T)

    def variants(self, betas: Array) -> "Variants":
        """Other coefficients for the same terms, a row for each, as the solver gave them."""
        return Variants(self.plan, betas * self._kept)

    def eta_function(self, block: Block) -> Callable[[Array], Array]:
        """From other coefficients, as the solver gives them, to `eta` for these rows."""
        return ModelMatrix(self.plan, Rows(block), reused=True).eta

    def is_tall(self, rows: int) -> bool:
        """Whether X'WX for so many rows is cheaper to work with than X."""
        return rows > 2000 + 20 * self.plan.size and not self.plan.grouped

    def mean_square(self, block: Block, y: Array, weight: Array) -> Callable[[Array], float]:
        """From other coefficients to the mean squared error of y, with no further pass:

        MSE(beta + d) = MSE(beta) - 2 d'X'We + d'X'WXd
        """
        matrix = HeldMatrix(self.plan, block)
        shares = weight / weight.sum()
        errors = y - matrix.times(self.beta)
        gram = matrix.gram(shares)
        score = matrix.transposed_times(shares * errors)
        start = shares @ errors**2

        def at(beta: Array) -> float:
            step = beta - self.beta
            return max(start + step @ (gram @ step - 2 * score), 0.0)

        return at

    def without(self, muted: Array) -> "Posterior":
        """With the coefficients that this marks left out."""
        marked = replace(self, plan=self.plan.muted(muted), aliasing=None, muted=muted)
        inverse = self.inverse and self.inverse.scaled(marked._kept)
        return replace(marked, beta=self.beta * marked._kept, inverse=inverse)

    def is_muted(self, where: Array) -> bool:
        return self.muted is not None and bool(self.muted[where].all())

    @cached_property
    def _kept(self) -> Array:
        """The working coefficients that still count. Whitened columns are muted in the plan."""
        kept = np.ones(self.plan.size, dtype=bool) if self.muted is None else ~self.muted
        kept[self.plan.positions(self.plan.whitened)] = True
        return kept

    def _estimate(self, rows: Array, where: Array) -> Estimate:
        """For working rows that are zero but at the positions `where`."""
        used = rows.any(axis=0)
        rows = rows[:, used]
        where = where[used]
        fit = rows @ self.beta[where]
        if self.inverse is None:
            return Estimate.bare(fit)
        return Estimate.linear(fit, rows, self.scale * self.inverse.among(where))

    def combination(
        self, blocks: Sequence[Block], weights: Sequence[float], predictor: int
    ) -> Estimate:
        """sum_i weights[i] X(blocks[i]) beta: a value, a slope or a difference.

        It is taken in parts, each with only its own levels' columns of a large random effect.
        """

        def part(rows: slice) -> Estimate:
            taken = [block.take(rows) for block in blocks]
            return self._estimate(*self._combined_rows(taken, weights, predictor))

        def joint() -> tuple[Array, Array]:
            within_limit("coefficients held densely", self.plan.size)
            whole = part(slice(None)).joint
            assert whole
            return whole()

        step = _LEAST_ROWS if self.plan.grouped else max(_LEAST_ROWS, _MOST_CELLS // self.plan.size)
        parts = [part(slice(at, at + step)) for at in range(0, len(blocks[0]) or 1, step)]
        if len(parts) == 1:
            return parts[0]
        return Estimate(
            fit=np.concatenate([part.fit for part in parts]),
            se=np.concatenate([part.se for part in parts]),
            joint=joint if self.has_errors else None,
        )

    def _combined_rows(
        self, blocks: Sequence[Block], weights: Sequence[float], predictor: int
    ) -> tuple[Array, Array]:
        """A weighted sum of the blocks' working rows, and the positions of its columns."""
        plan = self.plan
        count = len(blocks[0])
        core = np.zeros((count, plan.core_size))
        columns = []
        positions = [np.arange(plan.core_size)]
        for i, (term, where) in enumerate(zip(plan.terms, plan.slots, strict=True)):
            if term.predictor != predictor or self.is_muted(where):
                continue
            if i not in plan.grouped:
                core[:, where] = sum(w * term(b) for w, b in zip(weights, blocks, strict=True))
                continue
            group, *others = term.margins
            assert isinstance(group, Indicator)
            codes = [block[group.keys[0]].codes for block in blocks]
            levels = np.unique(np.concatenate(codes))
            levels = levels[levels < group.size]
            products = (
                w * row_product([code[:, None] == levels, *(m(block) for m in others)], count)
                for w, code, block in zip(weights, codes, blocks, strict=True)
            )
            summed = np.asarray(sum(products))
            if term.transform is not None:
                summed = (summed.reshape(-1, len(term.transform)) @ term.transform).reshape(
                    summed.shape
                )
            columns.append(summed)
            positions.append(where.reshape(group.size, -1)[levels].ravel())
        where = np.concatenate(positions)
        rows = np.hstack([plan.whitened_rows(core), *columns])
        return rows * self._kept[where], where

    def contribution(
        self, chosen: Array, block: Block, centred: bool, average_of: int | None
    ) -> Estimate:
        """The part of eta from the coefficients that `chosen` marks, none of them by group.

        Its columns are `centred` on their means, if asked. `average_of` is a linear predictor
        whose parametric terms are added, at their means.
        """
        plan = self.plan
        core = np.arange(plan.core_size)
        rows = np.zeros((len(block), plan.core_size))
        for term, where in zip(plan.terms, plan.slots, strict=True):
            if chosen[where].any():
                rows[:, where] = term(block)
        if centred:
            rows -= self._declared_means[core]
        rows = rows * chosen[core] + self._average_row(average_of)[core]
        return self._estimate(plan.whitened_rows(rows), core)

    def group_contribution(
        self, chosen: Array, block: Block, predictor: int, average_of: int | None
    ) -> Estimate:
        """The same for a term by group, with no dense row. For the average row a:

        var(x'b + a'b) = x'Vx + 2 x'Va + a'Va
        """
        alone = self.without(~chosen)
        fit = alone.eta(block)[predictor]
        average = self.plan.whitened_rows(self._average_row(average_of))
        variance = alone.variance(block)[predictor, predictor]
        if average.any():
            assert self.inverse is not None
            covariances = self.scale * (self.inverse @ average)
            cross = replace(alone, beta=covariances * chosen).eta(block)[predictor]
            variance = variance + 2 * cross + average @ covariances
        se = np.sqrt(np.maximum(variance, 0))

        def joint() -> tuple[Array, Array]:
            """With the correlations of the term alone."""
            term = alone.combination([block], [1.0], predictor)
            assert term.joint
            jacobian, covariance = term.joint()
            return jacobian * np.nan_to_num(se / term.se)[:, None], covariance

        return Estimate(fit + average @ self.beta, se, joint)

    def with_margin(self, old: Margin, new: Margin) -> "Posterior":
        """The same coefficients, for terms that have one margin in place of another."""
        terms = (
            replace(
                term, margins=tuple(new if margin is old else margin for margin in term.margins)
            )
            for term in self.plan.terms
        )
        plan = replace(self.plan, terms=tuple(terms), given_grouped=tuple(self.plan.grouped))
        return replace(self, plan=plan)

    def average(self, predictor: int) -> float:
        """The mean of one linear predictor's parametric terms."""
        where = self.plan.parametric(predictor)
        return float(self.means[where] @ self.beta[where])

    def _average_row(self, predictor: int | None) -> Array:
        row = np.zeros(self.plan.size)
        if predictor is not None:
            where = self.plan.parametric(predictor)
            row[where] = self._declared_means[where]
        return row

    @cached_property
    def _declared_means(self) -> Array:
        means = self.means.copy()
        for whitening in self.plan.whitening:
            if len(whitening.matrix):
                where = self.plan.positions(whitening.terms)
                means[where] = solve_triangular(whitening.matrix, means[where], trans="T")
        return means

    def undetermined(self, block: Block) -> Array | None:
        """The rows whose prediction depends on an aliased coefficient."""
        if self.aliasing is None:
            return None
        probed = ModelMatrix(self.aliasing.plan, Rows(block)).eta(self.aliasing.probe)
        return abs(probed).max(axis=0) > _UNDETERMINED


@dataclass(frozen=True)
class Variants:
    """Several sets of coefficients for one design, such as draws from a posterior."""

    plan: Plan
    betas: Array

    def coefficients(self) -> Array:
        """A row for each of the design's `names`, and a column for each set."""
        return self.plan.listed_values(self.betas.T)

    def etas(self, block: Block) -> list[Array]:
        """Each set's linear predictors, (K, n)."""
        matrix = ModelMatrix(self.plan, Rows(block), reused=True)
        return [matrix.eta(beta) for beta in self.betas]
