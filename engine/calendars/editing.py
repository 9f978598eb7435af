"""Adding a list of dates to a calendar."""

from datetime import date
from typing import NamedTuple

from batonflow.engine.calendars.calendar import Calendar
from batonflow.schemas.calendar_requests import Listed
from batonflow.schemas.calendars import FIRST_YEAR, LAST_YEAR, MAX_CALENDAR_DATES, WEEKDAYS, CalendarDefinition, Weekday
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import at_field, say

_WEEKEND = WEEKDAYS[5:]
_WEEKEND_DAYS_IN_A_YEAR = 104
_DAYS_IN_A_QUARTER = 90
_EARLIEST, _LATEST = date(FIRST_YEAR, 1, 1), date(LAST_YEAR, 12, 31)


class Listing(NamedTuple):
    """What a file says of its dates."""

    days: dict[date, Listed]
    year: int | None = None  # the one year that it speaks for, although a holiday may begin in the year before

    def dates(self, listed: Listed) -> list[date]:
        return sorted(day for day, state in self.days.items() if state == listed)

    def span(self) -> tuple[date, date]:
        first, last = min(self.days), max(self.days)
        if _is_every_day(list(self.days)):
            return first, last
        return date(self.year or first.year, 1, 1), date(self.year or last.year, 12, 31)


def definition_of(calendar: Calendar) -> CalendarDefinition:
    return CalendarDefinition(
        excluded_weekdays=tuple(name for number, name in enumerate(WEEKDAYS) if number not in calendar.open_weekdays),
        excluded_dates=tuple(sorted(calendar.excluded_dates)),
        included_dates=tuple(sorted(calendar.included_dates)),
        covers_from=calendar.covers_from,
        covers_until=calendar.covers_until,
    )


def parse_weekdays(text: str) -> tuple[Weekday, ...]:
    names = set(text.upper().replace(",", " ").split()) - {"NONE"}
    if unknown := names.difference(WEEKDAYS):
        raise BadInput(
            at_field(
                "excluded_weekdays",
                say("{unknown} is not a weekday. Write SAT,SUN or none", unknown=repr(min(unknown)[:20])),
            )
        )
    return tuple(name for name in WEEKDAYS if name in names)


def with_dates(
    calendar: Calendar | None,
    listing: Listing,
    listed: Listed,
    weekdays: tuple[Weekday, ...] | None,
    covers_until: date | None,
) -> CalendarDefinition:
    """`listed` says what the file mainly lists, from which a new calendar's weekly pattern follows."""
    # Data vendors list every date, with a column that says whether it is open, which was not understood.
    if _is_every_day(dates := listing.dates(listed)):
        raise BadInput(
            say(
                "the file lists every day from {dates} to {dates2}, and all would be {listed}. Keep only the "
                "rows of {listed} days, or say with --statuses what its words mean",
                dates=dates[0],
                dates2=dates[-1],
                listed=listed,
            )
        )
    old = CalendarDefinition(excluded_weekdays=_unlisted_days_off(dates, listed))
    old = definition_of(calendar) if calendar else old
    closed = set(old.excluded_dates).difference(listing.days).union(listing.dates("closed"))
    opened = set(old.included_dates).difference(listing.days).union(listing.dates("open"))
    if max(len(closed), len(opened)) > MAX_CALENDAR_DATES:
        raise BadInput(
            say(
                "a calendar may list at most {most} {listed} dates", most=format(MAX_CALENDAR_DATES, ","), listed=listed
            )
        )
    if covers_until and old.covers_until and covers_until < old.covers_until < _LATEST:
        raise BadInput(
            at_field(
                "covers_until",
                say(
                    "the calendar already covers the dates until {covers_until}. Leave it out",
                    covers_until=old.covers_until,
                ),
            )
        )
    first, last = listing.span()
    if calendar:  # with no bounds written out, one that had none would shrink to the years that it now lists
        first = _extended_back(calendar.covers_from or _EARLIEST, listing)
        last = covers_until or _extended(calendar.covers_until or _LATEST, listing)
    return CalendarDefinition(
        excluded_weekdays=old.excluded_weekdays if weekdays is None else weekdays,
        excluded_dates=tuple(sorted(closed)),
        included_dates=tuple(sorted(opened)),
        covers_from=first,
        covers_until=covers_until or last,
    )


def _is_every_day(dates: list[date]) -> bool:
    return len(dates) >= _DAYS_IN_A_QUARTER and len(dates) == (max(dates) - min(dates)).days + 1


def _unlisted_days_off(dates: list[date], listed: Listed) -> tuple[Weekday, ...]:
    """A list that spells out its weekends leaves out those that are worked, so no weekly rule may close them."""
    if listed == "open":
        return WEEKDAYS
    weekend_days = sum(day.weekday() > 4 for day in dates)
    return () if weekend_days * 2 > _WEEKEND_DAYS_IN_A_YEAR * len({day.year for day in dates}) else _WEEKEND


def _extended_back(covered: date, listing: Listing) -> date:
    """A file says nothing of the years before its first, in which a backfill would otherwise run on holidays."""
    first, _ = listing.span()
    if skipped := set(range(first.year, covered.year)) - {day.year for day in listing.days}:
        raise BadInput(
            say(
                "the calendar begins on {covered}, and the file has no date in {skipped}. Import that year "
                "first, or change covers_from if it has no such days",
                covered=covered,
                skipped=max(skipped),
            )
        )
    return min(covered, first)


def _extended(covered: date, listing: Listing) -> date:
    _, last = listing.span()
    if skipped := set(range(covered.year + 1, last.year)) - {day.year for day in listing.days}:
        raise BadInput(
            say(
                "the calendar ends on {covered}, and the file has no date in {skipped}. Import that year "
                "first, or give covers_until if it has no such days",
                covered=covered,
                skipped=min(skipped),
            )
        )
    return max(covered, last)
