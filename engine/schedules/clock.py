"""Between wall clocks and instants. An instant is a whole number of seconds since 1970 in UTC."""

from bisect import bisect_left
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

DAY = 86_400
SECONDS_IN = {"second": 1, "minute": 60, "hour": 3600}

_EPOCH = date(1970, 1, 1).toordinal()
_SECOND = timedelta(seconds=1)
_LAST_READING = time(23, 59, 59, fold=1)


class DayClock(NamedTuple):
    """One local date's clock. Times of day are seconds as the clock reads them, from 0 to 86,399."""

    midnight_before: int  # the instant of 00:00 by the offset that the day begins with
    midnight_after: int  # the same by the offset that it ends with
    change: int  # the instant from which the second offset holds; on most days, the day's end

    def resolve(self, time_of_day: int) -> int:
        """A repeated time is its first occurrence, and a missing one the first instant after the gap."""
        instant = self.midnight_before + time_of_day
        return instant if instant < self.change else max(self.change, self.midnight_after + time_of_day)

    @property
    def gap(self) -> range:
        """The times of day that the clock jumps over."""
        return range(self.change - self.midnight_before, self.change - self.midnight_after)

    @property
    def next_midnight(self) -> int:
        return self.midnight_after + DAY


@lru_cache(maxsize=16_384)
def day_clock(zone: ZoneInfo, day: date) -> DayClock:
    midnight = (day.toordinal() - _EPOCH) * DAY
    before = midnight - _offset(datetime.combine(day, time.min, zone))
    final_offset = _offset(datetime.combine(day, _LAST_READING, zone))
    after = midnight - final_offset
    if before == after:
        return DayClock(before, after, after + DAY)
    span = range(min(before, after), max(before, after) + DAY)
    index = bisect_left(span, True, key=lambda instant: _offset(datetime.fromtimestamp(instant, zone)) == final_offset)
    return DayClock(before, after, span.start + index)


def local_date(instant: int, zone: ZoneInfo) -> date:
    return datetime.fromtimestamp(instant, zone).date()


def dates_of(first: int, last: int, zone: ZoneInfo) -> tuple[date, date]:
    """The first and last date whose times can resolve to an instant from `first` to `last`."""
    day = local_date(first, zone)
    eve = local_date(first - 1, zone)
    if eve != day and day_clock(zone, eve).resolve(DAY - 1) >= first:  # a gap that ends at midnight
        day = eve
    return day, local_date(last, zone)


def _offset(moment: datetime) -> int:
    return (moment.utcoffset() or timedelta()) // _SECOND
