"""The k-d tree at whose vertices loess is fitted, and the cubic interpolation between them.

Cleveland and Grosse (1991). Each vertex has 1 + d numbers: a value and a gradient.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batten.arrays import Array

_MARGIN = 0.005  # of the range, by which the outer box is wider at each end, as in R


@dataclass(frozen=True)
class Tree:
    """Node i has the box `boxes[i]`, (2, d). Unless `axes[i]` is -1 it is split across that axis,
    into node `children[i]` and the next."""

    boxes: Array
    axes: Array
    children: Array

    @cached_property
    def _corners(self) -> Array:
        return np.array(list(itertools.product((0, 1), repeat=self.boxes.shape[2])))

    @cached_property
    def _numbered(self) -> tuple[Array, Array]:
        places = self.boxes[:, self._corners, np.arange(self.boxes.shape[2])]
        vertices, numbers = np.unique(
            places.reshape(-1, places.shape[2]), axis=0, return_inverse=True
        )
        return vertices, numbers.reshape(places.shape[:2])

    @property
    def vertices(self) -> Array:
        """(v, d), in lexical order."""
        return self._numbered[0]

    def contains(self, points: Array) -> Array:
        low, high = self.boxes[0, :, :, None]
        return ((points >= low) & (points <= high)).all(axis=0)

    def _leaves(self, points: Array) -> Array:
        nodes = np.zeros(points.shape[1], dtype=np.intp)
        each = np.arange(points.shape[1])
        cuts = self.boxes[self.children, 1, self.axes]
        while (split := (axes := self.axes[nodes]) >= 0).any():
            nodes = np.where(
                split, self.children[nodes] + (points[axes, each] > cuts[nodes]), nodes
            )
        return nodes

    def interpolation(self, points: Array) -> tuple[Array, Array]:
        """For points (d, n): the numbers that each draws on, and their weights, both (K, n)."""
        if len(points) == 1:
            knots = self.vertices[:, 0]
            left = knots[1:-1].searchsorted(points[0])
            weights = _hermite(points[0], knots[left], knots[left + 1])
            return 2 * left + np.arange(4)[:, None], weights.reshape(4, -1)
        leaves = self._leaves(points)
        boxes = self.boxes[leaves]
        numbers = self._numbered[1][leaves]
        cubics = [_hermite(x, *boxes[:, :, axis].T) for axis, x in enumerate(points)]
        terms = []
        for corner, vertex in zip(self._corners, numbers.T, strict=True):
            terms += _tensor_terms(
                vertex, [cubic[end] for cubic, end in zip(cubics, corner, strict=True)]
            )
        if len(points) == 2:
            terms = [(index, -weight) for index, weight in terms]
            terms += self._edge_terms(points, boxes, cubics)
        return np.array([index for index, _ in terms]), np.array([weight for _, weight in terms])

    def dense_interpolation(self, points: Array) -> tuple[Array, Array]:
        """For sorted points: the numbers that any draws on, and a row of weights for each."""
        if len(points) == 1:
            first, last = self.vertices[1:-1, 0].searchsorted(points[0, [0, -1]])
            if first == last:
                weights = _hermite(points[0], *self.vertices[first : first + 2, 0])
                return 2 * first + np.arange(4), weights.reshape(4, -1)
        index, weights = self.interpolation(points)
        drawn_on = np.bincount(index.ravel()) > 0
        count = points.shape[1]
        cells = ((drawn_on.cumsum() - 1) * count).take(index) + np.arange(count)
        dense = np.bincount(cells.ravel(), weights.ravel(), drawn_on.sum() * count)
        return np.flatnonzero(drawn_on), dense.reshape(-1, count)

    def _edge_terms(
        self, points: Array, boxes: Array, cubics: list[Array]
    ) -> list[tuple[Array, Array]]:
        """Blend each side's own cubic, through every vertex on it, so that cells join up."""
        terms = []
        for along, across in ((0, 1), (1, 0)):
            keys = self.vertices[:, across] + 1j * self.vertices[:, along]
            order = np.argsort(keys)
            for side in (0, 1):
                line = boxes[:, side, across]
                first = keys[order].searchsorted(line + 1j * boxes[:, 0, along])
                after = np.maximum(keys[order].searchsorted(line + 1j * points[along]), first + 1)
                ends = order[[after - 1, after]]
                segment = _hermite(points[along], *self.vertices[ends, along])
                for vertex, cubic in zip(ends, segment, strict=True):
                    pair = [cubic, cubics[across][side]]
                    terms += _tensor_terms(vertex, pair[::-1] if along else pair)
        return terms


def _hermite(x: Array, left: Array, right: Array) -> Array:
    """The weights of the value and the slope at each end, (2 ends, 2, n)."""
    offset = x - left
    u = offset / (right - left)
    rest = 1 - u
    far = u * u * (3 - 2 * u)
    return np.array([[1 - far, offset * rest * rest], [far, -offset * u * rest]])


def _tensor_terms(vertex: Array, factors: list[Array]) -> list[tuple[Array, Array]]:
    """The weights of one vertex's value and slopes, given each axis's (value, slope) weights."""
    d = len(factors)
    return [
        (
            vertex * (d + 1) + output,
            np.prod([f[int(output == j + 1)] for j, f in enumerate(factors)], axis=0),
        )
        for output in range(d + 1)
    ]


def build_tree(points: Array, most: int) -> Tree:
    """Split at the median of the widest coordinate until no cell has more than `most` points."""
    low = points.min(axis=1)
    high = points.max(axis=1)
    margin = _MARGIN * (high - low)
    boxes = [np.array([low - margin, high + margin])]
    members = [points]
    axes = []
    children = []
    for box, inside in zip(boxes, members, strict=True):  # both grow as cells are split
        axis, cut = _split(inside) if inside.shape[1] > max(most, 1) else (-1, np.nan)
        if axis < 0 or cut in box[:, axis]:
            axes.append(-1)
            children.append(0)
            continue
        axes.append(axis)
        children.append(len(boxes))
        boxes += [box.copy(), box.copy()]
        boxes[-2][1, axis] = boxes[-1][0, axis] = cut
        if axis == 0:
            members += np.split(inside, [inside[0].searchsorted(cut, side="right")], axis=1)
        else:
            members += [inside[:, inside[axis] <= cut], inside[:, inside[axis] > cut]]
    return Tree(np.array(boxes), np.array(axes), np.array(children))


def _split(points: Array) -> tuple[int, float]:
    """The axis and the cut. Ties stay together, on the side that leaves the halves more even."""
    axis = int(np.ptp(points, axis=1).argmax()) if len(points) > 1 else 0
    values = points[0] if axis == 0 else np.sort(points[axis])
    middle = (len(values) - 1) // 2
    first = values.searchsorted(values[middle])
    after = values.searchsorted(values[middle], "right")
    downward = first > 0 and (after == len(values) or middle - first + 1 < after - 1 - middle)
    return axis, float(values[first - 1 if downward else middle])
