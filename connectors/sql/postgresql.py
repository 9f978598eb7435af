import asyncio
import dataclasses
import functools
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any, Self

import asyncpg

from batonflow.connectors.base import PathCheck
from batonflow.connectors.postgres_url import is_pooled, postgres_url
from batonflow.connectors.sql.postgresql_types import TextType, TypedConnection
from batonflow.connectors.sql.session import (
    UNBOUND_HINT,
    WRITES_HINT,
    Executed,
    Mode,
    Row,
    Session,
    address_of,
    tls_wanted,
)
from batonflow.engine.sql.binding import render
from batonflow.engine.sql.conversion import ColumnType, column_type
from batonflow.engine.sql.dialects import POSTGRESQL
from batonflow.engine.sql.statements import Statement
from batonflow.engine.sql.targets import Table
from batonflow.schemas.connections import Connection
from batonflow.schemas.errors import BadInput

_COLUMNS = """
    select lower(attname), format_type(atttypid, atttypmod) from pg_attribute
    where attrelid = to_regclass(concat(quote_ident(nullif($1, '')) || '.', quote_ident($2)))
      and attnum > 0 and not attisdropped
    order by attnum
"""
_TRANSACTION_NUMBER = """
    select split_part(virtualtransaction, '/', 2)::bigint from pg_locks where pid = pg_backend_pid() limit 1
"""
_MONEY_FORMAT = "select scale(0::money::numeric), coalesce(substring(0::money::text from '0(.)0'), '.')"
_TRANSACTIONS_OF_FAILED_CALL = 3  # the call's own, the rollback's and the second count's
_NO_TRANSACTION = "25P01"
# Behind a pooler, the session goes to someone else when the transaction ends, so it is cleaned before that.
_CLEAN_AND_COMMIT = "set constraints all immediate; close all; reset role; reset all; discard temp; commit"
_UNLOCK = "select pg_advisory_unlock_all()"
_SSL_OPTION = re.compile(r"(?<=[?&])ssl=[^&]*&?")
_CAST_HINT = "Give the parameter a type, as in :amount::numeric"
_HINTS = {"25006": WRITES_HINT, "42P18": _CAST_HINT, "42725": _CAST_HINT}
_HINTS |= dict.fromkeys(("25001", "2D000"), "Set the node's `autocommit` input to true to run without a transaction")


class PostgresSession(Session):
    """PostgreSQL, through asyncpg."""

    dialect = POSTGRESQL
    version_query = "select 'PostgreSQL ' || current_setting('server_version')"
    reusable = True
    infers_types = True

    def __init__(self, link: Any, *, has_own_zone: bool, pooled: bool) -> None:
        self._link = link
        self._pooled = pooled
        self._has_own_zone = has_own_zone
        link.add_log_listener(self._log)
        self._prepared: Any = None
        self._cursor: Any = None
        self._unread: list[Row] = []
        self._commit_when_read = False
        self._copying: asyncio.Task[Any] | None = None
        self._before_call: int | None = None  # the transaction's number, while a procedure that may commit runs

    @classmethod
    async def open(cls, connection: Connection, check_path: PathCheck) -> Self:
        address = address_of(connection)
        secure: ssl.SSLContext | bool | None = address.flag("ssl")  # None leaves it to sslmode
        if secure is not None and "sslmode" in address.options:
            raise BadInput("the URL has both ssl and sslmode. Remove one of them")
        if tls_wanted(connection, address):
            secure = ssl.create_default_context(cadata=connection.ca_certificate)
        if secure is False and address.options.get("channel_binding") == "require":
            raise BadInput("the URL requires channel_binding, which needs TLS, but turns ssl off")
        url = postgres_url(_SSL_OPTION.sub("", connection.url))  # asyncpg would send it as a setting
        link = await url.connect(
            connection.timeout,
            "primary" if len(url.hosts) > 1 else "any",
            check_path=check_path,
            # Never None, or asyncpg would offer the executor's own PGPASSWORD or ~/.pgpass to this server.
            password=address.password or address.options.get("password", ""),
            ssl=secure,
            connection_class=TypedConnection,
            server_settings={"application_name": address.options.get("application_name", "batonflow")},
        )
        await link.set_codecs()
        has_own_zone = any(name.lower() == "timezone" for name in address.options)
        return cls(link, has_own_zone=has_own_zone, pooled=await is_pooled(link))

    async def begin(self, mode: Mode) -> None:
        commands = {"read": ["begin read only"], "write": ["begin"], "autocommit": []}[mode]
        settings = self._link.get_settings()
        if not self._has_own_zone and self.zone != settings.TimeZone:
            commands.append("set time zone '{}'".format(self.zone.replace("'", "''")))
        if not settings.DateStyle.startswith("ISO"):
            commands.append("set datestyle = iso")
        await self._link.execute(";".join(commands) or "select")

    def _log(self, link: Any, message: Any) -> None:
        if message.sqlstate == _NO_TRANSACTION:  # the answer to `abort`, under autocommit
            return
        details = [f"{name.upper()}: {text}" for name in ("detail", "hint") if (text := getattr(message, name))]
        self.notice("\n".join([f"{message.severity}: {message.message}", *details]))

    async def columns(self, table: Table) -> dict[str, ColumnType]:
        return {name: column_type(declared) for name, declared in await self._link.fetch(_COLUMNS, *table)}

    async def prepare(self, sql: str) -> list[ColumnType]:
        self._link.forget_composites()
        self._prepared = await self._link.prepare(sql, name="")  # a named one would outlive PgBouncer's transaction
        zone = self._link.get_settings().TimeZone
        types = list(map(self._link.type_of, self._prepared.get_parameters()))
        if any(inferred.kind == "money" for inferred in types):
            [(scale, point)] = await self._link.fetch(_MONEY_FORMAT)
            types = [dataclasses.replace(t, scale=scale, point=point) if t.kind == "money" else t for t in types]
            self._prepared = await self._link.prepare(sql, name="")
        return [_in_zone(inferred, zone) for inferred in types]

    @property
    def link(self) -> Any:
        return self._link

    async def text_type(self, oid: int, declared: str) -> TextType:
        """How a column's values are converted, and written as text."""
        found: TextType = (await self._link.describe(oid, declared))[1]
        column = dataclasses.replace(found.column, zone=self._link.get_settings().TimeZone)
        if column.kind == "money":
            [(scale, point)] = await self._link.fetch(_MONEY_FORMAT)
            column = dataclasses.replace(column, scale=scale, point=point)
        return found._replace(column=column)

    def result_types(self) -> list[tuple[str, str]]:
        """The name and type of each column of the prepared statement."""
        return [(column.name, column.type.name) for column in self._prepared.get_attributes()]

    async def with_literals(self, statement: Statement, arguments: list[Any]) -> str:
        """The prepared statement with its values written in by the server, as COPY takes no parameters."""
        literals = []
        for parameter, argument in zip(self._prepared.get_parameters(), arguments, strict=True):
            name = await self._link.fetchval("select format_type($1, -1)", parameter.oid)
            quoted = await self._link.fetchval(f"select quote_nullable($1::{name})", argument)
            literals.append(f"({quoted}::{name})")
        marked = render(statement, (), dataclasses.replace(POSTGRESQL, marker="\0{}\0"))
        return re.sub("\0(\\d+)\0", lambda marker: literals[int(marker[1]) - 1], marked)

    async def execute(self, statement: Statement, sql: str, arguments: list[Any]) -> Executed:
        if statement.copy_data is not None:
            data = statement.copy_data.encode(self._link.get_settings().get_text_codec().name)
            return Executed(None, _count(await self._link._copy_in(sql, memoryview(data), None)))
        attributes = self._prepared.get_attributes()
        # A record does not say what types its fields have.
        if records := [column.name for column in attributes if column.type.name in ("record", "_record")]:
            raise BadInput(f"column {records[0]} is a record. Select its fields, or wrap it in to_jsonb()")
        columns = [attribute.name for attribute in attributes]
        self._commit_when_read = bool(columns) and statement.is_query and not self._link.is_in_transaction()
        if self._commit_when_read:  # a cursor needs a transaction
            await self.begin("write")
            await self.prepare(sql)
        await self._note_call(statement, sql)
        if columns and self._link.is_in_transaction():
            self._cursor = await self._prepared.cursor(*arguments)
            return Executed(columns)
        self._cursor, self._unread = None, await self._prepared.fetch(*arguments)
        self._before_call = None
        return Executed(columns or None, _count(self._prepared.get_statusmsg()))

    async def copy_in(self, sql: str, chunks: AsyncIterator[bytes]) -> int:
        """Gives the server's count of rows.

        A task of its own talks to asyncpg, which would leave the COPY open if it were cancelled between chunks.
        """
        queue, taken = asyncio.Queue[bytes](), asyncio.Event()

        async def queued() -> AsyncIterator[bytes]:
            while chunk := await queue.get():
                taken.set()
                yield chunk

        def ended(copying: asyncio.Task[Any]) -> None:
            taken.set()
            if not copying.cancelled():
                copying.exception()  # after a stop, no one else asks for it

        self._copying = copying = asyncio.create_task(self._link._copy_in(sql, queued(), None))
        copying.add_done_callback(ended)
        try:
            async for chunk in chunks:
                if copying.done():
                    break
                taken.clear()
                queue.put_nowait(chunk)
                await taken.wait()
        finally:
            queue.put_nowait(b"")
        return _count(await asyncio.shield(copying))

    async def copy_out(self, sql: str, take: Callable[[bytes], Awaitable[None]]) -> None:
        """Likewise. Cancelled just as a chunk arrives, asyncpg would leave the query running on the server."""
        taking: asyncio.Future[None] | None = None
        is_wanted = True

        async def give(chunk: bytes) -> None:
            nonlocal taking
            if is_wanted:
                await asyncio.wait([taking := asyncio.ensure_future(take(chunk))])
            if is_wanted and taking:
                taking.result()

        self._copying = copying = asyncio.create_task(self._link._copy_out(sql, give, None))
        copying.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            await asyncio.shield(copying)
        finally:
            is_wanted = False
            if taking:
                taking.cancel()

    async def _note_call(self, statement: Statement, sql: str) -> None:
        """A procedure may commit and then fail, and only the count of the session's transactions shows if it did."""
        if statement.verb in ("call", "do") and not self._link.is_in_transaction():
            self._before_call = await self._link.fetchval(_TRANSACTION_NUMBER)
            self._prepared = await self._link.prepare(sql, name="")

    async def execute_many(self, statement: Statement, sql: str, batch: list[list[Any]]) -> int:
        if statement.verb in ("merge", "with"):  # only one at a time do these say how many rows they wrote
            written = 0
            for arguments in batch:
                await self._prepared.fetch(*arguments)
                written += _count(self._prepared.get_statusmsg())
            return written
        if statement.verb not in ("insert", "update", "delete"):
            await self._prepared.executemany(batch)
            return len(batch)
        if not self._prepared.get_attributes():
            await self.prepare(f"{sql}\nreturning 1")  # executemany reports no counts
        return len(await self._prepared.fetchmany(batch))

    async def fetch(self, count: int) -> Sequence[Row]:
        if self._cursor is None:
            taken, self._unread = self._unread[:count], self._unread[count:]
            return taken
        rows: list[Row] = await self._cursor.fetch(count)
        if len(rows) < count:
            await self._cursor._close_portal(None)  # while it is open, a later statement cannot drop its table
            if self._commit_when_read:
                await self._link.execute("commit")
        return rows

    def json_columns(self) -> list[int]:
        attributes = self._prepared.get_attributes()
        return [position for position, column in enumerate(attributes) if column.type.name in ("json", "jsonb")]

    async def commit(self) -> None:
        if self._link.is_in_transaction():
            await self._link.execute(f"{_CLEAN_AND_COMMIT}; {_UNLOCK}" if self._pooled else "commit")

    async def abort(self) -> None:
        while self._copying and not (await asyncio.wait([self._copying], timeout=0.1))[0]:
            self._link._cancel_current_command(sent := asyncio.get_running_loop().create_future())
            await sent
        # asyncpg has asked the server to cancel, and sends nothing more until the statement has ended.
        await self._link.execute(f"rollback; {_UNLOCK}" if self._pooled else "rollback")
        before, self._before_call = self._before_call, None
        if before is not None:
            transactions = await self._link.fetchval(_TRANSACTION_NUMBER) - before
            self.kept_work = self._pooled or transactions != _TRANSACTIONS_OF_FAILED_CALL

    async def reset(self) -> None:
        self._prepared, self._cursor, self._unread = None, None, []
        await self._link.execute("discard all")

    def close(self) -> None:
        if self._copying:
            self._copying.cancel()
        self._link.terminate()

    @classmethod
    def refused(cls, error: Exception) -> bool:
        # Class 08 is a broken link, and 57P a server that ended the session.
        return isinstance(error, asyncpg.PostgresError) and not error.sqlstate.startswith(("08", "57P"))

    @classmethod
    def explain(cls, error: Exception) -> str:
        hint = _HINTS.get(getattr(error, "sqlstate", ""))
        if getattr(error, "sqlstate", "") in ("42601", "42P02") and re.search(r"\$\d", str(error)):
            hint = UNBOUND_HINT
        place = re.match(r"COPY .*?, (line \d+)", getattr(error, "context", None) or "")
        return (
            super().explain(error) + (f", in {place[1]} of the data" if place else "") + (f". {hint}" if hint else "")
        )


@functools.lru_cache(256)
def _in_zone(column: ColumnType, zone: str) -> ColumnType:
    return dataclasses.replace(column, zone=zone)


def _count(status: str | None) -> int:
    count = (status or "").rpartition(" ")[2]
    return int(count) if count.isdecimal() else 0
