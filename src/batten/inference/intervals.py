"""Confidence and prediction intervals from a linear predictor and its standard error."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, logit, stdtrit

from batten.arrays import Array
from batten.families import Family
from batten.families.binomial import whole_trials
from batten.inference.distributions import critical_value


def band(fit: Array, se: Array, multiplier: float) -> dict[str, Array]:
    return {"fit": fit, "se": se, "lower": fit - multiplier * se, "upper": fit + multiplier * se}


def _mean(family: Family, eta: Array, estimate: Array) -> Array:
    """The inverse link. Where it ends at zero, eta stays on the side of its `estimate`."""
    if family.inverse_link.ends_at_zero:
        eta = np.where(eta * estimate > 0, eta, np.sign(estimate) * 1e-100)
    return family.inverse_link.inverse(eta)


def on_response_scale(family: Family, link_band: dict[str, Array]) -> dict[str, Array]:
    """Transform a band's ends; the standard error is by the delta method."""
    if family.inverse_link.is_identity:
        return link_band
    link, eta = family.inverse_link, link_band["fit"]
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
) -> dict[str, Array]:
    """A band for each of the family's outputs, (outputs, n); for probabilities, by log odds.

    `cut_moves` are those of `Predictor`. Their share in eta's own variance is in `covariance`.
    """
    if not family.takes_levels:
        order = eta.argsort(axis=0)
        errors = np.take_along_axis(np.sqrt(covariance.diagonal().T), order, axis=0)
        return band(family.predicted(eta), errors, multiplier)
    steps = 1e-5 * np.eye(len(eta))[:, :, None]
    slopes = np.array([family.predicted(eta + d) - family.predicted(eta - d) for d in steps]) / 2e-5
    variance = np.einsum("kcn,kln,lcn->cn", slopes, covariance, slopes)
    for eta_move, theta_move in zip(*cut_moves, strict=True) if cut_moves else ():
        by_cuts = family.predicted_slope(eta, theta_move)
        variance += by_cuts * (by_cuts + 2 * slopes[0] * eta_move)
    p, se = family.predicted(eta), np.sqrt(np.maximum(variance, 0))
    inside = np.clip(p, 1e-15, 1 - 1e-15)
    odds = band(logit(inside), se / (inside * (1 - inside)), multiplier)
    return {
        "fit": p,
        "se": se,
        "lower": np.minimum(expit(odds["lower"]), p),
        "upper": np.maximum(expit(odds["upper"]), p),
    }


def changing_spread_band(
    eta: Array, covariance: Array, weight: Array, level: float
) -> dict[str, Array]:
    """A prediction interval for `gaussian_ls`. The error in log(sd) sets t's degrees of freedom."""
    spread = np.sqrt(covariance[0, 0] + np.exp(2 * eta[1]) / weight)
    return band(eta[0], spread, stdtrit(np.maximum(0.5 / covariance[1, 1], 1), (1 + level) / 2))


def prediction_band(
    family: Family, eta: Array, se: Array, weight: Array, scale: float, level: float, df: float
) -> dict[str, Array]:
    """Quantiles of a new response, averaged over the uncertainty in its linear predictor."""
    if not family.has_distribution:
        raise family._no_distribution()
    mean = on_response_scale(family, band(eta, se, 0.0))
    mu = mean["fit"]
    spread = np.sqrt(mean["se"] ** 2 + scale * family.variance(mu) / weight)
    if family.is_linear:
        return band(mu, spread, critical_value(level, df))
    ends = np.full((2, len(mu)), np.nan)
    tiers = np.searchsorted([0.15, 0.7], mean["se"] / spread)
    for tier in np.unique(tiers[np.isfinite(spread)]):
        own = (tiers == tier) & np.isfinite(spread)
        nodes, masses = _normal_rule(tier)
        means = family.allowed(_mean(family, eta[own] + se[own] * nodes[:, None], eta[own]))
        cdf = partial(_mixture_cdf, family, means, masses / masses.sum(), weight[own], scale)
        grain = 1 / whole_trials(weight[own]) if family.takes_trials else 1.0
        for end, share in zip(ends, ((1 - level) / 2, (1 + level) / 2), strict=True):
            end[own] = _quantile(
                cdf, share, mu[own], spread[own], grain if family.discrete else None
            )
    if family.boundaries:
        ends[ends < 1e-8 * spread] = 0.0
    return {"fit": mu, "se": spread, "lower": ends[0], "upper": ends[1]}


def parameters_band(
    family: Family, eta: Array, covariance: Array, weight: Array, level: float
) -> dict[str, Array]:
    """`prediction_band` where each of a distribution's parameters has a linear predictor.

    The average is over eta + L z, where L L' is eta's covariance and z is on a product rule.
    """
    mean = on_response_scale(family, band(eta[0], np.sqrt(abs(covariance[0, 0])), 0.0))
    sd = np.sqrt(mean["se"] ** 2 + family.variance(family.mean(eta)))
    ends = np.full((2, len(sd)), np.nan)
    tiers = np.searchsorted([0.15, 0.7], mean["se"] / sd)
    known = np.isfinite(sd) & np.isfinite(covariance).all(axis=(0, 1))
    for tier in np.unique(tiers[known]):
        rows = (tiers == tier) & known
        nodes, masses = zip(_normal_rule(tier), *[_normal_rule(0)] * (len(eta) - 1), strict=True)
        z = np.reshape(np.meshgrid(*nodes), (len(eta), -1))
        mass = np.prod(np.meshgrid(*masses), axis=0).ravel()
        # The diagonal is raised so that a predictor with no error has a factor too.
        blocks = covariance[:, :, rows].T * (1 + 1e-9 * np.eye(len(eta))) + 1e-300 * np.eye(
            len(eta)
        )
        points = eta[:, None, rows] + np.einsum("nkj,jm->kmn", np.linalg.cholesky(blocks), z)
        cdf = partial(_mixture_cdf, family, family.mean(points), mass / mass.sum(), weight[rows], 1)
        grain = 1.0 if family.discrete else None
        for end, share in zip(ends, ((1 - level) / 2, (1 + level) / 2), strict=True):
            end[rows] = _quantile(cdf, share, mean["fit"][rows], sd[rows], grain)
    for edge in family.support.ends:
        ends[abs(ends - edge) < 1e-8 * sd] = edge
    return {"fit": mean["fit"], "se": sd, "lower": ends[0], "upper": ends[1]}


def _normal_rule(tier: int) -> tuple[Array, Array]:
    """Nodes and masses for a Gaussian: more of them as it makes up more of a response's spread."""
    if tier < 2:
        return np.polynomial.hermite_e.hermegauss(15 if tier else 3)
    nodes = np.linspace(-4, 4, 101)
    return nodes, np.exp(-np.square(nodes) / 2)


def _mixture_cdf(
    family: Family, means: Array, masses: Array, weight: Array, scale: float, y: Array
) -> Array:
    return masses @ family.cdf(y, means, weight, scale)


def _quantile(cdf: Any, share: float, centre: Array, spread: Array, grain: Any) -> Array:
    """The least y with cdf(y) >= share, by bisection; a multiple of `grain` if there is one."""
    low, high = centre - 3 * spread, centre + 3 * spread
    for _ in range(60):
        below, above = cdf(low) >= share, cdf(high) < share
        if not (below.any() or above.any()):
            break
        low, high = low - below * (high - low), high + above * (high - low)
    resolution = 1e-9 * spread if grain is None else grain
    halvings = np.log2(np.nanmax((high - low) / resolution, initial=1.0))
    for _ in range(int(min(halvings, 60)) + 2):
        middle = (low + high) / 2
        reached = cdf(middle) >= share
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return high if grain is None else np.floor(high / grain + 1e-9) * grain + 0.0
