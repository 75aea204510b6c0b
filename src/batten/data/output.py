"""Copying a table to a file with further columns, a part at a time. Its own pass untouched."""

import bz2
import functools
import gzip
import json
import lzma
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from batten.data.files.dates import Arrow
from batten.data.files.file import File
from batten.data.files.formats import FOREIGN_ENDINGS, holds_parquet, is_parquet
from batten.data.files.table import FileTable
from batten.data.frames import Levels, Table
from batten.data.opening import as_table
from batten.data.series import arrow_of_polars
from batten.data.streams.sources import Mapper
from batten.data.writing import replacing, require_apart
from batten.errors import BattenError
from batten.tables import Data

_COMPRESSIONS: dict[str, Any] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", fileobj=file),
    ".bz2": functools.partial(bz2.open, mode="wb"),
    ".xz": functools.partial(lzma.open, mode="wb"),
}
_WRITTEN_ROWS = 2**16  # at a time, as text


def copy_with(
    data: Data,
    path: str | os.PathLike[str],
    compute: Mapper,
    wanted: Sequence[str],
    text: Mapping[str, Levels],
) -> None:
    """Write the data and the columns that `compute` makes, as Parquet or CSV by the path's ending.

    From text to text, the cells, the separator and the decimal mark stay as they were.
    """
    name = os.fspath(path).lower()
    ending = Path(path).suffix.lower()
    if ending in (*FOREIGN_ENDINGS, ".zst"):
        raise BattenError(f"Predictions are written as CSV or Parquet, not as {ending}.")
    if isinstance(data, str | os.PathLike | File):
        require_apart(_inputs(data.path if isinstance(data, File) else os.fspath(data)), [path])
    table = as_table(data, wanted, streams=True, text=text)
    if is_parquet(name):
        table.through(None, functools.partial(_write_parquet, path, compute))
        return
    with ExitStack() as stack:
        target: Any = sys.stdout.buffer if name == "-" else stack.enter_context(replacing(path))
        if ending in _COMPRESSIONS:
            target = stack.enter_context(_COMPRESSIONS[ending](target))
        _write_text(target, table.tables(), compute, "\t" if ".tsv" in name[-8:] else None)


def _inputs(path: str) -> list[str | Path]:
    path = os.path.expanduser(path)
    if not holds_parquet(path):
        return [path]
    from batten.data.files.parquet import parquet_paths

    return [path, *parquet_paths(path)[1]]


def _added(part: Table, compute: Mapper) -> dict[str, pa.Array]:
    """The new columns, under names that the table does not have yet."""
    columns = compute(part)
    suffix = ""
    while any(name + suffix in part.names for name in columns):
        suffix += "_"
    return {name + suffix: pa.array(values, from_pandas=True) for name, values in columns.items()}


def _as_arrow(part: Table) -> pa.Table:
    if isinstance(part, FileTable):
        return part.kept()
    if part.kind == "pyarrow":
        return part.native
    if part.kind == "polars":
        return pa.table(list(map(arrow_of_polars, part.native.get_columns())), part.names)
    labels = [name for name in part.native.index.names if name not in (None, *part.native.columns)]
    frame = part.native.reset_index(labels) if labels else part.native
    columns = [_array(series) for _, series in frame.items()]
    return pa.table(columns, list(map(str, frame.columns)))


def _array(series: pd.Series) -> Arrow:
    """A pandas column. One that no Arrow type holds, such as numbers among words, is text."""
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    values = getattr(series.dtype, "categories", series)  # pd.cut gives categories of intervals
    if isinstance(values.dtype, pd.PeriodDtype | pd.IntervalDtype):
        series = series.map(str, na_action="ignore")
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return _array(series.astype(object).map(str, na_action="ignore"))


def _write_parquet(path: str | os.PathLike[str], compute: Mapper, parts: Iterator[Table]) -> None:
    import pyarrow.parquet as pq

    with replacing(path) as target, ExitStack() as stack:
        writer = None
        for part in parts:
            added = _added(part, compute)
            arrow = _as_arrow(part)
            for name, column in added.items():
                arrow = arrow.append_column(name, column)
            repeats = [field.name for field in arrow.schema if not pa.types.is_floating(field.type)]
            try:
                writer = writer or stack.enter_context(
                    pq.ParquetWriter(target, arrow.schema, use_dictionary=repeats)
                )
                writer.write_table(arrow.cast(writer.schema))
            except pa.ArrowException as error:
                raise BattenError(
                    f"The rows cannot be written as Parquet ({error}). Write CSV instead."
                ) from None


def _write_text(target: BinaryIO, parts: Iterator[Table], compute: Mapper, sep: str | None) -> None:
    for j, part in enumerate(parts):
        added = _added(part, compute)
        decimal = "."
        if isinstance(part, FileTable):
            arrow = part.stored
            header = part.contents.header
            sep = sep or part.contents.sep
            if part.contents.sep and part.contents.decimal == "," != sep:
                decimal = ","
        else:
            arrow = _as_arrow(part)
            header = arrow.column_names
        if j == 0:
            target.write(_lines([pa.array([name]) for name in (*header, *added)], sep or ","))
        columns = [*arrow.columns, *added.values()]
        for start in range(0, len(part), _WRITTEN_ROWS):
            cells = [_as_text(column.slice(start, _WRITTEN_ROWS), decimal) for column in columns]
            target.write(_lines(cells, sep or ","))


def _as_text(column: Arrow, decimal: str) -> Arrow:
    held = column.type
    if pa.types.is_dictionary(held):
        return _as_text(column.cast(held.value_type), decimal)
    if getattr(held, "extension_name", "").startswith("pandas."):  # periods and intervals
        return _as_text(_array(column.to_pandas()), decimal)
    if pa.types.is_floating(held):
        text = pc.if_else(pc.is_nan(column), None, column).cast(pa.string())
        is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        text = pc.if_else(is_whole, pc.binary_join_element_wise(text, ".0", ""), text)
        return text if decimal == "." else pc.replace_substring(text, ".", decimal)
    if pa.types.is_nested(held):
        spell = functools.partial(json.dumps, default=str, ensure_ascii=False)
        return pa.array([v if v is None else spell(v) for v in column.to_pylist()], pa.string())
    if pa.types.is_temporal(held) or pa.types.is_boolean(held) or "binary" in str(held):
        series = column.to_pandas()
        spelt = series.map(str) if series.dtype == object else series.astype(str)
        return pa.array(spelt.where(series.notna()), from_pandas=True).cast(pa.string())
    if isinstance(held, pa.BaseExtensionType):
        return pa.array([v if v is None else str(v) for v in column.to_pylist()], pa.string())
    return column.cast(pa.string())


def _lines(columns: Sequence[Arrow], sep: str) -> bytes:
    """Columns of text as rows, with quotes only where a cell needs them."""
    cells = []
    for column in columns:
        needs_quotes = pc.match_substring_regex(column, rf'["\r\n{re.escape(sep)}]')
        if pc.any(needs_quotes).as_py():
            doubled = pc.replace_substring(column, '"', '""')
            column = pc.if_else(
                needs_quotes, pc.binary_join_element_wise('"', doubled, '"', ""), column
            )
        cells.append(column)
    rows = pc.binary_join_element_wise(*cells, sep, null_handling="replace")
    return "\n".join([*rows.to_pylist(), ""]).encode()
