"""From declared terms to a plan that the rows identify, and the first pass over them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batten.arrays import Array
from batten.data.rows import Rows
from batten.engine.fit_sums import (
    ResponseSummary,
    summarise_response,
)
from batten.engine.identify import SAMPLE_ROWS, aliased_columns, is_poorly_whitened, whitened
from batten.engine.likelihood import Working, least_squares_pass
from batten.engine.matrices import Arrow
from batten.engine.model_matrix import ModelMatrix
from batten.engine.plan import Plan
from batten.errors import BattenError
from batten.families import Family
from batten.fitting.irls import is_valid
from batten.fitting.posterior import Aliasing
from batten.limits import within_limit
from batten.terms.term import Term


@dataclass(frozen=True)
class Compiled:
    """The identified model matrix, and the first pass over it."""

    matrix: ModelMatrix
    first: Working
    response: ResponseSummary
    aliasing: Aliasing | None

    @cached_property
    def mean_squares(self) -> Arrow:
        return self.first.gram.scaled(1 / self.response.weight)


def column_centres(plan: Plan, gram: Arrow) -> Array:
    """Each working column's mean under the weights of `gram`; zero if there is no intercept."""
    means = np.zeros(plan.size)
    for term, slots in zip(plan.terms, plan.slots, strict=True):
        if term.is_intercept:
            sums = gram @ (np.arange(plan.size) == slots[0]).astype(float)
            where = plan.of_predictor(term.predictor)
            means[where] = sums[where] / sums[slots[0]]
    return means


def compile_terms(terms: Sequence[Term], family: Family, rows: Rows) -> Compiled:
    """Whiten the terms and drop what is aliased."""
    response = summarise_response(rows)
    aliasing = None
    plan = whitened(terms, family.predictors, rows)
    within_limit("coefficients held densely", plan.core_size)
    if not plan.size:
        raise BattenError("The formula has no terms to fit, not even an intercept.")
    if (free := int((~plan.penalised).sum())) > len(rows):
        raise BattenError(
            f"The model has {free:,} unpenalised coefficients but only {len(rows):,} rows, so they "
            "cannot all be estimated. Use fewer terms, or penalised ones such as s()."
        )
    exact = len(rows) <= SAMPLE_ROWS
    while True:
        matrix = ModelMatrix(plan, rows, reused=True)
        first = least_squares_pass(matrix, family, _flat(plan, family, response), response.mean)
        if not (np.isfinite(first.gram.core).all() and is_valid(first)):
            raise BattenError(
                f"The response or a predictor is out of range for the {family.link} link, or so "
                "large that its square overflows."
            )
        dropped, probe = aliased_columns(plan, first.gram.core / response.weight)
        if not exact and is_poorly_whitened(plan, first.gram.core):
            exact = True
            plan = whitened(plan.terms, family.predictors, rows, exact)
            continue
        if not dropped.any():
            return Compiled(matrix=matrix, first=first, response=response, aliasing=aliasing)
        if dropped.all():
            raise BattenError("Every column of the model is zero.")
        aliasing = aliasing or Aliasing(plan, probe)
        plan = whitened(plan.without(dropped), family.predictors, rows, exact)


def _flat(plan: Plan, family: Family, response: ResponseSummary) -> Array:
    """Coefficients that fit every row with about the mean."""
    level = family.flat_eta(response.mean, response.spread / response.weight) - response.offset
    beta = np.zeros(plan.size)
    for term, slots in zip(plan.terms, plan.slots, strict=True):
        if term.is_intercept:
            beta[slots] = level[term.predictor]
    return beta
