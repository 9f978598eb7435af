"""SQLite in memory and on the event loop, for servers that run on virtual time."""

import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from batonflow.storage.databases.database import Batch, Row
from batonflow.storage.databases.schema import SQLITE_TYPES
from batonflow.storage.databases.sqlite_connection import Connection, pack


class MemoryDatabase:
    """It never waits. A transaction that fails is not rolled back, so its owner must discard it."""

    def __init__(self, now_ms: Callable[[], int], image: bytes | None = None) -> None:
        self.column_types = SQLITE_TYPES
        self.reserved = self
        self.commits = 0
        self.connection = Connection(":memory:", now_ms)
        if image:
            self.connection.raw.deserialize(image)

    def image(self) -> bytes:
        """All that it holds, from which a copy can be opened."""
        return self.connection.raw.serialize()

    async def fetch(self, sql: str, *arguments: Any) -> Sequence[Row]:
        return self.connection.fetch(sql, arguments)

    async def write(self, batch: Batch) -> None:
        self.connection.write(pack(batch))

    async def commit(self, batch: Batch, holder: str) -> bool:
        self.commits += 1
        return self.connection.commit(pack(batch), holder)

    @contextlib.asynccontextmanager
    async def transaction(self) -> AsyncIterator["MemoryDatabase"]:
        yield self

    migrating = transaction

    async def close(self) -> None:
        self.connection.raw.close()
