"""Tests: their p-values and their tables. `df` is infinite where the scale is known."""

from functools import cache
from typing import Any

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.tables import Columns

_SAME_DF = 1e-9  # fits whose degrees of freedom differ by less have no test between them
_STEP = 0.04  # along a contour
_STRETCH = 160  # steps taken at once, which are usually all that count
_SHARES = np.linspace(0, 1, 100)


def critical_value(level: float, df: float) -> float:
    """The two-sided t or normal quantile."""
    share = (1 + level) / 2
    return float(special.ndtri(share) if np.isinf(df) else special.stdtrit(df, share))


def two_sided_p(statistic: Array, df: float) -> Array:
    tail = -abs(statistic)
    return 2 * (special.ndtr(tail) if np.isinf(df) else special.stdtr(df, tail))


def chi_squared_p(statistic: Array | float, rank: Array | float, df: float) -> Any:
    """The upper tail of chi-squared on `rank`, or of F = statistic / rank on (rank, df)."""
    if np.isinf(df):
        return special.chdtrc(rank, statistic)
    return special.fdtrc(rank, df, statistic / rank)


def mixture_p(statistic: float, weights: Array, df: float, counts: Array | None = None) -> float:
    """P(sum(weights * chi-squared(counts)) > statistic * chi-squared(df) / df).

    The moment generating function is inverted along a contour through its saddle point, by the
    trapezoid rule, which keeps its relative accuracy far into the tail (Rice 1980).
    """
    if np.isnan(statistic) or np.isnan(df) or df <= 0:
        return np.nan
    if statistic <= 0 or weights.max(initial=0) <= 0:
        return 1.0
    if statistic > 1e15 * weights.max():
        return 0.0
    halves = (np.ones(len(weights)) if counts is None else counts) / 2
    rates = 2 * weights / statistic
    shift = 1.0
    if df < 1e9:
        rates = np.append(rates, -2 / df)
        halves = np.append(halves, df / 2)
        shift = 0.0

    saddle = _saddle(rates, halves, shift)
    tilted = rates / (1 - rates * saddle)
    width = (halves @ np.square(tilted) + saddle**-2) ** -0.5
    # With few weights the integrand dies away slowly and oscillates, unless the path leans right.
    few = (halves[: len(weights)] @ weights) ** 2 < 12 * (halves[: len(weights)] @ weights**2)
    offsets, slopes = _contour(lean=0.4 * bool(few and df > 12), end=45 if df < 12 else 14)
    height = -halves @ np.log1p(-rates * saddle) - shift * saddle
    total = -0.5  # the first term is one, and counts half
    for start in range(0, len(offsets), _STRETCH):
        steps = width * offsets[start : start + _STRETCH]
        real = 1 - tilted[:, None] * steps.real
        imaginary = tilted[:, None] * steps.imag
        rise = -halves @ np.log(real * real + imaginary * imaginary) / 2 - shift * steps
        rise += 1j * (halves @ np.arctan2(imaginary, real))
        terms = np.exp(rise) * slopes[start : start + _STRETCH] / (1 + steps / saddle)
        is_negligible = abs(terms.imag) < 1e-17
        total += terms.imag[: is_negligible.argmax() or None].sum()
        if is_negligible.any():
            break
    return float(min(max(_STEP * total * np.exp(height) * width / saddle / np.pi, 0), 1))


def _saddle(rates: Array, halves: Array, shift: float) -> float:
    """Where exp(K(s) - shift s) / s is least on the real axis, between 0 and the pole."""
    edge = 1 / rates.max()
    low, high = -36.0, 36.0  # logits of s / edge
    for _ in range(2):
        logits = low + (high - low) * _SHARES
        s = edge * special.expit(logits)
        slopes = (halves * rates) @ (1 / (1 - rates[:, None] * s)) - shift - 1 / s
        above = min(max(int(np.count_nonzero(slopes < 0)), 1), len(s) - 1)
        low, high = logits[above - 1], logits[above]
    return float(edge * special.expit((low + high) / 2))


@cache
def _contour(lean: float, end: float) -> tuple[Array, Array]:
    """Points of a path up from the saddle point, in units of its width, and its slopes there."""
    t = np.arange(0, end, _STEP)
    return lean * (np.cosh(t) - 1) + 1j * np.sinh(t), lean * np.sinh(t) + 1j * np.cosh(t)


def coefficient_table(terms: list[str], estimate: Array, error: Array, df: float) -> Columns:
    """The columns of `tidy()`."""
    statistic = estimate / error
    return {
        "term": np.array(terms, dtype=object),
        "estimate": estimate,
        "std_error": error,
        "statistic": statistic,
        "p_value": two_sided_p(statistic, df),
    }


def changes(
    df_residual: Array, deviance: Array, scale: float, test_df: float, least_df: float = 0.0
) -> Columns:
    """Each fit against the one before. There is no test where the larger one fits worse.

    A test has at least `least_df` degrees of freedom. A smooth that was shrunk to nearly nothing
    gains nearly nothing, and the ratio of the two is no evidence.
    """
    df = -np.diff(df_residual, prepend=np.nan)
    change = -np.diff(deviance, prepend=np.nan)
    testable = (abs(df) > _SAME_DF) & (df * change >= 0)
    chi = np.where(testable, abs(change) / scale, np.nan)
    rank = np.maximum(abs(df), least_df)
    return {
        "df_residual": df_residual,
        "deviance": deviance,
        "df": df,
        "deviance_change": change,
        "statistic": chi if np.isinf(test_df) else chi / rank,
        "p_value": chi_squared_p(chi, rank, test_df),
    }
