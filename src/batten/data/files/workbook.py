"""Workbooks. A column of one type keeps it, and any other is text."""

import datetime
import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from typing import Any

import openpyxl
import pyarrow as pa

from batten.data.files.cells import decimal_mark, form_of
from batten.data.files.file import Contents, File, held, option
from batten.data.files.margins import HEAD_ROWS, find_header, names_of, without_footer
from batten.errors import BattenError, listing, unknown

_TYPES = ({int}, {int, float}, {bool}, {datetime.datetime}, {datetime.timedelta})


def workbook_contents(file: File) -> Contents:
    header, *rows = _table(file)
    rows = [row + (None,) * (len(header) - len(row)) for row in rows]
    columns = {
        j: [row[j] for row in rows]
        for j, name in enumerate(header)
        if name is not None or any(row[j] is not None for row in rows)
    }
    written = [_text(header[j]) for j in columns]
    names = names_of(written, file.wanted)
    texts = [
        [c if isinstance(c := row[j], str) else "" for j in columns] for row in rows[:HEAD_ROWS]
    ]
    decimal = file.decimal or decimal_mark(texts, names, file)
    if not decimal and not any(form_of(cell) == "dotted" for row in texts for cell in row):
        decimal = "."
    is_read = (not file.wanted or not {name, "."}.isdisjoint(file.wanted) for name in names)
    marks = [decimal if decimal and as_text else "." for as_text in is_read]
    table = pa.table(list(map(_array, columns.values(), marks)), names)
    [(_, table)] = without_footer([table], file)
    spelt = {field.name for field in table.schema if field.type == pa.string()}
    return Contents(
        file=file,
        names=names,
        header=written,
        pieces=held(table),
        spelt=spelt,
        decimal=decimal,
        may_have_totals=True,
    )


def _table(file: File) -> list[tuple[object, ...]]:
    """The header and the rows, from the sheet that has the most wanted names."""
    with (
        _without_remarks(),
        open(file.path, "rb") as stored,
        closing(openpyxl.load_workbook(stored, read_only=True, data_only=True)) as book,
    ):
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        if file.sheet is not None:
            numbered = {str(i + 1): sheet for i, sheet in enumerate(book.worksheets)} | sheets
            if str(file.sheet) not in numbered:
                raise unknown("sheet", file.sheet, sheets)
            sheets = {str(file.sheet): numbered[str(file.sheet)]}
        grids = {name: rows for name, sheet in sheets.items() if (rows := _rows(sheet))}
    if not grids:
        raise BattenError(f"{file.path!r} is empty.")
    headers = {
        name: find_header([list(map(_text, row)) for row in rows[:100]], file.wanted)
        for name, rows in grids.items()
    }
    most = max(score[0] for score, _ in headers.values())
    best = [name for name, (score, _) in headers.items() if score[0] == most]
    if len(best) > 1:
        raise BattenError(
            f"{file.path!r} has several sheets that could hold the data: {listing(best)}. "
            f"Choose one with {option('sheet', best[0])}."
        )
    header, *rows = grids[best[0]][headers[best[0]][1] :]
    return [header + (None,) * (max(map(len, rows), default=0) - len(header)), *rows]


@contextmanager
def _without_remarks() -> Iterator[None]:
    """Hide openpyxl's warnings on what it would not save again, such as styles.

    `catch_warnings` puts back all the filters, so under threads it can undo another's changes.
    """
    filters: Any = warnings.filters
    entry = ("ignore", None, UserWarning, re.compile(r"openpyxl\."), 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        with suppress(ValueError):  # the filters were reset meanwhile
            filters.remove(entry)


def _rows(sheet: Any) -> list[tuple[object, ...]]:
    sheet.reset_dimensions()  # some programs record them wrongly
    rows = (tuple(map(_value, row)) for row in sheet.rows)
    return [row for row in rows if any(_text(cell).strip() for cell in row)]


def _value(cell: openpyxl.cell.ReadOnlyCell) -> object:
    """What a cell holds; or for a code in a format such as 00000 or 000-00-0000, what it shows."""
    value = cell.value
    if type(value) is not int or value < 0 or not (layout := _code_layout(cell.number_format)):
        return value
    places = layout.count("0")
    digits = str(value).zfill(places)
    return digits[:-places] + layout.replace("0", "{}").format(*digits[-places:])


@lru_cache
def _code_layout(number_format: str) -> str | None:
    layout = re.sub(r'[\\"]|;.*', "", number_format)
    return layout if re.fullmatch("0[-0]*0", layout) else None


def _text(cell: object, decimal: str = ".") -> str:
    if isinstance(cell, float):
        return repr(cell).replace(".", decimal)
    return "" if cell is None else str(cell)


def _array(cells: list[Any], decimal: str) -> pa.Array:
    types = set(map(type, cells)) - {type(None)}
    if types and any(types <= alike for alike in _TYPES):
        is_long = int in types and max(abs(cell or 0) for cell in cells) > 2**53
        if not is_long:
            return pa.array(cells)
    return pa.array([_text(cell, decimal) or None for cell in cells], pa.string())
