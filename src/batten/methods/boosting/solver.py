"""Componentwise gradient boosting (Bühlmann and Hothorn 2007).

Each step fits every learner to the loss's negative gradient by penalised least squares, and moves
a little way along the best. With squared loss the steps run on cross-products alone.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from batten.arrays import Array, are_unit
from batten.engine.model_matrix import HeldMatrix
from batten.families import Family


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
        beta, chosen = np.zeros(size), self.chosen[:mstop]
        for j in np.unique(chosen):
            beta[self.columns[j]] += ((chosen == j) @ self.steps[:mstop])[: len(self.columns[j])]
        return beta


def _diagonalised(learner: Learner, gram: Array) -> tuple[Array, Array, Array]:
    """Directions in which Gram and penalty are both diagonal; the Gram there; and 1 / (both)."""
    own = gram[np.ix_(learner.columns, learner.columns)]
    penalty = np.zeros(own.shape) if learner.root is None else learner.root.T @ learner.root
    total = own + penalty * (own.trace() / (penalty.trace() or 1.0))
    sizes = np.sqrt(total.diagonal() + 1e-300)
    values, vectors = np.linalg.eigh(total / np.outer(sizes, sizes))
    usable = values > 1e-13 * values[-1]
    whitener = vectors[:, usable] / np.sqrt(values[usable]) / sizes[:, None]
    shares, axes = np.linalg.eigh(whitener.T @ own @ whitener)
    shares = np.where(shares > 1 - 1e-11, 1.0, np.where(shares < 1e-13, 0.0, shares))
    low, high = -18.0, 40.0
    for _ in range(0 if learner.root is None else 5):  # df is trace(2S - S'S), as in mboost
        grid = np.linspace(low, high, 130)
        kept = shares / (shares + np.exp(grid[1:-1, None]) * (1 - shares))
        below = int(((kept * (2 - kept)).sum(axis=1) > learner.df).sum())
        low, high = grid[below], grid[below + 1]
    return whitener @ axes, shares, (shares > 0) / (shares + math.exp(high) * (1 - shares))


class Booster:
    """The learners, each in coordinates of its own, for one X'WX."""

    def __init__(self, learners: Sequence[Learner], gram: Array) -> None:
        self.learners, self.gram = learners, gram
        found = [_diagonalised(learner, gram) for learner in learners]
        self._directions = [directions for directions, _, _ in found]
        self._ends = np.cumsum([0, *(len(shares) for _, shares, _ in found)]).tolist()
        self._shares, self._rates = (np.concatenate([[], *(f[k] for f in found)]) for k in (1, 2))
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
            own = np.flatnonzero(picked == j)
            steps[own, : len(self._directions[j])] = (
                np.array([moves[m] for m in own]) @ self._directions[j].T
            )
        return Path(
            tuple(learner.columns for learner in self.learners), picked, steps, np.array(risks)
        )

    def squared(
        self, pull: Array, risk: float, mstop: int, nu: float, allowed: Array | None = None
    ) -> Path:
        """The path for squared loss, from X'W residuals and their sum of squares."""
        gains = (
            self._gains
            if allowed is None
            else self._gains * np.repeat(allowed, np.diff(self._ends))
        )
        sums, starts, rates = pull @ self._lift, np.array(self._ends[:-1]), nu * self._rates
        falls = rates * (2 - rates * self._shares)
        chosen, moves, risks = [], [], [risk]
        for _ in range(mstop if gains.any() else 0):
            squares = sums * sums
            chosen.append(int(np.add.reduceat(gains * squares, starts).argmax()))
            own = self._span(chosen[-1])
            moves.append(rates[own] * sums[own])
            risks.append(max(risks[-1] - falls[own] @ squares[own], 0.0))
            sums -= moves[-1] @ self._cross[own]
        return self._path(chosen, moves, risks)

    def general(self, matrix: HeldMatrix, loss: "Loss", eta: Array, mstop: int, nu: float) -> Path:
        """The path for any loss. A step that would raise the risk is halved until it does not."""
        risk, gradient = loss.at(eta)
        chosen, moves, risks = [], [], [risk]
        for _ in range(mstop if self.learners else 0):
            sums = matrix.transposed_times(gradient) @ self._lift
            chosen.append(int(np.add.reduceat(self._gains * sums * sums, self._ends[:-1]).argmax()))
            own = self._span(chosen[-1])
            move = nu * self._rates[own] * sums[own]
            change, share = matrix.times(self._lift[:, own] @ move), 1.0
            for _ in range(60):
                risk, gradient = loss.at(trial := eta + change)
                if risk <= risks[-1] * (1 + 1e-12) or not loss.descends:
                    break
                change, share = change / 2, share / 2
            eta = trial
            moves.append(share * move)
            risks.append(risk)
        return self._path(chosen, moves, risks)


@dataclass(frozen=True)
class Loss:
    """A family's deviance."""

    family: Family
    y: Array
    weight: Array
    descends = True  # whether a short enough step must lower it

    def at(self, eta: Array) -> tuple[float, Array]:
        """The risk, and the weighted negative gradient."""
        mu = self.family.mean(eta[None])
        risk = float(self.family.deviance(self.y, mu, self.weight).sum())
        return risk, self.family.working(self.y, eta[None], mu, self.weight)[0][0]


@dataclass(frozen=True)
class CheckLoss(Loss):
    """The gradient is only a sign, so it is scaled by the risk: steps then have the units of y."""

    tau: float = 0.5
    descends = False

    def at(self, eta: Array) -> tuple[float, Array]:
        errors = self.y - eta
        slopes = self.weight * (self.tau - (errors < 0))
        risk = float(slopes @ errors)
        return 2 * risk, slopes * (risk / (self.weight.sum() * self.tau * (1 - self.tau)))


@dataclass(frozen=True)
class HuberLoss(Loss):
    """Huber's loss, with its corner at the current median absolute residual (Friedman 2001)."""

    descends = False

    def at(self, eta: Array) -> tuple[float, Array]:
        errors = self.y - eta
        corner = np.median(abs(errors)) or abs(errors).mean()
        clipped = np.clip(errors, -corner, corner)
        return float((self.weight * clipped) @ (2 * errors - clipped)), self.weight * clipped


def weighted_quantile(values: Array, weight: Array, share: float) -> float:
    if are_unit(weight):
        return float(np.quantile(values, share))
    return float(np.quantile(values, share, weights=weight, method="inverted_cdf"))
