"""Some or all of a file's rows as a table, whose columns are typed as they are asked for."""

import contextlib
from collections.abc import Collection, Iterator, Sequence

import pandas as pd
import pyarrow as pa

from batten.data.columns import Column, Factor, common_order
from batten.data.files.cells import Cells
from batten.data.files.dates import Arrow
from batten.data.files.file import Contents
from batten.data.files.index import UNNAMED
from batten.data.files.readings import (
    INTEGERS,
    Reading,
    Survey,
    as_levels,
    as_values,
    require_no_total,
)
from batten.data.frames import Table, plain_floats
from batten.data.series import pandas_series
from batten.errors import BattenError

_NUMBERS = (pa.int64(), pa.float64())


class Surveys:
    """What each column holds in the whole file: found when first needed, in one pass for all."""

    def __init__(self, contents: Contents, is_loaded: bool = False) -> None:
        self.contents = contents
        self.is_loaded = is_loaded
        self.rows = 0
        self.found: dict[str, Survey] = {}
        self.styles: dict[str, set[str]] = {}

    def add(self, part: "FileTable", names: Sequence[str], styled: Collection[str]) -> None:
        """Take in the next part."""
        for name in names:
            cells = part.cells(name)
            self.found[name] = self.found.get(name, Survey({})) + cells.survey()
            if name in styled and "altered" not in self.styles.setdefault(name, set()):
                self.styles[name] |= cells.styles()
        self.rows = part.row + len(part)

    def of(self, table: "FileTable", name: str, styled: bool, others: Collection[str]) -> Survey:
        """A column's survey. If that takes a pass, the `others` are surveyed with it."""
        if name not in (self.styles if styled else self.found):
            names = list(dict.fromkeys([name, *([] if self.is_loaded else table.surveyed(others))]))
            fresh = Surveys(self.contents)
            for part in [table] if self.is_loaded else fresh.parts(names):
                fresh.add(part, names, self.contents.spelt if styled else ())
            self.adopt(fresh)
        return self.found[name]

    def adopt(self, complete: "Surveys") -> None:
        self.found.update(complete.found)
        self.styles.update(complete.styles)
        self.rows = complete.rows

    def parts(self, names: Sequence[str]) -> Iterator["FileTable"]:
        return (FileTable(self, stored, row) for row, stored in self.contents.parts(names))


class FileTable(Table):
    """The `stored` cells of the rows from `row` on."""

    def __init__(self, surveys: Surveys, stored: pa.Table, row: int) -> None:
        index = surveys.contents.index
        self._start("pandas", [name for name in stored.column_names if name not in index])
        self.surveys = surveys
        self.contents = surveys.contents
        self.stored = stored
        self.row = row
        self.used = self.contents.file.wanted
        self.text = self.contents.file.text
        self._cells: dict[str, Cells] = {}

    def __len__(self) -> int:
        return len(self.stored)

    def snapshot(self) -> Table:
        return self.using(self.used, self.text)

    def cells(self, name: str) -> Cells:
        if name not in self._cells:
            self._cells[name] = Cells(name, self.stored[name], self.row, self.contents)
        return self._cells[name]

    def _may_be_summed(self, name: str) -> bool:
        return self.contents.may_have_totals and self.stored[name].type in _NUMBERS

    def surveyed(self, names: Collection[str]) -> list[str]:
        """Those of the names that are read by what the whole column holds."""
        return [
            name
            for name in self._labels
            if (name in names or "." in names) and name not in self._repeated
            if self.text.get(name) is None
            if name in self.contents.spelt or self._may_be_summed(name)
        ]

    def _is_plain(self, name: str, others: Collection[str]) -> bool:
        """Whether the column is numbers that lose nothing by being read as numbers."""
        self.surveys.of(self, name, True, others)
        return self.surveys.styles[name] in (set(), {"1"}, {"1.0"})

    def reading(self, name: str) -> Reading | None:
        """How a column's text is read, or None if it is stored with a type."""
        is_spelt = name in self.contents.spelt
        if self.text.get(name) is not None:
            return Reading("text") if is_spelt else None
        if not (is_spelt or self._may_be_summed(name)):
            return None
        are_levels = is_spelt and name in self.text and not self._is_plain(name, self.used)
        survey = self.surveys.of(self, name, False, self.used)
        if are_levels:
            return as_levels(survey, self.contents)
        require_no_total(name, survey, self.surveys.rows, self.contents)
        return as_values(name, survey, self.contents, not self.used) if is_spelt else None

    def _values(self, name: str) -> Factor | Arrow:
        """A factor, or an Arrow array."""
        self._require(name)
        if (reading := self.reading(name)) is None:
            stored = self.stored[name]
            return self.cells(name).unmarked(stored) if self._may_be_summed(name) else stored
        if reading.arrow_type is None:
            return self.cells(name).factor(reading, self.text.get(name))
        return self.cells(name).values(reading)

    def _read(self, name: str) -> Column:
        values = self._values(name)
        if isinstance(values, Factor):
            return values
        if self.used and name in self.contents.spelt and values.type == pa.int64():
            values = values.cast(pa.float64(), safe=False)  # the survey found no identifiers
        plain = plain_floats(values)
        return self._typed(pandas_series(values), name) if plain is None else plain

    def series(self, name: str) -> pd.Series:
        self._require(name)
        if self.reading(name) == Reading("text") and not self.text.get(name):
            return pandas_series(self.cells(name).labels())
        values = self._values(name)
        if isinstance(values, Factor):
            codes = pa.array(values.codes, mask=values.codes < 0)
            values = pa.array(values.levels, pa.string()).take(codes)
        return pandas_series(values, gaps_as_floats=True)

    def kept(self) -> pa.Table:
        """The rows as an Arrow table, to be passed on with nothing lost."""
        columns = [self._kept(j, name) for j, name in enumerate(self.stored.column_names)]
        return pa.table(columns, self.contents.header)

    def _kept(self, j: int, name: str) -> Arrow:
        stored = self.stored.column(j)
        if name not in self.contents.spelt or pa.types.is_integer(stored.type):
            return stored
        if name not in self._repeated and self.text.get(name) is None:
            is_used = name in self.used and name not in self.text
            # A workbook's text is text, whatever it spells.
            has_types = self.contents.may_have_totals and not self.contents.sep
            with contextlib.suppress(BattenError):
                if is_used or (not has_types and self._is_plain(name, ["."])):
                    reading = self.reading(name)
                    forms = self.surveys.found[name].forms.keys()
                    is_code = forms <= INTEGERS and forms != {"whole"}  # or nothing but NA
                    if reading and reading.arrow_type and not is_code:
                        return self.cells(name).values(reading)
        return stored.cast(pa.string())

    @property
    def native(self) -> pd.DataFrame:
        """With a formula, the columns that it does not use are `kept`."""
        names = self.stored.column_names
        index = self.contents.index
        columns = [
            pandas_series(self._kept(j, name))
            if self.used or name in self._repeated or name in index
            else self.series(name)
            for j, name in enumerate(names)
        ]
        frame = pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(names, axis=1)
        frame.index += self.row
        if levels := [name for name in index if name in names]:
            frame = frame.set_index(levels)
            frame.index.names = [None if name.startswith(UNNAMED) else name for name in levels]
        return frame

    def only_used(self) -> Table:
        names = [name for name in self.stored.column_names if name in self.used]
        frame = pd.DataFrame({name: self.series(name) for name in names}, range(len(self)))
        columns = {name: self.column(name) for name in names}
        levels = {name: column for name, column in columns.items() if isinstance(column, Factor)}
        table = Table(frame, "pandas").replacing(levels | self._given)
        return table.using(self.used, {}).only_used()


def loaded(contents: Contents, names: Sequence[str] | None = None) -> FileTable:
    """The whole file in memory: these columns at least, or all."""
    stored = pa.concat_tables(table for _, table in contents.parts(names or contents.names))
    columns = [_in_one_order(column) for column in stored.columns]
    stored = pa.table(columns, stored.column_names)
    return FileTable(Surveys(contents, is_loaded=True), stored, 0)


def _in_one_order(column: Arrow) -> Arrow:
    """A column whose parts declare their levels, as it is read when streamed."""
    if not pa.types.is_dictionary(column.type) or column.num_chunks < 2:
        return column
    order = common_order({tuple(chunk.dictionary.to_pylist()) for chunk in column.chunks})
    if order is None:
        return column.cast(column.type.value_type)
    levels = pa.array(order, column.type.value_type)
    empty = pa.DictionaryArray.from_arrays(
        pa.array([], column.type.index_type), levels, ordered=column.type.ordered
    )
    return pa.chunked_array([empty, *column.chunks]).unify_dictionaries()
