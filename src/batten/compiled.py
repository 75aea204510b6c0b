"""Compiling kernels: free of the GIL, cached on disk where that can be done."""

from collections.abc import Callable
from typing import Any

import numba

INT = numba.intp
REAL = numba.float64


def reads(element: Any, dimensions: int) -> Any:
    """A C-contiguous array that the kernel does not write to."""
    return numba.types.Array(element, dimensions, "C", readonly=True)


INTS = reads(INT, 1)
VECTOR = reads(REAL, 1)
MATRIX = reads(REAL, 2)
CUBE = reads(REAL, 3)


def kernel(*arguments: Any, reorder: bool = False) -> Callable[[Any], Any]:
    """Compile for these argument types. With `reorder`, sums may be taken in any order."""

    def compile_now(function: Any) -> Any:
        fastmath = {"contract", "reassoc"} if reorder else {"contract"}
        options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
        try:
            return numba.njit(arguments, cache=True, **options)(function)
        except (RuntimeError, OSError):  # no folder to cache in
            return numba.njit(arguments, **options)(function)

    return compile_now
