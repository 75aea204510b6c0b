"""Loess: local regression, at every point or interpolated from the vertices of a k-d tree.

The interpolated fit is B L y, with L the local fits at r vertex values and slopes. Its traces and
standard errors come from r-by-r products, so nothing is n-by-n.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.threads import in_parallel
from batten.methods.loess.kd_tree import Tree, build_tree
from batten.methods.loess.local_fits import Cloud, LocalFits
from batten.methods.smoothing.cells import Cells
from batten.methods.smoothing.smoother import Points

CELL_SHARE = 0.2  # the most points in a cell, as a share of a neighbourhood
_MOST_EXACT = 3_000  # rows for which the direct surface's second trace is taken in full
_BLOCK = 16_384


def distinct_columns(points: Array) -> tuple[Array, Array]:
    """The distinct points, (m, d), sorted, and each point's number among them."""
    if len(points) == 1:
        values, numbers = np.unique(points[0], return_inverse=True)
        return values[:, None], numbers
    centres, numbers = np.unique(points.T, axis=0, return_inverse=True)
    return centres, numbers.ravel()


def _blocks(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@dataclass(frozen=True)
class Traces:
    """For the hat matrix H: its diagonal, and with M = (I - H)(I - H)', trace(M) and trace(M^2)."""

    hat: Array
    first: float
    products: Array | None = None  # U'U, where the fit is interpolated

    def second(self) -> float:
        """M = I + U C U' with C = [[LL', -I], [-I, 0]], so the traces are those of C U'U."""
        assert self.products is not None
        upper, lower = np.split(self.products, 2)
        small = np.vstack([lower[:, len(lower) :] @ upper - lower, -upper])
        return 2 * self.first - len(self.hat) + float(np.vdot(small, small.T))


@dataclass(frozen=True)
class LoessSurface:
    """A fitted surface. Rows are in the cloud's order; `robust` weights include the `prior` ones.

    Without a `tree`, and outside its box, each point gets a local fit of its own.
    """

    cloud: Cloud
    centre: Array
    divisor: Array
    y: Array
    prior: Array
    robust: Array
    tree: Tree | None
    vertex_fits: LocalFits | None

    def __post_init__(self) -> None:
        if not self.cloud.points.shape[1:] == self.y.shape == self.prior.shape == self.robust.shape:
            raise ValueError("the rows of a loess fit differ in number")

    @property
    def vertex_values(self) -> Array:
        return self.vertex_fits.values.ravel() if self.vertex_fits else np.empty(0)

    def _scaled(self, columns: Sequence[Array]) -> Array:
        return (np.array(columns) - self.centre[:, None]) / self.divisor[:, None]

    def _inside(self, points: Array) -> Array:
        return self.tree.contains(points) if self.tree else np.zeros(points.shape[1], dtype=bool)

    def __call__(self, *columns: Array) -> Array:
        points = self._scaled(columns)
        inside = self._inside(points)
        if self.tree and inside.all():
            return interpolate(self.tree, self.vertex_values, points)
        values = np.empty(len(inside))
        if self.tree:
            values[inside] = interpolate(self.tree, self.vertex_values, points[:, inside])
        centres, numbers = distinct_columns(points[:, ~inside])
        values[~inside] = self.cloud.around(centres).fit(self.robust, self.y).values[numbers, 0]
        return values

    @property
    def edf(self) -> float:
        return float(self.traces.hat.sum())

    @cached_property
    def _products(self) -> tuple[Array, Array, Array]:
        assert self.tree
        return _vertex_products(self.cloud, self.tree, self._unrobust_fits(self.tree))

    def _unrobust_fits(self, tree: Tree) -> LocalFits:
        if tree is self.tree and self.vertex_fits and self.robust is self.prior:
            return self.vertex_fits
        return self.cloud.around(tree.vertices).fit(self.prior, self.y)

    @cached_property
    def traces(self) -> Traces:
        """Those of the fit before any robust iteration, as in R."""
        if self.tree:
            return _low_rank_traces(*self._products[:2])
        centres, numbers = distinct_columns(self.cloud.points)
        hat = np.empty(len(numbers))
        squares = np.empty(len(centres))
        for chosen, start, rows in self._direct_rows(centres):
            squares[chosen] = np.einsum("ij,ij->i", rows, rows)
            members = np.flatnonzero((numbers >= chosen.start) & (numbers < chosen.stop))
            hat[members] = rows[numbers[members] - chosen.start, members - start]
        first = float(len(hat) - 2 * hat.sum() + squares[numbers].sum())
        return Traces(hat, first)

    def _direct_rows(self, centres: Array) -> Iterator[tuple[slice, int, Array]]:
        """Strips of the operator for sorted centres: the centres, the first row, the weights."""
        fits = self.cloud.around(centres).fit(self.prior, self.y)

        def strip(chosen: slice) -> tuple[slice, int, Array]:
            reach = fits.neighbourhoods.reach[chosen]
            return chosen, reach.min(), fits.operator(chosen, reach.min(), reach.max(), 1)

        return in_parallel(strip, _blocks(len(centres), max(1, 2**19 // len(self.y))))

    @cached_property
    def second_trace(self) -> float:
        """If direct, strip by strip; for many rows, its excess over the first is a fine tree's."""
        if self.tree:
            return self.traces.second()
        n = len(self.y)
        first = self.traces.first
        if n > _MOST_EXACT:
            tree = build_tree(self.cloud.points, math.floor(n * self.cloud.span * CELL_SHARE / 2))
            near = _low_rank_traces(
                *_vertex_products(self.cloud, tree, self._unrobust_fits(tree))[:2]
            )
            return first + near.second() - near.first
        fits = self.cloud.around(self.cloud.points.T).fit(self.prior, self.y)

        def residual_maker(strip: slice) -> Array:
            return np.eye(strip.stop - strip.start, n, strip.start) - fits.operator(strip, 0, n, 1)

        def squares(i: int) -> float:
            rows = residual_maker(strips[i])
            others = sum(np.square(rows @ residual_maker(strip).T).sum() for strip in strips[:i])
            return float(np.square(rows @ rows.T).sum() + 2 * others)

        strips = _blocks(n, 256)
        return sum(in_parallel(squares, range(len(strips))))

    def _interpolator(self, points: Sequence[Array], weights: Sequence[float]) -> Any:
        from scipy import sparse

        assert self.tree
        parts = [self.tree.interpolation(at) for at in points]
        index = np.vstack([part[0] for part in parts]).T
        values = np.vstack([w * part[1] for w, part in zip(weights, parts, strict=True)]).T
        pointers = np.arange(len(index) + 1) * index.shape[1]
        shape = len(index), len(self.vertex_values)
        matrix = sparse.csr_array((values.ravel(), index.ravel(), pointers), shape=shape)
        matrix.sum_duplicates()
        return matrix

    def _weighted_rows(self, points: Sequence[Array], weights: Sequence[float]) -> Iterator[Array]:
        """Column blocks of the direct operator for a weighted sum of values, over sqrt(prior)."""
        fits = [self.cloud.around(at.T).fit(self.prior, self.y) for at in points]
        for part in _blocks(len(self.y), max(256, 2**21 // points[0].shape[1])):
            rows = (
                w * local.operator(slice(None), part.start, part.stop, 1)
                for w, local in zip(weights, fits, strict=True)
            )
            yield sum(rows) / np.sqrt(self.prior[part])

    def variance(self, points: Points, weights: Sequence[float]) -> Array:
        """The variance at unit scale of a weighted sum of values."""
        scaled = [self._scaled(columns) for columns in points]
        inside = np.logical_and.reduce([self._inside(at) for at in scaled])
        values = np.empty(len(inside))
        for rows in np.array_split(
            np.flatnonzero(inside), 1 + inside.sum() * len(self.vertex_values) // 2**22
        ):
            if len(rows):
                b = self._interpolator([at[:, rows] for at in scaled], weights)
                values[rows] = b.multiply(b @ self._products[2]).sum(axis=1)
        centres, numbers = distinct_columns(np.vstack([at[:, ~inside] for at in scaled]))
        direct = np.empty(len(centres))
        for part in _blocks(len(centres), 1024):
            blocks = self._weighted_rows(np.split(centres[part].T, len(scaled)), weights)
            direct[part] = sum(np.einsum("ij,ij->i", rows, rows) for rows in blocks)
        values[~inside] = direct[numbers]
        return values

    def covariance(self, points: Points, weights: Sequence[float]) -> Array:
        """The whole matrix of which `variance` is the diagonal."""
        scaled = [self._scaled(columns) for columns in points]
        if all(self._inside(at).all() for at in scaled):
            b = self._interpolator(scaled, weights)
            return b @ (b @ self._products[2]).T
        return np.asarray(sum(rows @ rows.T for rows in self._weighted_rows(scaled, weights)))


def interpolate(tree: Tree, vertex_values: Array, points: Array) -> Array:
    def block(part: slice) -> None:
        index, weights = tree.interpolation(points[:, part])
        values[part] = np.einsum("ki,ki->i", vertex_values.take(index), weights)

    def along_line(part: slice) -> None:
        values[part] = cells.evaluate(states, points[0, part])

    values = np.empty(points.shape[1])
    if len(points) == 1:
        cells = Cells(tree.vertices[:, 0])
        states = cells.through(*vertex_values.reshape(-1, 2).T)
    list(in_parallel(along_line if len(points) == 1 else block, _blocks(len(values), 2 * _BLOCK)))
    return values


def _vertex_products(cloud: Cloud, tree: Tree, fits: LocalFits) -> tuple[Array, Array, Array]:
    """The hat matrix's diagonal, U'U for U = [B, L'], and L W^-1 L'."""
    prior = fits.weights
    width = fits.values.shape[1]
    reach = fits.neighbourhoods.reach
    size = fits.values.size
    weighted = prior.min() != prior.max()

    def block(part: slice) -> tuple[Array, ...]:
        used, b = tree.dense_interpolation(cloud.points[:, part])
        reaches = (reach[:, 0] < part.stop) & (reach[:, 1] > part.start)
        reaches[used // width] = True
        reached = np.flatnonzero(reaches.repeat(width))
        local = fits.operator(reaches, part.start, part.stop, width)
        hat = np.einsum("ki,ki->i", b, local[reached.searchsorted(used)])
        both = np.vstack([b, local])
        scaled = local / np.sqrt(prior[part]) if weighted else np.empty((0, 0))
        return hat, np.append(used, size + reached), both @ both.T, reached, scaled @ scaled.T

    hats = []
    products = np.zeros((2 * size, 2 * size))
    covariance = np.zeros((size, size))
    rows = int(np.clip(2**17 // size, 2048, _BLOCK))
    for hat, where, square, reached, noise in in_parallel(block, _blocks(len(prior), rows)):
        hats.append(hat)
        products[np.ix_(where, where)] += square
        if weighted:
            covariance[np.ix_(reached, reached)] += noise
    return (
        np.concatenate(hats),
        products,
        covariance if weighted else products[size:, size:] / prior[0],
    )


def _low_rank_traces(hat: Array, products: Array) -> Traces:
    size = len(products) // 2
    upper = products[:size]
    lower = products[size:]
    first = float(len(hat) - 2 * hat.sum() + np.vdot(upper[:, :size], lower[:, size:]))
    return Traces(hat, first, products)
