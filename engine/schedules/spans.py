"""A schedule's fires within a span of time: those that were missed, and those of a range of business dates."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from itertools import islice

from batonflow.engine.calendars.calendar import BeyondCalendar
from batonflow.engine.schedules.schedule import Schedule
from batonflow.schemas.backfills import Fire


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
