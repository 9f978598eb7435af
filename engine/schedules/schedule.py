"""A schedule: a rule's fires, cut to the trigger's start, end and repeat count."""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from itertools import islice
from zoneinfo import ZoneInfo

from batonflow.engine.calendars.calendar import BeyondCalendar
from batonflow.engine.schedules.rules import Rule
from batonflow.schemas.backfills import Fire


class Schedule:
    """Says when a trigger is due."""

    __slots__ = ("_allowed", "_counted", "_counted_until", "_end", "_start", "rule", "timezone")

    def __init__(self, rule: Rule, start: int, end: int, repeat_count: int | None) -> None:
        self.timezone: ZoneInfo = rule.zone
        self.rule = rule
        self._start = start
        self._end = end
        self._allowed = None if repeat_count is None else repeat_count + 1
        # Counting resumes where it stopped, so a schedule walks through its past at most once.
        self._counted = 0
        self._counted_until = start - 1

    def instants(self, first: int, last: int | None = None) -> Iterator[int]:
        """Each fire from `first` to `last`, in seconds since 1970. Raises BeyondCalendar at an uncovered date."""
        end = self._counted_until if self._counted == self._allowed else self._end
        if last is not None and last < end:
            end = last
        try:
            for series in self._series(max(self._start, first), end):
                for fire in series:
                    if not self._is_allowed(fire):
                        return
                    yield fire
        except BeyondCalendar:
            if self._allowed is None:
                raise
            self._count_until(self._end)  # raises in turn, unless the last allowed fire comes first

    def is_in_force(self, first: int, last: int) -> bool:
        """Whether any of that time lies between its start and end."""
        return self._start <= last and first <= self._end

    def _series(self, first: int, last: int) -> Iterator[range]:
        if first > last:
            return
        for series in self.rule.series(first, last):
            if series and series[-1] >= first:
                if series[0] > last:
                    return
                if series[0] < first or series[-1] > last:
                    series = series[bisect_left(series, first) : bisect_right(series, last)]
                if series:
                    yield series
                    first = series[-1] + 1  # two times that resolve to one instant fire once
                if first > last:
                    return

    def _is_allowed(self, fire: int) -> bool:
        if self._allowed is None or fire <= self._counted_until:
            return True
        if self.rule.most_fires(fire - self._start) <= self._allowed:
            return True
        self._count_until(fire)
        return fire <= self._counted_until

    def _count_until(self, last: int) -> None:
        if self._allowed is None or self._counted == self._allowed:
            return
        for series in self._series(self._counted_until + 1, last):
            fires = series[: self._allowed - self._counted]
            self._counted += len(fires)
            self._counted_until = fires[-1]
            if self._counted == self._allowed:
                return


def _known_fires(schedule: Schedule, first: int, last: int) -> Iterator[int]:
    with suppress(BeyondCalendar):
        yield from schedule.instants(first, last)


def count_fires(schedule: Schedule, first: int, last: int, most: int) -> int:
    return sum(1 for _ in islice(_known_fires(schedule, first, last), most))


def latest_fires(schedule: Schedule, first: int, last: int, count: int) -> list[int]:
    """The last `count` fires that the calendar covers. It looks back from the end, so a long span costs no more."""
    found: list[int] = []
    width = 1
    while last >= first and len(found) < count:
        begin = max(first, last - width + 1)
        found[:0] = deque(_known_fires(schedule, begin, last), count - len(found))
        last, width = begin - 1, width * 2
    return found


def fires_of_dates(name: str, schedule: Schedule, first: date, last: date) -> Iterator[Fire]:
    """Raises BeyondCalendar if any of the dates is not covered."""
    days = schedule.rule.days
    for instant in schedule.instants(days.first_instant(first), days.last_instant(last)):
        yield Fire(days.date_of(instant).isoformat(), instant, name)
