"""The last pass of a fit: each row's linear predictor, and the sums that measure the fit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.rows import Block, Rows
from batten.design.frame import OFFSET, RESPONSE, TRIALS, WEIGHT
from batten.engine.model_matrix import Batch, ModelMatrix
from batten.families import Family


@dataclass(frozen=True)
class ResponseSummary:
    """The response before any model. `spread` is sum(w (y - mean)^2)."""

    rows: int
    weight: float
    mean: float
    spread: float
    offset: Array
    centred_spread: float  # of sqrt(w) (y - mean) about its own mean, as mgcv's R-squared has it


@dataclass(frozen=True)
class Goodness:
    """`skew` is Fletcher's (2012) mean of (y - mu) V'(mu) / V(mu)."""

    loss: float
    deviance: float
    pearson: float
    skew: float
    centred_error: float  # the counterpart of `centred_spread` for y - mu
    at_boundary: int


def summarise_response(rows: Rows) -> ResponseSummary:
    def first(block: Block) -> Array:
        weight = block[WEIGHT]
        offset = weight @ block[OFFSET] if OFFSET in block.columns else [0.0]
        return np.array([weight.sum(), (weight * block[RESPONSE]).sum(), *offset])

    weight, total, *offset = rows.reduce(first)
    mean = total / weight
    squares, sums = rows.reduce(lambda block: _moments(block[RESPONSE] - mean, block[WEIGHT]))
    centred = squares - sums**2 / len(rows)
    return ResponseSummary(len(rows), weight, mean, squares, np.array(offset) / weight, centred)


def _moments(error: Array, weight: Array) -> Array:
    scaled = error if weight.strides == (0,) else np.sqrt(weight) * error
    return np.array([scaled @ scaled, scaled.sum()])


def _sums(family: Family, block: Block, eta: Array) -> Array:
    y, weight, mu = block[RESPONSE], block[WEIGHT], family.mean(eta)
    error = family.errors(y, mu)
    squares, total = _moments(error, weight)
    if family.is_linear:
        return np.array([squares, squares, squares, 0.0, squares, total, 0.0])
    deviance = family.deviance(y, mu, weight).sum()
    same = type(family).loss is Family.loss
    loss = deviance if same else family.loss(y, mu, weight).sum()
    pearson = (weight * error * error / family.variance(mu)).sum()
    skew = 0.0 if family.scale_known else (error * family.variance_slope(mu)).sum()
    return np.array([loss, deviance, pearson, skew, squares, total, family.at_edge(mu)])


def _goodness(sums: Array, rows: int) -> Goodness:
    loss, deviance, pearson, skew, squares, total, extreme = sums.tolist()
    return Goodness(loss, deviance, pearson, skew / rows, squares - total**2 / rows, int(extreme))


def final_pass(matrix: ModelMatrix, family: Family, beta: Array) -> tuple[Goodness, Array]:
    """The sums, and the linear predictors of every row, (K, n)."""
    spread = matrix.layout.spread_vector(beta)

    def task(batch: Batch) -> tuple[Array, Array]:
        eta = batch.eta(spread)
        return _sums(family, batch.block, eta), eta

    sums: Any = 0.0
    whole, start = np.empty((family.predictors, len(matrix.rows))), 0
    for part, eta in matrix.batches.map(task):
        whole[:, start : (start := start + eta.shape[1])] = eta
        sums = sums + part
    return _goodness(sums, len(matrix.rows)), whole


def goodness_of(block: Block, family: Family, eta: Array) -> Goodness:
    """The sums for rows whose linear predictors are at hand."""
    return _goodness(_sums(family, block, eta), len(block))


def goodness_at(rows: Rows, family: Family, eta_of: Callable[[Block], Array]) -> Goodness:
    """The sums for linear predictors that need no model matrix."""
    return _goodness(rows.reduce(lambda block: _sums(family, block, eta_of(block))), len(rows))


def log_likelihood(rows: Rows, family: Family, loss: float, scale: float, as_glm: bool) -> float:
    """The log-likelihood; NaN for a quasi family. `as_glm` counts weights as R's `glm` does."""
    if not family.has_likelihood:
        return np.nan
    if not scale > 0:
        return np.inf

    def constant(block: Block) -> float:
        trials = block[TRIALS] if TRIALS in block.columns else None
        if trials is None and not as_glm:
            return family.log_constant(block[RESPONSE], block[WEIGHT], scale)
        return family.reported_constant(block[RESPONSE], block[WEIGHT], trials, scale)

    return rows.reduce(constant) - loss / (2 * scale)
