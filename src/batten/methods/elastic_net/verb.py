"""`glmnet`: its options, and the steps of its fit."""

from dataclasses import replace
from typing import Any

import numpy as np

from batten.data.frames import Table
from batten.data.opening import as_table
from batten.data.threads import computing
from batten.errors import BattenError, silently
from batten.families import Family, resolve
from batten.families.binomial import Binomial
from batten.families.gaussian import Gaussian
from batten.families.poisson import Poisson
from batten.fitting.compiling import column_centres
from batten.fitting.posterior import Posterior
from batten.formula.parser import parse
from batten.formula.syntax import names_in
from batten.inference.statistics import glance_row
from batten.limits import number_between, within_limit
from batten.methods.elastic_net.model import ElasticNetFit, ElasticNetModel, checked_lam
from batten.methods.elastic_net.records import RECORDS
from batten.methods.elastic_net.solver import ElasticNet
from batten.model.assembly import common_fields, deviance_at, parametric_training
from batten.model.method import Method, QuickOption, register
from batten.model.notes import response_notes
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
    folds: Any = 10,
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
    options: dict[str, Any] = {"family": family, "alpha": alpha, "weights": weights}
    fit = _fit_at(formula, table, lam=lam, missing=missing, **options)
    if lam is not None:
        return ElasticNetModel(fit)
    if isinstance(folds, int):
        folds = min(folds, fit.statistics["nobs"])
    flow = Workflow(glmnet, formula, missing="drop", **options)
    grid = {"lam": fit.solver().default_path()}
    best = flow.tune(table, grid, folds=folds, metric="deviance", seed=seed).best()
    with silently():
        fit = _fit_at(formula, table, missing="drop", **best, **options)
    return ElasticNetModel(
        replace(fit, notes=(*fit.notes, "lambda was chosen by cross-validation."))
    )


def _fit_at(
    formula: str,
    table: Table,
    *,
    family: str | Family,
    alpha: float,
    lam: float | None,
    weights: Weights,
    missing: str,
) -> ElasticNetFit:
    """With no `lam`, the fit at the head of the path."""
    chosen = resolve(family)
    alpha = number_between("alpha", alpha, -1e-300, 1 + 1e-15)
    if not (isinstance(chosen, Gaussian | Binomial | Poisson) and chosen.has_likelihood):
        raise BattenError(f"glmnet() takes the gaussian, binomial or poisson family, not {chosen}.")
    training, terms = parametric_training(formula, table, chosen, weights, missing)
    if not terms or not terms[0].is_intercept:
        raise BattenError("glmnet() needs an intercept, since it centres its columns.")
    size = sum(len(term.selection) for term in terms)
    within_limit("coefficients held densely", size)
    solver = ElasticNet(terms, chosen, training.rows, alpha)
    lam = solver.largest if lam is None else checked_lam(lam)
    beta, _ = solver.solve(lam)
    eta = solver.matrix.eta(beta)
    statistics = glance_row(
        nobs=len(training.rows),
        deviance=deviance_at(training, eta),
        null_deviance=solver.null_deviance,
        is_least_squares=chosen.is_linear,
        further={"df": int(np.count_nonzero(beta[1:])), "lam": lam},
        convergence=solver.convergence,
    )
    means = column_centres(solver.plan, solver.prior_gram)
    return ElasticNetFit(
        **common_fields("glmnet", training, eta, response_notes(training), solver.convergence),
        estimates=Posterior(plan=solver.plan, beta=beta, means=means),
        alpha=alpha,
        reported=statistics,
    )


register(
    Method(
        verb=glmnet, model=ElasticNetModel, records=RECORDS, quick_option=QuickOption("lam", max)
    )
)
