"""Residuals, leverages and influence."""

from functools import lru_cache

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.data.summaries import scrambled
from batten.errors import BattenError
from batten.families import Family
from batten.tables import Columns

FULL_LEVERAGE = 1 - 1e-7  # a row above this is fitted exactly, and its residual says nothing
_SIMULATED_SAMPLES = 1000  # for the envelope, whose level then has a standard error of 0.7%
_MOST_RANKS = 200  # at which the envelope is found; between them it is interpolated


def residuals(family: Family, kind: str, y: Array, eta: Array, weight: Array) -> Array:
    """Response, Pearson, deviance or working residuals, as R defines them."""
    mu = family.mean(eta)
    error = family.errors(y, mu)
    if kind == "pearson":
        return error * np.sqrt(weight / family.variance(mu))
    if kind == "deviance":
        return np.sign(error) * np.sqrt(np.maximum(family.deviance(y, mu, weight), 0))
    if kind == "working":
        if not (family.needs_levels or family.predictors > 1):
            return error / family.inverse_link.slope(eta[0], mu)
        score, information = family.working(y, eta, mu, weight, expected=True)
        return score[0] / information[0, 0]
    return error


def quantile_residuals(
    family: Family, y: Array, eta: Array, weight: Array, scale: float, rows: Array
) -> Array:
    """The Gaussian quantile of each response's probability (Dunn and Smyth 1996).

    Where the distribution jumps at y, a hash of the row's position picks a point of the jump.
    """
    ends = family.cdf_range(y, family.allowed(family.mean(eta)), weight, scale)
    if ends is None:
        raise BattenError(
            f"Quantile residuals need a distribution, which the {family.name} family does not give "
            "for this response. Use deviance residuals."
        )
    uniform = scrambled(scrambled(rows.astype(np.uint64) + np.uint64(1))) / 2.0**64
    return special.ndtri(np.clip(ends[0] + uniform * (ends[1] - ends[0]), 1e-16, 1 - 1e-16))


def envelope(values: Array, is_gaussian: bool) -> Columns:
    """For each value's rank, the Gaussian quantile and, if it applies, the simulated envelope."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    count = len(order)
    columns = np.full((3, len(values)), np.nan)
    columns[0, order] = expected = special.ndtri((np.arange(count) + 0.5) / count)
    if is_gaussian and count > 1:
        ranks, *ends = _simulated_envelope(count)
        columns[1:, order] = [np.interp(expected, expected[ranks - 1], end) for end in ends]
    return dict(zip(("expected", "lower", "upper"), columns, strict=True))


@lru_cache(maxsize=8)
def _simulated_envelope(count: int) -> tuple[Array, Array, Array]:
    """Some ranks, and the bounds that hold all of those order statistics in 95% of samples.

    Uniform order statistics are partial sums of gamma variates, over their total. Each is taken as
    a Gaussian score, and bounded at the same number of standard deviations.
    """
    reach = special.ndtri(1 - 0.5 / count)
    ranks = np.unique(np.ceil(count * special.ndtr(np.linspace(-reach, reach, _MOST_RANKS))))
    gaps = np.diff(ranks, prepend=0, append=count + 1)
    random = np.random.default_rng(0)
    sums = random.standard_gamma(gaps, (_SIMULATED_SAMPLES, len(gaps))).cumsum(axis=1)
    scores = special.ndtri(sums[:, :-1] / sums[:, -1:])
    centre = scores.mean(axis=0)
    sd = scores.std(axis=0)
    multiplier = np.quantile((abs(scores - centre) / sd).max(axis=1), 0.95)
    return ranks.astype(np.intp), centre - multiplier * sd, centre + multiplier * sd


def cooks_distances(pearson: Array, hat: Array, scale: float, edf: float) -> Array:
    """D = (pearson / (1 - hat))^2 hat / (scale edf); NaN where a row's leverage is one."""
    return np.where(
        hat < FULL_LEVERAGE, np.square(pearson / (1 - hat)) * hat / (scale * edf), np.nan
    )
