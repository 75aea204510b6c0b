"""Separation: outcomes that the predictors tell apart so well that no estimate is finite."""

from collections.abc import Sequence

import numpy as np

from batten.arrays import Array
from batten.data.rows import Block, Rows
from batten.families import Family
from batten.frame.frame import RESPONSE, Frame
from batten.terms.term import Indicator, Term

_EDGE = 1e-4  # a probability this near to 0 or 1 is a claim of certainty
_MOST_UNFOUNDED = 0.03  # share of the rows


def separated_levels(
    terms: Sequence[Term], frame: Frame, family: Family, rows: Rows
) -> dict[str, int]:
    """A phrase, and the rows, for each cell of a factor term whose estimate is infinite."""
    found = {}
    for term in terms:
        of_factors = all(isinstance(margin, Indicator) for margin in term.margins)
        if term.smooths or term.is_intercept or not of_factors:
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
