"""Splines as a small matrix times B-splines, tabulated as polynomial pieces."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.data.summaries import LEAST_BY_KERNEL


class Pieces(NamedTuple):
    """The B-splines on each cell, as polynomials in u = (x - origin) * rate.

    Cell c lies between `breaks[c - 1]` and `breaks[c]`; the first and last are unbounded.
    `table[c, power, j]` belongs to B-spline `first[c] + j`.
    """

    breaks: Array
    origin: Array
    rate: Array
    first: Array
    table: Array


@dataclass(frozen=True)
class Spline:
    """The columns B(x) @ matrix, for the B-splines B of `degree` on the full `knots` vector.

    `beyond` the boundary the columns go on as a "line", as the "polynomial", or "periodic".
    """

    knots: Array
    degree: int
    matrix: Array
    beyond: str = "line"

    def __post_init__(self) -> None:
        if len(self.matrix) != len(self.knots) - self.degree - 1 or not 0 <= self.degree <= 60:
            raise ValueError("a spline's knots and matrix differ in size")

    @property
    def size(self) -> int:
        return self.matrix.shape[1]

    @property
    def boundary(self) -> tuple[float, float]:
        return float(self.knots[self.degree]), float(self.knots[-self.degree - 1])

    def times(self, matrix: Array) -> "Spline":
        """The basis whose columns are these times `matrix`."""
        product = Spline(self.knots, self.degree, self.matrix @ matrix, self.beyond)
        product.__dict__["pieces"] = self.pieces
        return product

    def wrapped(self, x: Array) -> Array:
        """x moved into the period, if there is one."""
        if self.beyond != "periodic":
            return x
        low, high = self.boundary
        return x - (high - low) * np.floor((x - low) / (high - low))

    def locate(self, x: Array) -> tuple[Array, Array]:
        """Each value's cell, and its position u there."""
        pieces = self.pieces
        x = self.wrapped(x)
        cell = pieces.breaks.searchsorted(x, side="right")
        return cell, (x - pieces.origin[cell]) * pieces.rate[cell]

    def local(self, x: Array) -> tuple[Array, Array]:
        """The first B-spline that is not zero at each value, and the values from that one on."""
        cell, u = self.locate(x)
        powers = np.vander(u, self.degree + 1, increasing=True)
        return self.pieces.first[cell], np.einsum("np,npj->nj", powers, self.pieces.table[cell])

    def sums(self, x: Array) -> Array:
        """The columns' sums over sorted x, from the sums of powers in each cell."""
        pieces = self.pieces
        edges = np.concatenate([[0], x.searchsorted(pieces.breaks), [len(x)]])
        sizes = edges[1:] - edges[:-1]
        powers = np.zeros(pieces.table.shape[:2])
        powers[:, 0] = sizes
        if self.degree == 3 and len(x) >= LEAST_BY_KERNEL:
            from batten.bases.spline_kernels import power_sums

            power_sums(x, edges, pieces.origin, pieces.rate, powers)
        else:
            used = sizes.nonzero()[0]
            u = (x - pieces.origin.repeat(sizes)) * pieces.rate.repeat(sizes)
            for power, raised in enumerate(accumulate([u] * self.degree, np.multiply), 1):
                powers[used, power] = np.add.reduceat(raised, edges[used])
        local = (powers[:, None] @ pieces.table).ravel()
        return np.bincount(self._local_rows.ravel(), local, len(self.matrix)) @ self.matrix

    def __call__(self, x: Array, derivative: int = 0) -> Array:
        """The columns at x, or their derivatives: (n, size)."""
        cell, u = self.locate(x)
        table = self._column_table
        for _ in range(min(derivative, len(table))):
            table = table[1:] * np.arange(1, len(table))[:, None, None] * self.pieces.rate[:, None]
        if not len(table):
            return np.zeros((len(x), self.size))
        values = table[-1].take(cell, axis=0)
        u = u.repeat(self.size).reshape(values.shape)  # quicker than broadcasting along short rows
        for coefficients in table[-2::-1]:
            values *= u
            values += coefficients.take(cell, axis=0)
        return values

    @property
    def _local_rows(self) -> Array:
        """The B-splines of each cell."""
        return self.pieces.first[:, None] + np.arange(self.degree + 1)

    @cached_property
    def _column_table(self) -> Array:
        """(power, cell, column)."""
        by_cell = self.pieces.table @ self.matrix.take(self._local_rows, axis=0)
        return np.ascontiguousarray(by_cell.swapaxes(0, 1))

    @cached_property
    def pieces(self) -> Pieces:
        return tabulate(self.knots, self.degree, linear_tails=self.beyond == "line")


def tabulate(knots: Array, degree: int, linear_tails: bool) -> Pieces:
    """Run de Boor's recurrence on polynomial coefficients, for all cells at once."""
    inner = knots[degree : len(knots) - degree]
    left = degree + np.flatnonzero(inner[1:] > inner[:-1])
    origin = knots[left]
    width = knots[left + 1] - knots[left]
    window = knots[left + np.arange(1 - degree, degree + 1)[:, None]]
    around = (window - origin) / width
    table = np.zeros((degree + 1, degree + 1, len(left)))  # power, B-spline, cell
    table[0, 0] = 1.0
    for order in range(1, degree + 1):
        low, high = around[degree - order : degree], around[degree : degree + order]
        share = table[:, :order] / (high - low)
        rising = -low * share
        rising[1:] += share[:-1]
        table[:, :order] -= rising
        table[:, 1 : order + 1] += rising

    padded = np.arange(-1, len(left) + 1)  # the first and last cells also serve beyond the boundary
    table = table.transpose(2, 0, 1).take(padded, axis=0, mode="clip")
    origin = origin.take(padded, mode="clip")
    breaks = origin[1:].copy()
    breaks[-1] = inner[-1]
    if linear_tails and degree > 1:
        origin[-1] = inner[-1]
        table[-1, 0] = table[-2].sum(axis=0)
        table[-1, 1] = np.arange(degree + 1) @ table[-2]
        table[0, 2:] = table[-1, 2:] = 0.0
    return Pieces(
        breaks=breaks,
        origin=origin,
        rate=1 / width.take(padded, mode="clip"),
        first=left.take(padded, mode="clip") - degree,
        table=np.ascontiguousarray(table),
    )


def clamped(breaks: Array, degree: int) -> Array:
    """The full knot vector with the two boundary knots repeated."""
    return np.take(breaks, np.arange(-degree, len(breaks) + degree), mode="clip")


def cubic_through(
    breaks: Array, values: Array, slopes: Array, curvatures: Array, beyond: str = "line"
) -> Spline:
    """The cubic splines with these values and derivatives, each (breaks, columns).

    The B-spline coefficients come from the de Boor-Fix formula.
    """
    knots = clamped(breaks, 3)
    gaps = (knots[3:-2] - knots[2:-3])[:, None]
    before, after = gaps[:-1], gaps[1:]
    middle = values + (after - before) / 3 * slopes - before * after / 6 * curvatures
    return Spline(knots, 3, np.concatenate([values[:1], middle, values[-1:]]), beyond)
