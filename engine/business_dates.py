"""The one date that a run is about."""

from datetime import date
from functools import lru_cache

from batonflow.engine.schedules.business_days import business_days


def business_date_of(ms: int, timezone: str, day_starts: str | None) -> str:
    """The date in `timezone`, or the one before if the time is earlier than `day_starts`."""
    return _date_at(ms // 1000, timezone, day_starts)


@lru_cache(maxsize=256)
def _date_at(instant: int, timezone: str, day_starts: str | None) -> str:
    return business_days(timezone, day_starts).date_of(instant).isoformat()


def first_instant(day: date, timezone: str, day_starts: str | None = None) -> int:
    """When a business date begins, in seconds since 1970."""
    return business_days(timezone, day_starts).first_instant(day)


def last_instant(day: date, timezone: str, day_starts: str | None = None) -> int:
    return business_days(timezone, day_starts).last_instant(day)
