"""The rules that produce fires, one for each way of counting time."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from calendar import monthrange
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from zoneinfo import ZoneInfo

from engine.calendars.calendar import EVERY_DAY, Calendar, nth_open_day
from engine.calendars.periods import DAYS_IN, MONTHS_IN, ONE_DAY, add_units, period_holding, units_between
from engine.schedules.clock import DAY, DayClock, dates_of, day_clock, local_date
from engine.schedules.cron_days import days_of_month
from engine.schedules.cron_syntax import Cron
from engine.schedules.fields import Moment

LONGEST_PERIOD = {"week": 7, "month": 31, "quarter": 92, "half_year": 184, "year": 366}  # in days


@dataclass(slots=True)
class Rule(ABC):
    zone: ZoneInfo
    calendar: Calendar

    @abstractmethod
    def series(self, first: int, last: int) -> Iterator[range]:
        """Every fire from `first` to `last`, in order, in evenly spaced series that may overhang both.

        A series is counted and cut without visiting its fires. The calendar is asked only about dates that could
        fire, so that a schedule which ends in time never runs off it.
        """

    @abstractmethod
    def fits_open_weekdays(self) -> bool:
        """False if it can fire only thanks to the calendar's included dates."""

    def most_fires(self, seconds: int) -> int:
        """A cheap bound on the fires within so many seconds, which saves counting while repeats are plentiful."""
        return seconds + 1


def _once(instant: int) -> range:
    return range(instant, instant + 1)


def _shortest_days(unit: str) -> int:
    return DAYS_IN.get(unit) or MONTHS_IN[unit] * 28


@dataclass(slots=True)
class CronRule(Rule):
    cron: Cron
    excluded_dates: frozenset[date]

    def series(self, first: int, last: int) -> Iterator[range]:
        for day in self._dates(*dates_of(first, last, self.zone)):
            if day in self.excluded_dates:
                continue
            for fire in self._fires_on(day_clock(self.zone, day), first):
                if fire > last:
                    return
                if not self.calendar.includes(day):
                    break
                yield _once(fire)

    def fits_open_weekdays(self) -> bool:
        return any(
            (first_weekday + day - 1) % 7 in self.calendar.open_weekdays
            for length in (31, 30, 29, 28)
            for first_weekday in range(7)
            for day in days_of_month(self.cron.days, first_weekday, length)
        )

    def _dates(self, first: date, last: date) -> Iterator[date]:
        months, years = self.cron.months, self.cron.years
        for year in years[bisect_left(years, first.year) :] if years else range(first.year, last.year + 1):
            for month in months[bisect_left(months, first.month) :] if year == first.year else months:
                days = days_of_month(self.cron.days, *monthrange(year, month))
                if year == first.year and month == first.month:
                    days = days[bisect_left(days, first.day) :]
                for number in days:
                    if (day := date(year, month, number)) > last:
                        return
                    yield day

    def _fires_on(self, clock: DayClock, first: int) -> Iterator[int]:
        before, after, change = clock
        times_between = self.cron.times_between
        for time_of_day in times_between(first - before, change - before):
            yield before + time_of_day
        if before == after:
            return
        resume = change - after
        if not self.cron.follows_clock:
            if first <= change and next(times_between(clock.gap.start, clock.gap.stop), None) is not None:
                yield change
            resume = max(resume, change - before)  # a repeated time has had its fire
        for time_of_day in times_between(max(resume, first - after), DAY):
            yield after + time_of_day


@dataclass(slots=True)
class DailyWindowRule(Rule):
    opening: int
    closing: int
    step: int
    weekdays: frozenset[int]

    def series(self, first: int, last: int) -> Iterator[range]:
        day, last_day = dates_of(first, last, self.zone)
        while day <= last_day:
            if day.weekday() in self.weekdays:
                clock = day_clock(self.zone, day)
                fires = range(clock.resolve(self.opening), clock.resolve(self.closing) + 1, self.step)
                if fires[-1] >= first and fires[0] <= last and self.calendar.includes(day):
                    yield fires
            day += ONE_DAY

    def fits_open_weekdays(self) -> bool:
        return not self.weekdays.isdisjoint(self.calendar.open_weekdays)

    def most_fires(self, seconds: int) -> int:
        days = seconds // DAY + 3
        stretched_by_clock_changes = (days // 365 + 1) * (2 * 3600 // self.step + 2)
        return days * ((self.closing - self.opening) // self.step + 1) + stretched_by_clock_changes


@dataclass(slots=True)
class ElapsedTimeRule(Rule):
    origin: int
    step: int

    def series(self, first: int, last: int) -> Iterator[range]:
        while (fire := first + (self.origin - first) % self.step) <= last:
            if self.calendar is EVERY_DAY:
                yield range(fire, last + 1, self.step)
                return
            day = local_date(fire, self.zone)
            first = day_clock(self.zone, day).next_midnight
            if self.calendar.includes(day):
                yield range(fire, first, self.step)

    def fits_open_weekdays(self) -> bool:
        if self.step % (7 * DAY):
            return bool(self.calendar.open_weekdays)
        # It keeps to one weekday, unless a clock change moves it across midnight.
        nearby = {local_date(self.origin + shift, self.zone).weekday() for shift in (-7200, 7200)}
        return not nearby.isdisjoint(self.calendar.open_weekdays)

    def most_fires(self, seconds: int) -> int:
        return seconds // self.step + 1


@dataclass(slots=True)
class DateIntervalRule(Rule):
    origin: Moment
    interval: int
    unit: str
    skips_missing_time: bool

    def series(self, first: int, last: int) -> Iterator[range]:
        start, start_day, time_of_day = self.origin
        passed, final = (units_between(start_day, day, self.unit) for day in dates_of(first, last, self.zone))
        for units in range(max(0, passed - passed % self.interval), final + 1, self.interval):
            day = add_units(start_day, units, self.unit)
            clock = day_clock(self.zone, day)
            if self.skips_missing_time and time_of_day in clock.gap:
                continue
            fire = clock.resolve(time_of_day) if units else start
            if first <= fire <= last and self.calendar.includes(day):
                yield _once(fire)

    def fits_open_weekdays(self) -> bool:
        if self.unit in DAYS_IN and self.interval * DAYS_IN[self.unit] % 7 == 0:
            return self.origin.day.weekday() in self.calendar.open_weekdays
        return bool(self.calendar.open_weekdays)

    def most_fires(self, seconds: int) -> int:
        return (seconds + DAY) // (_shortest_days(self.unit) * self.interval * DAY) + 1


@dataclass(slots=True)
class PeriodOffsetRule(Rule):
    unit: str
    week_start: int
    position: int
    from_end: bool
    shift: timedelta
    time_of_day: int

    def series(self, first: int, last: int) -> Iterator[range]:
        earliest, latest = dates_of(first, last, self.zone)
        if self._fire_on(earliest) < first:
            earliest += ONE_DAY
        day, latest = earliest - self.shift, latest - self.shift
        while day <= latest:
            opening, closing = period_holding(day, self.unit, self.week_start)
            origin, limit = (closing, opening) if self.from_end else (opening, closing)
            if chosen := nth_open_day(self.calendar, origin, limit, self.position):
                yield _once(self._fire_on(chosen + self.shift))
            day = closing + ONE_DAY

    def fits_open_weekdays(self) -> bool:
        weeks, odd_days = divmod(LONGEST_PERIOD[self.unit], 7)
        open_weekdays = len(self.calendar.open_weekdays)
        return self.position < weeks * open_weekdays + min(odd_days, open_weekdays)

    def most_fires(self, seconds: int) -> int:
        return (seconds + DAY) // (_shortest_days(self.unit) * DAY) + 2

    def _fire_on(self, day: date) -> int:
        return day_clock(self.zone, day).resolve(self.time_of_day)
