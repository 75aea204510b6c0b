"""What every penalised basis is given, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from batten.arrays import Array
from batten.bases.basis import MappedBasis
from batten.caching import cached
from batten.data.rows import Rows
from batten.data.summaries import Numbers, distinct_points, sorted_quantiles
from batten.errors import BattenError
from batten.limits import whole_number

MOST_POINTS = 10_000


@dataclass
class Request:
    """A smooth's variables, its basis size `k`, its orders `m`, and the user's knots or period."""

    rows: Rows
    variables: Sequence[Numbers]
    k: int
    m: tuple[float, ...] = ()
    knots: Array | None = None
    period: float | None = None

    @property
    def x(self) -> Numbers:
        """The one variable of a one-dimensional basis."""
        return self.variables[0]

    @cached
    def _sketch(self) -> tuple[Array, ...]:
        return distinct_points(self.rows, self.variables, MOST_POINTS)

    @property
    def repeats(self) -> Array:
        """How many rows each of the `points` stands for, in proportion."""
        if len(self.variables) > 1:
            return self._sketch[1]
        return np.ones(MOST_POINTS) if len(self.x.distinct) > MOST_POINTS else self.x.repeats()

    @cached
    def points(self) -> Array:
        """Distinct rows of the variables, (m, d), thinned where there are many."""
        if len(self.variables) > 1:
            return self._sketch[0]
        values = self.x.distinct
        if len(values) > MOST_POINTS:
            values = even_quantiles(values, MOST_POINTS)
        return values[:, None]

    @property
    def distinct_count(self) -> int:
        return len(self.x.distinct if len(self.variables) == 1 else self.points)

    def order(self, position: int, default: int) -> int:
        """One of the orders `m`; a single value serves for all."""
        if not self.m or np.isnan(given := self.m[min(position, len(self.m) - 1)]):
            return default
        return whole_number("m", given)

    def given_knots(self, *counts: int) -> Array | None:
        """The user's knots, sorted, if their number is one of `counts`."""
        if self.knots is None:
            return None
        knots = np.unique(self.knots)
        if len(knots) not in counts or len(knots) != self.knots.size:
            wanted = " or ".join(map(str, counts))
            raise BattenError(
                f"with k = {self.k}, {self.x.name!r} needs {wanted} distinct knots, "
                f"not {self.knots.size}."
            )
        return knots


@dataclass(frozen=True)
class Penalised:
    """A basis with the penalty |root @ coefficients|^2, and the dimension that it leaves free.

    `by_value` bases have the function's values at their knots as coefficients. Where there are
    several penalties, each with its own smoothing parameter, `splits` cuts `root` into theirs.
    """

    basis: MappedBasis
    root: Array
    null_size: int
    knots: Array
    by_value: bool = False
    splits: tuple[int, ...] = ()

    def times(self, matrix: Array) -> "Penalised":
        """The same functions and penalty, in the coefficients that `matrix` maps to these."""
        return replace(self, basis=self.basis.times(matrix), root=self.root @ matrix)

    def spectrum(self) -> tuple[Array, Array]:
        """The penalty's eigenvalues, falling to exact zeros, and its eigenvectors."""
        _, singular, vectors = np.linalg.svd(self.root)
        rank = self.basis.size - self.null_size
        return np.concatenate([singular[:rank] ** 2, np.zeros(self.null_size)]), vectors.T

    def shrunk(self) -> "Penalised":
        """With the null space penalised too, a tenth as much as the next (Marra and Wood 2011)."""
        values, vectors = self.spectrum()
        rank = len(values) - self.null_size
        values[rank:] = 0.1 * values[rank - 1]
        return replace(self, root=(vectors * np.sqrt(values)).T, null_size=0)


@dataclass(frozen=True)
class BasisKind:
    """A basis that `bs=` can name. With no number of `variables`, it is radial and takes any.

    `orders` is how many values of `m` it reads.
    """

    name: str
    build: Callable[[Request], Penalised]
    least_k: int = 3
    usual_k: int = 10
    variables: int | None = 1
    shrinks: bool = False
    cyclic: bool = False
    tied: int = 0  # how many of k the ends of a cycle share, so that there are fewer functions
    orders: int = 0
    needs_distinct: bool = True  # as many distinct values as k

    @property
    def radial(self) -> bool:
        return self.variables is None

    def takes(self, variables: int) -> bool:
        return self.variables in (None, variables)


def even_quantiles(values: Array, count: int) -> Array:
    """`count` points evenly spaced through sorted values, from the first to the last."""
    return sorted_quantiles(values, np.arange(count) / (count - 1))
