"""What the rest of batten asks of a basis."""

from collections.abc import Callable
from typing import Protocol, Self

from batten.arrays import Array


class Basis(Protocol):
    """`size` functions. Called with a column for each variable, it gives (n, size) values."""

    @property
    def size(self) -> int: ...

    @property
    def __call__(self) -> Callable[..., Array]: ...


class MappedBasis(Basis, Protocol):
    """One that can absorb a constraint or a rotation."""

    def times(self, matrix: Array) -> Self:
        """The basis whose columns are these times `matrix`."""
