"""Calibrating additive quantiles.

Pilot fits of the mean and of the spread give standardised residuals. Rows are then weighted by
the inverse spread, and for each quantile the residuals fix three things: how much to round the
loss, the level that undoes the rounding's bias, and the loss's scale, at which the posterior
covariance equals the sandwich covariance (Fasiolo et al. 2021, who find it by search).
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit

from batten.arrays import Array
from batten.data.rows import Block, Rows
from batten.data.summaries import Numbers
from batten.design.frame import OFFSET, RESPONSE, WEIGHT, unit_weights
from batten.design.term import Term
from batten.engine.model_matrix import ModelMatrix
from batten.errors import BattenError
from batten.families import resolve
from batten.families.quantile import Quantile, Tuning
from batten.solvers.penalised import PenalisedFit, fit_penalised, survey


def _eta(fit: PenalisedFit, block: Block) -> Array:
    return ModelMatrix(fit.design, Rows(block)).eta(fit.beta)[0]


def _without_offset(block: Block) -> Block:
    return Block(
        {key: column for key, column in block.columns.items() if key != OFFSET}, block.positions
    )


def calibrate(terms: Sequence[Term], family: Quantile, rows: Rows) -> tuple[Quantile, Rows]:
    """The tuned family, and the rows with their weights adapted to the spread."""
    own = [replace(term, sp=(np.nan,) * len(term.sp)) for term in terms if term.predictor == 0]
    gaussian, gamma = resolve("gaussian"), resolve("gamma", "log")
    mean = fit_penalised(survey(own, gaussian, rows), gaussian, "REML")[0]
    size = np.sqrt(
        mean.goodness.deviance / mean.response.rows * mean.response.weight / mean.response.rows
    )
    if not size > 1e-12 * np.sqrt(
        mean.response.spread / mean.response.rows + mean.response.mean**2
    ):
        raise BattenError(
            "The response has no noise about its mean, so every quantile is that mean. Use the "
            "gaussian family."
        )

    def absolute_errors(block: Block) -> Block:
        errors = abs(block[WEIGHT] * (block[RESPONSE] - _eta(mean, block))) / size + 0.01
        return _without_offset(block).with_columns(
            {RESPONSE: errors, WEIGHT: unit_weights(len(block))}
        )

    sizes = rows.derive(absolute_errors, same_rows=True)
    spread = fit_penalised(survey(own, gamma, sizes), gamma, "REML")[0]

    def adapted(block: Block) -> Block:
        relative = np.exp(_eta(spread, _without_offset(block))) / spread.response.mean
        return block.with_columns({WEIGHT: block[WEIGHT] / np.clip(relative, 0.02, 50)})

    weighted = rows.derive(adapted, same_rows=True)
    edf = float(mean.edf.sum())
    shrinkage = np.sqrt(max(1 - edf / len(rows), 0.25))

    def standardised(block: Block) -> Block:
        errors = block[WEIGHT] * (block[RESPONSE] - _eta(mean, block)) / shrinkage
        return Block({"errors": errors}, block.positions)

    errors = Numbers.at(weighted.derive(standardised, same_rows=True), "errors")
    tuning = rows.together(
        [partial(_tuning, errors, tau, (edf + 2) / len(rows)) for tau in family.taus]
    )
    return replace(family, tuning=tuple(tuning)), weighted


def _tuning(errors: Numbers, tau: float, edf_per_row: float) -> Tuning:
    """The width falls as the cube root of the rows for each degree of freedom."""
    room = min(tau, 1 - tau)
    low, centre, high = errors.quantiles(np.array([tau - room / 2, tau, tau + room / 2])).tolist()
    sparsity = max((high - low) / room, 0.3 * errors.total(lambda x: abs(x).sum()) / errors.count)
    width = 1.3 * tau * (1 - tau) * sparsity * (edf_per_row / (4 * tau * (1 - tau))) ** (1 / 3)

    def moments(x: Array) -> Array:
        above = expit((x - centre) / width)
        return np.array([above.sum(), above @ above])

    mean, square = (errors.total(moments) / errors.count).tolist()
    bend = (mean - square) / width
    return Tuning(centre, 1 - mean, width, bend, (square - mean**2) / bend)
