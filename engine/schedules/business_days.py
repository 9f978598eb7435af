"""Which business date an instant belongs to."""

from datetime import date
from typing import NamedTuple
from zoneinfo import ZoneInfo

from batonflow.engine.calendars.periods import ONE_DAY
from batonflow.engine.schedules.clock import day_clock, local_date
from batonflow.engine.schedules.fields import parse_time, parse_zone, read_field


class BusinessDays(NamedTuple):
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
