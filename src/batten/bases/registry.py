"""The penalised bases, by the name that `bs=` takes."""

from collections.abc import Callable
from dataclasses import dataclass

from batten.bases.cubic import cubic_regression, cyclic_cubic
from batten.bases.penalised import Penalised, Request
from batten.bases.pspline import cyclic_p_spline, p_spline
from batten.bases.thin_plate import thin_plate


@dataclass(frozen=True)
class BasisKind:
    """`least_k` is for one variable; a `radial` basis takes several.

    `orders` is how many values of `m` it reads.
    """

    build: Callable[[Request], Penalised]
    least_k: int = 3
    radial: bool = False
    shrinks: bool = False
    cyclic: bool = False
    orders: int = 0
    needs_distinct: bool = True  # as many distinct values as k


BASES = {
    "tp": BasisKind(thin_plate, orders=2, radial=True),
    "ts": BasisKind(thin_plate, orders=2, radial=True, shrinks=True),
    "cr": BasisKind(cubic_regression),
    "cs": BasisKind(cubic_regression, shrinks=True),
    "cc": BasisKind(cyclic_cubic, least_k=4, cyclic=True),
    "ps": BasisKind(p_spline, least_k=4, orders=2, needs_distinct=False),
    "cp": BasisKind(cyclic_p_spline, least_k=4, cyclic=True, orders=2, needs_distinct=False),
}
