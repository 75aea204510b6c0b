"""A thin plate basis of several variables, tabulated on a tensor grid of cubic B-splines.

A row then has 4^d non-zeros, whatever the numbers of knots and of functions. The tabulated
functions are the basis, in fitting and in prediction alike.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from batten.arrays import Array
from batten.bases.penalised import Request
from batten.bases.radial import Radial
from batten.bases.spline import Spline, clamped
from batten.caching import cached

# The columns' root mean square error, as a share of their own. A fit then moves by a few hundredths
# of a standard error, where another random choice of mgcv's knots moves it by tenths or more.
_MOST_ERROR = 0.01
_CHECKED_POINTS = 1000
_CELL_WIDTHS = (0.85, 0.55)  # of a coarse and a fine grid, in distances between knots
_AMPLE_ROWS = 30  # for each B-spline, with which the fine grid costs little beside the rows
_MOST_CELLS = 1000  # along an axis
_MOST_ENTRIES = 2**24  # in a table: 134 MB
_WIDENING = 0.4  # of cells, for each unit of distance from a knot
_MARGIN = 0.03  # of the range, on each side, so that new rows like the old are inside the grid


@dataclass(frozen=True)
class Tabulated:
    """The spline that interpolates `radial` on the grid of `breaks`, times `matrix` if it has one.

    Beyond the grid it goes on as the radial functions do: s(x) = s(c) + r(x) - r(c), for the
    nearest point c of the grid.
    """

    radial: Radial
    breaks: tuple[Array, ...]
    matrix: Array | None = None

    @property
    def size(self) -> int:
        return self.radial.size if self.matrix is None else self.matrix.shape[1]

    def times(self, matrix: Array) -> "Tabulated":
        """The basis whose columns are these times `matrix`."""
        product = replace(self, matrix=matrix if self.matrix is None else self.matrix @ matrix)
        product.__dict__.update(axes=self.axes, _interpolant=self._interpolant)
        return product

    @cached
    def axes(self) -> list[Spline]:
        """The B-splines along each variable."""
        return [Spline(clamped(b, 3), 3, np.eye(len(b) + 2), "polynomial") for b in self.breaks]

    @cached
    def _interpolant(self) -> Array:
        """The coefficients that match `radial` at the Greville points."""
        sites = [(a.knots[1:-3] + a.knots[2:-2] + a.knots[3:-1]) / 3 for a in self.axes]
        table = self.radial(*(x.ravel() for x in np.meshgrid(*sites, indexing="ij")))
        before = 1
        for axis, x in zip(self.axes, sites, strict=True):
            table = np.linalg.inv(axis(x)) @ table.reshape(before, len(x), -1)
            before *= len(x)
        return table.reshape(before, -1)

    @cached
    def table(self) -> Array:
        """The columns' coefficients, for each product of B-splines, the last varying fastest."""
        return self._mapped(self._interpolant)

    def _mapped(self, columns: Array) -> Array:
        return columns if self.matrix is None else columns @ self.matrix

    def __call__(self, *columns: Array) -> Array:
        from scipy.sparse import csr_array

        nearest = [x.clip(b[0], b[-1]) for x, b in zip(columns, self.breaks, strict=True)]
        rows = len(nearest[0])
        places = np.zeros((rows, 1), dtype=np.intp)
        weights = np.ones((rows, 1))
        for axis, x in zip(self.axes, nearest, strict=True):
            first, local = axis.local(x)
            shape = rows, 4 * places.shape[1]
            places = (axis.size * places[:, :, None] + first[:, None, None] + np.arange(4)).reshape(
                shape
            )
            weights = (weights[:, :, None] * local[:, None]).reshape(shape)
        starts = np.arange(rows + 1) * places.shape[1]
        splines = csr_array((weights.ravel(), places.ravel(), starts), (rows, len(self.table)))
        values = splines @ self.table
        if (outside := np.not_equal(nearest, columns).any(axis=0)).any():
            far, near = (self.radial(*(x[outside] for x in at)) for at in (columns, nearest))
            values[outside] += self._mapped(far - near)
        return values


def grid_size(breaks: Sequence[Array]) -> int:
    """The number of products of B-splines."""
    return math.prod(len(b) + 2 for b in breaks)


def is_small(breaks: Sequence[Array], functions: int) -> bool:
    """Whether so many functions may be tabulated on this grid."""
    return max(map(len, breaks)) <= _MOST_CELLS and grid_size(breaks) * functions <= _MOST_ENTRIES


def tabulated(radial: Radial, request: Request) -> Radial | Tabulated:
    """The basis on a grid that is found to follow it at the data, or else the basis itself.

    A grid with more B-splines than there are rows would save nothing.
    """
    knots = radial.knots + radial.centre
    if knots.shape[1] not in (2, 3) or radial.order > 4:  # a cubic must hold the polynomials
        return radial
    spacing = _spacing(knots)
    ranges = [variable.range for variable in request.variables]
    coarse, fine = (
        tuple(_breaks(x, width * spacing, *ends) for x, ends in zip(knots.T, ranges, strict=True))
        for width in _CELL_WIDTHS
    )
    rows = len(request.rows)
    is_ample = knots.shape[1] == 2 and grid_size(fine) <= rows // _AMPLE_ROWS
    for breaks in [fine] if is_ample else [coarse, fine]:
        if grid_size(breaks) <= rows and is_small(breaks, radial.size):
            candidate = Tabulated(radial, breaks)
            if _error(candidate, request.points[:_CHECKED_POINTS]) <= _MOST_ERROR:
                return candidate
    return radial


def _error(basis: Tabulated, points: Array) -> float:
    """Of columns that have unit mean square.

    A lone point's row is far larger, as is its standard error, so its error counts in proportion.
    """
    exact = basis.radial(*points.T)
    errors = np.square(basis(*points.T) - exact).mean(axis=1)
    return float(np.sqrt((errors / np.maximum(np.square(exact).mean(axis=1), 1)).mean()))


def _spacing(knots: Array) -> Array:
    """Each knot's mean distance to its 2d nearest neighbours."""
    from scipy.spatial import KDTree

    return KDTree(knots).query(knots, 1 + 2 * knots.shape[1])[0][:, 1:].mean(axis=1)


def _breaks(knots: Array, widths: Array, low: float, high: float) -> Array:
    """Cells that are nowhere wider than a knot's own width, plus `_WIDENING` times its distance."""
    margin = _MARGIN * (high - low)
    breaks = [low - margin]
    while breaks[-1] < high + margin and len(breaks) <= _MOST_CELLS:
        breaks.append(breaks[-1] + (widths + _WIDENING * abs(knots - breaks[-1])).min())
    return np.array(breaks)
