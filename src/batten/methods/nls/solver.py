"""Fitting a function's named parameters with SciPy's optimisers."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.errors import BattenError, listing
from batten.fitting.convergence import Convergence
from batten.limits import number_between, within_limit

_RANDOM_STARTS = 500
_DESCENTS = 5  # from the best of the starts
_MOST_RESTARTS = 30
_MOST_OFFSET = 1e-3  # Bates and Watts's criterion
_STEP = 6e-6  # the cube root of the machine's precision, which suits central differences
_SINGULAR = 1e-8  # a singular value of the scaled Jacobian that is within the differences' error


def candidate_starts(start: Mapping[str, Any]) -> Array:
    """A row for each start to try. A list is a grid, and a tuple (low, high) is drawn at random."""
    grids = {
        name: np.ravel(np.array(value, dtype=object)).tolist() for name, value in start.items()
    }
    for name, values in grids.items():
        if not values or (isinstance(start[name], tuple) and len(values) != 2):
            raise BattenError(f"start[{name!r}] must be a number, a list to try, or (low, high).")
        grids[name] = [number_between(f"start[{name!r}]", value, -math.inf) for value in values]
    ranged = [j for j, value in enumerate(start.values()) if isinstance(value, tuple)]
    axes = [values[:1] if j in ranged else values for j, values in enumerate(grids.values())]
    within_limit("points in a tuning grid", count := math.prod(map(len, axes)))
    starts = np.array(list(itertools.product(*axes))).repeat(
        -(-_RANDOM_STARTS // count) if ranged else 1, axis=0
    )
    random = np.random.default_rng(0)
    bounds = list(grids.values())
    for j in ranged:
        starts[:, j] = random.uniform(min(bounds[j]), max(bounds[j]), len(starts))
    return starts


def jacobian(function: Callable[[Array], Array], point: Array, sizes: Array) -> Array:
    """Central differences, (n, p), with steps in proportion to `sizes`."""
    steps = _STEP * np.maximum(abs(point), sizes)
    return np.column_stack(
        [(function(point + d) - function(point - d)) / (2 * d.sum()) for d in np.diag(steps)]
    )


def parameter_sizes(errors: Callable[[Array], Array], point: Array) -> Array:
    """Roughly the change in each parameter that would matter: one that doubles the errors."""
    sizes = np.where(point == 0, 1.0, abs(point))
    slopes = np.linalg.norm(jacobian(errors, point, sizes), axis=0)
    reach = np.linalg.norm(errors(point)) / slopes
    return np.where(
        np.isfinite(reach) & (reach > 0), np.minimum(reach, np.maximum(sizes, 1.0) * 1e6), sizes
    )


def least_squares(errors: Callable[[Array], Array], starts: Array) -> tuple[Array, int]:
    """Descend from the best few starts. Gives the best end, and the evaluations that it took."""
    totals = np.array([np.square(errors(start)).sum() for start in starts])
    usable = [starts[i] for i in np.argsort(totals)[:_DESCENTS] if np.isfinite(totals[i])]
    if not usable:
        raise BattenError("The formula is not finite at the starting values. Choose others.")
    ends = []
    for point in usable:
        nearer, first = _descend(errors, point)
        end, second = _descend(errors, nearer)
        ends.append((end, first + second))
    return min(ends, key=lambda end: np.square(errors(end[0])).sum())


def _descend(errors: Callable[[Array], Array], origin: Array) -> tuple[Array, int]:
    """Levenberg and Marquardt's method, with its steps scaled for the point that it starts at."""
    from scipy import optimize

    sizes = parameter_sizes(errors, origin)
    unit = np.linalg.norm(errors(origin)) or 1.0

    def scaled(z: Array) -> Array:
        values = errors(origin + sizes * (z - 1)) / unit  # from 1, as MINPACK's steps are relative
        return values if np.isfinite(values.sum()) else np.full(len(values), 1e50)

    precise = {"ftol": 1e-14, "xtol": 1e-10, "epsfcn": 1e-14, "maxfev": 1000 * (len(origin) + 1)}
    z, _, details, *_ = optimize.leastsq(scaled, np.ones(len(origin)), full_output=True, **precise)
    return origin + sizes * (z - 1), details["nfev"]


def at_minimum(errors: Array, slopes: Array, negligible: float, evaluations: int) -> Convergence:
    """Bates and Watts's (1981) relative offset: the Gauss-Newton step, in standard errors.

        offset^2 = (|Q'e|^2 / p) / (|e|^2 / (n - p)),  for the Jacobian QR

    It stays large where parameters run away along a valley that only flattens.
    """
    rows, count = slopes.shape
    explained = np.square(errors @ np.linalg.qr(slopes)[0]).sum()
    variance = (errors @ errors + negligible) / max(rows - count, 1)
    offset = float(np.sqrt(explained / count / variance)) if explained > negligible else 0.0
    converged = offset < _MOST_OFFSET
    state = "is at a minimum" if converged else "was still falling; try other starting values"
    reason = f"the sum of squares {state}"
    return Convergence(converged=converged, reason=reason, iterations=evaluations, gradient=offset)


def minimise_loss(
    loss: Callable[[Array], float], starts: Array, axes: Array
) -> tuple[Array, Convergence]:
    """Nelder and Mead's search along `axes` from the best start, restarted until it settles."""
    from scipy import optimize

    def safe(point: Array) -> float:
        return value if math.isfinite(value := loss(point)) else math.inf

    point = min(starts, key=safe)
    size = len(axes)
    if not math.isfinite(best := safe(point)):
        raise BattenError("The loss is not finite at the starting values.")
    for attempt in range(_MOST_RESTARTS):
        rotation = np.linalg.qr(np.random.default_rng(attempt).standard_normal((size, size)))[0]
        simplex = np.vstack([np.zeros(size), rotation / 2 ** min(attempt, 6)])
        tolerances = {"xatol": 1e-9, "fatol": 1e-13 * abs(best)}
        options = {"initial_simplex": simplex, "adaptive": size > 2, **tolerances}
        result = optimize.minimize(
            lambda z, at=point: safe(at + axes @ z),
            simplex[0],
            method="Nelder-Mead",
            options=options,
        )
        gain = best - result.fun
        best = result.fun
        point = point + axes @ result.x
        if attempt and gain <= 1e-10 * abs(best):
            return point, Convergence(True, "a restart found no lower loss", attempt + 1)
    return point, Convergence(False, "every restart found a lower loss", attempt + 1)


def covariance_root(slopes: Array, names: list[str]) -> Array:
    """R with R R' = (J'J)^-1. Refuses parameters that the data cannot tell apart."""
    if not np.isfinite(slopes).all():
        raise BattenError(
            "The formula is not finite beside the solution. Try other starting values."
        )
    norms = np.linalg.norm(slopes, axis=0)
    _, values, axes = np.linalg.svd(
        np.linalg.qr(slopes / np.where(norms > 0, norms, 1.0), mode="r")
    )
    flat = abs(axes[values < _SINGULAR]).max(axis=0, initial=0) > 1e-3
    tangled = [name for name, involved in zip(names, flat, strict=True) if involved]
    if len(tangled) == 1:
        raise BattenError(
            f"The parameter {tangled[0]!r} has no effect on the fit. Remove it, or start elsewhere."
        )
    if tangled:
        raise BattenError(
            f"The parameters {listing(tangled)} cannot be told apart: a change in one can be "
            "undone by the rest. "
            "Merge them or fix one; or, if they should differ, try other starting values."
        )
    return axes.T / values / norms[:, None]
