"""P-splines, `ps` and `cp`: evenly spaced B-splines with a difference penalty.

Eilers and Marx (1996). As in mgcv, the degree is m[1] + 1 and m[2] is the order of difference.
"""

import numpy as np

from batten.arrays import Array
from batten.bases.cubic import period
from batten.bases.penalised import Penalised, Request
from batten.bases.spline import Spline
from batten.errors import BattenError
from batten.limits import within_limit


def p_spline(request: Request) -> Penalised:
    """Two given knots set the range to cover; otherwise all k + m[1] + 2 may be given."""
    degree, order = _orders(request)
    knots = request.given_knots(2, request.k + degree + 1)
    if knots is None or len(knots) == 2:
        low, high = request.x.range if knots is None else knots
        margin = (high - low) / 1000
        knots = even_knots(low - margin, high + margin, request.k - degree, degree)
    spline, root = differenced_spline(knots, degree, order)
    if spline.boundary[0] > request.x.range[0] or spline.boundary[1] < request.x.range[1]:
        raise BattenError(f"the knots must cover the range of {request.x.name!r}.")
    return Penalised(basis=spline, root=root, null_size=order, knots=knots)


def cyclic_p_spline(request: Request) -> Penalised:
    """Two given knots are the ends of the period; otherwise all k + 1 may be given."""
    degree, order = _orders(request)
    k = request.k
    breaks = request.given_knots(2, k + 1)
    if breaks is None or len(breaks) == 2:
        breaks = np.linspace(*period(request, breaks), k + 1)
    length = breaks[-1] - breaks[0]
    knots = np.concatenate(
        [breaks[-degree - 1 : -1] - length, breaks, breaks[1 : degree + 1] + length]
    )
    spline = Spline(
        knots=knots, degree=degree, matrix=np.eye(k)[np.arange(k + degree) % k], beyond="periodic"
    )
    root = np.diff(np.eye(k)[np.arange(k + order) % k], order, axis=0)
    return Penalised(basis=spline, root=root, null_size=min(order, 1), knots=breaks)


def differenced_spline(knots: Array, degree: int, order: int) -> tuple[Spline, Array]:
    """The B-splines on these knots, and D for the penalty |D b|^2 on differences of this order."""
    identity = np.eye(len(knots) - degree - 1)
    return Spline(knots, degree, identity), np.diff(identity, order, axis=0)


def even_knots(low: float, high: float, cells: int, degree: int) -> Array:
    """`cells` equal intervals from low to high, and `degree` more on each side."""
    return low + (high - low) / cells * np.arange(-degree, cells + degree + 1)


def _orders(request: Request) -> tuple[int, int]:
    degree = request.order(0, 2) + 1
    order = request.order(1, 2)
    within_limit("degrees of a polynomial or spline", degree)
    if request.k <= max(degree, order):
        raise BattenError(f"k must be above {max(degree, order)} for a P-spline of this order.")
    return degree, order
