"""Quantiles, by inverting a distribution function for many rows at once."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.special import ndtri

from batten.arrays import Array
from batten.families.support import Support

Cdf: TypeAlias = Callable[[Array, Array], Array]  # at a value for each of some rows, by their index

_FLOAT = np.finfo(float)
_TOLERANCE = 1e-10  # in the normal score, and so about that many standard deviations
_SECANT_STEPS = 16  # after these, every other step halves the floats that are left in the bracket
_MOST_STEPS = 400  # enough to widen by 80 orders of magnitude, and then for those 64 halvings
_WIDENING = 4.0  # of the range searched, at each step until the quantile is bracketed


@np.errstate(all="ignore")
def inverse_cdf(cdf: Cdf, p: Array, centre: Array, sd: Array, support: Support) -> Array:
    """The least y with cdf(y) >= p, from a rough `centre` and `sd`. NaN where the cdf is.

    The secant method finds the root of gap(y) = Phi^-1(cdf(y)) - Phi^-1(p), which is nearly
    straight. A step that would leave the bracket (low, high) bisects it. Settled rows drop out.
    """
    is_whole = support.whole_numbers
    found = np.full(len(p), np.nan)
    rows = np.arange(len(p))
    low = np.full(len(p), support.low - (is_whole and support.closed), dtype=float)
    high = np.full(len(p), support.high, dtype=float)
    is_open = np.ones(len(p), dtype=bool)
    for end in () if is_whole else support.ends:  # each may hold a point mass
        is_low = end == support.low
        reached = cdf(np.full(len(p), end if is_low else np.nextafter(end, -np.inf)), rows) >= p
        found[reached == is_low] = end
        is_open &= reached != is_low
    score = ndtri(p)
    y = np.clip(centre, low, high)
    gap = -score
    slope = sd  # of y in the gap
    for step in range(_MOST_STEPS):
        if len(kept := np.flatnonzero(is_open)) < len(rows):
            state = rows, p, score, sd, low, high, y, gap, slope
            rows, p, score, sd, low, high, y, gap, slope = (values[kept] for values in state)
        if not len(rows):
            break
        last = y
        last_gap = gap
        y = last - gap * slope
        reach = sd * _WIDENING ** (step + 1)
        by_rank = step >= _SECANT_STEPS and step % 2 == 1
        stray = np.flatnonzero(~((low < y) & (y < high) & (abs(y - last) < reach)) | by_rank)
        left = np.where(np.isinf(low[stray]), (last - reach)[stray], low[stray])
        right = np.where(np.isinf(high[stray]), (last + reach)[stray], high[stray])
        y[stray] = _middle_float(left, right) if by_rank else (left + right) / 2
        if is_whole:
            y = np.clip(np.ceil(y), low + 1, high - 1)
        share = cdf(y, rows)
        gap = ndtri(np.minimum(share, 1)) - score
        if step:
            slope = (y - last) / (gap - last_gap)
        low = np.where(share < p, y, low)
        high = np.where(share < p, high, y)
        is_root = (abs(gap) < _TOLERANCE) & (not is_whole)
        is_tight = high - low <= _FLOAT.eps * abs(y) + (is_whole or _FLOAT.smallest_subnormal)
        is_open = ~(is_root | is_tight | np.isnan(share))
        done = np.flatnonzero((is_root | is_tight) & ~np.isnan(share))
        found[rows[done]] = np.where(is_root[done], y[done], high[done])
    return found + 0.0


def _middle_float(low: Array, high: Array) -> Array:
    """Halfway by rank among the floats, for a tail that spans many orders of magnitude."""
    rank = sum(np.sign(y).astype(np.int64) * (abs(y).view(np.int64) // 2) for y in (low, high))
    return np.sign(rank) * np.abs(rank).view(float)
