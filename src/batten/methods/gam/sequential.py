"""Analysis of deviance of a linear model, as its terms are added one at a time."""

from dataclasses import replace

import numpy as np

from batten.data.rows import Rows
from batten.fitting.compiling import compile_terms
from batten.fitting.penalised import PenalisedFit, fit_penalised
from batten.inference.distributions import changes
from batten.inference.statistics import Statistics
from batten.tables import Columns


def sequential_table(
    fit: PenalisedFit, rows: Rows, statistics: Statistics, test_df: float
) -> Columns:
    """A row for the null model, then one for each term as it is added."""
    terms = fit.design.terms
    family = replace(fit.family, free=())
    first = sum(term.is_intercept for term in terms)
    deviance = [statistics["null_deviance"]]
    for count in range(first + 1, len(terms)):
        deviance.append(
            fit_penalised(compile_terms(terms[:count], family, rows), family)[0].sums.deviance
        )
    deviance += [statistics["deviance"]] * (len(terms) > first)
    df = len(rows) - first - np.cumsum([0.0, *(len(term.selection) for term in terms[first:])])
    labels = np.array(["NULL", *(term.label for term in terms[first:])], dtype=object)
    return {"term": labels} | changes(df, np.array(deviance), statistics["scale"], test_df)
