"""Records of what every fit has, and of the parts that several methods share."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

from batten.fitting.convergence import Convergence
from batten.fitting.posterior import Aliasing, Posterior
from batten.inference.statistics import Statistics
from batten.model.fit import Fit, Learnt
from batten.storage.records.coefficients import ByTerm, Indexed
from batten.storage.records.families import FAMILY
from batten.storage.schema import Key, Record, Scope, Tagged
from batten.storage.tree import Invalid, Node
from batten.storage.types import (
    COUNT,
    FINITE,
    FLAG,
    NOT_NEGATIVE,
    NUMBER,
    SIZE,
    TEXT,
    TEXTS,
    Anything,
    Maybe,
    Named,
    Scalar,
    among,
)

CONVERGENCE = Tagged("convergence")
DESIGN = Tagged("design")
ALIASING = Maybe(Tagged("aliasing"))
LIKELIHOOD_STATISTICS = ("edf", "df_residual", "sigma", "scale", "loglik", "aic")


@dataclass(frozen=True)
class _Statistics(Named):
    """The values of `glance()`, among which are those that the model's members read."""

    needed: tuple[str, ...]

    def read(self, node: Node, scope: Scope) -> Statistics:
        values = super().read(node, scope)
        require_statistics(values, self.needed)
        SIZE.read(values["nobs"], scope)
        NOT_NEGATIVE.read(values.get("scale", 0), scope)
        if math.isfinite(values.get("edf", 0)):
            for name in ("df", "df_residual"):
                FINITE.read(values.get(name, 0), scope)
        return values


def require_statistics(values: Statistics, names: tuple[str, ...]) -> None:
    if missing := [name for name in names if name not in values]:
        raise Invalid(f"the statistic {missing[0]!r} is missing")


def statistics_key(*needed: str) -> Key:
    value = Scalar("a number", (int, float, bool))
    return Key(_Statistics(value, ("nobs", "deviance", *needed)), "reported")


def fit_record(tag: str, cls: type[Fit], **keys: Any) -> Record:
    """The record of a method's fit: the keys of every fit, and then its own."""
    return Record(
        tag,
        cls,
        verb=TEXT,
        formula=TEXT,
        frame=Tagged("frame"),
        family=FAMILY,
        tables=Key(among(("pandas", "polars", "pyarrow")), "library"),
        notes=TEXTS,
        convergence=CONVERGENCE,
        workflow=Maybe(Tagged("workflow")),
        build=partial(cls, sample=None),
        **keys,
    )


RECORDS = (
    Record(
        "workflow",
        Learnt,
        selected=TEXTS,
        parameters=Named(Anything()),
        imputer=Maybe(Tagged("imputer")),
    ),
    Record(
        "convergence", Convergence, converged=FLAG, reason=TEXT, iterations=COUNT, gradient=NUMBER
    ),
    Record("aliasing", Aliasing, design=Key(DESIGN, "plan"), probe=ByTerm()),
    Record(
        "linear_predictor",
        Posterior,
        design=Key(DESIGN, "plan"),
        coefficients=Key(ByTerm(), "beta"),
        covariance=Key(Maybe(Indexed(Tagged("dense", "low_rank"))), "inverse"),
        scale=NOT_NEGATIVE,
        means=ByTerm(),
        aliasing=ALIASING,
    ),
)
