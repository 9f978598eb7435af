"""Reading and changing a tenant's calendars, which take the place of built-in ones of the same name."""

import asyncio
from datetime import date

from batonflow.engine.calendars import BeyondCalendar, Calendar, builtin_calendar, builtin_calendar_names, calendar_from
from batonflow.engine.calendars.editing import definition_of, parse_weekdays, with_dates
from batonflow.engine.names import check_name
from batonflow.schemas.calendar_requests import CalendarItem, CalendarYear, Imported, ImportQuery
from batonflow.schemas.calendars import FIRST_YEAR, LAST_YEAR, CalendarDefinition
from batonflow.schemas.errors import BadInput, Conflict, NotFound
from batonflow.schemas.requests import Page
from batonflow.services.calendar_files import read_calendar_file
from batonflow.services.context import Context
from batonflow.services.definitions import editing
from batonflow.services.definitions.editing import Expected, View, digest_of
from batonflow.services.definitions.kinds import CALENDARS
from batonflow.storage.catalog.calendars import find_calendar
from batonflow.storage.catalog.kinds import CALENDAR


def _calendar(context: Context, name: str) -> Calendar:
    try:
        return find_calendar(context.app.catalog, context.who.tenant, name)
    except BadInput as error:
        raise NotFound(str(error)) from None


def list_calendars(context: Context) -> Page[CalendarItem]:
    own = context.app.catalog.names(CALENDAR, context.who.tenant)
    items = [CalendarItem(name, False, _calendar(context, name).covers_until) for name in own]
    return Page(items + [CalendarItem(name, True, None) for name in builtin_calendar_names() if name not in own])


def read(context: Context, name: str) -> View:
    shown = definition_of(_calendar(context, name))
    return View(shown, digest_of(context.app.catalog.get(CALENDAR, context.who.tenant, name) or shown))


async def save(context: Context, name: str, body: CalendarDefinition, expected: Expected) -> View:
    builtin = builtin_calendar(name) if expected.etags is not None else None
    stored, _ = await editing.save(context, CALENDARS, name, body, expected, builtin and definition_of(builtin))
    return View(definition_of(calendar_from(name, stored)), digest_of(stored))


async def delete(context: Context, name: str, expected: Expected) -> None:
    if context.app.catalog.get(CALENDAR, context.who.tenant, name) is None and name in builtin_calendar_names():
        raise Conflict(f"calendar {name} is built in")
    await editing.delete(context, CALENDARS, name, expected)


def read_year(context: Context, name: str, year: str) -> CalendarYear:
    if not (year.isdecimal() and len(year) == 4 and FIRST_YEAR <= int(year) <= LAST_YEAR):
        raise BadInput(f"year: it must be from {FIRST_YEAR} to {LAST_YEAR}")
    calendar, number = _calendar(context, name), int(year)
    days = CalendarYear(number, [], [], calendar.covers_from, calendar.covers_until)
    for day in map(date.fromordinal, range(date(number, 1, 1).toordinal(), date(number + 1, 1, 1).toordinal())):
        try:
            (days.open if calendar.includes(day) else days.closed).append(day)
        except BeyondCalendar:
            continue
    return days


async def import_file(context: Context, name: str, body: bytes, query: ImportQuery) -> Imported:
    tenant = context.who.tenant
    check_name(name, "calendar")
    weekdays = None if query.excluded_weekdays is None else parse_weekdays(query.excluded_weekdays)
    listing = await asyncio.to_thread(read_calendar_file, body, query.filename, query)
    async with context.app.catalog.change() as change:
        old = find_calendar(change, tenant, name) if change.get(CALENDAR, tenant, name) else builtin_calendar(name)
        definition = with_dates(old, listing, query.days, weekdays, query.covers_until)
        calendar_from(name, definition)
        change.put(CALENDAR, tenant, name, definition)
    return Imported(len(listing.days), definition, len(listing.dates("open")))
