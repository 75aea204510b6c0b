"""Finding the levels whose responses are all at a boundary, such as all zero."""

from collections.abc import Sequence

import numpy as np

from batten.arrays import Array
from batten.data.rows import Block, Rows
from batten.design.frame import RESPONSE, Frame
from batten.design.term import Indicator, Term
from batten.families import Family


def separated_levels(terms: Sequence[Term], frame: Frame, family: Family, rows: Rows) -> list[str]:
    """A phrase for each cell of a parametric factor term whose estimate is infinite."""
    found = []
    for term in terms:
        if (
            term.smooths
            or not term.margins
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
                found.append(f"the response is always {edge:g} where {' and '.join(named[::-1])}")
    return found
