"""The checks that need only a fit's residuals, and so serve every method."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.columns import Factor
from batten.data.rows import Block, add_each
from batten.engine.cells import CellSums, Grid, Ruler, block_sums
from batten.frame.frame import RESPONSE
from batten.inference import checks, patterns
from batten.inference.checks import Finding
from batten.inference.diagnostics import checked_rows, spaced_rows, used_residuals
from batten.inference.fitted import Fitted
from batten.inference.new_data import split_offset
from batten.inference.residuals import cooks_distances
from batten.inference.statistics import Statistics
from batten.tables import Columns

_PATTERN_CELLS = 256  # along a variable, in which the scores are summed
_EXACT_FIT = 1e-20  # share of the null deviance, under which residuals are only rounding


def _over_rows(fitted: Fitted, task: Callable[[Block, Array], tuple[Any, ...]]) -> tuple[Any, ...]:
    """The sums that a task makes from every training row and its linear predictors."""
    sample = fitted.training
    predictor = fitted.predictor
    if not sample.rows.streamed:
        return task(sample.block, sample.eta)

    def on_block(block: Block) -> tuple[Any, ...]:
        rows = split_offset(block, len(block))
        return task(block, predictor.eta(rows.block) + rows.offset)

    return sample.rows.reduce(on_block, add_each)


def cell_sums(fitted: Fitted, grids: Sequence[Grid]) -> tuple[CellSums, ...]:
    return _over_rows(fitted, partial(block_sums, grids, fitted.family)) if grids else ()


def _patterns(fitted: Fitted, smoothed: Collection[str]) -> list[Finding]:
    """Curves that are missed along variables other than the `smoothed`, and autocorrelation."""
    frame = fitted.frame
    family = fitted.family
    block, errors = checked_rows(fitted)
    first_of_columns = {
        tuple(frame.needs([key])): key
        for key in reversed(fitted.predictor.keys)
        if frame.variables[key].width == 1 and not isinstance(block[key], Factor)
    }
    labels = {key: frame.variables[key].label for key in reversed(first_of_columns.values())}
    smoothed_columns = set(frame.needs(smoothed))
    plain = [key for key in labels if not set(frame.needs([key])) <= smoothed_columns]
    grids = [Grid((Ruler.through(key, np.unique(block[key]), _PATTERN_CELLS),)) for key in plain]
    findings = patterns.missed_curves([labels[key] for key in plain], cell_sums(fitted, grids))

    (serial,) = _over_rows(fitted, lambda rows, eta: (patterns.serial_sums(family, rows, eta),))
    is_explained = not all(finding.ok for finding in findings)
    along = {labels[key]: block[key] for key in labels if not (is_explained and key in plain)}
    return findings + patterns.autocorrelation(serial, along, errors)


def residual_checks(
    fitted: Fitted, statistics: Statistics, hat: Array | None, smoothed: Collection[str]
) -> tuple[list[Finding], dict[str, Columns]]:
    """The findings, and the tables behind them."""
    family = fitted.family
    block = fitted.used.block
    pearson = used_residuals(fitted, "pearson")
    is_exact = statistics["deviance"] <= _EXACT_FIT * statistics.get("null_deviance", 0)
    findings = [] if is_exact else _patterns(fitted, smoothed)
    is_binary = bool(family.takes_trials and np.isin(block[RESPONSE], (0, 1)).all())
    nobs: int = statistics["nobs"]
    df = len(block) * statistics.get("df_residual", nobs) / nobs
    findings += checks.overdispersion(family, float(pearson @ pearson), df, is_binary)
    if family.is_normal:
        some, errors = checked_rows(fitted)
        eta = fitted.training.eta[0, spaced_rows(fitted)]
        findings += checks.unequal_variance(fitted.frame, fitted.predictor.keys, some, eta, errors)
    if hat is None:
        return findings, {}
    cooks = cooks_distances(pearson, hat, fitted.dispersion(), statistics["edf"])
    influential, table = checks.influence(block.index, hat, cooks)
    return findings + influential, {"influence": table}
