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
    """The means of cells, which are made by halving those with the largest sums of squares.

    In two dimensions a cell's sum of squares is about the size of the eigenvalues within it.
    """
    origin = points[0]  # so that the means do not lose the digits that tell points apart
    coordinates = np.ascontiguousarray((points - origin).T)
    cell = np.zeros(len(points), dtype=np.intp)
    while True:
        sizes = np.bincount(cell)
        means = np.array([np.bincount(cell, x) for x in coordinates]) / sizes
        if len(sizes) >= count:
            break
        offsets = coordinates - means.take(cell, axis=1)
        squares = np.array([np.bincount(cell, x * x) for x in offsets])
        is_above = offsets[squares.argmax(axis=0)[cell], np.arange(len(cell))] > 0
        most = min(count - len(sizes), 1 + len(sizes) // 4)
        halved = np.argsort(-squares.sum(axis=0), kind="stable")[:most]
        above = np.bincount(cell, is_above)[halved]
        halved = halved[(above > 0) & (above < sizes[halved])]
        if not len(halved):
            break
        upper = np.arange(len(sizes))
        upper[halved] = len(sizes) + np.arange(len(halved))
        cell = np.where(is_above, upper[cell], cell)
    return means.T + origin, sizes.astype(float)
