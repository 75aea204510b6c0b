"""Minimising a smoothness criterion: Newton's method in a box, and a search for other basins."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array
from batten.fitting.criteria.surrogate import Derivatives, Line, Point, Surrogate

_LONGEST_STEP = 5.0  # in any variable, as in mgcv
_FAR = 0.01  # a fall in the criterion, past which a balancing step is tried before Newton's
_SADDLE = 0.05  # a negative curvature that is more than a flat tail can have at so small a slope
_MOST_STEPS = 200
_SHORTENINGS = (1.0, 0.4, 0.15, 0.05, 1e-2, 1e-3, 1e-4)
_LEAST_CURVATURE = 1e-7  # of the scaled Hessian, so that a flat direction gives a finite step
_RIDGE_HEIGHT = 1e-3  # a rise in the criterion that parts two valleys
_WORTH_A_VISIT = 2.0  # how far above this minimum a scan may show another valley to be
_FARTHEST_SCAN = 28  # fall in rho, past which rounding spoils a `Line`


class Objective(Protocol):
    """A criterion that can be evaluated and differentiated."""

    def at(self, x: Array) -> Point | None: ...

    def derivatives(self, point: Point) -> Derivatives: ...


def minimise(
    surrogate: Objective, point: Point, low: Array, high: Array, tolerance: float = 1e-10
) -> Point:
    """Descend from `point` until a step would gain less than `tolerance`."""
    for _ in range(_MOST_STEPS if len(point.x) else 0):
        gradient, hessian, _ = derivatives = surrogate.derivatives(point)
        moving = np.flatnonzero(~held_at_bounds(point.x, gradient, low, high))
        step = np.zeros(len(gradient))
        step[moving] = _newton_step(gradient[moving], hessian[moving][:, moving])
        gain = -(gradient @ step)
        if (
            gain < _FAR
            and (down := _off_a_saddle(gradient[moving], hessian[moving][:, moving])).any()
        ):
            step[moving] = down
        elif not gain > tolerance + 1e-15 * abs(point.value):
            break
        steps = [shrink * step for shrink in _SHORTENINGS]
        if gain > _FAR:
            steps[:0] = _balancing_steps(derivatives, moving)
        for step in steps:
            trial = surrogate.at(np.clip(point.x + step, low, high))
            if trial is not None and trial.value < point.value:
                break
        else:
            break
        point = trial
    return point


def held_at_bounds(x: Array, gradient: Array, low: Array, high: Array) -> Array:
    """Which variables would descend out of the box."""
    return ((x <= low) & (gradient > 0)) | ((x >= high) & (gradient < 0))


def _newton_step(gradient: Array, hessian: Array) -> Array:
    """-|H|^-1 g, of bounded length. |H| has the absolute eigenvalues of H, so it descends."""
    if not np.isfinite(hessian).all():
        return np.zeros(len(gradient))
    slope = abs(gradient)
    curvature = hessian.diagonal()
    size = np.sqrt(np.maximum(abs(curvature), slope / _LONGEST_STEP) + 1e-14)
    scaled = hessian / np.outer(size, size)
    flat = abs(curvature) < slope / _LONGEST_STEP
    scaled[flat, flat] = 1.0
    values, vectors = np.linalg.eigh(scaled)
    step = (
        -(vectors @ ((gradient / size) @ vectors / np.maximum(abs(values), _LEAST_CURVATURE)))
        / size
    )
    step /= max(1.0, abs(step).max(initial=0) / _LONGEST_STEP)
    # Towards a limit the criterion decays as exp(-|x|), and Newton's steps would stay at one.
    tail = (
        (abs(curvature - slope) < 0.15 * slope) & (slope < 0.1) & (step * gradient < -0.7 * slope)
    )
    step[tail] = _LONGEST_STEP * np.sign(step[tail])
    return step


def _off_a_saddle(gradient: Array, hessian: Array) -> Array:
    """A step along the most negative curvature, if there is a clear one; or else zero.

    A correlated term's variance of zero is always level ground, even where it should be larger.
    """
    is_usable = len(gradient) and np.isfinite(hessian).all()
    if not is_usable or lapack.dpotrf(hessian + _SADDLE * np.eye(len(gradient)))[1] == 0:
        return np.zeros(len(gradient))
    direction = np.linalg.eigh(hessian)[1][:, 0]
    return -np.copysign(0.5, gradient @ direction) * direction


def _balancing_steps(derivatives: Derivatives, moving: Array) -> list[Array]:
    """Newton's step for log(A / B) = 0, if the gradient in rho is A - B for positive parts.

    In REML, A is beta'S_j beta / scale and B the penalty's degrees of freedom. If each coefficient
    has the same edf, then A / B is proportional to 1 - edf, whose logit is rho less a constant. The
    step is bent to be exact in that case, and does in one what takes Newton's method several.
    """
    gradient, hessian, of_fit = derivatives
    if of_fit is None:
        return []
    a, a_slopes = of_fit
    b = a - gradient[: len(a)]
    b_slopes = a_slopes - hessian[: len(a)]
    rows = np.flatnonzero((a > 0) & (b > 0))
    imbalance = gradient.copy()
    jacobian = hessian.copy()
    imbalance[rows] = np.log(a[rows] / b[rows])
    jacobian[rows] = a_slopes[rows] / a[rows, None] - b_slopes[rows] / b[rows, None]
    least = abs(imbalance) / _LONGEST_STEP + 1e-14
    flat = np.flatnonzero(jacobian.diagonal() < least)
    jacobian[flat] = 0.0
    jacobian[flat, flat] = least[flat]
    step = np.zeros(len(gradient))
    with suppress(np.linalg.LinAlgError):
        step[moving] = -np.linalg.solve(jacobian[moving][:, moving], imbalance[moving])
    edf = np.minimum(jacobian[rows, rows], 1.0)
    change = step[rows] * edf
    step[rows] = change + np.log(edf / np.maximum(1 - (1 - edf) * np.exp(change), 0))
    step = np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
    return [step] if gradient @ step < 0 else []


def other_basins(
    surrogate: Surrogate, point: Point, low: Array, high: Array, biting: Array
) -> Iterator[Array]:
    """Starts in other valleys. `biting` has the range of each rho in which it changes the fit."""
    yield from _along_axes(surrogate, point, low, high)
    rho = point.x[: surrogate.problem.free.log_count]
    on = surrogate.problem.free.supports
    for j in np.flatnonzero(rho > biting[: len(rho), 1]):
        start = point.x.copy()
        if rho[j] - _FARTHEST_SCAN > biting[j, 0] + 2:  # the scan did not reach its rough fits
            start[j] = biting[j, 0] + 2
            yield start.copy()
        # A tensor product that is straight one way may be better straight the other way.
        if (partners := np.flatnonzero((on & on[j]).any(axis=1))).size > 1:
            start[partners] = biting[partners, 1] + 6
            start[j] = biting[j, 0]
            yield start


def _along_axes(surrogate: Surrogate, point: Point, low: Array, high: Array) -> Iterator[Array]:
    """The valleys that lie along the axis of any one smoothing parameter."""
    problem = surrogate.problem
    for j in surrogate.lines():
        below, above = min(point.x[j] - low[j], _FARTHEST_SCAN), min(high[j] - point.x[j], 40)
        shifts = np.arange(-np.floor(2 * below), np.floor(2 * above) + 1) / 2
        if len(shifts) < 3 or not (shifts == 0).any():
            continue
        changes = surrogate.along(point, Line(problem, point, j, np.exp(shifts)))
        changes = np.where(np.isnan(changes), np.inf, changes)
        for side in (np.flatnonzero(shifts >= 0), np.flatnonzero(shifts <= 0)[::-1]):
            profile = changes[side]
            beyond = np.where(
                np.maximum.accumulate(profile) > profile + _RIDGE_HEIGHT, profile, np.inf
            )
            if beyond.min() < _WORTH_A_VISIT:
                start = point.x.copy()
                start[j] += shifts[side[beyond.argmin()]]
                yield start
