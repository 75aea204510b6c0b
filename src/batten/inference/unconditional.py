"""A covariance that allows for the smoothness having been estimated.

The usual covariance takes the smoothing parameters as known. Where one is very large, it then
rules out any curvature, however weak the evidence. So each is lowered as far as the restricted
likelihood allows, and the covariance is that of this rougher fit.
"""

import numpy as np

from batten.engine.likelihood import Working, plain_sensitivity
from batten.engine.matrices import Symmetric
from batten.solvers.criteria import WIDEST_LINE, Line, Marginal, Problem
from batten.solvers.penalised import PenalisedFit

_SHIFTS = np.arange(0, -30, -0.1)


def unconditional_inverse(fit: PenalisedFit, scale: float, errors: float) -> Symmetric:
    """The counterpart of `fit.inverse`, with each rho lower by this many standard `errors`."""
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
    return rougher[0] if rougher else fit.inverse
