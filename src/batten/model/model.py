"""The public model: the members that every method's has."""

import os
from collections.abc import Callable
from dataclasses import FrozenInstanceError, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data.frames import Table, make_table
from batten.data.streams.sources import Source
from batten.data.threads import computing
from batten.errors import BattenError
from batten.families import Family
from batten.fitting.convergence import Convergence
from batten.inference import checks
from batten.inference.diagnostics import (
    diagnostics_table,
    new_residuals,
    residuals_by_variable,
    training_residuals,
)
from batten.inference.partial_residuals import shown_rows
from batten.inference.residual_checks import residual_checks
from batten.inference.simulation import simulated
from batten.inference.statistics import Statistics
from batten.limits import whole_number
from batten.model import by_row, saving
from batten.model.by_row import Terms
from batten.model.curves import Curves
from batten.model.fit import Fit, Learnt
from batten.model.method import METHODS
from batten.present.document import Document, Section
from batten.present.summary import Check
from batten.tables import Columns, Data, Panels, Plot, UserTable


class Model:
    """A fitted model. It never changes, and tables come back as the kind of frame it was given."""

    _fit: Fit

    def __init__(self, fit: Fit) -> None:
        vars(self)["_fit"] = fit

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"cannot assign to {name!r}: a model never changes")

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(f"cannot delete {name!r}: a model never changes")

    def __repr__(self) -> str:
        return f"<{self.verb}: {self.formula}; {self._fit.statistics['nobs']:,} rows>"

    def _with(self, **changes: Any) -> Self:
        return type(self)(replace(self._fit, **changes))

    def _table(self, columns: Columns) -> UserTable:
        return make_table(columns, self._fit.library)

    @property
    def verb(self) -> str:
        """The name of the function that fitted it."""
        return self._fit.verb

    @property
    def formula(self) -> str:
        """The formula that was fitted."""
        return self._fit.formula

    @property
    def family(self) -> Family:
        """The family, with the values of any parameters that were estimated."""
        return self._fit.family

    @property
    def notes(self) -> tuple[str, ...]:
        """What the summary says under "Notes"."""
        return self._fit.notes

    @property
    def convergence(self) -> Convergence:
        """Whether the fit converged, why it stopped, and after how many steps."""
        return self._fit.convergence

    @property
    def workflow(self) -> Learnt | None:
        """For a model from a `Workflow`, the terms that it `selected` and its `parameters`."""
        return self._fit.workflow

    @property
    def statistics(self) -> Statistics:
        """The values of `glance()`, as a dict."""
        return dict(self._fit.statistics)

    @property
    def coef(self) -> "pd.Series[float]":
        """The coefficients by name; NaN where aliased."""
        return self._fit.coefficients()

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance of `coef`."""
        return self._fit.covariance()

    @property
    def fitted(self) -> Array:
        """The fitted mean of each row of the data; NaN in rows that were dropped."""
        return self.predict()

    @computing()
    def predict(self, new: Data = None, scale: str = "response", exclude: Terms = ()) -> Array:
        """Predictions for `new`, or for the training rows; NaN where a predictor is missing.

        `scale` is "response" or "link". `exclude` names terms to leave out.
        """
        compute = partial(by_row.predicted, scale=scale, exclude=exclude)
        return by_row.array_over(self._fit, new, compute)

    @computing()
    def interval(
        self,
        new: Data = None,
        kind: str = "confidence",
        level: float = 0.95,
        scale: str = "response",
        exclude: Terms = (),
        unconditional: bool = True,
    ) -> UserTable:
        """A table of `fit`, `se`, `lower` and `upper`.

        `kind` is "confidence" for the mean at each row, "simultaneous" for the mean at all these
        rows at once, or "prediction" for a new response, which includes the variance of a new or
        excluded group. Bands allow for the smoothness having been estimated; with
        `unconditional=False` they are mgcv's.
        """
        if kind == "simultaneous":
            rows = self._fit.fitted().table(new)
            if isinstance(rows, Source):
                raise BattenError(
                    "A simultaneous band needs its rows at once. Pass a grid of them."
                )
            new = None if new is None else rows
        compute = partial(by_row.intervals, kind=kind, level=level, unconditional=unconditional)
        return by_row.table_over(self._fit, new, partial(compute, scale=scale, exclude=exclude))

    @computing()
    def write_predictions(
        self,
        data: Data,
        path: str | os.PathLike[str],
        *,
        interval: str | None = None,
        level: float = 0.95,
        scale: str = "response",
        exclude: Terms = (),
        unconditional: bool = True,
    ) -> None:
        """Copy the data to a CSV or Parquet file, with `.fitted` added, in bounded memory.

        An `interval` of that kind adds `.se`, `.lower` and `.upper`.
        """
        bands = partial(by_row.intervals, self._fit, level=level, unconditional=unconditional)

        def columns(rows: Table) -> Columns:
            if interval:
                values = bands(rows, kind=interval, scale=scale, exclude=exclude)
            else:
                values = {"fit": by_row.predicted(self._fit, rows, scale=scale, exclude=exclude)}
            return by_row.as_added(self.family, values, len(rows), scale)

        self._fit.inputs.copy_with(data, path, columns)

    @computing()
    def residuals(self, kind: str = "response") -> Array:
        """Residuals of one `kind`: "response", "pearson", "deviance", "working" or "quantile".

        Quantile residuals are standard Gaussian if the model is right. For a discrete response
        they are randomised, the same way on every call.
        """
        fitted = self._fit.fitted()
        if not fitted.training.rows.streamed:
            return training_residuals(fitted, kind)
        return by_row.array_over(
            self._fit, None, lambda fit, rows: new_residuals(fit.fitted(), rows, kind)
        )

    @computing()
    def augment(self, new: Data = None, unconditional: bool = True) -> UserTable:
        """The data with `.fitted`, `.resid` and, where they apply, `.se`, `.hat` and `.cooksd`."""
        compute = partial(by_row.augmenting, unconditional=unconditional)
        return by_row.table_over(self._fit, new, compute, keep=True)

    @computing()
    def simulate(
        self, new: Data = None, draws: int = 1, seed: int | None = 0, exclude: Terms = ()
    ) -> Array:
        """Random responses from the fitted model, (rows, draws).

        Each new group, and each group of a term in `exclude`, gets a random effect of its own.
        """
        fitted = self._fit.fitted().without(exclude).for_responses()
        return simulated(fitted, new, whole_number("draws", draws, 1), seed)

    @computing()
    def tidy(self, unconditional: bool = False) -> UserTable:
        """A row for each parametric coefficient, as in the summary.

        `unconditional` errors also allow for the smoothness having been estimated.
        """
        return self._table(self._fit.tidy(unconditional))

    @computing()
    def smooths(self) -> UserTable:
        """A row for each smooth: `term`, `edf`, `ref_df`, `statistic` and `p_value`."""
        return self._table(self._fit.smooths())

    @computing()
    def glance(self) -> UserTable:
        """One row of statistics of the whole fit."""
        return self._table({name: np.array([value]) for name, value in self.statistics.items()})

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
    ) -> UserTable:
        """Each term's centred curve: `term`, `x`, `x2`, `level`, `fit`, `se`, `lower`, `upper`.

        `term` may be a term's name or a column's. On the "response" `scale`, the average of the
        rest of the model is added before the link is undone, and the band includes its error.
        """
        curves = Curves(self._fit, kind=kind, level=level, unconditional=unconditional)
        return self._table(curves.effects(term, scale, points))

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
    ) -> UserTable:
        """The slope in `column` of the linear predictor or, on the "response" `scale`, of the mean.

        Other columns are at typical values. A factor that changes the slope gets a curve a level;
        `exclude` a factor smooth or a random slope for the population's curve.
        """
        curves = Curves(self._fit, kind=kind, level=level, unconditional=unconditional)
        return self._table(curves.slopes(column, scale, exclude, points))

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
    ) -> UserTable:
        """The curve in `column` where `factor` is `first`, less that where it is `second`."""
        curves = Curves(self._fit, kind=kind, level=level, unconditional=unconditional)
        return self._table(curves.differences(column, factor, (first, second), points))

    @computing()
    def summary(self) -> Document:
        """The fit in words and tables. Print it, or leave it last in a notebook cell."""
        notes = [Section("Notes", lines=[f"- {note}" for note in self.notes])] if self.notes else []
        return Document(f"{self.verb}: {self.formula}", [*self._fit.sections(), *notes])

    @computing()
    def check(self) -> Check:
        """Look for trouble, and say in plain words what to do about it."""
        fit = self._fit
        of_residuals, tables = residual_checks(
            fit.fitted(), fit.statistics, fit.leverages(), fit.smoothed_keys
        )
        of_method, method_tables = fit.checks()
        findings = [checks.convergence(fit.convergence), *of_method, *of_residuals]
        return Check(findings, tables | method_tables, fit.library)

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
        ax: Panels = None,
        unconditional: bool = True,
    ) -> Plot:
        """Draw `effects()`, a panel a term, with partial `residuals` if asked.

        `ax` is an Axes, or one for each panel.
        """
        from batten.present.effect_plots import plot_effects

        fit = self._fit
        curves = Curves(fit, kind=kind, level=level, unconditional=unconditional)
        tables = curves.by_effect(term, scale)
        effects = (effect for effect, _ in tables)
        shown = (
            shown_rows(fit.fitted(), effects, residuals, scale) if fit.sample or residuals else {}
        )
        response = fit.frame.response.label if fit.frame.response and scale == "response" else None
        return plot_effects(tables, shown, response, rug, ax)

    @computing()
    def diagnostics(self) -> UserTable:
        """A row for each row used: `row`, `fitted`, `residual`, `standardised`, `hat`, and
        for the Q-Q plot `expected`, `lower` and `upper`.

        `fitted` is on the link scale. Residuals are quantile residuals where the family has a
        distribution other than the Gaussian, and otherwise deviance residuals. If the model is
        right, 95% of data sets have every standardised residual between `lower` and `upper`.
        """
        return self._table(diagnostics_table(self._fit.fitted(), self._fit.leverages()))

    @computing()
    def plot_diagnostics(self, *, predictors: bool = False, ax: Panels = None) -> Plot:
        """Draw `diagnostics()`: residuals against the fit, Q-Q, scale-location and leverage.

        With `predictors`, draw the residuals against each predictor instead.
        """
        from batten.present import diagnostic_plots

        fitted = self._fit.fitted()
        if predictors:
            return diagnostic_plots.plot_against_predictors(*residuals_by_variable(fitted), ax)
        table = diagnostics_table(fitted, self._fit.leverages())
        return diagnostic_plots.plot_diagnostics(table, self._fit.statistics.get("edf"), ax)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page: summary, effects, diagnostics and `check()`."""
        from batten.present.report import write_report

        figures: dict[str, Callable[[], object]] = {"Effects": self.plot}
        if self._fit.sample:
            figures["Diagnostics"] = self.plot_diagnostics
        check = self.check()._document() if self._fit.sample else None
        write_report(path, self.summary(), check, figures)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file for `batten.load`. The training rows are left out."""
        saving.write_fit(self._fit, path)


@computing()
def load(path: str | os.PathLike[str]) -> Model:
    """A model from the file that its `save` wrote. Nothing in the file is executed."""
    fit = saving.read_fit(path)
    return METHODS[fit.verb].model(fit)
