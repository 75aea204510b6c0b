"""Copying a table to a file with further columns, a part at a time."""

import gzip
import io
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import pandas as pd

from batten.arrays import Array
from batten.data.files import File
from batten.data.frames import Table
from batten.data.sources import Mapper, Source, TextSource, as_table
from batten.data.writing import replacing, require_apart
from batten.errors import BattenError


def _parts(table: Table) -> Iterator[Table]:
    return table.tables() if isinstance(table, Source) else iter([table])


def _apart(columns: Mapping[str, Array], taken: Sequence[str]) -> dict[str, Array]:
    """The new columns under names that the table does not have yet."""
    suffix = ""
    while any(name + suffix in taken for name in columns):
        suffix += "_"
    return {name + suffix: column for name, column in columns.items()}


def _as_pandas(table: Table) -> pd.DataFrame:
    """With whole numbers left whole where some are missing."""
    if table.kind == "pandas":
        return table.native.reset_index(drop=True)
    return (table.native.to_arrow() if table.kind == "polars" else table.native).to_pandas(
        integer_object_nulls=True
    )


def copy_with(
    data: Any,
    path: str | os.PathLike[str],
    compute: Mapper,
    wanted: Sequence[str],
    text: Sequence[str],
) -> None:
    """Write the data and the columns that `compute` makes, as Parquet or CSV by the path's ending.

    From text to text, the cells, the separator and the decimal mark stay as they were.
    """
    file = File(os.path.expanduser(data)) if isinstance(data, str | os.PathLike) else data
    name = os.fspath(path).lower()
    if name.endswith((".xlsx", ".xls")):
        raise BattenError("Predictions are written as CSV or Parquet, not as a workbook.")
    if isinstance(file, File):
        require_apart([file.path, *file.parquet_files], [path])
        file = replace(file, wanted=tuple(wanted), text=tuple(text))
    table = as_table(file, wanted, streams=True, text=text)
    with ExitStack() as stack:
        target: Any = sys.stdout.buffer if name == "-" else stack.enter_context(replacing(path))
        if name.endswith((".parquet", ".pq")):
            _write_parquet(target, table, compute)
            return
        if name.endswith(".gz"):
            target = stack.enter_context(gzip.GzipFile("", "wb", fileobj=target))
        is_text = isinstance(file, File) and not (file.parquet_files or file.is_workbook)
        _write_text(
            target, table, compute, file if is_text else None, "\t" if ".tsv" in name[-7:] else None
        )


def _write_parquet(target: Any, table: Table, compute: Mapper) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with ExitStack() as stack:
        writer = None
        for part in _parts(table):
            try:
                own = (
                    part.native
                    if part.kind == "pyarrow"
                    else pa.Table.from_pandas(_as_pandas(part), preserve_index=False)
                )
                for name, column in _apart(compute(part), part.names).items():
                    own = own.append_column(name, pa.array(column, from_pandas=True))
                plain = [field.name for field in own.schema if pa.types.is_floating(field.type)]
                repeats = [name for name in own.column_names if name not in plain]
                writer = writer or stack.enter_context(
                    pq.ParquetWriter(target, own.schema, use_dictionary=repeats)
                )
                writer.write_table(own.cast(writer.schema))
            except pa.ArrowException as error:
                raise BattenError(
                    f"The rows cannot be written as Parquet ({error}). Write CSV instead."
                ) from None


def _write_text(
    target: Any, table: Table, compute: Mapper, file: File | None, sep: str | None
) -> None:
    cells = file and file.chunks(
        table.chunk_rows if isinstance(table, TextSource) else None, verbatim=True
    )
    sep = sep or (file.layout.sep if file else ",")
    decimal = "," if file and file.layout.decimal == "," != sep else "."
    for j, part in enumerate(_parts(table)):
        own = next(cells).reset_index(drop=True) if cells else _as_pandas(part)
        added = pd.DataFrame(_apart(compute(part), part.names))
        text = io.StringIO()
        pd.concat([own, added], axis=1).to_csv(
            text, sep=sep, decimal=decimal, index=False, header=j == 0, lineterminator="\n"
        )
        target.write(text.getvalue().encode())
