"""Reading new data for a fitted model, which knows the columns that it needs and their types."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from batten.data.columns import LOGICAL_LEVELS
from batten.data.frames import Levels, Table, is_records
from batten.data.opening import as_table
from batten.data.streams.sources import Source
from batten.fitting.imputation import Imputer
from batten.frame.codings import Relevel
from batten.frame.expressions import Coded, Field, fields
from batten.frame.frame import Domain, Frame, Variable
from batten.tables import Columns, Data


@dataclass(frozen=True)
class Inputs:
    frame: Frame
    imputer: Imputer | None

    @cached_property
    def wanted(self) -> list[str]:
        """Every column that new data may usefully have."""
        response = fields(self.frame.response.expression) if self.frame.response else []
        imputing = [filler.name for filler in self.imputer.fillers] if self.imputer else []
        weights = [self.frame.weights] if self.frame.weights else []
        return list(dict.fromkeys([*self.frame.columns, *response, *imputing, *weights]))

    @cached_property
    def text_columns(self) -> dict[str, Levels]:
        """Those that held levels in training, which a file must leave as text."""
        domains = dict(self.frame.columns)
        response = self.frame.response
        if response and len(columns := fields(response.expression)) == 1:
            domains.setdefault(columns[0], response.domain if _keeps_labels(response) else Domain())
        levels: dict[str, Levels] = {
            filler.name: filler.levels
            for filler in (self.imputer.fillers if self.imputer else ())
            if filler.levels and not set(filler.levels) <= set(LOGICAL_LEVELS)
        }
        return levels | {
            name: domain.levels
            for name, domain in domains.items()
            if domain.levels and domain.kind != "logical"
        }

    def table(self, new: Data) -> Table:
        """New data as a table. A bare array serves where the model was fitted to arrays."""
        names = list(self.frame.columns)
        is_bare = isinstance(new, np.ndarray | list | tuple | range | pd.Series | float | int)
        if is_bare and not is_records(new):
            if len(names) == 1 and np.ndim(new) <= 1:
                new = {names[0]: new}
            elif np.shape(new)[1:] == (len(names),) and set(names) <= {"x", "x1", "x2", "x3", "x4"}:
                new = dict(zip(sorted(names), np.transpose(new), strict=True))
        table = as_table(new, self.wanted, streams=True, text=self.text_columns)
        if self.imputer and not isinstance(table, Source):
            return self.imputer.filled(table)
        return table

    def copy_with(
        self, data: Data, path: str | os.PathLike[str], added: Callable[[Table], Columns]
    ) -> None:
        """Copy the data to a file, with the columns `added` to each part of it."""
        from batten.data.output import copy_with

        copy_with(data, path, added, self.wanted, self.text_columns)


def _keeps_labels(response: Variable) -> bool:
    """Whether the response's levels are its column's own text."""
    x = response.expression
    if isinstance(x, Coded) and isinstance(x.coding, Relevel):
        return x.coding.labels == x.coding.levels and isinstance(x.arguments[0], Field)
    return isinstance(x, Field)
