"""Parametric terms, with R's treatment contrasts and column order."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from batten.bases.basis import Basis
from batten.bases.bins import Bins
from batten.errors import BattenError
from batten.formula.syntax import Name, Node
from batten.frame.expressions import Expanded
from batten.frame.frame import Frame
from batten.frame.training import FrameBuilder
from batten.limits import within_limit
from batten.terms.term import Expansion, Indicator, Margin, Term, Values

INTERCEPT = "(Intercept)"


@dataclass(frozen=True)
class Ingredient:
    """One variable of a term. A spline or polynomial is kept apart from its argument."""

    label: str
    key: str
    basis: Basis | None = None


def request_ingredients(
    builder: FrameBuilder, terms: Sequence[tuple[Node, ...]]
) -> list[tuple[Ingredient, ...]]:
    """Ask the frame for each term's variables."""
    nodes = {str(node): node for term in terms for node in term}
    found = {text: _request(builder, node) for text, node in nodes.items()}
    return [tuple(found[str(node)] for node in term) for term in terms]


def _request(builder: FrameBuilder, node: Node) -> Ingredient:
    label = node.text if isinstance(node, Name) else str(node)
    expression = builder.freeze(node)
    if isinstance(expression, Expanded) and not isinstance(expression.basis, Bins):
        key = builder.add(expression.label, expression.argument, "number")
        return Ingredient(label, key, expression.basis)
    return Ingredient(label, builder.add(label, expression))


def parametric_terms(
    requested: Sequence[tuple[Ingredient, ...]], intercept: bool, frame: Frame
) -> list[Term]:
    """The intercept and these terms.

    A factor loses its first level where the term without it lies within an earlier term.
    With no intercept, the first factor keeps every level.
    """
    only = np.arange(1)
    terms = (
        [Term(label=INTERCEPT, margins=(), offered=only, selection=only, names=(INTERCEPT,))]
        if intercept
        else []
    )
    earlier: list[set[str]] = [set()]
    spans_constant = intercept
    for ingredients in requested:
        labels = {ingredient.label for ingredient in ingredients}
        contrasted = set()
        for label in (i.label for i in ingredients if frame.variables[i.key].domain.levels):
            if spans_constant and any(labels - {label} <= other for other in earlier):
                contrasted.add(label)
            spans_constant = True
        terms.append(_term(ingredients, contrasted, frame))
        earlier.append(labels)
    return terms


def _term(ingredients: Sequence[Ingredient], contrasted: set[str], frame: Frame) -> Term:
    if len(ingredients) == 1 and not frame.variables[ingredients[0].key].domain.levels:
        margin, columns = _margin(ingredients[0], frame)
        every = np.arange(margin.size)
        return Term(ingredients[0].label, (margin,), every, every, names=tuple(columns))
    backwards = ingredients[::-1]  # in R the first variable varies fastest
    margins, names = zip(*(_margin(i, frame) for i in backwards), strict=True)
    sizes = [margin.size for margin in margins]
    within_limit("coefficients held densely", math.prod(sizes))
    kept = [range(i.label in contrasted, size) for i, size in zip(backwards, sizes, strict=True)]
    combinations = list(itertools.product(*kept))
    offered = np.ravel_multi_index(tuple(np.array(combinations).T), sizes)
    column_names = (
        ":".join(reversed([choices[i] for choices, i in zip(names, combination, strict=True)]))
        for combination in combinations
    )
    label = ":".join(ingredient.label for ingredient in ingredients)
    return Term(
        label=label, margins=margins, offered=offered, selection=offered, names=tuple(column_names)
    )


def _margin(ingredient: Ingredient, frame: Frame) -> tuple[Margin, list[str]]:
    label = ingredient.label
    keys = (ingredient.key,)
    variable = frame.variables[ingredient.key]
    if levels := variable.domain.levels:
        require_two_levels(label, levels)
        return Indicator(keys, len(levels)), [f"{label}[{level}]" for level in levels]
    margin = Expansion(keys, ingredient.basis) if ingredient.basis else Values(keys, variable.width)
    numbered = [f"{label}[{i + 1}]" for i in range(margin.size)]
    return margin, numbered if margin.size > 1 else [label]


def require_two_levels(label: str, levels: tuple[str, ...]) -> None:
    if len(levels) < 2:
        raise BattenError(
            f"{label!r} has only one level ({levels[0]!r}) in the rows used, so it has no effect "
            f"to estimate. Remove it from the formula (after a '.', write '- {label}')."
        )
