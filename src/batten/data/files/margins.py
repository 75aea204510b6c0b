"""What people put around a table: titles above its header, and totals below its rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from batten.data.columns import tidied
from batten.data.files.file import File, option
from batten.errors import BattenError

HEAD_ROWS = 1_000  # these show how a file is laid out
_TAIL_ROWS = 4  # a row of totals may have notes below it
_NUMBER = re.compile(r"[+-]?\d[\d.,]*")
_TOTAL = re.compile(
    r"(?i)((grand |sub[ -]?)?total(s|e|es)?|totaal|sum|summe|gesamt(summe)?|mean|average)"
    r"( \(.*\))?:?"
)


def width_of(cells: Sequence[str]) -> int:
    """How many cells there are, up to the last that is filled."""
    return next((j for j in range(len(cells), 0, -1) if cells[j - 1].strip()), 0)


def find_header(
    rows: Sequence[Sequence[str]], wanted: Sequence[str]
) -> tuple[tuple[int, ...], int]:
    """How well the rows read as a table, and which is its header.

    That is the one with the most wanted names, or else the first of the usual width.
    """
    widths = [width_of(cells) for cells in rows]
    usual = Counter(widths).most_common(1)[0][0]
    names = set(map(tidied, wanted)) - {"."}
    scores = [
        (len(names.intersection(map(tidied, cells))) if names else 0, min(width, usual))
        for cells, width in zip(rows, widths, strict=True)
    ]
    place = scores.index(max(scores))
    found, width = scores[place]

    def is_worded(row: int) -> bool:
        return not any(_NUMBER.fullmatch(cell.strip()) for cell in rows[row])

    if place and not found and widths[place - 1] == usual - 1 and not is_worded(place):
        place -= 1  # R writes no name above its row names
    return (found, width > 1, is_worded(place), width, widths[place] > 1, -place), place


def names_of(header: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """The columns' names: tidied as cells are, and spelt as the formula spells them."""
    spellings = {tidied(name): name for name in wanted}
    return [spellings.get(name, name) for name in map(tidied, header)]


def without_footer(tables: Iterable[pa.Table], file: File) -> Iterator[tuple[int, pa.Table]]:
    """Arrow tables less the stated footer, each with the rows before it."""
    footer = int(file.footer or 0)
    tables = iter(tables)
    done = 0
    last = next(tables)
    head = last.slice(0, HEAD_ROWS)
    for table in tables:
        if len(table) < max(footer, _TAIL_ROWS) or not len(last):
            last = pa.concat_tables([last, table])
            continue
        yield done, last
        done += len(last)
        last = table
    if len(last) and str(last.column(0)[-1]) == "```":  # the end of a table copied from Markdown
        last = last.slice(0, len(last) - 1)
    if file.footer is None:
        _refuse_labelled_totals(
            head, last.slice(max(len(last) - _TAIL_ROWS, 0)), done + len(last), file
        )
    yield done, last.slice(0, max(len(last) - footer, 0))


def _refuse_labelled_totals(head: pa.Table, tail: pa.Table, count: int, file: File) -> None:
    """A label such as Total is a level if the model knows it, or if other rows have it too."""
    rows = zip(*(column.to_pylist() for column in tail.columns), strict=True)
    for row, cells in enumerate(rows, count - len(tail)):
        j, label = next(((j, c) for j, c in enumerate(cells) if c is not None), (0, None))
        if not (row and isinstance(label, str) and _TOTAL.fullmatch(tidied(label))):
            continue
        is_subtotal = "total" in label.lower() and None in cells
        is_level = head.column(j).to_pylist().count(label) > 1 and not is_subtotal
        if not is_level and label not in (file.text.get(tail.column_names[j]) or ()):
            raise totals_error(f"begins with {label!r}", row, count, file)


def totals_error(sign: str, row: int, count: int, file: File) -> BattenError:
    return BattenError(
        f"Row {row + 1} of {file.path!r} {sign}, so it looks like a row of totals. Remove it and "
        f"any subtotals, or leave out the last rows with {option('footer', count - row)}. If "
        "it is data, give a footer of 0."
    )
