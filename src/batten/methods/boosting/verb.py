"""`gamboost`: its options, and the steps of its fit."""

from collections.abc import Sequence

import numpy as np

from batten.data.threads import computing
from batten.engine.matrices import Arrow
from batten.engine.plan import Plan, unwhitened_plan
from batten.errors import BattenError, concerning
from batten.families import Family, quantile, resolve
from batten.families.binomial import Binomial
from batten.families.gaussian import Gaussian
from batten.families.poisson import Poisson
from batten.families.quantile import Quantile
from batten.fitting.compiling import column_centres
from batten.formula.terms import term_label
from batten.frame.training import FrameBuilder, Training
from batten.inference.new_data import split_offset
from batten.limits import number_between, whole_number, within_limit
from batten.methods.boosting.losses import HUBER, loss_of
from batten.methods.boosting.model import BoostedFit, BoostedModel
from batten.methods.boosting.records import RECORDS
from batten.methods.boosting.solver import Learner, Run
from batten.methods.boosting.terms import LEARNERS, LearnerRequest, learner_term, request_learner
from batten.model.assembly import common_fields, constant_deviance
from batten.model.method import Method, Options, QuickOption, register
from batten.model.notes import response_notes
from batten.tables import Data, Weights
from batten.terms.parametric import parametric_terms

# The losses that are no family's name, and the family that stands for each.
_LOSSES = {"absolute": quantile(0.5), "laplace": quantile(0.5), HUBER: resolve("gaussian")}


@computing()
def gamboost(
    formula: str,
    data: Data,
    *,
    family: str | Family = "gaussian",
    mstop: int = 100,
    nu: float = 0.1,
    weights: Weights = None,
    missing: str = "warn",
) -> BoostedModel:
    """An additive model by componentwise boosting, as `mboost::gamboost`.

    Args:
        formula: With learners `bbs(x, knots = 20, df = 4)` and `bols(x)`. A bare number is `bbs`,
            and a factor, a number with two values or any other term is `bols`.
        data: As for `lm`.
        family: `"gaussian"`, `"binomial"`, `"poisson"`, `"absolute"`, `"huber"`, or
            `families.quantile(tau)`.
        mstop: The number of steps. To choose it, tune it with a `Workflow`.
        nu: The share of each step that is taken.
        weights: As for `glm`.
        missing: As for `lm`.
    """
    chosen = _family(family)
    loss_name = family if isinstance(family, str) else str(chosen)
    mstop = whole_number("mstop", mstop)
    within_limit("boosting steps", mstop)
    nu = number_between("nu", nu, 0, 1 + 1e-12)
    builder = FrameBuilder([formula], data, weights, LEARNERS)
    requests = [request_learner(builder, term) for term in builder.terms[0].terms]
    training = builder.finish(chosen, missing)
    plan, learners = _learners(requests, training)
    used = split_offset(training.rows.block, len(training.table))
    loss = loss_of(chosen, loss_name, used)
    start = loss.start(training.rows)
    run = Run(plan, learners, used, loss, start)
    path = run.path(mstop, nu)
    eta = run.eta + run.matrix.times(path.coefficients(plan.size, mstop))
    notes = response_notes(training)
    fit = BoostedFit(
        **common_fields("gamboost", training, eta[None], notes, path.convergence(mstop)),
        plan=plan,
        means=column_centres(plan, Arrow(run.booster.gram)),
        learners=learners,
        written=tuple(map(term_label, builder.terms[0].terms)),
        path=path,
        start=start,
        loss=loss_name,
        nu=nu,
        mstop=mstop,
        rows=len(eta),
        null_risk=constant_deviance(training) if chosen.takes_trials else path.risks[0],
    )
    return BoostedModel(fit)


def _learners(
    requests: Sequence[LearnerRequest], training: Training
) -> tuple[Plan, tuple[Learner, ...]]:
    """Column 0 is the intercept, which linear learners share."""
    built = []
    for request in requests:
        with concerning(request.label):
            built.append(learner_term(request, training))
    intercept = parametric_terms([], True, training.frame)
    plan = unwhitened_plan([*intercept, *(one.term for one in built)])
    within_limit("coefficients held densely", plan.size)
    learners = []
    for request, one, slots in zip(requests, built, plan.slots[1:], strict=True):
        columns = np.append(0, slots) if one.root is None and request.intercept else slots
        learners.append(Learner(label=request.label, columns=columns, root=one.root, df=one.df))
    return plan, tuple(learners)


def _family(family: str | Family) -> Family:
    chosen = resolve(_LOSSES.get(family, family) if isinstance(family, str) else family)
    is_plain = isinstance(chosen, Gaussian | Binomial | Poisson) and chosen.has_likelihood
    if not (is_plain or isinstance(chosen, Quantile)) or chosen.predictors > 1:
        raise BattenError(
            "gamboost() takes family='gaussian', 'binomial', 'poisson', 'absolute', 'huber' or one "
            f"quantile, not {chosen}."
        )
    return chosen


def _default_metric(options: Options) -> str:
    return "rmse" if _family(options.get("family", "gaussian")).is_normal else "deviance"


register(
    Method(
        verb=gamboost,
        model=BoostedModel,
        records=RECORDS,
        smooths=("bbs",),
        tests_smooths=False,
        default_metric=_default_metric,
        quick_option=QuickOption("mstop", max),
        refits_terms=True,
    )
)
