"""The tables of a fit's curves, with their bands: effects, slopes and differences."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from batten.errors import one_of
from batten.fitting.estimate import Estimate
from batten.inference.distributions import critical_value
from batten.inference.effects import (
    Effect,
    difference_curve,
    effect_curve,
    list_effects,
    slope_curve,
)
from batten.inference.intervals import band, on_response_scale
from batten.inference.unconditional import CENTRED, MEAN, SLOPE, for_kind
from batten.limits import number_between, whole_number
from batten.model.by_row import Terms
from batten.model.fit import Fit
from batten.tables import Columns

_EFFECT_COLUMNS = ("term", "x", "x2", "level", "fit", "se", "lower", "upper")


@dataclass(frozen=True)
class Curves:
    """A fit's curves, with a band of one `kind` and `level`. `points` are along each axis."""

    fit: Fit
    kind: str
    level: float
    unconditional: bool

    def by_effect(
        self, term: str | None, scale: str, points: int | None = None
    ) -> list[tuple[Effect, Columns]]:
        on_response = one_of("scale", scale, ("link", "response")) == "response"
        allowance = for_kind(self.kind, MEAN if on_response else CENTRED)
        fitted = self.fit.fitted(self.unconditional, allowance)
        count = _count(points)
        tables = []
        for effect in list_effects(self.fit.predictor, fitted.frame, term):
            grid, curve = effect_curve(fitted.predictor, fitted.frame, effect, count, on_response)
            values = self._banded(curve)
            if on_response:
                family = fitted.response_family(effect.parts[0].predictor)
                values = on_response_scale(family, values)
            label = np.full(len(curve.fit), effect.label, dtype=object)
            tables.append((effect, {"term": label} | grid | values))
        return tables

    def effects(self, term: str | None, scale: str, points: int | None) -> Columns:
        tables = [table for _, table in self.by_effect(term, scale, points)]
        return {
            name: np.concatenate([table[name] for table in tables] or [np.empty(0)])
            for name in _EFFECT_COLUMNS
        }

    def slopes(self, column: str, scale: str, exclude: Terms, points: int | None) -> Columns:
        self.fit.require_slopes()
        on_response = one_of("scale", scale, ("link", "response")) == "response"
        fitted = self.fit.fitted(self.unconditional, SLOPE).without(exclude)
        link = fitted.response_family(0).inverse_link if on_response else None
        slope = partial(slope_curve, fitted.predictor, fitted.frame, column, _count(points))
        return self._along(column, partial(slope, link=link))

    def differences(
        self, column: str, factor: str, levels: tuple[object, object], points: int | None
    ) -> Columns:
        fitted = self.fit.fitted(self.unconditional, for_kind(self.kind))
        difference = partial(difference_curve, fitted.predictor, fitted.frame, column)
        return self._along(column, partial(difference, factor, levels, _count(points)))

    def _banded(self, curve: Estimate) -> Columns:
        number_between("level", self.level, 0, 1)
        if one_of("kind of band", self.kind, ("confidence", "simultaneous")) == "simultaneous":
            multiplier = curve.simultaneous_multiplier(self.level, self.fit.test_df)
        else:
            multiplier = critical_value(self.level, self.fit.test_df)
        return band(curve.fit, curve.se, multiplier)

    def _along(self, column: str, curve_of: Callable[[int], tuple[Columns, Estimate]]) -> Columns:
        """The table of a curve along a column, for each linear predictor that gives an output."""
        family = self.fit.family
        tables = []
        for k, prefix in enumerate(family.prefixes if family.outputs else ("",)):
            grid, curve = curve_of(k)
            label = f"{prefix}: {column}" if prefix else column
            term = np.full(len(curve.fit), label, dtype=object)
            place = {"term": term, "x": grid["x"], "level": grid["level"]}
            tables.append(place | self._banded(curve))
        return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def _count(points: int | None) -> int | None:
    return None if points is None else whole_number("points", points, 2)
