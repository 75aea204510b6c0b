"""The cubic smoothing spline, as R's `smooth.spline`.

It minimises sum(w (y - f(x))^2) + lam * integral(f''^2), with x mapped to [0, 1] and weights
that average one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.bases.spline import clamped, tabulate
from batten.data.summaries import TIE, Numbers, sorted_quantiles

_NO_SPREADS, _NO_PULSE = np.empty((0, 4, 4)), np.full(5, -1.0)


def _kernels() -> Any:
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
    spread = np.diff(sorted_quantiles(values, np.array([0.25, 0.75])))[0]
    ticks = np.rint((values - values.mean()) / (1e-6 * (spread or values[-1] - values[0])))
    kept = values[np.concatenate([[True], ticks[1:] > ticks[:-1]])]
    kept = kept[np.concatenate([[True], np.diff(kept) > TIE * spread])]
    kept[-1] = values[-1]
    return kept


def choose_knots(distinct: Array, all_knots: bool) -> Array:
    if all_knots:
        return distinct
    return distinct[np.linspace(0, len(distinct) - 1, knot_count(len(distinct))).astype(np.intp)]


@dataclass(frozen=True)
class Cells:
    """The intervals between knots. `widths` are on the scale where the knots span [0, 1]."""

    knots: Array

    @cached_property
    def widths(self) -> Array:
        return np.diff(self.knots) / (self.knots[-1] - self.knots[0])

    def locate(self, x: Array) -> tuple[Array, Array]:
        """Each value's cell, and its place in it."""
        if len(x) > 5000:
            from batten.engine.runs import find_cells

            cells = find_cells(self.knots, x)
        else:
            cells = self.knots[1:-1].searchsorted(x, side="right")
        return cells, self.places(cells, x)

    def places(self, cells: Array, x: Array) -> Array:
        return (x - self.knots.take(cells)) / np.diff(self.knots).take(cells)

    def through(self, values: Array, slopes: Array) -> Array:
        """The states of the piecewise cubic with these values and slopes at the knots."""
        h, slopes = self.widths, slopes * (self.knots[-1] - self.knots[0])
        secants, left, right = np.diff(values) / h, slopes[:-1], slopes[1:]
        bends = (6 * secants - 4 * left - 2 * right) / h, (2 * left + 4 * right - 6 * secants) / h
        return np.column_stack([values[:-1], left, *bends])

    def evaluate(self, states: Array, x: Array, order: int = 0) -> Array:
        """The piecewise cubic, or a derivative, at x."""
        cells, places = self.locate(x)
        values, odd = np.empty(len(x)), np.flatnonzero((places < 0) | (places > 1) | (order > 0))
        _kernels().evaluate(self.widths, cells, places, states, values)
        if len(odd):
            values[odd] = (self.rows(cells[odd], x[odd], order) * states[cells[odd]]).sum(axis=1)
        return values

    def rows(self, cells: Array, x: Array, order: int = 0) -> Array:
        """What multiplies a cell's state to give f(x) or a derivative; straight past the ends."""
        inside, span = np.clip(x, *self.knots[[0, -1]]), self.knots[-1] - self.knots[0]
        h, u, beyond = self.widths[cells], self.places(cells, inside), (x - inside) / span
        t, zero = h * u, np.zeros(len(x))
        slope = np.array([zero, zero + 1, t * (1 - u / 2), t * u / 2])
        if order == 0:
            return (
                np.array([zero + 1, t, t * t * (0.5 - u / 6), t * t * u / 6]) + beyond * slope
            ).T
        rows = slope if order == 1 else np.array([zero, zero, 1 - u, u]) * (beyond == 0)
        return rows.T / span**order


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
        self, lam: float, pulse: Array = _NO_PULSE, spreads: Array = _NO_SPREADS
    ) -> tuple[Array, float]:
        """The fit to a response of zero."""
        sums, states = np.zeros((2, *self.states.shape))
        scratch = np.empty((len(sums), 5)), states, spreads
        return states, _kernels().solve(self.cells.widths, self.rows, sums, lam, pulse, *scratch)[0]

    def __call__(self, x: Array, order: int = 0) -> Array:
        return self.cells.evaluate(self.states, x, order)

    @cached_property
    def _spreads(self) -> Array:
        spreads = np.empty(self.rows.shape)
        self._solve(self.lam, spreads=spreads)
        return spreads

    @cached_property
    def reference_edf(self) -> float:
        """trace(2S - S^2), which is the edf less its derivative in log(lam)."""
        up, down = (self._solve(self.lam * math.exp(step))[1] for step in (1e-3, -1e-3))
        return self.edf - (up - down) / 2e-3

    def _combined(
        self, points: Sequence[Sequence[Array]], weights: Sequence[float]
    ) -> tuple[Array, Array]:
        """A weighted sum over sets of points that lie close together, so that they share cells."""
        cells = self.cells.locate(points[0][0])[0]
        rows = (w * self.cells.rows(cells, x) for w, (x,) in zip(weights, points, strict=True))
        return cells, np.asarray(sum(rows))

    def variance(self, points: Sequence[Sequence[Array]], weights: Sequence[float]) -> Array:
        """The Bayesian variance at unit scale of a weighted sum of values (Wahba 1983)."""
        cells, places = self.cells.locate(points[0][0])
        if list(weights) == [1.0] and 0 <= places.min(initial=0) <= places.max(initial=0) <= 1:
            values = np.empty(len(cells))
            _kernels().variances(self.cells.widths, cells, places, self._spreads, values)
            return values
        rows = self._combined(points, weights)[1]
        return np.square(self._spreads[cells] @ rows[:, :, None]).sum(axis=(1, 2))

    def covariance(self, points: Sequence[Sequence[Array]], weights: Sequence[float]) -> Array:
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
    left, right = 2 * table[:, 2] / h**2, (2 * table[:, 2] + 6 * table[:, 3]) / h**2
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
        self.x, self.cells = x, Cells(knots)
        self._located = self.cells.widths, *self.cells.locate(x)
        self._gains, self._states = np.empty((len(knots) - 1, 5)), np.empty((len(knots) - 1, 4))
        self.lam = math.nan

    def reweight(self, weights: Array) -> None:
        self.weights, self.rows = np.ascontiguousarray(weights), np.zeros((len(self._gains), 4, 4))
        _kernels().add_gram(*self._located, self.weights, self.rows)
        _kernels().factorise(self.rows)
        total = float(self.rows[:, 0, 0].sum())
        least = total / len(self.x) * max(self.cells.widths.min(), 1e-25) ** 3
        self.log_bounds = math.log(least) - 14, math.log(total) + 14

    def _sums(self, y: Array) -> Array:
        sums = np.zeros(self._states.shape)
        _kernels().add_sums(*self._located, self.weights * y, sums)
        return sums

    def _solve(self, sums: Array, lam: float, spreads: Array = _NO_SPREADS) -> tuple[float, float]:
        scratch = self._gains, self._states, spreads
        return _kernels().solve(self.cells.widths, self.rows, sums, lam, _NO_PULSE, *scratch)

    def smooth(self, y: Array) -> tuple[SplineCurve, Array]:
        """The fitted curve, and its values at x."""
        low, high = self.log_bounds
        lam = min(max(self.lam, math.exp(low - 6)), math.exp(high + 30))
        edf, fitted = self._solve(self._sums(y), lam)[0], np.empty(len(y))
        _kernels().evaluate(*self._located, self._states, fitted)
        return SplineCurve(self.cells, self._states.copy(), self.rows, lam, edf), fitted

    def lam_for_edf(self, edf: float) -> float:
        """By regula falsi on log(edf - 2), which is nearly straight in log(lam)."""
        nothing, (low, high) = np.zeros(self._states.shape), self.log_bounds
        if edf <= 2:
            return math.inf

        def excess(log_lam: float) -> float:
            found = self._solve(nothing, math.exp(log_lam))[0]
            return math.log(max(found - 2, 1e-14) / (edf - 2))

        at = math.log(self.lam) if 0 < self.lam < math.inf else high - 17 - 4 * math.log(edf)
        at, slope = min(max(at, low), high), -0.3
        value = excess(at)
        for _ in range(60):
            low, high = (at, high) if value > 0 else (low, at)
            if abs(value) < 1e-9 or high - low < 1e-9:
                break
            guess = at - value / slope if slope < 0 else math.nan
            guess = guess if low < guess < high else (low + high) / 2
            found = excess(guess)
            at, value, slope = guess, found, (found - value) / (guess - at)
        return math.exp(at)

    def lam_by_gcv(self, y: Array) -> float:
        errors, n = self._detrended(y), len(y)
        sums, total = self._sums(errors), float(errors @ (self.weights * errors))

        def gcv(lam: float) -> tuple[float, float]:
            edf, explained = self._solve(sums, lam)
            return max(total - explained, 1e-14 * total) / max(1 - edf / n, 1e-9) ** 2, edf

        return self._minimise(gcv)

    def lam_by_cv(self, y: Array) -> float:
        """As in R, rows that share a value of x are left out together."""
        errors, values = self._detrended(y), Numbers.of(self.x).distinct
        groups = values[1:].searchsorted(self.x, side="right")
        weights = np.bincount(groups, self.weights)
        means = np.bincount(groups, self.weights * errors) / weights
        sums, rows = self._sums(errors), (self.cells.widths, *self.cells.locate(values))
        spreads, (fitted, spread) = np.empty(self.rows.shape), np.empty((2, len(values)))

        def cv(lam: float) -> tuple[float, float]:
            edf, _ = self._solve(sums, lam, spreads)
            _kernels().evaluate(*rows, self._states, fitted)
            _kernels().variances(*rows, spreads, spread)
            missed = (means - fitted) / (1 - weights * spread)
            return float(weights[judged] @ np.square(missed[judged])), edf

        # A value so far out that even a line passes through it cannot be predicted from the rest.
        judged: Any = slice(None)
        cv(math.exp(self.log_bounds[1]))
        judged = weights * spread < 0.999
        return self._minimise(cv)

    def _detrended(self, y: Array) -> Array:
        """y less its straight line, so that sums of squares do not cancel."""
        errors, fitted = y - y.mean(), np.empty(len(y))
        self._solve(self._sums(errors), math.exp(self.log_bounds[1] + 30))
        _kernels().evaluate(*self._located, self._states, fitted)
        errors -= fitted
        return errors * (abs(errors).max() > 1e-14 * abs(y).max())

    def _minimise(self, criterion: Callable[[float], tuple[float, float]]) -> float:
        """Walk down in lam, and refine the best valley. A dip at interpolation comes last."""
        from scipy.optimize import minimize_scalar

        low, high = self.log_bounds
        stride, most = 1.5 if len(self._gains) < 20_000 else 2.5, 0.998 * len(self.cells.knots)
        places, values = [high], [criterion(math.exp(high))[0]]
        if not values[0] > 0:
            return math.inf
        for place in np.arange(high - 14, low, -stride).tolist():
            value, edf = criterion(math.exp(place))
            places.append(place)
            values.append(value if value == value else math.inf)
            hopeless = edf > 50 and value > min(values) * (1 + 2000 / len(self.x))
            if edf > most or hopeless:
                break
        valleys = [
            i for i in range(len(values) - 1) if values[i] <= min(values[max(i - 1, 0) : i + 2])
        ]
        best = min(valleys, key=values.__getitem__, default=len(values) - 1)
        if values[-1] < 0.2 * values[best] or (edf < most and values[-1] < values[best]):
            best = len(values) - 1
        bounds = places[min(best + 1, len(places) - 1)], places[max(best - 1, 0)]
        found = minimize_scalar(
            lambda at: criterion(math.exp(at))[0], bounds=bounds, options={"xatol": 1e-3}
        )
        return math.exp(found.x if found.fun < values[best] else places[best])
