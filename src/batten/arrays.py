"""The array type that annotations use, and the mark of unweighted rows."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def are_unit(weights: Array) -> bool:
    """Whether these are `unit_weights`, which hold one number for all rows and need no pass."""
    return weights.strides == (0,)
