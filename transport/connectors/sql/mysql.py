"""MySQL and MariaDB, through asyncmy."""

import asyncio
import re
import ssl
from collections.abc import Sequence
from typing import Any, Self

from engine.sql.conversion import ColumnType, column_type
from engine.sql.dialects import MYSQL
from engine.sql.statements import Statement
from engine.sql.targets import Table
from schemas.connections import Connection
from transport.connectors.sql.session import WRITES_HINT, Executed, Mode, Row, Session, address_of, import_driver

asyncmy = import_driver("asyncmy", "mysql")
_cursors = import_driver("asyncmy.cursors", "mysql")

_FOUND_ROWS = 2  # count the rows that an UPDATE matches, as other databases do
_TIME_FIELD = 11  # left as text; the driver would make it a timedelta
_DECODERS = {
    key: read for key, read in import_driver("asyncmy.converters", "mysql").conversions.items() if key != _TIME_FIELD
}
_SET_OPTION, _MULTI_STATEMENTS_OFF, _RESET_CONNECTION = 0x1B, b"\x01\x00", 0x1F
_READ_ONLY, _NO_SUCH_THREAD = 1792, 1094
_SESSION_ENDED = (1053, 1152, 1158, 1159, 1160, 1161, 1180, 1927, 4031)
# Outside strict mode the server cuts a value to fit and only warns. The last mode would change where strings end.
_SESSION_SETTINGS = """
    set names utf8mb4, autocommit = {autocommit},
    sql_mode = replace(concat(@@sql_mode, ',STRICT_ALL_TABLES'), 'NO_BACKSLASH_ESCAPES', '')
"""


class MysqlSession(Session):
    dialect = MYSQL
    version_query = "select concat(if(version() like '%MariaDB%', '', 'MySQL '), version())"
    reusable = True

    def __init__(self, link: Any, connection: Connection) -> None:
        self._link = link
        self._connection = connection
        self._thread = int(link.thread_id())
        self._cursor: Any = None  # while rows are unread
        self._switched = False

    @classmethod
    async def open(cls, connection: Connection) -> Self:
        address = address_of(connection, "ssl")
        secure = connection.ca_certificate or address.options.get("ssl", "false") != "false"
        link = await asyncmy.connect(
            host=address.host,
            port=address.port or 3306,
            user=address.user,
            password=address.password,
            database=address.database or None,
            conv=_DECODERS,
            client_flag=_FOUND_ROWS,
            connect_timeout=connection.timeout,
            ssl=ssl.create_default_context(cadata=connection.ca_certificate) if secure else None,
        )
        # The driver always turns these on. Off, the server runs only the statements that were checked.
        await link._execute_command(_SET_OPTION, _MULTI_STATEMENTS_OFF)
        await link.read_packet()
        return cls(link, connection)

    async def begin(self, mode: Mode) -> None:
        await self._link.query(_SESSION_SETTINGS.format(autocommit=int(mode == "autocommit")))
        if mode != "autocommit":
            await self._link.query("start transaction read only" if mode == "read" else "start transaction")

    async def columns(self, table: Table) -> dict[str, ColumnType]:
        name = ".".join("`" + part.replace("`", "``") + "`" for part in table if part)
        try:
            rows = await self._rows(f"show columns from {name}")
        except Exception as error:
            if self.refused(error):
                return {}
            raise
        return {row[0].lower(): column_type(row[1].decode() if isinstance(row[1], bytes) else row[1]) for row in rows}

    async def execute(self, statement: Statement, sql: str, arguments: list[Any]) -> Executed:
        self._switched |= statement.verb == "use" or (statement.verb == "set" and "role" in sql.lower())
        cursor = self._link.cursor(_cursors.SSCursor)
        await cursor.execute(sql, arguments if statement.parameters else None)
        if cursor.description:
            self._hold(cursor)
            return Executed([column[0] for column in cursor.description])
        count = cursor.rowcount
        await cursor.close()
        return Executed(None, count)

    async def execute_many(self, statement: Statement, sql: str, batch: list[list[Any]]) -> int:
        async with self._link.cursor() as cursor:
            # The driver joins inserts into one, and then binds nothing after the VALUES.
            if not re.search(r"\bduplicate\b.*%", sql, re.IGNORECASE | re.DOTALL):
                return int(await cursor.executemany(sql, batch))
            count = 0
            for arguments in batch:
                await cursor.execute(sql, arguments)
                count += cursor.rowcount
            return count

    async def fetch(self, count: int) -> Sequence[Row]:
        cursor, self._cursor = self._cursor, None
        self._link._transport.resume_reading()
        rows: Sequence[Row] = await cursor.fetchmany(count)
        if len(rows) < count:
            await cursor.close()  # reads a procedure's later results, and raises its later errors
        else:
            self._hold(cursor)
        return rows

    def _hold(self, cursor: Any) -> None:
        """Between fetches the driver would buffer all that the server can send, up to a gigabyte."""
        self._cursor = cursor
        self._link._transport.pause_reading()

    async def commit(self) -> None:
        await self._link.commit()

    async def abort(self) -> None:
        if self._link.connected and self._cursor is None:
            await self._link.rollback()
            return
        # A cancelled call breaks the link while the statement runs on, so a second session has to end it.
        self.close()
        other = await self.open(self._connection)
        try:
            try:
                await other._rows(f"kill connection {self._thread}")
            except asyncmy.errors.MySQLError as error:
                if error.args[0] != _NO_SUCH_THREAD:
                    raise
            while await other._rows(f"select 1 from information_schema.processlist where id = {self._thread}"):
                await asyncio.sleep(0.02)
        finally:
            other.close()

    async def reset(self) -> None:
        if self._switched:
            raise ConnectionResetError("a reset would not undo USE or SET ROLE")
        await self._link._execute_command(_RESET_CONNECTION, b"")
        await self._link._read_ok_packet()

    def close(self) -> None:
        self._link.close()

    async def _rows(self, sql: str) -> list[Row]:
        async with self._link.cursor() as cursor:
            await cursor.execute(sql)
            return list(await cursor.fetchall())

    @classmethod
    def refused(cls, error: Exception) -> bool:
        code = _code(error)
        return code >= 1000 and not 2000 <= code < 3000 and code not in _SESSION_ENDED

    @classmethod
    def explain(cls, error: Exception) -> str:
        if not _code(error):
            return super().explain(error)
        return f"{error.args[-1]} (error {_code(error)})" + (f". {WRITES_HINT}" if _code(error) == _READ_ONLY else "")


def _code(error: Exception) -> int:
    known = isinstance(error, asyncmy.errors.MySQLError) and error.args and isinstance(error.args[0], int)
    return int(error.args[0]) if known else 0


session = MysqlSession
