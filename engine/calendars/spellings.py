"""Dates as people write them. One that can be read in two ways is refused."""

import contextlib
import re
import unicodedata
from datetime import date

from batonflow.schemas.calendars import FIRST_YEAR, LAST_YEAR
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say

MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = {
    spelling.lower(): number for number, name in enumerate(MONTH_NAMES, 1) for spelling in (name, name[:3], name[:4])
}
MONTH_PATTERN = "|".join(sorted(_MONTHS, key=len, reverse=True))

_YEAR = r"(?P<year>\d{4})"
_ANY_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_NAMED_MONTH = rf"(?P<month>{MONTH_PATTERN})\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_SPELLINGS = [
    re.compile(rf"{_WEEKDAY}{spelling}(?!\d)", re.IGNORECASE | re.ASCII)
    for spelling in (
        rf"{_YEAR}(?: ?[-/.年] ?| )(?P<month>\d\d?)(?: ?[-/.月] ?| ){_DAY}(?: ?[日号])?",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)(?:\.0+)?",
        rf"{_YEAR}[-/ ]{_NAMED_MONTH}[-/ ]{_DAY}",
        rf"{_DAY}[-/. ]{{0,2}}{_NAMED_MONTH}[-/, ]{{0,2}}{_ANY_YEAR}",
        rf"{_NAMED_MONTH}[-/ ]{_DAY}[-/, ]{{1,2}}{_ANY_YEAR}",
        rf"(?P<day>\d\d?)[-/.](?P<month>\d\d?)(?P<either_order>[-/.]){_ANY_YEAR}",
    )
]
_PARTS = {"d": r"(?P<day>\d\d|\d(?!\d))", "m": rf"(?P<month>\d\d|\d(?!\d)|{MONTH_PATTERN})", "y": _ANY_YEAR}
_IN_ORDER = {
    order: re.compile(
        rf"{_WEEKDAY}(?!\d{{4}}\D|\d{{5,7}}(?!\d)){'[-/. ]?'.join(map(_PARTS.__getitem__, order))}(?!\d)", re.I | re.A
    )
    for order in ("dmy", "mdy", "ymd")
}
_LOOK_ALIKES = str.maketrans("\u2010\u2011\u2012\u2013\u2014\u2212", "------", "\ufeff\u200b\u200e\u200f")


def plain(text: str) -> str:
    """`text` without what keyboards and word processors add: full-width forms, long dashes and odd spaces."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_LOOK_ALIKES)
    return " ".join(text.split())


class AmbiguousDate(BadInput):
    """It could be read if the order of its parts were known."""


def order_of(date_format: str) -> str:
    """`dmy`, `mdy` or `ymd`, from a format such as dd/MM/yyyy or %d/%m/%Y."""
    order = "".join(dict.fromkeys(re.findall("[dmy]", date_format.lower().replace("%b", "m"))))
    if order not in _IN_ORDER:
        raise BadInput(
            say(
                "{date_format} is not a date format. Write dd/MM/yyyy, MM/dd/yyyy or yyyy/MM/dd",
                date_format=repr(date_format[:60]),
            )
        )
    return order


def split_date(text: str, order: str | None = None) -> tuple[date, str] | None:
    """The date that plain `text` begins with, and the rest. Raises BadInput if it is impossible or ambiguous."""
    if order and (match := _IN_ORDER[order].match(text)):
        with contextlib.suppress(BadInput):  # 20270104 is not the 20th day of the 27th month
            return _date_of(match, century=2000), text[match.end() :]
    for spelling in _SPELLINGS:
        if match := spelling.match(text):
            if order and "either_order" in spelling.groupindex:
                raise BadInput(
                    say("{match} is not a date in the order that the date format gives", match=repr(match[0]))
                )
            return _date_of(match), text[match.end() :]
    return None


def holds_date(text: str) -> bool:
    return any(spelling.search(text) for spelling in _SPELLINGS)


def parse_date(text: str, order: str | None = None) -> date:
    found = split_date(plain(text), order)
    if not found or found[1]:
        raise not_a_date(text)
    return found[0]


def not_a_date(text: str) -> BadInput:
    return BadInput(say("{text} is not a date. Write it as year-month-day, such as 2027-01-04", text=repr(text[:60])))


def _date_of(match: re.Match[str], century: int = 0) -> date:
    if len(match["year"]) == 2 and not century:
        raise AmbiguousDate(
            say(
                "{match} is ambiguous: any two digits could be the year. Write it as year-month-day",
                match=repr(match[0]),
            )
        )
    year, day = int(match["year"]) + (century if len(match["year"]) == 2 else 0), int(match["day"])
    month = _MONTHS.get(match["month"].lower()) or int(match["month"])
    if "either_order" in match.re.groupindex:
        if day != month and 1 <= day <= 12 and 1 <= month <= 12:
            raise AmbiguousDate(
                say(
                    "{match} is ambiguous: it could be {year}-{month}-{day} or {year}-{day}-{month}. Write it as "
                    "year-month-day",
                    match=repr(match[0]),
                    year=year,
                    month=format(month, "02"),
                    day=format(day, "02"),
                )
            )
        month, day = sorted((month, day))
    if not FIRST_YEAR <= year <= LAST_YEAR:
        raise BadInput(
            say(
                "{match} is not a date in the years {first_year} to {last_year}",
                match=repr(match[0]),
                first_year=FIRST_YEAR,
                last_year=LAST_YEAR,
            )
        )
    try:
        return date(year, month, day)
    except ValueError:
        raise BadInput(say("{match} is not a date that exists", match=repr(match[0]))) from None
