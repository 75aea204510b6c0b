"""A covariance that allows for the smoothness having been estimated.

The usual covariance takes the smoothing parameters as known. Where one is very large, it then
rules out any curvature, however weak the evidence. So each is lowered as far as the restricted
likelihood allows, and the covariance is that of this rougher fit.

It also takes the basis as complete. Where a fit makes use of its roughest functions, the next few
are unlikely to be zero, though the data may not show them. So the roughest third stand in for them,
with their variance counted again.

The sizes of these allowances are those at which `benchmarks/calibration.py` covers.
"""

from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.engine.likelihood import Working, plain_sensitivity
from batten.engine.matrices import Symmetric
from batten.fitting.criteria.marginal import Marginal
from batten.fitting.criteria.surrogate import Line, Problem
from batten.fitting.penalised import PenalisedFit

_SHIFTS = np.arange(0, -30, -0.1)  # of a log smoothing parameter
_MOST_CELLS = 10**6  # of covariances, past which a many-levelled variance is taken as known
_IN_USE = 0.2  # the edf from which a rough function stands in for those beyond it
_TAIL = 2.0  # the most that the functions beyond the basis have, in units of its roughest


class Allowance(NamedTuple):
    """What a band allows for.

    Each log smoothing parameter is lower by `errors` standard errors. With `bias`, the move to that
    rougher fit counts as an error too. The functions beyond the basis count up to `basis` times the
    standard deviation of the roughest within it.
    """

    errors: float
    bias: bool
    basis: float


MEAN = Allowance(errors=1.0, bias=False, basis=1.0)
CENTRED = Allowance(errors=2.0, bias=True, basis=1.0)  # no intercept's error covers its bias
SLOPE = Allowance(errors=2.0, bias=True, basis=6.0)  # weighs rough functions most
SIMULTANEOUS = Allowance(errors=1.5, bias=True, basis=2.5)  # must hold at the worst point


def for_kind(kind: str, pointwise: Allowance = MEAN) -> Allowance:
    """The allowance for this kind of band."""
    return SIMULTANEOUS if kind == "simultaneous" else pointwise


def unconditional_inverse(fit: PenalisedFit, scale: float, allowance: Allowance) -> Symmetric:
    """The counterpart of `fit.inverse`: (X'WX + S_rougher)^-1 + B B' + (beyond the basis).

    B has a column of bias for each smoothing parameter.
    """
    estimated = np.isnan(fit.design.sp)
    if not estimated.any() or not scale > 0:
        return fit.inverse
    free, fixed = fit.free_and_fixed
    problem = Problem(
        free=free,
        fixed=fixed,
        rows=1,
        method="REML",
        gamma=scale,
        scale_known=True,
        floor=0.0,
    )
    work = Working(beta=fit.beta, loss=0.0, score=fit.penalty @ fit.beta, gram=fit.gram)
    criterion = Marginal(problem, work, plain_sensitivity(1, len(fit.beta)), np.zeros(1))
    rho = np.log(fit.sp[estimated])
    if (point := criterion.at(rho.copy())) is None:
        return fit.inverse
    roots = [_beyond_the_basis(fit, scale, allowance.basis)]
    for j in criterion.lines(_MOST_CELLS // len(fit.beta)):
        line = Line(problem, point, j, np.exp(_SHIFTS))
        within = criterion.along(point, line) <= allowance.errors**2 / 2
        furthest = np.flatnonzero(within).max(initial=0)
        rho[j] += _SHIFTS[furthest]
        if allowance.bias:
            move = line.directions @ line.steps[furthest]
            roots.append(move[:, None] / np.sqrt(scale))
    rougher = problem.penalty(rho).inverse_with(fit.gram)
    return (rougher[0] if rougher else fit.inverse).plus_outer(np.hstack(roots))


def _beyond_the_basis(fit: PenalisedFit, scale: float, most: float) -> Array:
    """The root of a diagonal covariance: c^2 edf^3 / (X'WX + S)_ii for each rough function i.

    c is from 1 to `most`: larger as the smooth's rough coefficients stand out from their errors.
    """
    roughness = fit.penalty.diagonal()
    precision = fit.gram.diagonal() + roughness
    sizes = np.zeros(len(fit.beta))
    for _, smooth, where in fit.design.smooths:
        by_roughness = where[np.argsort(-roughness[where], kind="stable")]
        third = len(where) // 3
        if smooth.group or not third:
            continue
        roughest = by_roughness[:third]
        signal = np.sqrt(np.mean(fit.beta[roughest] ** 2 * precision[roughest]) / scale)
        # A shape's penalty is heaviest where the curve is flat. Its slope varies further down.
        stand_ins = by_roughness[: 2 * third] if smooth.shape and most > 1 else roughest
        sizes[stand_ins] = np.clip(_TAIL * signal, 1, most)
    used = np.flatnonzero((sizes > 0) & (fit.edf > _IN_USE) & (roughness > 0))
    variance = np.minimum(fit.edf[used], 1) ** 3 / precision[used]
    root = np.zeros((len(fit.beta), len(used)))
    root[used, np.arange(len(used))] = sizes[used] * np.sqrt(variance)
    return root
