"""The statistics of a whole fit, which `glance()` shows."""

from typing import Any, TypeAlias

import numpy as np

from batten.fitting.convergence import Convergence

Statistics: TypeAlias = dict[str, Any]  # numbers by name; `nobs` is whole, and `converged` a flag


def glance_row(
    *,
    nobs: int,
    deviance: float,
    null_deviance: float | None,
    is_least_squares: bool,
    edf: float | None = None,
    df_residual: float | None = None,
    further: Statistics | None = None,
    convergence: Convergence | None = None,
) -> Statistics:
    """What methods have in common, around a method's `further` statistics.

    `df_residual` is by default nobs - edf. What a method leaves as None has no column.
    """
    row: Statistics = {"nobs": nobs}
    if edf is not None:
        row["edf"] = float(edf)
        row["df_residual"] = float(nobs - edf if df_residual is None else df_residual)
    row["deviance"] = float(deviance)
    if null_deviance is not None:
        row["null_deviance"] = float(null_deviance)
        row["deviance_explained"] = deviance_explained(deviance, null_deviance)
        if is_least_squares:
            row["r_squared"] = row["deviance_explained"]
    row |= further or {}
    if convergence:
        row["converged"] = convergence.converged
    return row


def deviance_explained(deviance: float, null_deviance: float) -> float:
    return float(1 - deviance / null_deviance) if null_deviance else np.nan


def adjusted_r_squared(unexplained: float, null_df: float, df_residual: float) -> float:
    """1 - (1 - R^2) null_df / df_residual, from the `unexplained` share 1 - R^2."""
    return 1 - unexplained * null_df / df_residual


def scale_statistics(scale: float) -> Statistics:
    return {"sigma": float(np.sqrt(scale)), "scale": float(scale)}


def information_criteria(loglik: float, parameters: float, nobs: int) -> Statistics:
    """AIC = 2 parameters - 2 loglik, and BIC = log(nobs) parameters - 2 loglik."""
    return {
        "loglik": loglik,
        "aic": 2 * (parameters - loglik),
        "bic": float(np.log(nobs) * parameters - 2 * loglik),
    }
