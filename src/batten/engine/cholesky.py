"""The factor of a sparse positive definite matrix whose last columns are dense.

The matrix is U diag(D, E) U', for a unit lower triangular U, a diagonal D and the dense end E.
"""

from dataclasses import dataclass, field
from functools import cached_property
from threading import Lock
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from batten.arrays import Array
from batten.data.threads import all_cores
from batten.engine import sparse_kernels
from batten.engine.ordering import Ordering, ordering_of
from batten.engine.pattern import Pattern

_ANALYSES: WeakKeyDictionary[Pattern, tuple[Ordering, Array]] = WeakKeyDictionary()


def _analysis(pattern: Pattern) -> tuple[Ordering, Array]:
    """The ordering, and where a factor holds the pattern's values. Refits share them."""
    if pattern not in _ANALYSES:
        known = next((found for p, found in list(_ANALYSES.items()) if p.matches(pattern)), None)
        ordering = known[0] if known else ordering_of(pattern)
        _ANALYSES[pattern] = known or (ordering, ordering.places(*pattern.entries))
    return _ANALYSES[pattern]


@dataclass(kw_only=True)
class Cholesky:
    """D's `pivots`, U's `values`, and E's Cholesky factor in the lower triangle of `root`.

    `border` is U's last rows, transposed, if they are full. `held` starts as the factor, and is
    overwritten by the inverse when that is first needed. `root` lies in its unused triangle, so E's
    factor and inverse together take one square.
    """

    pattern: Pattern
    pivots: Array
    values: Array
    root: Array
    border: Array | None
    log_det: float
    held: Array
    lock: Lock = field(default_factory=Lock)
    is_inverted: bool = False

    @classmethod
    def of(cls, pattern: Pattern, entries: Array, diagonal: Array) -> "Cholesky | None":
        """Of the matrix with these `entries` plus a `diagonal`, if that is positive definite."""
        ordering, places = _analysis(pattern)
        held = ordering.zeros()
        held[places] = entries
        held[places[pattern.diagonal]] += diagonal
        pivots, values, end = ordering.parts(held)
        sparse_kernels.factor(*ordering.by_column, *ordering.by_row, pattern.size, pivots, values)
        if not (pivots > 0).all():
            return None
        border = None
        failed = False
        with all_cores(len(end) ** 3 / 3):
            if ordering.full_border:
                chosen, flat = ordering.full_border
                border = np.zeros((len(pivots), len(end)))
                border.ravel()[flat] = values[chosen]
                rooted = border * np.sqrt(pivots)[:, None]
                blas.dsyrk(-1.0, rooted.T, beta=1.0, c=end.T, lower=True, overwrite_c=True)
            else:
                sparse_kernels.update_end(*ordering.by_column, pivots, values, end)
            if len(end):
                failed = lapack.dpotrf(end.T, lower=True, clean=False, overwrite_a=True)[1]
        log_det = float(np.log(pivots).sum() + 2 * np.log(end.diagonal()).sum())
        if failed or not np.isfinite(log_det):
            return None
        root = held[len(held) - end.size :].reshape(end.shape)
        sparse_kernels.mirror(end, root)
        return cls(
            pattern=pattern,
            pivots=pivots.copy(),
            values=values.copy(),
            root=root,
            border=border,
            log_det=log_det,
            held=held,
        )

    @property
    def _ordering(self) -> Ordering:
        return _analysis(self.pattern)[0]

    def _sparse_columns(self) -> tuple[Array, ...]:
        """U, less a border that is held apart."""
        ordering = self._ordering
        stops = ordering.starts[1:] if self.border is None else ordering.splits
        return ordering.starts, stops, ordering.rows, self.values

    def solve(self, x: Array) -> Array:
        pivots = self.pivots
        y = np.empty((len(x), x[:1].size))
        y[self._ordering.ranks] = x.reshape(y.shape)
        sparse_kernels.forward(*self._sparse_columns(), y)
        head = y[: len(pivots)]
        rest = y[len(pivots) :]
        if self.border is not None:
            rest -= self.border.T @ head
        head /= pivots[:, None]
        if rest.size:
            with all_cores(2 * self.root.size * y.shape[1]):
                for is_second in (False, True):  # in place, as rest' L'^-1 L^-1
                    blas.dtrsm(1.0, self.root.T, rest.T, 1, False, is_second, overwrite_b=True)
        return self._backward(y).reshape(x.shape)

    def _backward(self, y: Array) -> Array:
        """U'^-1 y, in the coefficients' own order."""
        if self.border is not None:
            y[: len(self.border)] -= self.border @ y[len(self.border) :]
        sparse_kernels.backward(*self._sparse_columns(), y)
        return y[self._ordering.ranks]

    def draws(self, random: np.random.Generator, count: int) -> Array:
        """`count` columns of Gaussian noise whose covariance is the inverse."""
        pivots = self.pivots
        noise = random.standard_normal((self.pattern.size, count))
        head, rest = np.split(noise, [len(pivots)])
        head /= np.sqrt(pivots)[:, None]
        if rest.size:
            rest[:] = solve_triangular(self.root.T, rest, check_finite=False)
        return self._backward(noise)

    @property
    def _inverse(self) -> Array:
        """The inverse wherever the factor has an entry."""
        with self.lock:
            if not self.is_inverted:
                self._invert()
                self.is_inverted = True
        return self.held

    def _invert(self) -> None:
        ordering = self._ordering
        pivots = self.pivots
        values = self.values
        diagonal, out, end = ordering.parts(self.held)
        out[:] = 0.0
        with all_cores(2 * len(end) ** 3 / 3):
            if len(end):
                lapack.dpotri(end.T, lower=True, overwrite_c=True)
            if ordering.full_border and self.border is not None:
                chosen, flat = ordering.full_border
                out[chosen] = blas.dsymm(-1.0, end.T, self.border.T, lower=True).T.ravel()[flat]
            else:
                sparse_kernels.end_times_columns(*ordering.by_column, values, end, out)
        structure = *ordering.by_column, *ordering.by_row, self.pattern.size
        sparse_kernels.select_inverse(*structure, pivots, values, diagonal, out)

    @cached_property
    def inverse_on_pattern(self) -> Array:
        return self._inverse[_analysis(self.pattern)[1]]

    def inverse_at(self, rows: Array, columns: Array) -> Array:
        """Any entries of the inverse."""
        ordering = self._ordering
        places = ordering.places(rows, columns)
        entries = self._inverse[places]
        outside = np.flatnonzero(places < 0)
        found = np.empty(len(outside))
        end = ordering.parts(self._inverse)[2]
        wanted = ordering.ranks[rows[outside]], ordering.ranks[columns[outside]]
        sparse_kernels.inverse_entries(
            ordering.starts, ordering.rows, self.pivots, self.values, end, *wanted, found
        )
        entries[outside] = found
        return entries
