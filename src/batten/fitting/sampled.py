"""A large fit whose steps are taken on its pilot, between passes over all the rows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from batten.arrays import Array
from batten.engine.model_matrix import ModelMatrix
from batten.errors import BattenError
from batten.families import Family
from batten.fitting.criteria.surrogate import Problem
from batten.fitting.irls import Irls, is_valid
from batten.fitting.iteration import (
    Iteration,
    State,
)
from batten.fitting.pilot import Pilot
from batten.fitting.search import Search, Solution

# Lengths are in squared standard errors.
_SAMPLED_STEP = 0.3  # of a step, once the working models on the pilot are near enough
_TRUSTED = 10.0  # of the part of a step that rests on the pilot alone, for it to need no check
_MOST_ANCHORS = 4  # passes over all the rows, between which the pilot leads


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
        self._anchor: tuple[Irls, State] | None = None  # while `start` rests on the sample
        super().__init__(irls, problem, family, starts, rho)

    def _approach(self, scoring: Irls, start: State) -> State:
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

    def _confirmed(self, near: State, start: State) -> State:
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

    def _searched(self, sampled: Irls, state: State) -> State:
        """The true criterion's minimum as the sample sees it, if only the loss depends on rows."""
        family = state.family
        if family.scale_known and not family.free and self.problem.method != "GCV":
            search = Search(sampled, self.problem, family, state.work.gram, self._least)
            with suppress(BattenError):
                fit = search.exact(state.work, state.rho)
                return State(family, fit.surrogate.working.moved(fit.point.beta), fit.rho)
        return state
