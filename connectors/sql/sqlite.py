import contextlib
import dataclasses
import datetime
import os
import re
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any
from urllib.parse import urlsplit

from batonflow.connectors.base import TaskFailed
from batonflow.connectors.protection import files_of_url
from batonflow.connectors.sql.session import WRITES_HINT, Executed, Row, address_of
from batonflow.connectors.sql.sqlite_files import guard_this_thread, take_refusal
from batonflow.connectors.sql.threaded import Result, ThreadedSession
from batonflow.engine.sql.conversion import ColumnType, column_type, native_number
from batonflow.engine.sql.dialects import SQLITE
from batonflow.engine.sql.statements import Statement
from batonflow.engine.sql.targets import Table
from batonflow.schemas.errors import BadInput
from batonflow.schemas.values import as_text

# SQLite has no type for a moment, so one is stored as it was written.
_UNTYPED = ("timestamp", "timestamptz", "time", "json", "unknown")
_INFINITE = re.compile("-?Infinity")
_FOREIGN_KEYS = re.compile(r"\bforeign_keys\s*[=(]\s*['\"]?(\w+)", re.IGNORECASE)
_OPENS_FILE = re.compile(r"\b(?:attach|vacuum)\b", re.IGNORECASE)
_ATTACHES_PARAMETER = re.compile(r"\s*attach\s+(?:database\s+)?\?\d*\s+as\s+\w+\s*;?\s*", re.IGNORECASE)
_LOCK_POLL_SECONDS = 0.05


class SqliteSession(ThreadedSession):
    """SQLite, through the standard library."""

    dialect = SQLITE
    version_query = "select 'SQLite ' || sqlite_version() from (select count(*) from sqlite_master)"

    _stopping = False
    _has_worked = False

    async def _call(self, work: Callable[..., Result], *arguments: Any) -> Result:
        def naming_refusals() -> Result:
            take_refusal()
            try:
                return work(*arguments)
            except sqlite3.Error as error:
                raise BadInput(str(refusal)) if (refusal := take_refusal()) else error from None

        return await super()._call(naming_refusals)

    def _connect(self) -> None:
        address, url = address_of(self._connection, "mode"), urlsplit(self._connection.url)
        path = files_of_url(self._connection.url)[0]
        if url.netloc or not path.is_absolute():
            raise BadInput("a SQLite URL holds an absolute path, as in sqlite:///var/data/books.db")
        mode = address.options.get("mode", "rw")
        if mode not in ("ro", "rw", "rwc"):
            raise BadInput("a SQLite URL's mode is ro, rw or rwc")
        if mode != "rwc" and not path.is_file():
            raise BadInput(f"there is no file {path}. End the URL with ?mode=rwc to have it created")
        guard_this_thread(self._check_path)
        uri = f"{path.as_uri()}?mode={mode}"
        self._link = sqlite3.connect(uri, uri=True, isolation_level=None, timeout=_LOCK_POLL_SECONDS)

    def _begin(self) -> None:
        self._link.execute("pragma foreign_keys = on")
        self._link.execute(f"pragma query_only = {self._mode == 'read'}")
        if self._mode != "autocommit":
            self._execute("begin" if self._mode == "read" else "begin immediate", [])

    def _interrupt(self) -> None:
        self._stopping = True
        self._link.interrupt()

    def _when_unlocked(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """SQLite's own wait for a lock cannot be interrupted, so wait in short turns."""
        give_up_at_s = time.monotonic() + self._connection.timeout
        while True:
            try:
                return work(*arguments)
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY or self._stopping or time.monotonic() > give_up_at_s:
                    raise
                time.sleep(0.005)

    def _execute(self, sql: str, arguments: list[Any]) -> Executed:
        before = self._link.total_changes
        with self._checking_files(sql, [arguments]):
            self._cursor = self._when_unlocked(self._link.execute, sql, list(map(storable, arguments)))
        if self._cursor.description:
            return Executed([column[0] for column in self._cursor.description])
        return Executed(None, self._written_since(before))

    @contextlib.contextmanager
    def _checking_files(self, sql: str, batch: list[list[Any]]) -> Iterator[None]:
        """ATTACH and VACUUM INTO open further files. SQLite tells their names, unless they are yet to be worked out."""
        if not _OPENS_FILE.search(sql):
            yield
            return
        refusals = []

        def authorize(action: int, name: str | None, *_: object) -> int:
            if action != sqlite3.SQLITE_ATTACH:
                return sqlite3.SQLITE_OK
            try:
                if name is None and not _ATTACHES_PARAMETER.fullmatch(sql):
                    raise TaskFailed("give the file to attach as plain text or as one parameter")
                for each in [arguments[0] for arguments in batch] if name is None else [name]:
                    text = os.fsdecode(each) if isinstance(each, bytes) else str(each)
                    path = str(files_of_url(text)[0]) if text.startswith("file:") else text
                    self._check_path(path.partition("\0")[0])
            except TaskFailed as refusal:
                refusals.append(BadInput(str(refusal)))
                return sqlite3.SQLITE_DENY
            return sqlite3.SQLITE_OK

        self._link.set_authorizer(authorize)
        try:
            yield
        except sqlite3.Error as error:
            raise (refusals[0] if refusals else error) from None
        finally:
            self._link.set_authorizer(None)
        self._check_files()

    async def check_files(self) -> None:
        await self._call(self._check_files)

    def _check_files(self) -> None:
        """A link may have come between the check of a name and its opening. SQLite tells where each one led."""
        try:
            for _, _, path in self._link.execute("pragma database_list").fetchall():
                if path:
                    self._check_path(path)
        except TaskFailed as refusal:
            raise BadInput(str(refusal)) from None

    def _written_since(self, total_changes: int) -> int:
        """Python counts nothing for a write that starts with WITH or returns rows."""
        return 0 if self._link.total_changes == total_changes else self._link.execute("select changes()").fetchone()[0]

    async def execute(self, statement: Statement, sql: str, arguments: list[Any]) -> Executed:
        if statement.verb == "pragma" and self._mode == "write" and (asked := _FOREIGN_KEYS.search(sql)):
            await self._call(self._set_foreign_keys, asked[1].lower() in ("on", "true", "yes", "1"))
        self._has_worked |= statement.verb != "pragma"
        return await super().execute(statement, sql, arguments)

    def _execute_many(self, sql: str, batch: list[list[Any]]) -> int:
        with self._checking_files(sql, batch):
            return self._execute_each(sql, batch)

    def _execute_each(self, sql: str, batch: list[list[Any]]) -> int:
        if not re.search(r"(?i)\b(?:returning|with)\b", sql):
            rows = [list(map(storable, arguments)) for arguments in batch]
            return max(int(self._link.executemany(sql, rows).rowcount), 0)
        written = 0
        for arguments in batch:
            before = self._link.total_changes
            self._when_unlocked(self._link.execute, sql, list(map(storable, arguments))).fetchall()
            written += self._written_since(before)
        return written

    async def insert_all(self, sql: str, rows: Iterable[Row]) -> int:
        """For rows that are `storable` already. Gives the number that were written."""
        return int(await self._call(lambda: self._link.executemany(sql, rows).rowcount))

    def _set_foreign_keys(self, enforced: bool) -> None:
        """SQLite ignores this pragma in a transaction, and dropping a table would then cascade after all."""
        if not self._has_worked:
            self._link.commit()
            self._link.execute(f"pragma foreign_keys = {enforced}")
            self._execute("begin immediate", [])
        elif not enforced:
            raise BadInput("foreign keys can be turned off only before the node's first statement")

    async def columns(self, table: Table) -> dict[str, ColumnType]:
        query = "select name, type from pragma_table_info(?, ?)"
        names = table.name, table.schema or None
        rows = await self._call(self._when_unlocked, lambda: self._link.execute(query, names).fetchall())
        return {name.lower(): _type(declared.lower()) for name, declared in rows}

    async def commit(self) -> None:
        await self._call(self._when_unlocked, self._link.commit)

    async def abort(self) -> None:
        await super().abort()
        if self._cursor:  # unread rows hold a lock
            await self._call(self._cursor.close)

    def close(self) -> None:
        self._stopping = True
        super().close()

    @classmethod
    def refused(cls, error: Exception) -> bool:
        return isinstance(error, sqlite3.Error) and _code(error) != sqlite3.SQLITE_IOERR

    @classmethod
    def explain(cls, error: Exception) -> str:
        return super().explain(error) + (f". {WRITES_HINT}" if _code(error) == sqlite3.SQLITE_READONLY else "")


def _type(declared: str) -> ColumnType:
    """SQLite decides by a few letters of the declared type whether a column turns text into numbers."""
    found = column_type(declared)
    if found.kind in ("decimal", "float"):
        return dataclasses.replace(
            found, kind="sqlite real" if found.kind == "float" else "sqlite number", verbatim=_INFINITE
        )
    if found.kind == "integer":
        return ColumnType("sqlite integer")
    if found.kind not in _UNTYPED:
        return found
    if "int" not in declared and re.search("char|clob|text", declared):
        return ColumnType("text")
    return ColumnType("unknown" if declared in ("", "any") or "blob" in declared else "sqlite other")


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def storable(value: Any) -> Any:
    if isinstance(value, Decimal) or (isinstance(value, int) and value.bit_length() > 63):
        number = native_number(Decimal(value))
        return as_text(value) if number is None else number
    return value.isoformat() if isinstance(value, datetime.date) else value
