"""The two kinds of column: numbers (float64, NaN if missing) and factors."""

import math
import re
import unicodedata
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from batten.arrays import Array

LOGICAL_LEVELS = ("FALSE", "TRUE")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?")
_LOGICAL_SPELLINGS = {"True": "TRUE", "False": "FALSE", "true": "TRUE", "false": "FALSE"}


@dataclass(frozen=True)
class Factor:
    """Codes into `levels`, with -1 for a missing value.

    `kind` says where the order of the levels comes from: "text" has none of its own,
    "declared" and "ordered" keep the order given, "numerals" go by the numbers that they spell,
    and "logical" is FALSE, TRUE.
    """

    codes: Array
    levels: tuple[str, ...]
    kind: str = "text"

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Factor":
        return replace(self, codes=self.codes[rows])

    def labels(self) -> Array:
        """Each row's level, or None."""
        return np.array([*self.levels, None], dtype=object)[self.codes]

    def counts(self) -> Array:
        """Rows in each level."""
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    def recoded(self, levels: tuple[str, ...]) -> Array:
        """Each row's position in `levels`, or -1."""
        if levels == self.levels:
            return self.codes
        position = {level: i for i, level in enumerate(levels)}
        lookup = [
            position.get(label, position.get(_LOGICAL_SPELLINGS.get(label, label), -1))
            for label in self.levels
        ]
        return np.array([*lookup, -1], dtype=np.int32)[self.codes]

    @cached_property
    def level_numbers(self) -> Array:
        """The number that each level spells, or NaN."""
        return np.array([_parse_number(level) for level in self.levels], dtype=float)


@dataclass(frozen=True)
class AlmostNumbers(Factor):
    """Part of a file's column that is numbers but for some words, the first a `cell` in `row`."""

    row: int = 0
    cell: str = ""


Column: TypeAlias = Array | Factor


def _parse_number(text: str) -> float:
    try:
        return float(text) if "_" not in text else np.nan
    except ValueError:
        return np.nan


def tidied(text: str) -> str:
    """Texts that look alike are alike: no outer or no-break spaces, and accents composed."""
    return unicodedata.normalize("NFC", text.replace("\N{NO-BREAK SPACE}", " ").strip("\0").strip())


def likeness(level: str) -> Hashable:
    """The same for levels that differ only by case, spaces, leading zeros or a number's form."""
    text = "".join(unicodedata.normalize("NFKC", level).casefold().split())
    return Decimal(text) if _NUMBER.fullmatch(text) else re.sub(r"(?<!\d)0+(?=\d)", "", text)


def label_of(value: object) -> str:
    """A value as a level: 1, 1.0 and "1" are the same one."""
    if type(value) in (str, int):
        return str(value)
    if isinstance(value, bool | np.bool_):
        return LOGICAL_LEVELS[int(value)]
    if isinstance(value, float | np.floating):
        exact = float(value).is_integer() and abs(float(value)) <= 2**53
        return str(int(value)) if exact else f"{value:.15g}"
    return str(value)


def factor_of(codes: Array, values: Sequence[object], kind: str = "text") -> Factor:
    """A factor from codes into `values`. Values with the same label become one level."""
    labels = tuple(map(label_of, values))
    factor = Factor(codes, labels, kind)
    distinct = tuple(dict.fromkeys(labels))
    return Factor(factor.recoded(distinct), distinct, kind)


def logical(truth: Array, missing: Array | None = None) -> Factor:
    """A logical column."""
    codes = truth.astype(np.int32)
    if missing is not None:
        codes[missing] = -1
    return Factor(codes, LOGICAL_LEVELS, "logical")


def as_factor(column: Column) -> Factor:
    """A factor as it is, or numbers as levels in increasing order."""
    if isinstance(column, Factor):
        return column
    import pandas as pd

    codes, values = pd.factorize(column, sort=True)
    if (abs(values) <= 2**53).all() and (values == (whole := values.astype(np.int64))).all():
        return Factor(codes.astype(np.int32), tuple(map(str, whole.tolist())), "declared")
    return factor_of(codes, values.tolist(), "declared")


def is_missing(column: Column) -> Array:
    """Which rows lack a value."""
    if isinstance(column, Factor):
        return column.codes < 0
    missing: Any = np.isnan(column)
    return missing.any(axis=1) if missing.ndim == 2 else missing


def is_complete(column: Column) -> bool:
    """A quick test that nothing is missing or infinite."""
    if isinstance(column, Factor):
        return bool(column.codes.min(initial=0) >= 0)
    return math.isfinite(np.vdot(column, column)) or bool(np.isfinite(column).all())


def common_order(orders: Collection[tuple[Any, ...]]) -> tuple[Any, ...] | None:
    """The declared order of levels that all the others are part of, if there is one."""
    longest = max(orders, key=len)
    place = {level: i for i, level in enumerate(longest)}
    for levels in orders:
        places = [place.get(level, -1) for level in levels]
        if -1 in places or places != sorted(places):
            return None
    return longest


def numerically(levels: Sequence[str]) -> list[str]:
    """Levels that spell numbers, in increasing order. Long integers have only their digits."""

    def key(level: str) -> tuple[float, int, str]:
        return _parse_number(level.replace(",", "")), len(level), level

    return sorted(levels, key=key)


def sorted_levels(levels: Sequence[str]) -> tuple[str, ...]:
    """Levels in alphabetical order, ignoring case; of two that differ only so, lower first."""
    return tuple(sorted(levels, key=lambda level: (level.casefold(), level.swapcase())))
