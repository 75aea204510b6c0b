"""Minimising a smoothness criterion: Newton's method in a box, and a search for other basins."""

from collections.abc import Iterator

import numpy as np

from batten.arrays import Array
from batten.solvers.criteria import WIDEST_LINE, Line, Point, Surrogate

_LONGEST_STEP = 5.0
_FARTHEST_SCAN = 28  # fall in rho, past which rounding spoils a `Line`


def minimise(
    surrogate: Surrogate, point: Point, low: Array, high: Array, tolerance: float = 1e-10
) -> Point:
    """Descend from `point` until a step would gain less than `tolerance`."""
    for _ in range(200 if len(point.x) else 0):
        gradient, hessian = surrogate.derivatives(point)
        moving = np.flatnonzero(~held_at_bounds(point.x, gradient, low, high))
        step = np.zeros(len(gradient))
        step[moving] = _newton_step(gradient[moving], hessian[moving][:, moving])
        if not -(gradient @ step) > tolerance + 1e-15 * abs(point.value):
            break
        for shrink in (1.0, 0.4, 0.15, 0.05, 1e-2, 1e-3, 1e-4):
            trial = surrogate.at(np.clip(point.x + shrink * step, low, high))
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
    """A descent step of bounded length, whatever the curvature."""
    if not np.isfinite(hessian).all():
        return np.zeros(len(gradient))
    slope, bend = abs(gradient), hessian.diagonal()
    size = np.sqrt(np.maximum(abs(bend), slope / _LONGEST_STEP) + 1e-14)
    scaled = hessian / np.outer(size, size)
    flat = abs(bend) < slope / _LONGEST_STEP
    scaled[flat, flat] = 1.0
    values, vectors = np.linalg.eigh(scaled)
    step = -(vectors @ ((gradient / size) @ vectors / np.maximum(abs(values), 1e-7))) / size
    step /= max(1.0, abs(step).max(initial=0) / _LONGEST_STEP)
    # Towards a limit the criterion decays as exp(-|x|), and Newton's steps would stay at one.
    tail = (abs(bend - slope) < 0.15 * slope) & (slope < 0.1) & (step * gradient < -0.7 * slope)
    step[tail] = _LONGEST_STEP * np.sign(step[tail])
    return step


def other_basins(
    surrogate: Surrogate, point: Point, low: Array, high: Array, roughest: Array
) -> Iterator[Array]:
    """Starts in other valleys that lie along the axis of any one smoothing parameter.

    Where a scan cannot reach down to the `roughest` fits, there is a start among those.
    """
    problem = surrogate.problem
    for j in np.flatnonzero(point.x[: surrogate.m] - _FARTHEST_SCAN > roughest + 2):
        start = point.x.copy()
        start[j] = roughest[j] + 2
        yield start
    for j in np.flatnonzero((problem.free > 0).sum(axis=1) <= WIDEST_LINE):
        below, above = min(point.x[j] - low[j], _FARTHEST_SCAN), min(high[j] - point.x[j], 40)
        shifts = np.arange(-np.floor(2 * below), np.floor(2 * above) + 1) / 2
        if len(shifts) < 3 or not (shifts == 0).any():
            continue
        changes = surrogate.along(point, Line(problem, point, int(j), np.exp(shifts)))
        changes = np.where(np.isnan(changes), np.inf, changes)
        for side in (np.flatnonzero(shifts >= 0), np.flatnonzero(shifts <= 0)[::-1]):
            profile = changes[side]
            beyond = np.where(np.maximum.accumulate(profile) > profile + 1e-3, profile, np.inf)
            if beyond.min() < 2:
                start = point.x.copy()
                start[j] += shifts[side[beyond.argmin()]]
                yield start
