"""Coefficients and their covariance, for the columns as the formula wrote them."""

from typing import Any

import numpy as np

from batten.arrays import Array
from batten.engine.matrices import Symmetric
from batten.engine.plan import Design
from batten.inference.distributions import two_sided_p


def listed_values(design: Design, working: Array) -> Array:
    """Working coefficients, or draws of them, in the order of `design.names`; NaN if aliased."""
    values = design.unwhitened(working)[design.listed]
    values[design.listed < 0] = np.nan
    return values


def plain_covariance(design: Design, covariance: Symmetric, where: Array) -> Array:
    """The covariance of the coefficients at these working positions, with the whitening undone."""
    whitened = design.positions([i for whitening in design.whitening for i in whitening.terms])
    needed = np.union1d(where, whitened)
    block = covariance.among(needed)
    for whitening in design.whitening:
        own = needed.searchsorted(design.positions(whitening.terms))
        block[own] = whitening.matrix @ block[own]
        block[:, own] = block[:, own] @ whitening.matrix.T
    picked = needed.searchsorted(where)
    return block[np.ix_(picked, picked)]


def listed_covariance(design: Design, covariance: Symmetric, listed: Array) -> Array:
    """The covariance of some of `design.listed`; NaN for those that are aliased."""
    known = listed >= 0
    matrix = np.full((len(listed),) * 2, np.nan)
    matrix[np.ix_(known, known)] = plain_covariance(design, covariance, listed[known])
    return matrix


def coefficient_table(terms: list[str], estimate: Array, error: Array, df: float) -> dict[str, Any]:
    """The columns of `tidy()`."""
    statistic = estimate / error
    return {
        "term": np.array(terms, dtype=object),
        "estimate": estimate,
        "std_error": error,
        "statistic": statistic,
        "p_value": two_sided_p(statistic, df),
    }
