"""One consistent reading of a database, in chunks, even while servers write to it."""

import contextlib
import sqlite3
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any, NamedTuple

import asyncpg
import msgspec

from batonflow.connectors.postgres_url import postgres_url
from batonflow.schemas.errors import BadInput, Unavailable
from batonflow.schemas.limits import MIB
from batonflow.storage.backup.layout import tables_of
from batonflow.storage.databases.schema import APPLIED_MIGRATIONS

_CHUNK_BYTES = MIB
_ROW_OVERHEAD_BYTES = 100
HAS_OUR_TABLES = "SELECT to_regclass('migration')"
_READ_SETTINGS = "SELECT name, value FROM setting"


class Chunk(msgspec.Struct, array_like=True):
    """About a megabyte of one table's rows."""

    table: str
    rows: list[list[Any]]


class Snapshot(NamedTuple):
    """A whole database as of one instant, to be read once."""

    migrations: list[int]
    chunks: AsyncIterator[Chunk]
    data_key: str | None = None  # as stored, wrapped in the secret key. Known only when read from a database


Query = Callable[[str], AsyncIterator[Any]]


@contextlib.asynccontextmanager
async def sqlite_snapshot(path: Path) -> AsyncIterator[Snapshot]:
    if not path.is_file():
        raise BadInput(f"there is no database in {path.parent}. Give the server's --data, or --database for a cluster")

    async def query(sql: str) -> AsyncIterator[Any]:
        for row in connection.execute(sql):
            yield row

    try:
        with contextlib.closing(sqlite3.connect(path, 30, isolation_level=None)) as connection:
            connection.execute("BEGIN")
            yield await _snapshot(query)
    except sqlite3.Error as error:
        raise BadInput(f"cannot read {path}: {error}") from None


@contextlib.asynccontextmanager
async def postgres_snapshot(url: str) -> AsyncIterator[Snapshot]:
    """A standby may be behind, so it is read only if the URL names it alone or asks for one."""
    target = "primary" if len(postgres_url(url).hosts) > 1 else "any"
    async with postgres_connection(url, target) as connection, connection.transaction(isolation="repeatable_read"):
        if not await connection.fetchval(HAS_OUR_TABLES):
            raise BadInput("that database holds no Batonflow data")
        yield await _snapshot(lambda sql: aiter(connection.cursor(sql, prefetch=100)))


@contextlib.asynccontextmanager
async def postgres_connection(url: str, target: str) -> AsyncIterator[Any]:
    try:
        connection = await postgres_url(url).connect(10, target)
    except (asyncpg.PostgresError, asyncpg.InterfaceError, OSError, ValueError) as error:
        raise Unavailable(f"cannot connect to PostgreSQL: {str(error) or 'it does not answer'}") from None
    try:
        yield connection
    except (asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        raise Unavailable(f"PostgreSQL: {error}") from None
    finally:
        connection.terminate()


async def _snapshot(query: Query) -> Snapshot:
    migrations = sorted([row[0] async for row in query(APPLIED_MIGRATIONS)])
    tables = tables_of(migrations)
    settings = {row[0]: row[1] async for row in query(_READ_SETTINGS)}

    async def chunks() -> AsyncIterator[Chunk]:
        for table in tables:
            rows, size = [], 0
            async for row in query(table.select):
                rows.append(list(row))
                size += _ROW_OVERHEAD_BYTES + sum(len(value) for value in row if isinstance(value, str | bytes))
                if size > _CHUNK_BYTES:
                    yield Chunk(table.name, rows)
                    rows, size = [], 0
            if rows:
                yield Chunk(table.name, rows)

    return Snapshot(migrations, chunks(), settings.get("data_key"))
