"""The names of tables in annotations. A user's frame has no one class, so those are open."""

from typing import Any, TypeAlias

from batten.arrays import Array

Data: TypeAlias = Any  # a pandas, Polars, Arrow or Dask frame, a dict of arrays, or a path
Weights: TypeAlias = Any  # a column's name, an array, or None
UserTable: TypeAlias = Any  # a result, as a frame of the library that the user's data came in
Columns: TypeAlias = dict[str, Array]  # a table inside batten: columns of one length, by name
