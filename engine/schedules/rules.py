"""The rules that produce fires, one for each way of counting time."""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from calendar import monthrange
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta
from zoneinfo import ZoneInfo

from batonflow.engine.calendars.calendar import EVERY_DAY, Calendar, nth_open_day
from batonflow.engine.calendars.periods import DAYS_IN, MONTHS_IN, ONE_DAY, add_units, period_holding, units_between
from batonflow.engine.schedules.business_days import BusinessDays
from batonflow.engine.schedules.clock import DAY, DayClock, dates_of, day_clock, local_date
from batonflow.engine.schedules.cron_days import ListedDays, NthWeekday, days_of_month
from batonflow.engine.schedules.cron_syntax import Cron
from batonflow.engine.schedules.fields import Moment

LONGEST_PERIOD = {"week": 7, "month": 31, "quarter": 92, "half_year": 184, "year": 366}  # in days


@dataclass(slots=True)
class Rule(ABC):
    """Produces a trigger's fires, without regard to its end or repeat count."""

    zone: ZoneInfo
    calendar: Calendar  # it judges a fire's business date
    days: BusinessDays

    @property
    def dates_follow_clock(self) -> bool:
        """Whether a fire's business date is the date on the trigger's own clock."""
        return self.days == (self.zone, 0)

    @abstractmethod
    def series(self, first: int, last: int) -> Iterator[range]:
        """Every fire from `first` to `last`, in order, in evenly spaced series that may overhang both.

        A series is counted and cut without visiting its fires. The calendar is asked only about dates that could
        fire, so that a schedule which ends in time never runs off it.
        """

    @abstractmethod
    def fits_open_weekdays(self) -> bool:
        """False if it can fire only thanks to the calendar's included dates."""

    def weekly_times(self) -> tuple[Collection[int], Collection[int]]:
        """The weekdays that it keeps to, by its own clock, and its first and last time of day on them."""
        return range(7), ()

    def most_fires(self, seconds: int) -> int:
        """A cheap bound on the fires within so many seconds, which saves counting while repeats are plentiful."""
        return seconds + 1


@dataclass(slots=True)
class NeverRule(Rule):
    """For a trigger that time does not fire."""

    def series(self, first: int, last: int) -> Iterator[range]:
        return iter(())

    def fits_open_weekdays(self) -> bool:
        return True


@dataclass(slots=True)
class ClockRule(Rule):
    """Its times come from the clock alone, and the calendar drops those of closed business dates."""

    excluded_dates: frozenset[date] = field(default=frozenset(), kw_only=True)

    @abstractmethod
    def _times(self, first: int, last: int) -> Iterator[range]:
        """As `series`, whatever the calendar says."""

    @abstractmethod
    def _falls_on_open_weekdays(self) -> bool: ...

    def series(self, first: int, last: int) -> Iterator[range]:
        if self.calendar is EVERY_DAY and not self.excluded_dates:
            return self._times(first, last)
        return self._on_open_days(first, last)

    def fits_open_weekdays(self) -> bool:
        return self._falls_on_open_weekdays() if self.dates_follow_clock else bool(self.calendar.open_weekdays)

    def _on_open_days(self, first: int, last: int) -> Iterator[range]:
        upcoming = self._times(first, last)
        while (times := next(upcoming, None)) is not None:
            while (times := times[bisect_left(times, first) :]) and times[0] <= last:
                day = self.days.date_of(times[0])
                day_ends = max(times[0], self.days.last_instant(day))  # clocks can go back across midnight
                if day in self.excluded_dates or not self.calendar.includes(day):
                    first = day_ends + 1
                    if first > last:
                        return
                    upcoming = self._times(first, last)  # rather than walk through the closed day
                    break
                fires = times[: bisect_right(times, day_ends)]
                first = fires[-1] + 1
                yield fires


def _once(instant: int) -> range:
    return range(instant, instant + 1)


def _shortest_days(unit: str) -> int:
    return DAYS_IN.get(unit) or MONTHS_IN[unit] * 28


@dataclass(slots=True)
class CronRule(ClockRule):
    """Fires when the clock matches a cron expression."""

    cron: Cron

    def _times(self, first: int, last: int) -> Iterator[range]:
        for day in self._dates(*dates_of(first, last, self.zone)):
            for fire in self._fires_on(day_clock(self.zone, day), first):
                if fire > last:
                    return
                yield _once(fire)

    def weekly_times(self) -> tuple[Collection[int], Collection[int]]:
        cron = self.cron
        times = [cron.hours[end] * 3600 + cron.minutes[end] * 60 + cron.seconds[end] for end in (0, -1)]
        if isinstance(cron.days, NthWeekday):
            return [cron.days.weekday], times
        return set(cron.days.weekdays) if isinstance(cron.days, ListedDays) else range(7), times

    def _falls_on_open_weekdays(self) -> bool:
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
class DailyWindowRule(ClockRule):
    """Fires at even steps between two times of day."""

    opening: int
    closing: int
    step: int
    weekdays: frozenset[int]

    def _times(self, first: int, last: int) -> Iterator[range]:
        day, last_day = dates_of(first, last, self.zone)
        while day <= last_day:
            if day.weekday() in self.weekdays:
                clock = day_clock(self.zone, day)
                yield range(clock.resolve(self.opening), clock.resolve(self.closing) + 1, self.step)
            day += ONE_DAY

    def weekly_times(self) -> tuple[Collection[int], Collection[int]]:
        return self.weekdays, (self.opening, range(self.opening, self.closing + 1, self.step)[-1])

    def _falls_on_open_weekdays(self) -> bool:
        return not self.weekdays.isdisjoint(self.calendar.open_weekdays)

    def most_fires(self, seconds: int) -> int:
        days = seconds // DAY + 3
        stretched_by_clock_changes = (days // 365 + 1) * (2 * 3600 // self.step + 2)
        return days * ((self.closing - self.opening) // self.step + 1) + stretched_by_clock_changes


@dataclass(slots=True)
class ElapsedTimeRule(ClockRule):
    """Fires every so many seconds, whatever the clock reads."""

    origin: int
    step: int

    def _times(self, first: int, last: int) -> Iterator[range]:
        yield range(first + (self.origin - first) % self.step, last + 1, self.step)

    def _falls_on_open_weekdays(self) -> bool:
        if self.step % (7 * DAY):
            return bool(self.calendar.open_weekdays)
        # It keeps to one weekday, unless a clock change moves it across midnight.
        nearby = {local_date(self.origin + shift, self.zone).weekday() for shift in (-7200, 7200)}
        return not nearby.isdisjoint(self.calendar.open_weekdays)

    def most_fires(self, seconds: int) -> int:
        return seconds // self.step + 1


@dataclass(slots=True)
class DateIntervalRule(ClockRule):
    """Fires at one time of day, every so many days, weeks, months or years."""

    origin: Moment
    interval: int
    unit: str
    skips_missing_time: bool

    def _times(self, first: int, last: int) -> Iterator[range]:
        start, start_day, time_of_day = self.origin
        passed, final = (units_between(start_day, day, self.unit) for day in dates_of(first, last, self.zone))
        for units in range(max(0, passed - passed % self.interval), final + 1, self.interval):
            day = add_units(start_day, units, self.unit)
            clock = day_clock(self.zone, day)
            if self.skips_missing_time and time_of_day in clock.gap:
                continue
            fire = clock.resolve(time_of_day) if units else start
            yield _once(fire)

    def weekly_times(self) -> tuple[Collection[int], Collection[int]]:
        return [self.origin.day.weekday()] if self._is_weekly else range(7), [self.origin.time_of_day]

    @property
    def _is_weekly(self) -> bool:
        return self.unit in DAYS_IN and self.interval * DAYS_IN[self.unit] % 7 == 0

    def _falls_on_open_weekdays(self) -> bool:
        if self._is_weekly:
            return self.origin.day.weekday() in self.calendar.open_weekdays
        return bool(self.calendar.open_weekdays)

    def most_fires(self, seconds: int) -> int:
        return (seconds + DAY) // (_shortest_days(self.unit) * self.interval * DAY) + 1


@dataclass(slots=True)
class PeriodOffsetRule(Rule):
    """Fires on the nth open day of each period, counted from either end."""

    unit: str
    week_start: int
    position: int
    from_end: bool
    shift: timedelta
    time_of_day: int

    def series(self, first: int, last: int) -> Iterator[range]:
        if self.dates_follow_clock:
            earliest, latest = dates_of(first, last, self.zone)
        else:
            earliest, latest = self.days.date_of(first), self.days.date_of(last)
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
        """When its time of day comes within that business date."""
        if self.dates_follow_clock:
            return day_clock(self.zone, day).resolve(self.time_of_day)
        begins = self.days.first_instant(day)
        on_clock = local_date(begins, self.zone)
        fire = day_clock(self.zone, on_clock).resolve(self.time_of_day)
        if fire < begins:
            fire = day_clock(self.zone, on_clock + ONE_DAY).resolve(self.time_of_day)
        return min(fire, self.days.last_instant(day))  # a date that a clock change shortens may lack the time
