"""Reads the JSON of the holiday-cn project, which lists China's days off and make-up working days, or a plain list."""

import msgspec

from batonflow.engine.calendars.spellings import parse_date
from batonflow.schemas.errors import BadInput
from batonflow.schemas.values import decode_json
from batonflow.services.calendar_files.statuses import Entry, at_place


class _Day(msgspec.Struct, rename="camel"):
    date: str
    is_off_day: bool


class _Year(msgspec.Struct):
    days: list[_Day]
    year: int | None = None


def json_entries(text: str, order: str | None) -> tuple[list[Entry], int | None]:
    """The dates, and the year that the file says it is for."""
    try:
        found = msgspec.convert(decode_json(text), _Year | list[str | _Day], strict=False)
    except msgspec.ValidationError as error:
        wanted = 'a list of dates, or {"days": [{"date": "2027-01-01", "isOffDay": true}]}'
        raise BadInput(f"its JSON must be {wanted}: {error}") from None
    days, year = (found.days, found.year) if isinstance(found, _Year) else (found, None)
    entries = []
    for number, day in enumerate(days, 1):
        with at_place(place := f"item {number}"):
            if isinstance(day, str):
                entries.append(Entry(place, parse_date(day, order), None))
            else:
                entries.append(Entry(place, parse_date(day.date, order), "closed" if day.is_off_day else "open"))
    if year is not None and entries and not any(entry.day.year == year for entry in entries):
        raise BadInput(f"it is for the year {year}, but has no date in it")
    return entries, year
