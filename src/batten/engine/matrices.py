"""The p-by-p matrices of a fit, whose last coefficients are those of random effects.

X'WX is then an arrow: a dense core, a border, and a sparse tail. Its inverse is the tail's inverse
plus a matrix of the core's rank, so random effects cost only what their own structure needs.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from batten.arrays import Array, unit_columns
from batten.data.threads import all_cores
from batten.engine.blocks import Blocks, Outer
from batten.engine.crossed import Crossed
from batten.engine.inversion import dense_inverse, inverse_root, unconnected_blocks
from batten.engine.pattern import Pattern


@dataclass(frozen=True)
class Arrow:
    """A symmetric matrix: `core` (c, c), `border` (r, c) below it, and `tail` (r, r)."""

    core: Array
    border: Array = field(default_factory=lambda: np.empty((0, 0)))
    tail: Blocks | Crossed | None = None

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Arrow, (self.core, self.border, self.tail)

    @cached_property
    def _last(self) -> dict[bytes, "tuple[Symmetric, float] | None"]:
        """The latest inverse, by its penalty. Searches often ask for it again."""
        return {}

    def __matmul__(self, x: Array) -> Array:
        if self.tail is None:
            return self.core @ x
        head = x[: len(self.core)]
        rest = x[len(self.core) :]
        lower = self.border @ head + self.tail @ rest
        return np.concatenate([self.core @ head + self.border.T @ rest, lower])

    def diagonal(self) -> Array:
        return np.concatenate([self.core.diagonal(), self.tail.diagonal() if self.tail else []])

    def scaled(self, factor: float) -> "Arrow":
        tail = self.tail and replace(self.tail, values=self.tail.values * factor)
        return Arrow(self.core * factor, self.border * factor, tail)

    def plus(self, other: "Arrow") -> "Arrow":
        """The sum with a matrix of the same pattern."""
        if self.tail is None or other.tail is None:
            return Arrow(self.core + other.core)
        tail = replace(self.tail, values=self.tail.values + other.tail.values)
        return Arrow(self.core + other.core, self.border + other.border, tail)

    def among(self, positions: Array) -> Array:
        """A submatrix of the core."""
        return self.core[np.ix_(positions, positions)]

    def inverse(self, penalty: Array) -> "tuple[Symmetric, float] | None":
        """The inverse and log determinant of this plus diag(penalty), if that is positive."""
        if self.tail is None:
            return self._inverse(penalty)
        if (found := self._last.get(key := penalty.tobytes())) is None:
            self._last.clear()
            found = self._last[key] = self._inverse(penalty)
        return found

    @cached_property
    def _in_blocks(self) -> "tuple[Arrow, Array] | None":
        """If the core is mostly zero: it as an arrow of its own, and the order of its rows."""
        if (blocks := unconnected_blocks(self.core)) is None:
            return None
        rest = np.delete(np.arange(len(self.core)), blocks)
        tail = Blocks(Dense(self.core).level_blocks(blocks))
        arrow = Arrow(self.among(rest), self.core[np.ix_(blocks.ravel(), rest)], tail)
        return arrow, np.append(rest, blocks)

    def _inverse(self, penalty: Array) -> "tuple[Symmetric, float] | None":
        if self.tail is None and self._in_blocks:
            return _dense_from_blocks(*self._in_blocks, penalty)
        c = len(self.core)
        core = self.core.copy()
        core.flat[:: c + 1] += penalty[:c]
        if self.tail is None:
            found = dense_inverse(core)
            return found and (Dense(found[0]), found[1])
        if (of_tail := self.tail.inverse(penalty[c:])) is None:
            return None
        tail, tail_log_det = of_tail
        solved = tail @ self.border
        with all_cores(2 * solved.size * c):
            if (found := inverse_root(core - self.border.T @ solved)) is None:
                return None
            root = np.empty((len(penalty), c))
            root[:c] = found[0]
            np.matmul(solved, -found[0], out=root[c:])
        return LowRank(tail, root, root), found[1] + tail_log_det


def _dense_from_blocks(arrow: Arrow, order: Array, penalty: Array) -> "tuple[Dense, float] | None":
    if (found := arrow.inverse(penalty[order])) is None:
        return None
    inverse, log_det = found
    assert isinstance(inverse, LowRank)
    root = inverse.left[np.argsort(order)]
    with all_cores(len(root) * root.size):
        whole = root @ root.T
    blocks = order[len(arrow.core) :].reshape(inverse.tail.values.shape[:2])
    whole[blocks[:, :, None], blocks[:, None]] += inverse.tail.values
    return Dense(whole), log_det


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

    def level_blocks(self, where: Array) -> Array:
        """The submatrix for each level of a term, whose positions are a row of `where`."""
        return self.matrix[where[:, :, None], where[:, None]]

    def scaled(self, factors: Array) -> "Dense":
        """diag(factors) M diag(factors)."""
        return Dense(self.matrix * np.outer(factors, factors))

    def plus_outer(self, root: Array) -> "Dense":
        """M + root root'."""
        return Dense(self.matrix + root @ root.T)

    def around(self, diagonal: Array) -> "Dense":
        """M diag(diagonal) M."""
        rooted = self.matrix * np.sqrt(diagonal)
        with all_cores(len(diagonal) ** 3):
            return Dense(rooted @ rooted.T)

    def paired_traces(self, other: "Symmetric", diagonals: Array) -> Array:
        """trace(M D_j other D_k) for each pair of rows of `diagonals`."""
        assert isinstance(other, Dense)
        return diagonals @ (self.matrix * other.matrix) @ diagonals.T

    def draws(self, random: np.random.Generator, count: int) -> Array:
        """`count` columns of Gaussian noise with this covariance."""
        sizes = np.sqrt(np.maximum(self.diagonal(), 1e-300))
        values, vectors = np.linalg.eigh(self.matrix / np.outer(sizes, sizes))
        root = sizes[:, None] * vectors * np.sqrt(np.maximum(values, 0))
        return (root @ vectors.T) @ random.standard_normal((len(root), count))


@dataclass(frozen=True)
class LowRank:
    """A symmetric matrix: left @ right.T, plus `tail` on the last coefficients.

    The methods are those of `Dense`. The tail is `Blocks`, or `Implicit` for several groups.
    """

    tail: Any
    left: Array
    right: Array

    @cached_property
    def _core(self) -> int:
        return len(self.left) - self.tail.pattern.size

    @property
    def _outer(self) -> Outer:
        left = self.left[self._core :]
        return left, left if self.right is self.left else self.right[self._core :]

    def _tail_times(self, x: Array) -> Array:
        product = np.zeros(x.shape)
        if x[self._core :].any():
            product[self._core :] = self.tail @ x[self._core :]
        return product

    def __matmul__(self, x: Array) -> Array:
        return self.left @ (self.right.T @ x) + self._tail_times(x)

    @cached_property
    def _diagonal(self) -> Array:
        values = np.einsum("ij,ij->i", self.left, self.right)
        values[self._core :] += self.tail.diagonal()
        return values

    def diagonal(self) -> Array:
        return self._diagonal

    def among(self, positions: Array) -> Array:
        block = self.left[positions] @ self.right[positions].T
        if len(late := np.flatnonzero(positions >= self._core)):
            block[np.ix_(late, late)] += self.tail.among(positions[late] - self._core)
        return block

    def columns(self, positions: Array) -> Array:
        columns = self.left @ self.right[positions].T
        if len(late := np.flatnonzero(positions >= self._core)):
            picker = unit_columns(len(self.left) - self._core, positions[late] - self._core)
            columns[self._core :, late] += self.tail @ picker
        return columns

    def level_blocks(self, where: Array) -> Array:
        blocks = self.left[where] @ self.right[where].swapaxes(1, 2)
        if where[0, 0] < self._core:
            return blocks
        pattern = self.tail.pattern
        return blocks + pattern.level_blocks(
            self.tail.values_on(pattern), where.ravel() - self._core
        )

    def scaled(self, factors: Array) -> "LowRank":
        tail = self.tail.scaled(factors[self._core :])
        return LowRank(tail, self.left * factors[:, None], self.right * factors[:, None])

    def plus_outer(self, root: Array) -> "LowRank":
        return LowRank(self.tail, np.hstack([self.left, root]), np.hstack([self.right, root]))

    def around(self, diagonal: Array) -> "LowRank":
        weighted = diagonal[:, None] * self.left
        by_tail = self._tail_times(weighted)
        return LowRank(
            self.tail.around(diagonal[self._core :]),
            np.hstack([self.left @ (self.right.T @ weighted) + by_tail, self.right]),
            np.hstack([self.right, by_tail]),
        )

    def paired_traces(self, other: "Symmetric", diagonals: Array) -> Array:
        """The core's columns are formed, and the tail gives the rest."""
        assert isinstance(other, LowRank)
        heads, tails = np.split(diagonals, [self._core], axis=1)
        early = np.flatnonzero(heads.any(axis=0))
        heads = heads[:, early]
        products = self.columns(early)
        products *= products if other is self else other.columns(early)
        mixed = tails @ products[self._core :] @ heads.T
        traces = heads @ products[early] @ heads.T + mixed + mixed.T
        if len(late := np.flatnonzero(tails.any(axis=1))):
            rest = self.tail.paired_traces(self._outer, other.tail, other._outer, tails[late])
            traces[np.ix_(late, late)] += rest
        return traces

    def on_pattern(self, pattern: Pattern) -> Array:
        """The values among the last coefficients that x'Mx needs, for rows x with this pattern."""
        return self.tail.on_pattern(pattern, self._outer)

    def draws(self, random: np.random.Generator, count: int) -> Array:
        """For an inverse, whose `left` and `right` are the same."""
        noise = self.left @ random.standard_normal((self.left.shape[1], count))
        noise[self._core :] += self.tail.draws(random, count)
        return noise


Symmetric: TypeAlias = Dense | LowRank
