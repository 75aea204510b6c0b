"""The result of `regsubsets`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from batten.data.frames import make_table
from batten.errors import BattenError, one_of
from batten.limits import whole_number
from batten.present.document import Document, Printed, Section, text_table
from batten.tables import Columns, Panels, Plot, UserTable


class Variables(tuple[str, ...]):
    """Terms, which print as the right-hand side of a formula."""

    def __str__(self) -> str:
        return " + ".join(self)


@dataclass(frozen=True, repr=False)
class Subsets(Printed):
    """The best subset of each size."""

    _columns: Columns
    _formulas: Sequence[str]
    _method: str
    _library: str

    @property
    def table(self) -> UserTable:
        """A row for each size: `n_vars`, `r_squared`, `adj_r_squared`, `bic`, `cp`, `variables`."""
        return make_table(
            {name: column.copy() for name, column in self._columns.items()}, self._library
        )

    def _row(self, choice: int | str) -> int:
        if not isinstance(choice, str):
            if whole_number("n_vars", choice, 1) > len(self._formulas):
                raise BattenError(f"The largest subset has {len(self._formulas)} columns.")
            return int(choice) - 1
        values = self._columns[one_of("criterion", choice, ("bic", "cp", "adj_r_squared"))]
        if np.isnan(values).all():
            raise BattenError(f"{choice} is not defined with more columns than rows. Use 'bic'.")
        return int(np.nanargmax(values) if choice == "adj_r_squared" else np.nanargmin(values))

    def variables(self, choice: int | str = "bic") -> list[str]:
        """The terms of the subset of that size, or the best by "bic", "cp" or "adj_r_squared"."""
        return list(self._columns["variables"][self._row(choice)])

    def formula(self, choice: int | str = "bic") -> str:
        """The formula of the same subset."""
        return self._formulas[self._row(choice)]

    def plot(self, ax: Panels = None) -> Plot:
        """Draw each criterion by size, with its best marked."""
        from batten.present.path_plots import plot_subsets

        return plot_subsets(self._columns, ax)

    def _document(self) -> Document:
        table = text_table(
            self._columns, {name: name for name in self._columns if name != "variables"}
        )
        chosen = Section(lines=[f"Best by BIC: {self.formula()}"])
        return Document(f"regsubsets: {self._method}", [Section(table=table), chosen])
