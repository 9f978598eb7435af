"""When a schedule will run off the end of its calendar, and when it gets clear of the beginning."""

from bisect import bisect_left
from datetime import date

from batonflow.engine.calendars.calendar import BeforeCalendar, BeyondCalendar, Calendar
from batonflow.engine.schedules.clock import DAY
from batonflow.engine.schedules.schedule import Schedule
from batonflow.schemas.firing import CALENDAR_WARNING_DAYS
from batonflow.schemas.sentences import say

_EPOCH = date(1970, 1, 1)
_FARTHEST_REACH_DAYS = 3 * 366  # from a fire to the dates that decide it: its period, and its offset


def warning_time_s(calendar: Calendar | None) -> int | None:
    """The instant from which the calendar's end is near."""
    if calendar is None or calendar.covers_until is None:
        return None
    return ((calendar.covers_until - _EPOCH).days - CALENDAR_WARNING_DAYS) * DAY


def coverage_warning(schedule: Schedule, calendar: Calendar | None, now_s: int) -> str | None:
    """A warning if the calendar's end is near and the schedule needs dates after it."""
    from_s = warning_time_s(calendar)
    if calendar is None or calendar.covers_until is None or from_s is None or now_s < from_s:
        return None
    try:
        next(schedule.instants(schedule.rule.days.last_instant(calendar.covers_until) + 1), None)
    except BeyondCalendar:
        return say(
            "calendar {name} ends on {covers_until}, and the trigger stops there. Load more dates",
            name=calendar.name,
            covers_until=calendar.covers_until,
        )
    return None


def needs_earlier_dates(schedule: Schedule, first: int) -> bool:
    """Whether the next fire from `first` on depends on a date before the calendar's first."""
    try:
        next(schedule.instants(first), None)
    except BeyondCalendar as error:
        return isinstance(error, BeforeCalendar)
    return False


def first_known(schedule: Schedule, begins: date, after: int) -> int | None:
    """The first start of a business date from which the schedule needs no date before `begins`.

    That need not be the calendar's first: a week can straddle it, and an offset can carry a fire past it.
    """
    tomorrow = schedule.rule.days.date_of(after).toordinal() + 1
    days = range(max(tomorrow, begins.toordinal() - _FARTHEST_REACH_DAYS), begins.toordinal() + _FARTHEST_REACH_DAYS)

    def opening(day: int) -> int:
        return schedule.rule.days.first_instant(date.fromordinal(day))

    found = bisect_left(days, True, key=lambda day: not needs_earlier_dates(schedule, opening(day)))
    return opening(days[found]) if found < len(days) else None
