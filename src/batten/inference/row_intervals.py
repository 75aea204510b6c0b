"""A fit's interval at each of some rows: for the mean, for a new response, or for the spread."""

import numpy as np

from batten.arrays import Array
from batten.data.frames import Table
from batten.data.rows import Rows
from batten.errors import BattenError, one_of
from batten.inference.distributions import critical_value
from batten.inference.fitted import Fitted
from batten.inference.intervals import (
    band,
    changing_spread_band,
    on_response_scale,
    output_bands,
    parameters_band,
    prediction_band,
)
from batten.inference.new_data import Prepared
from batten.tables import Columns, Data

_SIMULTANEOUS_ROWS = 1000  # of a longer table, these set the multiplier, whose cost is cubic


def interval_table(
    fitted: Fitted, new: Table | None, kind: str, level: float, scale: str
) -> Columns:
    """`fit`, `se`, `lower` and `upper`; with several outputs, for each `row` and `level`."""
    one_of("kind of interval", kind, ("confidence", "prediction", "simultaneous"))
    one_of("scale", scale, ("response", "link"))
    new = None if new is None else fitted.table(new)
    rows = fitted.prepared(new)
    if kind == "prediction":
        values = _prediction_band(fitted, rows, fitted.weights(new, rows), level, scale)
    else:
        multiplier = critical_value(level, fitted.test_df())
        if kind == "simultaneous" and len(rows.block):
            multiplier = max(multiplier, _simultaneous_multiplier(fitted, rows, level, scale))
        values = _confidence_band(fitted, rows, multiplier, scale)
    table = {name: fitted.placed(rows, column) for name, column in values.items()}
    if table["fit"].ndim == 1:
        return table
    labels = fitted.family.outputs if scale == "response" else fitted.family.prefixes
    places = {
        "row": np.arange(rows.length).repeat(len(labels)) + 1,
        "level": np.tile(np.array(labels, dtype=object), rows.length),
    }
    return places | {name: column.T.ravel() for name, column in table.items()}


def _simultaneous_multiplier(fitted: Fitted, rows: Prepared, level: float, scale: str) -> float:
    """The bands of several outputs share their level, by Bonferroni's inequality."""
    family = fitted.family
    block = Rows(rows.block).sample(_SIMULTANEOUS_ROWS)
    count = family.predictors if family.outputs else 1
    bands = len(family.outputs) if scale == "response" and len(family.outputs) > 2 else count
    each = 1 - (1 - level) / bands
    curves = (fitted.predictor.curve([block], [1.0], k) for k in range(count))
    return max(curve.simultaneous_multiplier(each, fitted.test_df()) for curve in curves)


def _confidence_band(fitted: Fitted, rows: Prepared, multiplier: float, scale: str) -> Columns:
    family = fitted.family
    eta = fitted.eta(rows)
    covariance = fitted.predictor.variance(rows.block)
    if family.outputs and scale == "response":
        cut_moves = fitted.predictor.cut_moves(rows.block)
        return output_bands(family, eta, covariance, multiplier, cut_moves)
    shown = slice(None) if family.outputs and len(eta) > 1 else 0
    values = band(eta[shown], np.sqrt(np.maximum(covariance.diagonal().T[shown], 0)), multiplier)
    return on_response_scale(family, values) if scale == "response" else values


def _prediction_band(
    fitted: Fitted, rows: Prepared, weight: Array, level: float, scale: str
) -> Columns:
    """The variance of eta includes that of the effect of each new or excluded group."""
    family = fitted.family
    if scale == "link" and not family.inverse_link.is_identity:
        raise BattenError("A prediction interval is for the response. Use scale='response'.")
    eta = fitted.eta(rows)
    covariance = fitted.predictor.variance(rows.block)
    for effect in fitted.predictor.group_effects:
        k = effect.predictor
        covariance[k, k] += np.square(effect.columns(rows.block)).sum(axis=1)
    if family.models_spread:
        return changing_spread_band(eta, covariance, weight, level)
    if not family.shares_formula:
        return parameters_band(family, eta, covariance, weight, level)
    se = np.sqrt(np.maximum(covariance[0, 0], 0))
    return prediction_band(family, eta[0], se, weight, fitted.dispersion(), level, fitted.test_df())


def spread_table(fitted: Fitted, new: Data, level: float) -> Columns:
    """The band of the standard deviation, which the second linear predictor gives."""
    rows = fitted.prepared(new)
    se = np.sqrt(fitted.predictor.variance(rows.block)[1, 1])
    on_link = band(fitted.eta(rows)[1], se, critical_value(level, np.inf))
    values = on_response_scale(fitted.response_family(1), on_link)
    return {name: rows.placed(column) for name, column in values.items()}
