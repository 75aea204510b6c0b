"""Thin plate regression splines, `tp` (Wood 2003).

The radial kernel matrix of the knots is cut down to its k largest eigenvalues. Up to 2,000
distinct points the knots are those points, as in mgcv. Above that mgcv samples 2,000 at random;
here fewer knots each stand for the points near them, which approximates the basis of all points,
and a surface is then tabulated.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from batten.arrays import Array
from batten.bases.eigenpairs import by_decomposition, by_lanczos
from batten.bases.knots import spread
from batten.bases.penalised import Penalised, Request
from batten.bases.radial import Radial, by_strips, kernel, monomials, workers
from batten.bases.spline import Spline, cubic_through
from batten.bases.tabulated import tabulated
from batten.data.threads import in_parallel
from batten.errors import BattenError
from batten.limits import within_limit

_MOST_KNOTS = 2000
# In space, this many weighted knots for each function give a fit two to four times nearer to that
# on all points than 2,000 random ones do.
_KNOTS_A_FUNCTION = 4
_CLOSE = 3e-4  # an eigenvector's residual, to match mgcv's basis
_ROUGH = 0.03  # the same on thinned knots in space, whose choice matters far more
_MANY = 40  # eigenvectors
_BLOCK = 24  # vectors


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
    is_thinned = request.knots is None and len(places) < len(request.points)
    values, vectors = _largest_eigenpairs(
        lambda v: roots * product(roots * v), knots, order, k, rough=is_thinned and dimensions > 1
    )
    free = monomials(knots, order)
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
        whole = replace(whole.times(np.diag(scales)[:, : wiggly + 1]), null_size=1)
    else:
        whole = whole.times(np.diag(scales))
    if is_thinned and isinstance(whole.basis, Radial):
        return replace(whole, basis=tabulated(whole.basis, request))
    return whole


def _knots(request: Request) -> tuple[Array, Array]:
    """The knots, (m, d), and the weight of each."""
    given = request.knots
    points = request.points if given is None else np.unique(given.reshape(len(given), -1), axis=0)
    on_line = points.shape[1] == 1
    count = max(84, 6 * request.k) if on_line else max(300, _KNOTS_A_FUNCTION * request.k)
    if given is not None or len(points) <= max(_MOST_KNOTS, count):
        return points, np.ones(len(points))
    knots, counts = spread(request.x.distinct[:, None] if on_line else points, count)
    return knots, counts * (_MOST_KNOTS / counts.sum())


def _kernel_product(knots: Array, order: int, cubic: bool) -> Callable[[Array], Array]:
    if cubic and len(knots) > 100:
        return lambda weights: _cubic_sums(knots[:, 0], weights)[0]
    matrix = np.empty((len(knots), len(knots)))

    def fill(cut: slice) -> None:
        matrix[cut, cut.start :] = kernel(knots[cut], knots[cut.start :], order)
        matrix[cut.stop :, cut] = matrix[cut, cut.stop :].T

    by_strips(fill, len(knots), len(knots))
    parts = np.array_split(matrix, workers(len(knots)))
    return lambda weights: np.vstack(list(in_parallel(lambda part: part @ weights, parts)))


def _cubic_sums(x: Array, weights: Array, derivatives: int = 0) -> Array:
    """sum_j weights[j] |x - x[j]|^3 / 12 and up to two derivatives at sorted x, by integration."""
    gap = x[1:] - x[:-1]
    offset = x - x[0]
    count = weights.shape[1]
    # A running sum waits for each addition, so two columns go together as one complex one.
    sums = np.zeros((4, (count + 1) // 2, len(x)), dtype=complex)
    third, second, first, value = sums
    third.real = weights.T[::2]
    third.imag[: count // 2] = weights.T[1::2]
    second[:, 0] = third @ (offset / 2)
    first[:, 0] = third @ (offset * offset / -4)
    value[:, 0] = third @ (offset * offset * offset / 12)
    third.cumsum(axis=1, out=third)
    third -= third[:, -1:] / 2
    np.multiply(third[:, :-1], gap, out=second[:, 1:])
    second.cumsum(axis=1, out=second)
    both_ends = second[:, :-1] + second[:, 1:]
    np.multiply(both_ends, gap / 2, out=first[:, 1:])
    first.cumsum(axis=1, out=first)
    both_ends += second[:, :-1]
    both_ends *= gap / 6
    both_ends += first[:, :-1]
    np.multiply(both_ends, gap, out=value[:, 1:])
    value.cumsum(axis=1, out=value)
    wanted = sums[3 : 2 - derivatives : -1].swapaxes(1, 2)
    return np.ascontiguousarray(wanted).view(float)[:, :, :count]


def _as_spline(knots: Array, centre: float, radial: Array) -> Spline:
    """In one dimension the basis is a natural cubic spline, so no distances are needed."""
    values, slopes, curvatures = _cubic_sums(knots - centre, radial, derivatives=2)
    ones = np.ones(len(knots))
    zeros = np.zeros(len(knots))
    return cubic_through(
        knots,
        np.column_stack([values, ones, knots - centre]),
        np.column_stack([slopes, zeros, ones]),
        np.column_stack([curvatures, zeros, zeros]),
    )


def _largest_eigenpairs(
    product: Callable[[Array], Array], knots: Array, order: int, k: int, rough: bool
) -> tuple[Array, Array]:
    """A few come quickest from a good guess at them all, and many from narrow blocks."""
    count = len(knots)
    width = k + 4
    residual = _ROUGH if rough else _CLOSE
    if count <= max(100, min(5 * width, (2 if rough else 3) * width + 150)):
        return by_decomposition(product(np.eye(count)), k)
    if k < _MANY:
        return by_lanczos(product, _first_guess(knots, order, width), k, 2 * width, residual)
    noise = np.random.default_rng(0).standard_normal((count, _BLOCK))
    usual = int((1.6 if rough else 2) * k) + 4 * _BLOCK  # the dimension that is usually enough
    return by_lanczos(product, noise, k, usual, residual)


def _first_guess(knots: Array, order: int, width: int) -> Array:
    """The leading eigenvectors of a coarse copy of the problem, carried to every knot."""
    coarse, counts = spread(knots, 4 * width)
    if len(coarse) < width:
        return np.random.default_rng(0).standard_normal((len(knots), width))
    roots = np.sqrt(counts)[:, None]
    vectors = by_decomposition(roots * kernel(coarse, coarse, order) * roots.T, width)[1]
    return ((roots * vectors).T @ kernel(coarse, knots, order)).T


def _null_space(constraints: Array) -> Array:
    """Orthonormal columns orthogonal to `constraints`, by reflections from the last row up."""
    rotation = np.linalg.qr(constraints[::-1], mode="complete")[0]
    return rotation[::-1, ::-1][:, : -constraints.shape[1]]
