"""Backfitting and local scoring (Hastie and Tibshirani 1990).

Each smoother supplies only the non-linear part of its term. All linear parts are fitted together
by least squares, which is the modified backfitting of Buja, Hastie and Tibshirani (1989).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.data.rows import Block
from batten.engine.matrices import Arrow, Dense, Symmetric
from batten.engine.model_matrix import HeldMatrix
from batten.engine.plan import Plan
from batten.errors import BattenError
from batten.families import Family
from batten.fitting.irls import shortened_step
from batten.frame.frame import RESPONSE, WEIGHT, offset_of
from batten.methods.smoothing.smoother import Curve, Smoother
from batten.tables import Columns

_TOLERANCE = 1e-7  # a sweep's change, as a share of the working residuals
_MOST_SWEEPS = 1000
_INNER_SHARE = 0.1  # of its first change, at which a working model is renewed
_TEXTBOOK_SWEEPS = 200  # after which linear terms are solved together, and not one by one
_HALVINGS = (0.5,) * 29


@dataclass(frozen=True)
class Bend:
    """A term's non-linear part: a smoother's `curve` less its weighted least squares line.

    The line's columns are [1, x - centre] @ `whitener`, orthonormal under the weights.
    """

    label: str
    keys: tuple[str, ...]
    curve: Curve
    centre: Array
    whitener: Array
    line: Array
    df: float
    drop: float  # rise in the weighted sum of squares if it is left out

    def line_rows(self, *columns: Array) -> Array:
        return _line_columns(columns, self.centre).T @ self.whitener

    def __call__(self, *columns: Array) -> Array:
        return self.curve(*columns) - self.line_rows(*columns) @ self.line


def _line_columns(columns: Sequence[Array], centre: Array) -> Array:
    return np.vstack([np.ones(len(columns[0])), np.array(columns) - centre[:, None]])


class SmoothTerm:
    """A smoother on the training rows. `tune` sets its smoothness once it has weights."""

    def __init__(
        self,
        label: str,
        keys: tuple[str, ...],
        block: Block,
        smoother: Smoother,
        tune: Callable[[], None] = lambda: None,
    ) -> None:
        self.label = label
        self.keys = keys
        self.smoother = smoother
        self.tune = tune
        self.centre = np.array([block[key].mean() for key in keys])
        self._columns = _line_columns([block[key] for key in keys], self.centre)
        self.values = np.zeros(len(block))

    def reweight(self, weights: Array) -> None:
        self.smoother.reweight(weights)
        self.tune()
        self._weighted = self._columns * weights
        self._whitener = np.linalg.inv(np.linalg.cholesky(self._weighted @ self._columns.T)).T

    def update(self, residuals: Array) -> None:
        """f <- S(residuals + f) less its line, and take the change out of `residuals`."""
        residuals += self.values
        self._curve, self.values = self.smoother.smooth(residuals)
        self._line = (self._weighted @ self.values) @ self._whitener
        self.values -= (self._whitener @ self._line) @ self._columns
        residuals -= self.values

    def frozen(self, drop: float) -> Bend:
        df = self._curve.edf - len(self._columns)
        return Bend(
            label=self.label,
            keys=self.keys,
            curve=self._curve,
            centre=self.centre,
            whitener=self._whitener,
            line=self._line,
            df=df,
            drop=drop,
        )


@dataclass(frozen=True)
class Backfit:
    """`gram` is X'WX of the linear part. The history has a row for each sweep, from the start."""

    plan: Plan
    beta: Array
    gram: Array
    bends: tuple[Bend, ...]
    deviances: Array
    changes: Array
    betas: Array
    converged: bool

    @property
    def coefficient_history(self) -> Columns:
        return dict(zip(self.plan.names, self.plan.listed_values(self.betas.T), strict=True))

    @property
    def inverse(self) -> Symmetric:
        """(X'WX)^-1 of the linear part."""
        inverted = Arrow(self.gram).inverse(np.zeros(len(self.beta)))
        return inverted[0] if inverted else Dense(np.linalg.pinv(self.gram))


class Backfitter:
    def __init__(
        self, plan: Plan, block: Block, family: Family, smooths: Sequence[SmoothTerm]
    ) -> None:
        self.plan = plan
        self.family = family
        self.smooths = smooths
        self.matrix = HeldMatrix(plan, block)
        self.y = family.inside(block[RESPONSE])
        self.prior = block[WEIGHT]
        self.offset = np.ravel(offset_of(block))
        self._history: list[tuple[float, float, Array]] = []

    def run(self, beta: Array) -> tuple[Backfit, Array]:
        """Fit from these linear coefficients; also return the linear predictor."""
        self.beta = beta
        self.eta = self.matrix.times(beta) + self.offset
        self._record(math.nan)
        self._require_in_range()
        converged = False
        while not converged and len(self._history) <= _MOST_SWEEPS:
            self._linearise()
            start = self._state()
            first = change = self._sweep()
            enough = _TOLERANCE if self.family.is_linear else max(_TOLERANCE, _INNER_SHARE * first)
            while change > enough and len(self._history) <= _MOST_SWEEPS:
                change = self._sweep()
            converged = (change if self.family.is_linear else first) <= _TOLERANCE
            converged &= not self._retreat(start)
        self._require_in_range()
        bends = tuple(smooth.frozen(self._drop(smooth)) for smooth in self.smooths)
        deviances, changes, betas = map(np.array, zip(*self._history, strict=True))
        solution = Backfit(
            plan=self.plan,
            beta=self.beta,
            gram=self.gram,
            bends=bends,
            deviances=deviances,
            changes=changes,
            betas=betas,
            converged=converged,
        )
        return solution, self.eta

    def _retreat(self, before: list[Array]) -> bool:
        """Halve the step from this `_state` until the mean is in range. Says if there was need."""
        if math.isfinite(self._history[-1][0]):
            return False
        cuts = np.cumsum([len(part) for part in before[:-1]])

        def move_to(state: Array) -> float:
            self.beta, self.eta, *curves = map(np.copy, np.split(state, cuts))
            for smooth, values in zip(self.smooths, curves, strict=True):
                smooth.values = values
            return self._deviance()

        start = np.concatenate(before)
        half = (np.concatenate(self._state()) - start) / 2
        if shortened_step(move_to, float, start, half, math.inf, _HALVINGS, math.isfinite) is None:
            raise self._out_of_range()
        return True

    def _state(self) -> list[Array]:
        return [self.beta, self.eta, *(smooth.values for smooth in self.smooths)]

    def _require_in_range(self) -> None:
        if not math.isfinite(self._history[-1][0]):
            raise self._out_of_range()

    def _out_of_range(self) -> BattenError:
        return BattenError(
            f"Local scoring left the range that the {self.family.name} family allows with the "
            f"{self.family.link} link. Use another link, or other starting values."
        )

    def _linearise(self) -> None:
        """The working weights w, the information, and the working response z = eta + score / w."""
        eta = self.eta[None]
        score, information = self.family.working(
            self.y, eta, self.family.mean(eta), self.prior, True
        )
        self.weights = np.ascontiguousarray(information[0, 0])
        self.residuals = score[0] / self.weights
        self._working = self.eta + self.residuals
        self.gram = self.matrix.gram(self.weights)
        inverted = Arrow(self.gram).inverse(np.zeros(len(self.gram)))
        if inverted is None:
            raise BattenError("Local scoring broke down: the working weights vanished. Use gam().")
        self._inverse = inverted[0]
        for smooth in self.smooths:
            smooth.reweight(self.weights)

    def _sweep(self) -> float:
        """Update each term in turn. Returns the relative change."""
        before = self.residuals.copy()
        if self.smooths and len(self._history) == 1:
            self._fit_linear()
        for smooth in self.smooths:
            smooth.update(self.residuals)
        self._fit_linear()
        before -= self.residuals
        size = self._square(self.residuals) + 1e-16 * self._square(self._working) + 1e-300
        self.eta = self._working - self.residuals
        self._record(change := math.sqrt(self._square(before) / size))
        return change

    def _square(self, values: Array) -> float:
        return float(values @ (self.weights * values))

    def _fit_linear(self) -> None:
        """beta += (X'WX)^-1 X'W residuals."""
        score = self.matrix.transposed_times(self.weights * self.residuals)
        one_by_one = (
            not self.smooths and self.family.is_linear and len(self._history) <= _TEXTBOOK_SWEEPS
        )
        step = self._term_by_term(score) if one_by_one else self._inverse @ score
        self.beta = self.beta + step
        self.residuals -= self.matrix.times(step)

    def _term_by_term(self, score: Array) -> Array:
        """One sweep of the textbook's backfitting: each term, with the intercept, in turn."""
        plan = self.plan
        step = np.zeros(len(score))
        to_working = np.linalg.inv(plan.unwhitened(np.eye(plan.size)))
        constant = [i for i, term in enumerate(plan.terms) if term.is_intercept]
        for i in range(len(constant) if len(plan.terms) > 1 else 0, len(plan.terms)):
            basis = np.linalg.qr(to_working[:, plan.positions({*constant, i})])[0]
            step += basis @ np.linalg.solve(
                basis.T @ self.gram @ basis, basis.T @ (score - self.gram @ step)
            )
        return step

    def _deviance(self) -> float:
        mean = self.family.mean(self.eta[None])
        return float(self.family.deviance(self.y, mean, self.prior).sum())

    def _record(self, change: float) -> None:
        self._history.append((self._deviance(), change, self.beta))

    def _drop(self, smooth: SmoothTerm) -> float:
        """The score statistic for a non-linear part: refit only the linear terms without it."""
        without = self.residuals + smooth.values
        score = self.matrix.transposed_times(self.weights * without)
        explained = float(score @ (self._inverse @ score))
        return self._square(without) - explained - self._square(self.residuals)
