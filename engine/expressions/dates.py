"""Dates as text: the forms in which they travel, and Java's SimpleDateFormat patterns, in English."""

import contextlib
import functools
import re
from collections.abc import Callable
from datetime import datetime, timedelta, tzinfo
from typing import Any

from batonflow.engine.calendars.spellings import MONTH_NAMES, WEEKDAY_NAMES
from batonflow.engine.expressions.faults import Fault, describe
from batonflow.engine.plan import Scope
from batonflow.engine.schedules.fields import parse_zone
from batonflow.schemas.errors import BadInput

MAX_PATTERN_LENGTH = 200
_TRAVELLING = re.compile(r"[0-9]{8}|[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ].{2,40})?")
_PATTERN_PART = re.compile(r"([A-Za-z])\1*|''|'(?:[^']|'')+'|[^A-Za-z']+|'")
_NUMERIC: dict[str, Callable[[datetime], int]] = {
    "y": lambda moment: moment.year,
    "M": lambda moment: moment.month,
    "d": lambda moment: moment.day,
    "D": lambda moment: moment.timetuple().tm_yday,
    "u": lambda moment: moment.isoweekday(),
    "H": lambda moment: moment.hour,
    "h": lambda moment: moment.hour % 12 or 12,
    "m": lambda moment: moment.minute,
    "s": lambda moment: moment.second,
    "S": lambda moment: moment.microsecond // 1000,
}
_WORDS = {"M": "[A-Za-z]{3,9}", "E": "[A-Za-z]{3,9}", "a": "[AaPp][Mm]"} | dict.fromkeys(
    "XZ", "Z|[+-][0-9]{2}(?::?[0-9]{2})?"
)


def read_date(value: Any) -> datetime:
    """Read ISO 8601 text, or yyyyMMdd as text or an integer."""
    text = str(value) if type(value) is int else value
    if isinstance(text, str) and _TRAVELLING.fullmatch(text):
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(text)
    raise Fault(f"{describe(value)} is not a date such as 2025-03-03, 2025-03-03T15:04:05 or 20250303")


def zone_named(name: str) -> tzinfo:
    try:
        return parse_zone(name)
    except BadInput as error:
        raise Fault(str(error)) from None


def zone_of(scope: Scope) -> tzinfo | None:
    """The job's zone, or None outside a run."""
    try:
        name = scope["run"]["timezone"]
    except (KeyError, TypeError):
        return None
    return zone_named(name) if isinstance(name, str) else None


def in_zone(moment: datetime, zone: tzinfo | None) -> datetime:
    """An instant on the zone's clock. A time without an offset is on that clock already."""
    if moment.tzinfo and zone:
        with contextlib.suppress(OverflowError):  # 9999-12-31T23:59:59Z stands for "never" in every zone
            return moment.astimezone(zone)
    return moment


def check_pattern(pattern: str) -> None:
    _split_pattern(pattern)


def has_time(pattern: str) -> bool:
    return any(letter and letter in "HhmsSaXZ" for letter, _ in _split_pattern(pattern))


def format_date(moment: datetime, pattern: str) -> str:
    return "".join(_field(moment, letter, len(text)) if letter else text for letter, text in _split_pattern(pattern))


def parse_date(text: str, pattern: str) -> datetime:
    """Read the whole text. A date that does not exist is refused, never rolled over."""
    letters, expression = _parser(pattern)
    if match := expression.fullmatch(text.strip()):
        with contextlib.suppress(ValueError, OverflowError):
            return _assemble(dict(zip(letters, match.groups(), strict=True)))
    raise Fault(f"{describe(text)} is not a date of the form {pattern}")


@functools.lru_cache(256)
def _split_pattern(pattern: str) -> list[tuple[str, str]]:
    """Pairs of a field's letter (empty for plain text) and its text."""
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise Fault(f"a date pattern has at most {MAX_PATTERN_LENGTH} characters")
    parts = []
    for match in _PATTERN_PART.finditer(pattern):
        letter, text = match[1] or "", match[0]
        if text == "'":
            raise Fault(f"a quote is not closed in the date pattern {pattern}")
        if letter and letter not in _NUMERIC and letter not in _WORDS:
            hint = "the year is yyyy" if letter == "Y" else "put plain letters in single quotes"
            raise Fault(f"'{letter}' is not supported in the date pattern {pattern}: {hint}")
        if text.startswith("'"):
            text = "'" if text == "''" else text[1:-1].replace("''", "'")
        parts.append((letter, text))
    letters = {letter for letter, _ in parts}
    if letters >= {"y", "m"} and letters.isdisjoint("MDHh"):
        raise Fault(f"m is the minute in the date pattern {pattern}: the month is MM")
    if letters >= {"M", "D"} and "d" not in letters:
        raise Fault(f"D is the day of the year in the date pattern {pattern}: the day of the month is dd")
    return parts


def _is_numeric(letter: str, width: int) -> bool:
    return letter in _NUMERIC and not (letter == "M" and width > 2)


def _field(moment: datetime, letter: str, width: int) -> str:
    if _is_numeric(letter, width):
        number = _NUMERIC[letter](moment)
        return str(number % 100 if letter == "y" and width == 2 else number).zfill(width)
    if letter in "ME":
        name = MONTH_NAMES[moment.month - 1] if letter == "M" else WEEKDAY_NAMES[moment.weekday()]
        return name if width > 3 else name[:3]
    if letter == "a":
        return "AM" if moment.hour < 12 else "PM"
    offset = moment.strftime("%z")[:5]
    if not offset:
        raise Fault(f"the pattern letter {letter} needs a time with an offset")
    if letter == "Z":
        return offset
    return "Z" if offset == "+0000" else (offset[:3], offset, f"{offset[:3]}:{offset[3:]}")[min(width, 3) - 1]


@functools.lru_cache(256)
def _parser(pattern: str) -> tuple[list[str], re.Pattern[str]]:
    parts = _split_pattern(pattern)
    numeric = [False, *(_is_numeric(letter, len(text)) for letter, text in parts), False]
    pieces = []
    for index, (letter, text) in enumerate(parts):
        if not letter:
            pieces.append(re.escape(text))
        elif not numeric[index + 1]:
            pieces.append(f"((?>{_WORDS[letter]}))")
        elif numeric[index] or numeric[index + 2]:  # only their widths can part fields that touch
            pieces.append(f"([0-9]{{{len(text)}}})")
        else:
            pieces.append("([0-9]{2})" if text == "yy" else "([0-9]{4})" if letter == "y" else "([0-9]{1,3}+)")
    return [letter for letter, _ in parts if letter], re.compile("".join(pieces))


def _assemble(fields: dict[str, str]) -> datetime:
    def number(letter: str, default: int = 0) -> int:
        return int(fields.get(letter, default))

    year = datetime.strptime(fields["y"], "%y").year if len(fields.get("y", "")) == 2 else number("y", 1970)
    month = fields.get("M", "1").capitalize()
    if not month.isdigit():
        month = str([month in (name, name[:3]) for name in MONTH_NAMES].index(True) + 1)
    if number("h") > 12:
        raise ValueError("no such hour")
    hour = number("H") if "H" in fields else number("h") % 12 + (12 if fields.get("a", "").upper() == "PM" else 0)
    offset = fields.get("X") or fields.get("Z")
    zone = datetime.fromisoformat(f"2000-01-01T00:00{offset}").tzinfo if offset else None
    moment = datetime(year, int(month), number("d", 1), hour, number("m"), number("s"), number("S") * 1000, zone)
    if "D" in fields:
        moment = moment.replace(month=1, day=1) + timedelta(number("D") - 1)
        if moment.year != year or ("M" in fields and moment.month != int(month)):
            raise ValueError("no such day of the year")
    return moment
