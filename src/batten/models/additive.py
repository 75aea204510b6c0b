"""From the formulas of a `glm` or `gam` to the terms of each linear predictor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.bases.shaped import slack
from batten.data.frames import read_vector
from batten.design.margins import Note
from batten.design.parametric import Ingredient, parametric_terms, request_ingredients
from batten.design.smooth_spec import SMOOTH_FUNCTIONS, SmoothSpec, request_smooth
from batten.design.smooths import smooth_term, with_smoothing
from batten.design.term import Term
from batten.design.training import FrameBuilder, Training
from batten.engine.model_matrix import column_means
from batten.errors import BattenError, concerning, unknown
from batten.families import Family
from batten.formula.terms import Terms, special_call
from batten.models.assembly import require_something_varies
from batten.solvers.penalised import PenalisedFit
from batten.solvers.shapes import to_b_splines


@dataclass(frozen=True)
class _Side:
    """What one formula's right-hand side asks for."""

    intercept: bool
    ingredients: list[tuple[Ingredient, ...]]
    specs: list[SmoothSpec]

    @classmethod
    def request(cls, builder: FrameBuilder, written: Terms) -> "_Side":
        calls = [special_call(term, SMOOTH_FUNCTIONS) for term in written.terms]
        plain = [term for term, call in zip(written.terms, calls, strict=True) if call is None]
        ingredients, specs = request_ingredients(builder, plain), []
        for call in filter(None, calls):
            with concerning(call):
                specs.append(request_smooth(builder, call))
        return cls(written.intercept, ingredients, specs)


@dataclass(frozen=True)
class Additive:
    training: Training
    sides: list[_Side]

    @classmethod
    def read(
        cls, formulas: Sequence[str], data: Any, family: Family, weights: Any, missing: str
    ) -> "Additive":
        builder = FrameBuilder(formulas, data, weights, SMOOTH_FUNCTIONS, streams=True)
        sides = [_Side.request(builder, written) for written in builder.terms]
        own = cls(builder.finish(family, missing), sides)
        count = own.training.family.predictors
        if len(sides) not in (1, count):
            raise BattenError(
                f"This {family.name} model has {count} linear predictors, not {len(sides)}: give "
                "one formula for each, or one for all."
            )
        if count > 1 and any(
            margin.shape for side in sides for spec in side.specs for margin in spec.margins
        ):
            raise BattenError("shape= needs a family with one linear predictor.")
        if len(sides) == 1 and sides[0].intercept and not sides[0].specs:
            require_something_varies(own.training, sides[0].ingredients)
        return own

    @property
    def adapts(self) -> bool:
        """Whether some penalty is to be rebuilt from a first fit."""
        return any(map(_adapts, self.sides[0].specs))

    def checked_knots(self, knots: Mapping[str, Any] | None) -> dict[str, Array]:
        if knots is not None and not isinstance(knots, Mapping):
            raise BattenError('knots must be a dict by column, such as {"hour": [0, 24]}.')
        margins = (margin for side in self.sides for spec in side.specs for margin in spec.margins)
        smoothed = [
            self.training.frame.variables[key].label for margin in margins for key in margin.keys
        ]
        checked = {}
        for name, values in (knots or {}).items():
            if name not in smoothed:
                raise unknown("smoothed column in knots=", name, smoothed)
            checked[name] = _numbers(values, f"knots[{name!r}]")
            if not np.isfinite(checked[name]).all() or not len(checked[name]):
                raise BattenError(f"The knots of {name!r} must be finite numbers.")
        return checked

    def terms(
        self,
        knots: Mapping[str, Array] | None = None,
        select: bool = False,
        sp: Any = None,
        first: PenalisedFit | None = None,
    ) -> tuple[list[Term], list[Note]]:
        """Every linear predictor's terms. `first` is the fit that shaped smooths adapt to."""
        training, family = self.training, self.training.family
        specs = [spec for side in self.sides for spec in side.specs]
        if first is not None:
            fitted = [i for i, term in enumerate(first.design.terms) if term.smooths]
            specs = [
                _adapted(spec, first, i) if _adapts(spec) else spec
                for spec, i in zip(specs, fitted, strict=True)
            ]

        def build(spec: SmoothSpec) -> tuple[Term, list[Note]]:
            with concerning(spec.label):
                return smooth_term(
                    spec, training, partial(column_means, training.rows), knots or {}, select
                )

        built = training.rows.together([partial(build, spec) for spec in specs])
        smooths, by_side = iter(term for term, _ in built), []
        for side in self.sides:
            own = [next(smooths) for _ in side.specs]
            labels = [term.label for term in own]
            for label in (label for label in labels if labels.count(label) > 1):
                raise BattenError(
                    f"{label} is in the formula twice, with different options. Keep one."
                )
            by_side.append(
                [*parametric_terms(side.ingredients, side.intercept, training.frame), *own]
            )
        terms = [
            _for_predictor(term, k, prefix)
            for k, prefix in enumerate(family.prefixes)
            for term in by_side[k % len(by_side)]
        ]
        return _with_sp(terms, sp), [note for _, notes in built for note in notes]


def _adapts(spec: SmoothSpec) -> bool:
    return spec.sp is None and any(margin.shape and not margin.fixed for margin in spec.margins)


def _adapted(spec: SmoothSpec, fit: PenalisedFit, index: int) -> SmoothSpec:
    term = fit.design.terms[index]
    curves = [
        to_b_splines(term, smooth) @ fit.beta[where]
        for i, smooth, where in fit.design.smooths
        if i == index
    ]
    (margin,) = spec.margins
    return replace(
        spec,
        margins=(
            replace(
                margin, slack=slack(term.smooths[0].knots[0], margin.shape, np.array(curves).T)
            ),
        ),
    )


def _for_predictor(term: Term, predictor: int, prefix: str) -> Term:
    def named(label: str) -> str:
        return f"{prefix}: {label}" if prefix else label

    if not (prefix or predictor):
        return term
    return replace(
        term,
        predictor=predictor,
        label=named(term.label),
        names=tuple(map(named, term.names)),
        sp_labels=tuple(map(named, term.sp_labels)),
        smooths=tuple(
            replace(s, label=named(s.label), term=s.term and named(s.term)) for s in term.smooths
        ),
    )


def _numbers(values: Any, name: str) -> Array:
    column = read_vector(values, name)
    if not isinstance(column, np.ndarray):
        raise BattenError(f"{name} must be numbers.")
    return column


def _with_sp(terms: list[Term], sp: Any) -> list[Term]:
    if sp is None:
        return terms
    values, counts = _numbers(sp, "sp"), [len(term.sp) for term in terms]
    if len(values) != sum(counts):
        raise BattenError(
            f"sp needs {sum(counts)} values, one for each penalty, not {len(values)}."
        )
    shares = np.split(values, np.cumsum(counts)[:-1])
    return [
        with_smoothing(term, np.where(np.isnan(term.sp), share, term.sp).tolist())
        for term, share in zip(terms, shares, strict=True)
    ]
