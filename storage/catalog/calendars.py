"""Finding a calendar by name."""

import functools

from batonflow.engine.calendars import Calendar, builtin_calendar, calendar_from
from batonflow.engine.calendars.corrections import why_not_built_in
from batonflow.schemas.calendars import CalendarDefinition
from batonflow.schemas.errors import BadInput
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.kinds import CALENDAR


class _Same:
    """Compares by identity, since hashing a definition would read all its dates."""

    def __init__(self, definition: CalendarDefinition) -> None:
        self.definition = definition

    def __hash__(self) -> int:
        return id(self.definition)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.definition is self.definition


@functools.lru_cache(maxsize=1024)
def _compiled(name: str, same: _Same) -> Calendar:
    return calendar_from(name, same.definition)


def find_calendar(definitions: Definitions, tenant: str, name: str) -> Calendar:
    """The tenant's own, else the built-in one. Raises BadInput if there is neither."""
    own = definitions.get(CALENDAR, tenant, name)
    calendar = builtin_calendar(name) if own is None else _compiled(name, _Same(own))
    if calendar is None:
        raise BadInput(f"there is no calendar named {name[:100]}{why_not_built_in(name)}")
    return calendar
