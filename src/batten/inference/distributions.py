"""Tail probabilities and critical values. `df` is infinite where the scale is known."""

from typing import Any

import numpy as np
from scipy import special

from batten.arrays import Array


def critical_value(level: float, df: float) -> float:
    """The two-sided t or normal quantile."""
    share = (1 + level) / 2
    return float(special.ndtri(share) if np.isinf(df) else special.stdtrit(df, share))


def two_sided_p(statistic: Array, df: float) -> Array:
    tail = -abs(statistic)
    return 2 * (special.ndtr(tail) if np.isinf(df) else special.stdtr(df, tail))


def chi_squared_p(statistic: Any, rank: Any, df: float) -> Any:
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

    # The integrand exp(K(s) - shift s) / s is least on the real axis between 0 and the pole.
    edge = 1 / rates.max()
    low, high = 0.0, edge
    for _ in range(6):
        grid = np.linspace(low, high, 18)
        inner = grid[1:-1]
        slopes = halves @ (rates[:, None] / (1 - np.outer(rates, inner))) - shift - 1 / inner
        below = int((slopes < 0).sum())
        low, high = grid[below], grid[below + 1]
    saddle = (low + high) / 2
    width = (halves @ np.square(rates / (1 - rates * saddle)) + saddle**-2) ** -0.5
    # With few weights the integrand dies away slowly and oscillates, unless the path leans right.
    few = (halves[: len(weights)] @ weights) ** 2 < 12 * (halves[: len(weights)] @ weights**2)
    lean = 0.4 * (few and df > 12)
    t = np.arange(0, 45 if df < 12 else 14, 0.04)
    path = saddle + width * (lean * (np.cosh(t) - 1) + 1j * np.sinh(t))
    log_integrand = -halves @ np.log(1 - np.outer(rates, path)) - shift * path
    terms = np.exp(log_integrand) / path * width * (lean * np.sinh(t) + 1j * np.cosh(t))
    terms = terms.imag[: 1 + np.argmin(np.maximum(abs(terms), 1e-17 * abs(terms[0])))]
    return float(np.clip(0.04 * (terms.sum() - terms[0] / 2) / np.pi, 0, 1))
