"""Reads which dates are closed and which are open from a text, CSV, xlsx, iCalendar or JSON file."""

import re
from collections.abc import Iterable
from datetime import date

import msgspec

from batonflow.engine.calendars.editing import Listing
from batonflow.engine.calendars.spellings import order_of, parse_date
from batonflow.schemas.calendar_requests import ImportOptions, Listed
from batonflow.schemas.calendars import MAX_CALENDAR_DATES
from batonflow.schemas.errors import BadInput, TooLarge
from batonflow.schemas.limits import MIB
from batonflow.schemas.sentences import say
from batonflow.schemas.values import decode_json
from batonflow.services.calendar_files.statuses import Entry, at_place, parse_meanings
from batonflow.services.calendar_files.tables import MAX_UNPACKED_BYTES, entries_in, text_rows, workbook_rows

__all__ = ["MAX_FILE_BYTES", "MAX_UNPACKED_BYTES", "read_calendar_dates", "read_calendar_file"]

MAX_FILE_BYTES = 8 * MIB
_JSON = re.compile(r'\s*[{\[]\s*["{\]}]')
_ICALENDAR = re.compile(r"\s*BEGIN:VCALENDAR", re.IGNORECASE)


def read_calendar_file(data: bytes, filename: str, options: ImportOptions) -> Listing:
    """Raises BadInput naming the first bad row or event, or TooLarge."""
    order = order_of(options.date_format) if options.date_format else None
    meanings = parse_meanings(options.statuses)
    with at_place(filename):
        if len(data) > MAX_FILE_BYTES:
            raise TooLarge(say("a calendar file may be at most {most} MiB", most=MAX_FILE_BYTES // MIB))
        if filename.lower().endswith((".xls", ".ods", ".numbers")):
            raise BadInput(say("this kind of spreadsheet cannot be read. Save it as .xlsx or .csv"))
        if filename.lower().endswith((".xlsx", ".xlsm")):
            return _listing(entries_in(workbook_rows(data, order), order, meanings), options.days)
        text = _decode(data, options.encoding).removeprefix("\ufeff")
        if _ICALENDAR.match(text):
            from batonflow.services.calendar_files.ics import event_entries

            return _listing(event_entries(text, meanings, options.covers_until), options.days)
        if _JSON.match(text):
            entries, year = json_entries(text, order)
            return _listing(entries, options.days)._replace(year=year)
        return _listing(entries_in(text_rows(text, order), order, meanings), options.days)


def read_calendar_dates(data: bytes, filename: str, encoding: str = "utf-8-sig") -> list[date]:
    """The file's closed days, in order."""
    return read_calendar_file(data, filename, ImportOptions(encoding=encoding)).dates("closed")


def _decode(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except LookupError:
        raise BadInput(
            say("--{field} {name} is not a known text encoding", field="encoding", name=repr(encoding))
        ) from None
    except ValueError:
        raise BadInput(
            say(
                "it is not {name} text. Name its encoding with --{field}, such as gb18030 or utf-16",
                name=encoding.removesuffix("-sig"),
                field="encoding",
            )
        ) from None


def _listing(entries: Iterable[Entry], unmarked: Listed) -> Listing:
    days: dict[date, Listed] = {}
    for count, (place, day, state) in enumerate(entries, 1):
        if days.setdefault(day, state or unmarked) != (state or unmarked):
            raise BadInput(say("{place}: {day} is listed both as open and as closed", place=place, day=day))
        if count > MAX_CALENDAR_DATES:
            raise TooLarge(say("a calendar file may have at most {most} dates", most=format(MAX_CALENDAR_DATES, ",")))
    if not days:
        raise BadInput(say("it holds no dates. Put one on each row, such as 2027-01-04"))
    return Listing(days)


class _Day(msgspec.Struct, rename="camel"):
    date: str
    is_off_day: bool


class _Year(msgspec.Struct):
    days: list[_Day]
    year: int | None = None


def json_entries(text: str, order: str | None) -> tuple[list[Entry], int | None]:
    """The dates of a plain list, or of the holiday-cn project's JSON for China, and the year that it is for."""
    try:
        found = msgspec.convert(decode_json(text), _Year | list[str | _Day], strict=False)
    except msgspec.ValidationError as error:
        wanted = say('a list of dates, or {"days": [{"date": "2027-01-01", "isOffDay": true}]}')
        raise BadInput(say("its JSON must be {wanted}: {error}", wanted=wanted, error=error)) from None
    days, year = (found.days, found.year) if isinstance(found, _Year) else (found, None)
    entries = []
    for number, day in enumerate(days, 1):
        with at_place(place := say("item {number}", number=number)):
            if isinstance(day, str):
                entries.append(Entry(place, parse_date(day, order), None))
            else:
                entries.append(Entry(place, parse_date(day.date, order), "closed" if day.is_off_day else "open"))
    if year is not None and entries and not any(entry.day.year == year for entry in entries):
        raise BadInput(say("it is for the year {year}, but has no date in it", year=year))
    return entries, year
