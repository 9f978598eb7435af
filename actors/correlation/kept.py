"""Holds each tenant to its limit of kept messages."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass

from batonflow.schemas import limits
from batonflow.schemas.errors import Overloaded
from batonflow.schemas.sentences import say
from batonflow.storage.databases.database import Database
from batonflow.storage.tables.messages import StoredMessage, count_kept

_FRESH_SECONDS = 1


@dataclass(slots=True)
class _Usage:
    count: int
    size: int
    read_at_s: float


class KeptMessages:
    """Counts this server's own changes as they happen, and reads those of other servers every second."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._loop = asyncio.get_running_loop()
        self._usage: dict[str, _Usage] = {}

    async def refresh(self, tenants: Iterable[str]) -> None:
        for tenant in tenants:
            usage = self._usage.get(tenant)
            if usage is None or usage.read_at_s + _FRESH_SECONDS < self._loop.time():
                self._usage[tenant] = _Usage(*await count_kept(self._database, tenant), self._loop.time())

    def note(self, message: StoredMessage, change: int) -> None:
        if usage := self._usage.get(message.tenant):
            usage.count += change
            usage.size += change * message.size

    def refusal(self, message: StoredMessage, is_for_condition: bool) -> Overloaded | None:
        """A condition finds a message only once it is kept, so a flood of others must leave room for it."""
        usage = self._usage[message.tenant]
        most, most_bytes = limits.MAX_KEPT_MESSAGES, limits.MAX_KEPT_BYTES
        if is_for_condition:
            most, most_bytes = most + limits.MORE_KEPT_FOR_CONDITIONS, most_bytes + limits.MORE_BYTES_FOR_CONDITIONS
        if usage.count < most and usage.size + message.size <= most_bytes:
            return None
        return Overloaded(
            say(
                "nothing waits for this message, and the tenant already keeps its limit of {count} such messages "
                "or {size} MiB. Discard some, or send it again later",
                count=f"{most:,}",
                size=most_bytes // limits.MIB,
            )
        )
