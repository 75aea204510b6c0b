"""Elastic nets on the same dense columns that differ only in their weights, solved side by side.

A fold of cross-validation is such a net, with no weight on the rows that it holds out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from batten.arrays import Array
from batten.data.rows import Block
from batten.families import Family
from batten.frame.frame import RESPONSE, offset_of
from batten.methods.elastic_net.solver import CONSTANT, JITTER, MOST_STEPS, MOST_SWEEPS

# A sweep's fall in the deviance, as a share of the null's. glmnet asks this of each coordinate.
ROUGH = (1e-7,)
FINE = (1e-11,)
EXACT = (1e-7, 1e-11, 1e-14, 1e-17, 1e-20)  # with a Newton step between, which mostly ends it
_WARM_START = 0.7  # the least share of the last lam from whose solution the next is sought
_STEP_TOLERANCE = 1e2  # times the sweeps', for a step of IRLS, whose error is about its square
_MOST_HALVINGS = 30
_ALL_ZERO = 1e150  # a lam at which only the intercept is fitted, whatever alpha is


def _kernels() -> ModuleType:
    from batten.methods.elastic_net import wide_kernels

    return wide_kernels


@dataclass(frozen=True, kw_only=True)
class Point:
    """Each net's coefficients, linear predictor, mean deviance, and norms |b|_1 and |b|^2."""

    betas: Array
    etas: Array
    losses: Array
    norms: Array


class Descents:
    """`columns` are as `wide_kernels` asks. `point` is the solution at the last `lam`."""

    def __init__(
        self,
        columns: Array,
        block: Block,
        weights: Array,
        family: Family,
        alpha: float,
        start: float,
    ) -> None:
        self._columns = columns
        self._family = family
        self._alpha = alpha
        self._weights = weights / weights.sum(axis=1, keepdims=True)
        self._y = np.tile(family.inside(block[RESPONSE]), len(weights))
        self._offsets = np.zeros(weights.shape) + offset_of(block)
        self._idle_eta = start  # for rows of no weight, whose own could overflow
        self._sds = _weighted_sds(columns, self._weights)
        self._bounds = np.where(self._sds > 0, 0.0, -1.0)
        self._references = np.zeros(weights.shape)
        self._units = self._scales = np.ones(len(weights))
        betas = np.zeros(self._sds.shape)
        betas[:, 0] = start
        self.point = self._at(betas)
        self._trail: list[tuple[float, Array]] = []
        self._scales = np.maximum(self.point.losses, np.finfo(float).tiny ** 0.5)
        self._minimise(_ALL_ZERO, EXACT[-1])
        self._lam = float(abs(self.standard_scores()).max()) / (alpha or 1)
        if family.is_linear:  # glmnet standardises y too
            self._units = np.sqrt(np.where(self.point.losses > 0, self.point.losses, 1.0))

    def _family_arguments(self, etas: Array) -> tuple[Array, Array, Array]:
        eta = np.where(self._weights > 0, etas, self._idle_eta).reshape(1, -1)
        return eta, self._family.mean(eta), self._weights.ravel()

    def _at(self, betas: Array) -> Point:
        etas = self._offsets.copy()
        norms = np.zeros((2, len(betas)))
        _kernels().evaluate(self._columns, self._sds, betas, etas, norms)
        _, mu, weight = self._family_arguments(etas)
        losses = self._family.loss(self._y, mu, weight).reshape(etas.shape).sum(axis=1)
        return Point(betas=betas, etas=etas, losses=losses, norms=norms)

    def _objectives(self, point: Point, lam: float) -> Array:
        lasso, ridge = point.norms
        penalty = self._alpha * lasso + (1 - self._alpha) * ridge / (2 * self._units)
        return point.losses / 2 + lam * penalty

    def _quadratic(self) -> tuple[Array, Array]:
        """Each row's score and expected information at `point`."""
        shape = self._weights.shape
        arguments = self._family_arguments(self.point.etas)
        scores, information = self._family.working(self._y, *arguments, True)
        return scores.reshape(shape), np.ascontiguousarray(information).reshape(shape)

    def standard_scores(self) -> Array:
        """Each standardised column's score at `point`; zero for a constant."""
        return self._quadratic()[0] @ self._columns.T / np.where(self._sds > 0, self._sds, np.inf)

    def solve(self, lam: float, tolerances: Sequence[float]) -> Array:
        """Move `point` to the solution, and say which nets settled."""
        while self._alpha and 0 < lam < _WARM_START * self._lam:
            self._solve(_WARM_START * self._lam, ROUGH)
        return self._solve(lam, tolerances)

    def _solve(self, lam: float, tolerances: Sequence[float]) -> Array:
        """From a line through the last two solutions."""
        self._lam = lam
        if len(self._trail) == 2 and lam < self._trail[1][0] < self._trail[0][0]:
            (far, older), (near, newer) = self._trail
            guesses = np.empty(newer.shape)
            _kernels().extrapolate(older, newer, min((near - lam) / (far - near), 1.0), guesses)
            self._accept(self._at(guesses), lam, halvings=0)
        settled = self._minimise(lam, tolerances[0])
        for tolerance in tolerances[1:]:
            self._newton_step(lam)
            settled = self._minimise(lam, tolerance)
        self._trail = [*self._trail[-1:], (lam, self.point.betas)]
        return settled

    def _minimise(self, lam: float, tolerance: float) -> Array:
        """Iteratively reweighted least squares, with the penalty in each step."""
        tolerances = tolerance * self._scales  # and zero once a net is done
        sweeps = np.zeros(len(tolerances), dtype=np.intp)
        lasso = lam if lam == _ALL_ZERO else lam * self._alpha
        for _ in range(MOST_STEPS):
            scores, information = self._quadratic()
            betas = self.point.betas.copy()
            _kernels().descend(
                *(self._columns, self._sds, information, scores),
                *(lasso, lam * (1 - self._alpha) / self._units),
                *(tolerances, MOST_SWEEPS, betas, self._bounds, self._references, sweeps),
            )
            trial = self._at(betas)
            if self._family.is_linear:
                self.point = trial
                return sweeps < MOST_SWEEPS
            steps = (information * np.square(trial.etas - self.point.etas)).sum(axis=1)
            self._accept(trial, lam, _MOST_HALVINGS)
            tolerances[steps <= _STEP_TOLERANCE * tolerances] = 0
            if not tolerances.any():
                break
        return (tolerances == 0) & (sweeps < MOST_SWEEPS)

    def _accept(self, trial: Point, lam: float, halvings: int) -> None:
        """Go to `trial`, or as far towards it as does not raise the objective."""
        allowed = self._objectives(self.point, lam) + 1e-12 * self._scales
        for halving in range(halvings + 1):
            worse = ~(self._objectives(trial, lam) <= allowed)
            if not worse.any():
                break
            shorter = (
                (trial.betas + self.point.betas) / 2 if halving < halvings else self.point.betas
            )
            trial = self._at(np.where(worse[:, None], shorter, trial.betas))
        self.point = trial

    def _newton_step(self, lam: float) -> None:
        """The exact step d if no sign s changes, cut short where one first would.

        For the active columns A, weighted, centred and standardised:
        (A'A + ridge I) d = A'scores - ridge b - lasso s
        """
        betas = self.point.betas.copy()
        lasso = lam * self._alpha
        ridges = lam * (1 - self._alpha) / self._units
        for beta, sds, ridge, scores, information in zip(
            betas, self._sds, ridges, *self._quadratic(), strict=True
        ):
            active = np.flatnonzero(beta * sds)
            slopes = beta[active] * sds[active]
            means = self._columns[active] @ information / information.sum()
            centred = (self._columns[active] - means[:, None]) / sds[active, None]
            gradient = centred @ scores - ridge * slopes - lasso * np.sign(slopes)
            step = _ridge_solve(centred * np.sqrt(information), ridge, gradient)
            length = 1 / max((-step / slopes).max(initial=1) if lasso else 1, 1)
            beta[active] += length * step / sds[active]
            beta[0] += length * (scores.sum() / information.sum() - means @ (step / sds[active]))
        self._accept(self._at(betas), lam, _MOST_HALVINGS)


def _ridge_solve(columns: Array, ridge: float, gradient: Array) -> Array:
    """(A'A + ridge I)^-1 g, for A' = `columns`. With more columns than rows, by Woodbury:

    (g - A'(AA' + ridge I)^-1 A g) / ridge, and with no ridge either, there is no one answer.
    """
    count, rows = columns.shape
    if count <= rows:
        return np.linalg.solve(columns @ columns.T + (ridge + JITTER) * np.eye(count), gradient)
    if not ridge:
        return np.zeros(count)
    dual = np.linalg.solve(
        columns.T @ columns + (ridge + JITTER) * np.eye(rows), gradient @ columns
    )
    return (gradient - columns @ dual) / ridge


def _weighted_sds(columns: Array, weights: Array) -> Array:
    """Under each row of weights; zero for a column that is then constant."""
    squares = weights @ np.square(columns).T
    sds = np.sqrt(np.maximum(squares - np.square(weights @ columns.T), 0))
    return np.where(sds > CONSTANT * np.sqrt(squares), sds, 0.0)
