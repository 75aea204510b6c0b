"""The part of a matrix for one grouping factor: a small block for each level."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from batten.arrays import Array
from batten.engine.pattern import Pattern

Outer: TypeAlias = tuple[Array, Array]  # left and right, for the matrix left @ right.T


@dataclass(frozen=True)
class Blocks:
    """A symmetric matrix with q blocks of b on its diagonal: `values` is (q, b, b)."""

    values: Array

    @property
    def pattern(self) -> Pattern:
        return Pattern(self.values.shape[:1], self.values.shape[1:2])

    def _by_level(self, x: Array) -> Array:
        return x.reshape(*self.values.shape[:2], x[:1].size)

    def __matmul__(self, x: Array) -> Array:
        multiply = np.multiply if self.values.shape[1] == 1 else np.matmul
        return multiply(self.values, self._by_level(x)).reshape(x.shape)

    def diagonal(self) -> Array:
        return self.values.diagonal(axis1=1, axis2=2).ravel()

    def among(self, positions: Array) -> Array:
        level, place = np.divmod(positions, self.values.shape[1])
        return (level[:, None] == level) * self.values[level[:, None], place[:, None], place]

    def inverse(self, penalty: Array) -> "tuple[Blocks, float] | None":
        """The inverse and log determinant of this plus diag(penalty), if that is positive."""
        width = self.values.shape[1]
        blocks = self.values + self._by_level(penalty) * np.eye(width)
        if width == 1:
            return (Blocks(1 / blocks), float(np.log(blocks).sum())) if (blocks > 0).all() else None
        try:
            factors = np.linalg.cholesky(blocks)
        except np.linalg.LinAlgError:
            return None
        pivots = factors.diagonal(axis1=1, axis2=2)[:, :, None]
        roots = np.linalg.inv(factors / pivots) / pivots.swapaxes(1, 2)
        return Blocks(roots.swapaxes(1, 2) @ roots), 2 * float(np.log(pivots).sum())

    def scaled(self, factors: Array) -> "Blocks":
        """diag(factors) M diag(factors)."""
        factors = self._by_level(factors)
        return Blocks(self.values * factors * factors.swapaxes(1, 2))

    def around(self, diagonal: Array) -> "Blocks":
        """M diag(diagonal) M."""
        return Blocks(self.values @ (self._by_level(diagonal) * self.values))

    def _blocks_of(self, outer: Outer) -> Array:
        left, right = map(self._by_level, outer)
        return np.einsum("qac,qbc->qab", left, right, optimize=left.shape[1] > 2)

    def values_on(self, pattern: Pattern) -> Array:
        return self.values

    def on_pattern(self, pattern: Pattern, outer: Outer) -> Array:
        """The values there of M + `outer`."""
        return (self.values + self._blocks_of(outer)).ravel()

    def paired_traces(
        self, outer: Outer, other: "Blocks", other_outer: Outer, diagonals: Array
    ) -> Array:
        """trace((A + L R') D_j (B + M N') D_k), for the outer products L R' and M N'.

        Their own share is the sum of the elements of (L' D_j M) * (R' D_k N).
        """

        def reduced(first: Array, second: Array) -> Array:
            supports = ((row, np.flatnonzero(row)) for row in diagonals)
            return np.array(
                [((first[on].T * row[on]) @ second[on]).ravel() for row, on in supports]
            )

        lefts = reduced(outer[0], other_outer[0])
        are_squares = outer[0] is outer[1] and other_outer[0] is other_outer[1]
        rights = lefts if are_squares else reduced(outer[1], other_outer[1])
        blocks = self._blocks_of(outer)
        other_blocks = blocks if other is self else self._blocks_of(other_outer)
        within = self.values * (other.values + other_blocks) + blocks * other.values
        return lefts @ rights.T + diagonals @ (Blocks(within) @ diagonals.T)

    def draws(self, random: np.random.Generator, count: int) -> Array:
        """`count` columns of Gaussian noise with this covariance."""
        noise = random.standard_normal((*self.values.shape[:2], count))
        return (np.linalg.cholesky(self.values) @ noise).reshape(-1, count)
