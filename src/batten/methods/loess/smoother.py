"""Fitting a loess surface to rows: their order, scaling, ties and robustness weights."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from batten.arrays import Array, are_unit
from batten.data.summaries import TIE
from batten.errors import BattenError, Note
from batten.limits import number_between, whole_number
from batten.methods.loess.kd_tree import build_tree
from batten.methods.loess.local_fits import Cloud, LocalFits, Neighbourhoods, kernels
from batten.methods.loess.surface import CELL_SHARE, LoessSurface, distinct_columns, interpolate

_MOST_TIED = 2_000  # distinct points for which the direct surface stands in when ties are heavy
_TRIMMED = 0.1  # share at each end of a variable that its scale ignores, as in R
_REWEIGHTINGS = 3  # R's four iterations, less the first fit
_CUT_OFF = 6  # median absolute residuals, at which the bisquare reaches zero (Cleveland 1979)


def _sorted(x: Array) -> tuple[Array, Array]:
    """A stable argsort, and the sorted values. NumPy's is slow, unless x is nearly in order."""
    order = np.empty(len(x), dtype=np.intp)
    low = x.min()
    kernels().rough_order(np.ascontiguousarray(x), low, x.max() - low or 1.0, order)
    rough = x.take(order)
    finer = rough.argsort(kind="stable")
    return order.take(finer), rough.take(finer)


def _merge_near_ties(x: Array, ordered: Array) -> None:
    """Give values that differ only by rounding the least of them. `ordered` is a sorted x."""
    gaps = np.diff(ordered)
    tie = TIE * (ordered[3 * len(x) // 4] - ordered[len(x) // 4])
    if np.count_nonzero(gaps[gaps <= tie]) > len(x) // 1000:  # a few are chance, and harmless
        starts = ordered[np.append(True, gaps > tie)]
        for values in (x, ordered):
            values[:] = starts[starts.searchsorted(values, side="right") - 1]


class LoessSmoother:
    """Smooths any response against one to four variables. Set the weights, then call `smooth`."""

    def __init__(
        self, columns: Sequence[Array], span: float, degree: int, direct: bool = False
    ) -> None:
        if whole_number("degree", degree) > 2:
            raise BattenError(f"degree must be 0, 1 or 2, not {degree:g}.")
        if number_between("span", span, 0) * len(columns[0]) < 2:
            raise BattenError(
                f"span = {span:g} leaves fewer than two of {len(columns[0])} points to a fit."
            )
        span = float(span)
        degree = int(degree)
        self.order, first = _sorted(columns[0])
        self._columns = columns
        points = np.array([first, *(column.take(self.order) for column in columns[1:])])
        ordered = [first, *np.sort(points[1:])]
        for row, values in zip(points, ordered, strict=True):
            _merge_near_ties(row, values)
        self._centre = points[:, len(self.order) // 2].copy()
        self._divisor = np.array([_trimmed_sd(x) if len(points) > 1 else 1.0 for x in ordered])
        points -= self._centre[:, None]
        if len(points) > 1:
            points /= self._divisor[:, None]
        self.cloud = Cloud(points, span, degree)
        self.tree = (
            None
            if direct
            else build_tree(self.cloud.points, math.floor(len(self.order) * span * CELL_SHARE))
        )
        self.degenerate = False

    @cached_property
    def _distinct(self) -> tuple[Array, Array]:
        return distinct_columns(self.cloud.points)

    @cached_property
    def _neighbourhoods(self) -> Neighbourhoods:
        return self.cloud.around(self.tree.vertices if self.tree else self._distinct[0])

    @property
    def notes(self) -> list[Note]:
        text = (
            "Some neighbourhoods hold too few distinct values for the local polynomial, so a lower "
            "degree is used there. A larger span avoids this."
        )
        return [Note(text)] if self.degenerate else []

    def reweight(self, weights: Array) -> None:
        self._prior = np.ones(len(weights)) if are_unit(weights) else weights.take(self.order)

    def _fit(self, weights: Array, y: Array) -> LocalFits:
        fits = self._neighbourhoods.fit(weights, y)
        if not (self.degenerate or fits.full_rank.all()):
            self.degenerate = True
            if self.tree and len(self._distinct[0]) <= _MOST_TIED:
                self.tree = None  # interpolation would join fits that are not determined
                del self._neighbourhoods
                return self._fit(weights, y)
        return fits

    def smooth(self, y: Array, robustness: Array | None = None) -> tuple[LoessSurface, Array]:
        """The fitted surface, and its values at the rows."""
        weights = self._prior if robustness is None else self._prior * robustness.take(self.order)
        ordered = y.take(self.order)
        fits = self._fit(weights, ordered)
        values = fits.values
        fitted = np.empty(len(y))
        if self.tree and len(self._columns) == 1:
            fitted = interpolate(self.tree, values.ravel(), self._columns[0][None] - self._centre)
        elif self.tree:
            fitted[self.order] = interpolate(self.tree, values.ravel(), self.cloud.points)
        else:
            fitted[self.order] = values[self._distinct[1], 0]
        surface = LoessSurface(
            cloud=self.cloud,
            centre=self._centre,
            divisor=self._divisor,
            y=ordered,
            prior=self._prior,
            robust=weights,
            tree=self.tree,
            vertex_fits=fits if self.tree else None,
        )
        return surface, fitted


class TiedLoessSmoother(LoessSmoother):
    """Loess of the mean response at each distinct point, as `lo` is in R's gam package.

    The span is then a share of the distinct points, not of the rows.
    """

    def __init__(self, columns: Sequence[Array], span: float, degree: int) -> None:
        merged = np.array(columns)
        for row in merged:
            _merge_near_ties(row, np.sort(row))
        points, self._groups = distinct_columns(merged)
        super().__init__(list(points.T), span, degree)

    def reweight(self, weights: Array) -> None:
        self._row_weights = weights
        self._totals = np.bincount(self._groups, weights)
        super().reweight(self._totals)

    def smooth(self, y: Array, robustness: Array | None = None) -> tuple[LoessSurface, Array]:
        surface, fitted = super().smooth(
            np.bincount(self._groups, self._row_weights * y) / self._totals
        )
        return surface, fitted.take(self._groups)


def _trimmed_sd(x: Array) -> float:
    """That of sorted values without the lowest and highest tenth, or else of all."""
    trim = math.ceil(_TRIMMED * len(x))
    middle = x[trim : len(x) - trim]
    return float(
        middle.std(ddof=1) if len(middle) > 1 and middle[0] < middle[-1] else x.std(ddof=1)
    )


def robust_fit(
    smoother: LoessSmoother, y: Array, weights: Array
) -> tuple[LoessSurface, Array, Array]:
    """Reweight by (1 - (residual / limit)^2)^2. Also returns the residuals that set the scale.

    Those are the residuals of the pseudo-values of Cleveland, Grosse and Shyu (1992).
    """
    surface, fitted = smoother.smooth(y)
    robustness = np.ones(len(y))
    for _ in range(_REWEIGHTINGS):
        limit = _CUT_OFF * np.median(abs(y - fitted))
        if not limit > 1e-13 * abs(y).max():
            break
        robustness = np.square(np.maximum(1 - np.square((y - fitted) / limit), 1e-6))
        surface, fitted = smoother.smooth(y, robustness)
    errors = y - fitted
    limit = np.square(_CUT_OFF * np.median(abs(errors) * np.sqrt(weights))) / 5
    slopes = (1 - errors**2 * weights / limit) * np.sqrt(robustness) if limit > 0 else np.ones(1)
    pseudo = fitted + robustness * errors / slopes.mean()
    return surface, fitted, pseudo - smoother.smooth(pseudo)[1]
