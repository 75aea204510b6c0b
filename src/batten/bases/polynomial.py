"""Orthogonal and raw polynomials: R's `poly`."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from batten.arrays import Array
from batten.data.summaries import Numbers
from batten.errors import BattenError
from batten.limits import whole_number, within_limit


@dataclass(frozen=True)
class Polynomial:
    """Columns 1 to `size` of the recurrence, from p[0] = `constant`:

    scales[j] p[j+1] = (x - centre - shifts[j]) p[j] - carries[j] p[j-1]

    With `only`, just the column of that degree.
    """

    centre: float
    constant: float
    shifts: Array
    carries: Array
    scales: Array
    only: int = 0

    @property
    def size(self) -> int:
        return len(self.scales)

    def __call__(self, x: Array) -> Array:
        columns = np.empty((self.size + 2, len(x)))
        columns[0] = 0.0
        columns[1] = self.constant
        centred = x - self.centre
        for j, (shift, carry) in enumerate(zip(self.shifts, self.carries, strict=True)):
            grown = (centred - shift) * columns[j + 1] - carry * columns[j]
            np.divide(grown, self.scales[j], out=columns[j + 2])
        return columns[self.only + 1] if self.only else columns[2:].T


def polynomial(x: Numbers, degree: float = 1, raw: bool = False) -> Polynomial:
    """Polynomials orthonormal over the values of x (Stieltjes' procedure), or plain powers."""
    size = whole_number("degree", degree, 1)
    within_limit("degrees of a polynomial or spline", size)
    if raw:
        return Polynomial(
            centre=0.0,
            constant=1.0,
            shifts=np.zeros(size),
            carries=np.zeros(size),
            scales=np.ones(size),
        )
    x.require_spread()
    if size > 1 and size >= len(x.distinct):
        raise BattenError(
            f"{x.name!r} has {len(x.distinct)} distinct values, so the degree must be below that."
        )
    shifts = np.zeros(size + 1)
    carries = np.zeros(size + 1)
    scales = np.ones(size)

    def first(count: int) -> Polynomial:
        return Polynomial(
            centre=x.mean,
            constant=x.count**-0.5,
            shifts=shifts[:count],
            carries=carries[:count],
            scales=scales[:count],
        )

    shifts[0] = x.total(lambda values: (values - x.mean).sum()) / x.count
    for j in range(size):
        square, moment = x.total(partial(_last_moments, first(j + 1)))
        scales[j] = carries[j + 1] = np.sqrt(square)
        shifts[j + 1] = moment / square
    return first(size)


def _last_moments(basis: Polynomial, x: Array) -> Array:
    squares = np.square(basis(x)[:, -1])
    return np.array([squares.sum(), squares @ (x - basis.centre)])


@dataclass(frozen=True)
class Coordinates:
    """The variables themselves: the linear part of a smooth."""

    size: int

    def __call__(self, *columns: Array) -> Array:
        return np.column_stack(columns)
