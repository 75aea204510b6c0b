"""Inverses of dense positive definite matrices, and the blocks that can be eliminated from them."""

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array
from batten.data.threads import all_cores

_STRIP = 128  # columns, which stay in cache while they are transposed
_LEAST_SPLIT = 250  # coefficients, below which elimination saves less than it costs
_LEAST_SHARE = 0.6  # of them in blocks, likewise


def inverse_root(matrix: Array) -> tuple[Array, float] | None:
    """The upper triangular R with R R' the inverse, and the log determinant.

    The matrix is overwritten.
    """
    if not len(matrix):
        return matrix, 0.0
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed or not np.isfinite(log_det := 2 * float(np.log(factor.diagonal()).sum())):
        return None
    return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0].T, log_det


def dense_inverse(matrix: Array) -> tuple[Array, float] | None:
    """The inverse and the log determinant. The matrix is overwritten."""
    with all_cores(len(matrix) ** 3):
        if (found := inverse_root(matrix)) is None:
            return None
        root, log_det = found
        if len(matrix) <= _STRIP:
            return root @ root.T, log_det
        inverse = lapack.dlauum(root.T, lower=True, overwrite_c=True)[0].T
    for start in range(0, len(inverse), _STRIP):
        strip = slice(start, start + _STRIP)
        inverse[strip.stop :, strip] = inverse[strip, strip.stop :].T
        inverse[strip, strip] += np.triu(inverse[strip, strip], 1).T
    return inverse, log_det


def unconnected_blocks(matrix: Array) -> Array | None:
    """Positions, (q, b), of blocks with only zeros between them, if they are most of the matrix.

    A factor's levels give such blocks, as do the curves of a smooth by a factor.
    """
    if (
        len(matrix) < _LEAST_SPLIT
        or np.count_nonzero(matrix) > (1 - _LEAST_SHARE**2 / 2) * matrix.size
    ):
        return None
    links = matrix != 0
    np.fill_diagonal(links, True)
    alike: dict[bytes, list[int]] = {}
    for i in np.argsort(links.sum(axis=1), kind="stable").tolist():
        alike.setdefault(links[i].tobytes(), []).append(i)
    by_size: dict[int, list[list[int]]] = {}
    touched: dict[int, Array] = {}
    for block in alike.values():
        neighbours = touched.setdefault(len(block), np.zeros(len(matrix), dtype=bool))
        if not neighbours[block[0]]:
            neighbours |= links[block[0]]
            by_size.setdefault(len(block), []).append(block)
    blocks = max(map(np.array, by_size.values()), key=np.size)
    return blocks if len(blocks) > 2 and blocks.size >= _LEAST_SHARE * len(matrix) else None
