"""Confidence and prediction intervals from a linear predictor and its standard error."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.special import expit, logit, stdtrit

from batten.arrays import Array
from batten.families import Family
from batten.families.binomial import whole_trials
from batten.inference.distributions import critical_value
from batten.tables import Columns

Cdf: TypeAlias = Callable[[Array], Array]

_ETA_STEP = 1e-5  # for the slopes of probabilities, by central differences
_LEAST_PROBABILITY = 1e-15  # keeps log odds finite
_TIERS = (0.15, 0.7)  # shares of a new response's sd that come from eta; each needs more nodes
_BRACKET = 1e-4  # the probability left in the bracket of a limit, as a share of its tail
_SPARE_BITS = 2  # of a float, so that two ranks can be added
_NEGLIGIBLE = 1e-8  # of that sd: an end so near a boundary is on it


def band(fit: Array, se: Array, multiplier: float) -> Columns:
    return {"fit": fit, "se": se, "lower": fit - multiplier * se, "upper": fit + multiplier * se}


def _mean(family: Family, eta: Array, estimate: Array) -> Array:
    """The inverse link. Where it ends at zero, eta stays on the side of its `estimate`."""
    if family.inverse_link.ends_at_zero:
        eta = np.where(eta * estimate > 0, eta, np.sign(estimate) * 1e-100)
    return family.inverse_link.inverse(eta)


def on_response_scale(family: Family, link_band: Columns) -> Columns:
    """Transform a band's ends. By the delta method, se(mu) = |d mu / d eta| se(eta)."""
    if family.inverse_link.is_identity:
        return link_band
    link = family.inverse_link
    eta = link_band["fit"]
    mu, first, second = (_mean(family, link_band[end], eta) for end in ("fit", "lower", "upper"))
    return {
        "fit": mu,
        "se": abs(link.slope(eta, mu)) * link_band["se"],
        "lower": np.minimum(first, second),
        "upper": np.maximum(first, second),
    }


def output_bands(
    family: Family,
    eta: Array,
    covariance: Array,
    multiplier: float,
    cut_moves: tuple[Array, Array] | None,
) -> Columns:
    """A band for each of the family's outputs, (outputs, n); for probabilities, by log odds.

    By the delta method, var(p) = g' var(eta) g with g = d p / d eta.
    `cut_moves` are those of `Predictor`. Their share in eta's own variance is in `covariance`.
    """
    if not family.takes_levels:
        order = eta.argsort(axis=0)
        errors = np.take_along_axis(np.sqrt(covariance.diagonal().T), order, axis=0)
        return band(family.predicted(eta), errors, multiplier)
    steps = _ETA_STEP * np.eye(len(eta))[:, :, None]
    rises = np.array([family.predicted(eta + d) - family.predicted(eta - d) for d in steps])
    slopes = rises / (2 * _ETA_STEP)
    variance = np.einsum("kcn,kln,lcn->cn", slopes, covariance, slopes)
    for eta_move, theta_move in zip(*cut_moves, strict=True) if cut_moves else ():
        by_cuts = family.predicted_slope(eta, theta_move)
        variance += by_cuts * (by_cuts + 2 * slopes[0] * eta_move)
    p = family.predicted(eta)
    se = np.sqrt(np.maximum(variance, 0))
    inside = np.clip(p, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    odds = band(logit(inside), se / (inside * (1 - inside)), multiplier)
    return {
        "fit": p,
        "se": se,
        "lower": np.minimum(expit(odds["lower"]), p),
        "upper": np.maximum(expit(odds["upper"]), p),
    }


def changing_spread_band(eta: Array, covariance: Array, weight: Array, level: float) -> Columns:
    """A prediction interval for `gaussian_ls`. The error in log(sd) sets t's degrees of freedom."""
    sd = np.sqrt(covariance[0, 0] + np.exp(2 * eta[1]) / weight)
    return band(eta[0], sd, stdtrit(np.maximum(0.5 / covariance[1, 1], 1), (1 + level) / 2))


def prediction_band(
    family: Family, eta: Array, se: Array, weight: Array, scale: float, level: float, df: float
) -> Columns:
    """Quantiles of a new response, averaged over the uncertainty in its linear predictor."""
    if not family.has_distribution:
        raise family.no_distribution()
    mean = on_response_scale(family, band(eta, se, 0.0))
    mu = mean["fit"]
    sd = np.sqrt(mean["se"] ** 2 + scale * family.variance(mu) / weight)
    if family.is_linear:
        return band(mu, sd, critical_value(level, df))

    def mixture(tier: int, rows: Array) -> Cdf:
        nodes, masses = _normal_rule(tier)
        means = family.allowed(_mean(family, eta[rows] + se[rows] * nodes[:, None], eta[rows]))
        return partial(_mixture_cdf, family, means, masses / masses.sum(), weight[rows], scale)

    ends = _limits(family, mean, sd, np.isfinite(sd), weight, level, mixture)
    if family.boundaries:
        ends[ends < _NEGLIGIBLE * sd] = 0.0
    return {"fit": mu, "se": sd, "lower": ends[0], "upper": ends[1]}


def parameters_band(
    family: Family, eta: Array, covariance: Array, weight: Array, level: float
) -> Columns:
    """`prediction_band` where each of a distribution's parameters has a linear predictor.

    The average is over eta + L z, where L L' is eta's covariance and z is on a product rule.
    """
    mean = on_response_scale(family, band(eta[0], np.sqrt(abs(covariance[0, 0])), 0.0))
    sd = np.sqrt(mean["se"] ** 2 + family.variance(family.mean(eta)))
    identity = np.eye(len(eta))

    def mixture(tier: int, rows: Array) -> Cdf:
        nodes, masses = zip(_normal_rule(tier), *[_normal_rule(0)] * (len(eta) - 1), strict=True)
        z = np.reshape(np.meshgrid(*nodes), (len(eta), -1))
        mass = np.prod(np.meshgrid(*masses), axis=0).ravel()
        # The diagonal is raised so that a predictor with no error has a factor too.
        blocks = covariance[:, :, rows].T * (1 + 1e-9 * identity) + 1e-300 * identity
        points = eta[:, None, rows] + np.einsum("nkj,jm->kmn", np.linalg.cholesky(blocks), z)
        means = family.mean(points)
        return partial(_mixture_cdf, family, means, mass / mass.sum(), weight[rows], 1)

    known = np.isfinite(sd) & np.isfinite(covariance).all(axis=(0, 1))
    ends = _limits(family, mean, sd, known, weight, level, mixture)
    for edge in family.support.ends:
        ends[abs(ends - edge) < _NEGLIGIBLE * sd] = edge
    return {"fit": mean["fit"], "se": sd, "lower": ends[0], "upper": ends[1]}


def _limits(
    family: Family,
    mean: Columns,
    sd: Array,
    known: Array,
    weight: Array,
    level: float,
    mixture: Callable[[int, Array], Cdf],
) -> Array:
    """Both ends, (2, n), for the `known` rows. `mixture` gives the cdf of a tier's rows."""
    ends = np.full((2, len(sd)), np.nan)
    tiers = np.searchsorted(_TIERS, mean["se"] / sd)
    for tier in np.unique(tiers[known]):
        rows = (tiers == tier) & known
        cdf = mixture(tier, rows)
        step = 1 / whole_trials(weight[rows]) if family.takes_trials else 1.0
        grain = step if family.discrete else None
        for end, share in zip(ends, ((1 - level) / 2, (1 + level) / 2), strict=True):
            end[rows] = _quantile(
                cdf, share, mean["fit"][rows], sd[rows], grain, family.support.ends
            )
    return ends


def _normal_rule(tier: int) -> tuple[Array, Array]:
    """Nodes and masses for a Gaussian: more of them as it makes up more of a response's sd."""
    if tier < 2:
        return np.polynomial.hermite_e.hermegauss(15 if tier else 3)
    nodes = np.linspace(-4, 4, 101)
    return nodes, np.exp(-np.square(nodes) / 2)


def _mixture_cdf(
    family: Family, means: Array, masses: Array, weight: Array, scale: float, y: Array
) -> Array:
    return masses @ family.cdf(y, means, weight, scale)


def _quantile(
    cdf: Cdf,
    share: float,
    centre: Array,
    sd: Array,
    grain: Array | float | None,
    point_masses: tuple[float, ...],
) -> Array:
    """The least y with cdf(y) >= share, by bisection; a multiple of `grain` if there is one."""
    low = centre - 3 * sd
    high = centre + 3 * sd
    for _ in range(60):
        below = cdf(low) >= share
        above = cdf(high) < share
        if not (below.any() or above.any()):
            break
        low, high = low - below * (high - low), high + above * (high - low)
    resolution = 1e-9 * sd if grain is None else grain
    halvings = np.log2(np.nanmax((high - low) / resolution, initial=1.0))
    for _ in range(int(min(halvings, 60)) + 2):
        middle = (low + high) / 2
        reached = cdf(middle) >= share
        low = np.where(reached, low, middle)
        high = np.where(reached, middle, high)
    if grain is not None:
        return np.floor(high / grain + 1e-9) * grain + 0.0
    is_wide = cdf(high) - cdf(low) > _BRACKET * min(share, 1 - share)
    for edge in point_masses:
        is_mass = (low < edge) & (edge <= high)
        if is_mass.any():
            is_wide &= ~(is_mass & (cdf(np.full(len(low), edge)) >= share))
    return _among_floats(cdf, share, low, high) if is_wide.any() else high


def _among_floats(cdf: Cdf, share: float, low: Array, high: Array) -> Array:
    """Bisection by rank among floats, for a tail that spans many orders of magnitude."""

    def rank(y: Array) -> Array:
        return np.sign(y).astype(np.int64) * (abs(y).view(np.int64) >> _SPARE_BITS)

    def value(rank: Array) -> Array:
        return np.sign(rank) * np.left_shift(abs(rank), _SPARE_BITS).view(float)

    below = rank(low) - 1
    above = rank(high) + 1
    while (above - below > 1).any():
        middle = (below + above) // 2
        reached = cdf(value(middle)) >= share
        below = np.where(reached, below, middle)
        above = np.where(reached, middle, above)
    return value(above)
