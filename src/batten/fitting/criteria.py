"""Smoothness criteria on p-by-p matrices, with exact first and second derivatives (Wood 2011).

Between passes the deviance D is replaced by its quadratic model, and the change in X'WX by a term
that is linear in beta. At the point of expansion this surrogate has the true criterion's value and
gradient, so where it stops moving is the true optimum. For least squares it is exact everywhere.

The variables x are the m log smoothing parameters rho, the family's t free parameters theta, and
the log scale where the criterion has one. Below, S_j stands for exp(rho_j) times penalty j, S for
the whole penalty, and H for X'WX + S.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.engine.likelihood import Sensitivity, Working
from batten.engine.matrices import Arrow, Symmetric
from batten.engine.penalties import Penalties, PenaltyMatrix
from batten.engine.plan import Plan
from batten.families.special import LOG_2PI

_WIDEST_LINE = 400  # coefficients under one penalty, past which a `Line` costs too much
_OVERWHELMING = 1e30  # times its information, a penalty that holds a coefficient still
_LEAST_COUNT = 1e-3  # of the rows left to estimate the scale, so that its logarithm is finite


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

    @property
    def narrow(self) -> list[int]:
        """The free penalties for which a `Line` is cheap."""
        return np.flatnonzero(self.free.supports.sum(axis=1) <= _WIDEST_LINE).tolist()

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


class _Fit(NamedTuple):
    """The minimum of the quadratic model with a penalty. `step` is from the point of expansion."""

    step: Array
    penalty: PenaltyMatrix
    inverse: Symmetric
    log_det: float
    loss: float


class _BetaDerivatives(NamedTuple):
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

    def at(self, x: Array) -> Point | None:
        """The criterion at x, or None where it is not defined."""
        raise NotImplementedError

    def derivatives(self, point: Point) -> tuple[Array, Array]:
        """The gradient and the Hessian in x."""
        raise NotImplementedError

    def trace_matrix(self, point: Point) -> Symmetric | None:
        """M, for which the criterion moves with X'WX as trace(M X'WX) does."""
        raise NotImplementedError

    def along(self, point: Point, line: "Line") -> Array:
        """The change in the criterion at each of `line.factors`."""
        raise NotImplementedError

    def _solve(self, x: Array) -> _Fit | None:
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
        return _Fit(step=step, penalty=penalty, inverse=inverse, log_det=log_det, loss=float(loss))

    def _beta_derivatives(self, point: Point) -> _BetaDerivatives:
        """Differentiate score(beta, theta) = S beta at the fit:

        d beta / d rho_j = -H^-1 S_j beta
        d beta / d theta =  H^-1 d score / d theta
        """
        penalties = self.problem.free.scaled(np.exp(point.x[: self.m]))
        of_score = -penalties.times(point.beta).T
        if self.t:
            of_score = np.hstack([of_score, self.sensitivity.score_in_theta])
        return _BetaDerivatives(penalties, of_score, point.inverse @ of_score)

    def _linear(self, point: Point, first: _BetaDerivatives, u: Array) -> tuple[Array, Array]:
        """The gradient and Hessian of u'beta in (rho, theta). With beta_j = d beta / d x_j:

        d beta_j / d rho_k = [j = k] beta_j - H^-1 (S_j beta_k + S_k beta_j)
        """
        gradient = u @ first.of_beta
        half = np.zeros((self.m + self.t,) * 2)
        half[: self.m] = -first.penalties.times(point.inverse @ u) @ first.of_beta
        hessian = half + half.T
        _add_to_diagonal(hessian, gradient[: self.m])
        return gradient, hessian


def _add_to_diagonal(matrix: Array, values: Array) -> None:
    """Add to the first entries of the diagonal."""
    matrix.flat[: len(values) * (len(matrix) + 1) : len(matrix) + 1] += values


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
        shares, axes = self.spectrum(point.inverse)
        lifted = self._root.T @ axes
        self.directions = point.inverse.columns(self._support) @ lifted
        self.loadings = point.beta[self._support] @ lifted
        self.gains = (factors[:, None] - 1) / self.stretches(shares)
        self.steps = -self.gains * self.loadings

    def spectrum(self, inverse: Symmetric) -> tuple[Array, Array]:
        shares, axes = np.linalg.eigh(self._root @ inverse.among(self._support) @ self._root.T)
        return np.clip(shares, 0, 1), axes

    def stretches(self, shares: Array) -> Array:
        """The factors by which a determinant grows, for a matrix of which S_j has these shares."""
        return (1 - shares) + self.factors[:, None] * shares


class Marginal(Surrogate):
    """Minus the Laplace approximation to the log marginal likelihood:

        ((D + beta'S beta) / (2 scale) - log constant) / gamma + (log|H| - log|S|) / 2
        - M / 2 log(2 pi scale / gamma)

    REML integrates over the M unpenalised coefficients. ML does not, and leaves them out of H.
    """

    @cached_property
    def _integrated(self) -> int:
        return int((~self.problem.penalised).sum()) if self.problem.method == "REML" else 0

    def _penalised_deviance(self, point: Point) -> float:
        return max(point.loss + point.penalty.quadratic(point.beta), 0.0) + self.problem.floor

    def at(self, x: Array) -> Point | None:
        if (fit := self._solve(x)) is None:
            return None
        problem = self.problem
        beta = self.working.beta + fit.step
        total = fit.loss + fit.penalty.quadratic(beta)
        log_scale = 0.0
        if not problem.scale_known:
            total = max(total, 0.0) + problem.floor
            log_scale = self._log_scale(total, x[-1])
            x = np.append(x[:-1], log_scale)
        shift = np.append(x[self.m : self.m + self.t], log_scale) - self.centre
        constant = self.sensitivity.constant.moved(shift).value
        value = (total * np.exp(-log_scale) / 2 - constant) / problem.gamma
        restricted = None
        if problem.method != "likelihood":
            if (factored := self._restrict(fit)) is None:
                return None
            restricted, log_det = factored
            log_det += self.sensitivity.trace_change(fit.step, shift[:-1])
            value += (log_det - fit.penalty.log_determinant()) / 2
            value -= self._integrated * (LOG_2PI + log_scale - np.log(problem.gamma)) / 2
        return Point(
            x=x,
            value=float(value),
            beta=beta,
            penalty=fit.penalty,
            inverse=fit.inverse,
            loss=fit.loss,
            restricted=restricted,
        )

    def _log_scale(self, total: float, proposed: float) -> float:
        """log((D + beta'S beta) / (n - gamma M)), if the log constant is linear in log scale."""
        constant = self.sensitivity.constant
        if constant.hessian.any():
            return proposed
        count = -2 * constant.gradient[-1] - self.problem.gamma * self._integrated
        return float(np.log(total / max(count, _LEAST_COUNT)))

    def _restrict(self, fit: _Fit) -> tuple[Symmetric, float] | None:
        """H^-1 and log|H|; for ML, with the unpenalised coefficients held still."""
        if self.problem.method != "ML":
            return fit.inverse, fit.log_det
        held = ~self.problem.penalised
        clamp = np.where(held, _OVERWHELMING * abs(self.working.gram.diagonal()), 0.0)
        if (factored := fit.penalty.plus(clamp).inverse_with(self.working.gram)) is None:
            return None
        inverse, log_det = factored
        return inverse, log_det - np.log(clamp[held]).sum()

    def trace_matrix(self, point: Point) -> Symmetric | None:
        return point.restricted

    def derivatives(self, point: Point) -> tuple[Array, Array]:
        """The penalised deviance P is at a minimum in beta. So with J = d score / d (rho, theta):

        dP / d rho_j = beta'S_j beta
        d2P = diag(dP / d rho) + d2D / d theta^2 - 2 J'H^-1 J
        """
        problem = self.problem
        m = self.m
        k = m + self.t  # the place of the log scale
        first = self._beta_derivatives(point)
        log_scale = 0.0 if problem.scale_known else point.x[-1]
        shift = np.append(point.x[m:k], log_scale) - self.centre
        gradient = np.zeros(k + 1)
        hessian = np.zeros((k + 1, k + 1))

        gradient[:m] = first.penalties.quadratics(point.beta)
        hessian[:k, :k] = -2 * first.of_score.T @ first.of_beta
        _add_to_diagonal(hessian, gradient[:m])
        if self.t:
            in_theta = self.sensitivity.loss.moved(shift[:-1])
            step = point.beta - self.working.beta
            gradient[m:k] = in_theta.gradient - 2 * step @ first.of_score[:, m:]
            hessian[m:k, m:k] += in_theta.hessian
        hessian[k] = hessian[:, k] = -gradient
        hessian[k, k] = self._penalised_deviance(point)
        gradient[k] = -hessian[k, k]
        precision = np.exp(-log_scale) / (2 * problem.gamma)
        gradient *= precision
        hessian *= precision

        constant = self.sensitivity.constant.moved(shift)
        gradient[m:] -= constant.gradient / problem.gamma
        hessian[m:, m:] -= constant.hessian / problem.gamma
        gradient[k] -= self._integrated / 2
        if point.restricted is not None:
            slopes, curvatures = self._determinants(point, point.restricted, first)
            gradient[:k] += slopes / 2
            hessian[:k, :k] += curvatures / 2
        return (gradient[:k], hessian[:k, :k]) if problem.scale_known else (gradient, hessian)

    def _determinants(
        self, point: Point, inverse: Symmetric, first: _BetaDerivatives
    ) -> tuple[Array, Array]:
        """The derivatives of log|H| - log|S|: through W, and for each matrix A of the two

        d log|A| / d rho_j = trace(A^-1 S_j)
        d2 log|A| / d rho_j d rho_k = [j = k] trace(A^-1 S_j) - trace(A^-1 S_j A^-1 S_k)
        """
        m = self.m
        penalties = first.penalties
        gradient, hessian = self._linear(point, first, self.sensitivity.trace_in_beta)
        shares, paired_shares = penalties.shares(point.penalty)
        traces = penalties.traces(inverse) - shares
        gradient[:m] += traces
        gradient[m:] += self.sensitivity.trace_in_theta
        hessian[:m, :m] += paired_shares - penalties.paired_traces(inverse, inverse)
        _add_to_diagonal(hessian, traces)
        return gradient, hessian

    def along(self, point: Point, line: Line) -> Array:
        """P rises by sum(gains loadings^2), and each determinant by its `stretches`."""
        assert point.restricted is not None
        problem = self.problem
        rise = line.gains @ line.loadings**2
        if problem.scale_known:
            fit = rise / problem.gamma
        else:
            total = self._penalised_deviance(point)
            fit = total * np.exp(-point.x[-1]) / problem.gamma * np.log1p(rise / total)
        of_h = line.stretches(line.spectrum(point.restricted)[0])
        sp = np.exp(point.x[line.j])
        of_s = line.stretches(problem.free.share_spectrum(line.j, sp, point.penalty))
        through_w = line.steps @ (self.sensitivity.trace_in_beta @ line.directions)
        return (fit + np.log(of_h / of_s).sum(axis=1) + through_w) / 2


class Prediction(Surrogate):
    """Prediction error: GCV, n D / (n - gamma edf)^2, or UBRE where the scale is known.

    Values are on the scale of a log-likelihood: n/2 log(GCV), and n/2 (UBRE + 1). The edf,
    p - trace(H^-1 S), is that of the expected information.
    """

    def _value(self, loss: Array | float, edf: Array | float) -> Array:
        n = self.problem.rows
        gamma = self.problem.gamma
        if self.problem.scale_known:
            return np.asarray(loss / 2 + gamma * edf)
        total = np.maximum(loss, 0.0) + self.problem.floor
        return n * (np.log(total * n) / 2 - np.log(np.maximum(n - gamma * edf, 0)))

    def _edf(self, beta: Array, penalty: PenaltyMatrix, inverse: Symmetric) -> float:
        through_w = self.sensitivity.trace_in_beta @ (beta - self.working.beta)
        return float(len(beta) - penalty.times_diagonal(inverse).sum() + through_w)

    def at(self, x: Array) -> Point | None:
        if (fit := self._solve(x)) is None:
            return None
        beta = self.working.beta + fit.step
        counted = fit.inverse
        if self.expected:
            if (factored := fit.penalty.inverse_with(self.expected)) is None:
                return None
            counted = factored[0]
        return Point(
            x=x,
            value=float(self._value(fit.loss, self._edf(beta, fit.penalty, counted))),
            beta=beta,
            penalty=fit.penalty,
            inverse=fit.inverse,
            loss=fit.loss,
            restricted=counted,
        )

    def trace_matrix(self, point: Point) -> Symmetric:
        return point.penalty.between(point.counted)

    def derivatives(self, point: Point) -> tuple[Array, Array]:
        """With V = H^-1, M = V S V and beta_j = d beta / d rho_j, apart from the change in W:

        dD / d beta = -2 S beta, and its Hessian is 2 (H - S)
        d edf / d rho_j = trace((M - V) S_j)
        d2 edf / d rho_j d rho_k = [j = k] d edf / d rho_j + 2 trace((V - M) S_j V S_k)
        """
        n = self.problem.rows
        gamma = self.problem.gamma
        first = self._beta_derivatives(point)
        penalties = first.penalties
        loss_1, loss_2 = self._linear(point, first, -2 * (point.penalty @ point.beta))
        loss_2 += 2 * first.of_beta.T @ (first.of_score - point.penalty @ first.of_beta)

        inverse = point.counted
        shrunk = self.trace_matrix(point)
        edf_1, edf_2 = self._linear(point, first, self.sensitivity.trace_in_beta)
        traces = penalties.traces(shrunk) - penalties.traces(inverse)
        edf_1 += traces
        edf_2 += 2 * penalties.paired_traces(inverse, inverse)
        edf_2 -= 2 * penalties.paired_traces(inverse, shrunk)
        _add_to_diagonal(edf_2, traces)
        if self.problem.scale_known:
            return loss_1 / 2 + gamma * edf_1, loss_2 / 2 + gamma * edf_2

        total = max(point.loss, 0.0) + self.problem.floor
        residual_df = n / gamma - self._edf(point.beta, point.penalty, inverse)
        loss_1 /= total
        edf_1 /= residual_df
        of_log_loss = loss_2 / total - np.outer(loss_1, loss_1)
        of_log_df = edf_2 / residual_df + np.outer(edf_1, edf_1)
        return n * (loss_1 / 2 + edf_1), n * (of_log_loss / 2 + of_log_df)

    def along(self, point: Point, line: Line) -> Array:
        """For a move d in beta, D moves by d'X'WX d - 2 d'S beta."""
        inner = line.directions.T @ (self.working.gram @ line.directions)
        loss = point.loss + ((line.steps @ inner) * line.steps).sum(axis=1)
        loss -= 2 * line.steps @ ((point.penalty @ point.beta) @ line.directions)
        edf = self._edf(point.beta, point.penalty, point.counted) - line.gains @ inner.diagonal()
        through_w = line.steps @ (self.sensitivity.trace_in_beta @ line.directions)
        return self._value(loss, edf + through_w) - point.value
