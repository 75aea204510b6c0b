"""The leading eigenpairs of a symmetric matrix whose eigenvalues fall quickly.

For 300 of 2,000, block Lanczos takes a third of the time of LAPACK's whole decomposition.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array


def by_decomposition(matrix: Array, k: int) -> tuple[Array, Array]:
    """The k eigenvalues of largest size, in falling order of value, and their vectors."""
    values, vectors = np.linalg.eigh(matrix)
    chosen = np.sort(np.argsort(-abs(values))[:k])[::-1]
    return values[chosen], vectors[:, chosen]


def _orthonormal(columns: Array) -> Array:
    """Q of the QR decomposition. LAPACK's recursive form is the quicker for few columns."""
    reflections, triangle, _ = lapack.dgeqrt(columns.shape[1], columns)
    return lapack.dgemqrt(reflections, triangle, np.eye(len(triangle), len(columns)).T)[0]


def by_lanczos(
    product: Callable[[Array], Array], start: Array, k: int, least: int, residual: float
) -> tuple[Array, Array]:
    """The same, from products with blocks of vectors, the first of which is `start`.

    Convergence is first looked for in a Krylov space of `least` dimensions. It is reached when
    |A v - value v| is below `residual` times each value.
    """
    count, width = start.shape
    most = min(count, max(15 * width, 5 * k))
    basis, images = np.empty((2, most, count))
    block = start.T
    size = 0
    while True:
        for _ in range(2 if size else 1):
            block = block - (block @ basis[:size].T) @ basis[:size] if size else block
            block = _orthonormal(block.T).T
        basis[size : size + width] = block
        images[size : size + width] = block = product(block.T).T
        size += width
        is_full = size + width > most
        if size < least and not is_full:
            continue
        values, mixtures = by_decomposition(basis[:size] @ images[:size].T, k)
        vectors = mixtures.T @ basis[:size]
        errors = np.linalg.norm(mixtures.T @ images[:size] - values[:, None] * vectors, axis=1)
        if is_full or (errors <= residual * abs(values) + 1e-14 * abs(values).max()).all():
            return values, vectors.T
        least = size + k // 4
