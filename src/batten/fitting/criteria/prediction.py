"""GCV and UBRE."""

import numpy as np

from batten.arrays import Array
from batten.engine.matrices import Symmetric
from batten.engine.penalties import PenaltyMatrix, add_to_diagonal
from batten.fitting.criteria.surrogate import Derivatives, Line, Point, Surrogate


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

    def _derivatives(self, point: Point) -> Derivatives:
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
        add_to_diagonal(edf_2, traces)
        if self.problem.scale_known:
            return Derivatives(loss_1 / 2 + gamma * edf_1, loss_2 / 2 + gamma * edf_2)

        total = max(point.loss, 0.0) + self.problem.floor
        residual_df = n / gamma - self._edf(point.beta, point.penalty, inverse)
        loss_1 /= total
        edf_1 /= residual_df
        of_log_loss = loss_2 / total - np.outer(loss_1, loss_1)
        of_log_df = edf_2 / residual_df + np.outer(edf_1, edf_1)
        return Derivatives(n * (loss_1 / 2 + edf_1), n * (of_log_loss / 2 + of_log_df))

    def along(self, point: Point, line: Line) -> Array:
        """For a move d in beta, D moves by d'X'WX d - 2 d'S beta."""
        inner = line.directions.T @ (self.working.gram @ line.directions)
        loss = point.loss + ((line.steps @ inner) * line.steps).sum(axis=1)
        loss -= 2 * line.steps @ ((point.penalty @ point.beta) @ line.directions)
        edf = self._edf(point.beta, point.penalty, point.counted) - line.gains @ inner.diagonal()
        through_w = line.steps @ (self.sensitivity.trace_in_beta @ line.directions)
        return self._value(loss, edf + through_w) - point.value
