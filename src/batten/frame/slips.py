"""Slips in a column of text: words among numbers, and one level spelt in two ways."""

import re
from collections.abc import Hashable, Iterable

import numpy as np

from batten.arrays import Array
from batten.data.columns import AlmostNumbers, Factor, likeness
from batten.data.rows import Block, Rows
from batten.errors import BattenError, warn
from batten.frame.expressions import not_numbers

_DRESSED_NUMBER = re.compile(r"[-+−(]?\s*[$€£¥]?\s*-?\d[\d.,'’\s]*[%$€£)]?")  # 12%, $1,200, 1 200
_MOST_COMPARED = 1_000  # more levels than this are identifiers, which nobody typed
# Words are slips in a column of numbers if they fill at most this share of its rows, or if there
# are at least this many different numbers, and this many for each word.
_RARE_SHARE = 0.02
_MANY_NUMBERS = 5
_NUMBERS_PER_WORD = 3
_USUAL_PER_SLIP = 3  # rows of a level for each of one like it, if that is a misspelling


def refuse_stray_text(rows: Rows, key: str, label: str, counts: dict[str, int]) -> None:
    """Refuse a text column that is numbers but for a few cells, even in rows that were dropped."""
    if _are_numbers(counts).all():
        example = rows.sample(1)
        if isinstance(column := example[key], AlmostNumbers):
            raise not_numbers(column, example, label)
        if isinstance(column, Factor) and _has_strays(dict.fromkeys(column.levels, 0) | counts):
            word = column.levels[int(_are_numbers(column.levels).argmin())]
            raise BattenError(
                f"{label!r} holds numbers as text, beside {word!r} in a row that is left out. "
                f"Convert the column. If the values are categories, write factor({label})."
            )

    def refuse(block: Block) -> int:
        if np.isnan(block[key].level_numbers[block[key].codes]).any():
            raise not_numbers(block[key], block, label)
        return 0

    if _has_strays(counts):
        rows.reduce(refuse)


def _are_numbers(levels: Iterable[str]) -> Array:
    return ~np.isnan(Factor(np.empty(0), tuple(levels)).level_numbers)


def _has_strays(counts: dict[str, int]) -> bool:
    plain = _are_numbers(counts)
    spelt = plain | np.array([bool(_DRESSED_NUMBER.fullmatch(level)) for level in counts])
    sizes = np.array(list(counts.values()))
    many_numbers = spelt.sum() >= max(_MANY_NUMBERS, _NUMBERS_PER_WORD * (~spelt).sum())
    rare_text = spelt.sum() >= 2 and sizes[~spelt].sum() <= _RARE_SHARE * sizes.sum()
    return not plain.all() and bool(many_numbers or rare_text)


def warn_of_misspelling(label: str, counts: dict[str, int]) -> None:
    """Name a rare level that is a common one but for its case, spaces or a full stop."""
    if len(counts) > _MOST_COMPARED:
        return
    commonest: dict[Hashable, str] = {}
    for level in sorted(counts, key=counts.__getitem__, reverse=True):
        usual = commonest.setdefault(likeness(level.rstrip(". ")), level)
        if _USUAL_PER_SLIP * counts[level] <= counts[usual]:
            warn(
                f"{label!r} has the level {usual!r}, and in {counts[level]:,} of its rows "
                f"{level!r}, which is fitted as another. Correct those cells; or if the levels "
                f"do differ, write factor({label})."
            )
            return
