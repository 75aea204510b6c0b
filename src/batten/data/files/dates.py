"""Dates and times as people write them."""

import datetime
import re
from functools import lru_cache

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = "(?:jan|febr?)(?:uary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sept?(?:ember)?"
_MONTH += "|oct(?:ober)?|(?:nov|dec)(?:ember)?"
_FIELD = r"(\d{4}|\d\d?)"
_DATE = re.compile(
    rf"""(?ix) (?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    (?: {_FIELD} [-/.] (\d\d?) [-/.] {_FIELD}
      | {_FIELD} (?:st|nd|rd|th)? [-/.\ ]* ({_MONTH}) [-/.,\ ]* {_FIELD}
      | ({_MONTH}) [-/.\ ]* (\d\d?) (?:st|nd|rd|th)? [-/.,\ ]+ {_FIELD}
      | (\d\d?) [-.\ ]+ ([^\W\d]{{3,10}}) [-.\ ]+ ((?:19|20)\d\d)  # a month in another language
    )
    (?: [T\ ,:]+ (?P<hour>[01]?\d|2[0-4]) : ([0-5]\d) (?: : ([0-6]\d (?:[.,]\d+)?) )?
        \s? (?: ([ap]) \.?m\.? )? )?
    \ ? (?P<zone> z|utc|gmt | [+-]\d\d (?::?\d\d)? )?"""
)
_DAY_GROUPS = 12  # three to each of the four forms
_FIRST_YEAR = 1969  # of those that two digits stand for, as in R


@lru_cache(2**14)  # a day recurs with many times
def _order(groups: tuple[str | None, ...]) -> str | None:
    """What a date shows of the order of its fields."""
    first, middle, last = filter(None, groups)
    if len(first) == 4 and first.isdigit():
        return "year first" if len(last) < 4 else None
    if len(last) < 4:
        return "short year" if 2 in (len(first), len(last)) else None
    if not (first.isdigit() and middle.isdigit()):
        return "named"
    return "dmy" if int(first) > 12 else "mdy" if int(middle) > 12 else "either"


@lru_cache(2**14)
def _midnight(groups: tuple[str | None, ...], dates: str) -> datetime.datetime:
    fields, order = list(filter(None, groups)), dates[:3]
    if not fields[0].isdigit():
        order = "mdy"
    elif len(fields[0]) == 4:
        order = "ymd"
    elif not fields[1].isdigit() and (order == "mdy" or len(fields[2]) == 4):
        order = "dmy"
    year, month, day = (fields[order.index(letter)] for letter in "ymd")
    if not re.fullmatch(rf"(?i)\d+|{_MONTH}", month):
        raise ValueError(month)
    start = int(dates[3:] or _FIRST_YEAR)
    return datetime.datetime(
        int(year) if len(year) == 4 else start + (int(year) - start) % 100,
        int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1,
        int(day),
    )


def date_kind(text: str) -> str | None:
    """For a date, `date`, its order, and whether it has a zone."""
    found = _DATE.fullmatch(text)
    if not found or (found["zone"] and not found["hour"]):
        return None
    order = _order(found.groups()[:_DAY_GROUPS])
    return order and f"date, {order}, {'zoned' if found['zone'] else 'local'}"


def moment(text: str, dates: str) -> datetime.datetime:
    """The time that a cell spells, in UTC if it has a zone. `dates` is as for `read`."""
    if not (found := _DATE.fullmatch(text)):
        raise ValueError(text)
    groups = found.groups()
    hour, minute, second, half, zone = groups[_DAY_GROUPS:]
    hours = int(hour) % 12 + 12 * (half in "pP") if half else int(hour or 0)
    minutes = 60 * hours + int(minute or 0)
    if zone and zone[0] in "+-":
        minutes -= int(zone[0] + "1") * (60 * int(zone[1:3]) + int(zone[3:].lstrip(":") or 0))
    seconds = 60 * minutes + float(second.replace(",", ".") if second else 0)
    return _midnight(groups[:_DAY_GROUPS], dates) + datetime.timedelta(0, seconds)
