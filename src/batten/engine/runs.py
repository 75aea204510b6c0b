"""Margins and their products as runs of four consecutive non-zeros (see `kernels`)."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from batten.arrays import Array
from batten.bases.spline import Spline
from batten.data.rows import Block
from batten.engine import kernels
from batten.terms.term import Expansion, Indicator, Margin, Term, row_product

_GUIDE_BINS = 4096


def empty_runs(rows: int, runs: int) -> tuple[Array, Array]:
    return np.empty((rows, runs), dtype=np.int32), np.empty((rows, runs, 4))


def run_widths(columns: int) -> list[int]:
    return [min(4, columns - start) for start in range(0, columns, 4)]


class CellSearch:
    """Finds values among sorted breaks.

    A guide gives the number of breaks before each of many even bins. A bisection of fixed length,
    from `stride` down to one, then passes those within the bin.
    """

    def __init__(self, breaks: Array) -> None:
        bins = max(_GUIDE_BINS, 8 * len(breaks))
        span = breaks[-1] - breaks[0]
        density = bins / span if span else 1.0
        slots = ((breaks - breaks[0]) * density + 1.0).astype(np.intp)
        counts = np.bincount(slots, minlength=bins + 2)
        guide = (counts.cumsum() - counts).astype(np.int32)
        stride = 1 << (int(counts.max()).bit_length() - 1)
        self._fields = np.append(breaks, np.full(2 * stride, np.nan)), guide, density, stride

    def __call__(self, x: Array) -> Array:
        """As `breaks.searchsorted(x, "right")`."""
        cells = np.empty(len(x), dtype=np.intp)
        kernels.find_cells(np.ascontiguousarray(x), *self._fields, cells)
        return cells


def find_cells(breaks: Array, x: Array) -> Array:
    """The interval between sorted breaks that holds each value, or the nearest."""
    return CellSearch(breaks[1:-1])(x) if len(breaks) > 2 else np.zeros(len(x), dtype=np.intp)


class _SplineTable:
    """A spline of degree at most three, laid out for `kernels.put_spline`."""

    def __init__(self, spline: Spline) -> None:
        pieces = spline.pieces
        order = spline.degree + 1
        table = np.zeros((len(pieces.table), 4, 4))
        table[:, :order, :order] = pieces.table
        self.spline = spline
        self.search = CellSearch(pieces.breaks)
        self.arrays = pieces.origin, pieces.rate, pieces.first, table

    def put(self, starts: Array, values: Array, run: int, base: int, x: Array) -> None:
        x = np.ascontiguousarray(self.spline.wrapped(x))
        kernels.put_spline(starts, values, run, base, self.search(x), x, *self.arrays)


class MarginRuns:
    """One margin: `width` consecutive non-zeros among `size` local columns.

    A spline with at most `most_local` B-splines is kept as those, and `matrix` maps them to its
    columns. Anything else but a factor is dense.
    """

    def __init__(self, margin: Margin, most_local: int) -> None:
        self.margin = margin
        self.size = self.width = margin.size
        self.matrix: Array | None = None
        self._table: _SplineTable | None = None
        basis = margin.basis if isinstance(margin, Expansion) else None
        if isinstance(margin, Indicator):
            self.width = 1
        elif isinstance(basis, Spline) and basis.degree <= 3:
            self._table = _SplineTable(basis)
            if len(basis.matrix) <= most_local:
                self.size = len(basis.matrix)
                self.width = basis.degree + 1
                self.matrix = basis.matrix
            else:
                self._padded = np.pad(basis.matrix, ((0, 3), (0, -basis.size % 4)))

    @property
    def sums_to_one(self) -> bool:
        """B-splines do, but far out a polynomial's would lose that to rounding."""
        return self.matrix is not None and bool(
            self._table and self._table.spline.beyond != "polynomial"
        )

    def columns(self, block: Block) -> Array:
        """The margin's own columns, (n, size), of a margin that is not kept local."""
        if self._table is None:
            return self.margin(block)
        run = empty_runs(len(block), 1)
        columns = np.empty((len(block), self._padded.shape[1]))
        self._table.put(*run, 0, 0, block[self.margin.keys[0]])
        kernels.run_times_matrix(*run, self._padded, columns)
        return columns[:, : self.size]

    def put(self, starts: Array, values: Array, run: int, base: int, block: Block) -> None:
        """Write the margin from `run` on, with its columns numbered from `base`."""
        if isinstance(self.margin, Indicator):
            codes = np.ascontiguousarray(block[self.margin.keys[0]].codes, dtype=np.int32)
            kernels.put_levels(starts, values, run, base, codes, self.size)
        elif self._table and self.matrix is not None:
            self._table.put(starts, values, run, base, block[self.margin.keys[0]])
        else:
            kernels.put_columns(starts, values, run, base, self.columns(block))


class TermColumns:
    """Terms' own columns, (n, size), with their splines evaluated by the kernels."""

    def __init__(self, terms: Mapping[int, Term]) -> None:
        self._terms = terms
        self._margins = {i: [MarginRuns(m, 0) for m in term.margins] for i, term in terms.items()}

    def __call__(self, i: int, block: Block) -> Array:
        factors = [margin.columns(block) for margin in self._margins[i]]
        return self._terms[i].finished(row_product(factors, len(block)))


class ProductRuns:
    """The row-wise Kronecker product of margins."""

    def __init__(self, margins: Sequence[MarginRuns]) -> None:
        self.margins = margins
        self.size = math.prod(margin.size for margin in margins)
        self.widths = run_widths(margins[-1].width) * math.prod(m.width for m in margins[:-1])

    def to_local(self, x: Array) -> Array:
        """(kron of the margins' matrices) @ x, a margin at a time."""
        before = 1
        for m in self.margins:
            if m.matrix is not None:
                x = m.matrix @ x.reshape(before, m.margin.size, -1)
            before *= m.size
        return x.reshape(before, -1)

    def from_local(self, x: Array) -> Array:
        """The transpose of `to_local`."""
        before = 1
        for m in self.margins:
            if m.matrix is not None:
                x = m.matrix.T @ x.reshape(before, m.size, -1)
            before *= m.margin.size
        return x.reshape(before, -1)

    def put(self, starts: Array, values: Array, run: int, base: int, block: Block) -> None:
        inner = self.margins[-1]
        inner.put(starts, values, run, base, block)
        count = len(run_widths(inner.width))
        stride = inner.size
        for margin in self.margins[-2::-1]:
            outer = empty_runs(len(block), len(run_widths(margin.width)))
            margin.put(*outer, 0, 0, block)
            kernels.multiply_runs(starts, values, run, count, *outer, margin.width, stride)
            count = count * margin.width
            stride = stride * margin.size
