"""The last pass of a fit: each row's linear predictor, and the sums that measure the fit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from batten.arrays import Array, are_unit
from batten.data.rows import Block, Rows
from batten.engine.model_matrix import ModelMatrix
from batten.families import Family
from batten.families.family import plain_constant
from batten.frame.frame import OFFSET, RESPONSE, TRIALS, WEIGHT, unit_weights


@dataclass(frozen=True)
class ResponseSummary:
    """The response before any model. `spread` is sum(w (y - mean)^2)."""

    rows: int
    weight: float
    mean: float
    spread: float
    offset: Array
    centred_spread: float  # of sqrt(w) (y - mean) about its own mean, as mgcv's R-squared has it
    unweighted: bool


@dataclass(frozen=True)
class FitSums:
    """`skew` is Fletcher's (2012) mean of (y - mu) V'(mu) / V(mu)."""

    loss: float
    deviance: float
    pearson: float
    skew: float
    centred_error: float  # the counterpart of `centred_spread` for y - mu
    at_boundary: int


def summarise_response(rows: Rows) -> ResponseSummary:
    guess = float(np.median(rows.sample(200)[RESPONSE]))  # sums about this do not cancel

    def sums(block: Block) -> Array:
        weight = block[WEIGHT]
        error = block[RESPONSE] - guess
        offset = weight @ block[OFFSET] if OFFSET in block.columns else [0.0]
        if are_unit(weight):
            return np.array(
                [len(block), len(block), error.sum(), *_moments(error, weight), *offset]
            )
        return np.array(
            [weight.sum(), np.sqrt(weight).sum(), weight @ error, *_moments(error, weight), *offset]
        )

    weight, roots, total, squares, rooted, *offset = rows.reduce(sums)
    shift = total / weight
    spread = max(squares - shift * total, 0.0)
    centred = spread - (rooted - shift * roots) ** 2 / len(rows)
    return ResponseSummary(
        rows=len(rows),
        weight=weight,
        mean=guess + shift,
        spread=spread,
        offset=np.array(offset) / weight,
        centred_spread=centred,
        unweighted=weight == roots == len(rows),
    )


def _moments(error: Array, weight: Array) -> Array:
    scaled = error if are_unit(weight) else np.sqrt(weight) * error
    return np.array([scaled @ scaled, scaled.sum()])


def _sums(family: Family, block: Block, eta: Array) -> Array:
    y = block[RESPONSE]
    weight = block[WEIGHT]
    mu = family.mean(eta)
    error = family.errors(y, mu)
    squares, total = _moments(error, weight)
    if family.is_linear:
        return np.array([squares, squares, squares, 0.0, squares, total, 0.0])
    deviance = family.deviance(y, mu, weight).sum()
    same = type(family).loss is Family.loss
    loss = deviance if same else family.loss(y, mu, weight).sum()
    pearson = np.nan
    if family.has_variance_function:
        pearson = (weight * error * error / family.variance(mu)).sum()
    skew = 0.0 if family.scale_known else (error * family.variance_slope(mu)).sum()
    return np.array([loss, deviance, pearson, skew, squares, total, family.at_edge(mu)])


def _fit_sums(sums: Array, rows: int) -> FitSums:
    loss, deviance, pearson, skew, squares, total, extreme = sums.tolist()
    return FitSums(
        loss=loss,
        deviance=deviance,
        pearson=pearson,
        skew=skew / rows,
        centred_error=squares - total**2 / rows,
        at_boundary=int(extreme),
    )


def final_pass(matrix: ModelMatrix, family: Family, beta: Array) -> tuple[FitSums, Array]:
    """The sums, and the linear predictors of every row, (K, n); if streamed, of a sample."""
    (sums,) = matrix.sums_at(beta, lambda block, eta: (_sums(family, block, eta),))
    rows = matrix.rows
    held = ModelMatrix(matrix.plan, Rows(rows.block)) if rows.streamed else matrix
    return _fit_sums(sums, len(rows)), held.kept_eta(beta)


def fit_sums_of(block: Block, family: Family, eta: Array) -> FitSums:
    """The sums for rows whose linear predictors are at hand."""
    return _fit_sums(_sums(family, block, eta), len(block))


def fit_sums_at(rows: Rows, family: Family, eta_of: Callable[[Block], Array]) -> FitSums:
    """The sums for linear predictors that need no model matrix."""
    return _fit_sums(rows.reduce(lambda block: _sums(family, block, eta_of(block))), len(rows))


def log_constant(rows: Rows, family: Family, response: ResponseSummary, scale: float) -> float:
    """The family's log constant over all rows. For unweighted Gaussian data it needs no pass."""
    if family.is_normal and response.unweighted:
        return plain_constant(unit_weights(len(rows)), scale)
    return rows.reduce(lambda block: family.log_constant(block[RESPONSE], block[WEIGHT], scale))


def log_likelihood(
    rows: Rows,
    family: Family,
    loss: float,
    scale: float,
    as_glm: bool,
    response: ResponseSummary | None = None,
) -> float:
    """The log-likelihood; NaN for a quasi family. `as_glm` counts weights as R's `glm` does."""
    if not family.has_likelihood:
        return np.nan
    if not scale > 0:
        return np.inf
    if response and family.is_normal:
        return log_constant(rows, family, response, scale) - loss / (2 * scale)

    def constant(block: Block) -> float:
        trials = block[TRIALS] if TRIALS in block.columns else None
        if trials is None and not as_glm:
            return family.log_constant(block[RESPONSE], block[WEIGHT], scale)
        return family.reported_constant(block[RESPONSE], block[WEIGHT], trials, scale)

    return rows.reduce(constant) - loss / (2 * scale)
