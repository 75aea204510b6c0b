"""What a fit may have to say of its data: aliasing, fractional counts and separation."""

from collections.abc import Sequence

import numpy as np

from batten.data.rows import Block
from batten.errors import Note, listing
from batten.frame.frame import RESPONSE, WEIGHT
from batten.frame.training import Training
from batten.inference.separation import separated_levels
from batten.terms.design import Design
from batten.terms.term import Term

_NOT_WHOLE = 1e-3  # a count further from a whole number is no rounding of one
_MOST_LISTED = 5


def aliasing_notes(design: Design) -> list[Note]:
    """Name what other terms already account for."""
    aliased = []
    for term in design.terms:
        if len(term.selection) < len(term.offered):
            lost = np.flatnonzero(~np.isin(term.offered, term.selection))
            whose = (
                s.label for s in term.smooths for i in term.offered[lost] if s.start <= i < s.stop
            )
            aliased += [f"part of {label}" for label in dict.fromkeys(whose)]
            aliased += [term.names[i] for i in lost if term.names]
    if not aliased:
        return []
    return [Note(f"Aliased with other terms, and so not estimated: {listing(aliased, 30)}.", False)]


def response_notes(training: Training) -> list[Note]:
    """Counts that are not whole."""
    family = training.family
    if not (remedy := family.fractional_alternative):
        return []

    def fractional(block: Block) -> int:
        counts = block[RESPONSE]
        if family.takes_trials:
            counts = np.where(counts == 1, 1, counts * block[WEIGHT])
        return int(np.count_nonzero(abs(counts - np.rint(counts)) > _NOT_WHOLE))

    if not training.rows.reduce(fractional):
        return []
    text = f"The {family.name} family is for whole counts, and some are not. Consider '{remedy}'."
    return [Note(text)]


def separation_notes(training: Training, terms: Sequence[Term], at_boundary: int) -> list[Note]:
    if not at_boundary:
        return []
    levels = list(separated_levels(terms, training.frame, training.family, training.rows))
    if levels:
        unlisted = len(levels) - _MOST_LISTED
        more = f" (and in {unlisted} more levels)" if unlisted > 0 else ""
        listed = "; ".join(levels[:_MOST_LISTED])
        text = (
            f"Separation: {listed}{more}. The estimate there is really infinite, so "
            "ignore its size and its test; other estimates are as without those rows."
        )
        return [Note(text)]
    text = (
        f"{at_boundary:,} rows have a fitted mean at the very edge of its range. If the predictors "
        "separate the outcomes completely, estimates and tests are not reliable."
    )
    return [Note(text)]


def fit_notes(training: Training, design: Design, at_boundary: int) -> list[Note]:
    """All that a likelihood fit may have to say."""
    return [
        *response_notes(training),
        *aliasing_notes(design),
        *separation_notes(training, design.terms, at_boundary),
    ]
