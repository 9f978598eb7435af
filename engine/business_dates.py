"""The one date that a run is about."""

from datetime import date
from functools import lru_cache

from engine.calendars.periods import ONE_DAY
from engine.schedules.clock import day_clock, local_date
from engine.schedules.fields import parse_time, parse_zone, read_field


def business_date_of(ms: int, timezone: str, day_starts: str | None) -> str:
    """The date in `timezone`, or the one before if the time is earlier than `day_starts`."""
    return _date_at(ms // 1000, timezone, day_starts)


@lru_cache(maxsize=256)
def _date_at(instant: int, timezone: str, day_starts: str | None) -> str:
    day = local_date(instant, parse_zone(timezone))
    if day_starts and instant < first_instant(day, timezone, day_starts):
        day -= ONE_DAY
    return day.isoformat()


def first_instant(day: date, timezone: str, day_starts: str | None = None) -> int:
    """When a business date begins, in seconds since 1970."""
    opening = read_field("day_starts", parse_time, day_starts) if day_starts else 0
    return day_clock(parse_zone(timezone), day).resolve(opening)


def last_instant(day: date, timezone: str, day_starts: str | None = None) -> int:
    return first_instant(day + ONE_DAY, timezone, day_starts) - 1
