"""SQLite, off the event loop: one thread writes and another reads."""

import asyncio
import contextlib
import functools
import itertools
import re
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from transport.store.database import Batch, Mode, Row, StoreDown, Table
from transport.store.schema import SQLITE_TYPES

Result = TypeVar("Result")
_LIST = re.compile(r"= ANY\(\$(\d+)\)|\$(\d+)")
_LARGEST_INSERT = 256


@functools.lru_cache(512)
def _translate(sql: str, sizes: tuple[int | None, ...]) -> str:
    """Turn `$n` into `?n`, giving each item of a list its own parameter."""
    starts = [0, *itertools.accumulate(1 if size is None else size for size in sizes)]

    def marks(match: re.Match[str]) -> str:
        position = int(match[1] or match[2])
        numbered = ", ".join(f"?{number + 1}" for number in range(starts[position - 1], starts[position]))
        return f"IN ({numbered})" if match[1] else numbered

    return _LIST.sub(marks, sql)


@functools.lru_cache(512)
def _write_statement(table: Table, mode: Mode, rows: int) -> str:
    width = table.key_size if mode == "delete" else len(table.columns)
    values = "VALUES " + ", ".join([f"({', '.join('?' * width)})"] * rows)
    if mode == "delete":
        return f"DELETE FROM {table.name} WHERE ({table.key}) IN (SELECT * FROM ({values}))"
    return table.insert_from(values, mode)


class Connection:
    """The statements themselves, which block."""

    def __init__(self, path: Path | str, now_ms: Callable[[], int]) -> None:
        self.raw = sqlite3.connect(path, 30, isolation_level=None, check_same_thread=False, cached_statements=512)
        self.raw.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        self.raw.create_function("now_ms", 0, now_ms)

    def fetch(self, sql: str, arguments: Sequence[Any]) -> list[Row]:
        flat, sizes = [], []
        for argument in arguments:
            if isinstance(argument, list):  # padded to a power of two, so that few statements are ever compiled
                size = 1 << (len(argument) - 1).bit_length()
                flat += argument + [None] * (size - len(argument))
            else:
                flat.append(argument)
            sizes.append(size if isinstance(argument, list) else None)
        return self.raw.execute(_translate(sql, tuple(sizes)), flat).fetchall()

    def write(self, batch: Batch) -> None:
        # Many rows to a statement: executemany would queue for the interpreter's lock after every row.
        for table, mode, rows in batch.writes():
            done = 0
            while left := len(rows) - done:
                count = min(1 << left.bit_length() - 1, _LARGEST_INSERT)
                values = list(itertools.chain.from_iterable(rows[done : done + count]))
                self.raw.execute(_write_statement(table, mode, count), values)
                done += count

    def commit(self, batch: Batch, holder: str) -> bool:
        with self.raw:
            self.raw.execute("BEGIN IMMEDIATE")
            held = self.holds_lease(holder)
            if held:
                self.write(batch)
        return held

    def holds_lease(self, holder: str) -> bool:
        return bool(self.raw.execute("SELECT 1 FROM lease WHERE holder = ?", (holder,)).fetchall())


class _Worker:
    """A connection and the one thread that uses it."""

    def __init__(self, path: Path) -> None:
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self.connection = Connection(path, lambda: time.time_ns() // 1_000_000)

    async def call(self, work: Callable[..., Result], *arguments: Any) -> Result:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)
        except sqlite3.Error as error:
            raise StoreDown(f"SQLite: {error}") from error

    async def fetch(self, sql: str, *arguments: Any) -> Sequence[Row]:
        return await self.call(self.connection.fetch, sql, arguments)

    async def write(self, batch: Batch) -> None:
        await self.call(self.connection.write, batch)

    def roll_back_later(self) -> None:
        self._thread.submit(self.connection.raw.rollback)

    def close(self) -> None:
        self._thread.shutdown()
        self.connection.raw.close()


class Sqlite:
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
            return await self._writer.call(self._writer.connection.commit, batch, holder)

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
