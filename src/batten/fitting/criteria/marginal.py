"""REML and ML."""

from functools import cached_property

import numpy as np

from batten.arrays import Array
from batten.engine.matrices import Symmetric
from batten.families.special import LOG_2PI
from batten.fitting.criteria.surrogate import (
    BetaDerivatives,
    Derivatives,
    Line,
    Minimum,
    Point,
    Surrogate,
)

_LEAST_COUNT = 1e-3  # of the rows left to estimate the scale, so that its logarithm is finite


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
            x = np.concatenate([x[:-1], [log_scale]])
        shift = self._shift(x, log_scale)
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

    def _shift(self, x: Array, log_scale: float) -> Array:
        """(theta, log scale) less their values at the point of expansion."""
        return np.concatenate([x[self.m : self.m + self.t], [log_scale]]) - self.centre

    def _log_scale(self, total: float, proposed: float) -> float:
        """log((D + beta'S beta) / (n - gamma M)), if the log constant is linear in log scale."""
        constant = self.sensitivity.constant
        if constant.hessian.any():
            return proposed
        count = -2 * constant.gradient[-1] - self.problem.gamma * self._integrated
        return float(np.log(total / max(count, _LEAST_COUNT)))

    def _restrict(self, fit: Minimum) -> tuple[Symmetric, float] | None:
        """H^-1 and log|H|; for ML, with the unpenalised coefficients held still."""
        if self.problem.method != "ML":
            return fit.inverse, fit.log_det
        held = ~self.problem.penalised
        clamped = fit.penalty.holding(held, self.working.gram)
        if (factored := clamped.inverse_with(self.working.gram)) is None:
            return None
        inverse, log_det = factored
        return inverse, log_det - np.log(clamped.values[held]).sum()

    def trace_matrix(self, point: Point) -> Symmetric | None:
        return point.restricted

    def _derivatives(self, point: Point) -> Derivatives:
        """The penalised deviance P is at a minimum in beta. So with J = d score / d (rho, theta):

        dP / d rho_j = beta'S_j beta
        d2P = diag(dP / d rho) + d2D / d theta^2 - 2 J'H^-1 J
        """
        problem = self.problem
        m = self.m
        k = m + self.t  # the place of the log scale
        first = self._beta_derivatives(point)
        log_scale = 0.0 if problem.scale_known else point.x[-1]
        shift = self._shift(point.x, log_scale)
        gradient = np.zeros(k + 1)
        hessian = np.zeros((k + 1, k + 1))

        gradient[:m] = first.penalties.quadratics(point.beta)
        hessian[:k, :k] = -2 * first.of_score.T @ first.of_beta
        first.penalties.add_bends(hessian, gradient, point.beta, point.beta)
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
        size = len(point.x)
        logs = problem.free.log_count
        of_fit = gradient[:logs].copy(), hessian[:logs, :size].copy()

        constant = self.sensitivity.constant.moved(shift)
        gradient[m:] -= constant.gradient / problem.gamma
        hessian[m:, m:] -= constant.hessian / problem.gamma
        gradient[k] -= self._integrated / 2
        if point.restricted is not None:
            slopes, curvatures = self._determinants(point, point.restricted, first)
            gradient[:k] += slopes / 2
            hessian[:k, :k] += curvatures / 2
        return Derivatives(gradient[:size], hessian[:size, :size], of_fit)

    def _determinants(
        self, point: Point, inverse: Symmetric, first: BetaDerivatives
    ) -> tuple[Array, Array]:
        """The derivatives of log|H| - log|S|: through W, and through S."""
        m = self.m
        gradient, hessian = self._linear(point, first, self.sensitivity.trace_in_beta)
        slopes, curvatures = first.penalties.determinant_derivatives(inverse, point.penalty)
        gradient[:m] += slopes
        gradient[m:] += self.sensitivity.trace_in_theta
        hessian[:m, :m] += curvatures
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
        is_whole = point.restricted is point.inverse
        of_h = line.stretches(line.shares if is_whole else line.shares_in(point.restricted))
        sp = np.exp(point.x[line.j])
        of_s = line.stretches(problem.free.share_spectrum(line.j, sp, point.penalty))
        through_w = line.steps @ (self.sensitivity.trace_in_beta @ line.directions)
        return (fit + np.log(of_h / of_s).sum(axis=1) + through_w) / 2
