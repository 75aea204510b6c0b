"""Numba kernels for the k-d tree: each point's leaf, and its interpolation weights there."""

import numba
import numpy as np

from batten.arrays import Array
from batten.compiled import CUBE, INT, INTS, MATRIX, REAL, VECTOR, kernel, reads


@kernel(MATRIX, INTS, VECTOR, INTS, INT[::1])
def find_leaves(points: Array, axes: Array, cuts: Array, children: Array, leaves: Array) -> None:
    for i in range(points.shape[1]):
        node = 0
        while axes[node] >= 0:
            node = children[node] + (points[axes[node], i] > cuts[node])
        leaves[i] = node


@numba.njit(inline="always")
def _hermite(x: float, left: float, right: float, cubic: Array, row: int) -> None:
    """cubic[row, end] = the weights of the value and of the slope at that end."""
    offset = x - left
    u = offset / (right - left)
    rest = 1 - u
    far = u * u * (3 - 2 * u)
    cubic[row, 0, 0] = 1 - far
    cubic[row, 0, 1] = offset * rest * rest
    cubic[row, 1, 0] = far
    cubic[row, 1, 1] = -offset * u * rest


@kernel(MATRIX, INTS, CUBE, reads(INT, 2), INT[:, ::1], REAL[:, ::1])
def corner_weights(
    points: Array, leaves: Array, boxes: Array, corners: Array, index: Array, weights: Array
) -> None:
    """The product of each axis's cubic, on the value and the slopes at each corner of the leaf."""
    d = len(points)
    cubics = np.empty((d, 2, 2))
    for i in range(points.shape[1]):
        leaf = leaves[i]
        for axis in range(d):
            _hermite(points[axis, i], boxes[leaf, 0, axis], boxes[leaf, 1, axis], cubics, axis)
        for corner in range(corners.shape[1]):
            for output in range(d + 1):
                weight = 1.0
                for axis in range(d):
                    weight *= cubics[axis, (corner >> (d - 1 - axis)) & 1, int(output == axis + 1)]
                index[i, corner * (d + 1) + output] = corners[leaf, corner] * (d + 1) + output
                weights[i, corner * (d + 1) + output] = weight


@kernel(MATRIX, INTS, CUBE, MATRIX, reads(INT, 2), reads(INT, 4), INT[:, ::1], REAL[:, ::1])
def blend_sides(
    points: Array,
    leaves: Array,
    boxes: Array,
    vertices: Array,
    orders: Array,
    sides: Array,
    index: Array,
    weights: Array,
) -> None:
    """In two dimensions: the sum of the sides' own cubics, less the corners' product.

    Each side's cubic goes through every vertex on it, so that cells join up. Those vertices are
    `orders[along]`, from `sides[leaf, along, side, 0]` to `sides[leaf, along, side, 1]`.
    """
    cubics = np.empty((2, 2, 2))
    for i in range(points.shape[1]):
        leaf = leaves[i]
        for k in range(12):
            weights[i, k] = -weights[i, k]
        k = 12
        for along in range(2):
            across = 1 - along
            x = points[along, i]
            low = boxes[leaf, 0, across]
            _hermite(points[across, i], low, boxes[leaf, 1, across], cubics, across)
            for side in range(2):
                first = sides[leaf, along, side, 0]
                last = sides[leaf, along, side, 1]
                while first + 1 < last and vertices[orders[along, first + 1], along] < x:
                    first += 1
                ends = orders[along, first], orders[along, min(first + 1, last)]
                _hermite(x, vertices[ends[0], along], vertices[ends[1], along], cubics, along)
                for end in range(2):
                    for output in range(3):
                        index[i, k] = 3 * ends[end] + output
                        weights[i, k] = (
                            cubics[along, end, int(output == along + 1)]
                            * cubics[across, side, int(output == across + 1)]
                        )
                        k += 1


@kernel(reads(INT, 2), MATRIX, INTS, REAL[:, ::1])
def add_weights(index: Array, weights: Array, rows: Array, dense: Array) -> None:
    """dense[rows[index[i, k]], i] += weights[i, k]."""
    for i in range(len(index)):
        for k in range(index.shape[1]):
            dense[np.uintp(rows[np.uintp(index[i, k])]), i] += weights[i, k]
