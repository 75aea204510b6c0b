"""Filling missing predictors from what the training rows held. The response is never used."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.data.columns import Column, Factor, as_factor, is_missing
from batten.data.frames import Table
from batten.data.rows import Block, Rows
from batten.data.summaries import level_counts
from batten.errors import BattenError
from batten.fitting.trees import Trees, from_sklearn, grow_pruned
from batten.frame.frame import checked_numbers

_MOST_LEVELS = 30  # a tree sees and predicts only a factor's commonest levels
_MOST_ROWS = 20_000  # that a tree learns from; a pruned tree gains little from more
_MOST_COLUMNS = 50  # past this, only columns that had gaps get a tree


@dataclass(frozen=True)
class Filler:
    """One column: its `typical` number and `sd`, or its `levels`, the commonest first."""

    name: str
    typical: float
    sd: float
    levels: tuple[str, ...] | None

    def features(self, column: Column | None, block: Block) -> Array:
        """Standardised numbers or indicators, (n, d); NaN where missing."""
        if column is None:
            return np.full((len(block), len(self.levels or "1")), np.nan)
        if self.levels is None:
            values = checked_numbers(column, block, self.name)
            return (values[:, None] - self.typical) / self.sd
        indicators = as_factor(column).recoded(self.levels)[:, None] == np.arange(len(self.levels))
        return np.where(is_missing(column)[:, None], np.nan, indicators)

    def filled(self, column: Column, gaps: Array, guesses: Array) -> Column:
        """The column with its gaps filled from guesses of `features`."""
        if self.levels is None:
            values = np.where(gaps, 0.0, column.codes if isinstance(column, Factor) else column)
            values[gaps] = self.typical + self.sd * guesses[0]
            return values
        factor = as_factor(column)
        levels = tuple(dict.fromkeys(factor.levels + self.levels))
        codes = factor.codes.astype(np.int32)
        places = np.array([levels.index(level) for level in self.levels])
        codes[gaps] = places[guesses.argmax(axis=0)]
        return Factor(codes, levels, factor.kind)


@dataclass(frozen=True)
class Imputer:
    fillers: tuple[Filler, ...]
    trees: dict[str, Trees]

    def filled(self, table: Table) -> Table:
        """The table with no gaps in the columns that this knows."""
        block = table.block(filler.name for filler in self.fillers if filler.name in table.names)
        changed = {}
        for filler in self.fillers:
            if filler.name in block.columns and (gaps := is_missing(block[filler.name])).any():
                guesses = np.zeros((1, gaps.sum()))
                if filler.name in self.trees:
                    guesses = self.trees[filler.name](
                        _others(self.fillers, filler, block.take(gaps))
                    )
                changed[filler.name] = filler.filled(block[filler.name], gaps, guesses)
        return table.replacing(changed)


def _others(fillers: Sequence[Filler], target: Filler, block: Block) -> Array:
    return np.hstack(
        [f.features(block.columns.get(f.name), block) for f in fillers if f is not target]
    )


def _filler(name: str, block: Block, method: str) -> Filler:
    column = block[name]
    if is_missing(column).all():
        raise BattenError(f"{name!r} has no values to impute from.")
    if isinstance(column, Factor):
        counts = level_counts(Rows(block), lambda b: b[name], False)
        commonest = sorted(counts, key=lambda level: -counts[level])[:_MOST_LEVELS]
        return Filler(name=name, typical=0.0, sd=1.0, levels=tuple(commonest))
    values = checked_numbers(column, block, name)[~np.isnan(column)]
    typical = np.median(values)
    if method == "mode":
        distinct, repeats = np.unique(values, return_counts=True)
        typical = distinct[repeats.argmax()]
    return Filler(name=name, typical=float(typical), sd=float(values.std()) or 1.0, levels=None)


def learn_imputer(table: Table, names: Sequence[str], method: str) -> Imputer:
    """By "median" or "mode" (a factor always by its mode), or by a "tree" on the other columns."""
    block = table.block(names)
    fillers = tuple(_filler(name, block, method) for name in names)
    trees = {}
    if method != "tree" or len(fillers) < 2:
        return Imputer(fillers, {})
    for filler in fillers:
        known = ~is_missing(block[filler.name])
        if len(fillers) <= _MOST_COLUMNS or not known.all():
            rows = Rows(block.take(known)).sample(_MOST_ROWS)
            target = filler.features(rows[filler.name], rows)
            trees[filler.name] = from_sklearn(
                [grow_pruned(_others(fillers, filler, rows), target, None)]
            )
    return Imputer(fillers, trees)
