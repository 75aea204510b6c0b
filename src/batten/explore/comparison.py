"""Several models' predictions and residuals on one table, and plots that compare them."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.bases.spline import Spline
from batten.data.columns import Factor
from batten.data.frames import Table
from batten.data.opening import as_table
from batten.data.threads import computing
from batten.errors import BattenError, listing, silently, unknown
from batten.explore.grids import data_grid, seq_range
from batten.frame.expressions import Field
from batten.frame.frame import RESPONSE
from batten.inference.diagnostics import new_residuals
from batten.inference.intervals import band
from batten.model.linear import LinearFit
from batten.model.model import Model
from batten.tables import Columns, Data, Panels, Plot, UserTable


def _table_for(data: Data, models: Mapping[str, Model]) -> Table:
    """The data as the models read it."""
    if not models:
        raise BattenError("Name at least one model, as in line=fit.")
    if strange := [name for name, model in models.items() if not isinstance(model, Model)]:
        raise BattenError(
            f"{strange[0]}= is not a fitted model, nor one of this function's options."
        )
    inputs = [model._fit.inputs for model in models.values()]
    text = {name: levels for each in inputs for name, levels in each.text_columns.items()}
    return as_table(data, [name for each in inputs for name in each.wanted], text=text)


def _response(model: Model, table: Table) -> Array:
    observed = model._fit.fitted().observed(table)
    if observed is None:
        response = model._fit.frame.response
        raise BattenError(f"The data lack the response, {response and response.label}.")
    return observed[RESPONSE]


@computing()
def _errors(model: Model, table: Table) -> Array:
    table = model._fit.fitted().table(table)
    _response(model, table)
    return new_residuals(model._fit.fitted(), table)


def _joined(table: Table, values: Mapping[str, Array], name: str, wide: bool) -> UserTable:
    """The table with a column for each model, or one copy of it for each, named in `model`."""
    if any(column.ndim > 1 for column in values.values()):
        raise BattenError(
            "A model with several outputs has no single prediction. Use its predict()."
        )
    if taken := [new for new in (values if wide else ("model", name)) if new in table.names]:
        raise BattenError(
            f"The data already have a column {listing(taken)}. Rename it, or the model."
        )
    if wide:
        return table.with_columns(values)
    copies = [
        table.with_columns({"model": np.full(len(table), label), name: column})
        for label, column in values.items()
    ]
    if table.kind == "pandas":
        joined = pd.concat(copies, ignore_index=True)
        joined.insert(0, "model", joined.pop("model"))
        return joined
    import narwhals as nw

    stacked = nw.concat([nw.from_native(copy) for copy in copies])
    return stacked.select("model", *table.names, name).to_native()


@computing()
def predictions(data: Data, /, *, wide: bool = False, **models: Model) -> UserTable:
    """The data with each model's predictions: long, in `model` and `pred`; or a column a model."""
    table = _table_for(data, models)
    values = {name: model.predict(table) for name, model in models.items()}
    return _joined(table, values, "pred", wide)


@computing()
def residuals(data: Data, /, *, wide: bool = False, **models: Model) -> UserTable:
    """The data with each model's residuals: long, in `model` and `resid`; or a column a model."""
    table = _table_for(data, models)
    values = {name: _errors(model, table) for name, model in models.items()}
    return _joined(table, values, "resid", wide)


def _known_errors(model: Model, data: Data) -> Array:
    if data is None and isinstance(model, Model):
        errors = model.residuals()
    else:
        errors = _errors(model, _table_for(data, {"model": model}))
    if np.isnan(errors).all():
        raise BattenError("No row has both a response and a prediction.")
    return errors[~np.isnan(errors)]


def rmse(model: Model, data: Data = None) -> float:
    """The root mean squared residual, over the rows of `data` that have one."""
    return float(np.sqrt(np.mean(np.square(_known_errors(model, data)))))


def mae(model: Model, data: Data = None) -> float:
    """The mean absolute residual, over the rows of `data` that have one."""
    return float(np.mean(abs(_known_errors(model, data))))


def _knots(model: Model, column: str) -> Array:
    """The knots of the model's unpenalised splines in a column."""
    terms = model._fit.linear.design.terms if isinstance(model._fit, LinearFit) else ()
    margins = [margin for term in terms if not term.smooths for margin in term.margins]
    bases = [
        getattr(m, "basis", None)
        for m in margins
        if model._fit.frame.variables[m.keys[0]].expression == Field(column)
    ]
    inner = [b.knots[b.degree + 1 : -b.degree - 1] for b in bases if isinstance(b, Spline)]
    return np.concatenate([[], *inner])


def _curve(
    model: Model, grid: Table, interval: str | None, level: float
) -> list[tuple[str, Columns]]:
    """A table for each of the model's outputs, with its name."""
    if model.family.outputs or not (interval and model._fit.predictor.has_errors):
        values = model.predict(grid).reshape(len(grid), -1).T
        lines = [band(output, np.nan * output, 0.0) for output in values]
        return list(zip(model.family.outputs or [""], lines, strict=True))
    table = model.interval(grid, interval, level)
    return [("", {name: np.asarray(table[name]) for name in ("fit", "lower", "upper")})]


def _as_labels(table: Table, column: str) -> Array:
    return table.series(column).astype(str).to_numpy(object)


def _first_predictor(table: Table, model: Model, by: str | None) -> str | None:
    names = [name for name in model._fit.frame.columns if name != by and name in table.names]
    return min(names, key=lambda name: isinstance(table.column(name), Factor), default=None)


def plot_fits(
    data: Data,
    /,
    x: str | None = None,
    *,
    by: str | None = None,
    interval: str | None = "confidence",
    level: float = 0.95,
    knots: bool = True,
    ax: Panels = None,
    **models: Model,
) -> Plot:
    """Draw the data and each model's `interval` along one column, the others at typical values.

    A binary response is drawn as two rugs, with the probability between them.

    Args:
        data: A frame with the response and the predictors.
        x: The column along the axis; by default the first model's first number.
        by: A factor that gets a colour for each level; several models then get a panel each.
        interval: The kind of band, or None.
        level: Its level.
        knots: Whether to mark the knots of regression splines.
        ax: Where to draw.
        **models: The models, named as the legend should name them.
    """
    from batten.present.fit_plots import Line, Scatter, plot_curves

    table = _table_for(data, models)
    first = next(iter(models.values()))
    x = x or _first_predictor(table, first, by)
    if x is None or x not in table.names:
        raise unknown("column", x, table.names)
    responses = (model._fit.frame.response for model in models.values())
    labels = {response.label for response in responses if response}
    if len(labels) > 1:
        raise BattenError(f"The models have different responses: {listing(sorted(labels))}.")
    values: Any = table.column(x)
    along = {x: seq_range(table.series(x), 300)} if not isinstance(values, Factor) else {}
    crossed = [*([by] if by else []), *([] if along else [x])]
    curves: list[Line] = []
    for name, model in models.items():
        grid = as_table(data_grid(table, *crossed, model=model, **along))
        places: Any = grid.column(x) if along else _as_labels(grid, x)
        groups = _as_labels(grid, by) if by else np.full(len(grid), "")
        marks: Any = _knots(model, x) if knots and along else []
        with silently():
            outputs = _curve(model, grid, interval, level)
        for (output, curve), group in itertools.product(outputs, dict.fromkeys(groups)):
            rows = {key: column[groups == group] for key, column in (curve | {"x": places}).items()}
            label = " ".join(filter(None, [group, output]))
            curves.append(Line(model=name, group=label, table=rows, knots=marks))
    scatter = Scatter(
        x=values if along else _as_labels(table, x),
        y=_response(first, table),
        groups=_as_labels(table, by) if by else None,
        labels=(x, labels.pop(), by),
        is_date=x in table.dates,
        of_levels=first.family.takes_levels,
    )
    return plot_curves(scatter, curves, ax)


@computing()
def plot_residuals(data: Data, /, *, ax: Panels = None, **models: Model) -> Plot:
    """Draw the distribution of each model's `residuals` on the data."""
    from batten.present.fit_plots import plot_distributions

    table = _table_for(data, models)
    return plot_distributions(
        {name: _known_errors(model, table) for name, model in models.items()}, ax
    )
