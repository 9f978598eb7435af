"""When each job of a day will start and end, and which chains of jobs decide that."""

from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from statistics import median
from typing import NamedTuple

import msgspec

MONTH_END_DAYS = 10  # a long holiday can close a month this early


class Work(msgspec.Struct, gc=False):
    """What is known of one job. Times are in milliseconds."""

    waits_for: list[str]
    duration: int
    earliest: int = 0
    started: int | None = None
    ended: int | None = None


class Span(NamedTuple):
    start: int
    end: int
    held_by: str | None  # the job whose end decides its start


class Sample(NamedTuple):
    """A job's successes on one earlier date."""

    business_date: str
    duration: int
    started_at: int | None  # none if the date was only made up for later


def predict(day: Mapping[str, Work], now: int) -> dict[str, Span]:
    """Each job comes after those that it waits for. What is overdue is taken to happen now."""
    spans: dict[str, Span] = {}
    for name, work in day.items():
        ready, held_by = 0, None
        for other in work.waits_for:
            span = spans.get(other)
            if span and span.end >= ready and (work.started is None or span.end <= work.started):
                ready, held_by = span.end, other
        if work.started is None:
            start = max(ready, work.earliest, now)
            spans[name] = Span(start, start + work.duration, held_by if ready >= work.earliest else None)
        else:
            end = max(work.started + work.duration, now) if work.ended is None else work.ended
            spans[name] = Span(work.started, end, held_by if ready >= work.earliest else None)
    return spans


def critical_jobs(spans: Mapping[str, Span], goals: Iterable[str]) -> list[str]:
    """The goals and all that holds them up. For one goal, that is its critical path from the end backwards."""
    found: dict[str, None] = {}
    for goal in goals:
        name: str | None = goal
        while name is not None and name not in found:
            found[name] = None
            name = spans[name].held_by
    return list(found)


def rest_of_month(day: date) -> list[date] | None:
    """The month's later dates, or None if it is too early to be a month end."""
    later = [day + timedelta(days=days) for days in range(1, min(MONTH_END_DAYS, (date.max - day).days) + 1)]
    rest = [each for each in later if each.month == day.month]
    return rest if len(rest) < MONTH_END_DAYS else None


def ordinary(samples: list[Sample], day: str) -> list[Sample]:
    """Leave out the last of each earlier month, unless the job has nothing else."""
    last = {each.business_date[:7]: each for each in sorted(samples) if each.business_date[:7] < day[:7]}
    ends = [each for each in last.values() if rest_of_month(date.fromisoformat(each.business_date)) is not None]
    return [each for each in samples if each not in ends] or samples if ends else samples


def usual_duration(samples: list[Sample]) -> int | None:
    return int(median(each.duration for each in samples)) if samples else None
