"""CSV and its relatives, as tables of the cells' text."""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import re
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from batten.data.files.cells import decimal_mark
from batten.data.files.dates import Arrow
from batten.data.files.file import Contents, File, option
from batten.data.files.margins import HEAD_ROWS, find_header, names_of, width_of, without_footer
from batten.errors import BattenError, listing

COMPRESSIONS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda raw: pa.CompressedInputStream(raw, "zstd"),
}
CHUNK_ROWS = 2**18
_SPARE = 2  # columns read past the widest of the first rows, to see whether later ones run over
_QUOTE_ADVICE = (
    f"Close the quote; or if quotes are part of the text, give {option('quote', 'none')}."
)


class Delimited:
    """The layout of a file, learnt from its first lines, and the rows below its header."""

    def __init__(self, file: File) -> None:
        self.file = file
        path = Path(file.path)
        self.quoting: Any = csv.QUOTE_NONE if file.quote == "none" else csv.QUOTE_MINIMAL
        self.piped = None  # input that can be read only once
        if file.path == "-" or not path.is_file():
            self.piped = sys.stdin.buffer.read() if file.path == "-" else path.read_bytes()
        with self._opened() as text:
            lines = list(itertools.islice(text, HEAD_ROWS))
        if not "".join(lines).strip():
            lacking = f", so it has no column {listing(file.wanted[:1])}" if file.wanted else ""
            raise BattenError(f"{file.path!r} is empty{lacking}.")
        if "\0" in lines[0]:
            raise UnicodeError("it holds zero bytes")
        self.sep, place = self._separator(lines)
        (self.lines_before, header), *records = self._records(lines, self.sep)[place:]
        rows = [cells for _, cells in records]
        self.header = header[: width_of(header)]
        if not self.header:
            raise BattenError(f"{file.path!r} has no header.")
        if self._has_row_names(rows, lines[self.lines_before :]):
            self.header.insert(0, "")
        self.names = names_of(self.header, file.wanted)
        self.widest = max(map(len, [self.header, *rows]))
        self.decimal = file.decimal or decimal_mark(rows, self.names, file)
        # Spaces after a separator belong to the cell, unless they stand before its quotes.
        self.padded = self.sep != " " and any(
            cell.startswith(' "')
            for cells in csv.reader((x for x in lines if ' "' in x), delimiter=self.sep)
            for cell in cells
        )

    @contextmanager
    def _opened(self) -> Iterator[TextIO]:
        path = Path(self.file.path)
        encoding = self.file.encoding or "utf-8"
        with self.file.reading(), ExitStack() as stack:
            raw: Any = stack.enter_context(
                path.open("rb") if self.piped is None else io.BytesIO(self.piped)
            )
            if path.suffix.lower() in COMPRESSIONS:
                raw = stack.enter_context(COMPRESSIONS[path.suffix.lower()](raw))
            elif path.suffix.lower() == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(raw))
                members = [n for n in archive.namelist() if not re.search(r"^__MACOSX/|/$", n)]
                if len(members) != 1:
                    raise ValueError(f"it must hold one table, not {listing(members) or 'none'}")
                raw = stack.enter_context(archive.open(members[0]))
            is_utf8 = encoding.lower().replace("-", "") == "utf8"
            yield io.TextIOWrapper(raw, "utf-8-sig" if is_utf8 else encoding, newline="")

    def _records(self, lines: list[str], sep: str) -> list[tuple[int, list[str]]]:
        """The records that are not blank, each with the number of lines up to its end."""
        reader = csv.reader(lines, delimiter=sep, quoting=self.quoting, skipinitialspace=sep != " ")
        records = []
        try:
            for cells in reader:
                records += [(reader.line_num, cells)] if width_of(cells) else []
        except csv.Error:  # a quote that this separator leaves open
            pass
        return records or [(len(lines), [""])]

    def _separator(self, lines: list[str]) -> tuple[str, int]:
        """The separator with which the lines read best, and the header's place."""
        head = lines[:100]
        candidates = self.file.sep or ",;\t|" + " " * ('" "' in lines[0])  # as R's write.table
        rows = {
            sep: [cells for _, cells in self._records(head, sep)]
            for sep in candidates
            if sep == candidates[0] or any(sep in line for line in head)
        }
        found = {sep: find_header(rows[sep], self.file.wanted) for sep in rows}
        sep = max(found, key=lambda sep: found[sep][0])
        _, place = found[sep]
        is_one_column = width_of(rows[sep][place]) == 1
        return ";" if is_one_column and sep == self.file.decimal else sep, place

    def _has_row_names(self, rows: list[list[str]], lines: list[str]) -> bool:
        """R starts each row with a quoted name, which has no name in the header."""
        if self.file.row_names or not rows or {len(r) for r in rows} != {len(self.header) + 1}:
            return self.file.row_names == "yes"
        firsts = [cells[0] for cells in rows]
        quoted = lines[0].startswith('"')
        numbered = firsts == [str(i + 1) for i in range(len(rows))]
        filled = any(cells[-1].strip() for cells in rows)
        if len(set(firsts)) < len(firsts) or not (quoted or numbered or filled):
            return False
        if quoted and (filled or (numbered and lines[0].count('"') < 2 * len(self.header))):
            return True
        raise BattenError(
            f"The rows of {self.file.path!r} have one cell more than its header. Say whether "
            f"they start with row names, with {option('row_names', 'yes')} or 'no'. If the "
            f"numbers have decimal commas, give {option('decimal', ',')}."
        )

    def _tables(self) -> Iterator[pa.Table]:
        done = 0
        with self._opened() as text:
            for _ in range(self.lines_before):
                text.readline()
            try:
                for frame in pd.read_csv(
                    text,
                    sep=self.sep,
                    quoting=self.quoting,
                    skipinitialspace=self.padded,
                    names=range(self.widest + _SPARE),
                    index_col=False,
                    dtype=pd.ArrowDtype(pa.string()),
                    keep_default_na=False,
                    na_values=[""],
                    low_memory=False,
                    chunksize=CHUNK_ROWS,
                ):
                    columns = [pa.array(column.array) for _, column in frame.items()]
                    table = _without_blank_rows(pa.table(columns, list(map(str, frame))))
                    self._require_whole_rows(table, done)
                    done += len(table)
                    yield pa.table(table.columns[: len(self.names)], self.names)
            except pd.errors.ParserError as error:
                if not (found := re.search(r"EOF inside string.* (\d+)", str(error))):
                    raise
                raise BattenError(
                    f"A quote in row {int(found[1]) + 1} of {self.file.path!r} is never closed. "
                    f"{_QUOTE_ADVICE}"
                ) from None

    def _require_whole_rows(self, table: pa.Table, done: int) -> None:
        """Refuse cells past the header's, and a cell of several lines that reads as rows."""
        width = len(self.names)
        sep = re.escape(self.sep)
        for column in table.columns if self.file.quote is None else ():
            if not any(b"\n" in chunk or b"\r" in chunk for chunk in _stored_text(column)):
                continue
            is_rows = pc.and_(
                pc.match_substring_regex(column, r"[\r\n]"),
                pc.greater_equal(pc.count_substring(column, self.sep), width - 1),
            )
            number = rf"[{sep}\r\n]{' *' * self.padded}-?\d[\d.,]*[{sep}\r\n]"
            is_rows = pc.and_(is_rows, pc.match_substring_regex(column, number))
            if (row := pc.index(is_rows, True).as_py()) >= 0:
                raise BattenError(
                    f"A quote in row {done + row + 1} of {self.file.path!r} takes in the rows "
                    f"after it. {_QUOTE_ADVICE} If the cell is right, give 'double'."
                )
        for column in table.columns[width:]:
            if (row := pc.index(_filled(column), True).as_py()) >= 0:
                raise BattenError(
                    f"Row {done + row + 1} of {self.file.path!r} has more cells than the header's "
                    f"{width}. Name every column; or if the numbers have decimal commas, give "
                    f"{option('decimal', ',')} and the separator with --sep."
                )

    def contents(self) -> Contents:
        path = Path(self.file.path)
        packing = 4 if path.suffix.lower() in (*COMPRESSIONS, ".zip") else 1
        return Contents(
            file=self.file,
            names=self.names,
            header=self.header,
            pieces=[lambda _: without_footer(self._tables(), self.file)],
            spelt=set(self.names),
            size=path.stat().st_size * packing if self.piped is None else 0,
            sep=self.sep,
            decimal=self.decimal,
            may_have_totals=True,
        )


def _stored_text(column: Arrow) -> Iterator[bytes]:
    """The bytes of all the cells, which are far quicker to search than each cell."""
    return (bytes(memoryview(chunk.buffers()[2] or b"")) for chunk in column.chunks)


def _filled(column: Arrow) -> Arrow:
    return pc.fill_null(pc.invert(pc.utf8_is_space(column)), False)


def _without_blank_rows(table: pa.Table) -> pa.Table:
    filled = pa.scalar(False)
    for column in table.columns:
        filled = pc.or_(filled, _filled(column))
        if pc.all(filled).as_py():
            return table
    return table.filter(filled)
