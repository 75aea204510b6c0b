"""Which reader a path needs, and `read`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from batten.data.files.file import Contents, File
from batten.errors import BattenError

_PARQUET = re.compile(r"(?i)\.(parquet|parq|pq)(\.(gzip|gz|snappy|zstd?|br|lz4))?$")
_ARCHIVE = re.compile(r"(?i)\.(tar(\.(gz|bz2|xz|zst))?|tgz|7z|rar)$")
_OTHER_FORMATS = {
    "an SPSS file": (".sav", ".zsav", ".por"),
    "a SAS file": (".sas7bdat", ".xpt"),
    "one of R's own files, RDS or RData": (".rds", ".rda", ".rdata"),
    "a workbook in another format than xlsx": (".xls", ".xlsb", ".ods", ".numbers"),
    "JSON": (".json", ".jsonl", ".ndjson"),
}
_ARROW_ENDINGS = (".feather", ".arrow", ".ipc", ".dta")
_WORKBOOK_ENDINGS = (".xlsx", ".xlsm")
# Those that are neither Parquet nor plainly compressed text.
FOREIGN_ENDINGS = sum(_OTHER_FORMATS.values(), (".zip", *_ARROW_ENDINGS, *_WORKBOOK_ENDINGS))


def is_parquet(path: str) -> bool:
    return bool(_PARQUET.search(path))


def holds_parquet(path: str) -> bool:
    """Whether this is a Parquet file, a folder or a glob."""
    is_glob = re.search(r"[*?[]", path) and not os.path.exists(path)
    return is_parquet(path) or os.path.isdir(path) or bool(is_glob)


def _require_readable(path: str) -> None:
    if _ARCHIVE.search(path):
        raise BattenError(f"{path!r} is an archive that batten does not open. Unpack it first.")
    for name, endings in _OTHER_FORMATS.items():
        if path.lower().endswith(endings):
            raise BattenError(
                f"{path!r} is {name}, which batten does not read. Save it as CSV or Parquet."
            )


def contents_of(file: File) -> Contents:
    """The file's cells, read by the format that its name gives. Readers are imported as needed."""
    ending = Path(file.path).suffix.lower()
    with file.reading():
        if holds_parquet(file.path):
            from batten.data.files.parquet import parquet_contents

            return parquet_contents(file)
        _require_readable(file.path)
        if ending in _WORKBOOK_ENDINGS:
            from batten.data.files.workbook import workbook_contents

            return workbook_contents(file)
        if ending in _ARROW_ENDINGS:
            from batten.data.files.typed import typed_contents

            return typed_contents(file)
        from batten.data.files.delimited import Delimited

        return Delimited(file).contents()


def read(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    na: str | Sequence[str] | None = None,
    sheet: str | int | None = None,
    dates: str | None = None,
    quote: str | None = None,
    row_names: str | None = None,
    footer: int | None = None,
    text: str | Sequence[str] = (),
    columns: Sequence[str] = (),
) -> pd.DataFrame:
    """A file as a pandas frame, read as the verbs read a path. Options settle what is ambiguous.

    Args:
        path: Delimited text (perhaps compressed), Parquet, Feather, Stata or xlsx.
        sep: The separator; by default a comma, semicolon, tab or bar.
        decimal: The decimal mark, `"."` or `","`. The other may then group thousands.
        encoding: Of text that is not UTF-8.
        na: What marks a missing value besides an empty cell, in place of NA, N/A, #N/A and NaN.
        sheet: A workbook's sheet, by its name or its number from 1.
        dates: `"dmy"`, `"mdy"` or `"ymd"`, for dates such as 01/02/2021. Two-digit years run
            from 1969, or from the year that follows, as in `"dmy1930"`.
        quote: `"none"` if quotes are part of the text; `"double"` if they always enclose cells.
        row_names: `"yes"` if each row starts with a cell that the header lacks, or `"no"`.
        footer: How many rows at the end are not data.
        text: Columns to leave as text. Codes with leading zeros, such as 007, always are.
        columns: Some names in the header, to find it under a title.
    """
    from batten.data.files.table import loaded

    levels = dict.fromkeys([text] if isinstance(text, str) else text, ())
    file = File(
        os.path.expanduser(path),
        sep=sep,
        decimal=decimal,
        encoding=encoding,
        na=[na] if isinstance(na, str) else na,
        sheet=sheet,
        dates=dates,
        quote=quote,
        row_names=row_names,
        footer=footer,
        wanted=tuple(columns),
        text=levels,
    )
    table = loaded(contents_of(file))
    table.require_columns(levels)
    return table.using((), levels).native
