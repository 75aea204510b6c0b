"""The whole interface to a model matrix X: four products on a block of its rows.

A layout may hold X as L T, for a sparse L and a small T. The products are then with L, and its
`scatter_*` methods apply T to their arguments, and `gather_*` T' to their sums.
"""

from typing import Any, Protocol, TypeAlias

from batten.arrays import Array
from batten.data.rows import Block
from batten.engine.matrices import Arrow, Symmetric

LocalMatrix: TypeAlias = Any  # a layout's own form of a symmetric matrix, which can be added


class EncodedRows(Protocol):
    """n rows of X, for K linear predictors."""

    def times(self, beta: Array) -> Array:
        """X beta, (K, n)."""

    def transposed_times(self, v: Array) -> Array:
        """X'v, for v of shape (K, n)."""

    def gram(self, weights: Array) -> LocalMatrix:
        """X'WX, for weights of shape (K, K, n)."""

    def quadratic(self, matrix: LocalMatrix) -> Array:
        """x_k' M x_l for each row and pair of linear predictors, (K, K, n)."""


class Layout(Protocol):
    row_bytes: int  # of an encoded row
    block_rows: int  # to encode at once

    def encode(self, block: Block) -> EncodedRows: ...

    def scatter_vector(self, beta: Array) -> Array: ...

    def scatter_matrix(self, matrix: Symmetric) -> LocalMatrix: ...

    def gather_vector(self, sums: Array) -> Array: ...

    def gather_matrix(self, sums: LocalMatrix) -> Arrow: ...
