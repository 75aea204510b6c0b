"""Calibrating additive quantiles.

Robust pilot fits of the centre and of the spread give standardised residuals. Rows are then
weighted by the inverse spread, and for each quantile the residuals fix three things: how much to
round the loss, the level that undoes the rounding's bias, and the loss's scale, at which the
posterior covariance equals the sandwich covariance (Fasiolo et al. 2021, who find it by search).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit

from batten.arrays import Array
from batten.data.rows import Block, Rows
from batten.data.summaries import Numbers
from batten.engine.fit_sums import summarise_response
from batten.engine.model_matrix import ModelMatrix
from batten.engine.plan import Plan
from batten.errors import BattenError
from batten.families import resolve
from batten.families.quantile import Quantile, Tuning
from batten.fitting.compiling import compile_terms
from batten.fitting.penalised import approach
from batten.frame.frame import RESPONSE, WEIGHT, offset_of, unit_weights
from batten.inference.new_data import split_offset
from batten.terms.term import Term

_FARTHEST = 1e5  # typical errors from the centre, well past any quantile
_FENCE = 4.0  # how many typical errors a pilot's response may lie from the fit before it


@dataclass(frozen=True)
class _Pilot:
    """A least squares fit of the terms to some function of the rows."""

    plan: Plan
    beta: Array
    edf: float

    @classmethod
    def of(cls, terms: Sequence[Term], rows: Rows, step: Callable[[Block], Block]) -> "_Pilot":
        gaussian = resolve("gaussian")
        compiled = compile_terms(terms, gaussian, rows.derive(step, same_rows=True))
        route = approach(compiled, gaussian, "REML", 1.0)
        return cls(route.plan, route.beta, float(route.edf.sum()))

    def __call__(self, block: Block) -> Array:
        return ModelMatrix(self.plan, Rows(block)).eta(self.beta)[0]


def _numbers(rows: Rows, values: Callable[[Block], Array]) -> Numbers:
    def step(block: Block) -> Block:
        return Block({"values": values(block)}, block.positions)

    return Numbers.at(rows.derive(step, same_rows=True), "values")


def _typical_size(sizes: Numbers) -> float:
    """The median, or where over half are zero a higher quantile."""
    quantiles = sizes.quantiles(np.array([0.5, 0.75, 0.9, 0.99, 1.0]))
    return float(next((size for size in quantiles if size > 1e-9 * quantiles[2]), 0.0))


def _location(terms: Sequence[Term], rows: Rows) -> tuple[_Pilot, float]:
    """A centre that outliers do not move, and the typical size of the errors about it.

    The response is drawn in to its own bulk, and then to the fit to that (Huber 1981, 7.8).
    """
    bulk = _numbers(rows, lambda block: np.ravel(block[RESPONSE] - offset_of(block)))
    low, high = bulk.quantiles(np.array([0.05, 0.95])).tolist()
    fence = (high - low) or np.inf

    def in_bulk(block: Block) -> Block:
        offset = np.ravel(offset_of(block))
        inside = np.clip(block[RESPONSE], offset + low - fence, offset + high + fence)
        return block.with_columns({RESPONSE: inside})

    first = _Pilot.of(terms, rows, in_bulk)
    size = _typical_size(_numbers(rows, lambda block: abs(block[RESPONSE] - first(block))))
    if not size > 1e-12 * max(abs(low), abs(high)):
        raise BattenError(
            "The response has no noise about its mean, so every quantile is that mean. Use the "
            "gaussian family."
        )

    def near_fit(block: Block) -> Block:
        centre = first(block)
        inside = np.clip(block[RESPONSE], centre - _FENCE * size, centre + _FENCE * size)
        return block.with_columns({RESPONSE: inside})

    return _Pilot.of(terms, rows, near_fit), size


def calibrate(terms: Sequence[Term], family: Quantile, rows: Rows) -> tuple[Quantile, Rows, Rows]:
    """The tuned family; the rows with their weights adapted to the spread; and those to fit.

    A far row counts by its side alone. It is brought in, so that its loss does not swamp the rest.
    """
    estimated = [term.with_sp([np.nan] * len(term.sp)) for term in terms if term.predictor == 0]
    centre, size = _location(estimated, rows)
    unit = summarise_response(rows).weight / len(rows)

    def log_sizes(block: Block) -> Block:
        sizes = block[WEIGHT] / unit * abs(block[RESPONSE] - centre(block)) / size
        logs = np.log(np.minimum(sizes, 100) + 0.1)
        plain = split_offset(block, len(block)).block
        return plain.with_columns({RESPONSE: logs, WEIGHT: unit_weights(len(block))})

    log_size = _Pilot.of(estimated, rows, log_sizes)

    def adapted(block: Block) -> Block:
        relative = np.exp(log_size(split_offset(block, len(block)).block))
        return block.with_columns({WEIGHT: block[WEIGHT] / np.clip(relative, 0.02, 50)})

    weighted = rows.derive(adapted, same_rows=True)
    shrinkage = np.sqrt(max(1 - centre.edf / len(rows), 0.25))
    errors = _numbers(weighted, lambda b: b[WEIGHT] * (b[RESPONSE] - centre(b)) / shrinkage)
    edf_per_row = (centre.edf + 2) / len(rows)
    tuning = rows.together([partial(_tuning, errors, tau, edf_per_row) for tau in family.taus])
    low, high = _numbers(rows, centre).range

    def brought_in(block: Block) -> Block:
        inside = np.clip(block[RESPONSE], low - _FARTHEST * size, high + _FARTHEST * size)
        return block.with_columns({RESPONSE: inside})

    return replace(family, tuning=tuple(tuning)), weighted, weighted.derive(brought_in, True)


def _tuning(errors: Numbers, tau: float, edf_per_row: float) -> Tuning:
    """The width falls as the cube root of the rows for each degree of freedom.

    The sparsity, 1 / density, is Siddiqui's (1960) difference of quantiles.
    """
    room = min(tau, 1 - tau)
    window = room * min(0.6, 2 * (errors.count * room) ** (-1 / 3))
    shares = np.array([tau - window, tau, tau + window, 0.1, 0.9])
    low, centre, high, *bulk = errors.quantiles(shares).tolist()
    sparsity = max((high - low) / (2 * window), 0.1 * (bulk[1] - bulk[0] or np.ptp(errors.range)))
    variance = tau * (1 - tau)
    width = variance * sparsity * (edf_per_row / (4 * variance)) ** (1 / 3)

    def moments(x: Array) -> Array:
        above = expit((x - centre) / width)
        return np.array([above.sum(), above @ above])

    mean, square = (errors.total(moments) / errors.count).tolist()
    # Errors in the pilot spread give back about half of what rounding takes from the variance.
    score_variance = (square - mean**2 + variance) / 2
    return Tuning(
        centre=centre,
        tau=1 - mean,
        width=width,
        curvature=1 / sparsity,
        sigma=score_variance * sparsity,
    )
