"""Tests between nested fits."""

from dataclasses import replace
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.rows import Rows
from batten.fitting.penalised import PenalisedFit, compile_terms, fit_penalised
from batten.inference.distributions import chi_squared_p


def changes(
    df_residual: Array, deviance: Array, scale: float, test_df: float, least_df: float = 0.0
) -> dict[str, Array]:
    """Each fit against the one before. There is no test where the larger one fits worse.

    A test has at least `least_df` degrees of freedom. A smooth that was shrunk to nearly nothing
    gains nearly nothing, and the ratio of the two is no evidence.
    """
    df, change = -np.diff(df_residual, prepend=np.nan), -np.diff(deviance, prepend=np.nan)
    testable = (abs(df) > 1e-9) & (df * change >= 0)
    chi = np.where(testable, abs(change) / scale, np.nan)
    rank = np.maximum(abs(df), least_df)
    return {
        "df_residual": df_residual,
        "deviance": deviance,
        "df": df,
        "deviance_change": change,
        "statistic": chi if np.isinf(test_df) else chi / rank,
        "p_value": chi_squared_p(chi, rank, test_df),
    }


def loess_changes(first: Array, second: Array, squares: Array) -> dict[str, Array]:
    """The F test of Cleveland and Devlin (1988), from each fit's two traces, as R takes it."""
    largest = first.argmin()
    table = changes(first, squares, squares[largest] / first[largest], first[largest])
    rank = table["df"] ** 2 / abs(np.diff(second, prepend=np.nan))
    p = chi_squared_p(table["statistic"] * rank, rank, first[largest] ** 2 / second[largest])
    return table | {"p_value": p}


def sequential_table(
    fit: PenalisedFit, rows: Rows, statistics: dict[str, Any], test_df: float
) -> dict[str, Any]:
    """A row for the null model, then one for each term as it is added."""
    terms, family = fit.design.terms, replace(fit.family, free=())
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
