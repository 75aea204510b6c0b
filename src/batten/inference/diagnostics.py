"""A fit's residuals, at its own rows or at others, and the tables that are made of them."""

from contextlib import suppress

import numpy as np

from batten.arrays import Array
from batten.data.columns import Column
from batten.data.frames import Table
from batten.data.rows import Block, Rows
from batten.errors import BattenError, one_of, silently
from batten.frame.frame import RESPONSE, WEIGHT, unit_weights
from batten.inference.effects import Axis
from batten.inference.fitted import Fitted
from batten.inference.intervals import interval_table
from batten.inference.predictor import Predictor
from batten.inference.residuals import (
    FULL_LEVERAGE,
    cooks_distances,
    envelope,
    quantile_residuals,
    residuals,
)
from batten.tables import Columns

_KINDS = ("response", "pearson", "deviance", "working", "quantile")
_MOST_CHECKED = 20_000  # rows; enough to show any pattern that matters
_PROBED_ROWS = 200  # that show whether the family gives these responses a distribution


def _residuals(
    fitted: Fitted, kind: str, y: Array, eta: Array, weight: Array, positions: Array
) -> Array:
    if one_of("kind of residual", kind, _KINDS) == "quantile":
        return quantile_residuals(fitted.family, y, eta, weight, fitted.dispersion(), positions)
    return residuals(fitted.family, kind, y, eta, weight)


def used_residuals(fitted: Fitted, kind: str, picked: Array | slice = slice(None)) -> Array:
    """The residuals of the rows used, or of some of them."""
    block = fitted.used.block
    eta = fitted.training.eta[:, picked]
    y = block[RESPONSE][picked]
    return _residuals(fitted, kind, y, eta, block[WEIGHT][picked], block.index[picked])


def new_residuals(fitted: Fitted, new: Table | None, kind: str = "response") -> Array:
    """The residuals of a table that has the response."""
    table = fitted.table(new)
    observed = fitted.observed(table)
    assert observed is not None
    rows = fitted.prepared(new)
    y = observed[RESPONSE][rows.block.selector]
    weight = fitted.weights(table, rows) if kind != "response" else unit_weights(len(y))
    values = _residuals(fitted, kind, np.nan_to_num(y), fitted.eta(rows), weight, rows.block.index)
    return rows.placed(np.where(np.isnan(y), np.nan, values))


def training_residuals(fitted: Fitted, kind: str) -> Array:
    """A residual for each row of the training data; NaN in those that were dropped."""
    values = fitted.used.placed(used_residuals(fitted, kind))
    if kind == "response" and fitted.training.has_weightless_rows:
        with suppress(BattenError):  # such a row's response was never checked
            return np.where(np.isnan(values), new_residuals(fitted, None), values)
    return values


def spaced_rows(fitted: Fitted, most: int = _MOST_CHECKED) -> Array:
    """Indices of up to `most` of the rows used, spaced through them."""
    return Rows(Block({}, range(len(fitted.used.block)))).sample(most).index


def _checked_kind(fitted: Fitted) -> str:
    """The kind of residual that is Gaussian if the model is right, or the nearest."""
    family = fitted.family
    if family.is_linear:
        return "deviance"
    picked = spaced_rows(fitted, _PROBED_ROWS)
    block = fitted.used.block.take(picked)
    mu = family.mean(fitted.training.eta[:, picked])
    cdf = family.cdf_range(block[RESPONSE], mu, block[WEIGHT], fitted.dispersion())
    return "quantile" if cdf is not None and np.isfinite(cdf).all() else "deviance"


def checked_rows(fitted: Fitted) -> tuple[Block, Array]:
    """The rows for the residual checks, and their residuals."""
    picked = spaced_rows(fitted)
    return fitted.used.block.take(picked), used_residuals(fitted, _checked_kind(fitted), picked)


def augmented(fitted: Fitted, new: Table | None) -> Columns:
    """`.fitted` and, where they apply, `.resid` and `.se`."""
    errors: Columns = {}
    if fitted.family.outputs:
        names = (f".fitted_{output}" for output in fitted.family.outputs)
        columns = dict(zip(names, fitted.predict(new, "response").T, strict=True))
    elif fitted.predictor.has_errors:
        values = interval_table(fitted, new, "confidence", 0.95, "response")
        columns = {".fitted": values["fit"]}
        errors = {".se": values["se"]}
    else:
        columns = {".fitted": fitted.predict(new, "response")}
    if new is None:
        columns[".resid"] = training_residuals(fitted, "response")
    elif fitted.observed(new) is not None:
        with silently():
            columns[".resid"] = new_residuals(fitted, new)
    return columns | errors


def used_leverages(fitted: Fitted, at_unit_scale: Predictor) -> Array:
    """The hat matrix's diagonal, tr(W_i var(eta_i)), with the expected information W."""
    family = fitted.family
    block = fitted.used.block
    eta = fitted.training.eta
    _, information = family.working(block[RESPONSE], eta, family.mean(eta), block[WEIGHT], True)
    return (information * at_unit_scale.variance(block)).sum(axis=(0, 1))


def influence_columns(fitted: Fitted, hat: Array, edf: float) -> Columns:
    cooks = cooks_distances(used_residuals(fitted, "pearson"), hat, fitted.dispersion(), edf)
    return {".hat": fitted.used.placed(hat), ".cooksd": fitted.used.placed(cooks)}


def diagnostics_table(fitted: Fitted, hat: Array | None) -> Columns:
    """standardised = residual / sqrt(dispersion (1 - hat)). Quantile residuals have unit scale."""
    kind = _checked_kind(fitted)
    errors = standardised = used_residuals(fitted, kind)
    if kind != "quantile":
        dispersion = fitted.dispersion()
        standardised = errors / (np.sqrt(dispersion) if dispersion > 0 else errors.std() or 1.0)
    if hat is not None:
        standardised = standardised / np.sqrt(np.where(hat < FULL_LEVERAGE, 1 - hat, np.nan))
    table = {
        "row": fitted.used.block.index + 1,
        "fitted": fitted.training.eta[0].copy(),
        "residual": errors,
        "standardised": standardised,
    }
    is_gaussian = kind == "quantile" or fitted.family.is_linear
    return table | ({} if hat is None else {"hat": hat}) | envelope(standardised, is_gaussian)


def residuals_by_variable(fitted: Fitted) -> tuple[list[tuple[Axis, Column]], Array]:
    """Some rows' values of each variable, and their residuals."""
    block, errors = checked_rows(fitted)
    keys = [key for key in fitted.predictor.keys if fitted.frame.variables[key].width == 1]
    return [(Axis.of_variable(fitted.frame, key), block[key]) for key in keys], errors
