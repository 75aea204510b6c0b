"""Penalised iteratively reweighted least squares: Newton's method on the coefficients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from batten.arrays import Array
from batten.engine.likelihood import Information, Working, working_pass
from batten.engine.matrices import Arrow, Symmetric
from batten.engine.model_matrix import ModelMatrix
from batten.engine.penalties import PenaltyMatrix
from batten.errors import BattenError
from batten.families import Family

Trial = TypeVar("Trial")

_LOST_IN_ROUNDING = 1e-4  # a gain that is no failure, if steps cannot realise it
_MOST_STEPS = 150
_SHORTENINGS = (0.5,) * 3 + (0.2,) * 22  # of one step: three halvings, then fifths
_DRIFT = 1e-6  # a step's mean square in eta, above which separated rows are still on the move
_TOLERANCES = 1e-9, 1e-2  # the least and the most
_TOLERANCE_RATE = 2e-11  # times (rows per coefficient)^2
_DEAR_PASS = 1e10  # rows * p^2
_DEAR_TOLERANCE = 2e-3  # for such a pass: the last step is then a twentieth of a standard error
_SAMPLED_TOLERANCE = 1e-5  # the most where a pass is over a sample, and so costs little
_MOST_CHORDS = 8
_SLOW = 0.3  # a gain as a share of the last, at which X'WX is too stale to go on with
_RIDGE = 1e-10  # as a share of the information: above rounding, and below any effect on a fit


@dataclass(frozen=True)
class Irls:
    """`mean_squares` is X'WX / sum(w) for the prior weights, and `floor` a negligible loss.

    Steps use this kind of `information`. A `correction` is added to the score. If `matrix` has
    only some of the `rows`, the `remainder` is a quadratic model of the loss that it leaves out.
    """

    matrix: ModelMatrix
    mean_squares: Arrow
    floor: float
    rows: int
    rough: bool = False  # whether this fit is only a start for another
    information: Information = "observed"
    correction: Array | None = None
    remainder: Working | None = None

    def sums(self, family: Family, beta: Array, information: Information = "observed") -> Working:
        """One pass, with no correction."""
        work = working_pass(self.matrix, family, beta, information)
        return work.plus(self.remainder.moved(beta)) if self.remainder else work

    def through(self, sample: ModelMatrix, family: Family, work: Working) -> "Irls":
        """With passes over a weighted sample, which only say how the loss departs from `work`.

        The expansion at `work.beta` stays exact, and errors are of the third order in a step.
        """
        own = working_pass(sample, family, work.beta, self.information)
        return replace(self, matrix=sample, remainder=work.plus(own, -1))

    def expand(self, family: Family, beta: Array) -> Working:
        """The quadratic model of the loss at beta."""
        return self.corrected(self.sums(family, beta, self.information))

    def corrected(self, work: Working, sign: int = 1) -> Working:
        """With the correction put in, or for a `sign` of -1 taken out."""
        if self.correction is None:
            return work
        loss = work.loss - 2 * sign * float(self.correction @ work.beta)
        return replace(work, loss=loss, score=work.score + sign * self.correction)

    def tolerance(self, family: Family, work: Working) -> float:
        """A gain in log-likelihood that is not worth another pass.

        The last step is always taken, on the quadratic model, and that model's error falls with
        the information per coefficient. A dear pass must promise more.
        """
        if self.rough:
            return 1.0
        rows_each = self.informative_rows(family, work) / max(len(work.beta), 20)
        tolerance = float(np.clip(_TOLERANCE_RATE * rows_each**2, *_TOLERANCES))
        dearness = min(self.rows * len(work.gram.core) ** 2 / _DEAR_PASS, 1.0)
        tolerance = max(tolerance, _DEAR_TOLERANCE * dearness**2)
        return min(tolerance, _SAMPLED_TOLERANCE) if self.remainder else tolerance

    def informative_rows(self, family: Family, work: Working) -> float:
        """Fewer than the rows where most responses are fitted at a boundary."""
        return min(self.rows, work.loss) if family.boundaries and family.scale_known else self.rows

    def scale(self, family: Family, work: Working) -> float:
        """A rough dispersion."""
        return 1.0 if family.scale_known else (abs(work.loss) + self.floor) / self.rows

    def converge(
        self, family: Family, work: Working, penalty: PenaltyMatrix
    ) -> tuple[Working, bool]:
        """Iterate from `work`; also say whether it converged."""
        for _ in range(_MOST_STEPS):
            work, step = self.newton_step(family, work, penalty)
            gain = step @ (work.score - penalty @ work.beta) / self.scale(family, work)
            moves = step @ (self.mean_squares @ step)
            drifting = family.boundary_shift and moves > _DRIFT and not self.rough
            if gain < self.tolerance(family, work) and not drifting:
                return work, True
            if (better := self.advance(family, work, step, penalty)) is None:
                break
            work = better
        return work, gain < _LOST_IN_ROUNDING

    @property
    def chord_steps(self) -> int:
        """How many steps without X'WX are worth taking before a pass with it."""
        steps = self.matrix.passes_a_gram
        is_plain = self.correction is None and self.remainder is None
        return min(steps, _MOST_CHORDS) if is_plain and steps > 1 else 0

    def by_chords(
        self, family: Family, beta: Array, gram: Arrow, penalty: PenaltyMatrix, inverse: Symmetric
    ) -> Array:
        """Coefficients nearer the fit, by Newton's steps with an earlier `gram` and its `inverse`.

        They go on while each gains much less than the last, and one that loses is taken back.
        """
        best = beta
        least = last_gain = np.inf
        for _ in range(self.chord_steps):
            work = working_pass(self.matrix, family, beta, known_gram=gram)
            value = work.loss + penalty.quadratic(beta)
            if not (is_valid(work) and value < least):
                break
            slope = work.score - penalty @ beta
            step = inverse @ slope
            gain = step @ slope / self.scale(family, work)
            best = beta
            if gain < self.tolerance(family, work) / 10 or gain > _SLOW * last_gain:
                break
            least = value
            last_gain = gain
            beta = beta + step
        return best

    def newton_step(
        self, family: Family, work: Working, penalty: PenaltyMatrix
    ) -> tuple[Working, Array]:
        """(X'WX + S)^-1 (score - S beta); by scoring where that is not positive definite."""
        factored = penalty.inverse_with(work.gram)
        if factored is None and not family.is_canonical:
            work = self.sums(family, work.beta, "scoring")
        inverse = factored[0] if factored else self.inverse(work, penalty)
        return work, inverse @ (work.score - penalty @ work.beta)

    def inverse(self, work: Working, penalty: PenaltyMatrix) -> Symmetric:
        """(X'WX + S)^-1, with a slight ridge if rounding has made that necessary."""
        ridge = _RIDGE * abs(work.gram.diagonal())
        if (
            factored := penalty.inverse_with(work.gram)
            or penalty.plus(ridge).inverse_with(work.gram)
        ) is None:
            raise BattenError(
                "This family and link cannot be fitted to these data: the information about the "
                "coefficients vanished. Try another link."
            )
        return factored[0]

    def advance(
        self, family: Family, work: Working, step: Array, penalty: PenaltyMatrix
    ) -> Working | None:
        """Take the step, shortened until loss + beta'S beta does not rise by more than rounding."""
        before = work.loss + penalty.quadratic(work.beta)
        allowed = before + 1e-13 * abs(before) + 1e-11 * self.scale(family, work)

        def penalised_loss(trial: Working) -> float:
            return trial.loss + penalty.quadratic(trial.beta)

        return shortened_step(
            partial(self.expand, family), penalised_loss, work.beta, step, allowed
        )


def is_valid(work: Working) -> bool:
    """Whether every mean was one that the family allows."""
    return bool(np.isfinite(work.loss) and np.isfinite(work.score).all())


def shortened_step(
    expand: Callable[[Array], Trial],
    objective: Callable[[Trial], float],
    beta: Array,
    step: Array,
    allowed: float,
    factors: Sequence[float] = _SHORTENINGS,
    is_sound: Callable[..., bool] = is_valid,
) -> Trial | None:
    """The expansion at beta + step, shortened by each factor until the objective is `allowed`."""
    for factor in factors:
        trial = expand(beta + step)
        if is_sound(trial) and objective(trial) <= allowed:
            return trial
        step = step * factor
    return None
