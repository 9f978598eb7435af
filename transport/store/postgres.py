"""PostgreSQL, through asyncpg."""

import contextlib
import functools
import time
from collections.abc import AsyncIterator, Sequence
from typing import Any

import asyncpg
import msgspec

from transport.store.database import Batch, Mode, Row, StoreDown, Table
from transport.store.schema import POSTGRES_TYPES

_ERRORS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)
_PATIENCE_SECONDS = 60
_IDLE_SECONDS = 20
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"'})
_MIGRATION_LOCK = 0x6261746F6E
_NOW_MS = """
    CREATE OR REPLACE FUNCTION now_ms() RETURNS bigint LANGUAGE sql
    AS 'SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint'
"""
# Locking the row, not just reading it, makes a takeover wait for this commit or this commit see the takeover.
FENCE = "SELECT 1 FROM lease WHERE holder = $1 FOR KEY SHARE"


@functools.lru_cache(512)
def _batch_statement(fence: str, shape: tuple[tuple[Table, Mode], ...]) -> str:
    """One statement for a whole batch: one round trip, and no lock is held while a stalled client thinks."""
    parts, number = [f"fence AS ({fence})"], 1
    for index, (table, mode) in enumerate(shape):
        types = list(table.columns.values())[: table.key_size if mode == "delete" else None]
        casts = ["bytea[]" if kind == "bytea" else f"text::{kind}[]" for kind in types]
        arrays = ", ".join(f"${number + offset}::{cast}" for offset, cast in enumerate(casts, 1))
        number += len(types)
        source = f"SELECT * FROM unnest({arrays}) WHERE EXISTS (SELECT FROM fence)"
        delete = f"DELETE FROM {table.name} WHERE ({table.key}) IN ({source})"
        parts.append(f"write{index} AS ({delete if mode == 'delete' else table.insert_from(source, mode)})")
    return f"WITH {', '.join(parts)} SELECT count(*) FROM fence"


def _batch_query(batch: Batch, fence: str, holder: str) -> tuple[Any, ...]:
    writes = batch.writes()
    statement = _batch_statement(fence, tuple((table, mode) for table, mode, _ in writes))
    columns = [
        column if kind == "bytea" else _array_literal(column)
        for table, _, rows in writes
        for kind, column in zip(table.columns.values(), zip(*rows, strict=True), strict=False)  # a delete has only keys
    ]
    return statement, holder, *columns


def _array_literal(column: tuple[Any, ...]) -> str:
    """asyncpg's own arrays cost a call into Python for each item. JSON with no escapes differs only in its brackets."""
    items = msgspec.json.encode(column).decode()[1:-1]
    if "\\" in items:
        items = ",".join("null" if text is None else f'"{text.translate(_ESCAPES)}"' for text in column)
    return f"{{{items}}}"


class _Transaction:
    def __init__(self, connection: Any) -> None:
        self.fetch = connection.fetch

    async def write(self, batch: Batch) -> None:
        await self.fetch(*_batch_query(batch, "SELECT $1::text", ""))


async def _nothing_to_reset(connection: Any) -> None:
    """We keep no session state, so a release needs no round trip."""


async def _prefer_indexes(connection: Any) -> None:
    """A plan made while a table is still empty is kept until its first ANALYZE, and would scan it as it fills."""
    await connection.execute("SET enable_seqscan = off; SET jit = off")


def _discard(connection: Any) -> None:
    with contextlib.suppress(*_ERRORS):  # one that has closed is back in the pool already
        connection.terminate()


class _Pool:
    def __init__(self, pool: "asyncpg.Pool[Any]") -> None:
        self.pool = pool

    @classmethod
    async def open(cls, url: str, least: int, most: int) -> "_Pool":
        try:
            pool = await asyncpg.create_pool(
                url,
                min_size=least,
                max_size=most,
                timeout=10,
                command_timeout=_PATIENCE_SECONDS,
                max_queries=10**12,
                max_inactive_connection_lifetime=_IDLE_SECONDS,
                init=_prefer_indexes,
                reset=_nothing_to_reset,
            )
        except (*_ERRORS, ValueError) as error:
            raise StoreDown(f"cannot connect to PostgreSQL: {error}") from error
        return cls(pool)

    async def fetch(self, sql: str, *arguments: Any) -> Sequence[Row]:
        try:
            # The timeout also bounds the release, which would wait for ever to cancel a query on a silent host.
            async with self.pool.acquire(timeout=_PATIENCE_SECONDS) as connection:
                rows: Sequence[Row] = await connection.fetch(sql, *arguments)
                return rows
        except _ERRORS as error:
            raise StoreDown(f"PostgreSQL: {error!r}") from error


class Postgres:
    def __init__(self, shared: _Pool, reserved: _Pool) -> None:
        self._shared = shared
        self.reserved = reserved  # one connection each for the commit, the renewal and the balancing
        self._committing: Any = None
        self._committed_at = 0.0
        self.column_types = POSTGRES_TYPES

    @classmethod
    async def open(cls, url: str) -> "Postgres":
        return cls(await _Pool.open(url, 1, 8), await _Pool.open(url, 0, 3))

    async def fetch(self, sql: str, *arguments: Any) -> Sequence[Row]:
        return await self._shared.fetch(sql, *arguments)

    async def commit(self, batch: Batch, holder: str) -> bool:
        """It keeps its connection from one commit to the next: taking one from the pool costs as much as a step."""
        connection, self._committing = self._committing, None
        if connection and time.monotonic() - self._committed_at > _IDLE_SECONDS:
            _discard(connection)  # a firewall may have forgotten it
            connection = None
        try:
            connection = connection or await self.reserved.pool.acquire(timeout=_PATIENCE_SECONDS)
            held = await connection.fetchval(*_batch_query(batch, FENCE, holder))
        except BaseException as error:
            if connection:
                _discard(connection)
            if isinstance(error, _ERRORS):
                raise StoreDown(f"PostgreSQL: {error!r}") from error
            raise
        self._committing, self._committed_at = connection, time.monotonic()
        return bool(held)

    @contextlib.asynccontextmanager
    async def transaction(self) -> AsyncIterator[_Transaction]:
        try:
            async with self._shared.pool.acquire(timeout=_PATIENCE_SECONDS) as connection, connection.transaction():
                await connection.execute("SET LOCAL idle_in_transaction_session_timeout = '30s'")
                yield _Transaction(connection)
        except _ERRORS as error:
            raise StoreDown(f"PostgreSQL: {error!r}") from error

    @contextlib.asynccontextmanager
    async def migrating(self) -> AsyncIterator[_Transaction]:
        async with self.transaction() as transaction:
            await transaction.fetch("SELECT pg_advisory_xact_lock($1)", _MIGRATION_LOCK)
            await transaction.fetch(_NOW_MS)
            yield transaction

    async def close(self) -> None:
        self._shared.pool.terminate()
        self.reserved.pool.terminate()
