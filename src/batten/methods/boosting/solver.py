"""Componentwise gradient boosting (Bühlmann and Hothorn 2007).

Each step fits every learner to the loss's negative gradient by penalised least squares, and moves
a little way along the best. With squared loss the steps run on cross-products alone.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.engine.model_matrix import HeldMatrix
from batten.engine.plan import Plan
from batten.fitting.convergence import Convergence
from batten.inference.new_data import Prepared
from batten.methods.boosting.losses import Loss

_DEPENDENT = 1e-13  # share of the largest eigenvalue, under which a direction is rounding
_UNPENALISED = 1 - 1e-11  # a direction with more of its size from the data has no penalty
_LOG_LAMBDAS = (-18.0, 40.0)  # searched for a learner's df
_REFINEMENTS = 5  # of that range, each into 129 parts: to 2e-9 in all
_MOST_HALVINGS = 60


@dataclass(frozen=True)
class Learner:
    """Some columns of the plan, and perhaps a penalty |root @ b|^2 weighted to give `df`."""

    label: str
    columns: Array
    root: Array | None = None
    df: float = math.inf


@dataclass(frozen=True)
class Path:
    """Step m added `steps[m]` to the `columns[chosen[m]]`. `risks` start before any step."""

    columns: tuple[Array, ...]
    chosen: Array
    steps: Array
    risks: Array

    def coefficients(self, size: int, mstop: int) -> Array:
        beta = np.zeros(size)
        chosen = self.chosen[:mstop]
        for j in np.unique(chosen):
            beta[self.columns[j]] += ((chosen == j) @ self.steps[:mstop])[: len(self.columns[j])]
        return beta

    def convergence(self, mstop: int) -> Convergence:
        is_finite = bool(np.isfinite(self.risks[min(mstop, len(self.risks) - 1)]))
        reason = "mstop was reached" if is_finite else "the risk overflowed"
        return Convergence(is_finite, reason, mstop)


def _diagonalised(learner: Learner, gram: Array) -> tuple[Array, Array, Array]:
    """Directions in which Gram and penalty are both diagonal; the Gram there; and 1 / (both)."""
    block = gram[np.ix_(learner.columns, learner.columns)]
    penalty = np.zeros(block.shape) if learner.root is None else learner.root.T @ learner.root
    total = block + penalty * (block.trace() / (penalty.trace() or 1.0))
    sizes = np.sqrt(total.diagonal() + 1e-300)
    values, vectors = np.linalg.eigh(total / np.outer(sizes, sizes))
    usable = values > _DEPENDENT * values[-1]
    whitener = vectors[:, usable] / np.sqrt(values[usable]) / sizes[:, None]
    shares, axes = np.linalg.eigh(whitener.T @ block @ whitener)
    shares = np.where(shares > _UNPENALISED, 1.0, np.where(shares < _DEPENDENT, 0.0, shares))
    low, high = _LOG_LAMBDAS
    for _ in range(0 if learner.root is None else _REFINEMENTS):
        grid = np.linspace(low, high, 130)
        kept = shares / (shares + np.exp(grid[1:-1, None]) * (1 - shares))
        below = int(((kept * (2 - kept)).sum(axis=1) > learner.df).sum())  # trace(2S - S'S)
        low = grid[below]
        high = grid[below + 1]
    return whitener @ axes, shares, (shares > 0) / (shares + math.exp(high) * (1 - shares))


class Booster:
    """The learners, each in coordinates of its own, for one X'WX.

    There X'WX = diag(shares) and (X'WX + lambda P)^-1 = diag(rates). For the score u = X'W r, a
    learner's fit is rates u, and lowers the sum of squares by sum(rates (2 - shares rates) u^2).
    """

    def __init__(self, learners: Sequence[Learner], gram: Array) -> None:
        self.learners = learners
        self.gram = gram
        each = [_diagonalised(learner, gram) for learner in learners]
        self._directions = [directions for directions, _, _ in each]
        self._ends = np.cumsum([0, *(len(shares) for _, shares, _ in each)]).tolist()
        self._shares = np.concatenate([[], *(shares for _, shares, _ in each)])
        self._rates = np.concatenate([[], *(rates for _, _, rates in each)])
        self._gains = self._rates * (2 - self._shares * self._rates)
        self._lift = np.zeros((len(gram), self._ends[-1]))
        for j, learner in enumerate(learners):
            self._lift[learner.columns, self._span(j)] = self._directions[j]
        self._cross = self._lift.T @ gram @ self._lift

    def _span(self, j: int) -> slice:
        return slice(self._ends[j], self._ends[j + 1])

    def _path(self, chosen: list[int], moves: list[Array], risks: list[float]) -> Path:
        picked = np.array(chosen, dtype=np.intp)
        steps = np.zeros((len(chosen), max((len(d) for d in self._directions), default=0)))
        for j in set(chosen):
            its_steps = np.flatnonzero(picked == j)
            steps[its_steps, : len(self._directions[j])] = (
                np.array([moves[m] for m in its_steps]) @ self._directions[j].T
            )
        columns = tuple(learner.columns for learner in self.learners)
        return Path(columns=columns, chosen=picked, steps=steps, risks=np.array(risks))

    def squared(
        self, score: Array, risk: float, mstop: int, nu: float, allowed: Array | None = None
    ) -> Path:
        """The path for squared loss, from X'W residuals and their sum of squares."""
        gains = self._gains
        if allowed is not None:
            gains = gains * np.repeat(allowed, np.diff(self._ends))
        sums = score @ self._lift
        starts = np.array(self._ends[:-1])
        rates = nu * self._rates
        falls = rates * (2 - rates * self._shares)
        chosen = []
        moves = []
        risks = [risk]
        for _ in range(mstop if gains.any() else 0):
            squares = sums * sums
            chosen.append(int(np.add.reduceat(gains * squares, starts).argmax()))
            span = self._span(chosen[-1])
            moves.append(rates[span] * sums[span])
            risks.append(max(risks[-1] - falls[span] @ squares[span], 0.0))
            sums -= moves[-1] @ self._cross[span]
        return self._path(chosen, moves, risks)

    def general(self, matrix: HeldMatrix, loss: Loss, eta: Array, mstop: int, nu: float) -> Path:
        """The path for any loss. A step that would raise the risk is halved until it does not."""
        risk, gradient = loss.at(eta)
        chosen = []
        moves = []
        risks = [risk]
        for _ in range(mstop if self.learners else 0):
            sums = matrix.transposed_times(gradient) @ self._lift
            chosen.append(int(np.add.reduceat(self._gains * sums * sums, self._ends[:-1]).argmax()))
            span = self._span(chosen[-1])
            move = nu * self._rates[span] * sums[span]
            change = matrix.times(self._lift[:, span] @ move)
            share = 1.0
            for _ in range(_MOST_HALVINGS):
                risk, gradient = loss.at(trial := eta + change)
                if risk <= risks[-1] * (1 + 1e-12) or not loss.descends:
                    break
                change = change / 2
                share = share / 2
            eta = trial
            moves.append(share * move)
            risks.append(risk)
        return self._path(chosen, moves, risks)


class Run:
    """Boosting on one set of rows from the constant `start`, for any choice among the learners."""

    def __init__(
        self, plan: Plan, learners: Sequence[Learner], used: Prepared, loss: Loss, start: float
    ) -> None:
        self.matrix = HeldMatrix(plan, used.block)
        self.booster = Booster(learners, self.matrix.gram(loss.weight))
        self.eta = np.full(len(loss.y), start) + np.ravel(used.offset)
        self.loss = loss
        self.squares: tuple[Array, float] | None = None
        if loss.is_squared:
            risk, gradient = loss.at(self.eta)
            self.squares = self.matrix.transposed_times(gradient), risk

    def path(self, mstop: int, nu: float, allowed: Array | None = None) -> Path:
        if self.squares:
            return self.booster.squared(*self.squares, mstop, nu, allowed)
        booster = self.booster
        if allowed is not None:
            booster = Booster(list(itertools.compress(booster.learners, allowed)), booster.gram)
        return booster.general(self.matrix, self.loss, self.eta, mstop, nu)
