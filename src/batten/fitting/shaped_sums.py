"""A shape for the sum of all the terms that use a variable x.

Each other margin of those terms is a set of functions that are never negative and sum to one: a
factor's indicators, or a spline's B-splines. So the sum is a weighted mean of curves in x, one for
each choice of those functions, and it has a shape if they all do. Each curve is a cubic spline,
whose slope keeps a sign if its control points do. This holds within the other variables' range.
"""

import math
from collections.abc import Sequence

import numpy as np

from batten.arrays import Array
from batten.bases.shaped import signs
from batten.bases.spline import Spline
from batten.engine.plan import Plan
from batten.errors import BattenError
from batten.frame.frame import Frame
from batten.terms.term import Expansion, Indicator, Margin, Term, row_product

_MOST_INEQUALITIES = 200_000


def require_shapes_can_hold(terms: Sequence[Term], frame: Frame) -> None:
    """Refuse a term that could undo a shape in a way that no inequality here can prevent."""
    for smooth in (s for term in terms for s in term.smooths[:1] if s.shape):
        (key,) = smooth.keys
        columns = set(frame.needs([key]))
        by = frame.variables[smooth.by] if smooth.by else None
        if by and (by.domain.low < 0 or columns & set(frame.needs([smooth.by or ""]))):
            raise BattenError(
                f"by = {by.label} could reverse the shape of {smooth.label}. With a shape, by must "
                "be another column that is never negative."
            )
        users = [term for term in terms if columns <= set(frame.needs(term.keys))]
        for term in users if len(users) > 1 else ():
            others = [other for other in term.keys if other != key]
            if columns & set(frame.needs(others)) or not _is_sum_of_curves(term, key):
                raise BattenError(
                    f"{term.label} could undo the shape of {smooth.label}. Beside a shape, "
                    f"{frame.variables[key].label} can be only in te(), ti() and smooths by a "
                    "factor, on cubic bases of one variable, or a line that a factor changes."
                )


def _is_sum_of_curves(term: Term, key: str) -> bool:
    def suits(margin: Margin) -> bool:
        if isinstance(margin, Expansion):
            basis = margin.basis
            if not isinstance(basis, Spline):
                return False
            return margin.keys != (key,) or (basis.degree == 3 and basis.beyond == "line")
        return isinstance(margin, Indicator) or (margin.keys == (key,) and margin.size == 1)

    return not term.group and all(map(suits, term.margins))


def sum_inequalities(plan: Plan, key: str, shape: tuple[str, ...]) -> tuple[Array, Array]:
    """Working positions, and rows A for which A @ those coefficients >= 0 gives the shape."""
    users = [i for i, term in enumerate(plan.terms) if key in term.keys]
    margins = [margin for i in users for margin in plan.terms[i].margins]
    knots = [m.spline.pieces.breaks for m in margins if isinstance(m, Expansion) and key in m.keys]
    breaks = np.unique(np.concatenate(knots))

    def axis(margin: Margin) -> object:
        """Margins of one factor choose their level together; so do those of x their place."""
        return margin.keys if key in margin.keys or isinstance(margin, Indicator) else id(margin)

    choices = {id(m): _controls(m, breaks, shape) if key in m.keys else _parts(m) for m in margins}
    sizes = {axis(margin): len(choices[id(margin)]) for margin in margins}
    if (count := math.prod(sizes.values())) > _MOST_INEQUALITIES:
        raise BattenError(
            f"Holding the shape in {key!r} would take {count:,} inequalities, since so many terms "
            "use it. Use fewer of them, or a smaller k."
        )
    picks = dict(zip(sizes, np.unravel_index(np.arange(count), list(sizes.values())), strict=True))
    whitened = plan.whitened
    where = plan.positions([*whitened, *(i for i in users if i not in whitened)])
    rows = np.zeros((count, len(where)))
    order = np.zeros(plan.size, dtype=np.intp)
    order[where] = np.arange(len(where))
    for i in users:
        factors = [choices[id(m)][picks[axis(m)]] for m in plan.terms[i].margins]
        rows[:, order[plan.slots[i]]] = plan.terms[i].finished(row_product(factors, count))
    leading = len(plan.whitening[0].matrix)
    rows[:, :leading] = rows[:, :leading] @ plan.whitening[0].matrix
    return where, rows


def _parts(margin: Margin) -> Array:
    """The margin's columns as combinations of functions that are never negative and sum to one."""
    return margin.spline.matrix if isinstance(margin, Expansion) else np.eye(margin.size)


def _controls(margin: Margin, breaks: Array, shape: tuple[str, ...]) -> Array:
    """The signed control points of each column's slope and curvature, on these breaks."""
    gaps = np.diff(breaks)
    inside = np.concatenate([breaks[:-1] + 1e-9 * gaps, breaks[1:] - 1e-9 * gaps])
    if isinstance(margin, Expansion):
        slopes = margin.basis(breaks, 1)
        bends = margin.basis(inside, 2)
    else:
        slopes = np.ones((len(breaks), 1))
        bends = np.zeros((len(inside), 1))
    middles = slopes[:-1] + gaps[:, None] * bends[: len(gaps)] / 2
    slope, bend = signs(shape)
    controls = [slope * np.vstack([slopes, middles])] if slope else []
    return np.vstack([*controls, *([bend * bends] if bend else [])])
