"""Records of the fits that have coefficients: by likelihood, backfitting and boosting."""

import numpy as np

from batten.engine.fit_sums import FitSums, ResponseSummary
from batten.fitting.convergence import Convergence
from batten.fitting.penalised import CutErrors, PenalisedFit
from batten.fitting.posterior import Aliasing, Posterior
from batten.methods.backfit.solver import Backfit, Bend
from batten.methods.boosting.solver import Learner, Path
from batten.storage.records.coefficients import ByTerm, Columns, Indexed
from batten.storage.records.families import FAMILY
from batten.storage.records.frames import VARIABLE_KEY
from batten.storage.schema import Key, Record, Scope, Tagged
from batten.storage.tree import require
from batten.storage.types import (
    COUNT,
    FLAG,
    NOT_NEGATIVE,
    NUMBER,
    POSITIVE,
    SIZE,
    TEXT,
    Floats,
    Integers,
    Many,
    Maybe,
    among,
    require_within,
)

CONVERGENCE = Tagged("convergence")
DESIGN = Tagged("design")
ALIASING = Maybe(Tagged("aliasing"))


def _check_penalised_fit(fit: PenalisedFit, scope: Scope) -> None:
    estimated = np.isnan(fit.design.sp)
    suits = len(fit.sp) == len(estimated) and len(fit.rho_hessian) >= estimated.sum()
    require(suits, "the smoothing parameters do not suit the penalties")
    cuts = len(fit.cut_errors.theta) if fit.cut_errors else len(fit.family.free)
    require(cuts == len(fit.family.free), "the cut points and their errors differ in number")


def _check_curve(bend: Bend, scope: Scope) -> None:
    require(len(bend.line) == len(bend.whitener.T), "the line does not suit its columns")
    require(len(bend.whitener) == len(bend.keys) + 1, "the line does not suit its variables")


def _check_path(path: Path, scope: Scope) -> None:
    require_within(path.chosen, 0, len(path.columns), "a learner")
    require(len(path.risks) == len(path.chosen) + 1, "the steps and risks differ in number")
    require(max(map(len, path.columns)) <= path.steps.shape[1], "a step lacks some columns")


RECORDS = (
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
    Record(
        "convergence", Convergence, converged=FLAG, reason=TEXT, iterations=COUNT, gradient=NUMBER
    ),
    Record("cut_errors", CutErrors, beta=ByTerm("cuts"), theta=Floats("cuts", "cuts")),
    Record("aliasing", Aliasing, design=Key(DESIGN, "plan"), probe=ByTerm()),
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
    Record(
        "linear_predictor",
        Posterior,
        design=Key(DESIGN, "plan"),
        coefficients=Key(ByTerm(), "beta"),
        covariance=Key(Maybe(Indexed(Tagged("dense", "low_rank"))), "inverse"),
        scale=NOT_NEGATIVE,
        means=ByTerm(),
        aliasing=ALIASING,
    ),
    Record(
        "backfit",
        Backfit,
        design=Key(DESIGN, "plan"),
        coefficients=Key(ByTerm(), "beta"),
        information=Key(Indexed(Floats(None, None)), "gram"),
        curves=Key(Many(Tagged("backfit_curve")), "bends"),
        deviances=Floats("sweeps"),
        changes=Floats("sweeps"),
        history=Key(ByTerm("sweeps"), "betas"),
        converged=FLAG,
    ),
    Record(
        "backfit_curve",
        Bend,
        label=TEXT,
        keys=Many(VARIABLE_KEY, "d"),
        curve=Tagged("smoothing_spline", "loess", same_sizes=True),
        centre=Floats("d"),
        whitener=Floats(None, None),
        line=Floats(None),
        df=NUMBER,
        drop=NUMBER,
        check=_check_curve,
    ),
    Record(
        "learner",
        Learner,
        label=TEXT,
        columns=Columns(),
        root=Maybe(Floats(None, None)),
        df=NUMBER,
    ),
    Record(
        "boosting_path",
        Path,
        columns=Many(Columns(), "learners"),
        chosen=Integers("steps"),
        steps=Floats("steps", None),
        risks=Floats(None),
        check=_check_path,
    ),
)
