"""What the text in a file's cells spells: a survey of each part, and its values."""

import contextlib
import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from batten.arrays import Array
from batten.caching import cached
from batten.data.columns import AlmostNumbers, Factor, factor_of, tidied
from batten.data.files.dates import date_kind, moment
from batten.data.files.file import Contents, File
from batten.data.files.readings import FITTING, Reading, Seen, Survey, Tally, refusal
from batten.data.frames import Levels

_WHOLE = r"-?(?:0?\d|[1-9]\d{0,14})"
_EXPONENT = r"(?:e[+-]?\d+)?"
# A cell is of the first kind that it matches.
_KINDS = re.compile(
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
# Numbers as programs print them, so that nothing is lost by reading them as numbers.
_FRACTIONS = "|".join(rf"[1-9]\d{{{k}}}\.\d{{0,{15 - k}}}[1-9]" for k in range(15))
_PLAIN = rf"^-?((0|[1-9]\d{{0,14}})(\.0)?|0\.0*\d{{0,16}}[1-9]|{_FRACTIONS})(e[+-]\d\d+)?$"
# The kinds that Arrow can cast, with a pattern where it would take other kinds too.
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
_SAMPLED = 50


def kind_of(text: str) -> str:
    found = _KINDS.fullmatch(text)
    return str(found.lastgroup) if found else date_kind(text) or "text"


def decimal_mark(rows: Sequence[Sequence[str]], names: Sequence[str], file: File) -> str | None:
    """The mark that these rows show to be in use, if they show one."""
    cells = (
        c for row in rows for c, name in zip(row, names, strict=False) if name not in file.text
    )
    marked = {cell.strip() for cell in itertools.islice(cells, 5_000) if "," in cell or "." in cell}
    kinds = set(map(kind_of, marked))
    if ("point" in kinds) == ("comma" in kinds):
        return None
    return "." if "point" in kinds else ","


def _pointed(text: str, mark: str) -> str:
    """A number as Python spells it."""
    return text.replace("," if mark == "." else ".", "").replace(mark, ".")


class Cells:
    """One column of one part, below `row` others."""

    def __init__(self, name: str, stored: Any, row: int, contents: Contents) -> None:
        self.name, self.stored, self.row, self.contents = name, stored, row, contents
        self.mark, self.missing = contents.decimal or ".", contents.file.missing

    @cached
    def text(self) -> Any:
        is_integer = pa.types.is_integer(self.stored.type)
        return self.stored.cast(pa.string()) if is_integer else self.stored

    @cached
    def _distinct(self) -> tuple[Array, list[str], list[str | None]]:
        """Each row's code, or -1; the distinct cells; and those tidied, with None if missing."""
        encoded = self.text.combine_chunks().dictionary_encode()
        cells, missing = encoded.dictionary.to_pylist(), set(self.missing)
        texts = [None if text in missing else text for text in map(tidied, cells)]
        codes = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
        return codes.to_numpy(), cells, texts

    @cached
    def _kinds(self) -> list[str | None]:
        return [text and kind_of(text) for text in self._distinct[2]]

    def _present(self, text: Any) -> Any:
        """The text, trimmed, and null where it is missing."""
        text = pc.ascii_trim_whitespace(text.cast(pa.string()))
        return pc.if_else(pc.is_in(text, pa.array(self.missing)), None, text)

    @cached
    def _cast(self) -> tuple[str, Seen, Any] | None:
        """The kind, an example and the values, where Arrow can read all cells as a sample looks.

        This means the same as reading each distinct cell, and takes no loop in Python.
        """
        if pa.types.is_integer(self.stored.type):
            is_long = np.nanmax(abs(self.stored.to_numpy().astype(float)), initial=0) >= 1e15
            return "long" if is_long else "whole", Seen(self.row, ""), self.stored
        if self.text.type != pa.string():
            return None
        rows = range(0, len(self.text), len(self.text) // _SAMPLED + 1)
        sample = {row: self.text[row].as_py() or "" for row in reversed(rows)}
        present = ((row, tidied(cell)) for row, cell in sample.items())
        kinds = {kind_of(text): row for row, text in present if text not in self.missing}
        covering = {"point" if self.mark == "." else "comma", "padded"} & kinds.keys()
        kind = max(covering or kinds) if covering or len(kinds) == 1 else ""
        if kind not in _CASTS:
            return None
        arrow_type, pattern = _CASTS[kind]
        is_spaced = any(cell != cell.strip() for cell in sample.values())
        for is_trimmed in (True,) if is_spaced or self.contents.file.na else (False, True):
            text = self._present(self.text) if is_trimmed else self.text
            if pattern and not _all_match(_thinned(text), f"^{pattern}$"):
                continue
            if kind == "comma":
                text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
            with contextlib.suppress(pa.ArrowInvalid):
                values = text.cast(arrow_type)
                if arrow_type != pa.float64() or not pc.any(pc.is_nan(values)).as_py():
                    return kind, Seen(self.row + kinds[kind], sample[kinds[kind]].strip()), values
        return None

    def survey(self) -> Survey:
        if self.name not in self.contents.spelt:
            return Survey({}, Tally.of(self.stored.to_numpy(), self.row))
        if self._cast:
            kind, example, values = self._cast
            tally = Tally() if kind.startswith("date") else Tally.of(values.to_numpy(), self.row)
            return Survey({kind: replace(example, count=len(values) - values.null_count)}, tally)
        codes, _, texts = self._distinct
        kinds = np.array(self._kinds + [None], dtype=object)
        seen = {}
        for kind in filter(None, dict.fromkeys(self._kinds)):
            rows = (kinds == kind)[codes]
            if rows[first := int(rows.argmax())]:
                seen[kind] = Seen(self.row + first, str(texts[codes[first]]), int(rows.sum()))
        if seen.keys().isdisjoint(FITTING[self.mark]):
            return Survey(seen)
        numbers = np.array([*self._numbers(self.mark), np.nan], dtype=float)
        return Survey(seen, Tally.of(numbers[codes], self.row))

    def styles(self) -> set[str]:
        """Whether some cell would be "altered" as a number; or else how whole numbers end."""
        text = self._present(_thinned(self.text))
        if not _all_match(text, _PLAIN.replace(r"\.", re.escape(self.mark))):
            return {"altered"}
        styles = {
            "1": pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")),
            "1.0": pc.ends_with(text, self.mark + "0"),
        }
        return {style for style, rows in styles.items() if pc.any(rows).as_py()}

    def _numbers(self, mark: str) -> list[float | None]:
        return [
            float(_pointed(text, mark)) if text and kind in FITTING[mark] else None
            for text, kind in zip(self._distinct[2], self._kinds, strict=True)
        ]

    def values(self, reading: Reading) -> Any:
        """An Arrow array of numbers, logicals or times."""
        if self._cast:
            kind, _, cast = self._cast
            is_grouped = kind == "dotted" and reading.mark == ","
            if kind.startswith("date") == (reading.type == "time") and not is_grouped:
                return self.unmarked(cast.cast(reading.arrow_type, safe=False))
        codes, _, texts = self._distinct
        values: list[Any]
        if reading.type == "number":
            values = self._numbers(reading.mark)
        elif reading.type == "whole":
            values = [text and int(text) for text in texts]
        elif reading.type == "logical":
            values = [text and text[0] in "tT" for text in texts]
        else:
            values = [text and self._moment(j, text, reading.dates) for j, text in enumerate(texts)]
        distinct = self.unmarked(pa.array(values, reading.arrow_type))
        gaps = codes < 0 if self.text.null_count else None
        return pa.chunked_array([distinct.take(pa.array(codes, mask=gaps))])

    def unmarked(self, values: Any) -> Any:
        """Numbers, null where they equal a mark of a missing value, as -99.0 does -99."""
        marks = [own for own in self.contents.file.na or () if kind_of(own) in FITTING[self.mark]]
        if not marks or values.type not in (pa.int64(), pa.float64()):
            return values
        numbers = pa.array([float(_pointed(own, self.mark)) for own in marks])
        return pc.if_else(pc.is_in(values.cast(pa.float64(), safe=False), numbers), None, values)

    def _moment(self, code: int, text: str, dates: str) -> Any:
        try:
            return moment(text, dates)
        except (ValueError, OverflowError):
            seen = Seen(self.row + int(np.argmax(self._distinct[0] == code)), text)
            raise refusal(
                self.name,
                seen,
                "which is not a date as the others are, with months in figures or in English. "
                f"Correct it or leave it empty; for levels, write factor({self.name}).",
            ) from None

    def factor(self, reading: Reading, known: Levels) -> Factor:
        """The cells as levels. One that is a `known` level stays so, even if it is NA."""
        codes, cells, texts = self._distinct
        levels, labels = set(known or ()), texts
        if reading.stray or self.mark == ",":
            labels = [text and self._respelt(text, reading, levels) for text in texts]
        if levels:
            written = (cell if cell in levels else cell.strip() for cell in cells)
            labels = [
                own if own in levels else text for own, text in zip(written, labels, strict=True)
            ]
        present = np.array([label is not None for label in labels] + [False])
        places = np.where(present, present.cumsum() - 1, -1).astype(np.int32)
        factor = factor_of(places[codes], [own for own in labels if own is not None], reading.type)
        if reading.stray:
            return AlmostNumbers(factor.codes, factor.levels, "text", *reading.stray)
        return factor

    def _respelt(self, text: str, reading: Reading, known: set[str]) -> str:
        """A level that stands for a number has a decimal point."""
        if kind_of(text) not in FITTING[self.mark]:
            return text
        if reading.stray:
            return _pointed(text, self.mark)
        pointed = text.replace(",", ".")
        return pointed if reading.type == "numerals" or pointed in known else text


def _thinned(text: Any) -> Any:
    """Every distinct cell: once each if the first ones repeat, so that finding them pays."""
    return pc.unique(text) if len(pc.unique(text.slice(0, 10_000))) < 5_000 else text


def _all_match(text: Any, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(text, pattern), min_count=0).as_py()
