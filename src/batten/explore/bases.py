"""R's basis functions on arrays, and the model matrix of a formula."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from batten.arrays import Array
from batten.bases import bins
from batten.bases.polynomial import Polynomial, polynomial
from batten.bases.regression import b_spline, natural_spline
from batten.bases.spline import Spline
from batten.data.frames import make_table, read_vector
from batten.data.rows import Block
from batten.data.summaries import Numbers
from batten.data.threads import computing
from batten.families import resolve
from batten.frame.expressions import single_numbers
from batten.inference.new_data import Prepared
from batten.model.assembly import parametric_training
from batten.tables import Data, Panels, Plot, UserTable


def _numbers(values: ArrayLike, name: str = "x") -> Array:
    column = read_vector(values, name)
    return single_numbers(column, Block({}, range(len(column))), name)


def _optional(values: ArrayLike | None, name: str) -> Array | None:
    return None if values is None else _numbers(values, name)


class Basis(np.ndarray):
    """A basis matrix, (n, columns), that remembers how it was made.

    Call it on new values to get their rows of the same basis.
    """

    _basis: Spline | Polynomial
    _range: tuple[float, float]

    @classmethod
    def _of(cls, basis: Spline | Polynomial, x: Array, extent: tuple[float, float]) -> "Basis":
        matrix = np.ascontiguousarray(basis(x)).view(cls)
        matrix[np.isnan(x)] = np.nan
        matrix._basis = basis
        matrix._range = extent
        return matrix

    def __array_finalize__(self, source: Any) -> None:
        self.__dict__.update(getattr(source, "__dict__", {}))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)  # arithmetic on a basis gives an ordinary array
        return plain[()] if return_scalar else plain

    def __reduce__(self) -> Any:
        return np.ndarray.view, (np.asarray(self), Basis), self.__dict__

    def __setstate__(self, state: Any) -> None:
        self.__dict__.update(state)

    @computing()
    def __call__(self, new: ArrayLike) -> "Basis":
        """The same basis at new values."""
        return Basis._of(self._basis, _numbers(new), self._range)

    @property
    def knots(self) -> Array:
        """The interior knots. A polynomial has none."""
        if not isinstance(self._basis, Spline):
            return np.empty(0)
        return self._basis.knots[self._basis.degree + 1 : -self._basis.degree - 1].copy()

    @property
    def boundary_knots(self) -> tuple[float, float]:
        return self._basis.boundary if isinstance(self._basis, Spline) else self._range

    def plot(self, ax: Panels = None) -> Plot:
        """Draw each basis function over the range of the data, and the knots."""
        from batten.present.fit_plots import plot_basis

        grid = np.linspace(*self._range, 400)
        return plot_basis(grid, np.asarray(self(grid)), self.knots, ax)


class Binned(pd.Categorical):
    """The bin of each value, as a pandas Categorical. Call it on new values to bin them alike."""

    _bins: bins.Bins
    _range: tuple[float, float]

    @classmethod
    def _of(cls, binning: bins.Bins, x: Array, extent: tuple[float, float]) -> "Binned":
        binned = cls.from_codes(binning(x).codes, list(binning.levels))
        binned._bins = binning
        binned._range = extent
        return binned

    def __call__(self, new: ArrayLike) -> "Binned":
        """The same bins for new values; missing outside the breaks."""
        return Binned._of(self._bins, _numbers(new), self._range)

    @property
    def breaks(self) -> Array:
        return self._bins.breaks.copy()

    def plot(self, ax: Panels = None) -> Plot:
        """Draw each bin's indicator over the range of the data, and the breaks."""
        from batten.present.fit_plots import plot_basis

        grid = np.linspace(*self._range, 2000)
        columns = self._bins(grid).codes[:, None] == np.arange(len(self._bins.levels))
        return plot_basis(grid, columns.astype(float), self.breaks[1:-1], ax)


@computing()
def poly(x: ArrayLike, degree: int = 1, *, raw: bool = False) -> Basis:
    """Orthogonal polynomials of degree 1 to `degree`, or plain powers if `raw`, as R's `poly`."""
    summary = Numbers.of(values := _numbers(x))
    return Basis._of(polynomial(summary, degree, raw), values, summary.range)


@computing()
def bs(
    x: ArrayLike,
    df: int | None = None,
    *,
    knots: ArrayLike | None = None,
    degree: int = 3,
    intercept: bool = False,
    boundary_knots: ArrayLike | None = None,
) -> Basis:
    """B-splines on the interior `knots`, or `df` columns with knots at quantiles, as R's `bs`."""
    summary = Numbers.of(values := _numbers(x))
    inner = _optional(knots, "knots")
    outer = _optional(boundary_knots, "boundary_knots")
    return Basis._of(b_spline(summary, df, inner, degree, intercept, outer), values, summary.range)


@computing()
def ns(
    x: ArrayLike,
    df: int | None = None,
    *,
    knots: ArrayLike | None = None,
    intercept: bool = False,
    boundary_knots: ArrayLike | None = None,
) -> Basis:
    """Natural cubic splines, which are straight beyond the boundary knots, as R's `ns`."""
    summary = Numbers.of(values := _numbers(x))
    inner = _optional(knots, "knots")
    outer = _optional(boundary_knots, "boundary_knots")
    return Basis._of(natural_spline(summary, df, inner, intercept, outer), values, summary.range)


@computing()
def cut(
    x: ArrayLike,
    breaks: ArrayLike,
    *,
    labels: Sequence[str] | None = None,
    include_lowest: bool = False,
    right: bool = True,
) -> Binned:
    """Bins between `breaks`, or that many bins of equal width, as R's `cut`."""
    summary = Numbers.of(values := _numbers(x))
    edges = read_vector(breaks, "breaks")
    edges = edges if isinstance(edges, np.ndarray) else _numbers(breaks, "breaks")
    return Binned._of(
        bins.cut(summary, edges, labels, include_lowest, right), values, summary.range
    )


@computing()
def ntile(x: ArrayLike, n: int) -> Binned:
    """`n` bins of equal count, labelled from "1". Tied values share a bin."""
    summary = Numbers.of(values := _numbers(x))
    return Binned._of(bins.ntile(summary, n), values, summary.range)


@computing()
def model_matrix(formula: str, data: Data, *, missing: str = "warn") -> UserTable:
    """The columns that `lm` would fit, in R's order. A row with a missing value is all NaN."""
    training, terms = parametric_training(formula, data, resolve("gaussian"), None, missing, False)
    rows = Prepared(training.rows.block, 0.0, len(training.table))
    columns = {
        name: column
        for term in terms
        for name, column in zip(term.names, rows.placed(term(rows.block).T), strict=True)
    }
    return make_table(columns, training.table.kind)
