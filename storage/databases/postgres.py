"""PostgreSQL, through asyncpg."""

import contextlib
import functools
import itertools
from collections.abc import AsyncIterator, Sequence
from typing import Any

import msgspec

from batonflow.schemas.sentences import plain
from batonflow.storage.databases.database import Batch, Mode, Table, join_blobs
from batonflow.storage.databases.postgres_pool import Links, Pool
from batonflow.storage.databases.schema import POSTGRES_TYPES

_PATIENCE_SECONDS = 60
SILENCE_SECONDS = 10.0  # a statement about leases that takes longer shows that the link is dead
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
    items = msgspec.json.encode(column, enc_hook=plain).decode()[1:-1]
    if "\\" in items:
        items = ",".join("null" if text is None else f'"{text.translate(_ESCAPES)}"' for text in column)
    return f"{{{items}}}"


class _Transaction:
    def __init__(self, connection: Any) -> None:
        self.fetch = connection.fetch

    async def write(self, batch: Batch) -> None:
        await self.fetch(*_batch_query(batch, "SELECT $1::text", ""))


class Postgres:
    """A cluster's database."""

    def __init__(self, shared: Pool, reserved: Pool, committing: Pool) -> None:
        self._shared = shared
        self.fetch = shared.fetch
        self.reserved = reserved
        self._committing = committing  # always the same one, which has the plans and the pages at hand
        self.column_types = POSTGRES_TYPES

    @classmethod
    async def open(cls, url: str) -> "Postgres":
        links = Links(url)
        shared = await Pool.open(links, 1, 8, _PATIENCE_SECONDS)
        # One connection each for the renewal, the balancing and the catalog.
        reserved = await Pool.open(links, 0, 3, SILENCE_SECONDS, watches_link=True)
        return cls(shared, reserved, await Pool.open(links, 0, 1, _PATIENCE_SECONDS))

    async def commit(self, batch: Batch, holder: str) -> bool:
        rows = await self._committing.fetch(*_batch_query(batch, FENCE, holder))
        return bool(rows[0][0])

    @contextlib.asynccontextmanager
    async def transaction(self) -> AsyncIterator[_Transaction]:
        async with self._shared.transaction() as connection:
            yield _Transaction(connection)

    @contextlib.asynccontextmanager
    async def migrating(self) -> AsyncIterator[_Transaction]:
        async with self.transaction() as transaction:
            await transaction.fetch("SELECT pg_advisory_xact_lock($1)", _MIGRATION_LOCK)
            await transaction.fetch(_NOW_MS)
            yield transaction

    async def close(self) -> None:
        for connections in (self._shared, self.reserved, self._committing):
            connections.pool.terminate()
