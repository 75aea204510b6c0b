"""`glmnet`, with `lam` chosen by cross-validation unless it is given."""

from dataclasses import replace
from typing import Any

from batten.data.sources import as_table
from batten.data.threads import computing
from batten.errors import silently
from batten.families import Family
from batten.formula.parser import parse
from batten.formula.syntax import names_in
from batten.methods.elastic_net.model import ElasticNetModel, elastic_net
from batten.selection.workflow import Workflow


@computing()
def glmnet(
    formula: str,
    data: Any,
    *,
    family: str | Family = "gaussian",
    alpha: float = 1.0,
    lam: float | None = None,
    folds: Any = 10,
    seed: int | None = 0,
    weights: Any = None,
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
    model = elastic_net(formula, table, lam=lam, missing=missing, **options)
    if lam is not None:
        return model
    flow = Workflow(elastic_net, formula, missing="drop", **options)
    if isinstance(folds, int):
        folds = min(folds, model.statistics["nobs"])
    best = flow.tune(
        table, {"lam": model.default_path()}, folds=folds, metric="deviance", seed=seed
    ).best()
    with silently():
        chosen = elastic_net(formula, table, missing="drop", **best, **options)
    return replace(chosen, notes=(*chosen.notes, "lambda was chosen by cross-validation."))
