"""A quadratic penalty on the coefficients of one term."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from batten.arrays import Array


@dataclass(frozen=True)
class Penalty:
    """sp * b'Sb, for S = axes' diag(values) axes. With no `axes`, S is diag(values).

    `sp` is NaN where it is to be estimated. Whatever a term's penalties all leave free must be
    whole columns of the term, as it is in the eigenbasis of their sum.
    """

    values: Array
    axes: Array | None = None
    label: str = ""
    sp: float = math.nan

    @cached_property
    def diagonal(self) -> Array:
        return self.values if self.axes is None else self.values @ np.square(self.axes)

    def root(self, columns: Array) -> Array:
        """R, for which R'R is S among these columns."""
        if self.axes is None:
            values = self.values[columns]
            return np.diag(np.sqrt(values))[values > 0]
        return np.sqrt(self.values)[:, None] * self.axes[:, columns]

    def matrix(self, columns: Array) -> Array:
        """S among these columns."""
        if self.axes is None:
            return np.diag(self.values[columns])
        root = self.root(columns)
        return root.T @ root

    def for_levels(self, chosen: Array) -> "Penalty":
        """For the term repeated for each level of a factor, on the levels that `chosen` marks."""
        if self.axes is None:
            return replace(self, values=np.outer(chosen, self.values).ravel())
        picker = np.eye(len(chosen))[chosen > 0]
        values = np.tile(self.values, len(picker))
        return replace(self, values=values, axes=np.kron(picker, self.axes))
