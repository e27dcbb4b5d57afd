"""Dates in their usual written forms."""

import re
from datetime import datetime

from momha.kit import normalise

_LONGEST = 60
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)((?:,? .*)?)")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.\u5e74](\d\d?)[-/.\u6708](\d\d?)\u65e5?((?:[ t].*)?)")
_MONTH = re.compile(r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)")
_FIRST_OF_LAST_CENTURY = 69  # As in POSIX.


def read_dates(value: object) -> dict[str, datetime]:
    """What it means in each order, "dmy" or "mdy", that it can be read in. 03/04/2024 has two meanings."""
    if not isinstance(value, str) or len(value) > _LONGEST:
        return {}
    text = normalise(value)
    if found := _YEAR_LAST.fullmatch(text):
        first, _, second, year, time = found.groups()
        if len(year) == 2:
            year = ("19" if int(year) >= _FIRST_OF_LAST_CENTURY else "20") + year
        dates = {"dmy": _from_numbers(year, second, first, time), "mdy": _from_numbers(year, first, second, time)}
    elif found := _YEAR_FIRST.fullmatch(text):
        dates = dict.fromkeys(("dmy", "mdy"), _from_numbers(*found.groups()))
    else:
        dates = dict.fromkeys(("dmy", "mdy"), _whole_date(text) if _MONTH.search(text) else None)
    return {order: date for order, date in dates.items() if date}


def _from_numbers(year: str, month: str, day: str, time: str) -> datetime | None:
    try:
        date = datetime(int(year), int(month), int(day))
    except ValueError:  # The parser would swap the day and the month instead.
        return None
    return _whole_date(f"{date:%Y-%m-%d}{time}") if time else date


def _whole_date(text: str) -> datetime | None:
    """The parser fills in what is missing, so a date is whole only if two different defaults give the same."""
    from dateutil import parser

    defaults = datetime(2000, 1, 1), datetime(2004, 3, 20)
    try:
        one, other = (parser.parse(text.upper(), default=default, tzinfos=_zone) for default in defaults)
    except (ValueError, ArithmeticError):
        return None
    return one if one == other else None


def _zone(_name: str | None, offset: int | None) -> int | None:
    """A zone's name alone says too little: there are three called IST."""
    return offset


def same_moment(one: datetime, other: datetime) -> bool:
    """A time without a zone equals that time in any."""
    if one.tzinfo and other.tzinfo:
        return one == other
    return one.replace(tzinfo=None) == other.replace(tzinfo=None)
