"""Separation: outcomes that the predictors tell apart so well that no estimate is finite."""

from collections.abc import Sequence

import numpy as np

from batten.arrays import Array
from batten.data.rows import Block, Rows
from batten.engine.model_matrix import Batch
from batten.families import Family
from batten.fitting.penalised import Compiled, PenalisedFit
from batten.frame.frame import RESPONSE, Frame
from batten.terms.term import Indicator, Term

PRIOR_SD = 2.5  # of the effect of one standard deviation, in log odds (Gelman et al. 2008)
_EDGE = 1e-4  # a probability this near to 0 or 1 is a claim of certainty
_MOST_UNFOUNDED = 0.03  # share of the rows


def separated_levels(
    terms: Sequence[Term], frame: Frame, family: Family, rows: Rows
) -> dict[str, int]:
    """A phrase, and the rows, for each cell of a factor term whose estimate is infinite."""
    found = {}
    for term in terms:
        if (
            term.smooths
            or term.is_intercept
            or not all(isinstance(m, Indicator) for m in term.margins)
        ):
            continue
        shape = [margin.size for margin in term.margins]

        def tally(block: Block, term: Term = term, shape: list[int] = shape) -> Array:
            cells = np.ravel_multi_index([block[key].codes for key in term.keys], shape)
            masks = [None, *(block[RESPONSE] == edge for edge in family.boundaries)]
            return np.array([np.bincount(cells, mask, term.size) for mask in masks])

        total, *at_edges = rows.reduce(tally)
        variables = [frame.variables[key] for key in term.keys]
        for edge, count in zip(family.boundaries, at_edges, strict=True):
            for cell in np.flatnonzero((count == total) & (total > 0)):
                where = zip(variables, np.unravel_index(cell, shape), strict=True)
                named = [f"{v.label} is {(v.domain.levels or ())[i]!r}" for v, i in where]
                phrase = f"the response is always {edge:g} where {' and '.join(named[::-1])}"
                found[phrase] = int(total[cell])
    return found


def unfounded(family: Family, eta: Array, variance: Array) -> int:
    """The rows with a probability at the edge, and yet a band that reaches past even odds."""
    unsure = (eta**2 < 4 * variance).any(axis=0)
    return family.at_edge(family.mean(eta[:, unsure]), _EDGE)


def is_separated(
    unfounded_rows: int, terms: Sequence[Term], frame: Frame, family: Family, rows: Rows
) -> bool:
    """Whether many rows are fitted as certain without cause.

    Rows in a separated level do not count, since they leave the other estimates alone.
    """
    in_levels = sum(separated_levels(terms, frame, family, rows).values())
    return unfounded_rows - in_levels > _MOST_UNFOUNDED * (len(rows) - in_levels)


def holding_ridge(fit: PenalisedFit, compiled: Compiled, frame: Frame) -> Array | None:
    """A weak prior on the unpenalised slopes, if the fit `is_separated`."""
    family = fit.family
    design = fit.design
    matrix = compiled.matrix
    if not (family.takes_levels and fit.sums.at_boundary):
        return None
    scale = 1.0 if family.scale_known else fit.response.weight / fit.response.rows
    beta = matrix.layout.scatter_vector(fit.beta)
    inverse = matrix.layout.scatter_matrix(fit.inverse.arrow())

    def count(batch: Batch) -> int:
        return unfounded(family, batch.eta(beta), scale * batch.x.quadratic(inverse).diagonal().T)

    if not is_separated(matrix.batches.reduce(count), design.terms, frame, family, matrix.rows):
        return None
    slopes = ~design.penalised
    slopes[design.positions([i for i, term in enumerate(design.terms) if term.is_intercept])] = (
        False
    )
    return scale * slopes * compiled.mean_squares.diagonal() / PRIOR_SD**2 if slopes.any() else None
