"""Adding a list of dates to a calendar."""

from datetime import date

from engine.calendars.calendar import Calendar, end_of_last_year
from schemas.calendar_requests import Listed
from schemas.calendars import MAX_CALENDAR_DATES, WEEKDAYS, CalendarDefinition, Weekday
from schemas.errors import BadInput

_WEEKEND = WEEKDAYS[5:]
_WEEKEND_DAYS_IN_A_YEAR = 104
_DAYS_IN_A_QUARTER = 90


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
        raise BadInput(f"excluded_weekdays: {min(unknown)[:20]!r} is not a weekday. Write SAT,SUN or none")
    return tuple(name for name in WEEKDAYS if name in names)


def with_dates(
    calendar: Calendar | None,
    dates: list[date],
    listed: Listed,
    weekdays: tuple[Weekday, ...] | None,
    covers_until: date | None,
) -> CalendarDefinition:
    _refuse_every_day(dates, listed)
    old = CalendarDefinition(excluded_weekdays=_unlisted_days_off(dates, listed))
    old = definition_of(calendar) if calendar else old
    closed, opened = set(old.excluded_dates).difference(dates), set(old.included_dates).difference(dates)
    (closed if listed == "closed" else opened).update(dates)
    if max(len(closed), len(opened)) > MAX_CALENDAR_DATES:
        raise BadInput(f"a calendar may list at most {MAX_CALENDAR_DATES:,} {listed} dates")
    return CalendarDefinition(
        excluded_weekdays=old.excluded_weekdays if weekdays is None else weekdays,
        excluded_dates=tuple(sorted(closed)),
        included_dates=tuple(sorted(opened)),
        covers_from=_extended_back(old, dates),
        covers_until=covers_until or _extended(old.covers_until, dates),
    )


def _refuse_every_day(dates: list[date], listed: Listed) -> None:
    """Data vendors list every date, with a column that says whether it is open. Only the dates are read."""
    first, last = min(dates), max(dates)
    if len(set(dates)) == (last - first).days + 1 >= _DAYS_IN_A_QUARTER:
        raise BadInput(
            f"the file lists every day from {first} to {last}, and all would be {listed}."
            f" Keep only the rows of {listed} days"
        )


def _unlisted_days_off(dates: list[date], listed: Listed) -> tuple[Weekday, ...]:
    """A list that spells out its weekends leaves out those that are worked, so no weekly rule may close them."""
    if listed == "open":
        return WEEKDAYS
    weekend_days = sum(day.weekday() > 4 for day in dates)
    return () if weekend_days * 2 > _WEEKEND_DAYS_IN_A_YEAR * len({day.year for day in dates}) else _WEEKEND


def _extended_back(old: CalendarDefinition, dates: list[date]) -> date | None:
    """A file says nothing of the years before its first, in which a backfill would otherwise run on holidays."""
    first = date(min(dates).year, 1, 1)
    if old.covers_from is None:
        return first
    if skipped := set(range(first.year, old.covers_from.year)) - {day.year for day in dates}:
        raise BadInput(
            f"the calendar begins on {old.covers_from}, and the file has no date in {max(skipped)}."
            " Import that year first, or change covers_from if it has no such days"
        )
    return min(old.covers_from, first)


def _extended(covered: date | None, dates: list[date]) -> date | None:
    last = end_of_last_year(dates)
    if covered is None or last is None:
        return last
    if skipped := set(range(covered.year + 1, last.year)) - {day.year for day in dates}:
        raise BadInput(
            f"the calendar ends on {covered}, and the file has no date in {min(skipped)}."
            " Import that year first, or give covers_until if it has no such days"
        )
    return max(covered, last)
