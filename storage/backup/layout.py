"""The tables that a set of migrations makes, found by running them on a scratch database."""

import contextlib
import sqlite3
from collections.abc import Collection, Iterator
from typing import NamedTuple

from batonflow.schemas.errors import BadInput
from batonflow.storage.databases.schema import CREATE_MIGRATION_TABLE, SQLITE_TYPES, read_migrations, statements_of

_NOT_COPIED = ("lease", "catalog_reader")  # these are about the source's servers
_LIST_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY rowid"
_LIST_COLUMNS = "SELECT name FROM pragma_table_info(?)"


class TableLayout(NamedTuple):
    """A table that a backup copies."""

    name: str
    columns: list[str]

    @property
    def select(self) -> str:
        return f"SELECT {', '.join(map(quoted, self.columns))} FROM {quoted(self.name)}"


def quoted(name: str) -> str:
    return f'"{name}"'


def schema_statements(numbers: Collection[int], column_types: dict[str, str]) -> Iterator[str]:
    """A backup is loaded into the schema that it was taken from. The next server to start upgrades it."""
    migrations = read_migrations()
    if set(numbers) - migrations.keys():
        raise BadInput("this data was written by a newer Batonflow. Upgrade this one")
    yield CREATE_MIGRATION_TABLE
    for number in sorted(numbers):
        yield from statements_of(migrations[number], column_types)


def tables_of(numbers: Collection[int]) -> list[TableLayout]:
    """In order of creation, so that each comes after those that it refers to."""
    with contextlib.closing(sqlite3.connect(":memory:")) as scratch:
        for statement in schema_statements(numbers, SQLITE_TYPES):
            scratch.execute(statement)
        names = [name for (name,) in scratch.execute(_LIST_TABLES) if name not in _NOT_COPIED]
        return [TableLayout(name, [row[0] for row in scratch.execute(_LIST_COLUMNS, (name,))]) for name in names]
