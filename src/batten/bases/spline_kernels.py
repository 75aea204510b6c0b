"""Numba kernels for splines on many values."""

from batten.arrays import Array
from batten.compiled import INTS, REAL, VECTOR, kernel


@kernel(VECTOR, INTS, VECTOR, VECTOR, REAL[:, ::1], reorder=True)
def power_sums(x: Array, edges: Array, origin: Array, rate: Array, out: Array) -> None:
    """The sums of u, u^2 and u^3 between each two edges, for u = (x - origin) * rate."""
    for cell in range(len(out)):
        part = x[edges[cell] : edges[cell + 1]]
        first = second = third = 0.0
        for i in range(len(part)):
            u = (part[i] - origin[cell]) * rate[cell]
            first += u
            second += u * u
            third += u * u * u
        out[cell, 1] = first
        out[cell, 2] = second
        out[cell, 3] = third
