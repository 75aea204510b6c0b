"""The route to a fit that is not least squares: working models, then the true criterion.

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
from batten.engine.likelihood import Working, correction_pass
from batten.engine.model_matrix import ModelMatrix
from batten.engine.plan import Plan
from batten.errors import BattenError
from batten.families import Family
from batten.fitting.convergence import Convergence
from batten.fitting.criteria.surrogate import Problem
from batten.fitting.irls import Irls, is_valid
from batten.fitting.pilot import PILOT_ROWS
from batten.fitting.search import Search, Solution, middling_rho
from batten.frame.frame import RESPONSE, WEIGHT

_NEW_GUESS = 0.3  # a change in the guess of theta that is worth starting from
_DAMPING = 0.8  # the share of a move in rho that is kept, again for each further model
NEAR = 3.0  # a step's length in squared standard errors, once a start is good enough
_NEAR_BY_CHORDS = 30.0  # the same, where several steps without X'WX follow it
_SETTLED = 1e-6  # the same, for a final answer
_LOST_IN_ROUNDING = 1e-3  # the same, for a step that the loss is too coarse to judge
_MANY_ROWS = 50_000  # from which a warm start goes to the exact search after a few working models
_UNDAMPED = 30  # working models, after which they are taken to be going round in a cycle
_WILDEST = 5.0  # prior spread, in log odds, of a smooth's typical component
_COLLAPSE = np.log(4)  # how far the likeliest log spread may fall below the restricted estimate


@dataclass(frozen=True)
class State:
    family: Family
    work: Working
    rho: Array


def least_rho(irls: Irls, problem: Problem, family: Family, work: Working) -> Array | None:
    """A bound, as Laplace's approximation rewards a curve that separates outcomes, without end."""
    if not family.takes_levels:
        return None
    precision = irls.scale(family, work) / _WILDEST**2
    return middling_rho(problem, irls.mean_squares) + np.log(precision)


def first_state(
    irls: Irls, problem: Problem, family: Family, starts: Sequence[Array], rho: Array | None = None
) -> State:
    """The first of `starts` that the family allows. Without `rho`, its parameters are guessed."""
    for beta in starts:
        guess = guessed(family, irls.matrix, beta) if rho is None else family
        if is_valid(work := irls.expand(guess, beta)):
            return State(guess, work, middling_rho(problem, work.gram) if rho is None else rho)
    raise BattenError(
        f"No starting values keep the mean in the range that the {family.name} family allows "
        f"with the {family.link} link. Add an intercept, or use another link."
    )


def guessed(family: Family, matrix: ModelMatrix, beta: Array) -> Family:
    """The family with rough values of its free parameters, for rows in memory or a sample."""
    if not family.free:
        return family
    if matrix.rows.streamed or len(matrix.rows) > PILOT_ROWS:
        matrix = ModelMatrix(matrix.plan, Rows(matrix.rows.sample(PILOT_ROWS)))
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
    start: State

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
        self.start = State(family, first, self._solution.rho)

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
        start = first_state(scoring, problem, family, starts, rho)
        self._least = least_rho(irls, problem, start.family, start.work)
        if len(start.rho) or family.free or not family.is_canonical:
            start = self._approach(scoring, start)
        self.start = start
        self.family = start.family
        self.beta = start.work.beta

    def _approach(self, scoring: Irls, start: State) -> State:
        near = _NEAR_BY_CHORDS if scoring.chord_steps > 3 else NEAR
        most = 60 if self.cold or scoring.rows < _MANY_ROWS else 8
        return self._working_models(scoring, start, near, most)[0]

    def _search(self, state: State) -> Search:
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

    def _exact(self, state: State, hold_rho: bool = False) -> Solution:
        work = state.work
        search = self._search(state)
        if (self._by_scoring or hold_rho) and not state.family.is_canonical:
            work = self.irls.expand(state.family, work.beta)
        if hold_rho:
            search.rho_bounds[:] = state.rho[:, None]
        return search.exact(work, state.rho)

    def _working_models(
        self, scoring: Irls, state: State, tolerance: float, most: int
    ) -> tuple[State, Solution]:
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
            search = self._search(State(family, work, rho))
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
        return State(family, work, rho), replace(model, convergence=ended)

    def _collapsed(self, exact: Solution) -> bool:
        """Whether some row's spread has run far below its restricted estimate."""
        if not self.family.can_collapse:
            return False
        matrix = self.irls.matrix
        fall = matrix.layout.scatter_vector(self.beta - exact.point.beta)
        return matrix.batches.reduce(lambda batch: batch.x.times(fall)[1].max(), max) > _COLLAPSE

    def _uncorrected(self, state: State, model: Solution) -> Solution:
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
