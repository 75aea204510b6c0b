"""What the verbs share: reading a parametric formula, and the notes that go with a fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.rows import Block
from batten.engine.fit_sums import summarise_response
from batten.errors import BattenError, listing, warn
from batten.families import Family
from batten.fitting.convergence import DIRECT, Convergence
from batten.fitting.penalised import null_deviance
from batten.formula.functions import ROW_FUNCTIONS
from batten.formula.parser import parse, require_known_functions
from batten.formula.syntax import is_call, walk
from batten.frame.frame import RESPONSE, WEIGHT
from batten.frame.learning import LEARNT_FUNCTIONS
from batten.frame.training import FrameBuilder, Training
from batten.inference.new_data import Prepared, split_offset
from batten.inference.sample import Sample
from batten.inference.separation import separated_levels
from batten.terms.design import Design
from batten.terms.parametric import Ingredient, parametric_terms, request_ingredients
from batten.terms.smooths.margins import Note
from batten.terms.smooths.spec import SMOOTH_FUNCTIONS
from batten.terms.term import Term


def require_no_smooths(formula: str) -> None:
    for node in walk(parse(formula).predictors):
        if is_call(node, *SMOOTH_FUNCTIONS, "lo"):
            raise BattenError(f"{node} is a smooth, which needs gam(). Here, use ns() or bs().")


def require_something_varies(training: Training, terms: Sequence[Sequence[Ingredient]]) -> None:
    """Refuse a constant as the only predictor. Beside other terms it is merely aliased."""
    keys = [ingredient.key for term in terms for ingredient in term]
    if len(keys) == 1 and keys[0] in training.numbers:
        training.varying(keys[0])


def parametric_training(
    formula: str,
    data: Any,
    family: Family,
    weights: Any,
    missing: str,
    needs_response: bool = True,
    streams: bool = False,
) -> tuple[Training, list[Term]]:
    """The training rows and the terms of a formula that has no smooths."""
    require_no_smooths(formula)
    builder = FrameBuilder([formula], data, weights, streams=streams, family=family)
    (written,) = builder.terms
    ingredients = request_ingredients(builder, written.terms)
    training = builder.finish(family, missing, needs_response)
    if written.intercept and needs_response:
        require_something_varies(training, ingredients)
    return training, parametric_terms(ingredients, written.intercept, training.frame)


def common_fields(
    verb: str,
    training: Training,
    eta: Array,
    notes: Sequence[Note],
    convergence: Convergence = DIRECT,
) -> dict[str, Any]:
    """The fields of every `Model`. Loud notes are given as warnings now."""
    notes = list(dict.fromkeys(notes))
    if not convergence.converged:
        reason = convergence.reason
        notes.append(Note(f"The fit did not converge ({reason}), so its results are not reliable."))
    for note in notes:
        if note.loud:
            warn(note.text)
    if training.dropped:
        notes.append(Note(f"{training.dropped:,} rows with missing values were dropped."))
    weightless = not training.rows.streamed and len(training.rows) + training.dropped < len(
        training.table
    )
    return {
        "verb": verb,
        "formula": training.formula,
        "frame": training.frame,
        "family": training.family,
        "kind": training.table.kind,
        "notes": tuple(note.text for note in notes),
        "convergence": convergence,
        "sample": Sample(training.table, training.rows, training.rows.block, eta, weightless),
    }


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
        return int(np.count_nonzero(abs(counts - np.rint(counts)) > 1e-3))

    if not training.rows.reduce(fractional):
        return []
    return [
        Note(
            f"The {family.name} family is for whole counts, and some are not. Consider '{remedy}'."
        )
    ]


def separation_notes(training: Training, terms: Sequence[Term], at_boundary: int) -> list[Note]:
    if not at_boundary:
        return []
    levels = list(separated_levels(terms, training.frame, training.family, training.rows))
    if levels:
        more = f" (and in {len(levels) - 5} more levels)" if len(levels) > 5 else ""
        text = (
            f"Separation: {'; '.join(levels[:5])}{more}. The estimate there is really infinite, so "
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


def used_rows(training: Training) -> Prepared:
    return split_offset(training.rows.block, len(training.table))


def flat_eta(training: Training) -> Array:
    """The linear predictors of the mean response, less the mean offset."""
    response = summarise_response(training.rows)
    return (
        training.family.flat_eta(response.mean, response.spread / response.weight) - response.offset
    )


def deviances(training: Training, eta: Array, null: float | None = None) -> dict[str, Any]:
    """The statistics that every fit has. `null` is by default the deviance of the best constant."""
    family, rows = training.family, training.rows
    deviance = float(
        family.deviance(rows.block[RESPONSE], family.mean(eta), rows.block[WEIGHT]).sum()
    )
    if null is None:
        null = null_deviance(family, rows, summarise_response(rows), True)
    explained = 1 - deviance / float(null) if null else np.nan
    values = {
        "nobs": len(rows),
        "deviance": deviance,
        "null_deviance": float(null),
        "deviance_explained": explained,
    }
    return values | ({"r_squared": explained} if family.is_linear else {})


def require_plain_functions(formula: str) -> None:
    require_known_functions(formula, [*LEARNT_FUNCTIONS, *ROW_FUNCTIONS])
