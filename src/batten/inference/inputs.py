"""Reading new data for a fitted model, which knows the columns that it needs and their types."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data.frames import Table
from batten.data.sources import Source, as_table
from batten.design.expressions import fields
from batten.design.frame import Frame
from batten.solvers.imputation import Imputer


@dataclass(frozen=True)
class Inputs:
    frame: Frame
    imputer: Imputer | None

    @property
    def wanted(self) -> list[str]:
        """Every column that new data may usefully have."""
        response = fields(self.frame.response.expression) if self.frame.response else []
        imputing = [filler.name for filler in self.imputer.fillers] if self.imputer else []
        return list(
            dict.fromkeys(
                [*self.frame.columns, *response, *imputing, *filter(None, [self.frame.weights])]
            )
        )

    @property
    def text_columns(self) -> list[str]:
        """Those that a file must leave as text, since they held levels in training."""
        return [
            name
            for name, domain in self.frame.columns.items()
            if domain.levels and domain.kind != "logical"
        ]

    def table(self, new: Any) -> Table:
        """New data as a table. A bare array serves where the model was fitted to arrays."""
        names = list(self.frame.columns)
        if isinstance(new, np.ndarray | list | tuple | range | pd.Series | float | int):
            if len(names) == 1 and np.ndim(new) <= 1:
                new = {names[0]: new}
            elif np.shape(new)[1:] == (len(names),) and set(names) <= {"x", "x1", "x2", "x3", "x4"}:
                new = dict(zip(sorted(names), np.transpose(new), strict=True))
        table = as_table(new, self.wanted, streams=True, text=self.text_columns)
        return (
            self.imputer.filled(table) if self.imputer and not isinstance(table, Source) else table
        )

    def copy_with(
        self, data: Any, path: str | os.PathLike[str], added: Callable[[Table], dict[str, Array]]
    ) -> None:
        """Copy the data to a file, with the columns `added` to each part of it."""
        from batten.data.output import copy_with

        copy_with(data, path, added, self.wanted, self.text_columns)
