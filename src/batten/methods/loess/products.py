"""The small products that give the traces and the variances of an interpolated loess fit.

The hat matrix is B L: L holds the weights of the rows in the r values and slopes at the vertices,
and B interpolates those. L = K W, for the prior weights W. Nothing is n-by-n.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batten.arrays import Array
from batten.data.threads import in_parallel
from batten.methods.loess.kd_tree import Tree
from batten.methods.loess.local_fits import LocalFits, blocks, kernels

_BLOCK = 2_000  # rows; a power of two would put a column's values in one set of the cache
_NODES = 23  # a row of K has degree 9 + 2 between breaks, so a product of two has degree 22
_LONGEST_PIECE = 4_096  # rows; a sum's rounding error grows with the rows that share its nodes


@dataclass(frozen=True, kw_only=True)
class Traces:
    """For the hat matrix H, and M = (I - H)(I - H)': `edf` = tr(H), and `first` = tr(M)."""

    edf: float
    first: float


@dataclass(frozen=True, kw_only=True)
class Products:
    """B'B, L B, L L' and L W^-1 L', each (r, r), over so many `rows`."""

    rows: int
    interpolation: Array
    cross: Array
    local: Array
    covariance: Array

    @cached_property
    def traces(self) -> Traces:
        edf = float(self.cross.trace())
        squares = float(np.vdot(self.interpolation, self.local))
        return Traces(edf=edf, first=self.rows - 2 * edf + squares)

    def second_trace(self) -> float:
        """tr(M^2). M = I + U C U', for U = [B, L'] and C = [[LL', -I], [-I, 0]]."""
        upper = np.hstack([self.interpolation, self.cross.T])
        lower = np.hstack([self.cross, self.local])
        small = np.vstack([self.local @ upper - lower, -upper])  # C U'U
        return 2 * self.traces.first - self.rows + float(np.vdot(small, small.T))


def vertex_products(tree: Tree, fits: LocalFits) -> Products:
    """Sums over points, whose masses stand for 1, w and w^2."""
    points, masses = _mass_points(tree, fits)
    width = fits.values.shape[1]
    size = fits.values.size
    weighted = len(masses) > 1

    def block(part: slice) -> list[tuple[Array, Array, Array]]:
        inside = np.ascontiguousarray(points[:, part])
        used, b = tree.dense_interpolation(inside)
        chosen = fits.neighbourhoods.reaching(inside)
        reached = np.flatnonzero(chosen.repeat(width))
        k = fits.unit_operator(chosen, inside)
        mass = masses[:, part]
        sums = [
            (used, used, _gram(b, mass[0])),
            (reached, used, k @ (b * mass[int(weighted)]).T),
            (reached, reached, _gram(k, mass[-1])),
        ]
        return [*sums, (reached, reached, _gram(k, mass[1]))] if weighted else sums

    totals = np.zeros((4, size, size))
    for sums in in_parallel(block, blocks(points.shape[1], _BLOCK)):
        for total, (rows, columns, values) in zip(totals, sums, strict=False):
            total[rows[:, None], columns] += values
    common = 1.0 if weighted else fits.weights[0]
    return Products(
        rows=len(fits.weights),
        interpolation=totals[0],
        cross=common * totals[1],
        local=common**2 * totals[2],
        covariance=totals[3] if weighted else common * totals[2],
    )


def _gram(columns: Array, masses: Array) -> Array:
    """sum_i masses[i] c_i c_i'. The symmetric product takes half the time."""
    if masses.min() < 0:
        return (columns * masses) @ columns.T
    roots = columns if (masses == 1).all() else columns * np.sqrt(masses)
    return roots @ roots.T


def _mass_points(tree: Tree, fits: LocalFits) -> tuple[Array, Array]:
    """The rows, leaf by leaf, or fewer points with the same sums. Equal weights are left out."""
    near = fits.neighbourhoods
    points = near.cloud.points
    prior = fits.weights
    count = len(prior)
    weighted = prior.min() != prior.max()
    masses = np.ones((3 if weighted else 1, count))
    if weighted:
        masses[1] = prior
        masses[2] = prior**2
    if len(points) > 1:
        order = tree.leaves(points).argsort(kind="stable")
        return points.take(order, axis=1), masses.take(order, axis=1)
    regular = np.arange(0, count, _LONGEST_PIECE)
    at_vertices = points[0].searchsorted(tree.vertices[:, 0])
    breaks = np.unique(np.concatenate([regular, at_vertices, near.reach.ravel(), [count]]))
    if 2 * _NODES * len(breaks) > count:
        return points, masses
    return _quadrature(points[0], masses, breaks)


def _quadrature(x: Array, masses: Array, breaks: Array) -> tuple[Array, Array]:
    """Nodes and masses that sum a polynomial of degree under N as the rows between breaks do.

    At the N Chebyshev points t_j of a piece, and with mu_k = sum_i m_i T_k(x_i), they are
    m_j = (mu_0 + 2 sum_k mu_k T_k(t_j)) / N.
    """
    moments = np.zeros((len(masses), len(breaks) - 1, _NODES))
    for mass, sums in zip(masses, moments, strict=True):
        kernels().chebyshev_moments(x, mass, breaks, sums)
    moments[:, :, 1:] *= 2
    angles = np.pi * (np.arange(_NODES) + 0.5) / _NODES
    low = x[breaks[:-1], None]
    high = x[breaks[1:] - 1, None]
    nodes = low + (high - low) * (1 + np.cos(angles)) / 2
    node_masses = moments @ np.cos(np.outer(np.arange(_NODES), angles)) / _NODES
    return nodes.reshape(1, -1), node_masses.reshape(len(masses), -1)


def vertex_leverages(tree: Tree, fits: LocalFits) -> Array:
    """The diagonal of B L."""
    points = fits.neighbourhoods.cloud.points
    order = tree.leaves(points).argsort(kind="stable")
    width = fits.values.shape[1]
    hat = np.empty(len(order))

    def block(part: slice) -> None:
        inside = points.take(order[part], axis=1)
        used, b = tree.dense_interpolation(inside)
        k = fits.unit_operator(used[::width] // width, inside)
        hat[order[part]] = np.einsum("ki,ki->i", b, k)

    list(in_parallel(block, blocks(len(hat), 4 * _BLOCK)))
    return hat * fits.weights
