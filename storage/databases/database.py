"""What both databases offer.

Queries number their parameters `$1`, may say `= ANY($1)` for a list, and read the database's clock as `now_ms()`. A
write may end in `RETURNING 1`, and return nothing else. They must work on SQLite 3.34, which RHEL 9 has.
"""

import itertools
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

import msgspec

log = logging.getLogger(__name__)

Row = Sequence[Any]
Record = TypeVar("Record")
Mode = Literal["insert", "put", "delete"]
ColumnType = Literal["text", "bigint", "integer", "bytea"]
_PING = "SELECT 1"


class StoreDown(Exception):
    """The database did not answer. A write may or may not have happened."""


class StoreRefused(StoreDown):
    """The database will not take these values, so nothing was written and trying again will not help.

    A caller that cannot single out their source treats it like any other failure of the database.
    """


@dataclass(frozen=True, eq=False)
class Table:
    """A table that group commits write to. Its first `key_size` columns are its primary key."""

    name: str
    columns: dict[str, ColumnType]
    key_size: int = 1

    @property
    def key(self) -> str:
        return ", ".join(list(self.columns)[: self.key_size])

    def columns_for(self, mode: Mode) -> dict[str, ColumnType]:
        return dict(list(self.columns.items())[: self.key_size if mode == "delete" else None])

    def write_from(self, source: str, mode: Mode) -> str:
        if mode == "delete":
            return f"DELETE FROM {self.name} WHERE ({self.key}) IN ({source})"
        sql = f"INSERT INTO {self.name} ({', '.join(self.columns)}) {source}"
        if mode == "insert":
            return sql
        changes = ", ".join(f"{name} = excluded.{name}" for name in list(self.columns)[self.key_size :])
        return f"{sql} ON CONFLICT ({self.key}) DO " + (f"UPDATE SET {changes}" if changes else "NOTHING")


class Batch:
    """The rows of one group commit. Of several writes to one key, the last counts.

    A NUL in text is stored as U+FFFD: PostgreSQL refuses one, and one row must not fail the commit that it shares.
    """

    def __init__(self) -> None:
        self._inserts: defaultdict[Table, list[Row]] = defaultdict(list)
        self._keyed: defaultdict[Table, dict[Row, Row | None]] = defaultdict(dict)

    def __bool__(self) -> bool:
        return bool(self._inserts or self._keyed)

    def insert(self, table: Table, row: tuple[Any, ...]) -> None:
        """Add a row that is known to be new."""
        self._inserts[table].append(row)

    def put(self, table: Table, row: tuple[Any, ...]) -> None:
        self._keyed[table][row[: table.key_size]] = row

    def delete(self, table: Table, *key: Any) -> None:
        self._keyed[table][key] = None

    def add(self, table: Table, mode: Mode, rows: list[Row]) -> None:
        """Take rows as `writes` gives them."""
        for row in rows:
            if mode == "insert":
                self._inserts[table].append(row)
            else:
                self._keyed[table][row[: table.key_size]] = row if mode == "put" else None

    def writes(self) -> list[tuple[Table, Mode, list[Row]]]:
        writes: list[tuple[Table, Mode, list[Row]]] = [(table, "insert", rows) for table, rows in self._inserts.items()]
        for table, rows in self._keyed.items():
            if puts := [row for row in rows.values() if row]:
                writes.append((table, "put", puts))
            if len(puts) < len(rows):
                writes.append((table, "delete", [key for key, row in rows.items() if not row]))
        return sorted(writes, key=lambda write: (write[0].name, write[1]))


def join_blobs(column: Sequence[bytes | None], offset: int = 0) -> tuple[bytes, list[int], list[int | None]]:
    """A column of bytes as one value, with where each item starts, as SQL counts, and its size. Null has none."""
    sizes = [None if item is None else len(item) for item in column]
    starts = list(itertools.accumulate([size or 0 for size in sizes[:-1]], initial=offset + 1))
    return b"".join(filter(None, column)), starts, sizes


class Session(Protocol):
    """Whatever runs statements: a database, or one transaction of it."""

    async def fetch(self, sql: str, *arguments: Any) -> Sequence[Row]:
        """Run any one statement and return its rows."""


class Transaction(Session, Protocol):
    """A session whose statements take effect together or not at all."""

    async def write(self, batch: Batch) -> None: ...


class Database(Session, Protocol):
    """SQLite or PostgreSQL, as the rest of the server sees it."""

    column_types: dict[str, str]

    @property
    def reserved(self) -> Session:
        """For leases: slow queries elsewhere never leave it waiting for a connection."""

    def transaction(self) -> AbstractAsyncContextManager[Transaction]: ...

    def migrating(self) -> AbstractAsyncContextManager[Transaction]:
        """A transaction that only one server is in at a time."""

    async def commit(self, batch: Batch, holder: str) -> bool:
        """Write the batch while holding the holder's lease. Return False, with nothing written, if it is gone."""

    async def close(self) -> None: ...


def readable(rows: Sequence[Row], read: Callable[[Row], Record], what: str) -> list[Record]:
    """A row that cannot be decoded stays where it is, and holds up no other."""
    records = []
    for row in rows:
        try:
            records.append(read(row))
        except msgspec.DecodeError as error:
            log.error("%s cannot be read, and is set aside: %s", what, error)
    return records


async def ping(session: Session) -> None:
    """Raises StoreDown unless the database answers."""
    await session.fetch(_PING)
