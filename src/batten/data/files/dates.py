"""Dates and times as people write them. Each distinct day and time of day is read only once."""

import datetime
import re
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

Arrow: TypeAlias = pa.Array | pa.ChunkedArray

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = "(?:jan|febr?)(?:uary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sept?(?:ember)?"
_MONTH += "|oct(?:ober)?|(?:nov|dec)(?:ember)?"
_FIELD = r"(\d{4}|\d\d?)"
_DAY_FORMS = (
    rf"{_FIELD}[-/.](\d\d?)[-/.]{_FIELD}",
    rf"{_FIELD}(?:st|nd|rd|th)?[-/. ]*({_MONTH})[-/., ]*{_FIELD}",
    rf"({_MONTH})[-/. ]*(\d\d?)(?:st|nd|rd|th)?[-/., ]+{_FIELD}",
    r"(\d\d?)[-. ]+([a-zÀ-ӿ]{3,10})[-. ]+((?:19|20)\d\d)",  # a month in another language
)
DAY = rf"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?:{'|'.join(_DAY_FORMS)})"
_CLOCK = re.compile(
    r"""(?ix) ([01]?\d|2[0-4]) : ([0-5]\d) (?: : ([0-6]\d (?:[.,]\d+)?) )? (?: \s? ([ap])\.?m\.? )?
    \ ? (?P<zone> z | [a-z]{3,4} | [+-]\d\d (?::?\d\d)? )?"""
)
# The year may follow the time, as in Tue Jan 5 10:00:00 2021.
_PARTS = r"^(?P<day>.*?)[T ,:]+(?P<clock>\d\d?:\d\d.*?)(?P<year> \d{4})?$"
_FIRST_YEAR = 1969  # of those that two digits stand for, as in R


class Dates:
    """An Arrow array of text, some of which may spell dates."""

    def __init__(self, text: Arrow) -> None:
        parts = pc.extract_regex(text, _PARTS)
        day, clock, year = parts.flatten()
        days = pc.coalesce(pc.binary_join_element_wise(day, year, ""), text)
        is_day = pc.match_substring_regex(days, f"{DAY}$")
        self.days = pc.if_else(is_day, days, None).dictionary_encode()
        self.clocks = clock.fill_null("0:00").dictionary_encode()
        self._days = list(map(re.compile(DAY).fullmatch, self.days.dictionary.to_pylist()))
        self._times = list(map(_CLOCK.fullmatch, self.clocks.dictionary.to_pylist()))

    def forms(self) -> Arrow:
        """For each date, `date`, its order, and whether it has a zone. Null for other text."""
        orders = [day and _order(*filter(None, day.groups())) for day in self._days]
        zones = [time and ("zoned" if time["zone"] else "local") for time in self._times]
        return pc.binary_join_element_wise(
            "date",
            pa.array(orders, pa.string()).take(self.days.indices),
            pa.array(zones, pa.string()).take(self.clocks.indices),
            ", ",
        )

    def moments(self, dates: str) -> Arrow:
        """The times, in UTC if they have a zone, or null. `dates` is as for `read`."""
        days = [day and _midnight(list(filter(None, day.groups())), dates) for day in self._days]
        times = [time and _microseconds(*time.groups()) for time in self._times]
        return pc.add(
            pa.array(days, pa.timestamp("us")).take(self.days.indices),
            pa.array(times, pa.duration("us")).take(self.clocks.indices),
        )


def _order(first: str, middle: str, last: str) -> str | None:
    """What a date shows of the order of its fields."""
    if len(first) == 4 and first.isdigit():
        return "year first" if len(last) < 4 else None
    if len(last) < 4:
        return "short year" if 2 in (len(first), len(last)) else None
    if not (first.isdigit() and middle.isdigit()):
        return "named"
    return "dmy" if int(first) > 12 else "mdy" if int(middle) > 12 else "either"


def _midnight(fields: list[str], dates: str) -> datetime.datetime | None:
    order = dates[:3]
    if not fields[0].isdigit():
        order = "mdy"
    elif len(fields[0]) == 4:
        order = "ymd"
    elif not fields[1].isdigit() and (order == "mdy" or len(fields[2]) == 4):
        order = "dmy"
    year, month, day = (fields[order.index(letter)] for letter in "ymd")
    start = int(dates[3:] or _FIRST_YEAR)
    is_english = re.fullmatch(_MONTH, month.lower())
    try:
        return datetime.datetime(
            int(year) if len(year) == 4 else start + (int(year) - start) % 100,
            _MONTHS.index(month[:3].lower()) + 1 if is_english else int(month),
            int(day),
        )
    except ValueError:
        return None


def _microseconds(hour: str, minute: str, second: str, half: str, zone: str) -> int | None:
    """Since midnight. A zone's name, such as CST, does not say which zone is meant."""
    hours = int(hour) % 12 + 12 * (half in "pP") if half else int(hour)
    minutes = 60 * hours + int(minute)
    if zone and zone[0] in "+-":
        minutes -= int(zone[0] + "1") * (60 * int(zone[1:3]) + int(zone[3:].lstrip(":") or 0))
    elif zone and zone.upper() not in ("Z", "UTC", "GMT"):
        return None
    return round(1e6 * (60 * minutes + float(second.replace(",", ".") if second else 0)))
