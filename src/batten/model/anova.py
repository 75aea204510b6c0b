"""Analysis of deviance: between nested models, or term by term within one."""

from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.frames import make_table
from batten.data.rows import Block
from batten.data.threads import computing
from batten.errors import BattenError
from batten.frame.frame import RESPONSE, WEIGHT
from batten.model.model import Model


@computing()
def anova(*models: Model) -> Any:
    """Compare nested models, or test the terms of one.

    Several models give a row each: `df_residual`, `deviance`, `df`, `deviance_change`,
    `statistic` and `p_value`. The test is F where the scale is estimated, on the largest model's
    scale, and otherwise chi-squared.

    One `lm` or `glm` gives the same for its terms added in order. One `gam` gives a Wald test of
    each term, given all the others.
    """
    if not models or not all(isinstance(model, Model) for model in models):
        raise BattenError("anova() takes one or more fitted models.")
    if len(models) == 1:
        return make_table(models[0]._anova(), models[0].kind)
    largest = min(models, key=lambda model: model._nested()[0])
    _require_comparable(models)
    return make_table(largest._changes(models), models[0].kind)


def _require_comparable(models: tuple[Model, ...]) -> None:
    for what, read in (
        ("numbers of rows", lambda m: m.statistics["nobs"]),
        ("responses", lambda m: m.frame.response.label),
        ("families", lambda m: f"{m.family.name}({m.family.link})"),
    ):
        if len(found := list(dict.fromkeys(map(read, models)))) > 1:
            raise BattenError(
                f"anova() compares models of one response on the same rows, and these have "
                f"different {what}: {', '.join(map(str, found))}."
            )
    samples = [model.sample.rows for model in models if model.sample]
    totals = np.array([rows.reduce(_fingerprint) for rows in samples])
    if len(totals) and not np.allclose(totals, totals[0], rtol=1e-9, atol=0):
        raise BattenError(
            "anova() needs the same rows and weights in every model, and these differ."
        )


def _fingerprint(block: Block) -> Array:
    y, weight = block[RESPONSE], block[WEIGHT]
    return np.array([weight.sum(), (weight * abs(y)).sum(), (weight * y * y).sum()])
