"""Parquet files, a row group at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from batten.errors import BattenError

if TYPE_CHECKING:
    from batten.data.files import File

_BATCH_ROWS = 2**18


@dataclass(frozen=True)
class RowGroup:
    """`keys` are the values of the columns that the file's folders give, as in `year=2020/`."""

    path: str
    metadata: Any
    number: int
    first_row: int
    keys: dict[str, Any]

    def tables(self, names: Sequence[str]) -> Iterator[Any]:
        """Arrow tables of these columns."""
        stored = [name for name in names if name not in self.keys]
        with pq.ParquetFile(
            self.path, metadata=self.metadata, buffer_size=2**20, pre_buffer=False
        ) as file:
            for batch in file.iter_batches(_BATCH_ROWS, [self.number], stored, use_threads=False):
                given = {
                    name: pa.repeat(self.keys[name], len(batch))
                    for name in names
                    if name in self.keys
                }
                yield pa.table(
                    {name: given[name] if name in given else batch[name] for name in names}
                )


class ParquetFiles:
    """One table in several files. Only their footers are read here."""

    def __init__(self, file: "File") -> None:
        self.file, self.groups, self.rows = file, list[RowGroup](), 0
        keys = _folder_keys(file.parquet_files, file.path)
        with file.reading():
            footers = [pq.read_metadata(path) for path in file.parquet_files]
            schemas = [footer.schema.to_arrow_schema() for footer in footers]
        self.schema = next(
            (s for s, f in zip(schemas, footers, strict=True) if f.num_rows), schemas[0]
        )
        indexes = (self.schema.pandas_metadata or {}).get("index_columns", [])
        unnamed = [name for name in indexes if isinstance(name, str) and name.startswith("__")]
        self.names = [
            name for name in dict.fromkeys([*self.schema.names, *keys[0]]) if name not in unnamed
        ]
        for path, footer, schema, own in zip(
            file.parquet_files, footers, schemas, keys, strict=True
        ):
            if footer.num_rows and (absent := set(self.names) - {*schema.names, *own}):
                raise BattenError(
                    f"{path!r} lacks the column {min(absent)!r}, which other files have."
                )
            for number in (n for n in range(footer.num_row_groups) if footer.row_group(n).num_rows):
                self.groups.append(RowGroup(path, footer, number, self.rows, own))
                self.rows += footer.row_group(number).num_rows

    def frame(self, names: Sequence[str] | None = None) -> pd.DataFrame:
        names = self.names if names is None else names
        with self.file.reading():
            tables = [table for group in self.groups for table in group.tables(names)]
            if not tables:
                return pd.DataFrame(columns=names)
            return pa.concat_tables(tables, promote_options="permissive").to_pandas(
                date_as_object=False
            )


def _folder_keys(paths: Sequence[str], root: str) -> list[dict[str, Any]]:
    """For each file below `root`, its `name=value` folders: as numbers if all of a name's are."""
    start = min((root.index(sign) for sign in "*?[" if sign in root), default=len(root))
    folders = [
        path[root.rfind("/", 0, start) + 1 if start < len(root) else start :].split("/")[:-1]
        for path in paths
    ]
    table = pd.DataFrame(
        [dict(unquote(part).split("=", 1) for part in own if "=" in part) for own in folders],
        index=paths,
    )
    for name in table:
        table[name] = table[name].where(table[name] != "__HIVE_DEFAULT_PARTITION__")
        numbers = pd.to_numeric(table[name], errors="coerce")
        table[name] = numbers if numbers.count() == table[name].count() else table[name]
    return [
        {name: None if pd.isna(table[name][path]) else table[name][path] for name in table}
        for path in paths
    ]
