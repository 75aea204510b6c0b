"""The k-d tree at whose vertices loess is fitted, and the cubic interpolation between them.

Cleveland and Grosse (1991). Each vertex has 1 + d numbers: a value and a gradient.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType

import numpy as np

from batten.arrays import Array

_MARGIN = 0.005  # of the range, by which the outer box is wider at each end, as in R


def _kernels() -> ModuleType:
    from batten.methods.loess import tree_kernels

    return tree_kernels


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

    @cached_property
    def _sides(self) -> tuple[Array, Array]:
        """In two dimensions, the vertices line by line, and where each side's ends are in that."""
        orders = np.empty((2, len(self.vertices)), dtype=np.intp)
        sides = np.empty((len(self.boxes), 2, 2, 2), dtype=np.intp)
        for along, across in ((0, 1), (1, 0)):
            keys = self.vertices[:, across] + 1j * self.vertices[:, along]
            orders[along] = np.argsort(keys)
            ends = self.boxes[:, :, None, across] + 1j * self.boxes[:, None, :, along]
            sides[:, along] = keys[orders[along]].searchsorted(ends)
        return orders, sides

    def leaves(self, points: Array) -> Array:
        leaves = np.empty(points.shape[1], dtype=np.intp)
        cuts = self.boxes[self.children, 1, self.axes]
        _kernels().find_leaves(np.ascontiguousarray(points), self.axes, cuts, self.children, leaves)
        return leaves

    def interpolation(self, points: Array) -> tuple[Array, Array]:
        """For points (d, n): the numbers that each draws on, and their weights, both (n, K)."""
        d, count = points.shape
        points = np.ascontiguousarray(points)
        ends = 2**d + (8 if d == 2 else 0)  # the corners, and two for each side of a rectangle
        index = np.empty((count, ends * (d + 1)), dtype=np.intp)
        weights = np.empty(index.shape)
        where = points, self.leaves(points), self.boxes
        _kernels().corner_weights(*where, self._numbered[1], index, weights)
        if d == 2:
            _kernels().blend_sides(*where, self.vertices, *self._sides, index, weights)
        return index, weights

    def dense_interpolation(self, points: Array) -> tuple[Array, Array]:
        """The numbers that any of the points draws on, and a row of weights for each."""
        index, weights = self.interpolation(points)
        width = len(points) + 1
        drawn_on = (np.bincount(index[:, ::width].ravel() // width) > 0).repeat(width)
        dense = np.zeros((drawn_on.sum(), points.shape[1]))
        _kernels().add_weights(index, weights, drawn_on.cumsum() - 1, dense)
        return np.flatnonzero(drawn_on), dense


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
            below = inside[axis] <= cut
            members += [inside.compress(below, axis=1), inside.compress(~below, axis=1)]
    return Tree(np.array(boxes), np.array(axes), np.array(children))


def _split(points: Array) -> tuple[int, float]:
    """The axis and the cut. Ties stay together, on the side that leaves the halves more even."""
    axis = int(np.ptp(points, axis=1).argmax()) if len(points) > 1 else 0
    values = points[axis]
    middle = (len(values) - 1) // 2
    if axis == 0:
        median = values[middle]
        first = values.searchsorted(median)
        after = values.searchsorted(median, "right")
    else:
        median = np.partition(values, middle)[middle]
        first = np.count_nonzero(values < median)
        after = np.count_nonzero(values <= median)
    downward = first > 0 and (after == len(values) or middle - first + 1 < after - 1 - middle)
    return axis, float(values[values < median].max() if downward else median)
