"""lme4's terms, such as `(1 + x | g)`: for each level, coefficients with a common covariance."""

from dataclasses import dataclass

import numpy as np

from batten.errors import BattenError
from batten.formula.syntax import Call, Formula, Literal, Name
from batten.formula.terms import bar_parts, crossed_variables, expand
from batten.frame.training import FrameBuilder
from batten.limits import within_limit
from batten.terms.parametric import Ingredient, parametric_terms, request_ingredients
from batten.terms.penalty import Penalty
from batten.terms.smooths.grouped import for_each_level
from batten.terms.smooths.margins import BuiltMargin
from batten.terms.smooths.spec import Columns, Construction, SmoothData, SmoothSpec
from batten.terms.term import Joined

_ALIASED = 1e-9  # the share of a column that earlier ones leave, below which it adds nothing


@dataclass(frozen=True)
class Bar(Construction):
    """What stands left of the bar. Its columns are whitened, and each then has its own variance.

    The fit turns them onto the principal axes of their covariance (`engine.covariances`).
    """

    intercept: bool
    ingredients: list[tuple[Ingredient, ...]]
    kind = "re"

    def columns(
        self, spec: SmoothSpec, margins: list[BuiltMargin], data: SmoothData, centred: bool
    ) -> Columns:
        training = data.training
        joined = Joined(tuple(parametric_terms(self.ingredients, self.intercept, training.frame)))
        within_limit("correlated coefficients for a level", joined.size)
        one = Columns((joined,), [Penalty(ridge) for ridge in np.eye(joined.size)])
        columns = for_each_level(one, spec, data)
        count = columns.margins[0].size * joined.size
        if training.family.is_normal and count >= len(training.rows):
            raise BattenError(
                f"its {count:,} random effects cannot be told from the residuals of "
                f"{len(training.rows):,} rows. Each group needs more rows than coefficients."
            )
        if joined.size == 1:
            return columns
        triangle = training.rows.triangle(joined) / np.sqrt(len(training.rows))
        left = abs(triangle.diagonal()) / np.linalg.norm(triangle, axis=0)
        if len(aliased := np.flatnonzero(~(left > _ALIASED))):
            raise BattenError(
                f"{joined.names[aliased[0]]} is zero, or a combination of what comes before it, so "
                "it can have no variance of its own. Leave it out."
            )
        return columns._replace(transform=np.linalg.inv(triangle))


def request_bar(builder: FrameBuilder, bar: Call) -> SmoothSpec:
    """Read the term, and ask the frame for its variables."""
    varying, grouping = bar_parts(bar)
    (written,) = expand([Formula(None, varying)], ())
    if written.offsets or not (written.intercept or written.terms):
        raise BattenError("to the left of the bar go 1 for an intercept, and columns for slopes.")
    factors = crossed_variables(grouping)
    joint = Call("interaction", (*factors, Literal(":")), (*[None] * len(factors), "sep"))
    label = ":".join(node.text if isinstance(node, Name) else str(node) for node in factors)
    expression = builder.freeze(factors[0] if len(factors) == 1 else joint)
    return SmoothSpec(
        construction=Bar(written.intercept, request_ingredients(builder, written.terms)),
        group=builder.add(label, expression, "random"),
        label=str(bar),
    )
