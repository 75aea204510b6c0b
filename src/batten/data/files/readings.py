"""One reading for a whole column, from the surveys of its parts. Nothing ambiguous is guessed."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from batten.arrays import Array
from batten.data.files.file import Contents, option
from batten.data.files.margins import totals_error
from batten.errors import BattenError

INTEGERS = {"whole", "long", "padded"}
_EITHER = {*INTEGERS, "bare", "dotted", "grouped"}
FITTING = {".": {*_EITHER, "point"}, ",": {*_EITHER, "comma"}}  # the forms that suit each mark
_LEAST_SUMMED = 8  # fewer numbers add up to the next by chance


@dataclass(frozen=True, order=True)
class Seen:
    """An early cell of a form, and how many there are."""

    row: int
    cell: str
    count: int = 0


@dataclass(frozen=True)
class Tally:
    """The count, sum and range of a column's numbers but the `last`, which is in `row`."""

    count: int = 0
    total: float = 0.0
    low: float = np.inf
    high: float = -np.inf
    last: float = np.nan
    row: int = -1

    @classmethod
    def of(cls, values: Array, first_row: int) -> Self:
        present = np.isfinite(values)
        if not present.any():
            return cls()
        row = first_row + len(values) - 1 - int(present[::-1].argmax())
        numbers = values if present.all() else values[present]
        rest = numbers[:-1].astype(float, copy=False)
        extent = rest.min(initial=np.inf), rest.max(initial=-np.inf)
        return cls(len(rest), rest.sum(), *extent, float(numbers[-1]), row)

    def __add__(self, later: "Tally") -> "Tally":
        if self.row < 0 or later.row < 0:
            return later if self.row < 0 else self
        return replace(
            later,
            count=self.count + 1 + later.count,
            total=self.total + self.last + later.total,
            low=min(self.low, self.last, later.low),
            high=max(self.high, self.last, later.high),
        )

    @property
    def ends_in_total(self) -> bool:
        stands_out = abs(self.last) > 2 * max(self.high, -self.low)
        adds_up = abs(self.last - self.total) < 1e-3 * abs(self.last)  # cells may be rounded
        return self.count >= _LEAST_SUMMED and stands_out and adds_up


@dataclass(frozen=True)
class Survey:
    """What some of a column's rows hold. Surveys of consecutive parts add up."""

    forms: dict[str, Seen]
    tally: Tally = Tally()

    def __add__(self, later: "Survey") -> "Survey":
        forms = later.forms | self.forms
        for form in self.forms.keys() & later.forms.keys():
            forms[form] = replace(forms[form], count=forms[form].count + later.forms[form].count)
        return Survey(forms, self.tally + later.tally)

    def first(self, forms: set[str]) -> Seen:
        return min(seen for form, seen in self.forms.items() if form in forms)

    def share(self, forms: set[str]) -> float:
        counts = {form: seen.count for form, seen in self.forms.items()}
        return sum(counts.get(form, 0) for form in forms) / max(sum(counts.values()), 1)


@dataclass(frozen=True)
class Reading:
    """`type` is "number", "whole", "logical" or "time"; or for levels, "text" or "numerals"."""

    type: str
    mark: str = "."
    dates: str = "ymd"
    zone: str | None = None
    stray: tuple[int, str] | None = None  # the first word among numbers, and its row

    @property
    def arrow_type(self) -> pa.DataType | None:
        """None for levels."""
        types = {"number": pa.float64(), "whole": pa.int64(), "logical": pa.bool_()}
        return pa.timestamp("us", self.zone) if self.type == "time" else types.get(self.type)


def refusal(name: str, seen: Seen, doubt: str) -> BattenError:
    return BattenError(f"{name!r} has {seen.cell!r} in row {seen.row + 1}, {doubt}")


def as_levels(survey: Survey, contents: Contents) -> Reading:
    """For a column that is used as a factor: cells that differ stay apart."""
    if survey.forms.keys() == {"logical"}:
        return Reading("logical")
    return Reading(
        "numerals" if survey.forms.keys() <= FITTING[contents.decimal or "."] else "text"
    )


def as_values(name: str, survey: Survey, contents: Contents, keeps_codes: bool) -> Reading:
    """For any other column. With `keeps_codes`, no digit of a whole number is lost."""
    forms = set(survey.forms)
    tally = survey.tally
    if forms == {"logical"}:
        return Reading("logical")
    if forms and forms <= INTEGERS:
        low, high = min(tally.low, tally.last), max(tally.high, tally.last)
        too_long = max(high, -low) >= 2**63
        if keeps_codes and (too_long or "padded" in forms):
            return Reading("text")
        if not keeps_codes and "long" in forms and high - low < 1e-12 * abs(high):
            return Reading("numerals")  # identifiers that floats would hardly tell apart
        return Reading("whole" if keeps_codes or "long" not in forms else "number")
    if forms <= FITTING["."] | FITTING[","]:
        return Reading("number", _mark(name, survey, contents))
    dates = {form for form in forms if form.startswith("date")}
    if survey.share(dates) >= 0.75:
        return _as_times(name, survey, dates, contents.file.dates)
    mark = contents.decimal or "."
    if survey.share(FITTING[mark]) >= 0.75:
        stray = survey.first(forms - FITTING[mark])
        return Reading("text", stray=(stray.row, stray.cell))
    return Reading("text")


def _mark(name: str, survey: Survey, contents: Contents) -> str:
    forms = set(survey.forms)
    shown = contents.decimal
    marks = [mark for mark in contents.file.decimal or ".," if forms <= FITTING[mark]]
    if not marks:
        raise refusal(
            name,
            survey.first(forms - FITTING[shown or "."]),
            f"but the decimal mark is {shown or '.'!r} elsewhere. Correct that cell, or if the "
            f"values are categories write factor({name}).",
        )
    if len(marks) == 1:
        return marks[0]
    how = f"with {option('decimal', ',')}, or with '.'."
    commas_usual = shown == "," or (shown is None and contents.sep == ";")
    if "grouped" in forms and ("dotted" in forms or not commas_usual):
        doubt = "where the comma may be a decimal mark or group thousands. Say which"
        raise refusal(name, survey.forms["grouped"], f"{doubt} {how}")
    beside_whole = shown is None and contents.sep != "," and "whole" in forms
    if "dotted" in forms and (commas_usual or beside_whole):
        doubt = "where the dot may be a decimal mark or group thousands. Give the decimal mark"
        raise refusal(name, survey.forms["dotted"], f"{doubt} {how}")
    return "," if "grouped" in forms else "."


def _as_times(name: str, survey: Survey, forms: set[str], stated: str | None) -> Reading:
    def having(word: str) -> set[str]:
        return {form for form in forms if word in form.split(", ")}

    if having("zoned") and having("local"):
        later = max(survey.first(having("zoned")), survey.first(having("local")))
        raise refusal(name, later, "so some times have a zone and some have none. Give all one.")
    zone = "UTC" if having("zoned") else None
    if stated:
        return Reading("time", dates=stated, zone=zone)
    if having("short year"):
        raise refusal(
            name,
            survey.first(having("short year")),
            "where the year has two digits. Give the order of day, month and year, and the "
            f"first year that they may mean, as in {option('dates', 'dmy1969')}; or 'mdy1930', "
            f"or 'ymd2000'. If the values are not dates, write factor({name}).",
        )
    orders = [order for order in ("dmy", "mdy") if having(order)]
    if len(orders) == 2 or (having("either") and not orders):
        raise refusal(
            name,
            survey.first(having("either") | having("dmy") | having("mdy")),
            "where day and month could be either way round. Say which with "
            f"{option('dates', 'dmy')}, or with 'mdy'.",
        )
    return Reading("time", dates=orders[0] if orders else "ymd", zone=zone)


def require_no_total(name: str, survey: Survey, count: int, contents: Contents) -> None:
    if contents.may_have_totals and contents.file.footer is None and survey.tally.ends_in_total:
        sign = f"holds the sum of {name!r} in the rows above"
        raise totals_error(sign, survey.tally.row, count, contents.file)
