"""The cubic smoothing spline, as R's `smooth.spline`.

It minimises sum(w (y - f(x))^2) + lam * integral(f''^2), with x mapped to [0, 1] and weights
that average one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType

import numpy as np

from batten.arrays import Array
from batten.bases.spline import clamped, tabulate
from batten.data.summaries import TIE, Numbers, sorted_quantiles
from batten.errors import BattenError, Note
from batten.fitting.convergence import DIRECT, Convergence
from batten.frame.training import Training
from batten.limits import number_between
from batten.methods.smoothing.cells import Cells, kernels
from batten.methods.smoothing.smoother import Points

_NO_ROOTS = np.empty((0, 4, 4))
_NO_PULSE = np.full(5, -1.0)
_LOG_STEP = 1e-3  # in log(lam): for differences, and the precision of a criterion's minimum
_EDF_TOLERANCE = 1e-9  # in log(edf - 2)
_MOST_STEPS = 60  # towards an edf; bisection alone would need fewer
_LOG_MARGIN = 14  # in log(lam), past the values at which the fit is all but a line or interpolates
_INTERPOLATING = 0.998  # share of the knots, in edf, at which the walk down in lam ends
_LOG_LINE = 30  # past the upper bound of log(lam), where the fit is a line to rounding
_DIP = 0.2  # of the best valley, which a criterion at interpolation must undercut to be chosen
_HOPELESS = 2000  # over n: a relative rise in the criterion that no further valley makes good
_SAME_X = 1e-6  # of the interquartile range, as in R
_UNPREDICTABLE = 0.999  # a leverage under the straight line, above which a value is not judged


def _solver() -> ModuleType:
    from batten.methods.smooth_spline import spline_kernels

    return spline_kernels


def knot_count(distinct: int) -> int:
    """R's default: every value below 50, then 100 at 200, 140 at 800 and 200 at 3,200."""
    if distinct < 50:
        return distinct
    if distinct >= 3200:
        return int(200 + (distinct - 3200) ** 0.2)
    sizes = [math.log2(count) for count in (50, 100, 140, 200)]
    return int(2 ** float(np.interp(distinct, [50, 200, 800, 3200], sizes)))


def distinct_values(x: Array) -> Array:
    """Sorted values; as in R, those within a millionth of the interquartile range are one."""
    values = np.sort(x)
    iqr = np.diff(sorted_quantiles(values, np.array([0.25, 0.75])))[0]
    ticks = np.rint((values - values.mean()) / (_SAME_X * (iqr or values[-1] - values[0])))
    kept = values[np.concatenate([[True], ticks[1:] > ticks[:-1]])]
    kept = kept[np.concatenate([[True], np.diff(kept) > TIE * iqr])]
    kept[-1] = values[-1]
    return kept


def choose_knots(distinct: Array, all_knots: bool) -> Array:
    if all_knots:
        return distinct
    return distinct[np.linspace(0, len(distinct) - 1, knot_count(len(distinct))).astype(np.intp)]


@dataclass(frozen=True)
class SplineCurve:
    """A fitted spline. `lam` goes with the weights as given, which `rows` summarise."""

    cells: Cells
    states: Array
    rows: Array
    lam: float
    edf: float

    def __post_init__(self) -> None:
        count = len(self.cells.knots) - 1
        if count < 1 or (self.states.shape, self.rows.shape) != ((count, 4), (count, 4, 4)):
            raise ValueError("a spline's knots and pieces differ in number")

    def _solve(
        self, lam: float, pulse: Array = _NO_PULSE, roots: Array = _NO_ROOTS
    ) -> tuple[Array, float]:
        """The fit to a response of zero."""
        sums, states = np.zeros((2, *self.states.shape))
        scratch = np.empty((len(sums), 5)), states, roots
        return states, _solver().solve(self.cells.widths, self.rows, sums, lam, pulse, *scratch)[0]

    def __call__(self, *columns: Array) -> Array:
        return self.cells.evaluate(self.states, columns[0])

    def derivative(self, x: Array, order: int) -> Array:
        return self.cells.evaluate(self.states, x, order)

    @cached_property
    def _roots(self) -> Array:
        """For each cell, R with R'R the covariance of its state."""
        roots = np.empty(self.rows.shape)
        self._solve(self.lam, roots=roots)
        return roots

    @property
    def spar(self) -> float:
        return (1 + math.log(self.lam / spar_unit(self.cells, self.rows), 256)) / 3

    @cached_property
    def reference_edf(self) -> float:
        """trace(2S - S^2), which is the edf less its derivative in log(lam)."""
        up, down = (self._solve(self.lam * math.exp(step))[1] for step in (_LOG_STEP, -_LOG_STEP))
        return self.edf - (up - down) / (2 * _LOG_STEP)

    def _combined(self, points: Points, weights: Sequence[float]) -> tuple[Array, Array]:
        """A weighted sum over sets of points that lie close together, so that they share cells."""
        cells = self.cells.locate(points[0][0])[0]
        rows = (w * self.cells.rows(cells, x) for w, (x,) in zip(weights, points, strict=True))
        return cells, np.asarray(sum(rows))

    def variance(self, points: Points, weights: Sequence[float]) -> Array:
        """The Bayesian variance at unit scale of a weighted sum of values (Wahba 1983)."""
        cells, places = self.cells.locate(points[0][0])
        if list(weights) == [1.0] and 0 <= places.min(initial=0) <= places.max(initial=0) <= 1:
            values = np.empty(len(cells))
            kernels().variances(self.cells.widths, cells, places, self._roots, values)
            return values
        rows = self._combined(points, weights)[1]
        return np.square(self._roots[cells] @ rows[:, :, None]).sum(axis=(1, 2))

    def covariance(self, points: Points, weights: Sequence[float]) -> Array:
        """The whole matrix of which `variance` is the diagonal."""
        cells, rows = self._combined(points, weights)
        matrix = np.empty((len(cells), len(cells)))
        for i, (cell, row) in enumerate(zip(cells, rows, strict=True)):
            matrix[i] = (rows * self._solve(self.lam, np.append(cell, row))[0][cells]).sum(axis=1)
        return matrix


def spar_unit(cells: Cells, rows: Array) -> float:
    """R's r in lam = r 256^(3 spar - 1): the ratio of two traces on the inner B-splines."""
    h = cells.widths[:, None]
    table = tabulate(clamped(np.append(0.0, np.cumsum(h)), 3), 3, False).table[1:-1]
    left = 2 * table[:, 2] / h**2
    right = (2 * table[:, 2] + 6 * table[:, 3]) / h**2
    states = np.stack([table[:, 0], table[:, 1] / h, left, right], axis=1)
    spline = np.arange(len(h))[:, None] + np.arange(4)
    inner = (spline >= 2) & (spline < max(len(h), 3))
    fits = (np.triu(rows, 1) + np.eye(4)) @ states
    data = (rows.diagonal(axis1=1, axis2=2)[:, :, None] * fits**2).sum(axis=1)
    roughness = h * (left**2 + left * right + right**2) / 3
    return float(data[inner].sum() / roughness[inner].sum())


class SplineSmoother:
    """Smooths any response against one x. Set the weights and `lam`, then call `smooth`."""

    def __init__(self, x: Array, knots: Array) -> None:
        self.x = x
        self.cells = Cells(knots)
        self._located = self.cells.widths, *self.cells.locate(x)
        self._gains = np.empty((len(knots) - 1, 5))
        self._states = np.empty((len(knots) - 1, 4))
        self.lam = math.nan
        self.convergence = DIRECT  # until there is a search for lam
        self.notes: list[Note] = []

    def reweight(self, weights: Array) -> None:
        self.weights = np.ascontiguousarray(weights)
        self.rows = np.zeros((len(self._gains), 4, 4))
        kernels().add_gram(*self._located, self.weights, self.rows)
        _solver().factorise(self.rows)
        total = float(self.rows[:, 0, 0].sum())
        least = total / len(self.x) * max(self.cells.widths.min(), 1e-25) ** 3
        self.log_bounds = math.log(least) - _LOG_MARGIN, math.log(total) + _LOG_MARGIN

    def _sums(self, y: Array) -> Array:
        sums = np.zeros(self._states.shape)
        kernels().add_sums(*self._located, self.weights * y, sums)
        return sums

    def _solve(self, sums: Array, lam: float, roots: Array = _NO_ROOTS) -> tuple[float, float]:
        scratch = self._gains, self._states, roots
        return _solver().solve(self.cells.widths, self.rows, sums, lam, _NO_PULSE, *scratch)

    def smooth(self, y: Array) -> tuple[SplineCurve, Array]:
        """The fitted curve, and its values at x."""
        low, high = self.log_bounds
        lam = min(max(self.lam, math.exp(low - 6)), math.exp(high + _LOG_LINE))
        edf = self._solve(self._sums(y), lam)[0]
        fitted = np.empty(len(y))
        kernels().evaluate(*self._located, self._states, fitted)
        curve = SplineCurve(
            cells=self.cells, states=self._states.copy(), rows=self.rows, lam=lam, edf=edf
        )
        return curve, fitted

    def lam_for_spar(self, spar: float) -> float:
        spar = number_between("spar", spar, -10, 10)
        return spar_unit(self.cells, self.rows) * 256 ** (3 * spar - 1)

    def lam_for_edf(self, edf: float) -> float:
        """By the secant method on log(edf - 2), which is nearly straight in log(lam).

        From the last lam, local scoring needs under 4 solves a search, where `brentq` needs 10.
        """
        nothing = np.zeros(self._states.shape)
        low, high = self.log_bounds
        if edf <= 2:
            return math.inf

        def excess(log_lam: float) -> float:
            trace = self._solve(nothing, math.exp(log_lam))[0]
            return math.log(max(trace - 2, 1e-14) / (edf - 2))

        at = math.log(self.lam) if 0 < self.lam < math.inf else high - 17 - 4 * math.log(edf)
        at = min(max(at, low), high)
        slope = -0.3
        value = excess(at)
        for step in range(_MOST_STEPS):
            low, high = (at, high) if value > 0 else (low, at)
            if abs(value) < _EDF_TOLERANCE or high - low < _EDF_TOLERANCE:
                self.convergence = Convergence(True, "lam was found for this df", step)
                break
            guess = at - value / slope if slope < 0 else math.nan
            guess = guess if low < guess < high else (low + high) / 2
            at_guess = excess(guess)
            slope = (at_guess - value) / (guess - at)
            at = guess
            value = at_guess
        else:
            self.convergence = Convergence(False, "no lam was found for this df", _MOST_STEPS)
        return math.exp(at)

    def lam_by_gcv(self, y: Array) -> float:
        """Minimise RSS / (1 - edf / n)^2."""
        errors = self._detrended(y)
        n = len(y)
        sums = self._sums(errors)
        total = float(errors @ (self.weights * errors))

        def gcv(lam: float) -> tuple[float, float]:
            edf, explained = self._solve(sums, lam)
            return max(total - explained, 1e-14 * total) / max(1 - edf / n, 1e-9) ** 2, edf

        return self._minimise(gcv)

    def lam_by_cv(self, y: Array) -> float:
        """Minimise sum(w ((y - f) / (1 - h))^2). As in R, rows that share an x go out together."""
        errors = self._detrended(y)
        values = Numbers.of(self.x).distinct
        groups = values[1:].searchsorted(self.x, side="right")
        weights = np.bincount(groups, self.weights)
        means = np.bincount(groups, self.weights * errors) / weights
        sums = self._sums(errors)
        rows = (self.cells.widths, *self.cells.locate(values))
        roots = np.empty(self.rows.shape)
        fitted, variance = np.empty((2, len(values)))

        def cv(lam: float) -> tuple[float, float]:
            edf, _ = self._solve(sums, lam, roots)
            kernels().evaluate(*rows, self._states, fitted)
            kernels().variances(*rows, roots, variance)
            missed = (means - fitted) / (1 - weights * variance)
            return float(weights[judged] @ np.square(missed[judged])), edf

        # A value so far out that even a line passes through it cannot be predicted from the rest.
        judged: Array | slice = slice(None)
        cv(math.exp(self.log_bounds[1]))
        judged = weights * variance < _UNPREDICTABLE
        return self._minimise(cv)

    def _detrended(self, y: Array) -> Array:
        """y less its straight line, so that sums of squares do not cancel."""
        errors = y - y.mean()
        fitted = np.empty(len(y))
        self._solve(self._sums(errors), math.exp(self.log_bounds[1] + _LOG_LINE))
        kernels().evaluate(*self._located, self._states, fitted)
        errors -= fitted
        return errors * (abs(errors).max() > 1e-14 * abs(y).max())

    def _minimise(self, criterion: Callable[[float], tuple[float, float]]) -> float:
        """Walk down in lam, and refine the best valley. A dip at interpolation comes last."""
        from scipy.optimize import minimize_scalar

        low, high = self.log_bounds
        stride = 1.5 if len(self._gains) < 20_000 else 2.5
        most = _INTERPOLATING * len(self.cells.knots)
        log_lams = [high]
        values = [criterion(math.exp(high))[0]]
        if not values[0] > 0:
            return math.inf
        for log_lam in np.arange(high - _LOG_MARGIN, low, -stride).tolist():
            value, edf = criterion(math.exp(log_lam))
            log_lams.append(log_lam)
            values.append(math.inf if math.isnan(value) else value)
            hopeless = edf > 50 and value > min(values) * (1 + _HOPELESS / len(self.x))
            if edf > most or hopeless:
                break
        valleys = [
            i for i in range(len(values) - 1) if values[i] <= min(values[max(i - 1, 0) : i + 2])
        ]
        best = min(valleys, key=values.__getitem__, default=len(values) - 1)
        if values[-1] < _DIP * values[best] or (edf < most and values[-1] < values[best]):
            best = len(values) - 1
        bounds = log_lams[min(best + 1, len(log_lams) - 1)], log_lams[max(best - 1, 0)]
        refined = minimize_scalar(
            lambda at: criterion(math.exp(at))[0], bounds=bounds, options={"xatol": _LOG_STEP}
        )
        self.convergence = Convergence(True, "the criterion is at a minimum", refined.nfev)
        if refined.status == 1:
            self.convergence = Convergence(False, "too many steps in lam", refined.nfev)
        return math.exp(refined.x if refined.fun < values[best] else log_lams[best])


def spline_smoother(training: Training, key: str, all_knots: bool = False) -> SplineSmoother:
    x = training.rows.block[key]
    distinct = distinct_values(x)
    if len(distinct) < 3:
        raise BattenError(
            f"{training.frame.variables[key].label!r} has {len(distinct)} distinct values, and a "
            "smoothing spline needs at least three. Use a linear term."
        )
    return SplineSmoother(x, choose_knots(distinct, all_knots))
