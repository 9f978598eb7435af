"""When a schedule will run off the end of its calendar."""

from datetime import date

from engine.business_dates import last_instant
from engine.calendars.calendar import BeyondCalendar, Calendar
from engine.schedules.clock import DAY
from engine.schedules.schedule import Schedule
from schemas.firing import CALENDAR_WARNING_DAYS

_EPOCH = date(1970, 1, 1)


def warning_time(calendar: Calendar | None) -> int | None:
    """The instant from which the calendar's end is near."""
    if calendar is None or calendar.covers_until is None:
        return None
    return ((calendar.covers_until - _EPOCH).days - CALENDAR_WARNING_DAYS) * DAY


def coverage_warning(schedule: Schedule, calendar: Calendar | None, now: int) -> str | None:
    """A warning if the calendar's end is near and the schedule needs dates after it."""
    from_when = warning_time(calendar)
    if calendar is None or calendar.covers_until is None or from_when is None or now < from_when:
        return None
    try:
        next(schedule.instants(last_instant(calendar.covers_until, schedule.timezone.key) + 1), None)
    except BeyondCalendar:
        return f"calendar {calendar.name} ends on {calendar.covers_until}, and the trigger stops there. Load more dates"
    return None
