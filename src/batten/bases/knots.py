"""A few weighted knots that stand for many points."""

import numpy as np

from batten.arrays import Array
from batten.bases.penalised import even_quantiles


def spread(points: Array, count: int) -> tuple[Array, Array]:
    """About `count` knots, and how many of the points each stands for."""
    if points.shape[1] == 1:
        return _spread_on_line(points[:, 0], count)
    return _spread_in_space(points, count)


def _spread_on_line(values: Array, count: int) -> tuple[Array, Array]:
    """Knots between even and quantile spacing; values are shared between their two neighbours."""
    fine = even_quantiles(values, min(len(values), 50 * count))
    progress = np.linspace(0, 1, len(fine)) + (fine - fine[0]) / (fine[-1] - fine[0])
    knots = np.unique(np.interp(np.linspace(0, 2, count), progress, fine))
    edges = np.append(values.searchsorted(knots[:-1]), len(values))
    sizes = np.diff(edges)
    sums = np.where(sizes > 0, np.add.reduceat(values, edges[:-1]), 0.0)
    upper = np.clip((sums - sizes * knots[:-1]) / np.diff(knots), 0, sizes)
    counts = np.append(sizes - upper, 0.0) + np.append(0.0, upper)
    return knots[counts > 0, None], counts[counts > 0]


def _spread_in_space(points: Array, count: int) -> tuple[Array, Array]:
    """Each knot in turn is the point farthest from those before; it counts those nearest to it."""
    coordinates = np.ascontiguousarray(points.T)
    distance = np.full(len(points), np.inf)
    owner = np.zeros(len(points), dtype=np.intp)
    for j in range(count):
        new = np.square(coordinates - coordinates[:, distance.argmax(), None]).sum(axis=0)
        owner[new < distance] = j
        np.minimum(distance, new, out=distance)
    counts = np.bincount(owner)
    means = np.column_stack([np.bincount(owner, column) for column in coordinates])
    return means / counts[:, None], counts.astype(float)
