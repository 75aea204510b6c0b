"""The passes of a likelihood fit. Each reduces the rows to a few sums that add across blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from batten.arrays import Array
from batten.data.rows import Block
from batten.engine.matrices import Arrow, Symmetric
from batten.engine.model_matrix import Batch, ModelMatrix
from batten.families import Family
from batten.frame.frame import RESPONSE, WEIGHT, offset_of

Information: TypeAlias = Literal["observed", "expected", "scoring"]

_STEP = 1e-3  # of central differences, as a share of a variable's own scale


@dataclass(frozen=True)
class Working:
    """The loss about `beta`: loss - 2 score'd + d' gram d, for a change d."""

    beta: Array
    loss: float
    score: Array
    gram: Arrow

    def moved(self, beta: Array) -> "Working":
        """The same quadratic about other coefficients."""
        step = beta - self.beta
        pull = self.gram @ step
        loss = self.loss + float(step @ (pull - 2 * self.score))
        return Working(beta=beta, loss=loss, score=self.score - pull, gram=self.gram)

    def plus(self, other: "Working", factor: float = 1.0) -> "Working":
        """With a multiple of another quadratic about the same point."""
        return Working(
            beta=self.beta,
            loss=self.loss + factor * other.loss,
            score=self.score + factor * other.score,
            gram=self.gram.plus(other.gram if factor == 1 else other.gram.scaled(factor)),
        )


@dataclass(frozen=True)
class Quadratic:
    """A function's value, gradient and Hessian at a point."""

    value: float
    gradient: Array
    hessian: Array

    def __add__(self, other: "Quadratic") -> "Quadratic":
        return Quadratic(
            self.value + other.value, self.gradient + other.gradient, self.hessian + other.hessian
        )

    def moved(self, step: Array) -> "Quadratic":
        """The same quadratic about another point: f + g'd + d'Hd / 2, with gradient g + Hd."""
        slope_change = self.hessian @ step
        value = self.value + step @ (self.gradient + slope_change / 2)
        return Quadratic(value, self.gradient + slope_change, self.hessian)


@dataclass(frozen=True, kw_only=True)
class Sensitivity:
    """What `Working` leaves out: how things move with beta and the t free family parameters theta.

    The trace is trace(M X'WX), for the criterion's matrix M. `loss` is in theta, and `constant` is
    the family's log constant in (theta, log scale).
    """

    trace_in_beta: Array
    trace_in_theta: Array
    score_in_theta: Array  # (p, t)
    loss: Quadratic
    constant: Quadratic

    def trace_change(self, beta_step: Array, theta_step: Array) -> float:
        return self.trace_in_beta @ beta_step + self.trace_in_theta @ theta_step


def least_squares_pass(matrix: ModelMatrix, family: Family, beta: Array, mean: float) -> Working:
    """The weighted regression of the family's first linear predictors on X."""
    layout = matrix.layout
    local = matrix.layout.scatter_vector(beta)
    identity = np.eye(family.predictors)[:, :, None]

    def task(batch: Batch) -> tuple[Any, ...]:
        y = batch.block[RESPONSE]
        weight = batch.block[WEIGHT]
        error = family.first_eta(y, weight, mean) - batch.eta(local)
        if family.predictors > 1:
            error[np.isnan(error)] = 0.0
        weighted = weight * error
        gram = batch.x.gram(identity * weight)
        return np.vdot(weighted, error), batch.x.transposed_times(weighted), gram

    loss, score, gram = matrix.sums(task)
    return Working(
        beta=beta,
        loss=float(loss),
        score=layout.gather_vector(score),
        gram=layout.gather_matrix(gram),
    )


def working_pass(
    matrix: ModelMatrix,
    family: Family,
    beta: Array,
    kind: Information = "observed",
    known_gram: Arrow | None = None,
) -> Working:
    """The quadratic model of the loss at beta: score = X'u and gram = X'WX.

    u is each row's score in eta, and W this `kind` of its information.
    """
    layout = matrix.layout
    local = matrix.layout.scatter_vector(beta)

    def task(batch: Batch) -> tuple[Any, ...]:
        y = family.inside(batch.block[RESPONSE])
        weight = batch.block[WEIGHT]
        eta = batch.eta(local)
        mu = family.mean(eta)
        if kind == "scoring":
            gradient, information = family.scoring(y, eta, mu, weight)
        else:
            gradient, information = family.working(y, eta, mu, weight, kind == "expected")
        gram = None if known_gram else batch.x.gram(information)
        loss = family.loss(y, mu, weight).sum() + family.loss_beyond(eta, gradient)
        return loss, batch.x.transposed_times(gradient), gram

    loss, score, gram = matrix.sums(task)
    gram = known_gram or layout.gather_matrix(gram)
    return Working(beta=beta, loss=float(loss), score=layout.gather_vector(score), gram=gram)


def pass_at_eta(matrix: ModelMatrix, family: Family, eta_of: Callable[[Block], Array]) -> Working:
    """The quadratic model of the loss about linear predictors that X need not span.

    At beta = 0, which is d = eta - offset away, its score is X'(u + W d), and its loss is greater
    by d'(2u + W d).
    """

    def task(batch: Batch) -> tuple[Any, ...]:
        y = family.inside(batch.block[RESPONSE])
        weight = batch.block[WEIGHT]
        eta = eta_of(batch.block)
        mu = family.mean(eta)
        gradient, information = family.scoring(y, eta, mu, weight)
        distance = eta - offset_of(batch.block)
        score = gradient + (information * distance).sum(axis=1)
        loss = family.loss(y, mu, weight).sum() + np.vdot(distance, gradient + score)
        return loss, batch.x.transposed_times(score), batch.x.gram(information)

    loss, score, gram = matrix.sums(task)
    return Working(
        beta=np.zeros(matrix.plan.size),
        loss=float(loss),
        score=matrix.layout.gather_vector(score),
        gram=matrix.layout.gather_matrix(gram),
    )


def sensitivity_pass(
    matrix: ModelMatrix,
    family: Family,
    beta: Array,
    log_scale: float,
    trace_of: Symmetric | None,
    expected: bool = False,
) -> Sensitivity:
    """One pass gives the exact gradient of the criterion, for any number of penalties.

    The trace is with the observed information, or the `expected`.
    """
    layout = matrix.layout
    local_beta = layout.scatter_vector(beta)
    weighting = None if trace_of is None else layout.scatter_matrix(trace_of)
    theta = np.array(family.theta)[list(family.free)]
    shifted = [(family.with_free(theta + d), family.with_free(theta - d)) for d in _steps(theta)]

    def task(batch: Batch) -> tuple[Any, ...]:
        observed = batch.block[RESPONSE]
        weight = batch.block[WEIGHT]
        y = family.inside(observed)
        eta = batch.eta(local_beta)
        mu = family.mean(eta)
        leverage = None if weighting is None else batch.x.quadratic(weighting)
        in_beta = None
        if leverage is not None:
            slopes = _information_slope(family, y, eta, weight, leverage, expected)
            in_beta = batch.x.transposed_times(slopes)
        in_theta = np.zeros(len(theta))
        scores = []
        for j, (above, below) in enumerate(shifted):
            score_above, information_above = above.working(y, eta, mu, weight)
            score_below, information_below = below.working(y, eta, mu, weight)
            scores.append(batch.x.transposed_times((score_above - score_below) / (2 * _STEP)))
            if leverage is not None:
                in_theta[j] = np.vdot(leverage, information_above - information_below) / (2 * _STEP)
        loss = _differences(lambda t: family.with_free(t).loss(y, mu, weight).sum(), theta)
        constant = _constant(family, observed, weight, log_scale)
        return in_beta, in_theta, np.array(scores), loss, constant

    in_beta, in_theta, scores, loss, constant = matrix.sums(task)
    scores = np.array([layout.gather_vector(sums) for sums in scores])
    return Sensitivity(
        trace_in_beta=np.zeros(len(beta)) if in_beta is None else layout.gather_vector(in_beta),
        trace_in_theta=in_theta,
        score_in_theta=scores.reshape(len(theta), len(beta)).T,
        loss=loss,
        constant=constant,
    )


def correction_pass(matrix: ModelMatrix, family: Family, beta: Array, inverse: Symmetric) -> Array:
    """X' times the family's `restricted_score`, for coefficients of covariance `inverse`."""
    layout = matrix.layout
    local = layout.scatter_vector(beta)
    covariance = layout.scatter_matrix(inverse)
    typical = matrix.batches.reduce(lambda b: b.eta(local).sum(axis=1)) / len(matrix.rows)

    def task(batch: Batch) -> Array:
        eta = batch.eta(local)
        variance = batch.x.quadratic(covariance)
        score = family.restricted_score(eta, batch.block[WEIGHT], variance, typical)
        return batch.x.transposed_times(score)

    return layout.gather_vector(matrix.batches.reduce(task))


def plain_sensitivity(rows: int, size: int) -> Sensitivity:
    """For weights that never change, no free parameters, and a Gaussian dependence on scale."""
    return Sensitivity(
        trace_in_beta=np.zeros(size),
        trace_in_theta=np.zeros(0),
        score_in_theta=np.zeros((size, 0)),
        loss=Quadratic(0.0, np.zeros(0), np.zeros((0, 0))),
        constant=Quadratic(0.0, np.array([-rows / 2]), np.zeros((1, 1))),
    )


def _steps(point: Array) -> Array:
    return _STEP * np.eye(len(point))


def _constant(family: Family, y: Array, weight: Array, log_scale: float) -> Quadratic:
    """The log constant about (theta, log scale), less any part that depends on neither."""
    theta = np.array(family.theta)[list(family.free)]
    if family.scale_known:
        in_theta = _differences(lambda t: family.with_free(t).log_constant(y, weight, 1.0), theta)
        return Quadratic(
            in_theta.value, np.append(in_theta.gradient, 0.0), np.pad(in_theta.hessian, (0, 1))
        )
    if family.plain_scale:
        return Quadratic(-len(y) * log_scale / 2, np.array([-len(y) / 2]), np.zeros((1, 1)))
    return _differences(
        lambda t: family.with_free(t[:-1]).log_constant(y, weight, np.exp(t[-1])),
        np.append(theta, log_scale),
    )


def _differences(function: Callable[[Array], float], point: Array) -> Quadratic:
    """Central differences. With c(d) = f(x + d) + f(x - d) - 2 f(x), for steps d of length h:

    H_jj = c(d_j) / h^2, and H_jk = (c(d_j + d_k) - c(d_j) - c(d_k)) / (2 h^2)
    """
    steps = _steps(point)
    value = function(point) if len(point) else 0.0
    up, down = (np.array([function(point + sign * d) for d in steps]) for sign in (1, -1))
    bends = up + down - 2 * value
    hessian = np.diag(bends)
    for j, k in zip(*np.tril_indices(len(point), -1), strict=True):
        both = function(point + steps[j] + steps[k]) + function(point - steps[j] - steps[k])
        hessian[j, k] = hessian[k, j] = (both - 2 * value - bends[j] - bends[k]) / 2
    return Quadratic(float(value), (up - down) / (2 * _STEP), hessian / _STEP**2)


def _information_slope(
    family: Family, y: Array, eta: Array, weight: Array, leverage: Array, expected: bool
) -> Array:
    """The gradient in each row's eta of trace(leverage @ information), (K, n).

    A step of the difference is small beside eta's standard error, and beside its distance from
    zero where the family may end there.
    """
    if family.is_canonical and family.boundaries:  # the information is w mu'(eta)
        mu = family.mean(eta)
        link = family.inverse_link
        return leverage[0] * (
            weight * link.slope(eta[0], mu) * link.log_slope_derivative(eta[0], mu)
        )
    slopes = np.empty(eta.shape)
    for k in range(len(eta)):
        step = _STEP * np.minimum(np.sqrt(abs(leverage[k, k])), 1 + abs(eta[k]))
        if family.inverse_link.has_pole or family.boundaries:
            step = np.minimum(step, _STEP * abs(eta[k]) + 1e-6 * step)
        up, down = eta.copy(), eta.copy()
        up[k] += step
        down[k] -= step
        high, low = (family.working(y, e, family.mean(e), weight, expected)[1] for e in (up, down))
        change = (leverage * (high - low)).sum(axis=(0, 1))
        slopes[k] = np.where(up[k] > down[k], change / (up[k] - down[k]), 0.0)
    return slopes
