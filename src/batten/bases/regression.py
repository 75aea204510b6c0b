"""Unpenalised regression splines: R's `bs` and `ns`."""

import numpy as np

from batten.arrays import Array
from batten.bases.spline import Spline, clamped
from batten.data.summaries import Numbers
from batten.errors import BattenError, warn
from batten.limits import whole_number, within_limit


def b_spline(
    x: Numbers,
    df: float | None = None,
    knots: Array | None = None,
    degree: float = 3,
    intercept: bool = False,
    boundary_knots: Array | None = None,
) -> Spline:
    """B-splines with the given interior `knots`, or `df` columns and knots at quantiles."""
    order = whole_number("degree", degree, 1)
    within_limit("degrees of a polynomial or spline", order)
    breaks = _breaks(x, df, order + intercept, knots, boundary_knots)
    columns = np.eye(len(breaks) + order - 1)[:, 0 if intercept else 1 :]
    return Spline(knots=clamped(breaks, order), degree=order, matrix=columns, beyond="polynomial")


def natural_spline(
    x: Numbers,
    df: float | None = None,
    knots: Array | None = None,
    intercept: bool = False,
    boundary_knots: Array | None = None,
) -> Spline:
    """Cubic B-splines projected onto those with no curvature at the boundary knots."""
    breaks = _breaks(x, df, 1 + intercept, knots, boundary_knots)
    columns = np.eye(len(breaks) + 2)[:, 0 if intercept else 1 :]
    cubic = Spline(knots=clamped(breaks, 3), degree=3, matrix=columns, beyond="polynomial")
    rotation = np.linalg.qr(cubic(breaks[[0, -1]], derivative=2).T, mode="complete")[0]
    return Spline(knots=cubic.knots, degree=3, matrix=columns @ rotation[:, 2:], beyond="line")


def _breaks(
    x: Numbers, df: float | None, least_df: int, knots: Array | None, boundary: Array | None
) -> Array:
    if boundary is None:
        x.require_spread()
    elif np.size(boundary) != 2 or not np.isfinite(boundary).all() or np.ptp(boundary) == 0:
        raise BattenError("The boundary knots must be two different finite numbers.")
    low, high = x.range if boundary is None else sorted(boundary)
    if knots is None:
        count = 0 if df is None else whole_number("df", df) - least_df
        if count < 0:
            warn(f"df = {df:g} is too small for a spline in {x.name!r}, so {least_df} is used.")
        within_limit("basis functions in a term", count + least_df)
        interior = _quantile_knots(x, count, low, high) if count > 0 else np.empty(0)
    else:
        interior = np.sort(np.atleast_1d(knots))
        within_limit("basis functions in a term", len(interior) + least_df)
        for knot in interior[~((interior >= low) & (interior <= high))]:
            raise BattenError(
                f"The knot {knot:g} is outside the boundary of {x.name!r}, {low:g} to {high:g}. "
                "Remove it or widen the boundary knots."
            )
    return np.concatenate([[low], interior, [high]])


def _quantile_knots(x: Numbers, count: int, low: float, high: float) -> Array:
    """Knots at quantiles. As in R, those on a boundary move an eighth of the way to the next."""
    knots = x.quantiles(np.arange(1, count + 1) / (count + 1), (low, high))
    for edge in (low, high):
        others = knots[knots != edge]
        if len(others):
            knots[knots == edge] += (others[np.argmin(abs(others - edge))] - edge) / 8
        else:
            raise BattenError(
                f"Most values of {x.name!r} equal {edge:g}, so every knot falls on the boundary. "
                "Give the knots yourself."
            )
    return knots
