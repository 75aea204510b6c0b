"""The part of a matrix for several grouping factors, crossed or nested, and of its inverse.

The methods are those of `Blocks`. Numba and SciPy's sparse matrices are loaded on first use.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING
from weakref import WeakSet

import numpy as np

from batten.arrays import Array, unit_columns
from batten.engine.blocks import Outer
from batten.engine.pattern import Pattern
from batten.errors import BattenError

if TYPE_CHECKING:
    from batten.engine.cholesky import Cholesky

_MOST_EXACT = 32  # coefficients under a penalty, past which its curvature is estimated
_SMALL = 400  # random coefficients in all, for which every curvature is exact
_PROBES = 4, 16  # the fewest and the most
_PROBED_ENTRIES = 16_000  # with which a curvature is right to about 1%
_BY_SOLVING = 0.02  # the share of a column past which solving for it all is quicker
_MOST_CELLS = 2**22  # solved for at once
_STEP = 1e-4  # of a central difference, as a share of the penalty: both its errors are near 1e-9


@dataclass(frozen=True)
class Crossed:
    """A symmetric matrix with these `values` on a `pattern`."""

    pattern: Pattern
    values: Array

    def __matmul__(self, x: Array) -> Array:
        from batten.engine.sparse_kernels import symmetric_times

        pattern = self.pattern
        columns = np.ascontiguousarray(x.reshape(len(x), x[:1].size))
        product = np.zeros(columns.shape)
        symmetric_times(*pattern.entries, pattern.mirrored, self.values, columns, product)
        return product.reshape(x.shape)

    def __reduce__(self) -> tuple[type, tuple[Pattern, Array]]:
        return Crossed, (self.pattern, self.values)

    @cached_property
    def _inverses(self) -> "WeakSet[CrossedInverse]":
        return WeakSet()

    def diagonal(self) -> Array:
        return self.values[self.pattern.diagonal]

    def inverse(self, penalty: Array) -> "tuple[CrossedInverse, float] | None":
        """One that is still in use is shared, since often only the core's penalty has changed."""
        alike = (i for i in self._inverses if np.allclose(i.penalty, penalty, rtol=1e-14, atol=0))
        self._inverses.add(inverse := next(alike, None) or CrossedInverse(self, penalty))
        return (inverse, inverse.attempt.log_det) if inverse.attempt else None


class Implicit(ABC):
    """A full symmetric matrix that is never formed: it multiplies, and gives chosen entries."""

    @property
    @abstractmethod
    def pattern(self) -> Pattern: ...

    @abstractmethod
    def __matmul__(self, x: Array) -> Array: ...

    @abstractmethod
    def at(self, rows: Array, columns: Array) -> Array: ...

    def values_on(self, pattern: Pattern) -> Array:
        return self.at(*pattern.entries)

    @cached_property
    def _diagonal(self) -> Array:
        return self.values_on(self.pattern)[self.pattern.diagonal]

    def diagonal(self) -> Array:
        return self._diagonal

    def among(self, positions: Array) -> Array:
        size = self.pattern.size
        if len(positions) > _BY_SOLVING * size:
            parts = np.array_split(positions, 1 + len(positions) * size // _MOST_CELLS)
            return np.hstack([(self @ unit_columns(size, part))[positions] for part in parts])
        first, second = np.triu_indices(len(positions))
        block = np.empty((len(positions),) * 2)
        block[first, second] = block[second, first] = self.at(positions[first], positions[second])
        return block

    def scaled(self, factors: Array) -> "Implicit":
        return _Scaled(self, factors)

    def on_pattern(self, pattern: Pattern, outer: Outer) -> Array:
        from batten.engine.sparse_kernels import add_outer_entries

        values = self.values_on(pattern).copy()
        add_outer_entries(*pattern.entries, *map(np.ascontiguousarray, outer), values)
        return values

    def paired_traces(
        self, outer: Outer, other: "Implicit", other_outer: Outer, diagonals: Array
    ) -> Array:
        """Estimated from probes z as the sum of (A z) D_k (B z) (Hutchinson 1990).

        These traces are curvatures, which steer a search but do not move its end. For A = B the
        diagonal's share is taken apart, which leaves an error of the second order.
        """
        each = [probes(row, _MOST_EXACT if len(row) > _SMALL else _SMALL) for row in diagonals]
        probed = np.hstack(each)

        def applied(matrix: Implicit, low_rank: Outer) -> Array:
            product = matrix @ probed
            product += low_rank[0] @ (low_rank[1].T @ probed)
            return product

        products = applied(self, outer)
        exact = np.zeros((len(diagonals),) * 2)
        if other is self:
            diagonal = self.diagonal() + np.einsum("ij,ij->i", *outer)
            products -= diagonal[:, None] * probed
            exact = (diagonals * diagonal**2) @ diagonals.T
        products *= products if other is self else applied(other, other_outer)
        firsts = np.cumsum([0, *(columns.shape[1] for columns in each[:-1])])
        rest = np.add.reduceat(diagonals @ products, firsts, axis=1)
        return exact + (rest + rest.T) / 2


def probes(diagonal: Array, most_exact: int) -> Array:
    """Z, for which Z Z' is diag(`diagonal`) on average; and exactly, if that has few non-zeros."""
    support = np.flatnonzero(diagonal)
    signs = _signs(len(support)) if len(support) > most_exact else np.eye(len(support))
    columns = np.zeros((len(diagonal), signs.shape[1]))
    columns[support] = np.sqrt(diagonal[support] / np.square(signs[0]).sum())[:, None] * signs
    return columns


@lru_cache(maxsize=16)
def _signs(count: int) -> Array:
    """A longer random effect has less relative error, and so fewer probes."""
    shape = count, int(np.clip(_PROBED_ENTRIES // count, *_PROBES))
    return 2 * np.random.default_rng(0).integers(2, size=shape, dtype=np.int8) - 1


@dataclass(frozen=True, eq=False)
class CrossedInverse(Implicit):
    """(`gram` + diag(`penalty`))^-1."""

    gram: Crossed
    penalty: Array

    @property
    def pattern(self) -> Pattern:
        return self.gram.pattern

    @cached_property
    def attempt(self) -> "Cholesky | None":
        from batten.engine.cholesky import Cholesky

        return Cholesky.of(self.pattern, self.gram.values, self.penalty)

    @property
    def _factor(self) -> "Cholesky":
        if self.attempt is None:
            raise BattenError("The information about the random effects is not positive.")
        return self.attempt

    def __reduce__(self) -> tuple[type, tuple[Crossed, Array]]:
        """Without the factor, which can be far larger."""
        return CrossedInverse, (self.gram, self.penalty)

    def __matmul__(self, x: Array) -> Array:
        return self._factor.solve(x)

    def at(self, rows: Array, columns: Array) -> Array:
        return self._factor.inverse_at(rows, columns)

    def values_on(self, pattern: Pattern) -> Array:
        is_own = pattern is self.pattern
        return self._factor.inverse_on_pattern if is_own else super().values_on(pattern)

    def around(self, diagonal: Array) -> Implicit:
        return _Around(self, diagonal)

    def draws(self, random: np.random.Generator, count: int) -> Array:
        return self._factor.draws(random, count)


@dataclass(frozen=True)
class _Scaled(Implicit):
    matrix: Implicit
    factors: Array

    @property
    def pattern(self) -> Pattern:
        return self.matrix.pattern

    def __matmul__(self, x: Array) -> Array:
        return (self.factors * (self.matrix @ (self.factors * x.T).T).T).T

    def at(self, rows: Array, columns: Array) -> Array:
        factors = np.multiply(self.factors[rows], self.factors[columns], dtype=float)
        kept = np.flatnonzero(factors)
        if len(kept):
            factors[kept] *= self.matrix.at(rows[kept], columns[kept])
        return factors


@dataclass(frozen=True)
class _Around(Implicit):
    """V P V, for the inverse V of H and a diagonal P. Its entries are -d (H + t P)^-1 / dt."""

    inverse: CrossedInverse
    middle: Array

    @property
    def pattern(self) -> Pattern:
        return self.inverse.pattern

    def __matmul__(self, x: Array) -> Array:
        return self.inverse @ (self.middle * (self.inverse @ x).T).T

    def _moved(self, step: float) -> CrossedInverse:
        return CrossedInverse(self.inverse.gram, self.inverse.penalty + step * self.middle)

    def at(self, rows: Array, columns: Array) -> Array:
        below, above = (self._moved(step).at(rows, columns) for step in (-_STEP, _STEP))
        return (below - above) / (2 * _STEP)

    def values_on(self, pattern: Pattern) -> Array:
        below, above = (self._moved(step).values_on(pattern) for step in (-_STEP, _STEP))
        return (below - above) / (2 * _STEP)
