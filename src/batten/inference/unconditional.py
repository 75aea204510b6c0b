"""A covariance that allows for the smoothness having been estimated.

The usual covariance takes the smoothing parameters as known. Where one is very large, it then
rules out any curvature, however weak the evidence. So each is lowered as far as the restricted
likelihood allows, and the covariance is that of this rougher fit.

It also takes the basis as complete. Where a fit makes use of its roughest functions, the next few
are unlikely to be zero, though the data may not show them. So the roughest third stand in for them,
with their variance counted again.
"""

import numpy as np

from batten.arrays import Array
from batten.engine.likelihood import Working, plain_sensitivity
from batten.engine.matrices import Symmetric
from batten.solvers.criteria import WIDEST_LINE, Line, Marginal, Problem
from batten.solvers.penalised import PenalisedFit

_SHIFTS = np.arange(0, -30, -0.1)


def unconditional_inverse(fit: PenalisedFit, scale: float, errors: float) -> Symmetric:
    """The counterpart of `fit.inverse`, with each rho lower by this many standard `errors`.

    The allowance for the basis grows with them, since a slope weighs rough functions most.
    """
    estimated, penalties = np.isnan(fit.design.sp), fit.design.penalties
    if not estimated.any() or not scale > 0:
        return fit.inverse
    fixed = fit.sp[~estimated] @ penalties[~estimated] + fit.ridge
    problem = Problem(penalties[estimated], fixed, 1, "REML", scale, True, 0.0)
    work = Working(fit.beta, 0.0, fit.penalty * fit.beta, fit.gram)
    criterion = Marginal(problem, work, plain_sensitivity(1, len(fit.beta)), np.zeros(1))
    rho = np.log(fit.sp[estimated])
    if (point := criterion.at(rho.copy())) is None:
        return fit.inverse
    for j in np.flatnonzero((problem.free > 0).sum(axis=1) <= WIDEST_LINE):
        line = Line(problem, point, int(j), np.exp(_SHIFTS))
        rho[j] += _SHIFTS[criterion.along(point, line) <= errors**2 / 2].min(initial=0)
    rougher = fit.gram.inverse(problem.penalty(rho))
    return (rougher[0] if rougher else fit.inverse).plus_outer(errors * _beyond_the_basis(fit))


def _beyond_the_basis(fit: PenalisedFit) -> Array:
    """The root of a diagonal covariance: edf^3 / (X'WX + S)_ii for each rough function i."""
    roughest = [np.arange(0)]
    for _, smooth, where in fit.design.smooths:
        if not smooth.group:
            order = where[np.argsort(-fit.penalty[where], kind="stable")]
            roughest.append(order[: len(order) // 3])
    where = np.concatenate(roughest)
    where = where[(fit.edf[where] > 0.2) & (fit.penalty[where] > 0)]
    precision = fit.gram.diagonal()[where] + fit.penalty[where]
    root = np.zeros((len(fit.beta), len(where)))
    root[where, np.arange(len(where))] = np.sqrt(np.minimum(fit.edf[where], 1) ** 3 / precision)
    return root
