"""The elastic net on glmnet's scale (Friedman, Hastie and Tibshirani 2010):

    deviance / (2 sum(w)) + lam * (alpha |b|_1 + (1 - alpha) |b|^2 / 2)

for columns standardised by their weighted sd. For Gaussian data glmnet standardises y too,
which divides the second part by its sd.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

import numpy as np

from batten.arrays import Array
from batten.data.rows import Rows
from batten.engine.identify import standardised
from batten.engine.likelihood import Working, working_pass
from batten.engine.model_matrix import ModelMatrix
from batten.engine.plan import Plan
from batten.families import Family
from batten.fitting.compiling import column_centres, compile_terms
from batten.fitting.convergence import Convergence
from batten.fitting.irls import shortened_step
from batten.fitting.penalised import fit_penalised
from batten.limits import within_limit
from batten.terms.term import Term, plain_term

MOST_SWEEPS = 100_000
MOST_STEPS = 100
_HALVINGS = (0.5,) * 30
_TOLERANCE = 1e-8  # a step's fall in the objective, as a share of it
_SWEEP_TOLERANCES = (1e-4, 1e-6, 1e-8, 1e-10)  # rough sweeps mostly find the right signs
CONSTANT = 1e-7  # a column whose sd is a smaller share of its size does not vary
JITTER = 1e-13  # lets repeated columns be solved for
_LEAST_ALPHA = 1e-3  # glmnet's stand-in for ridge's, where no lam takes the slopes to zero


class ElasticNet(ABC):
    """Solutions for any `lam`, each started from the one before. Column 0 is the intercept."""

    means: Array  # of the plan's columns
    convergence: Convergence  # of the last solution

    def __init__(self, plan: Plan, family: Family, rows: Rows, alpha: float) -> None:
        self.plan = plan
        self.rows = rows
        self.alpha = alpha
        null = fit_penalised(compile_terms([plain_term(())], family, rows), family)[0]
        self.family = family.for_fitting(null.response.mean)
        self.weight = null.response.weight
        self.null_deviance = null.sums.deviance
        self.null_intercept = float(null.beta[0])

    def _start_path(self, scores: Array) -> None:
        """From the standardised columns' mean scores, with every slope at zero."""
        self.largest = float(abs(scores).max(initial=0)) / max(self.alpha, _LEAST_ALPHA) or 1.0

    def default_path(self) -> Array:
        """glmnet's 100 values, down from the least that leaves every slope at zero."""
        ratio = 1e-4 if len(self.rows) >= self.plan.size - 1 else 1e-2
        return self.largest * np.geomspace(1, ratio, 100)

    @abstractmethod
    def solve(self, lam: float) -> tuple[Array, float]:
        """The coefficients and their deviance."""

    @abstractmethod
    def eta(self, beta: Array) -> Array:
        """The linear predictor of the rows, (1, n)."""


class GramElasticNet(ElasticNet):
    """Coordinate descent solves each quadratic model, on its cross-products."""

    def __init__(self, terms: Sequence[Term], family: Family, rows: Rows, alpha: float) -> None:
        within_limit("coefficients held densely", sum(len(term.selection) for term in terms))
        super().__init__(standardised(terms, rows), family, rows, alpha)
        self.matrix = ModelMatrix(self.plan, rows, reused=True)
        self.beta = np.append(self.null_intercept, np.zeros(self.plan.size - 1))
        self._work = working_pass(self.matrix, self.family, self.beta)
        prior_gram = self._work.gram if family.is_linear else self.matrix.prior_gram()
        self.means = column_centres(self.plan, prior_gram)
        squares = prior_gram.core / self.weight
        sds = np.sqrt(np.maximum(squares.diagonal() - squares[0] ** 2, 0))[1:]
        self._varies = np.flatnonzero(sds > CONSTANT * np.sqrt(squares.diagonal()[1:])) + 1
        self._sds = sds[self._varies - 1]
        self._unit = np.sqrt(self._work.loss / self.weight) or 1.0 if family.is_linear else 1.0
        self._start_path(self._work.score[self._varies] / (self._sds * self.weight))
        self._lam = self.largest
        self._move_to(self._work)

    def eta(self, beta: Array) -> Array:
        return self.matrix.eta(beta)

    def _objective(self, work: Working, lam: float) -> float:
        slopes = work.beta[self._varies] * self._sds
        penalty = self.alpha * abs(slopes).sum() + (1 - self.alpha) * slopes @ slopes / 2
        return work.loss / (2 * self.weight) + lam * penalty

    def solve(self, lam: float) -> tuple[Array, float]:
        while self.alpha and 0 < lam < self._lam / 10:  # the lasso is quickest from a near start
            self._solve(self._lam / 5)
        return self._solve(lam)

    def _solve(self, lam: float) -> tuple[Array, float]:
        """Iteratively reweighted least squares, with the penalty in each step."""
        work = self._work
        self._lam = lam
        if self.family.is_linear:
            self.beta, settled = self._on_quadratic(lam)
            self.convergence = after_descent(settled, 1)
            step = self.beta - work.beta
            return self.beta, work.loss + step @ (work.gram @ step - 2 * work.score)
        expand = partial(working_pass, self.matrix, self.family)
        objective = partial(self._objective, lam=lam)
        self.convergence = Convergence(False, "too many steps", MOST_STEPS)
        for count in range(1, MOST_STEPS + 1):
            target, settled = self._on_quadratic(lam)
            before = objective(work)
            allowed = before * (1 + 1e-12)
            trial = shortened_step(
                expand, objective, work.beta, target - work.beta, allowed, _HALVINGS
            )
            step = (trial.beta if trial else target) - work.beta
            work = trial or work
            self._move_to(work)
            self.beta = work.beta
            if step @ (work.gram @ step) < _TOLERANCE * self.weight * min(before, 1.0):
                self.convergence = after_descent(settled, count)
                break
            if trial is None:
                self.convergence = Convergence(False, "no step lowered the objective", count)
                break
        return work.beta, work.loss

    def _move_to(self, work: Working) -> None:
        """Standardise the quadratic model. Eliminating the intercept centres the other columns."""
        self._work = work
        gram = work.gram.core
        varies = self._varies
        target = work.score + gram @ work.beta
        self._mean = target[0] / gram[0, 0]
        self._centres = gram[0, varies] / gram[0, 0]
        centred = gram[np.ix_(varies, varies)] - np.outer(self._centres, gram[0, varies])
        self._squares = centred / np.outer(self._sds, self._sds) / self.weight
        scores = target[varies] - self._centres * target[0]
        self._scores = scores / (self._sds * self._unit) / self.weight

    def _on_quadratic(self, lam: float) -> tuple[Array, bool]:
        """The minimiser with the loss replaced by its quadratic model, and whether it settled."""
        varies = self._varies
        units = self._sds * self._unit**-1
        beta = np.zeros(len(self.beta))
        settled = True
        if len(varies):
            slopes, settled = self._descend(lam / self._unit, self.beta[varies] * units)
            beta[varies] = slopes / units
        beta[0] = self._mean - self._centres @ beta[varies]
        return beta, settled

    def _descend(self, lam: float, beta: Array) -> tuple[Array, bool]:
        squares = self._squares
        scores = self._scores
        lasso = lam * self.alpha
        if not lasso:
            return np.linalg.lstsq(squares + lam * np.eye(len(beta)), scores, rcond=1e-13)[0], True
        if (exact := self._same_signs(lam, beta)) is not None:
            return exact, True
        from batten.methods.elastic_net.descent import descend

        squares = np.ascontiguousarray(squares)
        ridge = lam * (1 - self.alpha)
        for tolerance in _SWEEP_TOLERANCES:
            beta, settled = descend(squares, scores, lasso, ridge, beta, tolerance, MOST_SWEEPS)
            if (exact := self._same_signs(lam, beta)) is not None:
                return exact, True
            if not settled:
                break
        return beta, settled

    def _same_signs(self, lam: float, guess: Array) -> Array | None:
        """The exact solution, if it has the signs s of `guess`. On the active columns:

        (G + lam (1 - alpha) I) b = scores - lam alpha s
        """
        active = np.flatnonzero(guess)
        exact = np.zeros(len(guess))
        lasso = lam * self.alpha
        ridge = (lam * (1 - self.alpha) + JITTER) * np.eye(len(active))
        system = self._squares[np.ix_(active, active)] + ridge
        exact[active] = np.linalg.solve(
            system, self._scores[active] - lasso * np.sign(guess[active])
        )
        inactive = abs(self._scores - self._squares @ exact)[guess == 0] <= lasso * (1 + 1e-9)
        return exact if inactive.all() and (exact * guess >= 0).all() else None


def after_descent(settled: bool, steps: int) -> Convergence:
    return Convergence(settled, f"the descent {'settled' if settled else 'did not settle'}", steps)
