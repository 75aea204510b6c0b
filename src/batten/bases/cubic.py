"""Cubic regression splines, `cr` and `cc`, with their values at the knots as coefficients.

The second derivatives c at the knots solve B c = D values, and the integrated squared second
derivative is values' D' B^-1 D values (Wood 2017, section 5.3).
"""

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array
from batten.bases.penalised import Penalised, Request, even_quantiles
from batten.bases.spline import cubic_through
from batten.errors import BattenError


def cubic_regression(request: Request) -> Penalised:
    """A natural cubic spline on k knots at quantiles of the distinct values."""
    knots = request.given_knots(request.k)
    if knots is None:
        knots = even_quantiles(request.x.distinct, request.k)
    return _through_knots(knots, periodic=False)


def cyclic_cubic(request: Request) -> Penalised:
    """A cubic spline whose ends join. Two given knots are the ends of the period."""
    knots = request.given_knots(2, request.k)
    if knots is None or len(knots) == 2:
        low, high = period(request, knots)
        values = request.x.distinct
        if values[0] < low or values[-1] > high:
            phases = np.round((values - low) / (high - low) % 1, 9)
            values = low + (high - low) * np.unique(phases)
        inside = values[(values > low) & (values < high)]
        knots = even_quantiles(np.concatenate([[low], inside, [high]]), request.k)
    return _through_knots(knots, periodic=True)


def period(request: Request, knots: Array | None) -> tuple[float, float]:
    """The ends of the cycle: the outer knots, or else whole multiples of the period."""
    if knots is not None:
        return knots[0], knots[-1]
    low, high = request.x.range
    if request.period is None:
        steps = np.diff(request.x.distinct)
        length = "..."
        ends = "start, end"
        if np.ptp(steps) < 1e-6 * steps[0]:  # even steps suggest a whole cycle
            length = f"{high + steps[0] - low:g}"
            ends = f"{low:g}, {high + steps[0]:g}"
        raise BattenError(
            f"a cyclic smooth needs its period, which the data ({low:g} to {high:g}) cannot show. "
            f'Write period = {length} in the term, or pass knots={{"{request.x.name}": [{ends}]}}.'
        )
    start = request.period * np.floor(low / request.period)
    return start, start + request.period


def _through_knots(knots: Array, periodic: bool) -> Penalised:
    gaps = (knots[1:] - knots[:-1])[:, None]
    size = len(knots) - periodic
    values = np.eye(size)[np.arange(len(knots)) % size]
    left, right = values[:-1], values[1:]
    secants = (right - left) / gaps
    free = slice(None) if periodic else slice(1, -1)
    differences = ((left - right).T @ secants)[free]
    shared = left.T @ (gaps * right)
    mass = (left.T @ (gaps * left) + right.T @ (gaps * right)) / 3 + (shared + shared.T) / 6
    factor = lapack.dpotrf(mass[free, free], lower=True)[0]  # diagonally dominant, so positive
    root = lapack.dtrtrs(factor, differences, lower=True)[0]
    curvatures = values[:, free] @ lapack.dtrtrs(factor, root, lower=True, trans=1)[0]
    slopes = secants - gaps * (2 * curvatures[:-1] + curvatures[1:]) / 6
    last = secants[-1] + gaps[-1] * (curvatures[-2] + 2 * curvatures[-1]) / 6
    beyond = "periodic" if periodic else "line"
    spline = cubic_through(knots, values, np.concatenate([slopes, last[None]]), curvatures, beyond)
    return Penalised(
        basis=spline, root=root, null_size=1 if periodic else 2, knots=knots, by_value=True
    )
