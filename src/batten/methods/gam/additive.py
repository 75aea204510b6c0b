"""From the formulas of a `glm` or `gam` to the terms of each linear predictor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from batten.arrays import Array
from batten.bases.shaped import slack
from batten.data.frames import read_vector
from batten.engine.model_matrix import column_means
from batten.errors import BattenError, Note, concerning, unknown
from batten.families import Family
from batten.fitting.penalised import PenalisedFit
from batten.fitting.shaped_sums import require_shapes_can_hold
from batten.fitting.shapes import to_b_splines
from batten.formula.terms import Terms, is_bar, special_call
from batten.frame.training import FrameBuilder, Training
from batten.limits import within_limit
from batten.model.assembly import require_something_varies
from batten.tables import Data, Weights
from batten.terms.bars import request_bar
from batten.terms.parametric import Ingredient, parametric_terms, request_ingredients
from batten.terms.smooths.construction import (
    BuiltSmooth,
    SizedSmooth,
    request_smooth,
    sized_smooth,
    smooth_term,
)
from batten.terms.smooths.spec import SMOOTH_FUNCTIONS, SmoothData, SmoothSpec
from batten.terms.term import Term


@dataclass(frozen=True)
class _Side:
    """What one formula's right-hand side asks for."""

    intercept: bool
    ingredients: list[tuple[Ingredient, ...]]
    specs: list[SmoothSpec]

    @classmethod
    def request(cls, builder: FrameBuilder, written: Terms) -> "_Side":
        calls = [special_call(term, SMOOTH_FUNCTIONS) for term in written.terms]
        calls = [
            term[0] if is_bar(term[0]) else c for term, c in zip(written.terms, calls, strict=True)
        ]
        plain = [term for term, call in zip(written.terms, calls, strict=True) if call is None]
        ingredients = request_ingredients(builder, plain)
        specs = []
        for call in filter(None, calls):
            with concerning(call):
                specs.append((request_bar if is_bar(call) else request_smooth)(builder, call))
        return cls(written.intercept, ingredients, specs)


@dataclass(frozen=True)
class Built:
    """A model's `terms`. For each, `sources` has the number of its smooth, or None."""

    data: SmoothData
    smooths: list[BuiltSmooth]
    terms: list[Term]
    sources: list[int | None]
    notes: list[Note]


@dataclass(frozen=True)
class Additive:
    training: Training
    sides: list[_Side]

    @classmethod
    def read(
        cls, formulas: Sequence[str], data: Data, family: Family, weights: Weights, missing: str
    ) -> "Additive":
        family = family.for_formulas(len(formulas))
        if not family.shares_formula:
            formulas = [*formulas, *["~ 1"] * (family.predictors - len(formulas))]
        builder = FrameBuilder(
            formulas, data, weights, SMOOTH_FUNCTIONS, streams=True, family=family
        )
        sides = [_Side.request(builder, written) for written in builder.terms]
        additive = cls(builder.finish(family, missing), sides)
        count = additive.training.family.predictors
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
            require_something_varies(additive.training, sides[0].ingredients)
        return additive

    @property
    def adapts(self) -> bool:
        """Whether some penalty is to be rebuilt from a first fit."""
        return any(map(_adapts, self.sides[0].specs))

    def checked_knots(self, knots: Mapping[str, ArrayLike] | None) -> dict[str, Array]:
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

    def build(self, knots: Mapping[str, ArrayLike] | None = None, select: bool = False) -> Built:
        """Every linear predictor's terms."""
        specs = [spec for side in self.sides for spec in side.specs]
        data = SmoothData(
            training=self.training,
            column_means=partial(column_means, self.training.rows),
            knots=self.checked_knots(knots),
            select=select,
        )
        return self._assembled(data, specs, [])

    def rebuilt(self, built: Built, specs: Sequence[SmoothSpec]) -> Built:
        """With these smooths, building only those that have changed."""
        return replace(self._assembled(built.data, specs, built.smooths), notes=built.notes)

    def _assembled(
        self, data: SmoothData, specs: Sequence[SmoothSpec], known: Sequence[BuiltSmooth]
    ) -> Built:
        def size(spec: SmoothSpec) -> SizedSmooth:
            with concerning(spec.label):
                return sized_smooth(spec, data)

        def build(smooth: SizedSmooth) -> BuiltSmooth:
            with concerning(smooth.spec.label):
                return smooth_term(smooth, data)

        training = self.training
        changed = [i for i, spec in enumerate(specs) if not known or known[i].spec is not spec]
        sized = training.rows.together([partial(size, specs[i]) for i in changed])
        copies = training.family.predictors // len(self.sides)
        within_limit("coefficients held densely", copies * sum(s.least_dense for s in sized))
        fresh = iter(training.rows.together([partial(build, smooth) for smooth in sized]))
        smooths = [next(fresh) if i in changed else known[i] for i in range(len(specs))]
        numbered = enumerate(smooth.term for smooth in smooths)
        by_side = []
        for side in self.sides:
            its_smooths = [next(numbered) for _ in side.specs]
            labels = [term.label for _, term in its_smooths]
            if repeated := [label for label in labels if labels.count(label) > 1]:
                raise BattenError(
                    f"{repeated[0]} is in the formula twice, with different options. Keep one."
                )
            plain = parametric_terms(side.ingredients, side.intercept, training.frame)
            by_side.append([*((None, term) for term in plain), *its_smooths])
        placed = [
            (source, _for_predictor(term, k, prefix))
            for k, prefix in enumerate(training.family.prefixes)
            for source, term in by_side[k % len(by_side)]
        ]
        require_shapes_can_hold([term for _, term in placed], training.frame)
        return Built(
            data=data,
            smooths=smooths,
            terms=[term for _, term in placed],
            sources=[source for source, _ in placed],
            notes=[note for s in smooths for margin in s.margins for note in margin.notes],
        )

    def adapted(self, built: Built, first: PenalisedFit) -> Built:
        """With the penalty of each shaped smooth suited to a `first` fit."""
        specs = [
            _adapted(smooth.spec, first, built.sources.index(i))
            if _adapts(smooth.spec)
            else smooth.spec
            for i, smooth in enumerate(built.smooths)
        ]
        return self.rebuilt(built, specs)


def _adapts(spec: SmoothSpec) -> bool:
    return spec.sp is None and any(margin.shape and not margin.fixed for margin in spec.margins)


def _adapted(spec: SmoothSpec, fit: PenalisedFit, index: int) -> SmoothSpec:
    term = fit.plan.terms[index]
    curves = [
        to_b_splines(term, smooth) @ fit.beta[where]
        for i, smooth, where in fit.plan.smooths
        if i == index
    ]
    (margin,) = spec.margins
    freedom = slack(term.smooths[0].knots[0], margin.shape, np.array(curves).T)
    return replace(spec, margins=(replace(margin, slack=freedom),))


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
        penalties=tuple(replace(p, label=named(p.label)) for p in term.penalties),
        smooths=tuple(
            replace(s, label=named(s.label), term=s.term and named(s.term)) for s in term.smooths
        ),
    )


def _numbers(values: ArrayLike, name: str) -> Array:
    column = read_vector(values, name)
    if not isinstance(column, np.ndarray):
        raise BattenError(f"{name} must be numbers.")
    return column


def with_sp(terms: list[Term], sp: ArrayLike | None) -> list[Term]:
    """The terms with `gam`'s argument `sp` given to the penalties that have none of their own."""
    if sp is None:
        return terms
    values = _numbers(sp, "sp")
    counts = [len(term.sp) for term in terms]
    if len(values) != sum(counts):
        raise BattenError(
            f"sp needs {sum(counts)} values, one for each penalty, not {len(values)}."
        )
    shares = np.split(values, np.cumsum(counts)[:-1])
    for term, share in zip(terms, shares, strict=True):
        if term.is_correlated and (share >= 0).any():
            raise BattenError(f"The covariance of {term.label} is estimated, so give it sp = -1.")
    return [
        term.with_sp(np.where(np.isnan(term.sp), share, term.sp).tolist())
        for term, share in zip(terms, shares, strict=True)
    ]
