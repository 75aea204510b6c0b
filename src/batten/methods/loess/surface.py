"""Loess: local regression, at every point or interpolated from the vertices of a k-d tree."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.threads import in_parallel
from batten.methods.loess.kd_tree import Tree, build_tree
from batten.methods.loess.local_fits import Cloud, LocalFits, blocks
from batten.methods.loess.products import Products, Traces, vertex_leverages, vertex_products
from batten.methods.smoothing.cells import Cells
from batten.methods.smoothing.smoother import Points

CELL_SHARE = 0.2  # the most points in a cell, as a share of a neighbourhood
_MOST_EXACT = 3_000  # rows for which the direct surface's second trace is taken in full
_BLOCK = 4_096
_LINE_BLOCK = 32_768


def distinct_columns(points: Array) -> tuple[Array, Array]:
    """The distinct points, (m, d), sorted, and each point's number among them."""
    if len(points) == 1:
        values, numbers = np.unique(points[0], return_inverse=True)
        return values[:, None], numbers
    centres, numbers = np.unique(points.T, axis=0, return_inverse=True)
    return centres, numbers.ravel()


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
        return self.traces.edf

    @cached_property
    def _products(self) -> Products:
        assert self.tree
        return vertex_products(self.tree, self._unrobust_fits(self.tree))

    def _unrobust_fits(self, tree: Tree) -> LocalFits:
        if tree is self.tree and self.vertex_fits and self.robust is self.prior:
            return self.vertex_fits
        return self.cloud.around(tree.vertices).fit(self.prior, self.y)

    @property
    def traces(self) -> Traces:
        """Those of the fit before any robust iteration, as in R."""
        return self._products.traces if self.tree else self._direct_statistics[1]

    @cached_property
    def leverages(self) -> Array:
        if self.tree:
            return vertex_leverages(self.tree, self._unrobust_fits(self.tree))
        return self._direct_statistics[0]

    @cached_property
    def _direct_statistics(self) -> tuple[Array, Traces]:
        centres, numbers = distinct_columns(self.cloud.points)
        hat = np.empty(len(numbers))
        squares = np.empty(len(centres))
        for chosen, start, rows in self._direct_rows(centres):
            squares[chosen] = np.einsum("ij,ij->i", rows, rows)
            members = np.flatnonzero((numbers >= chosen.start) & (numbers < chosen.stop))
            hat[members] = rows[numbers[members] - chosen.start, members - start]
        first = float(len(hat) - 2 * hat.sum() + squares[numbers].sum())
        return hat, Traces(edf=float(hat.sum()), first=first)

    def _direct_rows(self, centres: Array) -> Iterator[tuple[slice, int, Array]]:
        """Strips of the operator for sorted centres: the centres, the first row, the weights."""
        fits = self.cloud.around(centres).fit(self.prior, self.y)

        def strip(chosen: slice) -> tuple[slice, int, Array]:
            reach = fits.neighbourhoods.reach[chosen]
            return chosen, reach.min(), fits.operator(chosen, reach.min(), reach.max())

        return in_parallel(strip, blocks(len(centres), max(1, 2**19 // len(self.y))))

    @cached_property
    def second_trace(self) -> float:
        """If direct, strip by strip; for many rows, its excess over the first is a fine tree's."""
        if self.tree:
            return self._products.second_trace()
        n = len(self.y)
        first = self.traces.first
        if n > _MOST_EXACT:
            tree = build_tree(self.cloud.points, math.floor(n * self.cloud.span * CELL_SHARE / 2))
            near = vertex_products(tree, self._unrobust_fits(tree))
            return first + near.second_trace() - near.traces.first
        fits = self.cloud.around(self.cloud.points.T).fit(self.prior, self.y)

        def residual_maker(strip: slice) -> Array:
            return np.eye(strip.stop - strip.start, n, strip.start) - fits.operator(strip, 0, n)

        def squares(i: int) -> float:
            rows = residual_maker(strips[i])
            others = sum(np.square(rows @ residual_maker(strip).T).sum() for strip in strips[:i])
            return float(np.square(rows @ rows.T).sum() + 2 * others)

        strips = blocks(n, 256)
        return sum(in_parallel(squares, range(len(strips))))

    def _interpolator(self, points: Sequence[Array], weights: Sequence[float]) -> Any:
        from scipy import sparse

        assert self.tree
        parts = [self.tree.interpolation(at) for at in points]
        index = np.hstack([part[0] for part in parts])
        values = np.hstack([w * part[1] for w, part in zip(weights, parts, strict=True)])
        pointers = np.arange(len(index) + 1) * index.shape[1]
        shape = len(index), len(self.vertex_values)
        matrix = sparse.csr_array((values.ravel(), index.ravel(), pointers), shape=shape)
        matrix.sum_duplicates()
        return matrix

    def _weighted_rows(self, points: Sequence[Array], weights: Sequence[float]) -> Iterator[Array]:
        """Column blocks of the direct operator for a weighted sum of values, over sqrt(prior)."""
        fits = [self.cloud.around(at.T).fit(self.prior, self.y) for at in points]
        for part in blocks(len(self.y), max(256, 2**21 // points[0].shape[1])):
            rows = (
                w * local.operator(slice(None), part.start, part.stop)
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
                values[rows] = b.multiply(b @ self._products.covariance).sum(axis=1)
        centres, numbers = distinct_columns(np.vstack([at[:, ~inside] for at in scaled]))
        direct = np.empty(len(centres))
        for part in blocks(len(centres), 1024):
            strips = self._weighted_rows(np.split(centres[part].T, len(scaled)), weights)
            direct[part] = sum(np.einsum("ij,ij->i", rows, rows) for rows in strips)
        values[~inside] = direct[numbers]
        return values

    def covariance(self, points: Points, weights: Sequence[float]) -> Array:
        """The whole matrix of which `variance` is the diagonal."""
        scaled = [self._scaled(columns) for columns in points]
        if all(self._inside(at).all() for at in scaled):
            b = self._interpolator(scaled, weights)
            return b @ (b @ self._products.covariance).T
        return np.asarray(sum(rows @ rows.T for rows in self._weighted_rows(scaled, weights)))


def interpolate(tree: Tree, vertex_values: Array, points: Array) -> Array:
    def block(part: slice) -> None:
        index, weights = tree.interpolation(points[:, part])
        values[part] = np.einsum("ik,ik->i", vertex_values.take(index), weights)

    def along_line(part: slice) -> None:
        values[part] = cells.evaluate(states, points[0, part])

    values = np.empty(points.shape[1])
    if len(points) == 1:
        cells = Cells(tree.vertices[:, 0])
        states = cells.through(*vertex_values.reshape(-1, 2).T)
        list(in_parallel(along_line, blocks(len(values), _LINE_BLOCK)))
    else:
        list(in_parallel(block, blocks(len(values), _BLOCK)))
    return values
