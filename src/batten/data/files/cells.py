"""What the text in a file's cells spells: a survey of each part, and its values."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from batten.arrays import Array
from batten.caching import cached
from batten.data.columns import AlmostNumbers, Factor, factor_of, tidied
from batten.data.files.dates import DAY, Arrow, Dates
from batten.data.files.file import Contents, File
from batten.data.files.readings import FITTING, Reading, Seen, Survey, Tally, refusal
from batten.data.frames import Levels

_WHOLE = r"-?(?:0?\d|[1-9]\d{0,14})"
_EXPONENT = r"(?:e[+-]?\d+)?"
# A cell is of the first form that it matches.
_FORMS = re.compile(
    rf"""(?aix) (?P<logical> true|false )
    | (?P<whole> {_WHOLE} )
    | (?P<long> -?[1-9]\d{{15,}} )
    | (?P<padded> 0\d+ )
    | (?P<bare> [+-]? (?:\d+{_EXPONENT}|inf|infinity) )
    | (?P<dotted> [+-]?[1-9]\d{{0,2}}\.\d{{3}} )
    | (?P<grouped> [+-]?[1-9]\d{{0,2}},\d{{3}} )
    | (?P<point> [+-]? (?:(?:\d+|[1-9]\d{{0,2}}(?:,\d{{3}})+)(?:\.\d*)?|\.\d+) {_EXPONENT} )
    | (?P<comma> [+-]? (?:(?:\d+|[1-9]\d{{0,2}}(?:\.\d{{3}})+)(?:,\d*)?|,\d+) {_EXPONENT} )"""
)
_MARKED = {".": "point", ",": "comma"}  # the form that shows each decimal mark
_THOUSANDS = {".": ",", ",": "."}
_GROUPED = {
    mark: rf"^-?(\d+|[1-9]\d{{0,2}}(\{other}\d{{3}})+)(\{mark}\d*)?$"
    for mark, other in _THOUSANDS.items()
}
# Numbers as programs print them, so that nothing is lost by reading them as numbers.
_FRACTIONS = "|".join(rf"[1-9]\d{{{k}}}\.\d{{0,{15 - k}}}[1-9]" for k in range(15))
_PLAIN = rf"^-?((0|[1-9]\d{{0,14}})(\.0)?|0\.0*\d{{0,16}}[1-9]|{_FRACTIONS})(e[+-]\d\d+)?$"
# The forms that Arrow can cast, with a pattern where it would take other forms too.
_CASTS = {
    "point": (pa.float64(), None),
    "comma": (pa.float64(), None),
    "dotted": (pa.float64(), r"-?[1-9]\d{0,2}\.\d{3}"),
    "whole": (pa.int64(), _WHOLE),
    "padded": (pa.int64(), r"\d{1,15}"),
    "long": (pa.int64(), r"-?[1-9]\d{15,}"),
    "date, year first, local": (pa.timestamp("us"), None),
    "date, year first, zoned": (pa.timestamp("us", "UTC"), None),
}
# Quick tests that spare most text a closer look.
_MAY_BE_VALUE = r"(?i)^([-+.,\de]+|true|false|[+-]?inf|[+-]?infinity)$"
_MAY_BE_VALUE_OR_DATE = r"(?i)\d|true|false|inf"
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:[\d:.]+(Z|[+-][\d:]+)?)?")
_BLANKS = "".join(c for c in map(chr, range(128)) if not tidied(c))
_TEXT, _NO_TEXT = pa.array(["text", None])
_SAMPLED = 20


def form_of(text: str) -> str:
    """A logical, one of the forms of number, or "text"."""
    found = _FORMS.fullmatch(text)
    return str(found.lastgroup) if found else "text"


def _sampled_form(text: str) -> str:
    if found := _ISO_DATE.fullmatch(text):
        return f"date, year first, {'zoned' if found[2] else 'local'}"
    return form_of(text)


def decimal_mark(rows: Sequence[Sequence[str]], names: Sequence[str], file: File) -> str | None:
    """The mark that these rows show to be in use, if they show one."""
    cells = (
        c for row in rows for c, name in zip(row, names, strict=False) if name not in file.text
    )
    marked = {cell.strip() for cell in itertools.islice(cells, 5_000) if "," in cell or "." in cell}
    forms = set(map(form_of, marked))
    if ("point" in forms) == ("comma" in forms):
        return None
    return "." if "point" in forms else ","


def _pointed(text: str, mark: str) -> str:
    """A number as Python spells it."""
    return text.replace(_THOUSANDS[mark], "").replace(mark, ".")


class Cells:
    """One column of one part, below `row` others."""

    def __init__(self, name: str, stored: Arrow, row: int, contents: Contents) -> None:
        self.name = name
        self.stored = stored
        self.row = row
        self.contents = contents
        self.mark = contents.decimal or "."
        self.missing = contents.file.missing

    @cached
    def text(self) -> Arrow:
        is_integer = pa.types.is_integer(self.stored.type)
        return self.stored.cast(pa.string()) if is_integer else self.stored

    @cached
    def _encoded(self) -> Arrow:
        return self.text.combine_chunks().dictionary_encode()

    @cached
    def _codes(self) -> Array:
        """Each row's place among the distinct cells, or -1."""
        return self._encoded.indices.fill_null(-1).to_numpy()

    @cached
    def _distinct(self) -> Arrow:
        return self._tidy(self._encoded.dictionary)

    @cached
    def _dates(self) -> Dates:
        return Dates(self._distinct)

    @cached
    def _forms(self) -> Arrow:
        """Of the distinct cells, and null for a missing one."""
        forms = pc.if_else(self._distinct.is_valid(), _TEXT, _NO_TEXT)
        if not _any_match(self._distinct, _MAY_BE_VALUE_OR_DATE):
            return forms
        may_be_value = pc.match_substring_regex(self._distinct, _MAY_BE_VALUE)
        values = list(map(form_of, self._distinct.filter(may_be_value).to_pylist()))
        forms = pc.replace_with_mask(forms, may_be_value, pa.array(values, pa.string()))
        has_dates = _any_match(self._distinct, DAY)
        return pc.coalesce(self._dates.forms(), forms) if has_dates else forms

    def _tidy(self, text: Arrow) -> Arrow:
        """The text `tidied`, and null where it is missing."""
        text = text.cast(pa.string())
        if pc.all(pc.string_is_ascii(text), min_count=0).as_py():
            text = pc.ascii_trim(text, _BLANKS)
        else:
            distinct = pc.unique(text)
            cells = pa.array([cell and tidied(cell) for cell in distinct.to_pylist()], pa.string())
            text = pc.take(cells, pc.index_in(text, distinct))
        return pc.if_else(pc.is_in(text, pa.array(self.missing, pa.string())), _NO_TEXT, text)

    @cached
    def _sample(self) -> dict[str, int]:
        """A few cells and their rows, the earliest last."""
        rows = range(0, len(self.text), len(self.text) // _SAMPLED + 1)
        return {self.text[row].as_py() or "": row for row in reversed(rows)}

    @cached
    def _cast(self) -> tuple[str, Seen, Arrow] | None:
        """The form, an example and the values, where Arrow can read all cells as a sample looks.

        This means the same as reading each distinct cell, and takes no loop in Python.
        """
        if pa.types.is_integer(self.stored.type):
            is_long = np.nanmax(abs(self.stored.to_numpy().astype(float)), initial=0) >= 1e15
            return "long" if is_long else "whole", Seen(self.row, ""), self.stored
        if self.text.type != pa.string():
            return None
        present = (cell for cell in self._sample if cell.strip() not in self.missing)
        examples = {_sampled_form(cell.strip()): cell for cell in present}
        covering = {_MARKED[self.mark], "padded"} & examples.keys()
        form = max(covering or examples) if covering or len(examples) == 1 else ""
        if form not in _CASTS:
            return None
        is_spaced = any(cell != cell.strip() for cell in self._sample)
        values = None if is_spaced or self.contents.file.na else self._cast_as(form, self.text)
        if values is None and (values := self._cast_as(form, self._tidy(self.text))) is None:
            return None
        return form, Seen(self.row + self._sample[examples[form]], examples[form].strip()), values

    def _cast_as(self, form: str, text: Arrow) -> Arrow:
        """The values, or None unless all the cells are of this form."""
        arrow_type, pattern = _CASTS[form]
        if pattern and not _all_match(_thinned(text), f"^{pattern}$"):
            return None
        is_grouped = form == _MARKED[self.mark] and _THOUSANDS[self.mark] in "".join(self._sample)
        if is_grouped and _all_match(text, _GROUPED[self.mark]):
            text = pc.replace_substring(text, _THOUSANDS[self.mark], "")
        if form == "comma":
            text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
        try:
            values = text.cast(arrow_type)
        except pa.ArrowInvalid:
            return None
        return None if arrow_type == pa.float64() and pc.any(pc.is_nan(values)).as_py() else values

    def survey(self) -> Survey:
        if self.name not in self.contents.spelt:
            return Survey({}, Tally.of(self.stored.to_numpy(), self.row))
        if self._cast:
            form, example, values = self._cast
            tally = Tally() if form.startswith("date") else Tally.of(values.to_numpy(), self.row)
            return Survey({form: replace(example, count=len(values) - values.null_count)}, tally)
        forms = self._forms.dictionary_encode().take(self._encoded.indices)
        seen = {}
        codes = forms.indices.fill_null(-1).to_numpy()
        for code, form in enumerate(forms.dictionary.to_pylist()):
            if (rows := codes == code).any():
                seen[form] = self._first(rows)
        if seen.keys().isdisjoint(FITTING[self.mark]):
            return Survey(seen)
        numbers = np.append(self._numbers(self.mark), np.nan)
        return Survey(seen, Tally.of(numbers[self._codes], self.row))

    def _first(self, rows: Array) -> Seen:
        first = int(rows.argmax())
        return Seen(self.row + first, str(self._distinct[self._codes[first]]), int(rows.sum()))

    def styles(self) -> set[str]:
        """Whether some cell would be "altered" as a number; or else how whole numbers end."""
        text = self._tidy(_thinned(self.text))
        if not _all_match(text, _PLAIN.replace(r"\.", re.escape(self.mark))):
            return {"altered"}
        styles = {
            "1": pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")),
            "1.0": pc.ends_with(text, self.mark + "0"),
        }
        return {style for style, rows in styles.items() if pc.any(rows).as_py()}

    def _numbers(self, mark: str) -> Arrow:
        """The distinct cells as floats, and null where they are none."""
        is_number = pc.is_in(self._forms, pa.array(FITTING[mark]))
        text = pc.if_else(is_number, pc.ascii_ltrim(self._distinct, "+"), None)
        ungrouped = pc.replace_substring(text, _THOUSANDS[mark], "")
        return pc.replace_substring(ungrouped, mark, ".").cast(pa.float64())

    def labels(self) -> Arrow:
        """Every row's text, tidied, and null where it is missing."""
        return self._tidy(self.text) if self._cast else self._distinct.take(self._encoded.indices)

    def values(self, reading: Reading) -> Arrow:
        """An Arrow array of numbers, logicals or times."""
        if self._cast:
            form, _, cast = self._cast
            is_grouped = form == "dotted" and reading.mark == ","
            if form.startswith("date") == (reading.type == "time") and not is_grouped:
                return self.unmarked(cast.cast(reading.arrow_type, safe=False))
        if reading.type == "number":
            values = self._numbers(reading.mark)
        else:
            values = self._moments(reading.dates) if reading.type == "time" else self._distinct
        distinct = self.unmarked(values.cast(reading.arrow_type))
        return pa.chunked_array([distinct.take(self._encoded.indices)])

    def unmarked(self, values: Arrow) -> Arrow:
        """Numbers, null where they equal a mark of a missing value, as -99.0 does -99."""
        marks = [
            word for word in self.contents.file.na or () if form_of(word) in FITTING[self.mark]
        ]
        if not marks or values.type not in (pa.int64(), pa.float64()):
            return values
        numbers = pa.array([float(_pointed(word, self.mark)) for word in marks])
        return pc.if_else(pc.is_in(values.cast(pa.float64(), safe=False), numbers), None, values)

    def _moments(self, dates: str) -> Arrow:
        moments = self._dates.moments(dates)
        unread = pc.and_(moments.is_null(), self._distinct.is_valid())
        if (rows := np.append(unread, False)[self._codes]).any():
            raise refusal(
                self.name,
                self._first(rows),
                "which cannot be read as a date. Months must be in figures or in English, and "
                "zones UTC or an offset such as +01:00. Correct it or leave it empty; for levels, "
                f"write factor({self.name}).",
            )
        return moments

    def factor(self, reading: Reading, known: Levels) -> Factor:
        """The cells as levels. One that is a `known` level stays so, even if it is NA."""
        levels = set(known or ())
        labels = self._distinct.to_pylist()
        if reading.stray or self.mark == ",":
            labels = [text and self._respelt(text, reading, levels) for text in labels]
        if levels:
            cells = self._encoded.dictionary.to_pylist()
            written = (cell if cell in levels else cell.strip() for cell in cells)
            labels = [
                spelling if spelling in levels else text
                for spelling, text in zip(written, labels, strict=True)
            ]
        present = np.array([label is not None for label in labels] + [False])
        places = np.where(present, present.cumsum() - 1, -1).astype(np.int32)
        values = [label for label in labels if label is not None]
        factor = factor_of(places[self._codes], values, reading.type)
        if reading.stray:
            return AlmostNumbers(factor.codes, factor.levels, "text", *reading.stray)
        return factor

    def _respelt(self, text: str, reading: Reading, known: set[str]) -> str:
        """A level that stands for a number has a decimal point."""
        if form_of(text) not in FITTING[self.mark]:
            return text
        if reading.stray:
            return _pointed(text, self.mark)
        pointed = text.replace(",", ".")
        return pointed if reading.type == "numerals" or pointed in known else text


def _thinned(text: Arrow) -> Arrow:
    """Every distinct cell: once each if the first ones repeat, so that finding them pays."""
    return pc.unique(text) if len(pc.unique(text.slice(0, 10_000))) < 5_000 else text


def _all_match(text: Arrow, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(text, pattern), min_count=0).as_py()


def _any_match(text: Arrow, pattern: str) -> bool:
    return pc.any(pc.match_substring_regex(text, pattern), min_count=0).as_py()
