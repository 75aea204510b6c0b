"""A Parquet file, folder or glob, a few row groups at a time."""

import glob
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from batten.data.files.file import Contents, File, held
from batten.errors import BattenError

_BATCH_ROWS = 2**18
PIECE_ROWS = 2**16
_NOT_DATA = re.compile(r"(^|/)[._]|(^|/)(README|LICEN[CS]E)[^/]*$|\.(md|txt|json|ya?ml|log)$")
_KEY = pa.dictionary(pa.int32(), pa.string())
_Run = dict[Any, list[Any]]  # files, each with some of its row groups


def parquet_paths(pattern: str) -> tuple[Path, list[Path]]:
    """The folder below which `name=value` folders count, and the files."""
    path = Path(pattern)
    if path.is_file():
        return path.parent, [path]
    if path.is_dir():
        root, found = path, list(path.rglob("*"))
    else:
        root = Path(*itertools.takewhile(lambda part: not re.search(r"[*?[]", part), path.parts))
        found = list(map(Path, glob.glob(pattern, recursive=True)))
    files = (own for own in found if not _NOT_DATA.search("/".join(own.parts[len(root.parts) :])))
    return root, sorted(filter(Path.is_file, files), key=str)


def parquet_contents(file: File) -> Contents:
    """Only the footers are read here."""
    root, paths = parquet_paths(file.path)
    if not paths:
        raise BattenError(f"Cannot read {file.path!r}: No such file, and no Parquet files in it.")
    folders = (part for path in paths for part in path.parts[len(root.parts) : -1])
    partitioned = dict.fromkeys(part.partition("=")[0] for part in folders if "=" in part)
    folder_schema = pa.schema(dict.fromkeys(partitioned, pa.string()))
    dataset = ds.dataset(
        [path.absolute().as_posix() for path in paths],
        folder_schema,
        partitioning=ds.partitioning(folder_schema, flavor="hive"),
        partition_base_dir=root.absolute().as_posix(),
    )
    files = list(dataset.get_fragments())
    stored = _common_schema([own for own in files if own.metadata.num_rows] or files[:1])
    keys = [name for name in partitioned if name not in stored.names]
    schema = pa.schema([*stored, *((name, _KEY) for name in keys)])
    pieces, row = [], 0
    for run in _runs(files, stored):
        pieces.append(partial(_read_run, run, row, schema))
        row += sum(group.num_rows for groups in run.values() for group in groups)
    return Contents(
        file=replace(file, na=file.na or ()),  # a key such as NA is not missing
        names=schema.names,
        header=schema.names,
        pieces=pieces or held(schema.empty_table()),
        spelt={*keys, *_long_integers(stored, files)},
        size=8 * row * len(schema),
    )


def _runs(files: Sequence[Any], stored: Any) -> Iterator[_Run]:
    """A large row group alone, and small ones together."""
    by_file = any(map(pa.types.is_dictionary, stored.types))  # each declares its own levels
    by_group = any(map(pa.types.is_nested, stored.types))  # pyarrow 16 cannot join some
    run: _Run = {}
    rows = 0
    groups = [(own, group) for own in files for group in own.row_groups if group.num_rows]
    for own, group in groups:
        rows += group.num_rows
        if run and (rows > PIECE_ROWS or by_group or (by_file and own not in run)):
            yield run
            run, rows = {}, group.num_rows
        run.setdefault(own, []).append(group)
    if run:
        yield run


def _read_run(run: _Run, row: int, schema: Any, names: Sequence[str]) -> Iterator[tuple[int, Any]]:
    wanted = pa.schema(map(schema.field, dict.fromkeys(names)))
    tables = (table for own, groups in run.items() for table in _batches(own, groups, wanted))
    for table in [pa.concat_tables(tables)] if len(run) > 1 else tables:
        yield row, table
        row += len(table)


def _batches(fragment: Any, groups: list[Any], schema: Any) -> Iterator[Any]:
    """Read batch by batch: a dataset's scanner would hold a whole group."""
    numbers = [group.id for group in groups]
    stored = set(schema.names).intersection(fragment.physical_schema.names)
    with File(fragment.path).reading(), pa.OSFile(fragment.path) as opened:
        file = pq.ParquetFile(
            opened, metadata=fragment.metadata, buffer_size=2**20, pre_buffer=False
        )
        for batch in file.iter_batches(_BATCH_ROWS, numbers, list(stored), use_threads=False):
            columns = [
                batch[field.name] if field.name in stored else _key(fragment, field, len(batch))
                for field in schema
            ]
            yield pa.Table.from_arrays(columns, schema=schema)


def _key(fragment: Any, field: Any, rows: int) -> Any:
    """A column that the file lacks: what its folder says, or else missing."""
    key = ds.get_partition_keys(fragment.partition_expression).get(field.name)
    if key is None:
        return pa.nulls(rows, field.type)
    return pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int32()), rows), [key])


def _common_schema(files: Sequence[Any]) -> Any:
    """Every column, in a type that holds its values in all the files."""
    fields: dict[str, Any] = {}
    for own in files:
        for field in own.physical_schema:
            if (known := fields.setdefault(field.name, field)).type == field.type:
                continue
            pair = [known, field]
            if sum(pa.types.is_dictionary(f.type) for f in pair) == 1:
                pair = [
                    f.with_type(f.type.value_type) if pa.types.is_dictionary(f.type) else f
                    for f in pair
                ]
            try:
                schemas = [pa.schema([f]) for f in pair]
                fields[field.name] = pa.unify_schemas(schemas, promote_options="permissive")[0]
            except pa.ArrowException:
                raise BattenError(
                    f"{field.name!r} holds {field.type} in {own.path!r}, but {known.type} in "
                    "the files before it. Write them with one type."
                ) from None
    # pandas stores an unnamed index as a column.
    return pa.schema((n, f.type) for n, f in fields.items() if not n.startswith("__index_level_"))


def _long_integers(schema: Any, files: Sequence[Any]) -> Iterator[str]:
    """The columns of integers that floats may not hold, such as identifiers."""
    wide = [field.name for field in schema if field.type in (pa.int64(), pa.uint64())]
    for group in (group for own in files for group in own.row_groups if wide and group.num_rows):
        statistics = group.statistics
        for name in wide:
            if max(map(abs, statistics.get(name, {"max": 2**63}).values())) > 2**53:
                yield name
