"""The statistics of a whole likelihood fit, as R's `lm`, `glm` and `mgcv::gam` report them."""

from typing import Any

import numpy as np

from batten.data.rows import Rows
from batten.engine.fit_sums import log_likelihood
from batten.fitting.penalised import PenalisedFit, null_deviance
from batten.inference.distributions import chi_squared_p
from batten.inference.smooth_tests import corrected_edf


def fit_statistics(fit: PenalisedFit, rows: Rows, verb: str) -> dict[str, Any]:
    """The values of `glance()`."""
    family, sums, response = fit.family, fit.sums, fit.response
    n, edf = response.rows, np.float64(fit.edf.sum())
    df = n - edf
    scale = _scale(fit, df, verb)
    intercept = verb == "gam" or any(term.is_intercept for term in fit.design.terms)
    at_scale = _likelihood_scale(fit, scale, verb)
    null, loglik = rows.together(
        [
            lambda: np.float64(null_deviance(family, rows, response, intercept)),
            lambda: log_likelihood(rows, family, sums.loss, at_scale, verb != "gam", response),
        ]
    )
    values: dict[str, Any] = {
        "nobs": n,
        "edf": edf,
        "df_residual": df,
        "deviance": sums.deviance,
        "null_deviance": null,
        "deviance_explained": 1 - sums.deviance / null,
    }
    if family.is_linear:
        values["r_squared"] = values["deviance_explained"]
    if verb == "gam" and not (family.needs_levels or family.needs_calibration):
        unexplained = np.float64(sums.centred_error) / response.centred_spread
        values["adj_r_squared"] = 1 - unexplained * (n - 1) / df
    elif family.is_linear:
        values["adj_r_squared"] = 1 - (1 - values["r_squared"]) * (n - intercept) / df
    values |= {"sigma": np.sqrt(scale), "scale": scale}
    if verb == "lm" and edf > intercept:
        explained = (null - sums.deviance) / scale
        p = chi_squared_p(max(explained, 0), edf - intercept, df)
        values |= {"statistic": explained / (edf - intercept), "df": edf - intercept, "p_value": p}
    size = corrected_edf(fit) + len(family.free) + (not family.scale_known)
    values |= information_criteria(loglik, size, n)
    if verb == "gam":
        values["score"] = _prediction_score(fit, edf) if fit.method == "GCV" else fit.score
    if family.parameters and not family.needs_levels:
        values["theta"] = next(iter(family.parameters.values()))
    if not family.shares_formula:
        del values["null_deviance"], values["deviance_explained"]
    plain = {name: value if name == "nobs" else float(value) for name, value in values.items()}
    return plain | {"converged": fit.convergence.converged}


def information_criteria(loglik: float, size: float, rows: int) -> dict[str, float]:
    return {
        "loglik": loglik,
        "aic": 2 * (size - loglik),
        "bic": float(np.log(rows) * size - 2 * loglik),
    }


def _prediction_score(fit: PenalisedFit, edf: float) -> float:
    """UBRE or GCV, from the reported deviance and edf."""
    n, deviance = fit.response.rows, fit.sums.deviance
    if fit.family.scale_known:
        return (deviance + 2 * fit.gamma * edf) / n - 1
    return n * deviance / (n - fit.gamma * edf) ** 2


def _scale(fit: PenalisedFit, df: float, verb: str) -> float:
    """Pearson's estimate of the dispersion; for `gam`, with Fletcher's (2012) correction."""
    if fit.family.scale_known:
        return np.float64(1.0)
    if fit.family.free:
        return np.float64(fit.criterion_scale)
    pearson = fit.sums.pearson / df if df > 1e-9 else np.float64(np.nan)
    return pearson / (1 + max(fit.sums.skew, -0.9)) if verb == "gam" else pearson


def _likelihood_scale(fit: PenalisedFit, scale: float, verb: str) -> float:
    family, response = fit.family, fit.response
    if family.theta or (verb == "gam" and not family.is_normal):
        return scale if fit.method == "GCV" else fit.criterion_scale
    return family.likeliest_scale(fit.sums.deviance, response.rows, response.weight)
