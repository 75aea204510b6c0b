"""Derivatives of each row's log density in its K linear predictors, by central differences.

The solver differences the Hessian again, for third derivatives, which magnifies its rounding error.
So the steps are long and the formulas are of fourth order: what error is left is mostly smooth.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from batten.arrays import Array

RowFunction: TypeAlias = Callable[[Array, Array], Array]  # of y, (n,), and eta, (K, n)

# A step, in units of 1 / sqrt(|f''| + f'^2). The error from truncation is then about 1e-7 of the
# Hessian, and that from rounding about 5e-12 times the largest term of f.
_STEP = 1 / 64
_FAR = 50  # a log density beyond this is that of a row far from its fit, not a matter of units
_MOST_RESCALINGS = 20  # each by at most 2^8: enough for units from 1e-40 to 1e40


def derivatives(
    f: RowFunction, y: Array, eta: Array, reach: Sequence[Array | float]
) -> tuple[Array, Array]:
    """The gradient of f, (K, n), and its Hessian H, (K, K, n). Along a step d, with

        D1(d) = f(eta + d) - f(eta - d)
        D2(d) = f(eta + d) + f(eta - d) - 2 f(eta)

    Richardson's extrapolation gives

        gradient' d = (8 D1(d) - D1(2d)) / 12
        d' H d      = (16 D2(d) - D2(2d)) / 12

    and H_jk follows from d = d_j + d_k. `reach` is the most that each eta_k can be taken to
    move by before f changes its shape.
    """
    centre = f(y, eta)

    def along(step: Array) -> tuple[Array, Array]:
        up, down, far_up, far_down = (f(y, eta + times * step) - centre for times in (1, -1, 2, -2))
        first = (8 * (up - down) - (far_up - far_down)) / 12
        return first, (16 * (up + down) - (far_up + far_down)) / 12

    axes = np.eye(len(eta))[:, :, None]
    h = [_steps(f, y, eta, centre, axis, reach[k]) for k, axis in enumerate(axes)]
    gradient = np.empty(eta.shape)
    hessian = np.empty((len(eta), *eta.shape))
    for k, axis in enumerate(axes):
        first, second = along(h[k] * axis)
        gradient[k] = first / h[k]
        hessian[k, k] = second / h[k] ** 2
        for j in range(k):
            cross = along(h[j] * axes[j] + h[k] * axis)[1] - second - hessian[j, j] * h[j] ** 2
            hessian[j, k] = hessian[k, j] = cross / (2 * h[j] * h[k])
    return gradient, hessian


def _steps(
    f: RowFunction, y: Array, eta: Array, centre: Array, axis: Array, reach: Array | float
) -> Array:
    """Each row's step along one axis: the h for which sqrt(|D2| + (D1 / 2)^2) is about `_STEP`.

    It is a power of two, so it adds to eta exactly and stays the same as eta moves a little.
    D1 counts for less in a row far from its fit, where it would shrink h until D2 was all rounding.
    """
    steps = np.full(len(y), _STEP)
    longest = np.full(len(y), _STEP * 2 ** np.floor(np.log2(reach)))
    rows = np.flatnonzero(np.isfinite(centre))
    for _ in range(_MOST_RESCALINGS):
        h = steps[rows]
        up, down = (f(y[rows], eta[:, rows] + sign * h * axis) - centre[rows] for sign in (1, -1))
        change = np.sqrt(
            abs(up + down) + np.square(up - down) / 4 / np.maximum(abs(centre[rows]) / _FAR, 1)
        )
        doublings = np.round(np.log2(_STEP / change))
        doublings = np.clip(np.where(np.isfinite(change), doublings, -4), -8, 8)
        longest[rows] = np.where(doublings < 0, h / 2, longest[rows])
        steps[rows] = np.minimum(h * 2**doublings, longest[rows])
        rows = rows[(steps[rows] > 4 * h) | (steps[rows] < h / 4)]
        if not len(rows):
            break
    return steps
