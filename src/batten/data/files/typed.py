"""Feather and Stata files, which are read whole and with their types."""

import pandas as pd
import pyarrow as pa
from pyarrow import feather

from batten.data.files.file import Contents, File, held
from batten.data.files.index import index_names, range_index


def typed_contents(file: File) -> Contents:
    if file.path.lower().endswith(".dta"):
        frame = pd.read_stata(file.path, order_categoricals=False)
        table = pa.Table.from_pandas(frame, preserve_index=False)
    else:
        table = feather.read_table(file.path, memory_map=False)
    ranges = range_index(table.schema, len(table))
    index = index_names(table.schema, [ranges])
    for name in ranges.keys() & index:
        table = table.append_column(name, pa.array(ranges[name], pa.int64()))
    names = table.column_names
    pieces = held(table.replace_schema_metadata())
    return Contents(file=file, names=names, header=names, pieces=pieces, index=index)
