"""Learnt codings of factors: `factor`, `relevel`, `interaction` and `as.numeric`."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from batten.arrays import Array
from batten.data.columns import Column, Factor, as_factor, factor_of


@dataclass(frozen=True)
class Relevel:
    """Put `levels` in this order under these `labels`.

    Other values are missing if the list is `closed`; otherwise they follow as further levels.
    """

    levels: tuple[str, ...]
    labels: tuple[str, ...]
    closed: bool = False
    kind: str = "declared"

    def __call__(self, column: Column) -> Factor:
        factor = as_factor(column)
        known = set(self.levels)
        others = () if self.closed else tuple(name for name in factor.levels if name not in known)
        return factor_of(factor.recoded(self.levels + others), self.labels + others, self.kind)


@dataclass(frozen=True)
class Interaction:
    """The combinations that occur, the first factor varying fastest."""

    separator: str = "."

    def __call__(self, *columns: Column) -> Factor:
        import pandas as pd

        combined = as_factor(columns[0])
        for factor in map(as_factor, columns[1:]):
            size = len(combined.levels)
            missing = (combined.codes < 0) | (factor.codes < 0)
            pairs = np.where(missing, np.nan, factor.codes * float(size) + combined.codes)
            codes, found = pd.factorize(pairs, sort=True)
            labels = [
                combined.levels[pair % size] + self.separator + factor.levels[pair // size]
                for pair in found.astype(int).tolist()
            ]
            combined = factor_of(codes, labels, "declared")
        return combined


@dataclass(frozen=True)
class ToText:
    """`as.character`: the labels, with no order of their own."""

    def __call__(self, column: Column) -> Factor:
        factor = as_factor(column)
        return Factor(factor.codes, factor.levels)


@dataclass(frozen=True)
class ToNumbers:
    """Each value's rank among `levels` from 1; with no levels, the number that it spells."""

    levels: tuple[str, ...] = ()

    def __call__(self, column: Column) -> Array:
        factor = as_factor(column)
        if not self.levels:
            return np.append(factor.level_numbers, np.nan)[factor.codes]
        codes = factor.recoded(self.levels)
        return np.where(codes < 0, np.nan, codes + 1.0)


Coding: TypeAlias = Relevel | Interaction | ToText | ToNumbers
