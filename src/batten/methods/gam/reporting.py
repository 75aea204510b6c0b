"""How `lm`, `glm` and `gam` report a fit: as R's `lm`, `glm` and `mgcv::gam` do."""

from dataclasses import dataclass

import numpy as np

from batten.data.rows import Rows
from batten.engine.fit_sums import log_likelihood
from batten.fitting.penalised import PenalisedFit, null_deviance
from batten.inference.distributions import chi_squared_p
from batten.inference.smooth_tests import corrected_edf
from batten.inference.statistics import (
    Statistics,
    adjusted_r_squared,
    deviance_explained,
    glance_row,
    information_criteria,
    scale_statistics,
)
from batten.present import summary

_LEAST_DF = 1e-9  # residual degrees of freedom, under which the fit interpolates
_LEAST_SKEW = -0.9  # keeps Fletcher's divisor, 1 + skew, away from zero


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """What differs between the three verbs' reports of the same fit."""

    verb: str
    as_mgcv: bool = False  # Fletcher's scale, the criterion's score, and Wald tests in anova()
    as_least_squares: bool = False  # an F test of the whole model, and no mention of a family
    printed: tuple[str, ...] = ()  # the statistics that only its summary reads


LM = Conventions(verb="lm", as_least_squares=True, printed=("r_squared", "adj_r_squared"))
GLM = Conventions(verb="glm")
GAM = Conventions(verb="gam", as_mgcv=True, printed=("score",))
CONVENTIONS = {conventions.verb: conventions for conventions in (LM, GLM, GAM)}


def fit_statistics(fit: PenalisedFit, rows: Rows, conventions: Conventions) -> Statistics:
    """The values of `glance()`."""
    family = fit.family
    sums = fit.sums
    response = fit.response
    as_mgcv = conventions.as_mgcv
    n = response.rows
    edf = np.float64(fit.edf.sum())
    df = n - edf
    scale = _scale(fit, df, as_mgcv)
    intercept = as_mgcv or any(term.is_intercept for term in fit.design.terms)
    at_scale = _likelihood_scale(fit, scale, as_mgcv)
    null, loglik = rows.together(
        [
            lambda: np.float64(null_deviance(family, rows, response, intercept)),
            lambda: log_likelihood(rows, family, sums.loss, at_scale, not as_mgcv, response),
        ]
    )
    further: Statistics = {}
    if as_mgcv and not (family.needs_levels or family.needs_calibration):
        unexplained = float(np.divide(sums.centred_error, response.centred_spread))
        further["adj_r_squared"] = adjusted_r_squared(unexplained, n - 1, df)
    elif family.is_linear:
        unexplained = 1 - deviance_explained(sums.deviance, null)
        further["adj_r_squared"] = adjusted_r_squared(unexplained, n - intercept, df)
    further |= scale_statistics(scale)
    if conventions.as_least_squares and edf > intercept:
        chi_squared = (null - sums.deviance) / scale
        further["statistic"] = chi_squared / (edf - intercept)
        further["df"] = edf - intercept
        further["p_value"] = chi_squared_p(max(chi_squared, 0), edf - intercept, df)
    parameters = corrected_edf(fit) + len(family.free) + (not family.scale_known)
    further |= information_criteria(loglik, parameters, n)
    if as_mgcv:
        further["score"] = _prediction_score(fit, edf) if fit.method == "GCV" else fit.score
    if family.parameters and not family.needs_levels:
        further["theta"] = next(iter(family.parameters.values()))
    return glance_row(
        nobs=n,
        edf=edf,
        deviance=sums.deviance,
        null_deviance=null if family.shares_formula else None,
        is_least_squares=family.is_linear,
        further={name: float(value) for name, value in further.items()},
        convergence=fit.convergence,
    )


def _prediction_score(fit: PenalisedFit, edf: float) -> float:
    """UBRE = (D + 2 gamma edf) / n - 1, or GCV = n D / (n - gamma edf)^2, for the deviance D."""
    n = fit.response.rows
    if fit.family.scale_known:
        return (fit.sums.deviance + 2 * fit.gamma * edf) / n - 1
    return n * fit.sums.deviance / (n - fit.gamma * edf) ** 2


def _scale(fit: PenalisedFit, df: float, as_mgcv: bool) -> float:
    """Pearson's X^2 / df; as mgcv has it, over Fletcher's (2012) 1 + mean((y - mu) V' / V)."""
    if fit.family.scale_known:
        return np.float64(1.0)
    as_lmer = fit.family.is_linear and any(term.joined for term in fit.design.terms)
    if fit.family.free or (as_lmer and fit.method == "ML"):
        return np.float64(fit.criterion_scale)
    pearson = fit.sums.pearson / df if df > _LEAST_DF else np.float64(np.nan)
    return pearson / (1 + max(fit.sums.skew, _LEAST_SKEW)) if as_mgcv else pearson


def _likelihood_scale(fit: PenalisedFit, scale: float, as_mgcv: bool) -> float:
    """The scale at which the log-likelihood is reported."""
    if fit.family.theta or (as_mgcv and not fit.family.is_normal):
        return scale if fit.method == "GCV" else fit.criterion_scale
    return fit.family.likeliest_scale(fit.sums.deviance, fit.response.rows, fit.response.weight)


def foot_lines(fit: PenalisedFit, statistics: Statistics, conventions: Conventions) -> list[str]:
    """The last lines of the summary."""
    if conventions.as_least_squares:
        return summary.least_squares_lines(statistics)
    if conventions.as_mgcv:
        names = {"REML": "-REML", "ML": "-ML", "GCV": "UBRE" if fit.family.scale_known else "GCV"}
        return summary.additive_lines(statistics, names[fit.method])
    intercepts = sum(term.is_intercept for term in fit.design.terms)
    return summary.deviance_lines(statistics, statistics["nobs"] - intercepts)
