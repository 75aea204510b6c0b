"""The p-by-p matrices of a fit, with the last coefficients in q independent blocks of b.

X'WX is then an arrow: a dense core, a border, and diagonal blocks. Its inverse is the blocks'
inverses plus a matrix of the core's rank, so work and memory are linear in q.
"""

from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array


def _block_diagonal(blocks: Array) -> Array:
    return blocks.diagonal(axis1=1, axis2=2).ravel()


def _blocks_times(blocks: Array, x: Array) -> Array:
    """(q, b, b) blocks times a (q * b, ...) array."""
    return (blocks @ x.reshape(*blocks.shape[:2], -1)).reshape(x.shape)


def _among_blocks(blocks: Array, offsets: Array) -> Array:
    """The dense submatrix of the block-diagonal matrix; a negative offset is in no block."""
    level, place = np.divmod(offsets, blocks.shape[1])
    level = np.maximum(level, -1)
    same = (level[:, None] == level) & (level >= 0)
    return same * blocks[level[:, None], place[:, None], place]


@dataclass(frozen=True)
class Arrow:
    """A symmetric matrix: `core` (c, c), `border` (q * b, c) below it, and `blocks` (q, b, b)."""

    core: Array
    border: Array = field(default_factory=lambda: np.empty((0, 0)))
    blocks: Array = field(default_factory=lambda: np.empty((0, 1, 1)))

    def __matmul__(self, x: Array) -> Array:
        if not len(self.blocks):
            return self.core @ x
        head, tail = x[: len(self.core)], x[len(self.core) :]
        lower = self.border @ head + _blocks_times(self.blocks, tail)
        return np.concatenate([self.core @ head + self.border.T @ tail, lower])

    def diagonal(self) -> Array:
        return np.concatenate([self.core.diagonal(), _block_diagonal(self.blocks)])

    def scaled(self, factor: float) -> "Arrow":
        return Arrow(self.core * factor, self.border * factor, self.blocks * factor)

    def among(self, positions: Array) -> Array:
        """The dense submatrix for coefficients all in the core, or all in the blocks."""
        if positions.max(initial=-1) < len(self.core):
            return self.core[np.ix_(positions, positions)]
        return _among_blocks(self.blocks, positions - len(self.core))

    def inverse(self, penalty: Array) -> "tuple[Symmetric, float] | None":
        """The inverse and log determinant of this plus diag(penalty), if that is positive."""
        c = len(self.core)
        core = self.core.copy()
        core.flat[:: c + 1] += penalty[:c]
        if not len(self.blocks):
            found = _inverse_root(core)
            return found and (Dense(found[0] @ found[0].T), found[1])
        q, b, _ = self.blocks.shape
        found = _inverse_blocks(self.blocks + penalty[c:].reshape(q, b, 1) * np.eye(b))
        if found is None:
            return None
        inverses, blocks_log_det = found
        solved = _blocks_times(inverses, self.border)
        if (found := _inverse_root(core - self.border.T @ solved)) is None:
            return None
        root = np.vstack([found[0], -solved @ found[0]])
        return LowRank(inverses, root, root), found[1] + blocks_log_det


def _inverse_root(matrix: Array) -> tuple[Array, float] | None:
    """R with R R' the inverse, and the log determinant. The matrix is overwritten."""
    if not len(matrix):
        return matrix, 0.0
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    log_det = 2 * float(np.log(factor.diagonal()).sum())
    if failed or not np.isfinite(log_det):
        return None
    return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0].T, log_det


def _inverse_blocks(blocks: Array) -> tuple[Array, float] | None:
    if blocks.shape[1] == 1:
        return (1 / blocks, float(np.log(blocks).sum())) if (blocks > 0).all() else None
    try:
        factors = np.linalg.cholesky(blocks)
    except np.linalg.LinAlgError:
        return None
    pivots = factors.diagonal(axis1=1, axis2=2)[:, :, None]
    roots = np.linalg.inv(factors / pivots) / pivots.swapaxes(1, 2)
    return roots.swapaxes(1, 2) @ roots, 2 * float(np.log(pivots).sum())


@dataclass(frozen=True)
class Dense:
    """A symmetric matrix held whole."""

    matrix: Array

    def __matmul__(self, x: Array) -> Array:
        return self.matrix @ x

    def diagonal(self) -> Array:
        return self.matrix.diagonal()

    def among(self, positions: Array) -> Array:
        """A dense submatrix."""
        return self.matrix[np.ix_(positions, positions)]

    def columns(self, positions: Array) -> Array:
        return self.matrix[:, positions]

    def scaled(self, factors: Array) -> "Dense":
        """diag(factors) M diag(factors)."""
        return Dense(self.matrix * np.outer(factors, factors))

    def plus_outer(self, root: Array) -> "Dense":
        """M + root root'."""
        return Dense(self.matrix + root @ root.T)

    def around(self, diagonal: Array) -> "Dense":
        """M diag(diagonal) M."""
        return Dense((self.matrix * diagonal) @ self.matrix)

    def paired_traces(self, other: "Symmetric", diagonals: Array) -> Array:
        """trace(M D_j other D_k) for each pair of rows of `diagonals`."""
        assert isinstance(other, Dense)
        return diagonals @ (self.matrix * other.matrix) @ diagonals.T

    def arrow(self) -> Arrow:
        """The entries that x'Mx needs, for a row x of the model matrix."""
        return Arrow(self.matrix)

    def draws(self, random: np.random.Generator, count: int) -> Array:
        """`count` columns of Gaussian noise with this covariance."""
        sizes = np.sqrt(np.maximum(self.diagonal(), 1e-300))
        values, vectors = np.linalg.eigh(self.matrix / np.outer(sizes, sizes))
        root = sizes[:, None] * vectors * np.sqrt(np.maximum(values, 0))
        return (root @ vectors.T) @ random.standard_normal((len(root), count))


@dataclass(frozen=True)
class LowRank:
    """A symmetric matrix: left @ right.T, plus `blocks` on the last q * b coefficients.

    The methods are those of `Dense`.
    """

    blocks: Array
    left: Array
    right: Array

    @property
    def _core(self) -> int:
        return len(self.left) - self.blocks.shape[0] * self.blocks.shape[1]

    def _by_level(self, x: Array) -> Array:
        return x[self._core :].reshape(*self.blocks.shape[:2], -1)

    def _blocks_times(self, x: Array) -> Array:
        product = np.zeros(x.shape)
        product[self._core :] = _blocks_times(self.blocks, x[self._core :])
        return product

    def _low_rank_blocks(self) -> Array:
        return self._by_level(self.left) @ self._by_level(self.right).swapaxes(1, 2)

    def __matmul__(self, x: Array) -> Array:
        return self.left @ (self.right.T @ x) + self._blocks_times(x)

    def diagonal(self) -> Array:
        values = np.einsum("ij,ij->i", self.left, self.right)
        values[self._core :] += _block_diagonal(self.blocks)
        return values

    def among(self, positions: Array) -> Array:
        low_rank = self.left[positions] @ self.right[positions].T
        return low_rank + _among_blocks(self.blocks, positions - self._core)

    def columns(self, positions: Array) -> Array:
        picker = np.zeros((len(self.left), len(positions)))
        picker[positions, np.arange(len(positions))] = 1.0
        return self @ picker

    def scaled(self, factors: Array) -> "LowRank":
        tail = self._by_level(factors)
        blocks = self.blocks * tail * tail.swapaxes(1, 2)
        return LowRank(blocks, self.left * factors[:, None], self.right * factors[:, None])

    def plus_outer(self, root: Array) -> "LowRank":
        return LowRank(self.blocks, np.hstack([self.left, root]), np.hstack([self.right, root]))

    def around(self, diagonal: Array) -> "LowRank":
        weighted = diagonal[:, None] * self.left
        return LowRank(
            self.blocks @ (self._by_level(diagonal) * self.blocks),
            np.hstack([self @ weighted, self.right]),
            np.hstack([self.right, self._blocks_times(weighted)]),
        )

    def paired_traces(self, other: "Symmetric", diagonals: Array) -> Array:
        assert isinstance(other, LowRank)

        def reduced(first: Array, second: Array) -> Array:
            supports = ((row, np.flatnonzero(row)) for row in diagonals)
            products = [((first[on].T * row[on]) @ second[on]).ravel() for row, on in supports]
            return np.array(products).reshape(len(diagonals), first.shape[1] * second.shape[1])

        low_rank = reduced(self.left, other.left) @ reduced(self.right, other.right).T
        within = self.blocks * (other.blocks + other._low_rank_blocks())
        within += self._low_rank_blocks() * other.blocks
        tails = diagonals[:, self._core :]
        return low_rank + tails @ _blocks_times(within, tails.T) if len(tails) else low_rank

    def arrow(self) -> Arrow:
        leading = self.left @ self.right[: self._core].T
        blocks = self.blocks + self._low_rank_blocks()
        return Arrow(leading[: self._core], leading[self._core :], blocks)

    def solve_among(self, positions: Array, x: Array) -> Array:
        """`among(positions)`^-1 x, for the same few coefficients of every block (Woodbury)."""
        q, b, _ = self.blocks.shape
        within = (positions[: len(positions) // q] - self._core) % b
        inverses = np.linalg.inv(self.blocks[:, within][:, :, within])
        left, right = _blocks_times(inverses, self.left[positions]), self.right[positions]
        plain = _blocks_times(inverses, x)
        return plain - left @ np.linalg.solve(
            np.eye(left.shape[1]) + right.T @ left, right.T @ plain
        )

    def draws(self, random: np.random.Generator, count: int) -> Array:
        """For an inverse, whose `left` and `right` are the same."""
        noise = self.left @ random.standard_normal((self.left.shape[1], count))
        by_level = random.standard_normal((len(noise) - self._core, count))
        noise[self._core :] += _blocks_times(np.linalg.cholesky(self.blocks), by_level)
        return noise


Symmetric: TypeAlias = Dense | LowRank
