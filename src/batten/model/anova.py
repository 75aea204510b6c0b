"""Analysis of deviance: between nested models, or term by term within one."""

from collections.abc import Sequence

import numpy as np

from batten.arrays import Array
from batten.data.frames import make_table
from batten.data.rows import Block
from batten.data.threads import computing
from batten.errors import BattenError
from batten.frame.frame import RESPONSE, WEIGHT
from batten.model.fit import Fit
from batten.model.model import Model
from batten.tables import UserTable


@computing()
def anova(*models: Model) -> UserTable:
    """Compare nested models, or test the terms of one.

    Several models give a row each: `df_residual`, `deviance`, `df`, `deviance_change`,
    `statistic` and `p_value`. The test is F where the scale is estimated, on the largest model's
    scale, and otherwise chi-squared. With lme4's terms it is lme4's: a ratio of likelihoods by ML.

    One `lm` or `glm` gives the same for its terms added in order. One `gam` gives a Wald test of
    each term, given all the others.
    """
    if not models or not all(isinstance(model, Model) for model in models):
        raise BattenError("anova() takes one or more fitted models.")
    fits = [model._fit for model in models]
    if len(fits) == 1:
        return make_table(fits[0].term_tests(), fits[0].library)
    largest = min(fits, key=lambda fit: fit.nested().df_residual)
    _require_comparable(fits)
    return make_table(largest.compare(fits), fits[0].library)


def _require_comparable(fits: Sequence[Fit]) -> None:
    for what, read in (
        ("numbers of rows", lambda fit: fit.statistics["nobs"]),
        ("responses", lambda fit: fit.frame.response.label),
        ("families", lambda fit: f"{fit.family.name}({fit.family.link})"),
    ):
        if len(distinct := list(dict.fromkeys(map(read, fits)))) > 1:
            raise BattenError(
                f"anova() compares models of one response on the same rows, and these have "
                f"different {what}: {', '.join(map(str, distinct))}."
            )
    samples = [fit.sample.rows for fit in fits if fit.sample]
    totals = np.array([rows.reduce(_fingerprint) for rows in samples])
    if len(totals) and not np.allclose(totals, totals[0], rtol=1e-9, atol=0):
        raise BattenError(
            "anova() needs the same rows and weights in every model, and these differ."
        )


def _fingerprint(block: Block) -> Array:
    y = block[RESPONSE]
    weight = block[WEIGHT]
    return np.array([weight.sum(), (weight * abs(y)).sum(), (weight * y * y).sum()])
