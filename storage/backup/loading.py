"""Loads a snapshot into an empty database, in one transaction."""

import contextlib
import sqlite3
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from batonflow.schemas.errors import BadInput
from batonflow.storage.backup.layout import TableLayout, quoted, schema_statements, tables_of
from batonflow.storage.backup.snapshots import HAS_OUR_TABLES, Snapshot, postgres_connection
from batonflow.storage.databases.database import Row, Session
from batonflow.storage.databases.postgres_pool import check_encoding
from batonflow.storage.databases.schema import POSTGRES_TYPES, SQLITE_TYPES
from batonflow.storage.vault import Vault

_ANY_SQLITE_TABLE = "SELECT 1 FROM sqlite_master"
_ANALYZE = "ANALYZE migration, run, journal"


class Target(Session, Protocol):
    """An empty database, inside the transaction that fills it."""

    column_types: dict[str, str]

    async def insert(self, table: TableLayout, rows: list[list[Any]]) -> None: ...


class _SqliteTarget:
    column_types = SQLITE_TYPES

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    async def fetch(self, sql: str, *arguments: Any) -> Sequence[Row]:
        numbered = {str(number): value for number, value in enumerate(arguments, 1)}
        return self._connection.execute(sql, numbered).fetchall()

    async def insert(self, table: TableLayout, rows: list[list[Any]]) -> None:
        marks = ", ".join("?" * len(table.columns))
        self._connection.executemany(f"INSERT INTO {quoted(table.name)} VALUES ({marks})", rows)


class _PostgresTarget:
    column_types = POSTGRES_TYPES

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self.fetch = connection.fetch

    async def insert(self, table: TableLayout, rows: list[list[Any]]) -> None:
        await self._connection.copy_records_to_table(table.name, records=rows, columns=table.columns)


@contextlib.asynccontextmanager
async def sqlite_target(path: Path) -> AsyncIterator[Target]:
    path.touch(0o600)
    try:
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            if connection.execute(_ANY_SQLITE_TABLE).fetchone():
                raise BadInput(f"{path.parent} already holds data. Give a new folder as --data")
            yield _SqliteTarget(connection)
    except sqlite3.Error as error:
        raise BadInput(f"cannot write {path}: {error}") from None


@contextlib.asynccontextmanager
async def postgres_target(url: str) -> AsyncIterator[Target]:
    async with postgres_connection(url, "read-write") as connection, connection.transaction():
        check_encoding(connection)
        if await connection.fetchval(HAS_OUR_TABLES):
            raise BadInput("that database already holds data. Create an empty one, and start no server on it yet")
        yield _PostgresTarget(connection)
        await connection.execute(_ANALYZE)


async def load(snapshot: Snapshot, target: Target, secret_key: str | None) -> Counter[str]:
    """Return the rows loaded, by table. A wrong key is refused as soon as the settings are in."""
    for statement in schema_statements(snapshot.migrations, target.column_types):
        await target.fetch(statement)
    tables = {table.name: table for table in tables_of(snapshot.migrations)}
    for name in reversed(tables):
        await target.fetch(f"DELETE FROM {quoted(name)}")  # a migration may have seeded it
    rows: Counter[str] = Counter()
    async for chunk in snapshot.chunks:
        if chunk.table not in tables:
            raise BadInput(f"the backup has a table {chunk.table[:100]!r} that its migrations do not make")
        await target.insert(tables[chunk.table], chunk.rows)
        rows[chunk.table] += len(chunk.rows)
        if chunk.table == "setting":
            await Vault.open(target, secret_key)
    return rows
