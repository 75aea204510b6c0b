"""New rows' columns against what a model knows of them: their kind, and their levels."""

from collections.abc import Collection, Hashable

import numpy as np

from batten.data.columns import Column, Factor, as_factor, factor_of, is_missing, likeness, tidied
from batten.data.frames import BlockTable, Table
from batten.data.rows import Block
from batten.data.series import ZONED_TIME
from batten.errors import BattenError, listing
from batten.frame.frame import Domain, Frame


def matched(frame: Frame, table: Table, keys: Collection[str]) -> Block:
    """The columns that these variables need, with each level spelt as it was in training."""
    raw = table.block(frame.needs(keys))
    for name, column in raw.columns.items():
        domain = frame.columns[name]
        times = table.dates.get(name)
        if (times or domain.is_date) and not is_missing(column).all():
            _require_same_kind(name, domain, column, times)
    if isinstance(table, BlockTable):  # a fold is spelt as the rest of its table is
        return raw
    grouping = frame.needs(key for key in keys if frame.variables[key].random)
    return raw.with_columns(
        {name: _respelt(name, frame.columns[name], raw, name in grouping) for name in raw.columns}
    )


def _require_same_kind(name: str, domain: Domain, column: Column, times: str | None) -> None:
    if domain.is_date != bool(times):
        held = "dates" if times else "text" if isinstance(column, Factor) else "numbers"
        raise BattenError(
            f"{name!r} held {'dates' if domain.is_date else 'no dates'} in training, but holds "
            f"{held} here. Convert the column."
        )
    if times and domain.kind not in (times, "date"):
        then, now = ("no", "a") if times == ZONED_TIME else ("a", "no")
        raise BattenError(
            f"The times in {name!r} had {then} time zone in training, but have {now} zone here. "
            "Make them alike, as with tz_localize in pandas."
        )


def _respelt(name: str, domain: Domain, raw: Block, is_group: bool) -> Column:
    """A value that differs from one known level only by its type or outer spaces is that level.

    Any other near miss might be a level of its own, so it must not pass for a new group.
    """
    column = raw[name]
    if domain.levels is None:
        return _as_numbers(column, is_group) if isinstance(column, Factor) else column
    factor = as_factor(column)
    if factor.levels == domain.levels:
        return column
    is_unknown = Factor(np.arange(len(factor.levels)), factor.levels).recoded(domain.levels) < 0
    if not is_unknown.any() or not len(unseen := np.flatnonzero(is_unknown * factor.counts())):
        return column
    alike: dict[Hashable, list[str]] = {}
    for level in domain.levels:
        alike.setdefault(likeness(level), []).append(level)
    labels = list(factor.levels)
    is_text = isinstance(column, Factor) and "logical" not in (column.kind, domain.kind)
    for code in unseen:
        near = alike.get(likeness(labels[code]), [])
        same = [level for level in near if not is_text or tidied(level) == tidied(labels[code])]
        if len(same) == 1:
            labels[code] = same[0]
        elif near and is_group:
            row = raw.row_name(int(np.argmax(factor.codes == code)))
            raise BattenError(
                f"{name!r} is {labels[code]!r} in {row}, which the model has not seen, but which "
                f"is nearly {listing(near)}. Spell it as in training, or give a new group a name "
                "that differs by more than case, spaces or zeros."
            )
    return factor_of(factor.codes, labels, factor.kind)


def _as_numbers(column: Factor, is_group: bool) -> Column:
    """Text in a column that held numbers in training. As levels, "007" is the number 7."""
    if column.kind == "logical" or type(column) is not Factor:
        return column
    numbers = column.level_numbers
    if column.kind == "numerals" and not is_group:
        return np.append(numbers, np.nan)[column.codes]
    pairs = zip(column.levels, numbers, strict=True)
    return factor_of(column.codes, [a if np.isnan(b) else b for a, b in pairs], column.kind)
