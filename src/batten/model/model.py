"""The members that every model has."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data.frames import make_table
from batten.data.threads import computing
from batten.errors import BattenError, one_of
from batten.fitting.estimate import Estimate
from batten.inference import effects
from batten.inference.checks import convergence
from batten.inference.distributions import critical_value
from batten.inference.intervals import band, on_response_scale
from batten.inference.linear import LinearPredictor
from batten.inference.unconditional import CENTRED, MEAN, SLOPE, for_kind
from batten.limits import number_between, whole_number
from batten.model.predicting import Predicting, Terms
from batten.present.document import Document, Section
from batten.present.summary import Check

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Model(Predicting):
    """A fitted model. It never changes, and tables come back as the kind of frame it was given."""

    @property
    def coef(self) -> "pd.Series[float]":
        """The coefficients by name; NaN where aliased."""
        raise self._lacks("coef", "Use effects() or predict().")

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance of `coef`."""
        raise self._lacks("vcov", "Use interval() where there is one, or cross-validation.")

    @computing()
    def tidy(self, unconditional: bool = False) -> Any:
        """A row for each parametric coefficient, as in the summary.

        `unconditional` errors also allow for the smoothness having been estimated.
        """
        predictor = self._for_band(unconditional)
        if unconditional and isinstance(predictor, LinearPredictor):
            return make_table(predictor.tidy(self._test_df), self.kind)
        return make_table(self._tidy(), self.kind)

    @computing()
    def smooths(self) -> Any:
        """A row for each smooth: `term`, `edf`, `ref_df`, `statistic` and `p_value`."""
        return make_table(self._smooths(), self.kind)

    @computing()
    def glance(self) -> Any:
        """One row of statistics of the whole fit."""
        return make_table({name: np.array([v]) for name, v in self.statistics.items()}, self.kind)

    def _banded(self, curve: Estimate, kind: str, level: float) -> dict[str, Array]:
        number_between("level", level, 0, 1)
        if one_of("kind of band", kind, ("confidence", "simultaneous")) == "simultaneous":
            return band(curve.fit, curve.se, curve.simultaneous_multiplier(level, self._test_df))
        return band(curve.fit, curve.se, critical_value(level, self._test_df))

    def _effect_tables(
        self,
        term: str | None,
        kind: str,
        level: float,
        scale: str,
        unconditional: bool,
        points: int | None = None,
    ) -> list[tuple[effects.Effect, dict[str, Array]]]:
        one_of("scale", scale, ("link", "response"))
        allowance = for_kind(kind, CENTRED if scale == "link" else MEAN)
        predictor = self._for_band(unconditional, allowance)
        tables = []
        for effect in effects.list_effects(self.predictor, self.frame, term):
            grid, curve = effects.effect_curve(
                predictor,
                self.frame,
                effect,
                _count(points),
                scale == "response",
            )
            values = self._banded(curve, kind, level)
            if scale == "response":
                family = self._fitted.response_family(effect.parts[0].predictor)
                values = on_response_scale(family, values)
            label = np.full(len(curve.fit), effect.label, dtype=object)
            tables.append((effect, {"term": label} | grid | values))
        return tables

    @computing()
    def effects(
        self,
        term: str | None = None,
        *,
        kind: str = "confidence",
        level: float = 0.95,
        scale: str = "link",
        points: int | None = None,
        unconditional: bool = True,
    ) -> Any:
        """Each term's centred curve: `term`, `x`, `x2`, `level`, `fit`, `se`, `lower`, `upper`.

        `term` may be a term's name or a column's. On the "response" `scale`, the average of the
        rest of the model is added before the link is undone, and the band includes its error.
        """
        found = self._effect_tables(term, kind, level, scale, unconditional, points)
        tables = [table for _, table in found]
        names = ("term", "x", "x2", "level", "fit", "se", "lower", "upper")
        joined = {
            name: np.concatenate([t[name] for t in tables] or [np.empty(0)]) for name in names
        }
        return make_table(joined, self.kind)

    def _along(
        self,
        name: str,
        find: Callable[[int], tuple[dict[str, Array], Estimate]],
        kind: str,
        level: float,
    ) -> Any:
        """The table of a curve along a column, for each linear predictor that gives an output."""
        tables = []
        for k, prefix in enumerate(self.family.prefixes if self.family.outputs else ("",)):
            grid, curve = find(k)
            label = np.full(len(curve.fit), f"{prefix}: {name}" if prefix else name, dtype=object)
            place = {"term": label, "x": grid["x"], "level": grid["level"]}
            tables.append(place | self._banded(curve, kind, level))
        return make_table({n: np.concatenate([t[n] for t in tables]) for n in tables[0]}, self.kind)

    @computing()
    def derivative(
        self,
        column: str,
        *,
        kind: str = "confidence",
        level: float = 0.95,
        scale: str = "link",
        exclude: Terms = (),
        points: int | None = None,
        unconditional: bool = True,
    ) -> Any:
        """The slope in `column` of the linear predictor or, on the "response" `scale`, of the mean.

        Other columns are at typical values. A factor that changes the slope gets a curve a level;
        `exclude` a factor smooth or a random slope for the population's curve.
        """
        link = None
        if one_of("scale", scale, ("link", "response")) == "response":
            link = self._fitted.response_family(0).inverse_link
        predictor = self._fitted_for_band(unconditional, SLOPE).without(exclude).predictor
        find = partial(
            effects.slope_curve, predictor, self.frame, column, _count(points), link=link
        )
        return self._along(column, find, kind, level)

    @computing()
    def difference(
        self,
        column: str,
        factor: str,
        first: object,
        second: object,
        *,
        kind: str = "confidence",
        level: float = 0.95,
        points: int | None = None,
        unconditional: bool = True,
    ) -> Any:
        """The curve in `column` where `factor` is `first`, less that where it is `second`."""
        predictor = self._for_band(unconditional, for_kind(kind))
        levels = first, second
        find = partial(
            effects.difference_curve, predictor, self.frame, column, factor, levels, _count(points)
        )
        return self._along(column, find, kind, level)

    @computing()
    def summary(self) -> Document:
        """The fit in words and tables. Print it, or leave it last in a notebook cell."""
        notes = [Section("Notes", lines=[f"- {note}" for note in self.notes])] if self.notes else []
        return Document(f"{self.verb}: {self.formula}", [*self._sections(), *notes])

    @computing()
    def check(self) -> Check:
        """Look for trouble, and say in plain words what to do about it."""
        findings, tables = self._fitted.checks(
            self.statistics, self._leverages(), self._smoothed_keys
        )
        own_findings, own_tables = self._own_checks()
        return Check(
            [convergence(self.convergence), *own_findings, *findings],
            tables | own_tables,
            self.kind,
        )

    @computing()
    def plot(
        self,
        term: str | None = None,
        *,
        kind: str = "confidence",
        level: float = 0.95,
        scale: str = "link",
        residuals: bool = False,
        rug: bool = True,
        ax: Any = None,
        unconditional: bool = True,
    ) -> "Figure":
        """Draw `effects()`, a panel a term, with partial `residuals` if asked.

        `ax` is an Axes, or one for each panel.
        """
        from batten.present.effect_plots import plot_effects

        tables = self._effect_tables(term, kind, level, scale, unconditional)
        if residuals and scale == "response" and not self.family.inverse_link.is_identity:
            raise BattenError("Partial residuals are on the link scale. Use scale='link'.")
        shown = (
            self._fitted.shown_rows(tables, residuals, scale) if self.sample or residuals else {}
        )
        response = (
            self.frame.response.label if self.frame.response and scale == "response" else None
        )
        return plot_effects(tables, shown, response, rug, ax)

    @computing()
    def diagnostics(self) -> Any:
        """A row for each row used: `row`, `fitted`, `residual`, `standardised`, `hat`, and
        for the Q-Q plot `expected`, `lower` and `upper`.

        `fitted` is on the link scale. Residuals are quantile residuals where the family has a
        distribution other than the Gaussian, and otherwise deviance residuals. If the model is
        right, 95% of data sets have every standardised residual between `lower` and `upper`.
        """
        return make_table(self._fitted.diagnostics(self._leverages()), self.kind)

    @computing()
    def plot_diagnostics(self, *, predictors: bool = False, ax: Any = None) -> "Figure":
        """Draw `diagnostics()`: residuals against the fit, Q-Q, scale-location and leverage.

        With `predictors`, draw the residuals against each predictor instead.
        """
        from batten.present import diagnostic_plots

        fitted = self._fitted
        if predictors:
            return diagnostic_plots.plot_against_predictors(*fitted.residuals_by_variable(), ax)
        table = fitted.diagnostics(self._leverages())
        return diagnostic_plots.plot_diagnostics(table, self.statistics.get("edf"), ax)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page: summary, effects, diagnostics and `check()`."""
        from batten.present.report import write_report

        figures: dict[str, Callable[[], object]] = {"Effects": self.plot}
        if self.sample:
            figures["Diagnostics"] = self.plot_diagnostics
        write_report(
            path, self.summary(), self.check().document() if self.sample else None, figures
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file for `batten.load`. The training rows are left out."""
        from batten.methods.saving import save

        save(self, path)

    def __repr__(self) -> str:
        return f"<{self.verb}: {self.formula}; {self.statistics['nobs']:,} rows>"


def _count(points: int | None) -> int | None:
    return None if points is None else whole_number("points", points, 2)
