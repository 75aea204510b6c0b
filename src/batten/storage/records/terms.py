"""Records of terms, and of the index and whitening of their coefficients."""

import math

import numpy as np

from batten.engine.plan import Plan, Whitening
from batten.storage.records.frames import VARIABLE_KEY, require_numeric, variable_of
from batten.storage.schema import Key, Record, Scope, Tagged
from batten.storage.tree import require
from batten.storage.types import (
    COUNT,
    NOT_NEGATIVE,
    SIZE,
    TEXT,
    TEXTS,
    Finite,
    Floats,
    Integers,
    Many,
    Maybe,
    among,
    require_within,
)
from batten.terms.penalty import Penalty
from batten.terms.term import Expansion, Indicator, Joined, Smooth, Term, Values


def _check_design(plan: Plan, scope: Scope) -> None:
    placed = sorted(plan.core + plan.grouped)
    require(placed == list(range(len(plan.terms))), "each term needs one linear predictor")
    for predictor, whitening in enumerate(plan.whitening):
        terms = [plan.terms[i] for i in whitening.terms]
        columns = sum(len(term.selection) for term in terms)
        suits = columns == len(whitening.matrix) and all(t.predictor == predictor for t in terms)
        require(suits, "a whitening does not suit its terms")
    for term in (plan.terms[i] for i in plan.grouped):
        by_level = term.group and isinstance(term.margins[0], Indicator)
        by_level = by_level and term.margins[0].keys == (term.group,)
        require(by_level and len(term.selection) == term.size, "a blocked term has no blocks")


def _check_term(term: Term, scope: Scope) -> None:
    if term.transform is not None:
        product = math.prod(margin.size for margin in term.margins)
        require(product % len(term.transform) == 0, "the transform does not suit the margins")
    for columns in (term.offered, term.selection):
        require_within(columns, 0, term.size, "a column")
        require((np.diff(columns) > 0).all(), "the columns must rise")
    for penalty in term.penalties:
        require(len(penalty.diagonal) == term.size, "a penalty has another size")
        require(penalty.diagonal.any(), "a penalty is zero")
        require(penalty.axes is None or not term.group, "a term by group has a dense penalty")
    if term.joined:
        width = term.joined.size
        is_square = width == 1 or getattr(term.transform, "shape", ()) == (width, width)
        require(term.group and is_square and len(term.penalties) == width, "a bar is misplaced")
    if not term.smooths:
        require(len(term.names) == len(term.offered), "each column needs a name")
        return
    require(all(smooth.stop <= term.size for smooth in term.smooths), "a column is out of range")
    shared = np.concatenate([np.arange(smooth.start, smooth.stop) for smooth in term.smooths])
    require(np.array_equal(shared, term.offered), "the smooths do not share out the columns")
    for smooth in term.smooths:
        used = {
            *smooth.keys,
            smooth.group,
            smooth.by,
            *(term.joined.keys if term.joined else ()),
        } - {None}
        require(used == set(term.keys), "a smooth and its term differ in their variables")


def _check_smooth(smooth: Smooth, scope: Scope) -> None:
    require(smooth.start <= smooth.stop, "the columns must rise")
    require((smooth.group is not None) == (smooth.kind in ("re", "fs")), "the group is misplaced")
    require_numeric(smooth.keys, scope)
    levels = variable_of(smooth.by, scope).domain.levels if smooth.by else None
    known = smooth.level in (range(len(levels)) if levels else (None,))
    require(known, "the level does not suit the variable `by`")


def _check_indicator(margin: Indicator, scope: Scope) -> None:
    levels = variable_of(margin.keys[0], scope).domain.levels
    require(len(levels or ()) == margin.size, "the size is not the number of levels")


def _check_values(margin: Values, scope: Scope) -> None:
    require_numeric(margin.keys, scope)
    require(variable_of(margin.keys[0], scope).width == margin.size, "the size is not the width")


def _check_joined(margin: Joined, scope: Scope) -> None:
    are_plain = all(len(t.selection) == len(t.names) and not t.smooths for t in margin.terms)
    require(are_plain and margin.size > 0, "only whole parametric terms can be joined")


RECORDS = (
    Record(
        "design",
        Plan,
        terms=Many(Tagged("term")),
        whitening=Many(Tagged("whitening")),
        blocked=Key(Many(COUNT), "given_grouped"),
        derive=lambda plan: {"given_grouped": plan.grouped},
        check=_check_design,
    ),
    Record("whitening", Whitening, terms=Many(COUNT), matrix=Floats("p", "p"), floors=Floats("p")),
    Record(
        "term",
        Term,
        label=TEXT,
        margins=Many(Tagged("indicator", "values", "expansion", "joined")),
        transform=Maybe(Finite(None, None)),
        offered=Integers(None),
        selection=Integers(None),
        names=TEXTS,
        penalties=Many(Tagged("penalty")),
        smooths=Many(Tagged("smooth")),
        predictor=COUNT,
        check=_check_term,
    ),
    Record(
        "penalty",
        Penalty,
        label=TEXT,
        values=Finite("rank"),
        axes=Maybe(Finite("rank", None)),
        sp=NOT_NEGATIVE,
        check=lambda penalty, scope: require((penalty.values >= 0).all(), "a penalty is negative"),
    ),
    Record(
        "smooth",
        Smooth,
        label=TEXT,
        kind=among(("s", "te", "ti", "re", "fs")),
        basis=TEXT,
        keys=Many(VARIABLE_KEY),
        start=COUNT,
        stop=COUNT,
        knots=Many(Floats()),
        group=Maybe(VARIABLE_KEY),
        by=Maybe(VARIABLE_KEY),
        level=Maybe(COUNT),
        shape=TEXTS,
        term=Maybe(TEXT),
        check=_check_smooth,
    ),
    Record("indicator", Indicator, keys=Many(VARIABLE_KEY, 1), size=SIZE, check=_check_indicator),
    Record("values", Values, keys=Many(VARIABLE_KEY, 1), size=SIZE, check=_check_values),
    Record("joined", Joined, terms=Many(Tagged("term")), check=_check_joined),
    Record(
        "expansion",
        Expansion,
        keys=Many(VARIABLE_KEY),
        basis=Tagged(
            "spline", "thin_plate", "tabulated", "polynomial", "coordinates", "custom_basis"
        ),
        check=lambda margin, scope: require_numeric(margin.keys, scope),
    ),
)
