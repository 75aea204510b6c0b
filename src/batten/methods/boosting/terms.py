"""mboost's learners: from their calls to their terms and penalties."""

from dataclasses import dataclass, replace

import numpy as np

from batten.arrays import Array
from batten.bases.pspline import differenced_spline, even_knots
from batten.errors import BattenError, concerning
from batten.formula.syntax import Call, Node, is_call
from batten.formula.terms import special_call, term_label
from batten.frame.learning import Arguments
from batten.frame.training import FrameBuilder, Training
from batten.limits import number_between, whole_number, within_limit
from batten.terms.parametric import Ingredient, parametric_terms, request_ingredients
from batten.terms.term import Expansion, Smooth, Term, plain_term

LEARNERS = ("bbs", "bols")
_BBS = ["x", "...", "knots", "degree", "differences", "df"]
_BOLS = ["x", "...", "intercept"]


@dataclass(frozen=True, kw_only=True)
class LearnerRequest:
    """A term's learner: of `ingredients`, a P-spline if `given` has its options, else linear."""

    label: str
    ingredients: tuple[Ingredient, ...]
    given: Arguments | None = None
    intercept: bool = True
    bare: bool = False  # written without bbs() or bols()


@dataclass(frozen=True)
class LearnerTerm:
    """A term, and for a P-spline its penalty's `root` and its `df`."""

    term: Term
    root: Array | None = None
    df: float = np.inf


def request_learner(builder: FrameBuilder, term: tuple[Node, ...]) -> LearnerRequest:
    call = special_call(term, LEARNERS)
    if call is None:
        (ingredients,) = request_ingredients(builder, [term])
        is_single = len(term) == 1 and ingredients[0].basis is None
        defaults = Arguments(builder.learner, Call("bbs", (), ()), _BBS) if is_single else None
        label = ":".join(ingredient.label for ingredient in ingredients)
        return LearnerRequest(label=label, ingredients=ingredients, given=defaults, bare=True)
    label = term_label(term)
    with concerning(call):
        given = Arguments(builder.learner, call, _BBS if is_call(call, "bbs") else _BOLS)
        if given.rest:
            raise BattenError("a learner takes one variable, and then named options.")
        if is_call(call, "bbs"):
            x = Ingredient(label, builder.add_node(given.node("x"), "number"))
            return LearnerRequest(label=label, ingredients=(x,), given=given)
        (ingredients,) = request_ingredients(builder, [(given.node("x"),)])
        intercept = given.flag("intercept", True)
        return LearnerRequest(label=label, ingredients=ingredients, intercept=intercept)


def learner_term(request: LearnerRequest, training: Training) -> LearnerTerm:
    """A bare factor, or a bare number with two values, is linear. The defaults are mboost's."""
    key = request.ingredients[0].key
    given = request.given
    if given and request.bare:
        x = training.numbers.get(key)
        given = given if x and not np.isin(training.rows.block[key], x.range).all() else None
    if given is None:
        term = parametric_terms([request.ingredients], True, training.frame)[1]
        return LearnerTerm(replace(term, label=request.label))
    x = training.varying(key)
    cells = whole_number("knots", given.number("knots", 20)) + 1
    degree = whole_number("degree", given.number("degree", 3), 1)
    order = whole_number("differences", given.number("differences", 2))
    within_limit("basis functions in a term", cells + degree)
    within_limit("degrees of a polynomial or spline", max(degree, order))
    df = number_between("df", given.number("df", 4), order, cells + degree + 1e-9)
    spline, root = differenced_spline(even_knots(*x.range, cells, degree), degree, order)
    smooth = Smooth(
        label=request.label,
        kind="s",
        basis="ps",
        keys=(key,),
        start=0,
        stop=cells + degree,
        knots=(spline.knots,),
    )
    term = replace(plain_term([Expansion((key,), spline)], request.label), smooths=(smooth,))
    return LearnerTerm(term, root, df)
