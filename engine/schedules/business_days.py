"""Which business date an instant belongs to."""

from datetime import date
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from batonflow.engine.calendars.periods import ONE_DAY
from batonflow.engine.schedules.clock import day_clock, local_date
from batonflow.engine.schedules.fields import parse_time, parse_zone, read_field


class BusinessDays(NamedTuple):
    """A job's business dates: their zone, and when each begins."""

    zone: ZoneInfo
    opening: int = 0  # the time of day at which the date changes

    def date_of(self, instant: int) -> date:
        day = local_date(instant, self.zone)
        return day - ONE_DAY if self.opening and instant < self.first_instant(day) else day

    def first_instant(self, day: date) -> int:
        return day_clock(self.zone, day).resolve(self.opening)

    def last_instant(self, day: date) -> int:
        return self.first_instant(day + ONE_DAY) - 1


def business_days(timezone: str, day_starts: str | None) -> BusinessDays:
    zone = read_field("timezone", parse_zone, timezone)
    return BusinessDays(zone, read_field("day_starts", parse_time, day_starts) if day_starts else 0)


def business_date_of(ms: int, timezone: str, day_starts: str | None) -> str:
    """The date in `timezone`, or the one before if the time is earlier than `day_starts`."""
    return _date_at(ms // 1000, timezone, day_starts)


@lru_cache(maxsize=256)
def _date_at(instant: int, timezone: str, day_starts: str | None) -> str:
    return business_days(timezone, day_starts).date_of(instant).isoformat()
