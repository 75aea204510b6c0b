"""A basis that a user writes, and its form as one of batten's own."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from batten.arrays import Array
from batten.bases.penalised import BasisKind, Penalised, Request
from batten.errors import BattenError

_NEGLIGIBLE = 1e-12  # an eigenvalue that is rounding, as a share of the largest
_CONSTANT = 1e-6  # how near to one the columns must come


class Basis:
    """The base of a new kind of smooth: a frozen dataclass of numbers, text and NumPy arrays.

    Those fields are what a model file holds. batten adds the centring, `by=`, `select`, growth and
    tensor products.

    Attributes:
        name: What `bs=` calls it.
        variables: How many columns it is a function of.
        k: Its size, where the formula gives none.
        least_k: The least size that it can have.
    """

    name: ClassVar[str]
    variables: ClassVar[int] = 1
    k: ClassVar[int] = 10
    least_k: ClassVar[int] = 3

    @classmethod
    def learn(cls, k: int, *x: Array) -> Self:
        """The basis of k functions for these distinct points, thinned to 10,000 if more."""
        raise BattenError(f"The basis {cls.name!r} needs a class method learn(k, x).")

    def columns(self, *x: Array) -> Array:
        """The functions at any points, (n, k). Some combination of them must be constant."""
        raise BattenError(f"The basis {self.name!r} needs a method columns(x).")

    def penalties(self) -> Sequence[Array]:
        """Positive semi-definite (k, k) matrices. Each gets a smoothing parameter."""
        raise BattenError(f"The basis {self.name!r} needs a method penalties().")


REGISTERED: dict[str, type[Basis]] = {}


@dataclass(frozen=True)
class Custom:
    """The columns of a user's basis, times `matrix`."""

    written: Basis
    matrix: Array

    @property
    def size(self) -> int:
        return self.matrix.shape[1]

    def times(self, matrix: Array) -> "Custom":
        return replace(self, matrix=self.matrix @ matrix)

    def __call__(self, *x: Array) -> Array:
        return _columns(self.written, x, len(self.matrix)) @ self.matrix


def _columns(basis: Basis, x: Sequence[Array], size: int | None) -> Array:
    columns = np.asarray(basis.columns(*x), dtype=float)
    if columns.ndim != 2 or len(columns) != len(x[0]) or size not in (None, columns.shape[1]):
        raise BattenError(
            f"The basis {basis.name!r} must give a row for each of {len(x[0]):,} points and a "
            f"column for each function, not an array of shape {columns.shape}."
        )
    if not (finite := np.isfinite(columns).all(axis=1)).all():
        point = ", ".join(f"{values[finite.argmin()]:g}" for values in x)
        raise BattenError(f"The basis {basis.name!r} is not finite at {point}.")
    return columns


def _root(matrix: Array, size: int, name: str) -> Array:
    """R of full row rank, for which R'R is the matrix."""
    matrix = np.asarray(matrix, dtype=float)
    if matrix.shape != (size, size) or not np.isfinite(matrix).all():
        raise BattenError(
            f"The basis {name!r} must have a list of finite {size} by {size} penalties."
        )
    values, vectors = np.linalg.eigh(matrix)
    rounding = _NEGLIGIBLE * abs(values).max()
    if values[0] < -rounding or abs(matrix - matrix.T).max() > rounding or not rounding:
        raise BattenError(
            f"Each penalty of the basis {name!r} must be symmetric, positive semi-definite and not "
            "zero."
        )
    return (vectors * np.sqrt(np.maximum(values, 0))).T[values > rounding]


def _require_constant(columns: Array, name: str) -> None:
    """Centring takes one function away, which would otherwise be one that the fit needs."""
    scaled = columns / np.maximum(abs(columns).max(axis=0), 1e-300)
    nearest = scaled @ np.linalg.lstsq(scaled, np.ones(len(scaled)), rcond=None)[0]
    if abs(nearest - 1).max() > _CONSTANT:
        raise BattenError(
            f"No combination of the columns of the basis {name!r} is constant. Add a column of "
            "ones, with no penalty."
        )


def _penalised(cls: type[Basis], request: Request) -> Penalised:
    if request.knots is not None:
        raise BattenError(f"the basis {cls.name!r} places its own knots, so it takes none.")
    x = list(request.points.T)
    written = cls.learn(request.k, *x)
    if not isinstance(written, cls):
        raise BattenError(f"learn() of the basis {cls.name!r} must return a {cls.__name__}.")
    columns = _columns(written, x, None)
    _require_constant(columns, cls.name)
    size = columns.shape[1]
    roots = [_root(matrix, size, cls.name) for matrix in written.penalties()]
    if not roots:
        raise BattenError(f"The basis {cls.name!r} needs a penalty. For none, write fx = TRUE.")
    stacked = np.vstack([root / np.linalg.norm(root) for root in roots])
    singular = np.linalg.svd(stacked, compute_uv=False)
    rank = int(np.count_nonzero(singular**2 > _NEGLIGIBLE * singular[0] ** 2))
    return Penalised(
        basis=Custom(written, np.eye(size)),
        root=stacked,
        null_size=size - rank,
        knots=np.empty(0),
        splits=tuple(np.cumsum([len(root) for root in roots[:-1]], dtype=int).tolist()),
    )


def kind_of(cls: type[Basis]) -> BasisKind:
    if not isinstance(getattr(cls, "name", None), str) or not cls.name.isidentifier():
        raise BattenError(f"{cls.__name__} needs a name of letters, digits and '_'.")
    if not dataclasses.is_dataclass(cls):
        raise BattenError(f"{cls.__name__} must be a dataclass, so that a model can save it.")
    if not all(field.init for field in dataclasses.fields(cls)):
        raise BattenError(f"{cls.__name__} has a field with init=False, which could not be loaded.")
    return BasisKind(
        name=cls.name,
        build=partial(_penalised, cls),
        least_k=cls.least_k,
        usual_k=cls.k,
        variables=cls.variables,
    )
