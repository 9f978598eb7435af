"""Calendars: the tenant's own and the built-in ones."""

from aiohttp import web

from batonflow.schemas.calendar_requests import CalendarItem, CalendarYear, Imported, ImportQuery
from batonflow.schemas.calendars import CalendarDefinition
from batonflow.schemas.requests import Done, Page
from batonflow.services.definitions import calendars
from batonflow.transport.http.etags import PRECONDITIONS, expected, reply_with
from batonflow.transport.http.routing import Call, route


@route("GET", "/api/v1/calendars", "viewer")
async def list_calendars(call: Call) -> Page[CalendarItem]:
    """The tenant's own calendars and then the built-in ones, all on one page."""
    return calendars.list_calendars(call)


@route("GET", "/api/v1/calendars/{name}", "viewer", CalendarDefinition)
async def read_calendar(call: Call, name: str) -> web.Response:
    """A calendar, with the last date that it covers."""
    return reply_with(calendars.read(call, name))


@route("PUT", "/api/v1/calendars/{name}", "author", CalendarDefinition, headers=PRECONDITIONS)
async def save_calendar(call: Call, name: str, body: CalendarDefinition) -> web.Response:
    """Create or replace a calendar. It takes the place of a built-in one of the same name."""
    return reply_with(await calendars.save(call, name, body, expected(call)))


@route("DELETE", "/api/v1/calendars/{name}", "author", headers=PRECONDITIONS)
async def delete_calendar(call: Call, name: str) -> Done:
    """Delete a calendar that no trigger or parameter uses."""
    await calendars.delete(call, name, expected(call))
    return Done()


@route("GET", "/api/v1/calendars/{name}/years/{year}", "viewer")
async def read_calendar_year(call: Call, name: str, year: str) -> CalendarYear:
    """The open and the closed days of a year."""
    return calendars.read_year(call, name, year)


@route("POST", "/api/v1/calendars/{name}/import", "author")
async def import_calendar(call: Call, name: str, body: bytes, query: ImportQuery) -> Imported:
    """Add the dates of the body, a text, CSV, xlsx, iCalendar or JSON file, to a calendar, which may be new."""
    return await calendars.import_file(call, name, body, query)
