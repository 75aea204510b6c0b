"""The array type that annotations use, and arrays of ones and zeros."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def are_unit(weights: Array) -> bool:
    """Whether these are `unit_weights`, which hold one number for all rows and need no pass."""
    return weights.strides == (0,)


def unit_columns(size: int, positions: Array) -> Array:
    """These columns of the identity matrix."""
    columns = np.zeros((size, len(positions)))
    columns[positions, np.arange(len(positions))] = 1.0
    return columns
