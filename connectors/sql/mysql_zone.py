"""Put a MySQL session in the job's time zone, even if the server has no time zone tables, as by default it has not."""

import datetime
import time
from collections.abc import Awaitable, Callable
from typing import Any
from zoneinfo import ZoneInfo

from batonflow.connectors.sql.session import Row
from batonflow.engine.schedules.fields import parse_zone

_WEEK_SECONDS = 7 * 86_400


class SessionZone:
    """A session's time zone, and the shift between it and the job's."""

    def __init__(self, query: Callable[[str], Awaitable[list[Row]]]) -> None:
        self.job: ZoneInfo | None = None  # None once a script has chosen a zone of its own
        self._query = query
        self._offset: datetime.timezone | None = None  # the session's, if it cannot follow the job's changes of clock
        self._names: dict[str, str | None] = {}

    async def setting(self, name: str) -> str:
        """The value for `time_zone`."""
        self.job = zone = parse_zone(name)
        if name not in self._names:
            self._names[name] = await self._name_on_server(zone)
        if known := self._names[name]:
            self._offset = None
            return f"'{known}'"
        now = datetime.datetime.now(zone)
        self._offset = datetime.timezone(now.utcoffset() or datetime.timedelta())
        return f"'{now.isoformat()[-6:]}'"

    async def _name_on_server(self, zone: ZoneInfo) -> str | None:
        """The zone's own name, or SYSTEM if the server's clock agrees with it for a year either way."""
        instants = [int(time.time()) + week * _WEEK_SECONDS for week in range(-52, 53)]
        clocks = [datetime.datetime.fromtimestamp(instant, zone).replace(tzinfo=None) for instant in instants]
        for name in (zone.key, "SYSTEM"):
            asked = (f"convert_tz('1970-01-01' + interval {each} second, '+00:00', '{name}')" for each in instants)
            [answers] = await self._query("select " + ", ".join(asked))
            if list(map(str, answers)) == list(map(str, clocks)):
                return name
        return None

    @property
    def is_shifted(self) -> bool:
        return bool(self.job and self._offset)

    def for_session(self, arguments: list[Any]) -> list[Any]:
        """The driver drops an offset, so a moment is first put on the session's clock."""
        zone = self._offset or self.job
        return [each.astimezone(zone) if getattr(each, "tzinfo", None) else each for each in arguments]

    def for_job(self, cell: Any) -> Any:
        if not isinstance(cell, datetime.datetime):  # 0000-00-00
            return cell
        return cell.replace(tzinfo=self._offset).astimezone(self.job).replace(tzinfo=None)
