"""Working-day and trading calendars, and the dates computed from them."""

from batonflow.engine.calendars.builtin import builtin_calendar, builtin_calendar_names
from batonflow.engine.calendars.calendar import BeyondCalendar, Calendar, calendar_from
from batonflow.engine.calendars.trade_dates import check_trade_date, trade_date

__all__ = [
    "BeyondCalendar",
    "Calendar",
    "builtin_calendar",
    "builtin_calendar_names",
    "calendar_from",
    "check_trade_date",
    "trade_date",
]
