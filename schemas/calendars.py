"""Calendars: which dates count as working or trading days."""

from datetime import date
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta

Weekday = Literal["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)  # in the order of date.weekday()

FIRST_YEAR, LAST_YEAR = 1900, 2199
MAX_CALENDAR_DATES = 100_000

Dates = Annotated[tuple[date, ...], Meta(max_length=MAX_CALENDAR_DATES)]


class CalendarDefinition(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    excluded_weekdays: Annotated[tuple[Weekday, ...], Meta(description="Days of the week that are closed")] = ()
    excluded_dates: Annotated[Dates, Meta(description="Dates that are closed, such as holidays")] = ()
    included_dates: Annotated[Dates, Meta(description="Dates that are open although their weekday is closed")] = ()
    covers_from: Annotated[
        date | None,
        Meta(description="Earlier dates are not known. The default is the start of the first year that is listed"),
    ] = None
    covers_until: Annotated[
        date | None,
        Meta(description="Triggers stop after this date. The default is the end of the last year that is listed"),
    ] = None
