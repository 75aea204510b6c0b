"""Smoothness criteria on p-by-p matrices, with exact first and second derivatives.

Between passes the loss is replaced by its quadratic model, and the change in X'WX by its linear
`tilt`. At the point of expansion this has the true criterion's value and gradient, so where it
stops moving is the true optimum (Wood 2011). For least squares it is exact everywhere.

The variables x are the free log smoothing parameters, the family's free parameters, and the log
scale where the criterion has one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batten.arrays import Array
from batten.engine.likelihood import Sensitivity, Working
from batten.engine.matrices import Arrow, Symmetric
from batten.families.special import LOG_2PI

WIDEST_LINE = 400  # coefficients under one penalty, past which a `Line` costs too much


@dataclass(frozen=True)
class Problem:
    """The penalty is diag(fixed + exp(rho) @ free). `floor` keeps an exact fit's loss above zero.

    `method` is "REML", "ML", "GCV", or "likelihood" for no determinant at all.
    """

    free: Array
    fixed: Array
    rows: int
    method: str
    gamma: float
    scale_known: bool
    floor: float

    @cached_property
    def penalised(self) -> Array:
        return self.free.any(axis=0) | (self.fixed > 0)

    def penalty(self, rho: Array) -> Array:
        return self.fixed + np.exp(rho) @ self.free


@dataclass(frozen=True)
class Point:
    """The criterion at x, and the penalised fit there."""

    x: Array
    value: float
    beta: Array
    penalty: Array
    inverse: Symmetric
    loss: float
    restricted: Symmetric | None = None  # the inverse whose determinant or trace is counted

    @property
    def counted(self) -> Symmetric:
        return self.restricted or self.inverse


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
        self.problem, self.working, self.sensitivity = problem, working, sensitivity
        self.centre, self.expected = centre, expected
        self.m, self.t = len(problem.free), sensitivity.cross.shape[1]
        self.tilt = sensitivity.tilt[: len(working.beta)]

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

    def _solve(self, x: Array) -> tuple[Array, Array, Symmetric, float, float] | None:
        """The step in beta, the penalty, the inverse, its log determinant and the loss."""
        work, turn = self.working, x[self.m : self.m + self.t] - self.centre[:-1]
        penalty = self.problem.penalty(x[: self.m])
        if (found := work.gram.inverse(penalty)) is None:
            return None
        score, loss = work.score, work.loss
        if self.t:
            own = self.sensitivity.loss
            score = score + self.sensitivity.cross @ turn
            loss += turn @ (own.gradient + own.hessian @ turn / 2)
        step = found[0] @ (score - penalty * work.beta)
        loss += step @ (work.gram @ step - 2 * score)
        return step, penalty, *found, float(loss)

    def _responses(self, point: Point) -> tuple[Array, Array, Array]:
        """The scaled penalties, (m, p); J; and V J, the derivatives of beta, (p, m + t)."""
        scaled = np.exp(point.x[: self.m, None]) * self.problem.free
        pulls = (-scaled * point.beta).T
        if self.t:
            pulls = np.hstack([pulls, self.sensitivity.cross])
        return scaled, pulls, point.inverse @ pulls

    def _linear(self, point: Point, scaled: Array, moves: Array, u: Array) -> tuple[Array, Array]:
        """The gradient and Hessian of u'beta in (rho, theta)."""
        gradient, half = u @ moves, np.zeros((self.m + self.t,) * 2)
        half[: self.m] = -(scaled * (point.inverse @ u)) @ moves
        hessian = half + half.T
        _add_to_diagonal(hessian, gradient[: self.m])
        return gradient, hessian


def _add_to_diagonal(matrix: Array, values: Array) -> None:
    """Add to the first entries of the diagonal."""
    matrix.flat[: len(values) * (len(matrix) + 1) : len(matrix) + 1] += values


class Line:
    """The low-rank update of a fit as penalty j alone is multiplied by each of `factors`."""

    def __init__(self, problem: Problem, point: Point, j: int, factors: Array) -> None:
        self.factors = factors
        self.support = np.flatnonzero(problem.free[j])
        self.penalty = np.exp(point.x[j]) * problem.free[j, self.support]
        shares, axes = self.spectrum(point.inverse)
        lifted = np.sqrt(self.penalty)[:, None] * axes
        self.directions = point.inverse.columns(self.support) @ lifted
        self.loadings = point.beta[self.support] @ lifted
        self.gains = (factors[:, None] - 1) / self.stretches(shares)
        self.steps = -self.gains * self.loadings  # beta moves by directions @ steps[i]

    def spectrum(self, inverse: Symmetric) -> tuple[Array, Array]:
        root = np.sqrt(self.penalty)
        shares, axes = np.linalg.eigh(inverse.among(self.support) * np.outer(root, root))
        return np.clip(shares, 0, 1), axes

    def stretches(self, shares: Array) -> Array:
        return (1 - shares) + self.factors[:, None] * shares


class Marginal(Surrogate):
    """Minus the Laplace approximation to the log marginal likelihood:

    ((loss + b'Sb) / (2 scale) - constant) / gamma + (log|X'WX + S| - log|S|) / 2 - free / 2 *
    log(2 pi scale / gamma). REML integrates over the `free` unpenalised coefficients, ML does not.
    """

    @cached_property
    def _integrated(self) -> int:
        return int((~self.problem.penalised).sum()) if self.problem.method == "REML" else 0

    def at(self, x: Array) -> Point | None:
        if (solved := self._solve(x)) is None:
            return None
        step, penalty, inverse, log_det, loss = solved
        problem, beta = self.problem, self.working.beta + step
        total, log_scale = loss + penalty @ beta**2, 0.0
        if not problem.scale_known:
            total = max(total, 0.0) + problem.floor
            x = np.append(x[:-1], log_scale := self._log_scale(total, x[-1]))
        turn = np.append(x[self.m : self.m + self.t], log_scale) - self.centre
        constant = self.sensitivity.constant.moved(turn).value
        value = (total * np.exp(-log_scale) / 2 - constant) / problem.gamma
        restricted = None
        if problem.method != "likelihood":
            if (found := self._restrict(penalty, inverse, log_det)) is None:
                return None
            restricted, log_det = found
            tilt = self.sensitivity.tilt @ np.append(step, turn[:-1])
            value += (log_det + tilt - np.log(penalty[problem.penalised]).sum()) / 2
            value -= self._integrated * (LOG_2PI + log_scale - np.log(problem.gamma)) / 2
        return Point(x, float(value), beta, penalty, inverse, loss, restricted)

    def _log_scale(self, total: float, proposed: float) -> float:
        """The best log scale, where it has a closed form."""
        constant = self.sensitivity.constant
        if constant.hessian.any():
            return proposed
        count = -2 * constant.gradient[-1] - self.problem.gamma * self._integrated
        return float(np.log(total / max(count, 1e-3)))

    def _restrict(
        self, penalty: Array, inverse: Symmetric, log_det: float
    ) -> tuple[Symmetric, float] | None:
        """For ML, hold the unpenalised coefficients still with an overwhelming penalty."""
        if self.problem.method != "ML":
            return inverse, log_det
        held = ~self.problem.penalised
        clamp = np.where(held, 1e30 * abs(self.working.gram.diagonal()), penalty)
        found = self.working.gram.inverse(clamp)
        return found and (found[0], found[1] - np.log(clamp[held]).sum())

    def trace_matrix(self, point: Point) -> Symmetric | None:
        return point.restricted

    def derivatives(self, point: Point) -> tuple[Array, Array]:
        m, k, problem = self.m, self.m + self.t, self.problem
        scaled, pulls, moves = self._responses(point)
        log_scale = 0.0 if problem.scale_known else point.x[-1]
        turn = np.append(point.x[m:k], log_scale) - self.centre
        gradient, hessian = np.zeros(k + 1), np.zeros((k + 1, k + 1))

        gradient[:m] = scaled @ point.beta**2
        hessian[:k, :k] = -2 * pulls.T @ moves
        _add_to_diagonal(hessian, gradient[:m])
        if self.t:
            own = self.sensitivity.loss.moved(turn[:-1])
            gradient[m:k] = own.gradient - 2 * (point.beta - self.working.beta) @ pulls[:, m:]
            hessian[m:k, m:k] += own.hessian
        hessian[k] = hessian[:, k] = -gradient
        hessian[k, k] = max(point.loss + point.penalty @ point.beta**2, 0.0) + problem.floor
        gradient[k] = -hessian[k, k]
        precision = np.exp(-log_scale) / (2 * problem.gamma)
        gradient, hessian = gradient * precision, hessian * precision

        constant = self.sensitivity.constant.moved(turn)
        gradient[m:] -= constant.gradient / problem.gamma
        hessian[m:, m:] -= constant.hessian / problem.gamma
        gradient[k] -= self._integrated / 2
        if point.restricted is not None:
            first, second = self._determinants(point, point.restricted, scaled, moves)
            gradient[:k] += first / 2
            hessian[:k, :k] += second / 2
        return (gradient[:k], hessian[:k, :k]) if problem.scale_known else (gradient, hessian)

    def _determinants(
        self, point: Point, inverse: Symmetric, scaled: Array, moves: Array
    ) -> tuple[Array, Array]:
        """The derivatives of log|X'WX + S| - log|S|."""
        m = self.m
        gradient, hessian = self._linear(point, scaled, moves, self.tilt)
        shares = scaled / np.where(self.problem.penalised, point.penalty, 1.0)
        traces = scaled @ inverse.diagonal() - shares.sum(axis=1)
        gradient[:m] += traces
        gradient[m:] += self.sensitivity.tilt[len(self.tilt) :]
        hessian[:m, :m] += shares @ shares.T - inverse.paired_traces(inverse, scaled)
        _add_to_diagonal(hessian, traces)
        return gradient, hessian

    def along(self, point: Point, line: Line) -> Array:
        assert point.restricted is not None
        rise = line.gains @ line.loadings**2
        if self.problem.scale_known:
            fit = rise / self.problem.gamma
        else:
            total = max(point.loss + point.penalty @ point.beta**2, 0.0) + self.problem.floor
            fit = total * np.exp(-point.x[-1]) / self.problem.gamma * np.log1p(rise / total)
        own = line.stretches(line.spectrum(point.restricted)[0])
        prior = line.stretches(line.penalty / point.penalty[line.support])
        tilt = line.steps @ (self.tilt @ line.directions)
        return (fit + np.log(own / prior).sum(axis=1) + tilt) / 2


class Prediction(Surrogate):
    """Prediction error: GCV, n loss / (n - gamma edf)^2, or UBRE where the scale is known.

    Values are on the scale of a log-likelihood: n/2 log(GCV), and n/2 (UBRE + 1). The edf is that
    of the expected information.
    """

    def _value(self, loss: Array | float, edf: Array | float) -> Array:
        n, gamma = self.problem.rows, self.problem.gamma
        if self.problem.scale_known:
            return np.asarray(loss / 2 + gamma * edf)
        total = np.maximum(loss, 0.0) + self.problem.floor
        return n * (np.log(total * n) / 2 - np.log(np.maximum(n - gamma * edf, 0)))

    def _edf(self, beta: Array, penalty: Array, inverse: Symmetric) -> float:
        tilt = self.tilt @ (beta - self.working.beta)
        return float(len(beta) - penalty @ inverse.diagonal() + tilt)

    def at(self, x: Array) -> Point | None:
        if (solved := self._solve(x)) is None:
            return None
        step, penalty, inverse, _, loss = solved
        beta = self.working.beta + step
        counted = inverse
        if self.expected:
            if (found := self.expected.inverse(penalty)) is None:
                return None
            counted = found[0]
        value = float(self._value(loss, self._edf(beta, penalty, counted)))
        return Point(x, value, beta, penalty, inverse, loss, counted)

    def trace_matrix(self, point: Point) -> Symmetric:
        return point.counted.around(point.penalty)

    def derivatives(self, point: Point) -> tuple[Array, Array]:
        n, gamma, inverse = self.problem.rows, self.problem.gamma, point.counted
        scaled, pulls, moves = self._responses(point)
        loss_1, loss_2 = self._linear(point, scaled, moves, -2 * point.penalty * point.beta)
        loss_2 += 2 * moves.T @ (pulls - point.penalty[:, None] * moves)

        shrunk = self.trace_matrix(point)
        edf_1, edf_2 = self._linear(point, scaled, moves, self.tilt)
        traces = scaled @ (shrunk.diagonal() - inverse.diagonal())
        edf_1 += traces
        edf_2 += 2 * (
            inverse.paired_traces(inverse, scaled) - inverse.paired_traces(shrunk, scaled)
        )
        _add_to_diagonal(edf_2, traces)
        if self.problem.scale_known:
            return loss_1 / 2 + gamma * edf_1, loss_2 / 2 + gamma * edf_2
        total = max(point.loss, 0.0) + self.problem.floor
        room = n / gamma - self._edf(point.beta, point.penalty, inverse)
        loss_1, edf_1 = loss_1 / total, edf_1 / room
        bend = (
            (loss_2 / total - np.outer(loss_1, loss_1)) / 2 + edf_2 / room + np.outer(edf_1, edf_1)
        )
        return n * (loss_1 / 2 + edf_1), n * bend

    def along(self, point: Point, line: Line) -> Array:
        inner = line.directions.T @ (self.working.gram @ line.directions)
        loss = point.loss + ((line.steps @ inner) * line.steps).sum(axis=1)
        loss -= 2 * line.steps @ ((point.penalty * point.beta) @ line.directions)
        edf = self._edf(point.beta, point.penalty, point.counted) - line.gains @ inner.diagonal()
        return self._value(loss, edf + line.steps @ (self.tilt @ line.directions)) - point.value
