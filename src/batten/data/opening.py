"""What users may pass as data, and which of those are read block by block."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from batten.data.files.file import File
from batten.data.frames import Levels, Table, is_records, table_of_mapping, table_of_records
from batten.data.streams.sources import PolarsSource, Source
from batten.errors import BattenError
from batten.limits import whole_number
from batten.tables import Data

_LOADABLE = 8  # times the size for streaming, which a verb that needs all rows will still load


def _memory_bytes() -> int:
    """Files larger than this are streamed."""
    setting = os.environ.get("BATTEN_MEMORY_MB", "128")
    return whole_number("BATTEN_MEMORY_MB", int(setting) if setting.isdigit() else setting) * 2**20


def _from_file(file: File, streams: bool) -> Table:
    from batten.data.files.formats import contents_of
    from batten.data.files.table import loaded
    from batten.data.streams.large_files import FileSource

    contents = contents_of(file)
    if contents.size <= _memory_bytes():
        return loaded(contents)
    if streams:
        return FileSource(contents)
    names = contents.names
    if not contents.sep and file.wanted and "." not in file.wanted:  # Parquet reads only these
        names = [name for name in names if name in file.wanted] or names[:1]
    if contents.size * len(names) <= _LOADABLE * _memory_bytes() * len(contents.names):
        return loaded(contents, names)
    raise _needs_all_rows(f"{file.path!r} is large", "batten.read(path)")


def _needs_all_rows(what: str, remedy: str) -> BattenError:
    return BattenError(
        f"This needs all rows in memory at once, and {what}. Only lm, glm and gam, and "
        f"prediction, work block by block. If the rows do fit in memory, pass {remedy}; or else a "
        "sample of them."
    )


def as_table(
    data: Data,
    wanted: Sequence[str] = (),
    streams: bool = False,
    text: Mapping[str, Levels] | None = None,
) -> Table:
    """Wrap the user's data. The result is a `Source` only if the caller `streams`.

    `wanted` are the names that a formula or model uses, and `text` those that it uses as levels.
    """
    if isinstance(data, str | os.PathLike | File):
        file = data if isinstance(data, File) else File(os.path.expanduser(data))
        data = _from_file(replace(file, wanted=tuple(wanted), text=text or {}), streams)
    table = _wrapped(data, streams)
    return table.using(wanted, text or {}) if wanted else table


def _wrapped(data: Data, streams: bool) -> Table:
    if isinstance(data, Table) and (streams or not isinstance(data, Source)):
        return data
    if isinstance(data, pd.DataFrame):
        return Table(data, "pandas")
    if isinstance(data, Mapping):
        return table_of_mapping(data)
    if is_records(data):
        return table_of_records(data)
    import narwhals.dependencies as known

    if known.is_polars_dataframe(data) or known.is_pyarrow_table(data):
        return Table(data, "polars" if known.is_polars_dataframe(data) else "pyarrow")
    if (is_polars := known.is_polars_lazyframe(data)) or known.is_dask_dataframe(data):
        from batten.data.streams.cluster import DaskSource

        if not streams:
            remedy = "data.collect()" if is_polars else "data.compute()"
            raise _needs_all_rows("the frame is lazy", remedy)
        return PolarsSource(data) if is_polars else DaskSource(data)
    raise BattenError(
        "The data must be a pandas, Polars or Dask frame, an Arrow table, a dict of arrays, a "
        f"list of dicts or a path, not {type(data).__name__}."
    )
