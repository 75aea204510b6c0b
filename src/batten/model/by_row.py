"""A fit's values for each row of some data, part by part where the rows are streamed."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from batten.arrays import Array
from batten.data.frames import Table, make_table
from batten.data.streams.sources import Source
from batten.data.threads import computing
from batten.families import Family
from batten.inference.diagnostics import augmented, influence_columns
from batten.inference.intervals import interval_table
from batten.inference.unconditional import for_kind
from batten.limits import number_between
from batten.model.fit import Fit
from batten.tables import Columns, Data, UserTable

Terms: TypeAlias = str | Sequence[str]


def array_over(fit: Fit, new: Data, compute: Callable[[Fit, Table | None], Array]) -> Array:
    """`compute(fit, rows)`, for `new` or the training rows."""
    rows = fit.fitted().table(new)
    if not isinstance(rows, Source):
        return compute(fit, None if new is None else rows)

    def columns(light: Fit, part: Table) -> Columns:
        values = compute(light, part)
        if values.ndim == 1:
            return {"fit": values}
        return {f"fit_{j + 1}": column for j, column in enumerate(values.T)}

    return _streamed(fit, rows, columns, is_training=new is None, as_array=True)


def table_over(
    fit: Fit, new: Data, compute: Callable[[Fit, Table | None], Columns], keep: bool = False
) -> UserTable:
    """The same for a table. With `keep`, the data's own columns come first."""
    rows = fit.fitted().table(new)
    if not isinstance(rows, Source):
        values = compute(fit, None if new is None else rows)
        return rows.with_columns(values) if keep else make_table(values, fit.library)

    def columns(light: Fit, part: Table) -> Columns:
        return {name: column for name, column in compute(light, part).items() if name != "row"}

    return _streamed(fit, rows, columns, is_training=new is None, keep=keep)


def _streamed(
    fit: Fit,
    source: Source,
    compute: Callable[[Fit, Table], Columns],
    *,
    is_training: bool,
    keep: bool = False,
    as_array: bool = False,
) -> UserTable:
    """Each task gets the fit without its training rows."""
    light = replace(fit, sample=None, strict=not is_training)

    def columns(part: Table) -> Columns:
        with computing():
            return compute(light, part)

    wanted = [name for name in light.inputs.wanted if name in source.names]
    return source.mapped(columns, wanted, keep, as_array)


def predicted(fit: Fit, rows: Table | None, *, scale: str, exclude: Terms) -> Array:
    return fit.fitted().without(exclude).predict(rows, scale)


def intervals(
    fit: Fit,
    rows: Table | None,
    *,
    kind: str,
    level: float,
    scale: str,
    exclude: Terms,
    unconditional: bool,
) -> Columns:
    if not fit.predictor.has_errors:
        raise fit.lacks("interval()", "Use predict(), or gam() for a fit with bands.")
    fitted = fit.fitted(unconditional, for_kind(kind)).without(exclude)
    if kind == "prediction":
        fitted = fitted.for_responses()
    return interval_table(fitted, rows, kind, number_between("level", level, 0, 1), scale)


def augmenting(fit: Fit, rows: Table | None, *, unconditional: bool) -> Columns:
    columns = augmented(fit.fitted(unconditional), rows)
    if rows is None and (hat := fit.leverages()) is not None:
        columns |= influence_columns(fit.fitted(), hat, fit.statistics["edf"])
    return columns


def as_added(family: Family, values: Columns, count: int, scale: str) -> Columns:
    """The predictions of `count` rows as columns for a file, a set for each output."""
    labels = family.outputs if scale == "response" else family.prefixes
    suffixes = [f"_{label}" for label in labels] if values["fit"].size > count else [""]
    names = {"fit": ".fitted", "se": ".se", "lower": ".lower", "upper": ".upper"}
    return {
        added + suffix: values[name].reshape(count, len(suffixes))[:, j]
        for j, suffix in enumerate(suffixes)
        for name, added in names.items()
        if name in values
    }
