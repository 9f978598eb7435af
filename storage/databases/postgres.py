"""PostgreSQL, through asyncpg."""

import contextlib
import functools
import itertools
import time
from collections.abc import AsyncIterator, Sequence
from typing import Any

import asyncpg
import msgspec

from batonflow.storage.databases.database import Batch, Mode, Row, StoreDown, Table, join_blobs
from batonflow.storage.databases.schema import POSTGRES_TYPES

_ERRORS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)
_PATIENCE_SECONDS = 60
_IDLE_SECONDS = 20
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\0": "\ufffd"})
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
    parts, numbers = [f"fence AS ({fence})"], itertools.count(2)
    for index, (table, mode) in enumerate(shape):
        values: list[str] = []
        arrays: dict[str, str] = {}
        for name, kind in table.columns_for(mode).items():
            if kind == "bytea":
                values.append(f"substring(${next(numbers)}::bytea FROM {name}_from FOR {name}_size)")
                arrays |= {f"{name}_{part}": f"${next(numbers)}::text::integer[]" for part in ("from", "size")}
            else:
                values.append(name)
                arrays[name] = f"${next(numbers)}::text::{kind}[]"
        rows = f"unnest({', '.join(arrays.values())}) AS rows ({', '.join(arrays)})"
        source = f"SELECT {', '.join(values)} FROM {rows} WHERE EXISTS (SELECT FROM fence)"
        parts.append(f"write{index} AS ({table.write_from(source, mode)})")
    return f"WITH {', '.join(parts)} SELECT count(*) FROM fence"


def _batch_query(batch: Batch, fence: str, holder: str) -> list[Any]:
    """asyncpg's own arrays cost a call into Python for each item, so each column goes as one value.

    That saves about 6% of a server's CPU time on W1.
    """
    writes = batch.writes()
    query: list[Any] = [_batch_statement(fence, tuple((table, mode) for table, mode, _ in writes)), holder]
    for table, mode, rows in writes:
        for kind, column in zip(table.columns_for(mode).values(), zip(*rows, strict=True), strict=True):
            if kind == "bytea":
                joined, starts, sizes = join_blobs(column)
                query += joined, _array_literal(starts), _array_literal(sizes)
            else:
                query.append(_array_literal(column))
    return query


def _array_literal(column: Sequence[Any]) -> str:
    """JSON with no escapes differs from an array only in its brackets."""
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
        self._spare: Any = None  # the last one used: asyncpg's acquire and release cost as much as a small query
        self._spare_since_s = 0.0
        self._waiting = 0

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

    async def take(self) -> Any:
        spare, self._spare = self._spare, None
        if spare:
            with contextlib.suppress(*_ERRORS):
                if time.monotonic() - self._spare_since_s < _IDLE_SECONDS and not spare.is_closed():
                    return spare
            _discard(spare)  # a firewall may have forgotten it
        self._waiting += 1
        try:
            # The timeout also bounds the release, which would wait for ever to cancel a query on a silent host.
            return await self.pool.acquire(timeout=_PATIENCE_SECONDS)
        finally:
            self._waiting -= 1

    async def fetch(self, sql: str, *arguments: Any, hang_up_on_error: bool = False) -> Sequence[Row]:
        try:
            connection = await self.take()
            try:
                rows: Sequence[Row] = await connection.fetch(sql, *arguments)
            except BaseException:
                if hang_up_on_error:
                    _discard(connection)
                await self.pool.release(connection)
                raise
            if self._spare or self._waiting:
                await self.pool.release(connection)
            else:
                self._spare, self._spare_since_s = connection, time.monotonic()
        except _ERRORS as error:
            raise StoreDown(f"PostgreSQL: {error!r}") from error
        return rows


class Postgres:
    """A cluster's database."""

    def __init__(self, shared: _Pool, reserved: _Pool, committing: _Pool) -> None:
        self._shared = shared
        self.fetch = shared.fetch
        self.reserved = reserved  # one connection each for the renewal and the balancing
        self._committing = committing  # always the same one, which has the plans and the pages at hand
        self.column_types = POSTGRES_TYPES

    @classmethod
    async def open(cls, url: str) -> "Postgres":
        return cls(await _Pool.open(url, 1, 8), await _Pool.open(url, 0, 2), await _Pool.open(url, 0, 1))

    async def commit(self, batch: Batch, holder: str) -> bool:
        rows = await self._committing.fetch(*_batch_query(batch, FENCE, holder), hang_up_on_error=True)
        return bool(rows[0][0])

    @contextlib.asynccontextmanager
    async def transaction(self) -> AsyncIterator[_Transaction]:
        try:
            connection = await self._shared.take()
            try:
                async with connection.transaction():
                    await connection.execute("SET LOCAL idle_in_transaction_session_timeout = '30s'")
                    yield _Transaction(connection)
            finally:
                await self._shared.pool.release(connection)
        except _ERRORS as error:
            raise StoreDown(f"PostgreSQL: {error!r}") from error

    @contextlib.asynccontextmanager
    async def migrating(self) -> AsyncIterator[_Transaction]:
        async with self.transaction() as transaction:
            await transaction.fetch("SELECT pg_advisory_xact_lock($1)", _MIGRATION_LOCK)
            await transaction.fetch(_NOW_MS)
            yield transaction

    async def close(self) -> None:
        for connections in (self._shared, self.reserved, self._committing):
            connections.pool.terminate()
