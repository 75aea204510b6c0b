"""A Parquet file, folder or glob, a few row groups at a time."""

import glob
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from batten.data.files.file import Contents, File, held
from batten.data.files.index import index_names, range_index
from batten.errors import BattenError

_BATCH_ROWS = 2**18
PIECE_ROWS = 2**16
_NOT_DATA = re.compile(r"(^|/)[._]|(^|/)(README|LICEN[CS]E)[^/]*$|\.(md|txt|json|ya?ml|log)$")
_KEY = pa.dictionary(pa.int32(), pa.string())
_Run = dict[ds.Fragment, dict[int, range]]  # for each file, some row groups and their rows in it


def parquet_paths(pattern: str) -> tuple[Path, list[Path]]:
    """The folder below which `name=value` folders count, and the files."""
    path = Path(pattern)
    if path.is_file():
        return path.parent, [path]
    if path.is_dir():
        root = path
        found = list(path.rglob("*"))
    else:
        root = Path(*itertools.takewhile(lambda part: not re.search(r"[*?[]", part), path.parts))
        found = list(map(Path, glob.glob(pattern, recursive=True)))
    depth = len(root.parts)
    files = (member for member in found if not _NOT_DATA.search("/".join(member.parts[depth:])))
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
    stored = _common_schema([one for one in files if one.metadata.num_rows] or files[:1])
    keys = [name for name in partitioned if name not in stored.names]
    schema = pa.schema([*stored, *((name, _KEY) for name in keys)])
    index = index_names(schema, list(map(_range_index, files)))
    schema = pa.schema([*schema, *((n, pa.int64()) for n in index if n not in schema.names)])
    pieces = []
    row = 0
    for run in _runs(files, stored):
        pieces.append(partial(_read_run, run, row, schema))
        row += sum(len(rows) for groups in run.values() for rows in groups.values())
    return Contents(
        file=replace(file, na=file.na or ()),  # a key such as NA is not missing
        names=schema.names,
        header=schema.names,
        pieces=pieces or held(schema.empty_table()),
        spelt={*keys, *_long_integers(stored, files)},
        size=8 * row * len(schema),
        index=index,
    )


def _range_index(fragment: ds.Fragment) -> dict[str, range]:
    return range_index(fragment.physical_schema, fragment.metadata.num_rows)


def _runs(files: Sequence[ds.Fragment], stored: pa.Schema) -> Iterator[_Run]:
    """A large row group alone, and small ones together."""
    by_file = any(map(pa.types.is_dictionary, stored.types))  # each declares its own levels
    by_group = any(map(pa.types.is_nested, stored.types))  # pyarrow 16 cannot join some
    run: _Run = {}
    size = 0
    for fragment in files:
        start = 0
        for group in (group for group in fragment.row_groups if group.num_rows):
            size += group.num_rows
            if run and (size > PIECE_ROWS or by_group or (by_file and fragment not in run)):
                yield run
                run = {}
                size = group.num_rows
            run.setdefault(fragment, {})[group.id] = range(start, start + group.num_rows)
            start += group.num_rows
    if run:
        yield run


def _read_run(
    run: _Run, row: int, schema: pa.Schema, names: Sequence[str]
) -> Iterator[tuple[int, pa.Table]]:
    wanted = pa.schema(map(schema.field, dict.fromkeys(names)))
    tables = (
        table for fragment, groups in run.items() for table in _batches(fragment, groups, wanted)
    )
    for table in [pa.concat_tables(tables)] if len(run) > 1 else tables:
        yield row, table
        row += len(table)


def _batches(
    fragment: ds.Fragment, groups: dict[int, range], schema: pa.Schema
) -> Iterator[pa.Table]:
    """Read batch by batch: a dataset's scanner would hold a whole group."""
    row = groups[min(groups)].start
    stored = set(schema.names).intersection(fragment.physical_schema.names)
    with File(fragment.path).reading(), pa.OSFile(fragment.path) as opened:
        file = pq.ParquetFile(
            opened, metadata=fragment.metadata, buffer_size=2**20, pre_buffer=False
        )
        for batch in file.iter_batches(_BATCH_ROWS, list(groups), list(stored), use_threads=False):
            rows = range(row, row + len(batch))
            columns = [
                batch[field.name] if field.name in stored else _unstored(fragment, field, rows)
                for field in schema
            ]
            yield pa.Table.from_arrays(columns, schema=schema)
            row = rows.stop


def _unstored(fragment: ds.Fragment, field: pa.Field, rows: range) -> pa.Array:
    """A column that the file lacks: its folder's key, its index, or else missing."""
    key = ds.get_partition_keys(fragment.partition_expression).get(field.name)
    if key is not None:
        codes = pa.repeat(pa.scalar(0, pa.int32()), len(rows))
        return pa.DictionaryArray.from_arrays(codes, [key])
    if labels := _range_index(fragment).get(field.name):
        return pa.array(labels[rows.start : rows.stop], pa.int64())
    return pa.nulls(len(rows), field.type)


def _common_schema(files: Sequence[ds.Fragment]) -> pa.Schema:
    """Every column, in a type that holds its values in all the files."""
    fields: dict[str, pa.Field] = {}
    for fragment in files:
        for field in fragment.physical_schema:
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
                    f"{field.name!r} holds {field.type} in {fragment.path!r}, but {known.type} in "
                    "the files before it. Write them with one type."
                ) from None
    return pa.schema((name, field.type) for name, field in fields.items())


def _long_integers(schema: pa.Schema, files: Sequence[ds.Fragment]) -> Iterator[str]:
    """The columns of integers that floats may not hold, such as identifiers."""
    wide = [field.name for field in schema if field.type in (pa.int64(), pa.uint64())]
    groups = (group for fragment in files for group in fragment.row_groups if group.num_rows)
    for group in groups if wide else ():
        statistics = group.statistics
        for name in wide:
            if max(map(abs, statistics.get(name, {"max": 2**63}).values())) > 2**53:
                yield name
