"""`backfit`: its options, and the steps of its fit."""

from collections.abc import Mapping, Sequence

import numpy as np

from batten.arrays import Array
from batten.data.threads import computing
from batten.engine.fit_sums import FitSums, ResponseSummary, fit_sums_of, log_likelihood
from batten.errors import BattenError, Note, concerning, unknown
from batten.families import Family, resolve
from batten.families.mean import MeanFamily
from batten.fitting.compiling import Compiled, compile_terms
from batten.fitting.convergence import Convergence
from batten.fitting.penalised import fit_penalised, null_deviance
from batten.fitting.posterior import Posterior
from batten.formula.terms import special_call
from batten.frame.training import FrameBuilder, Training
from batten.inference.linear import LinearPredictor
from batten.inference.separation import is_separated, unfounded
from batten.inference.statistics import (
    Statistics,
    glance_row,
    information_criteria,
    scale_statistics,
)
from batten.limits import number_between
from batten.methods.backfit.model import BackfitFit, BackfitModel
from batten.methods.backfit.predictor import BackfitPredictor
from batten.methods.backfit.records import RECORDS
from batten.methods.backfit.solver import Backfit, Backfitter
from batten.methods.backfit.terms import (
    SMOOTHS,
    SmoothRequest,
    linear_part,
    request_classical,
    smoother_of,
)
from batten.model.assembly import common_fields
from batten.model.method import Method, register
from batten.model.notes import fit_notes
from batten.tables import Data, Weights
from batten.terms.parametric import parametric_terms, request_ingredients
from batten.terms.term import Term


@computing()
def backfit(
    formula: str,
    data: Data,
    *,
    family: str | Family = "gaussian",
    link: str | None = None,
    start: Mapping[str, float] | None = None,
    weights: Weights = None,
    missing: str = "warn",
) -> BackfitModel:
    """An additive model by backfitting and local scoring, as `gam::gam`.

    Args:
        formula: With smooths `s(x, df = 4)` and `lo(x, ..., span = 0.5, degree = 1)`.
        data: As for `lm`.
        family: As for `glm`. A family's own parameter must be given.
        link: As for `glm`.
        start: Starting values, by the name of a coefficient.
        weights: As for `glm`.
        missing: As for `lm`.
    """
    chosen = resolve(family, link)
    if chosen.free or not isinstance(chosen, MeanFamily):
        raise BattenError(
            f"backfit() cannot estimate the {chosen.name} family. Use gam() with s(x)."
        )
    builder = FrameBuilder([formula], data, weights, SMOOTHS)
    (written,) = builder.terms
    calls = [special_call(term, SMOOTHS) for term in written.terms]
    ingredients = request_ingredients(
        builder, [t for t, c in zip(written.terms, calls, strict=True) if not c]
    )
    requests = [request_classical(builder, call) for call in calls if call]
    training = builder.finish(chosen, missing)
    if not written.intercept:
        raise BattenError("backfit() needs an intercept, since its smooths are centred.")
    plain = iter(parametric_terms(ingredients, True, training.frame))
    straight = map(linear_part, requests)
    terms = [next(plain), *(next(straight if call else plain) for call in calls)]
    return BackfitModel(_fit(training, terms, requests, start))


def _fit(
    training: Training,
    terms: Sequence[Term],
    requests: Sequence[SmoothRequest],
    start: Mapping[str, float] | None,
) -> BackfitFit:
    family = training.family
    rows = training.rows
    notes: list[Note] = []
    smooths = []
    for request in requests:
        with concerning(request.label):
            smooth, its_notes = smoother_of(request, training)
        notes += its_notes
        if smooth:
            smooths.append(smooth)
    compiled = compile_terms(terms, family, rows)
    plan = compiled.matrix.plan
    solver = Backfitter(plan, rows.block, family.for_fitting(compiled.response.mean), smooths)
    solution, eta = solver.run(_starting_values(compiled, family, start))
    sums = fit_sums_of(rows.block, family, eta[None])
    if family.takes_levels and sums.at_boundary > len(rows) / 2:
        _require_overlap(training, solution, eta)
    reason = "the sweeps settled" if solution.converged else "the sweeps did not settle"
    convergence = Convergence(solution.converged, reason, len(solution.betas) - 1)
    edf = plan.size + sum(bend.df for bend in solution.bends)
    statistics = _statistics(training, compiled.response, sums, edf, convergence)
    notes += [note for smooth in smooths for note in smooth.smoother.notes]
    notes += fit_notes(training, plan, sums.at_boundary)
    common = common_fields("backfit", training, eta[None], notes, convergence)
    return BackfitFit(**common, backfit=solution, aliasing=compiled.aliasing, reported=statistics)


def _statistics(
    training: Training, response: ResponseSummary, sums: FitSums, edf: float, ended: Convergence
) -> Statistics:
    family = training.family
    n = response.rows
    if edf >= n:
        raise BattenError(f"The model takes {edf:.1f} degrees of freedom, and has only {n} rows.")
    scale = 1.0 if family.scale_known else sums.pearson / (n - edf)
    at_scale = family.likeliest_scale(sums.deviance, n, response.weight)
    loglik = log_likelihood(training.rows, family, sums.loss, at_scale, True)
    criteria = information_criteria(loglik, edf + (not family.scale_known), n)
    return glance_row(
        nobs=n,
        edf=edf,
        deviance=sums.deviance,
        null_deviance=null_deviance(family, training.rows, response, True),
        is_least_squares=False,
        further={"pearson": sums.pearson} | scale_statistics(scale) | criteria,
        convergence=ended,
    )


def _starting_values(
    compiled: Compiled, family: Family, start: Mapping[str, float] | None
) -> Array:
    """Zero slopes for least squares, and otherwise the linear fit; then the user's values."""
    plan = compiled.matrix.plan
    beta = compiled.first.beta if family.is_linear else fit_penalised(compiled, family)[0].beta
    if start is None:
        return beta
    if not isinstance(start, Mapping):
        raise BattenError('start must be a dict by coefficient, such as {"age": 2.0}.')
    plain = plan.unwhitened(beta)
    positions = dict(zip(plan.names, plan.listed, strict=True))
    for name, value in start.items():
        if positions.get(name, -1) < 0:
            raise unknown(
                "coefficient in start=", name, (n for n, at in positions.items() if at >= 0)
            )
        plain[positions[name]] = number_between(f"start[{name!r}]", value, -np.inf)
    return np.linalg.solve(plan.unwhitened(np.eye(plan.size)), plain)


def _require_overlap(training: Training, fit: Backfit, eta: Array) -> None:
    """Refuse separated outcomes. Smoothers of a given df have no penalty that could hold them."""
    unit = LinearPredictor(
        Posterior(plan=fit.plan, beta=fit.beta, means=0 * fit.beta, inverse=fit.inverse, scale=1.0)
    )
    variance = BackfitPredictor(unit, fit.bends).variance(training.rows.block)[0]
    family = training.family
    count = unfounded(family, eta[None], variance) if fit.converged else len(eta)
    if is_separated(count, fit.plan.terms, training.frame, family, training.rows):
        raise BattenError(
            "Separation: the predictors tell the outcomes apart completely, or nearly, so "
            "backfit() would be certain without cause. Use fewer terms or a lower df, or gam() "
            "with s(x), which holds such a fit by a weak prior."
        )


register(Method(verb=backfit, model=BackfitModel, records=RECORDS, smooths=SMOOTHS))
