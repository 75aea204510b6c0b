"""The members that every model has."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data.frames import Table, columns_of, make_table
from batten.data.sources import Source
from batten.data.threads import computing
from batten.design.frame import Frame
from batten.errors import BattenError, one_of
from batten.families import Family
from batten.inference import effects
from batten.inference.checks import Finding
from batten.inference.coefficients import coefficient_table
from batten.inference.distributions import critical_value
from batten.inference.fitted import Fitted, Sample
from batten.inference.intervals import band
from batten.inference.nested import changes
from batten.inference.predictor import Curve, Predictor
from batten.limits import number_between, whole_number
from batten.present.document import Document, Section
from batten.present.summary import Check, coefficient_section
from batten.solvers.imputation import Imputer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Terms = str | Sequence[str]


@dataclass(frozen=True)
class Learnt:
    """What a `Workflow` learnt: the terms that it kept, tuned parameters, and how to impute."""

    selected: tuple[str, ...]
    parameters: dict[str, Any]
    imputer: Imputer | None


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted model. It never changes, and tables come back as the kind of frame it was given.

    A verb's class supplies `predictor`, `statistics` and whichever other hooks apply to it.
    """

    verb: str
    formula: str
    frame: Frame
    family: Family
    kind: str
    notes: tuple[str, ...]
    sample: Sample | None = field(metadata={"saved": False})
    workflow: Learnt | None = field(default=None, kw_only=True)
    lenient: bool = field(
        default=False, kw_only=True, metadata={"saved": False}
    )  # for its own dropped rows

    # What each kind of model provides.

    @property
    def predictor(self) -> Predictor:
        """The fitted function."""
        raise NotImplementedError

    @property
    def statistics(self) -> dict[str, Any]:
        """The values of `glance()`."""
        raise NotImplementedError

    @property
    def _unconditional(self) -> Predictor:
        """The predictor with errors that allow for its smoothness having been estimated."""
        return self.predictor

    def _for_band(self, kind: str, unconditional: bool = False) -> Predictor:
        return self._unconditional if unconditional or kind == "simultaneous" else self.predictor

    @property
    def _test_df(self) -> float:
        """The degrees of freedom of t and F tests; infinite where the scale is known."""
        return np.inf if self.family.scale_known else self.statistics["df_residual"]

    def _tidy(self) -> dict[str, Any]:
        return coefficient_table([], np.empty(0), np.empty(0), np.inf)

    def _smooths(self) -> dict[str, Any]:
        return columns_of([], term=str, edf=float, ref_df=float, statistic=float, p_value=float)

    def _sections(self) -> list[Section]:
        """The body of the summary."""
        return coefficient_section("Coefficients", self._tidy(), self._test_df)

    def _own_checks(self) -> tuple[list[Finding], dict[str, Any]]:
        return [], {}

    def _leverages(self) -> Array | None:
        """The diagonal of the hat matrix, for the rows used, if the model has one."""
        return None

    def _nested(self) -> tuple[float, float]:
        """The residual degrees of freedom and the deviance, for comparison with another model."""
        raise self._lacks("anova()", "Compare models by cross-validation.")

    def _changes(self, models: tuple["Model", ...]) -> dict[str, Array]:
        """The table that compares nested models, of which this is the largest."""
        df, deviance = np.array([model._nested() for model in models]).T
        return changes(df, deviance, self.statistics["scale"], self._test_df)

    def _anova(self) -> dict[str, Any]:
        raise self._lacks("anova() of one model", "Use summary(), or compare two models.")

    @property
    def _can_refit(self) -> bool:
        return type(self)._refitter is not Model._refitter

    def _refitter(self) -> Callable[..., tuple[Array, Family]]:
        """A function from new values of the verb's quick options to coefficients and a family."""
        raise NotImplementedError

    def _lacks(self, member: str, instead: str) -> BattenError:
        return BattenError(f"{member} has no meaning for a model from {self.verb}(). {instead}")

    @property
    def _fitted(self) -> Fitted:
        def scale() -> float:
            return self.statistics.get("scale", np.nan)

        imputer = self.workflow.imputer if self.workflow else None
        parts = self.frame, self.family, self.predictor
        return Fitted(*parts, scale, lambda: self._test_df, self.sample, imputer, not self.lenient)

    # Prediction.

    @computing()
    def predict(self, new: Any = None, scale: str = "response", exclude: Terms = ()) -> Array:
        """Predictions for `new`, or for the training rows; NaN where a predictor is missing.

        `scale` is "response" or "link". `exclude` names terms to leave out.
        """
        return self._over(new, lambda own, rows: own._fitted.without(exclude).predict(rows, scale))

    def _over(
        self, new: Any, compute: Callable[[Self, Any], Any], table: bool = False, keep: bool = False
    ) -> Any:
        """`compute(model, rows)`, an array or a `table`'s columns; by parts if the rows are streamed."""
        rows = self._fitted.table(new)
        if not isinstance(rows, Source):
            result = compute(self, None if new is None else rows)
            return (
                rows.with_columns(result)
                if keep
                else make_table(result, self.kind)
                if table
                else result
            )
        light = replace(self, sample=None, lenient=new is None)

        def columns(part: Table) -> dict[str, Array]:
            with computing():
                result = compute(light, part)
            if table:
                return {name: column for name, column in result.items() if name != "row"}
            return (
                {"fit": result}
                if result.ndim == 1
                else {f"fit_{j + 1}": c for j, c in enumerate(result.T)}
            )

        return rows.mapped(
            columns, [name for name in light._fitted.wanted if name in rows.names], keep, not table
        )

    @computing()
    def interval(
        self,
        new: Any = None,
        kind: str = "confidence",
        level: float = 0.95,
        scale: str = "response",
        exclude: Terms = (),
        unconditional: bool = False,
    ) -> Any:
        """A table of `fit`, `se`, `lower` and `upper`.

        `kind` is "confidence" for the mean at each row, "simultaneous" for the mean at all these
        rows at once, or "prediction" for a new response. `unconditional` bands allow for the
        smoothness having been estimated; simultaneous ones always do.
        """
        new = None if new is None else self._fitted.table(new)
        if kind == "simultaneous" and isinstance(self._fitted.table(new), Source):
            raise BattenError("A simultaneous band needs its rows at once. Pass a grid of them.")
        return self._over(
            new,
            lambda own, rows: own._interval(rows, kind, level, scale, exclude, unconditional),
            table=True,
        )

    def _interval(
        self,
        new: Any,
        kind: str,
        level: float,
        scale: str,
        exclude: Terms,
        unconditional: bool = False,
    ) -> dict[str, Array]:
        if not self.predictor.has_errors:
            raise self._lacks("interval()", "Use predict(), or gam() for a fit with bands.")
        fitted = replace(self._fitted, predictor=self._for_band(kind, unconditional))
        return fitted.without(exclude).interval(
            new, kind, number_between("level", level, 0, 1), scale
        )

    @computing()
    def write_predictions(
        self,
        data: Any,
        path: str | os.PathLike[str],
        *,
        interval: str | None = None,
        level: float = 0.95,
        scale: str = "response",
        exclude: Terms = (),
    ) -> None:
        """Copy the data to a CSV or Parquet file, with `.fitted` added, in bounded memory.

        An `interval` of that kind adds `.se`, `.lower` and `.upper`.
        """
        from batten.data.output import copy_with

        def columns(rows: Table) -> dict[str, Array]:
            if interval:
                found = self._interval(rows, interval, level, scale, exclude)
            else:
                found = {"fit": self._fitted.without(exclude).predict(rows, scale)}
            labels = self.family.outputs if scale == "response" else self.family.prefixes
            each = [f"_{label}" for label in labels] if found["fit"].size > len(rows) else [""]
            return {
                f".{name.replace('fit', 'fitted')}{suffix}": found[name].reshape(
                    len(rows), len(each)
                )[:, j]
                for j, suffix in enumerate(each)
                for name in ("fit", "se", "lower", "upper")
                if name in found
            }

        copy_with(data, path, columns, self._fitted.wanted, self._fitted.text_columns)

    @property
    def fitted(self) -> Array:
        """The fitted mean of each row of the data; NaN in rows that were dropped."""
        return self.predict()

    @computing()
    def residuals(self, kind: str = "response") -> Array:
        """Residuals of one `kind`: "response", "pearson", "deviance" or "working"."""
        if not self._fitted.training.rows.streamed:
            return self._fitted.residuals(kind)
        return self._over(None, lambda own, rows: own._fitted.errors(rows, kind))

    @computing()
    def augment(self, new: Any = None) -> Any:
        """The data with `.fitted`, `.resid` and, where they apply, `.se`, `.hat` and `.cooksd`."""
        return self._over(new, Model._augmented, table=True, keep=True)

    def _augmented(self, new: Table | None) -> dict[str, Array]:
        columns = self._fitted.augmented(new)
        if new is None and (hat := self._leverages()) is not None:
            columns |= self._fitted.influence(hat, self.statistics["edf"])
        return columns

    @computing()
    def simulate(self, new: Any = None, draws: int = 1, seed: int | None = 0) -> Array:
        """Random responses from the fitted model, (rows, draws)."""
        return self._fitted.simulate(new, whole_number("draws", draws, 1), seed)

    # Tables.

    @property
    def coef(self) -> "pd.Series[float]":
        """The coefficients by name; NaN where aliased."""
        raise self._lacks("coef", "Use effects() or predict().")

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance of `coef`."""
        raise self._lacks("vcov", "Use interval() where there is one, or cross-validation.")

    @computing()
    def tidy(self) -> Any:
        """A row for each parametric coefficient."""
        return make_table(self._tidy(), self.kind)

    @computing()
    def smooths(self) -> Any:
        """A row for each smooth: `term`, `edf`, `ref_df`, `statistic` and `p_value`."""
        return make_table(self._smooths(), self.kind)

    @computing()
    def glance(self) -> Any:
        """One row of statistics of the whole fit."""
        return make_table({name: np.array([v]) for name, v in self.statistics.items()}, self.kind)

    def _banded(self, curve: Curve, kind: str, level: float) -> dict[str, Array]:
        number_between("level", level, 0, 1)
        if one_of("kind of band", kind, ("confidence", "simultaneous")) == "simultaneous":
            return band(curve.fit, curve.se, curve.simultaneous_multiplier(level, self._test_df))
        return band(curve.fit, curve.se, critical_value(level, self._test_df))

    def _effect_tables(
        self, term: str | None, kind: str, level: float, scale: str, points: int | None = None
    ) -> list[tuple[effects.Effect, dict[str, Array]]]:
        one_of("scale", scale, ("link", "response"))
        tables = []
        for effect in effects.list_effects(self.predictor, self.frame, term):
            grid, curve = effects.effect_curve(
                self._for_band(kind), self.frame, effect, _count(points)
            )
            values = self._banded(curve, kind, level)
            if scale == "response":
                values = self._fitted.effect_on_response(values, effect.parts[0].predictor)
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
    ) -> Any:
        """Each term's centred curve: `term`, `x`, `x2`, `level`, `fit`, `se`, `lower`, `upper`.

        `term` may be a term's name or a column's. On the "response" `scale`, the average of the
        rest of the model is added before the link is undone.
        """
        tables = [table for _, table in self._effect_tables(term, kind, level, scale, points)]
        names = ("term", "x", "x2", "level", "fit", "se", "lower", "upper")
        joined = {
            name: np.concatenate([t[name] for t in tables] or [np.empty(0)]) for name in names
        }
        return make_table(joined, self.kind)

    def _along(
        self, name: str, found: tuple[dict[str, Array], Curve], kind: str, level: float
    ) -> Any:
        grid, curve = found
        labels = {"term": np.full(len(curve.fit), name, dtype=object)}
        place = {"x": grid["x"], "level": grid["level"]}
        return make_table(labels | place | self._banded(curve, kind, level), self.kind)

    @computing()
    def derivative(
        self,
        column: str,
        *,
        kind: str = "confidence",
        level: float = 0.95,
        points: int | None = None,
    ) -> Any:
        """The slope of the linear predictor in `column`, with its band.

        Other columns are at typical values. A factor that changes the slope gets a curve a level.
        """
        found = effects.slope_curve(self._for_band(kind), self.frame, column, _count(points))
        return self._along(column, found, kind, level)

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
    ) -> Any:
        """The curve in `column` where `factor` is `first`, less that where it is `second`."""
        found = effects.difference_curve(
            self._for_band(kind), self.frame, column, factor, (first, second), _count(points)
        )
        return self._along(column, found, kind, level)

    # Reading.

    @computing()
    def summary(self) -> Document:
        """The fit in words and tables. Print it, or leave it last in a notebook cell."""
        notes = [Section("Notes", lines=[f"- {note}" for note in self.notes])] if self.notes else []
        return Document(f"{self.verb}: {self.formula}", [*self._sections(), *notes])

    @computing()
    def check(self) -> Check:
        """Look for trouble, and say in plain words what to do about it."""
        findings, tables = self._fitted.checks(self.statistics, self._leverages())
        own_findings, own_tables = self._own_checks()
        return Check([findings[0], *own_findings, *findings[1:]], tables | own_tables, self.kind)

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
    ) -> "Figure":
        """Draw `effects()`, a panel a term, with partial `residuals` if asked.

        `ax` is an Axes, or one for each panel.
        """
        from batten.present.effect_plots import plot_effects

        tables = self._effect_tables(term, kind, level, scale)
        if residuals and scale == "response" and self.family.link != "identity":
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
        """A row for each row used: `row`, `fitted`, `residual`, `standardised` and `hat`.

        Residuals are deviance residuals, and `fitted` is on the link scale.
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

        figures = {"Effects": self.plot}
        if self.sample:
            figures["Diagnostics"] = self.plot_diagnostics
        write_report(
            path, self.summary(), self.check().document() if self.sample else None, figures
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file for `batten.load`. The training rows are left out."""
        from batten.models.saving import CLASSES
        from batten.store import archive

        archive.write(path, self, CLASSES)

    def __repr__(self) -> str:
        return f"<{self.verb}: {self.formula}; {self.statistics['nobs']:,} rows>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


def _count(points: int | None) -> int | None:
    return None if points is None else whole_number("points", points, 2)
