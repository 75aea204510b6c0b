"""The elastic net on glmnet's scale (Friedman, Hastie and Tibshirani 2010):

    deviance / (2 sum(w)) + lam * (alpha |b|_1 + (1 - alpha) |b|^2 / 2)

for columns standardised by their weighted spread. For Gaussian data glmnet standardises y too,
which divides the second part by its spread. Coordinate descent solves each quadratic model, on its
cross-products.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from batten.arrays import Array
from batten.data.rows import Rows
from batten.engine.identify import standardised
from batten.engine.likelihood import Working, working_pass
from batten.engine.model_matrix import ModelMatrix
from batten.engine.plan import Plan
from batten.families import Family
from batten.fitting.convergence import Convergence
from batten.fitting.irls import is_valid
from batten.fitting.penalised import compile_terms, fit_penalised
from batten.terms.term import Term, plain_term

_MOST_SWEEPS = 100_000


class ElasticNet:
    """Solutions for any `lam`, each started from the one before. Column 0 is the intercept."""

    def __init__(self, terms: Sequence[Term], family: Family, rows: Rows, alpha: float) -> None:
        self.plan: Plan = standardised(terms, rows)
        self.matrix, self.alpha = ModelMatrix(self.plan, rows, reused=True), alpha
        null = fit_penalised(compile_terms([plain_term(())], family, rows), family)[0]
        self.family, self.weight, self.null = (
            family.nudged(null.response.mean),
            null.response.weight,
            null,
        )
        self.beta = np.append(null.beta, np.zeros(self.plan.size - 1))
        self._work = working_pass(self.matrix, self.family, self.beta)
        self.prior_gram = self._work.gram if family.is_linear else self.matrix.prior_gram()
        squares = self.prior_gram.core / self.weight
        spreads = np.sqrt(np.maximum(squares.diagonal() - squares[0] ** 2, 0))[1:]
        self._varies = np.flatnonzero(spreads > 1e-7 * np.sqrt(squares.diagonal()[1:])) + 1
        self._spreads = spreads[self._varies - 1]
        self._unit = np.sqrt(self._work.loss / self.weight) or 1.0 if family.is_linear else 1.0
        pulls = abs(self._work.score[self._varies]) / (self._spreads * self.weight)
        self.largest = float(pulls.max(initial=0)) / max(alpha, 1e-3) or 1.0
        self.convergence, self._lam = Convergence(True, "the descent settled", 1), self.largest

    def default_path(self) -> Array:
        """glmnet's 100 values, down from the least that leaves every slope at zero."""
        ratio = 1e-4 if len(self.matrix.rows) >= self.plan.size - 1 else 1e-2
        return self.largest * np.geomspace(1, ratio, 100)

    def _objective(self, work: Working, lam: float) -> float:
        slopes = work.beta[self._varies] * self._spreads
        penalty = self.alpha * abs(slopes).sum() + (1 - self.alpha) * slopes @ slopes / 2
        return work.loss / (2 * self.weight) + lam * penalty

    def solve(self, lam: float) -> tuple[Array, float]:
        """The coefficients and their deviance."""
        while self.alpha and 0 < lam < self._lam / 10:
            self._solve(self._lam / 5)
        return self._solve(lam)

    def _solve(self, lam: float) -> tuple[Array, float]:
        work, self._lam = self._work, lam
        if self.family.is_linear:
            self.beta = self._on_quadratic(work, lam)
            step = self.beta - work.beta
            return self.beta, work.loss + step @ (work.gram @ step - 2 * work.score)
        for count in range(1, 101):
            step, before = self._on_quadratic(work, lam) - work.beta, self._objective(work, lam)
            for _ in range(30):
                trial = working_pass(self.matrix, self.family, work.beta + step)
                if is_valid(trial) and self._objective(trial, lam) <= before * (1 + 1e-12):
                    break
                step /= 2
            work, self.beta = trial, trial.beta
            if step @ (work.gram @ step) < 1e-8 * self.weight * min(before, 1.0):
                self.convergence = replace(self.convergence, iterations=count)
                break
        else:
            self.convergence = Convergence(False, "too many steps", 100)
        self._work = work
        return work.beta, work.loss

    def _on_quadratic(self, work: Working, lam: float) -> Array:
        """The minimiser with the loss replaced by its quadratic model."""
        gram, own, units = work.gram.core, self._varies, self._spreads * self._unit**-1
        target, centres = work.score + gram @ work.beta, gram[0, own] / gram[0, 0]
        squares = (gram[np.ix_(own, own)] - np.outer(centres, gram[0, own])) / np.outer(
            self._spreads, self._spreads
        )
        pulls = (target[own] - centres * target[0]) / (self._spreads * self._unit)
        beta = np.zeros(len(gram))
        if len(own):
            start = self.beta[own] * units
            beta[own] = (
                self._descend(squares / self.weight, pulls / self.weight, lam / self._unit, start)
                / units
            )
        beta[0] = target[0] / gram[0, 0] - centres @ beta[own]
        return beta

    def _descend(self, squares: Array, pulls: Array, lam: float, start: Array) -> Array:
        size = len(pulls)
        if not lam * self.alpha:
            return np.linalg.lstsq(squares + lam * np.eye(size), pulls, rcond=1e-13)[0]
        if (exact := self._same_signs(squares, pulls, lam, start)) is not None:
            return exact
        from batten.methods.elastic_net.descent import descend

        squares, penalties = (
            np.ascontiguousarray(squares),
            (lam * self.alpha, lam * (1 - self.alpha)),
        )
        for tolerance in (1e-4, 1e-6, 1e-8, 1e-10):  # rough steps mostly find the right signs
            start, settled = descend(squares, pulls, *penalties, start, tolerance, _MOST_SWEEPS)
            if (exact := self._same_signs(squares, pulls, lam, start)) is not None:
                return exact
            if not settled:
                break
        return start

    def _same_signs(self, squares: Array, pulls: Array, lam: float, guess: Array) -> Array | None:
        """The exact solution, if it has the signs of `guess`."""
        active, exact = np.flatnonzero(guess), np.zeros(len(guess))
        system = squares[np.ix_(active, active)] + (lam * (1 - self.alpha) + 1e-13) * np.eye(
            len(active)
        )
        exact[active] = np.linalg.solve(
            system, pulls[active] - lam * self.alpha * np.sign(guess[active])
        )
        inactive = abs(pulls - squares @ exact)[guess == 0] <= lam * self.alpha * (1 + 1e-9)
        return exact if inactive.all() and (exact * guess >= 0).all() else None
