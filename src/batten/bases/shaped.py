"""Cubic B-splines whose shape is held by linear inequalities on their coefficients.

The slope is a spline too, so it keeps a sign wherever its own coefficients do, and likewise the
curvature. Straight lines beyond the data keep both.
"""

import numpy as np

from batten.arrays import Array
from batten.bases.penalised import Penalised, Request, even_quantiles
from batten.bases.pspline import even_knots
from batten.bases.spline import Spline, clamped

SLOPES = {"increasing": 1, "decreasing": -1}
BENDS = {"convex": 1, "concave": -1}


def _derivatives(knots: Array) -> tuple[Array, Array]:
    """The maps from a cubic spline's coefficients to those of its slope, and of its curvature."""
    knots = (knots - knots[3]) / (knots[-4] - knots[3])
    slopes = np.diff(np.eye(len(knots) - 4), axis=0) * 3 / (knots[4:-1] - knots[1:-4])[:, None]
    return slopes, np.diff(slopes, axis=0) * 2 / (knots[4:-2] - knots[2:-4])[:, None]


def signs(shape: tuple[str, ...]) -> tuple[int, int]:
    return sum(SLOPES.get(name, 0) for name in shape), sum(BENDS.get(name, 0) for name in shape)


def inequalities(knots: Array, shape: tuple[str, ...]) -> Array:
    """Independent rows A, for which A @ coefficients >= 0 gives the shape."""
    (slope, bend) = signs(shape)
    (slopes, bends) = _derivatives(knots)
    if not bend:
        return slope * slopes
    flattest = [slope * slopes[0 if slope == bend else -1]] if slope else []
    return np.vstack([*flattest, bend * bends])


def _signed(knots: Array, shape: tuple[str, ...]) -> Array:
    """The derivative whose changes are penalised: the slope if signed, else the curvature."""
    return _derivatives(knots)[0 if signs(shape)[0] else 1]


def slack(knots: Array, shape: tuple[str, ...], coefficients: Array) -> Array:
    """How freely the signed derivative may change at each place: more where a fit has it large.

    This is the penalty on its logarithm of Pya and Wood (2015), made linear about that fit.
    `coefficients` has a column for each curve.
    """
    sizes = abs(_signed(knots, shape) @ coefficients).mean(axis=1)
    between = (sizes[1:] + sizes[:-1]) / 2
    return 0.3 + between / (between.mean() or 1.0)


def shaped_spline(
    request: Request, shape: tuple[str, ...], freedom: Array | None, skewed: bool
) -> Penalised:
    """Knots are evenly spaced unless they are given, or x is `skewed`."""
    breaks = request.given_knots(2, request.k - 2)
    if breaks is not None and len(breaks) > 2:
        knots = clamped(breaks, 3)
    elif skewed:
        knots = clamped(even_quantiles(request.x.distinct, request.k - 2), 3)
    else:
        low, high = request.x.range if breaks is None else breaks
        knots = even_knots(low, high, request.k - 3, 3)
    root = np.diff(_signed(knots, shape), axis=0)
    root = root if freedom is None else root / freedom[:, None]
    return Penalised(
        basis=Spline(knots, 3, np.eye(request.k)),
        root=root,
        null_size=request.k - len(root),
        knots=knots,
    )
