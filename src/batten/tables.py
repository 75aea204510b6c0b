"""The names of tables and plots in annotations. A user's frame has no one class, so it is open."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from batten.arrays import Array

if TYPE_CHECKING:  # Matplotlib is slow to import
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Data: TypeAlias = Any  # a pandas, Polars, Arrow or Dask frame, a dict of arrays, or a path
Weights: TypeAlias = Any  # a column's name, an array, or None
UserTable: TypeAlias = Any  # a result, as a frame of the library that the user's data came in
Columns: TypeAlias = dict[str, Array]  # a table inside batten: columns of one length, by name
Plot: TypeAlias = "Figure"
Panels: TypeAlias = "Axes | Sequence[Axes] | Array | None"  # where to draw; None for a new figure
