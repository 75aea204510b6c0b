"""What the criteria share: the penalised fit to a quadratic model, and its derivatives."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.engine.likelihood import Sensitivity, Working
from batten.engine.matrices import Arrow, Symmetric
from batten.engine.penalties import Penalties, PenaltyMatrix
from batten.engine.plan import Plan

_FEW_LEVELS = 50  # past which a variance is well determined, and has one valley
_WIDEST_LINE = 400  # coefficients under one penalty, past which a `Line` costs too much


@dataclass(frozen=True, kw_only=True)
class Problem:
    """The penalty is `fixed` + sum_j exp(rho_j) `free[j]`.

    `method` is "REML", "ML", "GCV", or "likelihood" for no determinant at all. `floor` keeps an
    exact fit's loss above zero.
    """

    free: Penalties
    fixed: PenaltyMatrix
    rows: int
    method: str
    gamma: float
    scale_known: bool
    floor: float

    @cached_property
    def penalised(self) -> Array:
        return self.free.supports.any(axis=0) | (self.fixed.diagonal() > 0)

    def penalty(self, rho: Array) -> PenaltyMatrix:
        return self.free.total(np.exp(rho), self.fixed)


def free_and_fixed(plan: Plan, ridge: Array | float) -> tuple[Penalties, PenaltyMatrix]:
    """The penalties whose smoothing parameters are to be estimated, and the sum of the rest."""
    estimated = np.isnan(plan.sp)
    fixed = plan.penalties[~estimated].total(plan.sp[~estimated])
    return plan.penalties[estimated], fixed.plus(ridge)


@dataclass(frozen=True, kw_only=True)
class Point:
    """The criterion at x, and the penalised fit there: `inverse` is H^-1, and `loss` is D."""

    x: Array
    value: float
    beta: Array
    penalty: PenaltyMatrix
    inverse: Symmetric
    loss: float
    restricted: Symmetric | None = None  # the inverse whose determinant or trace is counted

    @property
    def counted(self) -> Symmetric:
        return self.restricted or self.inverse


class Minimum(NamedTuple):
    """The minimum of the quadratic model with a penalty. `step` is from the point of expansion."""

    step: Array
    penalty: PenaltyMatrix
    inverse: Symmetric
    log_det: float
    loss: float


class Derivatives(NamedTuple):
    """Of a criterion, in x. `of_fit` is the penalised deviance's share of their rows for rho."""

    gradient: Array
    hessian: Array
    of_fit: tuple[Array, Array] | None = None


class BetaDerivatives(NamedTuple):
    """The S_j; and in (rho, theta), the derivatives of score - S beta and of beta, (p, m + t)."""

    penalties: Penalties
    of_score: Array
    of_beta: Array


class Surrogate:
    """A criterion expanded about `working`, `sensitivity` and `centre` (theta, log scale).

    `expected` is X'WX with the expected information, for a criterion that needs it.
    """

    def __init__(
        self,
        problem: Problem,
        working: Working,
        sensitivity: Sensitivity,
        centre: Array,
        expected: Arrow | None = None,
    ) -> None:
        self.problem = problem
        self.working = working
        self.sensitivity = sensitivity
        self.centre = centre
        self.expected = expected
        self.m = len(problem.free)
        self.t = sensitivity.score_in_theta.shape[1]
        self._last: tuple[Point, Derivatives] | None = None

    def at(self, x: Array) -> Point | None:
        """The criterion at x, or None where it is not defined."""
        raise NotImplementedError

    def derivatives(self, point: Point) -> Derivatives:
        """The gradient and the Hessian in x. The last are kept, as a search asks again."""
        if self._last is None or self._last[0] is not point:
            self._last = point, self._derivatives(point)
        return self._last[1]

    def _derivatives(self, point: Point) -> Derivatives:
        raise NotImplementedError

    def trace_matrix(self, point: Point) -> Symmetric | None:
        """M, for which the criterion moves with X'WX as trace(M X'WX) does."""
        raise NotImplementedError

    def along(self, point: Point, line: "Line") -> Array:
        """The change in the criterion at each of `line.factors`."""
        raise NotImplementedError

    def lines(self, most_levels: int = 0) -> list[int]:
        """The free penalties for which a `Line` is cheap, and may matter.

        It is not for a sparse random effect with more coefficients than a few, or `most_levels`.
        """
        supports = self.problem.free.supports[: self.problem.free.log_count]
        in_tail = supports[:, len(self.working.gram.core) :].sum(axis=1)
        are_cheap = supports.sum(axis=1) <= _WIDEST_LINE
        return np.flatnonzero(are_cheap & (in_tail <= max(_FEW_LEVELS, most_levels))).tolist()

    def _solve(self, x: Array) -> Minimum | None:
        """step = H^-1 (score - S beta), and D there = D + step' (X'WX step - 2 score)."""
        work = self.working
        penalty = self.problem.penalty(x[: self.m])
        if (factored := penalty.inverse_with(work.gram)) is None:
            return None
        inverse, log_det = factored
        score = work.score
        loss = work.loss
        if self.t:
            theta_step = x[self.m : self.m + self.t] - self.centre[:-1]
            in_theta = self.sensitivity.loss
            score = score + self.sensitivity.score_in_theta @ theta_step
            loss += theta_step @ (in_theta.gradient + in_theta.hessian @ theta_step / 2)
        step = inverse @ (score - penalty @ work.beta)
        loss += step @ (work.gram @ step - 2 * score)
        return Minimum(
            step=step, penalty=penalty, inverse=inverse, log_det=log_det, loss=float(loss)
        )

    def _beta_derivatives(self, point: Point) -> BetaDerivatives:
        """Differentiate score(beta, theta) = S beta at the fit:

        d beta / d rho_j = -H^-1 S_j beta
        d beta / d theta =  H^-1 d score / d theta
        """
        penalties = self.problem.free.scaled(np.exp(point.x[: self.m]))
        of_score = -penalties.times(point.beta).T
        if self.t:
            of_score = np.hstack([of_score, self.sensitivity.score_in_theta])
        return BetaDerivatives(penalties, of_score, point.inverse @ of_score)

    def _linear(self, point: Point, first: BetaDerivatives, u: Array) -> tuple[Array, Array]:
        """The gradient and Hessian of u'beta in (rho, theta). With beta_j = d beta / d x_j:

        d beta_j / d rho_k = [j = k] beta_j - H^-1 (S_j beta_k + S_k beta_j)
        """
        gradient = u @ first.of_beta
        half = np.zeros((self.m + self.t,) * 2)
        if not u.any():
            return gradient, half
        solved = -(point.inverse @ u)
        half[: self.m] = first.penalties.times(solved) @ first.of_beta
        hessian = half + half.T
        first.penalties.add_bends(hessian, gradient, solved, point.beta)
        return gradient, hessian


class Line:
    """The fit as S_j = R'R alone is multiplied by each of the `factors` f (Woodbury).

    With R H^-1 R' = U diag(shares) U', and `directions` = H^-1 R'U:

        gains = (f - 1) / (1 - shares + f shares)
        H^-1 moves by -directions diag(gains) directions'
        beta moves by directions @ steps, for steps = -gains U'R beta
    """

    def __init__(self, problem: Problem, point: Point, j: int, factors: Array) -> None:
        self.j = j
        self.factors = factors
        self._support = np.flatnonzero(problem.free.supports[j])
        self._root = np.exp(point.x[j] / 2) * problem.free.root_of(j)
        columns = point.inverse.columns(self._support)
        self.shares, axes = self._spectrum(columns[self._support])
        lifted = self._root.T @ axes
        self.directions = columns @ lifted
        self.loadings = point.beta[self._support] @ lifted
        self.gains = (factors[:, None] - 1) / self.stretches(self.shares)
        self.steps = -self.gains * self.loadings

    def shares_in(self, inverse: Symmetric) -> Array:
        """The shares of S_j in the matrix that has this inverse."""
        return self._spectrum(inverse.columns(self._support)[self._support])[0]

    def _spectrum(self, block: Array) -> tuple[Array, Array]:
        shares, axes = np.linalg.eigh(self._root @ block @ self._root.T)
        return np.clip(shares, 0, 1), axes

    def stretches(self, shares: Array) -> Array:
        """The factors by which a determinant grows, for a matrix of which S_j has these shares."""
        return (1 - shares) + self.factors[:, None] * shares
