"""Queries and replies of the calendar routes."""

from datetime import date
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from batonflow.schemas.calendars import CalendarDefinition
from batonflow.schemas.requests import Request

Listed = Literal["closed", "open"]


class CalendarItem(msgspec.Struct):
    name: str
    builtin: bool
    covers_until: Annotated[date | None, Meta(description="Left empty for a built-in one: read it to see")]


class CalendarYear(msgspec.Struct):
    """A date that the calendar does not cover is in neither list."""

    year: int
    open: list[date]
    closed: list[date]
    covers_from: date | None
    covers_until: date | None


class ImportOptions(Request):
    encoding: Annotated[str, Meta(max_length=50)] = "utf-8-sig"
    days: Annotated[Listed, Meta(description="Whether a date with no status is closed or open")] = "closed"
    excluded_weekdays: Annotated[str | None, Meta(description="Such as SAT,SUN, or none")] = None
    covers_until: Annotated[date | None, Meta(description="The default is the end of the last year listed")] = None
    date_format: Annotated[str, Meta(max_length=50, description="Such as dd/MM/yyyy")] = ""
    statuses: Annotated[str, Meta(max_length=2000, description="Such as h=open,c=closed")] = ""


class ImportQuery(ImportOptions):
    filename: Annotated[str, Meta(max_length=500, description="Its extension tells a workbook from text")] = "the file"


class Imported(msgspec.Struct):
    dates: Annotated[int, Meta(description="How many the file lists")]
    calendar: CalendarDefinition
    open_dates: Annotated[int, Meta(description="How many of them are open")] = 0
