"""Files as pandas frames: delimited text, gzip, Parquet, xlsx and standard input."""

import csv
import glob
import gzip
import io
import itertools
import os
import sys
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from batten.data.files.cells import Spelling, decimal_mark, option
from batten.errors import BattenError, listing, one_of, unknown

_SEPARATORS = ",;\t|"
_MISSING = ("", "NA", "N/A", "#N/A", "NaN", "nan", "n/a", "<NA>")
_HEAD_LINES = 2_000
_SPARE = 4  # columns read past the header's, to see whether rows run over


@dataclass(frozen=True)
class File:
    """A path and how to read it. `wanted` are names that its header should hold, "." for all;
    `text` are columns to leave as text."""

    path: str
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    na: Sequence[str] | None = None
    sheet: str | int | None = None
    dates: str | None = None
    wanted: Sequence[str] = (".",)
    text: Collection[str] = ()
    held: list[bytes] = field(default_factory=list, repr=False)  # what a pipe gave

    def __post_init__(self) -> None:
        for name, choices in (("decimal", (".", ",")), ("dates", ("dmy", "mdy"))):
            if getattr(self, name) is not None:
                one_of(f"value of {name}", getattr(self, name), choices)
        if self.sep is not None and (
            len(self.sep) != 1 or self.sep in ('"', "\n", "\r", self.decimal)
        ):
            raise BattenError(
                f"The separator must be one character, and not the decimal mark: {self.sep!r}."
            )

    @cached_property
    def parquet_files(self) -> list[str]:
        """The Parquet files of a file, folder or glob; none if this is something else."""
        path = Path(self.path)
        if path.is_dir():
            found = (own for own in path.rglob("*") if own.is_file())
            found = (
                own
                for own in found
                if not any(part[0] in "._" for part in own.relative_to(path).parts)
            )
            files = sorted(
                str(own) for own in found if own.suffix.lower() in (".parquet", ".pq", "")
            )
            if not files:
                raise BattenError(f"The folder {self.path!r} holds no Parquet files.")
            return files
        files = [self.path] if path.exists() else sorted(glob.glob(self.path, recursive=True))
        return files if all(name.lower().endswith((".parquet", ".pq")) for name in files) else []

    @property
    def is_workbook(self) -> bool:
        return self.path.lower().endswith((".xlsx", ".xlsm"))

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn a reader's failure into one message."""
        try:
            yield
        except BattenError:
            raise
        except (UnicodeError, LookupError) as error:
            raise BattenError(
                f"Cannot read {self.path!r} as {self.encoding or 'UTF-8'} text ({error}). Give "
                "its encoding, "
                f"such as {option('encoding', 'cp1252')}, or 'utf-16'."
            ) from None
        except (OSError, ValueError, EOFError, csv.Error, zlib.error, zipfile.BadZipFile) as error:
            reason = getattr(error, "strerror", None) or str(error).strip()
            raise BattenError(f"Cannot read {self.path!r}: {reason}.") from None

    def frame(self) -> pd.DataFrame:
        """The whole file."""
        if self.is_workbook:
            with self.reading(), warnings.catch_warnings(action="ignore"):
                return self._workbook()
        if self.parquet_files:
            from batten.data.files.parquet import ParquetFiles

            return ParquetFiles(self).frame()
        return next(self.chunks(None))

    @property
    def _piped(self) -> bytes | None:
        """Input that can be read only once."""
        if not self.held and (self.path == "-" or not Path(self.path).is_file()):
            self.held.append(
                sys.stdin.buffer.read() if self.path == "-" else Path(self.path).read_bytes()
            )
        return self.held[0] if self.held else None

    def _open(self) -> TextIO:
        raw: Any = Path(self.path).open("rb") if self._piped is None else io.BytesIO(self._piped)  # noqa: SIM115
        if self.path.lower().endswith(".gz"):
            file, raw = raw, gzip.GzipFile(fileobj=raw)
            raw.myfileobj = file  # so that closing one closes both
        encoding = (
            "utf-8-sig"
            if (self.encoding or "utf8").lower().replace("-", "") == "utf8"
            else self.encoding
        )
        return io.TextIOWrapper(raw, encoding)

    @cached_property
    def layout(self) -> "Layout":
        with self.reading(), self._open() as file:
            lines = list(itertools.islice(file, _HEAD_LINES))
            if not "".join(lines).strip():
                raise BattenError(
                    f"{self.path!r} is empty, so it has no column {listing(self.wanted[:1])}."
                )
            if "\0" in lines[0]:
                raise UnicodeError("it holds zero bytes")
            tried = {sep: _records(lines, sep) for sep in self.sep or _SEPARATORS}
            scores = {
                sep: _header([cells for _, cells in own], self.wanted) for sep, own in tried.items()
            }
            sep = max(scores, key=lambda sep: scores[sep][0])
            if not scores[sep][0][0] and not self.sep:
                sep = _sniffed(lines) or sep
            records = tried[sep][scores[sep][1] :]
            names = _names(records[0][1], self.path)
            if len(names) == 1 and self.decimal == "," == sep:
                sep, records = ";", _records(lines, ";")[scores[sep][1] :]
            cells = [cell for _, own in records[1:] for cell in own]
            return Layout(sep, records[0][0], names, self.decimal or decimal_mark(cells, sep))

    def _spelling(self, decimal: str | None) -> Spelling:
        missing = frozenset(_MISSING if self.na is None else ("", *self.na))
        return Spelling(missing, decimal, self.decimal is not None, self.dates)

    def _parsed(self, rows: int | None, **options: Any) -> Iterator[pd.DataFrame]:
        layout = self.layout
        with self.reading(), self._open() as file:
            for _ in range(layout.lines_before):
                file.readline()
            shape = {"names": range(len(layout.names) + _SPARE), "index_col": False, "header": None}
            plain = {
                "sep": layout.sep,
                "skipinitialspace": layout.sep != " ",
                "keep_default_na": False,
                "low_memory": False,
            }
            yield from pd.read_csv(file, chunksize=rows, iterator=True, **shape, **plain, **options)

    def chunks(self, rows: int | None, verbatim: bool = False) -> Iterator[pd.DataFrame]:
        """Delimited text, `rows` at a time or all at once; `verbatim` leaves every cell as text."""
        layout, spelling, done = self.layout, self._spelling(self.layout.decimal), 0
        text = {j: str for j, name in enumerate(layout.names) if verbatim or name in self.text}
        # Marks of missing values are read as text, so that only a truly blank row looks blank.
        options = {
            "na_values": [""],
            "decimal": "," if layout.decimal == "," != layout.sep else ".",
        }
        for frame in self._parsed(rows, dtype=text, **options):
            frame = frame[~frame.isna().all(axis=1)]
            frame.index = pd.RangeIndex(done, done := done + len(frame))
            self._require_no_overflow(frame.iloc[:, -_SPARE:], frame)
            frame = frame.iloc[:, :-_SPARE]
            yield (
                frame.set_axis(layout.names, axis=1)
                if verbatim
                else self._typed(frame, layout.names, spelling)
            )

    def _require_no_overflow(self, spare: pd.DataFrame, frame: pd.DataFrame) -> None:
        for row in spare.index[spare.notna().any(axis=1)][:1]:
            raise BattenError(
                f"Row {row + 1} of {self.path!r} has {frame.loc[row].notna().sum()} cells, and "
                "the header "
                f"{len(self.layout.names)}. Name every column; or if the numbers have decimal "
                "commas, give "
                f"{option('decimal', ',')} and the separator with --sep."
            )

    def _typed(self, frame: pd.DataFrame, names: list[str], spelling: Spelling) -> pd.DataFrame:
        columns = {}
        for j, name in enumerate(names):
            column = frame.iloc[:, j]
            if column.dtype.kind == "O":
                strict = name in self.wanted or ("." in self.wanted and bool(name))
                column = spelling.typed(column, name, strict, name in self.text)
            elif column.dtype.kind in "iuf" and self.na:
                column = column.mask(
                    column.isin(pd.to_numeric(pd.Series(list(self.na)), errors="coerce"))
                )
            columns[j] = column
        return pd.DataFrame(columns, copy=False).set_axis(names, axis=1)

    def _workbook(self) -> pd.DataFrame:
        options = {"header": None, "dtype": object, "keep_default_na": False, "na_values": [""]}
        with pd.ExcelFile(self.path, engine="openpyxl") as book:
            sheets = book.sheet_names
            if self.sheet is not None:
                numbered = {str(i + 1): name for i, name in enumerate(sheets)} | {
                    name: name for name in sheets
                }
                if str(self.sheet) not in numbered:
                    raise unknown("sheet", self.sheet, sheets)
                sheets = [numbered[str(self.sheet)]]
            grids = {
                name: book.parse(name, **options).dropna(how="all").dropna(how="all", axis=1)
                for name in sheets
            }
        heads = {
            name: grid.head(100).fillna("").map(lambda cell: str(cell).strip()).to_numpy().tolist()
            for name, grid in grids.items()
            if len(grid)
        }
        if not heads:
            raise BattenError(f"{self.path!r} is empty.")
        scores = {name: _header(head, self.wanted) for name, head in heads.items()}
        best = [
            name
            for name in scores
            if scores[name][0][0] == max(score[0] for score, _ in scores.values())
        ]
        if len(best) > 1:
            raise BattenError(
                f"{self.path!r} has several sheets that could hold the data: {listing(best)}. "
                f"Choose one with {option('sheet', best[0])}."
            )
        header = scores[best[0]][1]
        names, body = (
            _names(heads[best[0]][header], self.path),
            grids[best[0]].iloc[header + 1 :].reset_index(drop=True),
        )
        return self._typed(body.infer_objects(), names, self._spelling(self.decimal))


@dataclass(frozen=True)
class Layout:
    sep: str
    lines_before: int  # the first row of data
    names: list[str]
    decimal: str | None


def _records(lines: list[str], sep: str) -> list[tuple[int, list[str]]]:
    """The records that are not blank, each with the number of lines up to its end."""
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=sep != " ")
    records = []
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                records.append((reader.line_num, [cell.strip() for cell in cells]))
    except csv.Error:  # a quote that this separator leaves open
        pass
    return records or [(len(lines), [""])]


def _header(records: list[list[str]], wanted: Sequence[str]) -> tuple[tuple[int, int], int]:
    """A score, and the header's place: the most wanted names, then the first that is full width."""
    widths = [len(_trimmed(cells)) for cells in records[:100]]
    usual = Counter(widths).most_common(1)[0][0]
    scores = [
        (len((set(wanted) - {"."}) & set(cells)), min(width, usual))
        for cells, width in zip(records, widths, strict=False)
    ]
    place = scores.index(max(scores))
    return (scores[place][0], widths[place]), place


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((j + 1 for j, cell in enumerate(cells) if cell), default=0)]


def _names(cells: list[str], path: str) -> list[str]:
    if not (names := _trimmed(cells)):
        raise BattenError(f"{path!r} has no header.")
    return names


def _sniffed(lines: list[str]) -> str | None:
    try:
        return csv.Sniffer().sniff("".join(lines[-20:])[:20_000], _SEPARATORS).delimiter
    except csv.Error:
        return None


def read(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    na: str | Sequence[str] | None = None,
    sheet: str | int | None = None,
    dates: str | None = None,
    columns: Sequence[str] = (),
) -> pd.DataFrame:
    """A file as a pandas frame, read as the verbs read a path. Options settle what is ambiguous.

    Args:
        path: Delimited text (perhaps `.gz`), Parquet or xlsx.
        sep: The separator; by default a comma, semicolon, tab or bar.
        decimal: The decimal mark, `"."` or `","`. The other may then group thousands.
        encoding: Of text that is not UTF-8.
        na: What marks a missing value besides an empty cell, in place of NA, N/A, #N/A and NaN.
        sheet: A workbook's sheet, by its name or its number from 1.
        dates: `"dmy"` or `"mdy"`, for dates such as 01/02/2021.
        columns: Some names in the header, to find it under a title.
    """
    marks = [na] if isinstance(na, str) else na
    return File(
        os.path.expanduser(path), sep, decimal, encoding, marks, sheet, dates, (".", *columns)
    ).frame()
