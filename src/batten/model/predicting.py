"""The members that give a value for each row."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from batten.arrays import Array
from batten.data.frames import Table, make_table
from batten.data.sources import Source
from batten.data.threads import computing
from batten.errors import BattenError
from batten.inference.unconditional import for_kind
from batten.limits import number_between, whole_number
from batten.model.core import Core

Terms = str | Sequence[str]


@dataclass(frozen=True, eq=False, repr=False)
class Predicting(Core):
    @computing()
    def predict(self, new: Any = None, scale: str = "response", exclude: Terms = ()) -> Array:
        """Predictions for `new`, or for the training rows; NaN where a predictor is missing.

        `scale` is "response" or "link". `exclude` names terms to leave out.
        """
        return self._over(new, lambda own, rows: own._fitted.without(exclude).predict(rows, scale))

    def _over(
        self, new: Any, compute: Callable[[Self, Any], Any], table: bool = False, keep: bool = False
    ) -> Any:
        """`compute(model, rows)`: an array or a `table`; by parts if the rows are streamed."""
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
            columns,
            [name for name in light._fitted.inputs.wanted if name in rows.names],
            keep,
            not table,
        )

    @computing()
    def interval(
        self,
        new: Any = None,
        kind: str = "confidence",
        level: float = 0.95,
        scale: str = "response",
        exclude: Terms = (),
        unconditional: bool = True,
    ) -> Any:
        """A table of `fit`, `se`, `lower` and `upper`.

        `kind` is "confidence" for the mean at each row, "simultaneous" for the mean at all these
        rows at once, or "prediction" for a new response, which includes the variance of a new or
        excluded group. Bands allow for the smoothness having been estimated; with
        `unconditional=False` they are mgcv's.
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
        unconditional: bool,
    ) -> dict[str, Array]:
        if not self.predictor.has_errors:
            raise self._lacks("interval()", "Use predict(), or gam() for a fit with bands.")
        fitted = self._fitted_for_band(unconditional, for_kind(kind)).without(exclude)
        if kind == "prediction":
            fitted = fitted.for_responses()
        return fitted.interval(new, kind, number_between("level", level, 0, 1), scale)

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
        unconditional: bool = True,
    ) -> None:
        """Copy the data to a CSV or Parquet file, with `.fitted` added, in bounded memory.

        An `interval` of that kind adds `.se`, `.lower` and `.upper`.
        """

        def columns(rows: Table) -> dict[str, Array]:
            if interval:
                found = self._interval(rows, interval, level, scale, exclude, unconditional)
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

        self._fitted.inputs.copy_with(data, path, columns)

    @property
    def fitted(self) -> Array:
        """The fitted mean of each row of the data; NaN in rows that were dropped."""
        return self.predict()

    @computing()
    def residuals(self, kind: str = "response") -> Array:
        """Residuals of one `kind`: "response", "pearson", "deviance", "working" or "quantile".

        Quantile residuals are standard Gaussian if the model is right. For a discrete response
        they are randomised, the same way on every call.
        """
        if not self._fitted.training.rows.streamed:
            return self._fitted.residuals(kind)
        return self._over(None, lambda own, rows: own._fitted.errors(rows, kind))

    @computing()
    def augment(self, new: Any = None, unconditional: bool = True) -> Any:
        """The data with `.fitted`, `.resid` and, where they apply, `.se`, `.hat` and `.cooksd`."""
        return self._over(
            new, lambda own, rows: own._augmented(rows, unconditional), table=True, keep=True
        )

    def _augmented(self, new: Table | None, unconditional: bool) -> dict[str, Array]:
        columns = self._fitted_for_band(unconditional).augmented(new)
        if new is None and (hat := self._leverages()) is not None:
            columns |= self._fitted.influence(hat, self.statistics["edf"])
        return columns

    @computing()
    def simulate(
        self, new: Any = None, draws: int = 1, seed: int | None = 0, exclude: Terms = ()
    ) -> Array:
        """Random responses from the fitted model, (rows, draws).

        Each new group, and each group of a term in `exclude`, gets a random effect of its own.
        """
        fitted = self._fitted.without(exclude).for_responses()
        return fitted.simulate(new, whole_number("draws", draws, 1), seed)
