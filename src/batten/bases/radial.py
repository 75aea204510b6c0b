"""The radial functions of a thin plate spline, evaluated exactly (Duchon 1977)."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from batten.arrays import Array
from batten.caching import cached
from batten.data.threads import in_parallel, thread_count

_KERNEL_CELLS = 65_536  # entries of the kernel matrix made at once, to stay in cache


@dataclass(frozen=True)
class Radial:
    """The columns [kernel(|x - knots|), polynomials of x below `order`] @ matrix."""

    centre: Array
    knots: Array
    order: int
    matrix: Array

    @property
    def size(self) -> int:
        return self.matrix.shape[1]

    def times(self, matrix: Array) -> "Radial":
        """The basis whose columns are these times `matrix`."""
        return replace(self, matrix=self.matrix @ matrix)

    def __call__(self, *columns: Array) -> Array:
        return self._at(np.column_stack(columns) - self.centre)

    @cached
    def at_knots(self) -> Array:
        return self._at(self.knots)

    def _at(self, points: Array) -> Array:
        count = len(self.knots)
        values = monomials(points, self.order) @ self.matrix[count:]

        def add(cut: slice) -> None:
            values[cut] += kernel(points[cut], self.knots, self.order) @ self.matrix[:count]

        by_strips(add, len(points), count)
        return values


def null_size(dimensions: int, order: int) -> int:
    """The number of polynomials that the penalty leaves free."""
    return math.comb(order + dimensions - 1, dimensions)


def by_strips(task: Callable[[slice], None], rows: int, knots: int) -> None:
    """Run the task on each strip of a kernel matrix; on every core if the knots are many."""
    step = max(1, _KERNEL_CELLS // knots)
    strips = [slice(start, start + step) for start in range(0, rows, step)]
    count = min(workers(knots), 1 + len(strips) // 8)
    list(in_parallel(lambda j: list(map(task, strips[j::count])), range(count)))


def workers(knots: int) -> int:
    return thread_count() if knots > 700 else 1


def _squared_distances(points: Array, knots: Array) -> Array:
    if points.shape[1] == 1:  # the common case does without a slow import
        gaps = points - knots.T
        return np.square(gaps, out=gaps)
    from scipy.spatial.distance import cdist

    return cdist(points, knots, "sqeuclidean")


def kernel(points: Array, knots: Array, order: int) -> Array:
    d = points.shape[1]
    squares = _squared_distances(points, knots)
    if d % 2:
        constant = math.gamma(d / 2 - order) / (4**order * math.pi ** (d / 2))
        values = np.sqrt(squares)
        power = order - (d + 1) // 2
    else:
        constant = (-1) ** (order + 1 + d // 2) / (4**order * math.pi ** (d / 2))
        constant /= math.factorial(order - d // 2)
        squares += 1e-300
        values = np.log(squares)
        power = order - d // 2
    for _ in range(power):
        values *= squares
    values *= constant / math.factorial(order - 1)
    return values


def monomials(points: Array, order: int) -> Array:
    """Products of the coordinates of total degree below `order`, the constant first."""
    chosen = itertools.combinations_with_replacement(range(points.shape[1] + 1), order - 1)
    padded = np.column_stack([np.ones(len(points)), points])
    return np.column_stack([padded[:, list(factors)].prod(axis=1) for factors in chosen])
