"""Where a fit starts: from least squares, from a pilot, or from the fit before it grew."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from batten.arrays import Array
from batten.data.rows import Rows
from batten.engine.likelihood import Working, pass_at_eta, working_pass
from batten.engine.model_matrix import Batch, ModelMatrix
from batten.errors import BattenError
from batten.families import Family
from batten.fitting.criteria.surrogate import Problem
from batten.fitting.irls import Irls
from batten.fitting.iteration import (
    NEAR,
    Iteration,
    LeastSquares,
    Route,
    first_state,
    least_rho,
)
from batten.fitting.pilot import PILOT_ROWS, Pilot
from batten.fitting.sampled import SampledIteration
from batten.fitting.search import Search, first_rho, middling_rho
from batten.frame.frame import OFFSET, RESPONSE

_LEAST_PILOTED = 80_000  # rows, below which a pilot costs about as much as it saves
_ROWS_A_CUBE = 1e-3  # with fewer rows for p^3, the pilot's factorisations cost more than passes
_DEAR_GRAM = 100  # coefficients, past which a pass without X'WX costs much less
_STIFFEST_START = 8.0  # above the middling rho: further on, the criterion is too flat to lead back


def begin(
    irls: Irls, problem: Problem, family: Family, first: Working, earlier: Route | None = None
) -> Route:
    """Start from the `first` pass, least squares on the link scale; a large fit, from a sample.

    An `earlier` fit to the same rows, with other sizes for some bases, gives a nearer start.
    """
    if family.is_linear:
        rho = _carried_rho(earlier, irls, first_rho(irls, problem, family, first.gram))
        return LeastSquares(irls, problem, family, first, rho)
    matrix = irls.matrix
    plan = matrix.plan
    size = min(PILOT_ROWS, irls.rows // 10)
    least = _LEAST_PILOTED * (1 if _is_plain(family) else 4)  # for a start and no more
    is_large = irls.rows > max(
        least, _ROWS_A_CUBE * plan.core_size**3, 2 * matrix.layout.block_rows
    )
    has_pilot = is_large and plan.size < size / 10
    if earlier and _is_plain(family) and not has_pilot:
        with suppress(BattenError):
            return _continued(irls, problem, earlier)
    has_offset = OFFSET in matrix.rows.sample(1).columns
    if family.takes_trials and plan.size > _DEAR_GRAM and not (has_pilot or has_offset):
        with suppress(BattenError):
            return _from_model(irls, problem, family, _from_flat(irls, family, first))
    rho = middling_rho(problem, first.gram)
    factored = problem.penalty(rho).plus(1e-8 * first.gram.diagonal()).inverse_with(first.gram)
    starts = [first.beta + factored[0] @ first.score] if factored else []
    starts.append(first.beta)
    if has_pilot:
        with suppress(BattenError):
            return _piloted(irls, problem, family, starts, Pilot.of(plan, matrix.rows, size))
    return Iteration(irls, problem, family, starts)


def _is_plain(family: Family) -> bool:
    """Whether a working model needs nothing but the quadratic model of the loss."""
    return not (family.can_collapse or family.has_rough_information)


def _from_flat(irls: Irls, family: Family, first: Working) -> Working:
    """The expansion where every row has the mean, whose X'WX is a multiple of the first pass's."""
    block = irls.matrix.rows.sample(1)
    eta = ModelMatrix(irls.matrix.plan, Rows(block)).eta(first.beta)
    information = family.scoring(block[RESPONSE], eta, family.mean(eta), np.ones(1))[1]
    gram = first.gram.scaled(float(information[0, 0, 0]))
    return working_pass(irls.matrix, family, first.beta, "scoring", known_gram=gram)


def _carried_rho(earlier: Route | None, irls: Irls, middling: Array) -> Array:
    """The earlier rho for each term that is the same, and the middling one for the rest."""
    plan = irls.matrix.plan
    if earlier is None or plan.angles:
        return middling
    pairs = zip(plan.terms, earlier.plan.terms, strict=True)
    same = [new.size == old.size for new, old in pairs for sp in new.sp if np.isnan(sp)]
    if not len(same) == len(middling) == len(earlier.start.rho):
        return middling
    return np.where(same, np.minimum(earlier.start.rho, middling + _STIFFEST_START), middling)


def _continued(irls: Irls, problem: Problem, earlier: Route) -> Route:
    """From the working model at the earlier fit's linear predictors."""
    family = earlier.family
    layout = earlier.irls.matrix.layout
    beta = layout.scatter_vector(earlier.beta)
    work = pass_at_eta(irls.matrix, family, lambda b: Batch(b, layout.encode(b)).eta(beta))
    return _from_model(irls, problem, family, work, earlier)


def _from_model(
    irls: Irls, problem: Problem, family: Family, work: Working, earlier: Route | None = None
) -> Route:
    """From the best fit to a working model."""
    rho = _carried_rho(earlier, irls, middling_rho(problem, work.gram))
    search = Search(irls, problem, family, work.gram, least_rho(irls, problem, family, work))
    model = search.cautious(work).working_model(work, rho, NEAR / 3000)
    point = model.point
    beta = irls.by_chords(family, point.beta, work.gram, point.penalty, point.inverse)
    return Iteration(irls, problem, family, [beta], model.rho)


def _piloted(
    irls: Irls, problem: Problem, family: Family, starts: Sequence[Array], pilot: Pilot
) -> Route:
    route = _pilot_fit(irls, problem, family, starts, Rows(pilot.block))
    beta = route.beta
    rho = route.start.rho
    if family.free or family.predictors > 1:
        fit, family = route.finish()
        beta = fit.point.beta
        rho = fit.rho
    if not _is_plain(family):
        return Iteration(irls, problem, family, [beta, *starts], rho)
    return SampledIteration(irls, problem, family, [beta, *starts], rho, pilot)


def _pilot_fit(
    irls: Irls, problem: Problem, family: Family, starts: Sequence[Array], sample: Rows
) -> Route:
    """A fit to a sample. A ridge worth one row holds what the sample leaves undetermined."""
    plan = irls.matrix.plan
    matrix = ModelMatrix(plan, sample, reused=True)
    rough = replace(irls, matrix=matrix, rows=len(sample), rough=True)
    work = first_state(replace(rough, information="scoring"), problem, family, starts).work
    ridge = np.zeros(plan.size)
    for k in range(family.predictors):
        where = plan.of_predictor(k)
        ridge[where] = abs(work.gram.diagonal()[where]).max(initial=0) / len(sample)
    small = replace(problem, rows=len(sample), fixed=problem.fixed.plus(ridge * ~problem.penalised))
    return Iteration(rough, small, family, starts)
