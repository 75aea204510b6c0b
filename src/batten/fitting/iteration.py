"""The route to a fit that is not least squares: a start, working models, then the true criterion.

Choosing smoothness anew for each working model is Gu's (1992) performance iteration. With expected
information it is cheap and sure-footed, so it leads the exact search to its valley. It also stands
in for that search where Laplace's approximation breaks down.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from batten.arrays import Array
from batten.data.rows import Rows
from batten.engine.likelihood import Working, correction_pass, pass_at_eta, working_pass
from batten.engine.model_matrix import Batch, ModelMatrix
from batten.engine.plan import Plan
from batten.errors import BattenError
from batten.families import Family
from batten.fitting.convergence import Convergence
from batten.fitting.criteria.surrogate import Problem
from batten.fitting.irls import Irls, is_valid
from batten.fitting.pilot import Pilot
from batten.fitting.search import Search, Solution, middling_rho
from batten.frame.frame import OFFSET, RESPONSE, WEIGHT

_PILOT_ROWS = 20_000  # enough to start a large fit within a few steps of its end
_ROWS_A_CUBE = 1e-3  # with fewer rows for p^3, the pilot's factorisations cost more than passes
_DEAR_GRAM = 100  # coefficients, past which a pass without X'WX costs much less
_NEW_GUESS = 0.3  # a change in the guess of theta that is worth starting from
_DAMPING = 0.8  # the share of a move in rho that is kept, again for each further model
_NEAR = 3.0  # a step's length in squared standard errors, once a start is good enough
_NEAR_BY_CHORDS = 30.0  # the same, where several steps without X'WX follow it
_SAMPLED_STEP = 0.3  # the same, where a pass costs little
_TRUSTED = 10.0  # the same, for the part of a step that rests on a sample alone
_MOST_ANCHORS = 4  # passes over all the rows, between which a sample leads
_SETTLED = 1e-6  # the same, for a final answer
_LOST_IN_ROUNDING = 1e-3  # the same, for a step that the loss is too coarse to judge
_UNDAMPED = 30  # working models, after which they are taken to be going round in a cycle
_WILDEST = 5.0  # prior spread, in log odds, of a smooth's typical component
_COLLAPSE = np.log(4)  # how far the likeliest log spread may fall below the restricted estimate


@dataclass(frozen=True)
class _State:
    family: Family
    work: Working
    rho: Array


def begin(
    irls: Irls, problem: Problem, family: Family, first: Working, earlier: "Route | None" = None
) -> "Route":
    """Start from the `first` pass, least squares on the link scale; a large fit, from a sample.

    An `earlier` fit to the same rows, with other sizes for some bases, gives a nearer start.
    """
    rho = middling_rho(problem, first.gram)
    if family.is_linear:
        return LeastSquares(irls, problem, family, first, _carried_rho(earlier, irls, rho))
    matrix = irls.matrix
    plan = matrix.plan
    size = min(_PILOT_ROWS, irls.rows // 10)
    is_large = irls.rows > max(2.5 * _PILOT_ROWS, _ROWS_A_CUBE * plan.core_size**3)
    has_pilot = is_large and plan.size < size / 10
    if earlier and _is_plain(family) and not has_pilot:
        with suppress(BattenError):
            return _continued(irls, problem, earlier)
    if (
        not has_pilot
        and family.takes_trials
        and plan.size > _DEAR_GRAM
        and OFFSET not in matrix.rows.sample(1).columns
    ):
        with suppress(BattenError):
            return _from_model(irls, problem, family, _from_flat(irls, family, first))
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


def _carried_rho(earlier: "Route | None", irls: Irls, middling: Array) -> Array:
    """The earlier rho for each term that is the same, and the middling one for the rest."""
    plan = irls.matrix.plan
    if earlier is None or plan.angles:
        return middling
    pairs = zip(plan.terms, earlier.plan.terms, strict=True)
    same = [new.size == old.size for new, old in pairs for sp in new.sp if np.isnan(sp)]
    if not len(same) == len(middling) == len(earlier.start.rho):
        return middling
    return np.where(same, earlier.start.rho, middling)


def _continued(irls: Irls, problem: Problem, earlier: "Route") -> "Route":
    """From the working model at the earlier fit's linear predictors."""
    family = earlier.family
    layout = earlier.irls.matrix.layout
    beta = layout.scatter_vector(earlier.beta)
    work = pass_at_eta(irls.matrix, family, lambda b: Batch(b, layout.encode(b)).eta(beta))
    return _from_model(irls, problem, family, work, earlier)


def _from_model(
    irls: Irls, problem: Problem, family: Family, work: Working, earlier: "Route | None" = None
) -> "Route":
    """From the best fit to a working model."""
    rho = _carried_rho(earlier, irls, middling_rho(problem, work.gram))
    search = Search(irls, problem, family, work.gram, _least_rho(irls, problem, family, work))
    model = search.cautious(work).working_model(work, rho, _NEAR / 3000)
    point = model.point
    beta = irls.by_chords(family, point.beta, work.gram, point.penalty, point.inverse)
    return Iteration(irls, problem, family, [beta], model.rho)


def _least_rho(irls: Irls, problem: Problem, family: Family, work: Working) -> Array | None:
    """A bound, as Laplace's approximation rewards a curve that separates outcomes, without end."""
    if not family.takes_levels:
        return None
    precision = irls.scale(family, work) / _WILDEST**2
    return middling_rho(problem, irls.mean_squares) + np.log(precision)


def _piloted(
    irls: Irls, problem: Problem, family: Family, starts: Sequence[Array], pilot: Pilot
) -> "Route":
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
) -> "Route":
    """A fit to a sample. A ridge worth one row holds what the sample leaves undetermined."""
    plan = irls.matrix.plan
    matrix = ModelMatrix(plan, sample, reused=True)
    rough = replace(irls, matrix=matrix, rows=len(sample), rough=True)
    work = _first_state(replace(rough, information="scoring"), problem, family, starts).work
    ridge = np.zeros(plan.size)
    for k in range(family.predictors):
        where = plan.of_predictor(k)
        ridge[where] = abs(work.gram.diagonal()[where]).max(initial=0) / len(sample)
    small = replace(problem, rows=len(sample), fixed=problem.fixed.plus(ridge * ~problem.penalised))
    return Iteration(rough, small, family, starts)


def _first_state(
    irls: Irls, problem: Problem, family: Family, starts: Sequence[Array], rho: Array | None = None
) -> _State:
    """The first of `starts` that the family allows. Without `rho`, its parameters are guessed."""
    for beta in starts:
        guess = guessed(family, irls.matrix, beta) if rho is None else family
        if is_valid(work := irls.expand(guess, beta)):
            return _State(guess, work, middling_rho(problem, work.gram) if rho is None else rho)
    raise BattenError(
        f"No starting values keep the mean in the range that the {family.name} family allows "
        f"with the {family.link} link. Add an intercept, or use another link."
    )


def guessed(family: Family, matrix: ModelMatrix, beta: Array) -> Family:
    """The family with rough values of its free parameters, for rows in memory or a sample."""
    if not family.free:
        return family
    if matrix.rows.streamed or len(matrix.rows) > _PILOT_ROWS:
        matrix = ModelMatrix(matrix.plan, Rows(matrix.rows.sample(_PILOT_ROWS)))
    block = matrix.rows.block
    mu = family.mean(matrix.eta(beta))
    theta = np.nan_to_num(family.first_theta(block[RESPONSE], mu, block[WEIGHT]))
    bounded = [np.clip(theta[j], *family.theta_bounds[j]) for j in family.free]
    return family.with_free(np.array(bounded))


def _damped(model: Solution, before: Array, share: float) -> Solution:
    """The working model's fit with rho moved only this share of the way from where it was."""
    x = model.point.x.copy()
    x[: len(before)] = before + share * (model.rho - before)
    return replace(model, point=model.surrogate.at(x) or model.point)


class Route:
    """A fit that has come near its optimum: `beta` for `family`, with about the right `edf`."""

    irls: Irls
    problem: Problem
    family: Family
    beta: Array
    start: _State

    @property
    def plan(self) -> Plan:
        return self.irls.matrix.plan

    @cached_property
    def edf(self) -> Array:
        penalty = self.problem.penalty(self.start.rho)
        return 1 - penalty.times_diagonal(self.irls.inverse(self.start.work, penalty))

    @property
    def informative_rows(self) -> float:
        return self.irls.informative_rows(self.family, self.start.work)

    def finish(self, by_working_models: bool = False) -> tuple[Solution, Family]:
        """The optimum or the working models' fixed point, and the family's parameters there."""
        raise NotImplementedError


class LeastSquares(Route):
    def __init__(
        self, irls: Irls, problem: Problem, family: Family, first: Working, rho: Array
    ) -> None:
        self.irls = irls
        self.problem = problem
        self.family = family
        self._solution = Search(irls, problem, family, first.gram).least_squares(first, rho)
        self.beta = self._solution.point.beta
        self.start = _State(family, first, self._solution.rho)

    def finish(self, by_working_models: bool = False) -> tuple[Solution, Family]:
        return self._solution, self.family


class Iteration(Route):
    """With no `rho` it starts cold: far from the optimum, and guessing the family's parameters."""

    def __init__(
        self,
        irls: Irls,
        problem: Problem,
        family: Family,
        starts: Sequence[Array],
        rho: Array | None = None,
    ) -> None:
        self.irls = irls
        self.problem = problem
        self.cold = rho is None
        self._by_scoring = self.cold or family.can_collapse
        scoring = replace(irls, information="scoring") if self._by_scoring else irls
        start = _first_state(scoring, problem, family, starts, rho)
        self._least = _least_rho(irls, problem, start.family, start.work)
        if len(start.rho) or family.free or not family.is_canonical:
            start = self._approach(scoring, start)
        self.start = start
        self.family = start.family
        self.beta = start.work.beta

    def _approach(self, scoring: Irls, start: _State) -> _State:
        near = _NEAR_BY_CHORDS if scoring.chord_steps > 3 else _NEAR
        return self._working_models(scoring, start, near, 60 if self.cold else 8)[0]

    def _search(self, state: _State) -> Search:
        return Search(self.irls, self.problem, state.family, state.work.gram, self._least)

    def finish(self, by_working_models: bool = False) -> tuple[Solution, Family]:
        solution = self._fixed_point() if by_working_models else None
        if solution is None:
            try:
                solution = self._exact(self.start)
            except BattenError:
                if (solution := self._fixed_point()) is None:
                    raise
            else:
                if not solution.converged or self._collapsed(solution):
                    solution = self._fixed_point() or solution
        return solution, self.family.with_free(solution.theta)

    def _exact(self, state: _State, hold_rho: bool = False) -> Solution:
        work = state.work
        search = self._search(state)
        if (self._by_scoring or hold_rho) and not state.family.is_canonical:
            work = self.irls.expand(state.family, work.beta)
        if hold_rho:
            search.rho_bounds[:] = state.rho[:, None]
        return search.exact(work, state.rho)

    def _working_models(
        self, scoring: Irls, state: _State, tolerance: float, most: int
    ) -> tuple[_State, Solution]:
        """Iterate until a step is shorter than `tolerance`. Also gives the last working model."""
        family = state.family
        work = state.work
        rho = state.rho
        count = 0
        before = np.inf
        while count < most:
            count += 1
            work = scoring.newton_step(family, work, self.problem.penalty(rho))[0]
            irls = scoring
            if family.can_collapse:
                inverse = irls.inverse(work, self.problem.penalty(rho))
                correction = correction_pass(irls.matrix, family, work.beta, inverse)
                irls = replace(irls, correction=correction)
            target = irls.corrected(work)
            search = self._search(_State(family, work, rho))
            if tolerance > _SETTLED:
                search = search.cautious(work)
            model = search.working_model(target, rho, tolerance / 3000)
            if count > _UNDAMPED:
                model = _damped(model, rho, _DAMPING ** (count - _UNDAMPED))
            step = model.point.beta - work.beta
            rho = model.rho
            length = step @ (work.gram @ step) / irls.scale(family, work)
            point = model.point
            beta = irls.by_chords(family, point.beta, work.gram, point.penalty, point.inverse)
            if moved := irls.advance(family, target, beta - work.beta, point.penalty):
                work = irls.corrected(moved, -1)
            stuck = not moved or length >= before
            settled = length < tolerance or (stuck and length < _LOST_IN_ROUNDING)
            before = length
            if family.has_rough_information and tolerance == _SETTLED and not settled:
                # Scoring would crawl, so Newton's method finds the fit at this smoothness.
                near = self.irls.expand(family, work.beta)
                best = self.irls.converge(family, near, model.point.penalty)[0]
                work = irls.expand(family, best.beta)

            guess = guessed(family, irls.matrix, work.beta) if self.cold else family
            change = abs(np.subtract(guess.theta, family.theta)).max(initial=0)
            if change > _NEW_GUESS and is_valid(anew := scoring.expand(guess, work.beta)):
                rho = rho + middling_rho(self.problem, anew.gram)
                rho -= middling_rho(self.problem, work.gram)
                family = guess
                work = anew
            elif settled or not moved:
                break
        reason = "the working models " + ("settled" if settled else "did not settle")
        ended = Convergence(bool(settled), reason, count)
        return _State(family, work, rho), replace(model, convergence=ended)

    def _collapsed(self, exact: Solution) -> bool:
        """Whether some row's spread has run far below its restricted estimate."""
        if not self.family.can_collapse:
            return False
        matrix = self.irls.matrix
        fall = matrix.layout.scatter_vector(self.beta - exact.point.beta)
        return matrix.batches.reduce(lambda batch: batch.x.times(fall)[1].max(), max) > _COLLAPSE

    def _uncorrected(self, state: _State, model: Solution) -> Solution:
        """The working model, with the true loss in place of the corrected one in its score."""
        point = model.point
        rise = (state.work.loss - point.loss) / (2 * self.problem.gamma)
        return replace(model, point=replace(point, value=point.value + rise))

    def _fixed_point(self) -> Solution | None:
        """The smoothness at which the working models settle, and the fit for that, if they do."""
        scoring = replace(self.irls, information="scoring")
        with suppress(BattenError):
            state, model = self._working_models(scoring, self.start, _SETTLED, 200)
            if self.family.can_collapse:
                return self._uncorrected(state, model) if model.converged else None
            if model.converged and (fit := self._exact(state, hold_rho=True)).converged:
                return replace(fit, convergence=model.convergence)
        return None


class SampledIteration(Iteration):
    """Between passes over all the rows, it takes its steps on the pilot (`Irls.through`).

    The search still ends on all the rows, so the pilot changes only how soon it does.
    """

    def __init__(
        self,
        irls: Irls,
        problem: Problem,
        family: Family,
        starts: Sequence[Array],
        rho: Array,
        pilot: Pilot,
    ) -> None:
        plan = irls.matrix.plan
        layout = irls.matrix.layout if plan.grouped else None  # for the same pairs of levels
        self._sample = ModelMatrix(plan, pilot.weighted, reused=True, layout=layout)
        self._anchor: tuple[Irls, _State] | None = None  # while `start` rests on the sample
        super().__init__(irls, problem, family, starts, rho)

    def _approach(self, scoring: Irls, start: _State) -> _State:
        with suppress(BattenError):
            for _ in range(_MOST_ANCHORS):
                sampled = scoring.through(self._sample, start.family, start.work)
                near = self._working_models(sampled, start, _SAMPLED_STEP, 12)[0]
                departure = near.work.score - start.work.moved(near.work.beta).score
                inverse = scoring.inverse(near.work, self.problem.penalty(near.rho))
                length = departure @ (inverse @ departure) / scoring.scale(near.family, near.work)
                if length < _TRUSTED:
                    self._anchor = sampled, start
                    return near
                if (better := self._confirmed(near, start)) is start:
                    break
                start = better
        return super()._approach(scoring, start)

    def _confirmed(self, near: _State, start: _State) -> _State:
        """`near` by a pass over all the rows, or `start` if that shows it to be the better."""
        work = self.irls.expand(near.family, near.work.beta)
        penalty = self.problem.penalty(near.rho)
        after, before = (w.loss + penalty.quadratic(w.beta) for w in (work, start.work))
        return replace(near, work=work) if is_valid(work) and after <= before else start

    def finish(self, by_working_models: bool = False) -> tuple[Solution, Family]:
        if self._anchor:
            sampled, anchor = self._anchor
            self._anchor = None
            self.start = self._confirmed(self._searched(sampled, self.start), anchor)
        return super().finish(by_working_models)

    def _searched(self, sampled: Irls, state: _State) -> _State:
        """The true criterion's minimum as the sample sees it, if only the loss depends on rows."""
        family = state.family
        if family.scale_known and not family.free and self.problem.method != "GCV":
            search = Search(sampled, self.problem, family, state.work.gram, self._least)
            with suppress(BattenError):
                fit = search.exact(state.work, state.rho)
                return _State(family, fit.surrogate.working.moved(fit.point.beta), fit.rho)
        return state
