"""SQLite, off the event loop: one thread writes and another reads."""

import asyncio
import contextlib
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from batonflow.schemas.errors import BadInput
from batonflow.storage.databases.database import Batch, Row, StoreDown, StoreRefused
from batonflow.storage.databases.schema import SQLITE_TYPES
from batonflow.storage.databases.sqlite_connection import Connection, pack

Result = TypeVar("Result")
_HEAD_START_SECONDS = 0.002
_HAS_DATA_KEY = "SELECT 1 FROM setting WHERE name = 'data_key'"


class _Worker:
    """A connection and the one thread that uses it."""

    def __init__(self, path: Path) -> None:
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self.connection = Connection(path, lambda: time.time_ns() // 1_000_000)

    async def call(self, work: Callable[..., Result], *arguments: Any, begun: threading.Event | None = None) -> Result:
        """Given `begun`, the event loop stands aside for a moment, or the thread could not start until it is idle."""
        if begun:
            begun.clear()
        outcome = asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)
        if begun:
            begun.wait(_HEAD_START_SECONDS)
        try:
            return await outcome
        except (sqlite3.IntegrityError, sqlite3.DataError) as error:
            raise StoreRefused(f"SQLite refuses a value: {error}") from error
        except sqlite3.Error as error:
            raise StoreDown(f"SQLite: {error}") from error

    async def fetch(self, sql: str, *arguments: Any) -> Sequence[Row]:
        return await self.call(self.connection.fetch, sql, arguments)

    async def write(self, batch: Batch) -> None:
        await self.call(self.connection.write, pack(batch))

    def roll_back_later(self) -> None:
        self._thread.submit(self.connection.raw.rollback)

    def close(self) -> None:
        self._thread.shutdown()
        self.connection.raw.close()


class Sqlite:
    """An embedded server's database."""

    def __init__(self, path: Path) -> None:
        try:
            self._writer = _Worker(path)
            self._reader = _Worker(path)
        except sqlite3.Error as error:
            raise StoreDown(f"cannot open {path}: {error}") from error
        self._writing = asyncio.Lock()
        self.reserved = self
        self.column_types = SQLITE_TYPES

    async def fetch(self, sql: str, *arguments: Any) -> Sequence[Row]:
        if sql.lstrip().startswith("SELECT"):
            return await self._reader.fetch(sql, *arguments)
        async with self._writing:
            return await self._writer.fetch(sql, *arguments)

    async def commit(self, batch: Batch, holder: str) -> bool:
        async with self._writing:
            connection = self._writer.connection
            return await self._writer.call(connection.commit, pack(batch), holder, begun=connection.under_way)

    @contextlib.asynccontextmanager
    async def transaction(self) -> AsyncIterator[_Worker]:
        async with self._writing:
            try:
                await self._writer.fetch("BEGIN IMMEDIATE")
                yield self._writer
                await self._writer.fetch("COMMIT")
            except BaseException:
                self._writer.roll_back_later()
                raise

    migrating = transaction

    async def close(self) -> None:
        self._reader.close()
        self._writer.close()


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """SQLite's own lock works on every platform, and ends with the process."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = sqlite3.connect(folder / "lock", timeout=0, isolation_level=None)
    except (OSError, sqlite3.Error) as error:
        raise BadInput(f"cannot use {folder} as the data folder: {error}") from None
    with contextlib.closing(lock):
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            raise BadInput(f"another server is using {folder}. Stop it, or choose another --data") from None
        yield


def has_data_key(database_file: Path) -> bool:
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(database_file)) as database:
        return bool(database.execute(_HAS_DATA_KEY).fetchone())
    return False
