"""One solver for `lm`, `glm` and `gam`: penalised likelihood, with or without a penalty."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from batten.arrays import Array
from batten.data.rows import Rows
from batten.engine.covariances import Correlated, with_covariances
from batten.engine.fit_sums import (
    FitSums,
    ResponseSummary,
    final_pass,
    fit_sums_at,
    log_constant,
)
from batten.engine.likelihood import working_pass
from batten.engine.matrices import Arrow, Symmetric
from batten.engine.model_matrix import ModelMatrix
from batten.engine.penalties import Penalties, PenaltyMatrix
from batten.engine.plan import Plan
from batten.engine.rotation import RotatedPenalty, along_axes
from batten.families import Family
from batten.fitting.compiling import Compiled, column_centres, compile_terms
from batten.fitting.convergence import Convergence
from batten.fitting.criteria.surrogate import Problem, free_and_fixed
from batten.fitting.irls import Irls, is_valid
from batten.fitting.iteration import Route, guessed
from batten.fitting.posterior import Aliasing, Posterior
from batten.fitting.search import Solution
from batten.fitting.shapes import Shapes
from batten.fitting.starts import begin
from batten.frame.frame import OFFSET, RESPONSE, WEIGHT, offset_of
from batten.terms.design import Design
from batten.terms.term import plain_term


@dataclass(frozen=True)
class CutErrors:
    """How the family's t parameters, and the coefficients with them, move with t unit errors.

    The covariance of the coefficients gains beta' beta, for `beta` of (t, p). `theta` is (t, t).
    """

    beta: Array
    theta: Array


@dataclass(frozen=True)
class PenalisedFit:
    """`inverse` is (X'WX + S)^-1 and `gram` is X'WX, both with expected information.

    `rho_hessian` is the criterion's curvature in the estimated log smoothing parameters, the angles
    of any correlated terms' axes, the family's parameters and the log scale.
    `lost_edf` is what shape constraints take from each coefficient. `ridge` is the part of the
    penalty that holds separated outcomes. `means` are the columns'. Where they are absent the
    weights of `gram` serve, which leave out a separated level's infinite estimate.
    """

    plan: Plan
    family: Family
    beta: Array
    inverse: Symmetric
    gram: Arrow
    lost_edf: Array | float
    sp: Array
    rho_hessian: Array
    aliasing: Aliasing | None
    method: str
    gamma: float
    score: float
    criterion_scale: float
    convergence: Convergence
    response: ResponseSummary
    sums: FitSums
    ridge: Array | float = 0.0
    cut_errors: CutErrors | None = None
    means: Array | None = None

    @property
    def design(self) -> Design:
        return self.plan

    @property
    def free_and_fixed(self) -> tuple[Penalties, PenaltyMatrix]:
        return free_and_fixed(self.plan, self.ridge)

    def plain_gram(self, rows: Rows) -> Arrow:
        """X'X for these rows."""
        return ModelMatrix(self.plan, rows).plain_gram()

    def posterior(self, scale: float) -> Posterior:
        return Posterior(
            plan=self.plan,
            beta=self.beta,
            means=column_centres(self.plan, self.gram) if self.means is None else self.means,
            inverse=self.inverse,
            scale=scale,
            aliasing=self.aliasing,
        )

    @cached_property
    def penalty(self) -> PenaltyMatrix:
        return self.plan.penalties.total(self.sp).plus(self.ridge)

    @cached_property
    def estimated_penalties(self) -> Penalties:
        """sp_j S_j, for each sp_j that was estimated."""
        estimated = np.isnan(self.plan.sp)
        return self.plan.penalties[estimated].scaled(self.sp[estimated])

    @cached_property
    def edf(self) -> Array:
        """Each coefficient's effective degrees of freedom: the diagonal of (X'WX + S)^-1 X'WX."""
        return 1 - self.penalty.times_diagonal(self.inverse) - self.lost_edf


def fit_penalised(
    compiled: Compiled, family: Family, method: str = "likelihood", gamma: float = 1.0
) -> tuple[PenalisedFit, Array]:
    """Fit the model; also return every row's linear predictors."""
    return finish(compiled, approach(compiled, family, method, gamma))


def approach(
    compiled: Compiled,
    family: Family,
    method: str,
    gamma: float,
    ridge: Array | float = 0.0,
    earlier: Route | None = None,
) -> Route:
    """The first, cheap part of a fit, perhaps from an `earlier` one with smaller bases."""
    plan = compiled.matrix.plan
    free, fixed = free_and_fixed(plan, ridge)
    family = family.for_fitting(compiled.response.mean)
    if plan.angles:
        free = with_covariances(plan, free, _rough_information(compiled, family))
    problem = Problem(
        free=free,
        fixed=fixed,
        rows=len(compiled.matrix.rows),
        method=method,
        gamma=gamma,
        scale_known=family.scale_known,
        floor=_negligible_loss(compiled),
    )
    irls = Irls(compiled.matrix, compiled.mean_squares, problem.floor, problem.rows)
    return begin(irls, problem, family, compiled.first, earlier)


def _rough_information(compiled: Compiled, family: Family) -> Arrow:
    """X'WX where every row has about the mean."""
    first = compiled.first
    if family.is_linear:
        return first.gram
    matrix = compiled.matrix
    work = working_pass(matrix, guessed(family, matrix, first.beta), first.beta, "scoring")
    return work.gram if is_valid(work) else first.gram


def finish(
    compiled: Compiled, route: Route, ridge: Array | float = 0.0
) -> tuple[PenalisedFit, Array]:
    """The rest of the fit; also every row's linear predictors.

    Where a `ridge` holds separated outcomes, Laplace's approximation is no guide to smoothness.
    """
    matrix = compiled.matrix
    plan = route.plan
    irls = route.irls
    problem = route.problem
    solution, shifted = route.finish(bool(np.any(ridge)) or route.family.has_rough_information)
    family = replace(shifted, boundary_shift=0.0)
    point = solution.point
    surrogate = solution.surrogate
    work = surrogate.working
    beta = point.beta
    convergence = solution.convergence
    if shapes := Shapes.of(plan, family):
        work, beta, active, shapes_hold = shapes.fit(irls, shifted, work, point.penalty)
        if not shapes_hold:
            convergence = convergence.failed("the shape constraints did not settle")
    if not (family.is_canonical or family.reports_observed):
        fisher = working_pass(matrix, shifted, beta, "expected")
        work = fisher if is_valid(fisher) else work
    inverse = point.inverse if work is surrogate.working else irls.inverse(work, point.penalty)
    sums, eta = final_pass(matrix, family, beta)
    if not np.isfinite(sums.loss):
        convergence = convergence.failed("a mean is outside the family's range")

    estimated = np.isnan(plan.sp)
    sp = plan.sp.copy()
    hessian = surrogate.derivatives(point)[1] if estimated.any() else np.empty((0, 0))
    if isinstance(problem.free, Correlated):
        sp[estimated], jacobian = problem.free.settled(solution.rho, len(hessian))
        hessian = jacobian.T @ hessian @ jacobian
    else:
        sp[estimated] = np.exp(solution.rho)
    has_scale = not family.scale_known and problem.method != "GCV"
    constant = _omitted_constant(matrix.rows, family, compiled.response, problem.method)
    fit = PenalisedFit(
        plan=plan,
        family=family,
        beta=beta,
        inverse=inverse,
        gram=work.gram,
        lost_edf=shapes.lost_edf(active, inverse, work.gram) if shapes else 0.0,
        sp=sp,
        rho_hessian=hessian,
        aliasing=compiled.aliasing,
        method=problem.method,
        gamma=problem.gamma,
        score=point.value - constant / problem.gamma - _whitening_share(plan, problem.method),
        criterion_scale=float(np.exp(point.x[-1])) if has_scale else 1.0,
        convergence=convergence,
        response=compiled.response,
        sums=sums,
        ridge=ridge,
        means=None if sums.at_boundary else column_centres(plan, compiled.first.gram),
        cut_errors=_cut_errors(solution) if family.predicts_with_theta and family.free else None,
    )
    return _on_its_axes(fit, point.penalty), eta


def _on_its_axes(fit: PenalisedFit, penalty: PenaltyMatrix) -> PenalisedFit:
    """The same fit with any correlated terms' columns turned, so that the penalty is diagonal."""
    if not isinstance(penalty, RotatedPenalty):
        return fit
    rotation = penalty.rotation
    cuts = fit.cut_errors
    return replace(
        fit,
        plan=rotation.settled(),
        beta=rotation.onto(fit.beta),
        inverse=along_axes(fit.inverse),
        gram=rotation.of(fit.gram),
        means=None if fit.means is None else rotation.onto(fit.means),
        cut_errors=cuts and replace(cuts, beta=rotation.onto(cuts.beta.T).T),
    )


def _cut_errors(solution: Solution) -> CutErrors:
    """From the joint information [[H, -C], [-C', L]] of beta and theta:

    var(theta) = (L - C' H^-1 C)^-1, and d beta / d theta = H^-1 C
    """
    sensitivity = solution.surrogate.sensitivity
    moves = solution.point.inverse @ sensitivity.score_in_theta
    information = sensitivity.loss.hessian / 2 - sensitivity.score_in_theta.T @ moves
    values, vectors = np.linalg.eigh(information)
    root = (vectors / np.sqrt(np.maximum(values, 1e-8))).T
    return CutErrors(beta=root @ moves.T, theta=root)


def _whitening_share(plan: Plan, method: str) -> float:
    """What whitening the parametric columns adds to REML's log|X'WX + S| / 2."""
    if method != "REML":
        return 0.0
    return float(
        sum(np.log(abs(whitening.matrix.diagonal())).sum() for whitening in plan.whitening)
    )


def _negligible_loss(compiled: Compiled) -> float:
    """A loss that is lost in the rounding of the response."""
    size = compiled.first.beta @ (compiled.first.gram @ compiled.first.beta)
    return float(1e-29 * size + 1e-24 * compiled.first.loss + 1e-200)


def _omitted_constant(rows: Rows, family: Family, response: ResponseSummary, method: str) -> float:
    """The part of a marginal likelihood that no parameter moves, which the search leaves out."""
    left_out = not family.free if family.scale_known else family.plain_scale
    if method not in ("REML", "ML") or not left_out:
        return 0.0
    return log_constant(rows, family, response, 1.0)


def null_deviance(family: Family, rows: Rows, response: ResponseSummary, intercept: bool) -> float:
    """The deviance with only the offsets and, if there is one, the intercept."""
    fixed = replace(family, free=())
    mean = response.mean
    if not intercept:
        return fit_sums_at(
            rows, fixed, lambda b: np.zeros((family.predictors, len(b))) + offset_of(b)
        ).deviance
    if not family.shares_formula:
        return np.nan
    if mean in family.boundaries:
        return 0.0
    if OFFSET in rows.sample(1).columns or not family.fits_the_mean:
        terms = [replace(plain_term(()), predictor=k) for k in range(family.predictors)]
        return fit_penalised(compile_terms(terms, fixed, rows), fixed)[0].sums.deviance
    if family.is_normal:
        return response.spread
    return rows.reduce(lambda b: family.deviance(b[RESPONSE], np.array([mean]), b[WEIGHT]).sum())
