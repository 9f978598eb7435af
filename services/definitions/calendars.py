"""Reading and changing a tenant's calendars, which take the place of built-in ones of the same name."""

import asyncio
from contextlib import suppress
from datetime import date

from batonflow.engine.calendars import BeyondCalendar, Calendar, builtin_calendar, builtin_calendar_names, calendar_from
from batonflow.engine.calendars.editing import definition_of, parse_weekdays, with_dates
from batonflow.engine.names import check_name
from batonflow.schemas.calendar_requests import CalendarItem, CalendarYear, Imported, ImportQuery
from batonflow.schemas.calendars import FIRST_YEAR, LAST_YEAR, CalendarDefinition
from batonflow.schemas.errors import BadInput, Conflict, NotFound
from batonflow.schemas.requests import Done, Page
from batonflow.schemas.sentences import at_field, say
from batonflow.services.calendar_files import read_calendar_file
from batonflow.services.context import Context
from batonflow.services.definitions import editing
from batonflow.services.definitions.editing import Expected, View, digest_of
from batonflow.services.definitions.kinds import CALENDARS
from batonflow.services.paging import readable_page
from batonflow.storage.catalog.catalog import Unreadable
from batonflow.storage.catalog.kinds import CALENDAR
from batonflow.storage.catalog.schedules import find_calendar


def _calendar(ctx: Context, name: str) -> Calendar:
    try:
        return find_calendar(ctx.app.catalog, ctx.who.tenant, name)
    except Unreadable:
        raise
    except BadInput as error:
        raise NotFound(str(error)) from None


async def list_calendars(ctx: Context) -> Page[CalendarItem]:
    """The tenant's own calendars and then the built-in ones, all on one page."""
    own = ctx.app.catalog.names(CALENDAR, ctx.who.tenant)
    page = readable_page(own, lambda name: CalendarItem(name, False, _calendar(ctx, name).covers_until))
    page.items += [CalendarItem(name, True, None) for name in builtin_calendar_names() if name not in own]
    return page


async def read_calendar(ctx: Context, name: str) -> View:
    """A calendar, with the last date that it covers."""
    shown = definition_of(_calendar(ctx, name))
    return View(shown, digest_of(ctx.app.catalog.get(CALENDAR, ctx.who.tenant, name) or shown))


async def save_calendar(ctx: Context, name: str, body: CalendarDefinition, expected: Expected) -> View:
    """Create or replace a calendar. It takes the place of a built-in one of the same name."""
    builtin = builtin_calendar(name) if expected.etags is not None else None
    stored, _ = await editing.save(ctx, CALENDARS, name, body, expected, builtin and definition_of(builtin))
    return View(definition_of(calendar_from(name, stored)), digest_of(stored))


async def delete_calendar(ctx: Context, name: str, expected: Expected) -> Done:
    """Delete a calendar that no trigger or parameter uses."""
    if ctx.app.catalog.get(CALENDAR, ctx.who.tenant, name) is None and name in builtin_calendar_names():
        raise Conflict(say("calendar {name} is built in", name=name))
    return await editing.delete(ctx, CALENDARS, name, expected)


async def read_calendar_year(ctx: Context, name: str, year: str) -> CalendarYear:
    """The open and the closed days of a year."""
    if not (year.isdecimal() and len(year) == 4 and FIRST_YEAR <= int(year) <= LAST_YEAR):
        raise BadInput(
            at_field(
                "year", say("it must be from {first_year} to {last_year}", first_year=FIRST_YEAR, last_year=LAST_YEAR)
            )
        )
    calendar, number = _calendar(ctx, name), int(year)
    days = CalendarYear(number, [], [], calendar.covers_from, calendar.covers_until)
    for day in map(date.fromordinal, range(date(number, 1, 1).toordinal(), date(number + 1, 1, 1).toordinal())):
        with suppress(BeyondCalendar):
            (days.open if calendar.includes(day) else days.closed).append(day)
    return days


async def import_calendar(ctx: Context, name: str, body: bytes, query: ImportQuery) -> Imported:
    """Add the dates of the body, a text, CSV, xlsx, iCalendar or JSON file, to a calendar, which may be new."""
    tenant = ctx.who.tenant
    check_name(name, "calendar")
    weekdays = None if query.excluded_weekdays is None else parse_weekdays(query.excluded_weekdays)
    listing = await asyncio.to_thread(read_calendar_file, body, query.filename, query)
    async with ctx.app.catalog.change() as change:
        old = find_calendar(change, tenant, name) if change.get(CALENDAR, tenant, name) else builtin_calendar(name)
        definition = with_dates(old, listing, query.days, weekdays, query.covers_until)
        calendar_from(name, definition)
        change.put(CALENDAR, tenant, name, definition)
    return Imported(len(listing.days), definition, len(listing.dates("open")))
