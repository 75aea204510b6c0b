"""Seeded ways to hold rows out. Each gives the test rows, and the training rows, of every fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from batten.arrays import Array
from batten.data.columns import Column, Factor, as_factor, is_missing
from batten.data.frames import BlockTable
from batten.data.opening import as_table
from batten.errors import BattenError
from batten.limits import number_between, whole_number, within_limit
from batten.tables import Data, UserTable

_MOST_STRATA = 10  # distinct numbers, past which the quartiles are the strata


@dataclass(frozen=True)
class Fold:
    """`training` is None where it is every other row."""

    test: Array
    training: Array | None = None

    def trained(self, count: int) -> Array:
        """The training rows, among so many."""
        return np.delete(np.arange(count), self.test) if self.training is None else self.training

    def tables(self, table: BlockTable) -> tuple[BlockTable, BlockTable]:
        return table.take(self.trained(len(table))), table.take(self.test)


@dataclass(frozen=True)
class Resampling:
    """A scheme for `folds=`. `columns` are those that it reads, and `groups` one of labels."""

    make: Callable[[BlockTable, np.random.Generator], list[Fold]]
    columns: tuple[str, ...] = ()
    one_by_one: bool = False
    groups: tuple[str, ...] = ()


Folds: TypeAlias = Any  # a count, "loo", an array of labels, a scikit-learn splitter or a scheme
ByRow: TypeAlias = Any  # a column's name, or an array with a value for each row


def _read(table: BlockTable, source: ByRow, what: str) -> Column:
    """A column by name, or the user's array cut down to the table's rows."""
    if isinstance(source, str):
        column = table.column(source)
    else:
        are_labels = what in ("groups", "folds")
        column = table.vector(source, f"values of {what}", are_labels)[table.origin]
    if (gaps := is_missing(column)).any():
        raise BattenError(f"{what} is missing in row {table.origin[gaps.argmax()] + 1}.")
    return column


def _named(*sources: ByRow) -> tuple[str, ...]:
    return tuple(source for source in sources if isinstance(source, str))


def _shuffled(table: BlockTable, strata: ByRow, random: np.random.Generator) -> Array:
    """The rows in a random order, stratum by stratum. Numbers are stratified by quartile."""
    order = random.permutation(len(table))
    if strata is None:
        return order
    column = _read(table, strata, "strata")
    if not isinstance(column, Factor) and len(np.unique(column)) > _MOST_STRATA:
        column = np.quantile(column, [0.25, 0.5, 0.75]).searchsorted(column).astype(float)
    return order[np.argsort(as_factor(column).codes[order], kind="stable")]


def _from_labels(labels: Array) -> list[Fold]:
    order = np.argsort(labels, kind="stable")
    return [Fold(test) for test in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)]


def kfold(
    k: int = 10, *, repeats: int = 1, strata: ByRow = None, groups: ByRow = None
) -> Resampling:
    """Random folds of equal size.

    Args:
        k: The number of folds.
        repeats: How many times to draw them.
        strata: A column's name or an array, whose distribution every fold should share.
        groups: A column's name or an array; the rows of a group stay in one fold.
    """
    k = whole_number("The number of folds", k, 2)
    repeats = whole_number("repeats", repeats, 1)
    within_limit("points in a tuning grid", repeats)
    if strata is not None and groups is not None:
        raise BattenError("Give strata or groups, not both.")

    def labels(table: BlockTable, random: np.random.Generator) -> Array:
        if groups is None:
            order = _shuffled(table, strata, random)
            member = np.arange(len(table))
        else:
            codes = as_factor(_read(table, groups, "groups")).codes
            member = np.unique(codes, return_inverse=True)[1]
            order = random.permutation(member.max() + 1)
        if len(order) < k:
            units = "rows" if groups is None else "groups"
            raise BattenError(f"{k} folds need as many {units}, not {len(order)}.")
        return (np.argsort(order) % k)[member]

    def make(table: BlockTable, random: np.random.Generator) -> list[Fold]:
        return [fold for _ in range(repeats) for fold in _from_labels(labels(table, random))]

    return Resampling(make, _named(strata, groups), groups=_named(groups))


def holdout(prop: float = 2 / 3, *, strata: ByRow = None) -> Resampling:
    """One random split, with the share `prop` of the rows for training."""
    prop = number_between("prop", prop, 0, 1)

    def make(table: BlockTable, random: np.random.Generator) -> list[Fold]:
        taken = np.floor(np.arange(len(table) + 1) * prop + 0.5)
        test = np.sort(_shuffled(table, strata, random)[np.diff(taken) == 0])
        if not 0 < len(test) < len(table):
            raise BattenError(f"prop = {prop:g} of {len(table)} rows leaves one side empty.")
        return [Fold(test)]

    return Resampling(make, _named(strata))


def time_ordered(k: int = 5, *, by: ByRow = None) -> Resampling:
    """`k` stretches of time, each predicted from all before it.

    `by` is a column's name or an array of times; without it the rows are taken as they stand.
    Rows at one time stay together.
    """
    k = whole_number("The number of folds", k, 1)

    def make(table: BlockTable, _: np.random.Generator) -> list[Fold]:
        times = np.arange(len(table)) if by is None else _read(table, by, "by")
        if isinstance(times, Factor):
            raise BattenError("by must hold dates or numbers.")
        distinct, rank = np.unique(times, return_inverse=True)
        if len(distinct) <= k:
            raise BattenError(
                f"{k} time-ordered folds need more than {len(distinct)} distinct times."
            )
        stretch = rank * (k + 1) // len(distinct)
        return [
            Fold(np.flatnonzero(stretch == j), np.flatnonzero(stretch < j)) for j in range(1, k + 1)
        ]

    return Resampling(make, _named(by))


def leave_one_out() -> Resampling:
    """Each row in turn. The metric is taken once, over all the predictions."""
    return Resampling(lambda table, _: _from_labels(np.arange(len(table))), one_by_one=True)


def as_resampling(folds: Folds, response: Sequence[str]) -> Resampling:
    """From a count, an array of labels, a scikit-learn splitter or a scheme."""
    if isinstance(folds, Resampling):
        return folds
    if hasattr(folds, "get_n_splits"):
        return Resampling(lambda table, _: _from_splitter(folds, table, response))
    if np.ndim(folds) == 0:
        return leave_one_out() if folds == "loo" else kfold(folds)

    def make(table: BlockTable, _: np.random.Generator) -> list[Fold]:
        labelled = _from_labels(as_factor(_read(table, folds, "folds")).codes)
        if len(labelled) < 2:
            raise BattenError("The fold labels are all the same.")
        return labelled

    return Resampling(make)


def _from_splitter(splitter: Any, table: BlockTable, response: Sequence[str]) -> list[Fold]:
    y = table.column(response[0])
    try:
        pairs = splitter.split(np.empty((len(table), 1)), y.codes if isinstance(y, Factor) else y)
        return [Fold(test, training) for training, test in pairs]
    except ValueError as error:
        raise BattenError(
            f"The splitter failed: {error} For groups, use kfold(groups=...)."
        ) from error


def split(
    data: Data, prop: float = 0.75, *, strata: ByRow = None, seed: int | None = 0
) -> tuple[UserTable, UserTable]:
    """A training set with the share `prop` of the rows, and a test set, each in the rows' order."""
    import narwhals as nw

    table = as_table(data)
    scheme = holdout(prop, strata=strata)
    rows = BlockTable(table.block(scheme.columns), table)
    (fold,) = scheme.make(rows, np.random.default_rng(seed))
    training, test = (part.origin for part in fold.tables(rows))
    if table.kind == "pandas":
        return table.native.iloc[training], table.native.iloc[test]
    frame = nw.from_native(table.native, eager_only=True)
    return frame[training].to_native(), frame[test].to_native()
