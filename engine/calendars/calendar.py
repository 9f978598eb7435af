"""A calendar: a weekly pattern, its exceptions, and the span of dates that it can answer for."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache

from batonflow.schemas.calendars import WEEKDAYS, CalendarDefinition, Weekday
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import at_field, say


class BeyondCalendar(BadInput):
    """The answer depends on a date that the calendar does not cover."""


class BeforeCalendar(BeyondCalendar):
    """That date comes before the calendar's first."""


@dataclass(frozen=True, eq=False, repr=False)
class Calendar:
    """Says which dates are open."""

    name: str
    open_weekdays: frozenset[int] = frozenset(range(7))  # as date.weekday() counts
    excluded_dates: frozenset[date] = frozenset()
    included_dates: frozenset[date] = frozenset()
    covers_from: date | None = None
    covers_until: date | None = None

    def includes(self, day: date) -> bool:
        """Whether `day` is open. Raises BeyondCalendar if that is not known."""
        if self.covers_until and day > self.covers_until:
            raise BeyondCalendar(self._unknown(say("ends on {covers_until}", covers_until=self.covers_until), day))
        if self.covers_from and day < self.covers_from:
            raise BeforeCalendar(self._unknown(say("begins on {covers_from}", covers_from=self.covers_from), day))
        return day in self.included_dates or (day.weekday() in self.open_weekdays and day not in self.excluded_dates)

    @cached_property
    def last_included_date(self) -> date | None:
        return max(self.included_dates, default=None)

    def _unknown(self, bound: str, day: date) -> str:
        return say(
            "calendar {name} {bound}, so it is not known whether {day} is open. Load the dates for {year}",
            name=self.name,
            bound=bound,
            day=day,
            year=day.year,
        )


EVERY_DAY = Calendar("every day")


def weekday_numbers(names: Iterable[Weekday]) -> frozenset[int]:
    return frozenset(map(WEEKDAYS.index, names))


def calendar_from(name: str, definition: CalendarDefinition) -> Calendar:
    """Unless it says otherwise, a list of holidays speaks for the years that it names, and for no others."""
    listed = (*definition.excluded_dates, *definition.included_dates)
    first = definition.covers_from or (date(min(listed).year, 1, 1) if listed else None)
    last = definition.covers_until or (date(max(listed).year, 12, 31) if listed else None)
    if first and last and last < first:
        raise BadInput(
            at_field(
                "covers_until",
                say("{last} is before the first date that the calendar covers, {first}", last=last, first=first),
            )
        )
    return Calendar(
        name,
        EVERY_DAY.open_weekdays - weekday_numbers(definition.excluded_weekdays),
        frozenset(definition.excluded_dates),
        frozenset(definition.included_dates),
        first,
        last,
    )


@lru_cache(maxsize=8192)
def nth_open_day(calendar: Calendar, origin: date, limit: date, position: int) -> date | None:
    """The open day at a 0-based position on the way from `origin` to `limit`, which may be the earlier of the two.

    It looks no further than it must, so a period that is only partly covered can still have an answer.
    """
    step = 1 if origin <= limit else -1
    for day in map(date.fromordinal, range(origin.toordinal(), limit.toordinal() + step, step)):
        if calendar.includes(day):
            if position == 0:
                return day
            position -= 1
    return None
