"""Thin plate regression splines, `tp` (Wood 2003).

The radial kernel matrix of the knots is cut down to its k largest eigenvalues. Up to 2,000
distinct points the knots are those points, as in mgcv. Above that mgcv samples 2,000 at random;
here fewer knots each stand for the points near them, which approximates the basis of all points.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr

from batten.arrays import Array
from batten.bases.penalised import Penalised, Request, even_quantiles
from batten.bases.spline import Spline, cubic_through
from batten.data.threads import in_parallel, thread_count
from batten.errors import BattenError
from batten.limits import within_limit

_MOST_KNOTS = 2000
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
        points = np.column_stack(columns) - self.centre
        count = len(self.knots)
        values = _monomials(points, self.order) @ self.matrix[count:]

        def add(cut: slice) -> None:
            values[cut] += _kernel(points[cut], self.knots, self.order) @ self.matrix[:count]

        _by_strips(add, len(points), count)
        return values


def null_size(dimensions: int, order: int) -> int:
    """The number of polynomials that the penalty leaves free."""
    return math.comb(order + dimensions - 1, dimensions)


def penalty_order(dimensions: int, asked: int) -> int:
    """The order asked for if the spline is continuous with it, or else the least smooth one."""
    within_limit("degrees of a polynomial or spline", asked)
    return asked if 2 * asked > dimensions else (dimensions + 1) // 2 + 1


def thin_plate(request: Request) -> Penalised:
    """A basis of k columns of unit mean square: the wiggly ones, then the polynomials."""
    dimensions = len(request.variables)
    k = request.k
    order = penalty_order(dimensions, request.order(0, 0))
    centre = np.array([variable.mean for variable in request.variables])
    places, weights = _knots(request)
    if len(places) < k:
        raise BattenError(f"k = {k} needs as many distinct knots, and there are {len(places)}.")
    knots = places - centre
    roots = np.sqrt(weights)[:, None]
    cubic = dimensions == 1 and order == 2
    product = _kernel_product(knots, order, cubic)
    values, vectors = _largest_eigenpairs(lambda v: roots * product(roots * v), knots, order, k)
    free = _monomials(knots, order)
    allowed = _null_space((roots * vectors).T @ free)
    radial = roots * vectors @ allowed
    wiggly = allowed.shape[1]
    basis: Spline | Radial
    if cubic:
        basis = _as_spline(places[:, 0], centre[0], radial)
    else:
        matrix = np.zeros((len(knots) + k - wiggly, k))
        matrix[: len(knots), :wiggly] = radial
        matrix[len(knots) :, wiggly:] = np.eye(k - wiggly)
        basis = Radial(centre=centre, knots=knots, order=order, matrix=matrix)
    energy, axes = np.linalg.eigh(allowed.T @ (values[:, None] * allowed))
    root = np.zeros((wiggly, k))
    root[:, :wiggly] = (axes * np.sqrt(np.maximum(energy, 1e-17 * energy[-1]))).T
    if request.knots is None:
        columns = np.hstack([(vectors * values) @ allowed / roots, free])
        counts = request.repeats if len(places) == len(request.points) else weights
    else:
        columns = basis(*request.points.T)
        counts = request.repeats
    scales = np.sqrt(counts.sum() / (counts @ np.square(columns)))
    listed = places[:, 0] if dimensions == 1 else places
    whole = Penalised(basis=basis, root=root, null_size=k - wiggly, knots=listed)
    if request.m[1:] == (0,):  # of the polynomials only the constant stays, for centring to use
        return replace(whole.times(np.diag(scales)[:, : wiggly + 1]), null_size=1)
    return whole.times(np.diag(scales))


def _knots(request: Request) -> tuple[Array, Array]:
    """The knots, (m, d), and the weight of each."""
    given = request.knots
    points = request.points if given is None else np.unique(given.reshape(len(given), -1), axis=0)
    if given is not None or len(points) <= max(_MOST_KNOTS, 6 * request.k):
        return points, np.ones(len(points))
    on_line = points.shape[1] == 1
    count = max(84 if on_line else 300, 6 * request.k)
    knots, counts = _spread(request.x.distinct[:, None] if on_line else points, count)
    return knots, counts * (_MOST_KNOTS / counts.sum())


def _spread(points: Array, count: int) -> tuple[Array, Array]:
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


def _by_strips(task: Callable[[slice], None], rows: int, knots: int) -> None:
    """Run the task on each strip of a kernel matrix; on every core if the knots are many."""
    step = max(1, _KERNEL_CELLS // knots)
    strips = [slice(start, start + step) for start in range(0, rows, step)]
    workers = min(_workers(knots), 1 + len(strips) // 8)
    list(in_parallel(lambda j: list(map(task, strips[j::workers])), range(workers)))


def _workers(knots: int) -> int:
    return thread_count() if knots > 700 else 1


def _squared_distances(points: Array, knots: Array) -> Array:
    if points.shape[1] == 1:  # the common case does without a slow import
        return np.square(points - knots.T)
    from scipy.spatial.distance import cdist

    return cdist(points, knots, "sqeuclidean")


def _kernel(points: Array, knots: Array, order: int) -> Array:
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


def _monomials(points: Array, order: int) -> Array:
    """Products of the coordinates of total degree below `order`, the constant first."""
    chosen = itertools.combinations_with_replacement(range(points.shape[1] + 1), order - 1)
    padded = np.column_stack([np.ones(len(points)), points])
    return np.column_stack([padded[:, list(factors)].prod(axis=1) for factors in chosen])


def _kernel_product(knots: Array, order: int, cubic: bool) -> Callable[[Array], Array]:
    if cubic and len(knots) > 100:
        return lambda weights: _cubic_sums(knots[:, 0], weights)[0]
    matrix = np.empty((len(knots), len(knots)))

    def fill(cut: slice) -> None:
        matrix[cut, cut.start :] = _kernel(knots[cut], knots[cut.start :], order)
        matrix[cut.stop :, cut] = matrix[cut, cut.stop :].T

    _by_strips(fill, len(knots), len(knots))
    parts = np.array_split(matrix, _workers(len(knots)))
    return lambda weights: np.vstack(list(in_parallel(lambda part: part @ weights, parts)))


def _cubic_sums(x: Array, weights: Array) -> tuple[Array, Array, Array]:
    """sum_j weights[j] |x - x[j]|^3 / 12 and its two derivatives at sorted x, by integration."""
    gap = np.diff(x)
    columns = weights.T
    offset = x - x[0]
    running = np.cumsum(columns, axis=1)
    third = running[:, :-1] - running[:, -1:] / 2

    def integral(start: Array, steps: Array) -> Array:
        return np.cumsum(np.column_stack([start, steps]), axis=1)

    second = integral(columns @ offset / 2, third * gap)
    first = integral(-(columns @ offset**2) / 4, (second[:, :-1] + second[:, 1:]) * (gap / 2))
    rises = gap * first[:, :-1] + (2 * second[:, :-1] + second[:, 1:]) * (gap**2 / 6)
    return integral(columns @ offset**3 / 12, rises).T, first.T, second.T


def _as_spline(knots: Array, centre: float, radial: Array) -> Spline:
    """In one dimension the basis is a natural cubic spline, so no distances are needed."""
    values, slopes, curvatures = _cubic_sums(knots - centre, radial)
    ones = np.ones(len(knots))
    zeros = np.zeros(len(knots))
    return cubic_through(
        knots,
        np.column_stack([values, ones, knots - centre]),
        np.column_stack([slopes, zeros, ones]),
        np.column_stack([curvatures, zeros, zeros]),
    )


def _largest_eigenpairs(
    product: Callable[[Array], Array], knots: Array, order: int, k: int
) -> tuple[Array, Array]:
    """The k eigenvalues of largest size, in falling order of value, by block Lanczos."""
    count = len(knots)
    width = k + 4
    if count <= max(100, 5 * width):
        values, vectors = np.linalg.eigh(product(np.eye(count)))
        chosen = _largest(values, k)
        return values[chosen], vectors[:, chosen]
    basis, images = np.empty((2, 0, count))
    block = _first_guess(knots, order, width).T
    while True:
        for _ in range(2 if len(basis) else 1):
            block = block - (block @ basis.T) @ basis if len(basis) else block
            block = qr(block.T, mode="economic", check_finite=False)[0].T
        basis = np.vstack([basis, block])
        block = product(block.T).T
        images = np.vstack([images, block])
        values, mixtures = np.linalg.eigh(basis @ images.T)
        chosen = _largest(values, k)
        values = values[chosen]
        mixtures = mixtures[:, chosen].T
        vectors = mixtures @ basis
        errors = np.linalg.norm(mixtures @ images - values[:, None] * vectors, axis=1)
        settled = errors <= 3e-4 * abs(values) + 1e-14 * abs(values).max()
        if settled.all() or len(basis) + width > min(count, 15 * width):
            return values, vectors.T


def _first_guess(knots: Array, order: int, width: int) -> Array:
    """The leading eigenvectors of a coarse copy of the problem, carried to every knot."""
    coarse, counts = _spread(knots, 4 * width)
    if len(coarse) < width:
        return np.random.default_rng(0).standard_normal((len(knots), width))
    roots = np.sqrt(counts)[:, None]
    values, vectors = np.linalg.eigh(roots * _kernel(coarse, coarse, order) * roots.T)
    return ((roots * vectors[:, _largest(values, width)]).T @ _kernel(coarse, knots, order)).T


def _largest(values: Array, k: int) -> Array:
    return np.sort(np.argsort(-abs(values))[:k])[::-1]


def _null_space(constraints: Array) -> Array:
    """Orthonormal columns orthogonal to `constraints`, by reflections from the last row up."""
    rotation = np.linalg.qr(constraints[::-1], mode="complete")[0]
    return rotation[::-1, ::-1][:, : -constraints.shape[1]]
