"""What imported jobs refer to and an export leaves out: calendars, data sources, snippets and projects."""

import re
from datetime import date, timedelta
from pathlib import Path

from batonflow.engine.calendars import Calendar, builtin_calendar, calendar_from
from batonflow.engine.calendars.editing import Listing, definition_of, with_dates
from batonflow.schemas.attemper import BUILT_IN_CALENDARS
from batonflow.schemas.connections import Connection
from batonflow.schemas.definitions import Bundle
from batonflow.schemas.errors import BadInput
from batonflow.schemas.jobs import Project
from batonflow.schemas.limits import MAX_NAME_LENGTH
from batonflow.schemas.names import ROOT_PROJECT
from batonflow.schemas.snippets import Snippet
from batonflow.services.calendar_files import MAX_FILE_BYTES, read_calendar_dates

FILL_IN = "FILL-IN"
# What stands in until the real one comes. Each fails whatever uses it, and reaches no server.
_NO_DATABASE = Connection(url=f"sqlite:///{FILL_IN}/this-connection-is-not-defined-yet")
_NO_FILE_SERVER = Connection(url=f"ftp://{FILL_IN}.invalid")
_NO_TEXT = Snippet(f"${{{FILL_IN} replace this file's text with that of the gist in Attemper\n")


def as_name(text: str) -> str:
    return re.sub(r"[^\w-]", "_", text.strip())[:MAX_NAME_LENGTH]


def is_unfilled(definition: object) -> bool:
    return FILL_IN in repr(definition)


def check_filled(bundle: Bundle) -> Bundle:
    for section in ("projects", "connections", "snippets"):
        for name, definition in getattr(bundle, section).items():
            if is_unfilled(definition):
                raise BadInput(f"{section}.{name} still says {FILL_IN}. Fill it in, or remove it")
    return bundle


class References:
    def __init__(self, bundle: Bundle, on_server: Bundle, notes: dict[str, None]) -> None:
        self._bundle, self._on_server, self._notes = bundle, on_server, notes
        self.lacking = Bundle()

    def _has(self, section: str, name: str) -> bool:
        found = getattr(self._bundle, section).get(name) or getattr(self._on_server, section).get(name)
        return found is not None and not is_unfilled(found)

    def project(self, name: str | None) -> None:
        project = (self._on_server.projects | self._bundle.projects).get(name or ROOT_PROJECT)
        if project is None or not (project.addresses or project.parent):
            self.lacking.projects[name or ROOT_PROJECT] = Project(addresses=[f"http://{FILL_IN}:8080"])

    def database(self, name: str, *, must_exist: bool = True) -> str:
        return self._connection(name, "mysql://{0}@{0}:3306/{0}", _NO_DATABASE if must_exist else None)

    def file_server(self, name: str, known: Connection | None) -> str:
        if known and not self._has("connections", name):
            self._bundle.connections[name] = known
        return self._connection(name, "ftp://{0}@{0}:21", _NO_FILE_SERVER)

    def _connection(self, name: str, url: str, stand_in: Connection | None) -> str:
        if name != as_name(name):
            self._notes[f"The data source {name} is named {as_name(name)} here. Use that name in dbName."] = None
        name = as_name(name)
        if not self._has("connections", name):
            self.lacking.connections[name] = Connection(url=url.format(FILL_IN))
            variable = re.sub("[^A-Z0-9]+", "_", f"CONNECTION_{name.upper()}_PASSWORD")
            self.lacking.withheld[f"connections.{name}.password"] = variable
            if stand_in:
                self._bundle.connections[name] = stand_in
        return name

    def snippet(self, name: str) -> str:
        name = as_name(name)
        if not self._has("snippets", name):
            self.lacking.snippets[name] = self._bundle.snippets[name] = _NO_TEXT
        return name

    def add_calendar_file(self, path: Path, encoding: str) -> None:
        name = re.sub(r"[ _-]*[0-9]{4}$", "", path.stem) or path.stem
        with path.open("rb") as stream:
            dates = read_calendar_dates(stream.read(MAX_FILE_BYTES + 1), path.name, encoding)
        old = self._own_calendar(name)
        self._bundle.calendars[name] = with_dates(
            old, Listing(dict.fromkeys(dates, "closed")), "closed", None if old else (), None
        )
        self._notes[f"Calendar {name}: {len(dates)} closed days from {path.name}."] = None

    def _own_calendar(self, name: str) -> Calendar | None:
        definition = self._bundle.calendars.get(name) or self._on_server.calendars.get(name)
        return calendar_from(name, definition) if definition else None

    def calendar(self, names: list[str]) -> str | None:
        """The one calendar that is closed whenever any of these is."""
        calendars = {found.name: found for found in map(self._find_calendar, sorted(set(filter(None, names))))}
        if len(calendars) < 2:
            return next(iter(calendars), None)
        combined = _combined(list(calendars.values()))
        for name, calendar in calendars.items():
            if _agree(calendar, combined):
                return name
        self._bundle.calendars[combined.name] = definition_of(combined)
        self._notes[f"Calendar {combined.name} is a copy of {' and '.join(calendars)}. Extend it with them."] = None
        return combined.name

    def _find_calendar(self, name: str) -> Calendar:
        if own := self._own_calendar(name):
            return own
        if (built_in := builtin_calendar(BUILT_IN_CALENDARS.get(name, name))) is None:
            raise BadInput(f"there is no calendar named {name}. Import its file too, as {name}.txt")
        self._notes[f"The built-in calendar {built_in.name} stands for {name}, as you gave no file for it."] = None
        return built_in


def _combined(calendars: list[Calendar]) -> Calendar:
    first = max(filter(None, (each.covers_from for each in calendars)), default=None)
    last = min(filter(None, (each.covers_until for each in calendars)), default=None)
    listed = {day for each in calendars for day in each.excluded_dates | each.included_dates}
    listed = {day for day in listed if (first or day) <= day <= (last or day)}
    open_days = frozenset(day for day in listed if all(each.includes(day) for each in calendars))
    weekdays = frozenset.intersection(*(each.open_weekdays for each in calendars))
    name = as_name("-".join(each.name for each in calendars))
    return Calendar(name, weekdays, frozenset(listed - open_days), open_days, first, last)


def _agree(calendar: Calendar, combined: Calendar) -> bool:
    first = min(combined.excluded_dates | combined.included_dates, default=date.today())
    last = combined.covers_until or first + timedelta(weeks=1)
    days = (first + timedelta(offset) for offset in range((last - first).days + 1))
    return all(calendar.includes(day) == combined.includes(day) for day in days)
