"""What the verbs share: reading a parametric formula, and the parts of every fit."""

from collections.abc import Sequence
from typing import Any

from batten.arrays import Array
from batten.engine.fit_sums import summarise_response
from batten.errors import BattenError, Note, warn
from batten.families import Family
from batten.fitting.convergence import Convergence
from batten.fitting.penalised import null_deviance
from batten.formula.parser import parse
from batten.formula.syntax import Sum, children, is_call, walk
from batten.formula.terms import refuse_bar
from batten.frame.frame import RESPONSE, WEIGHT
from batten.frame.training import FrameBuilder, Training
from batten.inference.fitted import Sample
from batten.model.method import METHODS
from batten.tables import Data, Weights
from batten.terms.parametric import Ingredient, parametric_terms, request_ingredients
from batten.terms.term import Term


def require_no_smooths(formula: str) -> None:
    """The error names the verb with the most kinds of smooth, among those that take this one."""
    smooths = {name for method in METHODS.values() for name in method.smooths}
    predictors = parse(formula).predictors
    for node in children(predictors) if isinstance(predictors, Sum) else [predictors]:
        refuse_bar(node)
    for node in walk(predictors):
        if is_call(node, *smooths):
            verbs = [verb for verb, method in METHODS.items() if is_call(node, *method.smooths)]
            verb = max(verbs, key=lambda name: len(METHODS[name].smooths))
            raise BattenError(f"{node} is a smooth, which needs {verb}(). Here, use ns() or bs().")


def require_something_varies(training: Training, terms: Sequence[Sequence[Ingredient]]) -> None:
    """Refuse a constant as the only predictor. Beside other terms it is merely aliased."""
    keys = [ingredient.key for term in terms for ingredient in term]
    if len(keys) == 1 and keys[0] in training.numbers:
        training.varying(keys[0])


def parametric_training(
    formula: str,
    data: Data,
    family: Family,
    weights: Weights,
    missing: str,
    needs_response: bool = True,
    streams: bool = False,
    wide: bool = False,
) -> tuple[Training, list[Term]]:
    """The training rows and the terms of a formula that has no smooths."""
    require_no_smooths(formula)
    builder = FrameBuilder([formula], data, weights, streams=streams, family=family, wide=wide)
    (written,) = builder.terms
    ingredients = request_ingredients(builder, written.terms)
    training = builder.finish(family, missing, needs_response)
    if written.intercept and needs_response:
        require_something_varies(training, ingredients)
    return training, parametric_terms(ingredients, written.intercept, training.frame)


def common_fields(
    verb: str, training: Training, eta: Array, notes: Sequence[Note], convergence: Convergence
) -> dict[str, Any]:
    """The fields of every `Fit`. Loud notes are given as warnings now."""
    notes = list(dict.fromkeys(notes))
    if not convergence.converged:
        reason = convergence.reason
        notes.append(Note(f"The fit did not converge ({reason}), so its results are not reliable."))
    for note in notes:
        if note.loud:
            warn(note.text)
    if training.dropped:
        notes.append(Note(f"{training.dropped:,} rows with missing values were dropped."))
    rows = training.rows
    weightless = not rows.streamed and len(rows) + training.dropped < len(training.table)
    sample = Sample(
        table=training.table, rows=rows, block=rows.block, eta=eta, has_weightless_rows=weightless
    )
    return {
        "verb": verb,
        "formula": training.formula,
        "frame": training.frame,
        "family": training.family,
        "library": training.table.kind,
        "notes": tuple(note.text for note in notes),
        "convergence": convergence,
        "sample": sample,
    }


def deviance_at(training: Training, eta: Array) -> float:
    family = training.family
    block = training.rows.block
    return float(family.deviance(block[RESPONSE], family.mean(eta), block[WEIGHT]).sum())


def constant_deviance(training: Training) -> float:
    """The deviance of the best constant."""
    rows = training.rows
    return float(null_deviance(training.family, rows, summarise_response(rows), True))
