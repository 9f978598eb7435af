"""The text fields of a trigger: zones, times of day, starts and ends."""

import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from batonflow.engine.calendars.spellings import parse_date, plain, split_date
from batonflow.engine.schedules.clock import DAY, day_clock
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import at_field, say

T = TypeVar("T")

_TIME = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d)(?:\.\d{1,9})?)? ?([AP]M)?", re.ASCII)
_TIME_AND_OFFSET = re.compile(r"[T ]?(.+?) ?(Z|[+-]\d\d(?::?\d\d)?)?", re.ASCII)


class Moment(NamedTuple):
    """A trigger's start or end."""

    instant: int
    day: date
    time_of_day: int  # as typed, even if the clock jumps over it on that day


def read_field(name: str, parse: Callable[..., T], *arguments: object) -> T:
    try:
        return parse(*arguments)
    except BadInput as error:
        raise BadInput(at_field(name, error)) from None


@lru_cache(maxsize=1024)
def parse_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name.strip())
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise BadInput(
            say("{name} is not a time zone. Use a name such as Asia/Shanghai or UTC", name=repr(name[:60]))
        ) from None


@lru_cache(maxsize=4096)
def parse_time(text: str, closing: bool = False) -> int:
    """Seconds since midnight. A closing time may be 24:00, the end of its day."""
    if match := _TIME.fullmatch(plain(text).upper()):
        hour, rest = int(match[1]), int(match[2]) * 60 + int(match[3] or 0)
        if match[4]:
            if 1 <= hour <= 12:
                return (hour % 12 + (12 if match[4] == "PM" else 0)) * 3600 + rest
        elif hour < 24:
            return hour * 3600 + rest
        elif closing and (hour, rest) == (24, 0):
            return DAY - 1
    raise BadInput(say("{text} is not a time of day. Write it as 15:30 or 15:30:00", text=repr(text[:60])))


@lru_cache(maxsize=4096)
def parse_moment(text: str, zone: ZoneInfo, closing: bool = False) -> Moment:
    """A date with an optional time and offset. A date alone is its first second, or its last if `closing`."""
    found = split_date(plain(text))
    if not found:
        raise BadInput(say("{text} is not a date. Write it as 2027-01-04 or 2027-01-04T09:00", text=repr(text[:60])))
    day, rest = found
    clock = day_clock(zone, day)
    match = _TIME_AND_OFFSET.fullmatch(rest.upper())
    if not match:
        return Moment(clock.next_midnight - 1, day, DAY - 1) if closing else Moment(clock.resolve(0), day, 0)
    time_of_day = parse_time(match[1], closing)
    if not match[2]:
        return Moment(clock.resolve(time_of_day), day, time_of_day)
    try:
        midnight = datetime.fromisoformat(f"{day}T00:00{match[2]}")
    except ValueError:
        raise BadInput(say("{match} is not an offset from UTC", match=repr(match[2]))) from None
    local = (midnight + timedelta(seconds=time_of_day)).astimezone(zone)
    return Moment(int(local.timestamp()), local.date(), local.hour * 3600 + local.minute * 60 + local.second)


@lru_cache(maxsize=256)
def parse_dates(texts: tuple[str, ...]) -> frozenset[date]:
    return frozenset(map(parse_date, texts))
