"""`glmnet`: its options, and the steps of its fit."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from batten.data.frames import BlockTable
from batten.data.opening import as_table
from batten.data.threads import computing
from batten.errors import BattenError
from batten.families import Family, resolve
from batten.families.binomial import Binomial
from batten.families.gaussian import Gaussian
from batten.families.poisson import Poisson
from batten.fitting.posterior import Posterior
from batten.formula.parser import parse
from batten.formula.syntax import names_in
from batten.frame.training import Training
from batten.inference.statistics import glance_row
from batten.limits import number_between
from batten.methods.elastic_net.model import ElasticNetFit, ElasticNetModel, checked_lam
from batten.methods.elastic_net.records import RECORDS
from batten.methods.elastic_net.solver import ElasticNet
from batten.methods.elastic_net.wide import WideElasticNet, elastic_net
from batten.model.assembly import common_fields, deviance_at, parametric_training
from batten.model.method import Method, QuickOption, register
from batten.model.notes import response_notes
from batten.selection.resampling import Folds, as_resampling
from batten.selection.workflow import Workflow
from batten.tables import Data, Weights


@computing()
def glmnet(
    formula: str,
    data: Data,
    *,
    family: str | Family = "gaussian",
    alpha: float = 1.0,
    lam: float | None = None,
    folds: Folds = 10,
    seed: int | None = 0,
    weights: Weights = None,
    missing: str = "warn",
) -> ElasticNetModel:
    """Ridge, lasso or elastic net, as R's `glmnet`. Columns are standardised for the penalty.

    Args:
        formula: As for `lm`. There may be more columns than rows.
        data: As for `lm`.
        family: `"gaussian"`, `"binomial"` or `"poisson"`.
        alpha: 1 for the lasso, 0 for ridge, or between.
        lam: The penalty's weight, on glmnet's scale. By default, the value on the path with the
            least cross-validated deviance.
        folds: For that choice, as in `Workflow`.
        seed: For the folds.
        weights: As for `glm`.
        missing: As for `lm`.
    """
    written = parse(formula)
    others = [*([weights] if isinstance(weights, str) else []), *getattr(folds, "columns", ())]
    table = as_table(data, [*names_in(written.response, written.predictors), *others])
    chosen = resolve(family)
    alpha = number_between("alpha", alpha, -1e-300, 1 + 1e-15)
    if not (isinstance(chosen, Gaussian | Binomial | Poisson) and chosen.has_likelihood):
        raise BattenError(f"glmnet() takes the gaussian, binomial or poisson family, not {chosen}.")
    with _collector_paused():
        training, terms = parametric_training(formula, table, chosen, weights, missing, wide=True)
    if not terms or not terms[0].is_intercept:
        raise BattenError("glmnet() needs an intercept, since it centres its columns.")
    solver = elastic_net(terms, chosen, training.rows, alpha)
    if lam is not None:
        return ElasticNetModel(_fit_at(checked_lam(lam), solver, training))
    if isinstance(folds, int):
        folds = min(folds, len(training.rows))
    if isinstance(solver, WideElasticNet):
        lam = _best_on_columns(solver, training, names_in(written.response), folds, seed)
    else:
        flow = Workflow(
            glmnet, formula, family=family, alpha=alpha, weights=weights, missing="drop"
        )
        grid = {"lam": solver.default_path()}
        lam = flow.tune(table, grid, folds=folds, metric="deviance", seed=seed).best()["lam"]
    fit = _fit_at(lam, solver, training)
    return ElasticNetModel(
        replace(fit, notes=(*fit.notes, "lambda was chosen by cross-validation."))
    )


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Terms for 3,000 columns set off a full collection of garbage, which doubles their time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _best_on_columns(
    solver: WideElasticNet, training: Training, response: list[str], folds: Folds, seed: int | None
) -> float:
    """The `lam` that a `Workflow` would choose, if the folds shared their levels and knots."""
    scheme = as_resampling(folds, response)
    table = training.table
    table = table.using(table.used, {**dict.fromkeys(scheme.groups), **table.text})
    read = [*(name for name in response if name in table.names), *scheme.columns]
    origin = table.origin if isinstance(table, BlockTable) else range(len(table))
    rows = BlockTable(replace(table.block(read), positions=origin), table)
    made = scheme.make(rows.take(training.rows.block.index), np.random.default_rng(seed))
    return solver.best_lam(made, pooled=scheme.one_by_one)


def _fit_at(lam: float, solver: ElasticNet, training: Training) -> ElasticNetFit:
    beta, _ = solver.solve(lam)
    eta = solver.eta(beta)
    statistics = glance_row(
        nobs=len(training.rows),
        deviance=deviance_at(training, eta),
        null_deviance=solver.null_deviance,
        is_least_squares=solver.family.is_linear,
        further={"df": int(np.count_nonzero(beta[1:])), "lam": lam},
        convergence=solver.convergence,
    )
    return ElasticNetFit(
        **common_fields("glmnet", training, eta, response_notes(training), solver.convergence),
        estimates=Posterior(plan=solver.plan, beta=beta, means=solver.means),
        alpha=solver.alpha,
        reported=statistics,
    )


register(
    Method(
        verb=glmnet, model=ElasticNetModel, records=RECORDS, quick_option=QuickOption("lam", max)
    )
)
