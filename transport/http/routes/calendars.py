"""Calendars: the tenant's own and the built-in ones."""

import asyncio
from datetime import date

from aiohttp import web

from batonflow.engine.calendars import BeyondCalendar, Calendar, builtin_calendar, builtin_calendar_names, calendar_from
from batonflow.engine.calendars.editing import definition_of, parse_weekdays, with_dates
from batonflow.engine.calendars.spellings import FIRST_YEAR, LAST_YEAR
from batonflow.engine.names import check_name
from batonflow.schemas.calendar_requests import CalendarItem, CalendarYear, Imported, ImportQuery
from batonflow.schemas.calendars import CalendarDefinition
from batonflow.schemas.errors import BadInput, Conflict, NotFound
from batonflow.schemas.requests import Done, Page
from batonflow.services.calendar_files import read_calendar_file
from batonflow.storage.catalog.calendars import find_calendar
from batonflow.storage.catalog.kinds import CALENDAR
from batonflow.transport.http.definitions import PRECONDITIONS, delete, reply_with, save
from batonflow.transport.http.routing import Call, route


def _calendar(call: Call, name: str) -> Calendar:
    try:
        return find_calendar(call.app.catalog, call.who.tenant, name)
    except BadInput as error:
        raise NotFound(str(error)) from None


@route("GET", "/api/v1/calendars", "viewer")
async def list_calendars(call: Call) -> Page[CalendarItem]:
    """The tenant's own calendars and then the built-in ones, all on one page."""
    own = call.app.catalog.names(CALENDAR, call.who.tenant)
    items = [CalendarItem(name, False, _calendar(call, name).covers_until) for name in own]
    return Page(items + [CalendarItem(name, True, None) for name in builtin_calendar_names() if name not in own])


@route("GET", "/api/v1/calendars/{name}", "viewer", CalendarDefinition)
async def read_calendar(call: Call, name: str) -> web.Response:
    """A calendar, with the last date that it covers."""
    shown = definition_of(_calendar(call, name))
    return reply_with(call.app.catalog.get(CALENDAR, call.who.tenant, name) or shown, shown)


@route("PUT", "/api/v1/calendars/{name}", "author", CalendarDefinition, headers=PRECONDITIONS)
async def save_calendar(call: Call, name: str, body: CalendarDefinition) -> web.Response:
    """Create or replace a calendar. It takes the place of a built-in one of the same name."""
    builtin = builtin_calendar(name) if "If-Match" in call.request.headers else None
    stored = await save(call, "calendars", name, body, builtin and definition_of(builtin))
    return reply_with(stored, definition_of(calendar_from(name, stored)))


@route("DELETE", "/api/v1/calendars/{name}", "author", headers=PRECONDITIONS)
async def delete_calendar(call: Call, name: str) -> Done:
    """Delete a calendar that no trigger or parameter uses."""
    if call.app.catalog.get(CALENDAR, call.who.tenant, name) is None and name in builtin_calendar_names():
        raise Conflict(f"calendar {name} is built in")
    await delete(call, CALENDAR, name)
    return Done()


@route("GET", "/api/v1/calendars/{name}/years/{year}", "viewer")
async def read_calendar_year(call: Call, name: str, year: str) -> CalendarYear:
    """The open and the closed days of a year."""
    if not (year.isdecimal() and len(year) == 4 and FIRST_YEAR <= int(year) <= LAST_YEAR):
        raise BadInput(f"year: it must be from {FIRST_YEAR} to {LAST_YEAR}")
    calendar, number = _calendar(call, name), int(year)
    days = CalendarYear(number, [], [], calendar.covers_from, calendar.covers_until)
    for day in map(date.fromordinal, range(date(number, 1, 1).toordinal(), date(number + 1, 1, 1).toordinal())):
        try:
            (days.open if calendar.includes(day) else days.closed).append(day)
        except BeyondCalendar:
            continue
    return days


@route("POST", "/api/v1/calendars/{name}/import", "author")
async def import_calendar(call: Call, name: str, body: bytes, query: ImportQuery) -> Imported:
    """Add the dates of the body, a text, CSV, xlsx, iCalendar or JSON file, to a calendar, which may be new."""
    tenant = call.who.tenant
    check_name(name, "calendar")
    weekdays = None if query.excluded_weekdays is None else parse_weekdays(query.excluded_weekdays)
    listing = await asyncio.to_thread(read_calendar_file, body, query.filename, query)
    async with call.app.catalog.change() as change:
        old = find_calendar(change, tenant, name) if change.get(CALENDAR, tenant, name) else builtin_calendar(name)
        definition = with_dates(old, listing, query.days, weekdays, query.covers_until)
        calendar_from(name, definition)
        change.put(CALENDAR, tenant, name, definition)
    return Imported(len(listing.days), definition, len(listing.dates("open")))
