"""PostgreSQL, through asyncpg."""

import dataclasses
import ssl
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Self

import asyncpg

from engine.sql.conversion import ColumnType, column_type
from engine.sql.dialects import POSTGRESQL
from engine.sql.statements import Statement
from engine.sql.targets import Table
from schemas.connections import Connection
from schemas.errors import BadInput
from transport.connectors.sql.session import WRITES_HINT, Executed, Mode, Row, Session, address_of

# asyncpg would turn a month into 30 days, and the others into objects that no variable can hold.
_TYPES_AS_TEXT = "interval time timetz inet cidr bit varbit point line lseg box path polygon circle tid char"
_COLUMNS = """
    select lower(attname), format_type(atttypid, atttypmod) from pg_attribute
    where attrelid = to_regclass(concat(quote_ident(nullif($1, '')) || '.', quote_ident($2)))
      and attnum > 0 and not attisdropped
    order by attnum
"""
_CAST_HINT = "Give the parameter a type, as in :amount::numeric"
_HINTS = {"25006": WRITES_HINT, "42P18": _CAST_HINT, "42725": _CAST_HINT}
_HINTS |= dict.fromkeys(("25001", "2D000"), "Set the node's `autocommit` input to true to run without a transaction")


class PostgresSession(Session):
    dialect = POSTGRESQL
    version_query = "select 'PostgreSQL ' || current_setting('server_version')"
    reusable = True
    infers_types = True

    def __init__(self, link: Any) -> None:
        self._link = link
        self._prepared: Any = None
        self._cursor: Any = None
        self._unread: list[Row] = []
        self._commit_when_read = False

    @classmethod
    async def open(cls, connection: Connection) -> Self:
        address = address_of(connection)
        link = await asyncpg.connect(
            connection.url,
            # Never None, or asyncpg would offer the executor's own PGPASSWORD or ~/.pgpass to this server.
            password=address.password or address.options.get("password", ""),
            ssl=ssl.create_default_context(cadata=connection.ca_certificate) if connection.ca_certificate else None,
            timeout=connection.timeout,
            statement_cache_size=0,
            server_settings={"application_name": address.options.get("application_name", "batonflow")},
        )
        for name in _TYPES_AS_TEXT.split():
            await link.set_type_codec(name, schema="pg_catalog", encoder=str, decoder=str)
        # In binary, 10000 comes back as 1E+4 and a real 0.1 as 0.10000000149.
        for name in ("numeric", "float4"):
            await link.set_type_codec(name, schema="pg_catalog", encoder=str, decoder=Decimal)
        return cls(link)

    async def begin(self, mode: Mode) -> None:
        await self._link.execute({"read": "begin read only", "write": "begin", "autocommit": "select"}[mode])

    async def columns(self, table: Table) -> dict[str, ColumnType]:
        return {name: column_type(declared) for name, declared in await self._link.fetch(_COLUMNS, *table)}

    async def prepare(self, sql: str) -> list[ColumnType]:
        self._prepared = await self._link.prepare(sql, name="")  # a named one would outlive PgBouncer's transaction
        zone = self._link.get_settings().TimeZone
        types = [column_type(parameter.name, otherwise="text") for parameter in self._prepared.get_parameters()]
        return [dataclasses.replace(inferred, zone=zone) for inferred in types]

    async def execute(self, statement: Statement, sql: str, arguments: list[Any]) -> Executed:
        attributes = self._prepared.get_attributes()
        # A record always comes in binary, which the text codecs would misread.
        if records := [column.name for column in attributes if column.type.name in ("record", "record[]")]:
            raise BadInput(f"column {records[0]} is a record. Select its fields, or wrap it in to_jsonb()")
        columns = [attribute.name for attribute in attributes]
        self._commit_when_read = bool(columns) and statement.is_query and not self._link.is_in_transaction()
        if self._commit_when_read:  # a cursor needs a transaction
            await self.begin("write")
            await self.prepare(sql)
        if columns and self._link.is_in_transaction():
            self._cursor = await self._prepared.cursor(*arguments)
            return Executed(columns)
        self._cursor, self._unread = None, await self._prepared.fetch(*arguments)
        count = (self._prepared.get_statusmsg() or "").rpartition(" ")[2]
        return Executed(columns or None, int(count) if count.isdecimal() else 0)

    async def execute_many(self, statement: Statement, sql: str, batch: list[list[Any]]) -> int:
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
                await self.commit()
        return rows

    def json_columns(self) -> list[int]:
        attributes = self._prepared.get_attributes()
        return [position for position, column in enumerate(attributes) if column.type.name in ("json", "jsonb")]

    async def commit(self) -> None:
        if self._link.is_in_transaction():
            await self._link.execute("commit")

    async def abort(self) -> None:
        # asyncpg has asked the server to cancel, and sends nothing more until the statement has ended.
        await self._link.execute("rollback")

    async def reset(self) -> None:
        self._prepared, self._cursor, self._unread = None, None, []
        await self._link.execute("discard all")

    def close(self) -> None:
        self._link.terminate()

    @classmethod
    def refused(cls, error: Exception) -> bool:
        # Class 08 is a broken link, and 57P a server that ended the session.
        return isinstance(error, asyncpg.PostgresError) and not error.sqlstate.startswith(("08", "57P"))

    @classmethod
    def explain(cls, error: Exception) -> str:
        hint = _HINTS.get(getattr(error, "sqlstate", ""))
        return super().explain(error) + (f". {hint}" if hint else "")


session = PostgresSession
