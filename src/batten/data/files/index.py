"""The index that pandas saves with a frame, in Parquet or Feather."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

# Arrow reads periods and intervals as bare numbers until pandas has once given it one.
pa.array(pd.array([], "period[D]"))

UNNAMED = "__index_level_"  # how the name of a level that had none begins


def range_index(schema: pa.Schema, rows: int) -> dict[str, range]:
    """An index of evenly spaced numbers, which pandas describes but does not store."""
    match (schema.pandas_metadata or {}).get("index_columns"):
        case [{"name": name, "start": start, "stop": stop, "step": step}]:
            labels = range(start, stop, step)
            if len(labels) == rows and name not in schema.names:
                return {f"{UNNAMED}0__" if name is None else str(name): labels}
    return {}


def index_names(schema: pa.Schema, ranges: Sequence[dict[str, range]]) -> list[str]:
    """The unnamed levels that are stored, and the ranges that do more than count the rows."""
    names = [name for name in schema.names if name.startswith(UNNAMED)]
    for name, labels in (item for described in ranges for item in described.items()):
        is_count = name.startswith(UNNAMED) and labels == range(len(labels))
        if not is_count and name not in (*names, *schema.names):
            names.append(name)
    return names
