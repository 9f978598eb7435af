"""A calendar that calendars.yaml takes from files, as `calendar import` would."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from batonflow.engine.calendars import calendar_from
from batonflow.engine.calendars.editing import parse_weekdays, with_dates
from batonflow.schemas.calendar_requests import ImportOptions
from batonflow.schemas.calendars import CalendarDefinition
from batonflow.schemas.errors import BadInput, TooLarge


class CalendarFiles(ImportOptions, kw_only=True):
    """An entry of calendars.yaml that names files in place of dates."""

    file: Annotated[tuple[str, ...], Meta(min_length=1)]

    def definition(self, name: str, folder: Path) -> CalendarDefinition:
        from batonflow.services.calendar_files import MAX_FILE_BYTES, read_calendar_file

        weekdays = None if self.excluded_weekdays is None else parse_weekdays(self.excluded_weekdays)
        calendar = None
        for file in self.file:
            if not (folder / file).is_file():
                raise BadInput(f"calendar {name}: there is no file {folder / file}")
            try:
                with (folder / file).open("rb") as stream:
                    listing = read_calendar_file(stream.read(MAX_FILE_BYTES + 1), file, self)
            except TooLarge as error:
                raise BadInput(str(error)) from None
            definition = with_dates(calendar, listing, self.days, weekdays, self.covers_until)
            calendar = calendar_from(name, definition)
        return definition
