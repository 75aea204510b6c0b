"""Records of a fit by penalised likelihood."""

import numpy as np

from batten.engine.fit_sums import FitSums, ResponseSummary
from batten.fitting.penalised import CutErrors, PenalisedFit
from batten.methods.gam.model import LikelihoodFit
from batten.methods.gam.reporting import CONVENTIONS
from batten.model.records import (
    ALIASING,
    CONVERGENCE,
    DESIGN,
    LIKELIHOOD_STATISTICS,
    fit_record,
    require_statistics,
    statistics_key,
)
from batten.storage.records.coefficients import ByTerm, Indexed
from batten.storage.records.families import FAMILY
from batten.storage.schema import Key, Record, Scope, Tagged
from batten.storage.tree import require
from batten.storage.types import (
    COUNT,
    FLAG,
    NOT_NEGATIVE,
    NUMBER,
    POSITIVE,
    SIZE,
    Floats,
    Maybe,
    among,
)


def _check_likelihood_fit(fit: LikelihoodFit, scope: Scope) -> None:
    require(fit.family == fit.penalised.family, "the model and its fit differ in their family")
    require(fit.verb in CONVENTIONS, "the verb is unknown")
    has_criterion = fit.penalised.method != "likelihood"
    require(fit.conventions.as_mgcv == has_criterion, "the method is misplaced")
    require_statistics(fit.statistics, fit.conventions.printed)
    if "statistic" in fit.statistics:
        require_statistics(fit.statistics, ("df", "p_value"))


def _check_penalised_fit(fit: PenalisedFit, scope: Scope) -> None:
    estimated = np.isnan(fit.design.sp)
    suits = len(fit.sp) == len(estimated) and len(fit.rho_hessian) >= estimated.sum() + sum(
        fit.plan.angles.values()
    )
    require(suits, "the smoothing parameters do not suit the penalties")
    cuts = len(fit.cut_errors.theta) if fit.cut_errors else len(fit.family.free)
    require(cuts == len(fit.family.free), "the cut points and their errors differ in number")


RECORDS = (
    fit_record(
        "likelihood_model",
        LikelihoodFit,
        fit=Key(Tagged("penalised_fit"), "penalised"),
        statistics=statistics_key(*LIKELIHOOD_STATISTICS),
        check=_check_likelihood_fit,
    ),
    Record(
        "penalised_fit",
        PenalisedFit,
        design=Key(DESIGN, "plan"),
        family=FAMILY,
        coefficients=Key(ByTerm(), "beta"),
        covariance=Key(Indexed(Tagged("dense", "low_rank")), "inverse"),
        information=Key(Indexed(Tagged("arrow")), "gram"),
        lost_edf=Maybe(ByTerm(), nothing=0.0),
        sp=Floats(None),
        rho_hessian=Floats("free", "free"),
        aliasing=ALIASING,
        method=among(("likelihood", "REML", "ML", "GCV")),
        gamma=POSITIVE,
        score=NUMBER,
        criterion_scale=NOT_NEGATIVE,
        convergence=CONVERGENCE,
        response=Tagged("response_summary"),
        goodness=Key(Tagged("goodness"), "sums"),
        ridge=Key(Maybe(ByTerm(), nothing=0.0), optional=True),
        cut_errors=Key(Maybe(Tagged("cut_errors")), optional=True),
        means=Key(Maybe(ByTerm()), optional=True),
        check=_check_penalised_fit,
    ),
    Record("cut_errors", CutErrors, beta=ByTerm("cuts"), theta=Floats("cuts", "cuts")),
    Record(
        "response_summary",
        ResponseSummary,
        rows=SIZE,
        weight=POSITIVE,
        mean=NUMBER,
        spread=NUMBER,
        offset=Floats(None),
        centred_spread=NUMBER,
        unweighted=FLAG,
    ),
    Record(
        "goodness",
        FitSums,
        loss=NUMBER,
        deviance=NUMBER,
        pearson=NUMBER,
        skew=NUMBER,
        centred_error=NUMBER,
        at_boundary=COUNT,
    ),
)
