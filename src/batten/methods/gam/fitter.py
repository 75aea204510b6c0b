"""From terms to the model that `lm`, `glm` and `gam` return, in two stages.

The first is cheap, and enough to judge whether the terms should change.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from batten.arrays import Array
from batten.data.rows import Rows
from batten.engine.fit_sums import final_pass
from batten.engine.model_matrix import Batch, ModelMatrix
from batten.errors import Note
from batten.families.quantile import Quantile
from batten.fitting.compiling import Compiled, compile_terms
from batten.fitting.iteration import Route
from batten.fitting.penalised import PenalisedFit, approach, finish
from batten.frame.frame import Frame
from batten.frame.training import Training
from batten.inference.separation import is_separated, unfounded
from batten.methods.gam.model import LikelihoodFit, LikelihoodModel
from batten.methods.gam.quantiles import calibrate
from batten.methods.gam.reporting import Conventions, fit_statistics
from batten.model.assembly import common_fields
from batten.model.notes import fit_notes
from batten.terms.term import Term

PRIOR_SD = 2.5  # of the effect of one standard deviation, in log odds (Gelman et al. 2008)
_HELD = Note(
    "Separation: the predictors tell the outcomes apart completely, or nearly, so the likeliest "
    f"fit would be certain without cause. The slopes are held by a weak prior (sd {PRIOR_SD:g} for "
    "each standard deviation), and their sizes and tests depend on it."
)


@dataclass(frozen=True)
class Fitter:
    training: Training
    method: str = "likelihood"
    gamma: float = 1.0

    def approach(self, terms: Sequence[Term], earlier: Route | None = None) -> "Attempt":
        family = self.training.family
        weighted = rows = self.training.rows
        if isinstance(family, Quantile):
            family, weighted, rows = calibrate(terms, family, rows)
        compiled = compile_terms(terms, family, rows)
        route = approach(compiled, family, self.method, self.gamma, earlier=earlier)
        return Attempt(training=self.training, weighted=weighted, compiled=compiled, route=route)


@dataclass(frozen=True)
class Attempt:
    """A fit near its optimum. For a quantile, the `weighted` rows differ from the user's."""

    training: Training
    weighted: Rows
    compiled: Compiled
    route: Route

    def finish(self) -> tuple[PenalisedFit, Array]:
        return finish(self.compiled, self.route)

    def model(self, conventions: Conventions, notes: Sequence[Note] = ()) -> LikelihoodModel:
        fit, eta = self.finish()
        if (ridge := _holding_ridge(fit, self.compiled, self.training.frame)) is not None:
            route = approach(self.compiled, fit.family, fit.method, fit.gamma, ridge)
            fit, eta = finish(self.compiled, route, ridge)
            notes = [*notes, _HELD]
        judged = self.training.rows
        fitted = self.weighted
        if judged is not fitted:
            sums = final_pass(ModelMatrix(fit.plan, judged), fit.family, fit.beta)[0]
            fit = replace(fit, sums=sums)
        training = replace(self.training, family=fit.family, rows=fitted)
        at_boundary = fit.sums.at_boundary if ridge is None else 0
        notes = [*notes, *fit_notes(training, fit.plan, at_boundary)]
        fields = common_fields(conventions.verb, training, eta, notes, fit.convergence)
        statistics = fit_statistics(fit, judged, conventions)
        return LikelihoodModel(LikelihoodFit(**fields, penalised=fit, reported=statistics))


def _holding_ridge(fit: PenalisedFit, compiled: Compiled, frame: Frame) -> Array | None:
    """A weak prior on the unpenalised slopes, if the fit `is_separated`."""
    family = fit.family
    plan = fit.plan
    if not (family.takes_levels and fit.sums.at_boundary):
        return None
    matrix = ModelMatrix(plan, compiled.matrix.rows) if plan.angles else compiled.matrix
    scale = 1.0 if family.scale_known else fit.response.weight / fit.response.rows
    beta = matrix.layout.scatter_vector(fit.beta)
    inverse = matrix.layout.scatter_matrix(fit.inverse)

    def count(batch: Batch) -> int:
        return unfounded(family, batch.eta(beta), scale * batch.x.quadratic(inverse).diagonal().T)

    if not is_separated(matrix.batches.reduce(count), plan.terms, frame, family, matrix.rows):
        return None
    slopes = ~plan.penalised
    slopes[plan.positions([i for i, term in enumerate(plan.terms) if term.is_intercept])] = False
    return scale * slopes * compiled.mean_squares.diagonal() / PRIOR_SD**2 if slopes.any() else None
