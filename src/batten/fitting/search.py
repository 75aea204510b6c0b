"""The search for smoothing and family parameters: passes, and small matrices between."""

from dataclasses import dataclass, replace

import numpy as np

from batten.arrays import Array
from batten.engine.likelihood import Working, plain_sensitivity, sensitivity_pass, working_pass
from batten.engine.matrices import Arrow
from batten.errors import BattenError
from batten.families import Family
from batten.fitting.convergence import DIRECT, Convergence
from batten.fitting.criteria.marginal import Marginal
from batten.fitting.criteria.prediction import Prediction
from batten.fitting.criteria.surrogate import Point, Problem, Surrogate
from batten.fitting.irls import Irls, is_valid
from batten.fitting.newton import held_at_bounds, minimise, other_basins
from batten.fitting.trust_region import TrustRegion

_TRUST = 1.5  # the farthest that a family parameter moves between passes
_CAUTIOUS_SD = 1.5  # of a random effect, in log odds or the like
_MANY_LEVELS = 2000  # random coefficients, for which each step is dear
_SLIGHT_GAIN = 1e-6  # for such a step: it would move rho by a thousandth of its standard error
_LOOSE = 3.0  # in rho, below the middling start: an edf of 0.95 for each level
_PLAIN_STEPS = 3  # enough for most fits, and taken on the surrogates as they are
_FLAT = 2e-3  # a slope of the criterion that is not worth following
_MOST_STEPS = 200
_BEYOND_BITING = np.array([-23, 16])  # in rho, past which a penalty is nothing, or everything
_CANCELLATION = 1e5  # the loss of digits at which least squares is refined by another pass
_ACCEPTED = 0.1  # of the predicted fall in the criterion, for a step to be kept
_OTHER_VALLEY = 0.5  # the least distance in x at which a minimum is another one
_LOWER = 1e-4  # a gain in the criterion that is worth changing valley for
_ROUGH_DESCENT = 1e-2  # a gain at which a descent has shown whether its valley can be the lower
_FEW_PENALTIES = 10  # with more, changes of valley are taken to add up, and each is tried once
_SLIGHT_DOUBT = 0.25  # with many penalties, less is not worth the passes that visit each valley
_NEIGHBOURS = 6  # the coefficients that one smooth's change disturbs, as a multiple of its own


@dataclass(frozen=True)
class Solution:
    """A point, and the expansion of the criterion in which it was found."""

    surrogate: Surrogate
    point: Point
    convergence: Convergence

    @property
    def converged(self) -> bool:
        return self.convergence.converged

    def failed(self, reason: str) -> "Solution":
        return replace(self, convergence=self.convergence.failed(reason))

    @property
    def rho(self) -> Array:
        return self.point.x[: self.surrogate.m]

    @property
    def theta(self) -> Array:
        return self.point.x[self.surrogate.m :][: self.surrogate.t]


def middling_rho(problem: Problem, gram: Arrow) -> Array:
    """Log smoothing parameters at which penalty and data weigh about the same."""
    return np.array([ratios.mean() for ratios in problem.free.log_ratios(gram)])


def first_rho(irls: Irls, problem: Problem, family: Family, gram: Arrow) -> Array:
    """The middling rho; but if the noise is unknown, with random effects hardly shrunk.

    From a tighter start, strong effects pass for noise, which then hides them for good.
    """
    rho = middling_rho(problem, gram)
    random = irls.matrix.plan.random
    if not len(random) or (family.scale_known and not family.free):
        return rho
    logs = problem.free.log_count
    rho[:logs] -= _LOOSE * problem.free.supports[:logs, random].any(axis=1)
    rho[logs:] = np.arcsinh(np.sinh(rho[logs:]) * np.exp(_LOOSE / 2))
    return rho


class Search:
    """Optimises `problem` for one model matrix. Bounds on rho are set from `gram` and `least`."""

    def __init__(
        self, irls: Irls, problem: Problem, family: Family, gram: Arrow, least: Array | None = None
    ) -> None:
        self.irls = irls
        self.problem = problem
        self.family = family
        self.matrix = irls.matrix
        self.criterion = Prediction if problem.method == "GCV" else Marginal
        self.has_scale = not problem.scale_known and problem.method != "GCV"
        self._scale_matters = problem.method in ("REML", "ML") and not family.plain_scale
        ends = [(ratios.min(), ratios.max()) for ratios in problem.free.log_ratios(gram)]
        self.biting = np.reshape(ends, (-1, 2))  # from a penalty's first effect to its last
        self.rho_bounds = self.biting + _BEYOND_BITING
        if least is not None:
            logs = self.rho_bounds[: problem.free.log_count]
            logs[:, 0] = np.clip(least[: len(logs)], *logs.T)

    def cautious(self, work: Working) -> "Search":
        """The same search, with the random effects kept to a size that a working model can judge.

        Where each level has little information, as with rare events, a working model would take
        a few wild residuals for a huge variance, and its next step would be wilder still.
        """
        plan = self.matrix.plan
        random = plan.random
        if len(random) and not self.family.inverse_link.has_units:
            mean_squares = np.zeros(plan.size)
            mean_squares[random] = self.irls.mean_squares.diagonal()[random]
            variance = _CAUTIOUS_SD**2 / self.irls.scale(self.family, work)
            bounds = self.problem.free.bounds_within(variance, mean_squares)
            self.rho_bounds = np.clip(bounds, self.rho_bounds[:, :1], self.rho_bounds[:, 1:])
        return self

    def _box(self, surrogate: Surrogate) -> tuple[Array, Array]:
        family = self.family
        centre = surrogate.centre
        bounds = [
            np.clip([value - _TRUST, value + _TRUST], *family.theta_bounds[j])
            for j, value in zip(family.free[: surrogate.t], centre, strict=False)
        ]
        if self.has_scale:
            reach = _TRUST if surrogate.sensitivity.constant.hessian.any() else np.inf
            bounds.append(centre[-1] + np.array([-reach, reach]))
        low, high = np.vstack([self.rho_bounds, *bounds]).T
        return low, high

    def _ended(self, surrogate: Surrogate, point: Point, steps: int) -> Solution:
        """The solution, with the largest slope of the criterion that no bound holds back."""
        gradient = surrogate.derivatives(point)[0] if len(point.x) else np.empty(0)
        moving = ~held_at_bounds(point.x, gradient, *self._box(surrogate))
        slope = float(abs(gradient[moving]).max(initial=0))
        return Solution(
            surrogate,
            point,
            Convergence(
                converged=True,
                reason="the criterion is at a minimum",
                iterations=steps,
                gradient=slope,
            ),
        )

    def _descend(self, surrogate: Surrogate, x: Array, tolerance: float = 1e-10) -> Point:
        """Minimise the surrogate from x, or from smoother fits if it is not defined there."""
        low, high = self._box(surrogate)
        if len(surrogate.working.gram.border) > _MANY_LEVELS:
            tolerance = max(tolerance, _SLIGHT_GAIN)
        for _ in range(15):
            point = surrogate.at(np.clip(x, low, high))
            if point is not None and np.isfinite(point.value):
                return minimise(surrogate, point, low, high, tolerance)
            x = x + 3.0 * (np.arange(len(x)) < surrogate.m)
        raise BattenError(
            f"{self.problem.rows:,} rows are too few for this model with method = "
            f"{self.problem.method!r} and gamma = {self.problem.gamma:g}."
        )

    def working_model(self, work: Working, rho: Array, tolerance: float = 1e-10) -> Solution:
        """The optimum if the weights and the family stayed as they are."""
        flat = plain_sensitivity(self.problem.rows, len(work.beta))
        surrogate = self.criterion(self.problem, work, flat, np.zeros(1))
        start = np.append(rho, np.zeros(int(self.has_scale)))
        return Solution(surrogate, self._descend(surrogate, start, tolerance), DIRECT)

    def least_squares(self, work: Working, rho: Array) -> Solution:
        """One pass is enough, unless cancellation calls for another from the residuals."""
        for attempt in range(4):
            solution = self._best_basin(self.working_model(work, rho), visiting=False)
            point = solution.point
            rho = solution.rho
            inflation = point.inverse.diagonal() * (work.gram.diagonal() + point.penalty.diagonal())
            exact = work.loss <= self.problem.floor
            loss_is_accurate = point.loss > work.loss / _CANCELLATION
            beta_is_accurate = attempt or inflation.max(initial=0) < _CANCELLATION
            if exact or (loss_is_accurate and beta_is_accurate):
                break
            work = working_pass(self.matrix, self.family, point.beta, known_gram=work.gram)
        if not len(rho):
            return solution
        return self._ended(solution.surrogate, point, attempt + 1)

    def exact(self, work: Working, rho: Array) -> Solution:
        """The minimum of the true criterion, from a fit that is near it."""
        theta = np.array(self.family.theta)[list(self.family.free)]
        log_scale = [np.log(self.irls.scale(self.family, work))] if self.has_scale else []
        x = np.concatenate([rho, theta, log_scale])
        current = self._expand(x, work)
        if self.irls.rough or self.irls.remainder:
            return self._refine(current)
        if len(rho) <= _FEW_PENALTIES or self._doubt(np.eye(len(x), dtype=bool)) > _SLIGHT_DOUBT:
            return self._best_basin(self._refine(current), visiting=True)
        nearest = replace(current, point=self._descend(current.surrogate, x))
        if (best := self._best_basin(nearest, visiting=False)) is not nearest:
            current = self._visit(current, best.point.x) or current
        return self._refine(current)

    def _expand(self, x: Array, work: Working) -> Solution:
        """Converge the coefficients at x, and expand the true criterion there."""
        m = len(self.problem.free)
        problem = self.problem
        theta = x[m : m + len(self.family.free)]
        family = self.family.with_free(theta)
        work, converged = self.irls.converge(family, work, problem.penalty(x[:m]))
        centre = np.append(theta, x[-1] if self.has_scale else 0.0)
        flat = plain_sensitivity(problem.rows, len(work.beta))
        expected = None
        if m and problem.method == "GCV" and not family.is_canonical:
            expected = self.irls.sums(family, work.beta, "expected").gram
        surrogate = self.criterion(problem, work, flat, np.zeros(1), expected)
        point = surrogate.at(np.delete(x, np.s_[m : m + len(theta)]))
        if point is not None and (m or len(theta) or self._scale_matters):
            trace_of = surrogate.trace_matrix(point)
            sensitivity = sensitivity_pass(
                self.matrix, family, work.beta, centre[-1], trace_of, expected is not None
            )
            surrogate = self.criterion(problem, work, sensitivity, centre, expected)
            point = surrogate.at(x)
        if point is None:
            raise BattenError(
                f"The {family.name} family with the {family.link} link has no stable fit to these "
                "data. Try another link, or fewer terms."
            )
        reason = "the coefficients " + ("settled" if converged else "did not settle")
        return Solution(surrogate, point, Convergence(converged, reason))

    def _visit(self, origin: Solution, x: Array) -> Solution | None:
        """The true criterion at x, starting from what the surrogate at `origin` predicts."""
        guess = origin.surrogate.at(x)
        before = origin.surrogate.working
        if guess is None:
            return None
        family = self.family.with_free(replace(origin, point=guess).theta)
        beta = self.irls.by_chords(family, guess.beta, before.gram, guess.penalty, guess.inverse)
        work = self.irls.sums(family, beta)
        if not is_valid(work) or work.loss > guess.loss + abs(before.loss):
            work = self.irls.sums(family, before.beta)
        try:
            return self._expand(guess.x, work)
        except BattenError:
            return None

    def _refine(self, current: Solution) -> Solution:
        """Step to each surrogate's optimum within a trust region, until none is lower."""
        region = TrustRegion(current.surrogate, len(current.point.x))
        for step in range(1, _MOST_STEPS + 1):
            surrogate = current.surrogate
            point = current.point
            target = region.optimum(surrogate, point, *self._box(surrogate))
            gain = point.value - target.value
            length = region.length(target.x - point.x)
            noise = 1e-13 * abs(point.value) + 1e-8
            tolerance = 10 * noise + self.irls.tolerance(self.family, surrogate.working)
            if gain < tolerance:
                ended = self._ended(surrogate, target, step)
                slope = ended.convergence.gradient
                if not current.converged:
                    return ended.failed(current.convergence.reason)
                hemmed_in = region.radius < 1 and length > 0.9 * region.radius
                if hemmed_in and slope > _FLAT + np.sqrt(tolerance):
                    return ended.failed("no step lowered the criterion")
                return ended

            trial = self._visit(current, target.x)
            agreement = 0.0
            if trial and (trial.converged or not current.converged):
                agreement = (point.value - trial.point.value + noise) / gain
                if step > _PLAIN_STEPS or self.matrix.plan.grouped:
                    gradient = trial.surrogate.derivatives(trial.point)[0]
                    region.learn(surrogate, point.x, target, gradient)
                if agreement > _ACCEPTED:
                    current = trial
            region.resize(length, agreement)
        return self._ended(current.surrogate, current.point, step).failed("too many steps")

    def _best_basin(self, best: Solution, visiting: bool) -> Solution:
        """Try the other valleys that are in sight, until none is lower.

        Without `visiting` them by passes, the surrogate is taken at its word.
        """
        if not best.converged:
            return best
        many = len(self.problem.free) > _FEW_PENALTIES
        tried = set()
        for _ in range(2 * len(self.problem.free)):
            origin = best
            low, high = self._box(origin.surrogate)
            for start in other_basins(origin.surrogate, origin.point, low, high, self.biting):
                changed = start != origin.point.x
                valley = changed.tobytes(), bool((start > origin.point.x).any())
                if not (many and valley in tried):
                    base = best if many else origin
                    best = self._rival(base, np.where(changed, start, base.point.x), best, visiting)
                tried.add(valley)
            if best is origin:
                break
        return best

    def _rival(self, origin: Solution, start: Array, best: Solution, visiting: bool) -> Solution:
        """The minimum below `start`, if it is lower than the `best`."""
        surrogate = origin.surrogate
        point = self._descend(surrogate, start, _ROUGH_DESCENT)
        doubt = self._doubt((start != origin.point.x)[None]) if visiting else 0.0
        if point.value > best.point.value + doubt + 10 * _ROUGH_DESCENT:
            return best
        point = minimise(surrogate, point, *self._box(surrogate))
        rival = replace(origin, point=point)
        if visiting:
            moved = abs(point.x - origin.point.x).max() > _OTHER_VALLEY
            may_be_lower = moved and point.value < best.point.value + doubt
            if not (may_be_lower and (visited := self._visit(origin, point.x))):
                return best
            rival = self._refine(visited)
        return rival if rival.point.value < best.point.value - _LOWER and rival.converged else best

    def _doubt(self, changes: Array) -> float:
        """How wrong a surrogate may be about a distant valley.

        It is more as rows are fewer, for the coefficients that are disturbed. Each row of `changes`
        marks the x that lead to one valley, and the worst counts.
        """
        supports = self.problem.free.supports
        own = max(supports[changed[: len(supports)]].any(axis=0).sum() for changed in changes)
        disturbed = min(len(self.problem.penalised), _NEIGHBOURS * own)
        return min(2.0, 40 * disturbed / self.problem.rows)
