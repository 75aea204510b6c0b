"""What the text in a file's cells means: numbers, dates, logicals or levels.

Where the text allows two readings, nothing is guessed.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from batten.errors import BattenError

_EXPONENT = r"(?:[eE][+-]?\d+)?"
_NUMBERS = {
    ".": re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:,\d{{3}})+)(?:\.\d*)?|\.\d+){_EXPONENT}|[+-]?[iI]nf"
    ),
    ",": re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:\.\d{{3}})+)(?:,\d*)?|,\d+){_EXPONENT}|[+-]?[iI]nf"
    ),
}
_TIME = r"(?:[T ]\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?)?"
_ISO_DATE = re.compile(rf"\d{{4}}[-/]\d\d?[-/]\d\d?{_TIME}(?: ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?))?")
_LOCAL_DATE = re.compile(rf"(\d\d?)[./-](\d\d?)[./-](\d{{4}}|\d\d)({_TIME})")


def option(name: str, example: str) -> str:
    """An option as messages name it, for both the command and Python."""
    return f"--{name} '{example}' (in Python, batten.read(path, {name}='{example}'))"


def decimal_mark(cells: Iterable[str], separator: str) -> str | None:
    """The mark that the cells show to be in use. Semicolons go with commas, unless they do not."""
    readings = [
        {mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(cell)}
        for cell in cells
        if "," in cell or "." in cell
    ]
    certain = {mark for marks in readings if len(marks) == 1 for mark in marks}
    if len(certain) == 1:
        return certain.pop()
    return (
        ","
        if separator == ";"
        and not certain
        and any("," in cell and _NUMBERS[","].fullmatch(cell) for cell in cells)
        else None
    )


@dataclass(frozen=True)
class Spelling:
    """`decimal` is the file's mark if it is known; `stated` says that the user gave it."""

    missing: frozenset[str]
    decimal: str | None
    stated: bool
    dates: str | None

    def typed(self, series: Any, name: str, strict: bool, as_text: bool = False) -> Any:
        """A column of text as what it spells. Unless `strict`, an ambiguous one stays text."""
        codes, distinct = pd.factorize(series)
        texts = [_as_typed(text) for text in map(str, distinct)]
        known = [text for text in texts if text not in self.missing]
        try:
            values = known if as_text else self._values(known, name)
        except _Ambiguous as doubt:
            if strict:
                row = series.index[np.argmax(codes == texts.index(doubt.cell))] + 1
                raise BattenError(f"{name!r} has {doubt.cell!r} in row {row}, {doubt}") from None
            values = known
        present = np.array([text not in self.missing for text in texts], dtype=bool)
        places = np.append(np.where(present, present.cumsum() - 1, -1), -1)[codes]
        return pd.Series(values).reindex(places).set_axis(series.index)

    def _values(self, texts: list[str], name: str) -> Any:
        if texts and all(
            text in ("TRUE", "FALSE", "True", "False", "true", "false") for text in texts
        ):
            return pd.array([text[0] in "Tt" for text in texts], dtype="boolean")
        for read in (self._numbers, self._dates):
            if (values := read(texts)) is not None:
                return values
        return texts

    def _numbers(self, texts: list[str]) -> Any:
        marks = [self.decimal] if self.stated and self.decimal else list(_NUMBERS)
        marks = [mark for mark in marks if all(map(_NUMBERS[mark].fullmatch, texts))]
        if len(marks) == 2 and (grouped := next((text for text in texts if "," in text), None)):
            if self.decimal != "," or "." in "".join(texts):
                raise _Ambiguous(
                    grouped,
                    "where the comma may be a decimal mark or group thousands. Say which with "
                    f"{option('decimal', ',')}, or with '.'.",
                )
        elif (
            len(marks) == 2
            and self.decimal == ","
            and (dotted := next((t for t in texts if "." in t), None))
        ):
            raise _Ambiguous(
                dotted,
                "and other columns have decimal commas. If the dot groups thousands, give "
                f"{option('decimal', ',')}.",
            )
        if not marks:
            return self._stray(texts)
        mark = self.decimal if self.decimal in marks else marks[0]
        grouping = "," if mark == "." else "."
        return np.array([float(text.replace(grouping, "").replace(mark, ".")) for text in texts])

    def _stray(self, texts: list[str]) -> Any:
        """Numbers with decimal commas among other text get dots, so the odd cell stands out."""
        if self.decimal != "," or sum(map(bool, map(_NUMBERS[","].fullmatch, texts))) < 0.75 * len(
            texts
        ):
            return None
        return [
            t.replace(".", "").replace(",", ".")
            if _NUMBERS[","].fullmatch(t)
            else t + " " * ("." in t)
            for t in texts
        ]

    def _dates(self, texts: list[str]) -> Any:
        if not any(_ISO_DATE.fullmatch(text) or _LOCAL_DATE.fullmatch(text) for text in texts[:20]):
            return None
        odd = [
            text for text in texts if not (_ISO_DATE.fullmatch(text) or _LOCAL_DATE.fullmatch(text))
        ]
        if len(odd) > len(texts) / 4:
            return None
        local = [found for text in texts if (found := _LOCAL_DATE.fullmatch(text))]
        day_first = self._day_first(local) if local else False

        def iso(text: str) -> str:
            if (found := _LOCAL_DATE.fullmatch(text)) is None:
                return text.replace("/", "-").replace("UTC", "Z")
            month, day = (found[2], found[1]) if day_first else (found[1], found[2])
            year = found[3] if len(found[3]) == 4 else f"{19 if found[3] >= '69' else 20}{found[3]}"
            return f"{year}-{month}-{day}{found[4]}"

        stamps = pd.to_datetime(list(map(iso, texts)), format="ISO8601", utc=True, errors="coerce")
        if stamps.hasnans:
            raise _Ambiguous(
                texts[stamps.isna().argmax()],
                "which is not a date as the others are. Correct it or leave it empty.",
            )
        return stamps.tz_localize(None)

    def _day_first(self, dates: list[re.Match[str]]) -> bool:
        if self.dates:
            return self.dates == "dmy"
        first, second = (max(int(found[j]) for found in dates) > 12 for j in (1, 2))
        if first == second:
            raise _Ambiguous(
                dates[0][0],
                "where day and month could be either way round. Say which with "
                f"{option('dates', 'dmy')}, or with 'mdy'.",
            )
        return first


def _as_typed(text: str) -> str:
    """Cells that look alike are alike: no outer or no-break spaces, and accents composed."""
    return unicodedata.normalize("NFC", text.replace("\N{NO-BREAK SPACE}", " ").strip())


class _Ambiguous(Exception):
    def __init__(self, cell: str, message: str) -> None:
        super().__init__(message)
        self.cell = cell
