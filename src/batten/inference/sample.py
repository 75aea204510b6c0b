"""What a model in memory keeps of its training data."""

from dataclasses import dataclass
from typing import Any

from batten.arrays import Array
from batten.data.frames import Table
from batten.data.rows import Block, Rows


@dataclass(frozen=True)
class Sample:
    """The user's data and the rows used, evaluated. `block` is those rows, or a sample of them
    where they are streamed, and `eta`, (K, n), is its linear predictors."""

    table: Table
    rows: Rows
    block: Block
    eta: Array
    has_weightless_rows: bool = False

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds only the columns that the model used."""
        return vars(self) | {"table": self.table.only_used()}
