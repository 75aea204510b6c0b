"""Residuals, leverages and influence."""

import numpy as np

from batten.arrays import Array
from batten.errors import one_of
from batten.families import Family


def residuals(family: Family, kind: str, y: Array, eta: Array, weight: Array) -> Array:
    """Response, Pearson, deviance or working residuals, as R defines them."""
    one_of("kind of residual", kind, ("response", "pearson", "deviance", "working"))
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


def leverages(family: Family, y: Array, eta: Array, weight: Array, unit_variance: Array) -> Array:
    """The hat matrix's diagonal, from the covariance of eta at unit scale, (K, K, n)."""
    information = family.working(y, eta, family.mean(eta), weight, expected=True)[1]
    return (information * unit_variance).sum(axis=(0, 1))


def cooks_distances(pearson: Array, hat: Array, scale: float, edf: float) -> Array:
    """NaN where a row's leverage is one."""
    return np.where(hat < 1 - 1e-7, np.square(pearson / (1 - hat)) * hat / (scale * edf), np.nan)
