"""A fit's interval at each of some rows: for the mean, for a new response, or for the spread."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit, logit, stdtrit

from batten.arrays import Array
from batten.data.frames import Table
from batten.data.rows import Rows
from batten.errors import BattenError, one_of
from batten.families import Family
from batten.families.binomial import whole_trials
from batten.families.inversion import inverse_cdf
from batten.families.support import COUNTS
from batten.inference.distributions import critical_value
from batten.inference.fitted import Fitted
from batten.inference.new_data import Prepared
from batten.tables import Columns, Data

_SIMULTANEOUS_ROWS = 1000  # of a longer table, these set the multiplier, whose cost is cubic
_ETA_STEP = 1e-5  # for the slopes of probabilities, by central differences
_LEAST_PROBABILITY = 1e-15  # keeps log odds finite
_TIERS = (0.15, 0.7)  # shares of a new response's sd that come from eta; each needs more nodes


def interval_table(
    fitted: Fitted, new: Table | None, kind: str, level: float, scale: str
) -> Columns:
    """`fit`, `se`, `lower` and `upper`; with several outputs, for each `row` and `level`."""
    one_of("kind of interval", kind, ("confidence", "prediction", "simultaneous"))
    one_of("scale", scale, ("response", "link"))
    new = None if new is None else fitted.table(new)
    rows = fitted.prepared(new)
    if kind == "prediction":
        values = _prediction_band(fitted, rows, fitted.weights(new, rows), level, scale)
    else:
        multiplier = critical_value(level, fitted.test_df())
        if kind == "simultaneous" and len(rows.block):
            multiplier = max(multiplier, _simultaneous_multiplier(fitted, rows, level, scale))
        values = _confidence_band(fitted, rows, multiplier, scale)
    table = {name: fitted.placed(rows, column) for name, column in values.items()}
    if table["fit"].ndim == 1:
        return table
    labels = fitted.family.outputs if scale == "response" else fitted.family.prefixes
    places = {
        "row": np.arange(rows.length).repeat(len(labels)) + 1,
        "level": np.tile(np.array(labels, dtype=object), rows.length),
    }
    return places | {name: column.T.ravel() for name, column in table.items()}


def _simultaneous_multiplier(fitted: Fitted, rows: Prepared, level: float, scale: str) -> float:
    """The bands of several outputs share their level, by Bonferroni's inequality."""
    family = fitted.family
    block = Rows(rows.block).sample(_SIMULTANEOUS_ROWS)
    count = family.predictors if family.outputs else 1
    bands = len(family.outputs) if scale == "response" and len(family.outputs) > 2 else count
    each = 1 - (1 - level) / bands
    curves = (fitted.predictor.curve([block], [1.0], k) for k in range(count))
    return max(curve.simultaneous_multiplier(each, fitted.test_df()) for curve in curves)


def _confidence_band(fitted: Fitted, rows: Prepared, multiplier: float, scale: str) -> Columns:
    family = fitted.family
    eta = fitted.eta(rows)
    covariance = fitted.predictor.variance(rows.block)
    if family.outputs and scale == "response":
        cut_moves = fitted.predictor.cut_moves(rows.block)
        return output_bands(family, eta, covariance, multiplier, cut_moves)
    shown = slice(None) if family.outputs and len(eta) > 1 else 0
    values = band(eta[shown], np.sqrt(np.maximum(covariance.diagonal().T[shown], 0)), multiplier)
    return on_response_scale(family, values) if scale == "response" else values


def _prediction_band(
    fitted: Fitted, rows: Prepared, weight: Array, level: float, scale: str
) -> Columns:
    """The variance of eta includes that of the effect of each new or excluded group."""
    family = fitted.family
    if scale == "link" and not family.inverse_link.is_identity:
        raise BattenError("A prediction interval is for the response. Use scale='response'.")
    eta = fitted.eta(rows)
    covariance = fitted.predictor.variance(rows.block)
    for effect in fitted.predictor.group_effects:
        k = effect.predictor
        covariance[k, k] += np.square(effect.columns(rows.block)).sum(axis=1)
    if family.models_spread:
        return changing_spread_band(eta, covariance, weight, level)
    if not family.shares_formula:
        return parameters_band(family, eta, covariance, weight, level)
    se = np.sqrt(np.maximum(covariance[0, 0], 0))
    return prediction_band(family, eta[0], se, weight, fitted.dispersion(), level, fitted.test_df())


def spread_table(fitted: Fitted, new: Data, level: float) -> Columns:
    """The band of the standard deviation, which the second linear predictor gives."""
    rows = fitted.prepared(new)
    se = np.sqrt(fitted.predictor.variance(rows.block)[1, 1])
    on_link = band(fitted.eta(rows)[1], se, critical_value(level, np.inf))
    values = on_response_scale(fitted.response_family(1), on_link)
    return {name: rows.placed(column) for name, column in values.items()}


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

    def mixture(tier: int, rows: Array) -> tuple[Array, Array]:
        nodes, masses = _normal_rule(tier)
        means = _mean(family, eta[rows] + se[rows] * nodes[:, None], eta[rows])
        return family.allowed(means), masses

    return _limits(family, mean, sd, weight, scale, level, mixture)


def parameters_band(
    family: Family, eta: Array, covariance: Array, weight: Array, level: float
) -> Columns:
    """`prediction_band` where each of a distribution's parameters has a linear predictor.

    The average is over eta + L z, where L L' is eta's covariance and z is on a product rule.
    """
    mean = on_response_scale(family, band(eta[0], np.sqrt(abs(covariance[0, 0])), 0.0))
    sd = np.sqrt(mean["se"] ** 2 + family.variance(family.mean(eta)))
    identity = np.eye(len(eta))

    def mixture(tier: int, rows: Array) -> tuple[Array, Array]:
        nodes, masses = zip(_normal_rule(tier), *[_normal_rule(0)] * (len(eta) - 1), strict=True)
        z = np.reshape(np.meshgrid(*nodes), (len(eta), -1))
        mass = np.prod(np.meshgrid(*masses), axis=0).ravel()
        # The diagonal is raised so that a predictor with no error has a factor too.
        blocks = covariance[:, :, rows].T * (1 + 1e-9 * identity) + 1e-300 * identity
        points = eta[:, None, rows] + np.einsum("nkj,jm->kmn", np.linalg.cholesky(blocks), z)
        return family.mean(points), mass

    sd[~np.isfinite(covariance).all(axis=(0, 1))] = np.nan
    return _limits(family, mean, sd, weight, 1.0, level, mixture)


def _limits(
    family: Family,
    mean: Columns,
    sd: Array,
    weight: Array,
    scale: float,
    level: float,
    mixture: Callable[[int, Array], tuple[Array, Array]],
) -> Columns:
    """The band of a mixture of responses. `mixture` gives a tier's rows' means and their masses."""
    ends = np.full((2, len(sd)), np.nan)
    tiers = np.where(np.isfinite(sd), np.searchsorted(_TIERS, mean["se"] / sd), -1)
    support = replace(family.support, whole_numbers=family.discrete)
    trials = np.ones(len(sd))
    if family.takes_trials:  # the search is for the number of successes
        support = COUNTS
        trials = trials * whole_trials(weight)

    def cdf(rows: Array, means: Array, masses: Array, y: Array, some: Array) -> Array:
        y = y / trials[rows[some]]
        return masses / masses.sum() @ family.cdf(y, means[..., some], weight[rows[some]], scale)

    for tier in np.unique(tiers[tiers >= 0]):
        rows = np.flatnonzero(tiers == tier)
        of_tier = partial(cdf, rows, *mixture(tier, rows))
        rough = (mean["fit"] * trials)[rows], (sd * trials)[rows]
        for end, share in zip(ends, ((1 - level) / 2, (1 + level) / 2), strict=True):
            end[rows] = inverse_cdf(of_tier, np.full(len(rows), share), *rough, support)
    return {"fit": mean["fit"], "se": sd, "lower": ends[0] / trials, "upper": ends[1] / trials}


def _normal_rule(tier: int) -> tuple[Array, Array]:
    """Nodes and masses for a Gaussian: more of them as it makes up more of a response's sd."""
    if tier < 2:
        return np.polynomial.hermite_e.hermegauss(15 if tier else 3)
    nodes = np.linspace(-4, 4, 101)
    return nodes, np.exp(-np.square(nodes) / 2)
