import asyncio
import dataclasses
import logging
import re
import ssl
import time
from collections.abc import Callable, Sequence
from typing import Any, Self

from batonflow.connectors.base import PathCheck
from batonflow.connectors.sql.mysql_calls import CallWatch
from batonflow.connectors.sql.mysql_zone import SessionZone
from batonflow.connectors.sql.session import (
    WRITES_HINT,
    Executed,
    Mode,
    Row,
    Session,
    address_of,
    import_driver,
    tls_wanted,
)
from batonflow.engine.sql.blocks import block_targets
from batonflow.engine.sql.conversion import ColumnType, column_type
from batonflow.engine.sql.dialects import MYSQL
from batonflow.engine.sql.statements import Statement
from batonflow.engine.sql.targets import Table, Target
from batonflow.schemas.connections import Connection

asyncmy = import_driver("asyncmy", "mysql")
_cursors = import_driver("asyncmy.cursors", "mysql")
logging.getLogger("asyncmy").setLevel(logging.ERROR)  # it would copy warnings, with users' values, to the server's log

_FOUND_ROWS = 2  # count the rows that an UPDATE matches, as other databases do
_LOCAL_FILES = 128  # for `load_data`. The driver itself still refuses to send a file
_QUERY, _PACKET_BYTES = 0x03, 256 * 1024
_TIMESTAMP_FIELD, _TIME_FIELD, _BIT_FIELD, _JSON_FIELD = 7, 11, 16, 245
_DECODERS = import_driver("asyncmy.converters", "mysql").conversions.copy()
del _DECODERS[_TIME_FIELD]  # left as text; the driver would make it a timedelta
_COMPUTED = 128  # the flag on a BIT field that holds digits instead of bits
_SPATIAL = re.compile(r"geom|(?:multi)?(?:point|linestring|polygon)")
_PARTIAL_DATE = re.compile(r"\d{4}-(?:00-\d\d|\d\d-00)(?: [\d:.]+)?")
_SET_OPTION, _MULTI_STATEMENTS_OFF, _RESET_CONNECTION = 0x1B, b"\x01\x00", 0x1F
_READ_ONLY, _NO_SUCH_THREAD, _NOT_ROLLED_BACK = 1792, 1094, 1196
_SESSION_ENDED = (1053, 1152, 1158, 1159, 1160, 1161, 1180, 1927, 4031)
# Outside strict mode the server cuts a value to fit and only warns, as GROUP_CONCAT does in any mode.
# The last mode would change where strings end.
_SESSION_SETTINGS = """
    set names utf8mb4, autocommit = {autocommit}, time_zone = {zone}, group_concat_max_len = 1073741824,
    sql_mode = replace(concat(@@sql_mode, ',STRICT_ALL_TABLES'), 'NO_BACKSLASH_ESCAPES', '')
"""
_PARAMETERS = """
    select parameter_name, dtd_identifier from information_schema.parameters
    where specific_schema = coalesce(nullif(%s, ''), database()) and specific_name = %s and routine_type = 'PROCEDURE'
    order by ordinal_position
"""
_WITHOUT_TRANSACTIONS = """
    select lower(table_name), table_schema = database() and update_time >= now() - interval %s second
    from information_schema.tables join information_schema.engines using (engine)
    where transactions = 'NO' and table_type = 'BASE TABLE' and (table_schema = database() or locate(table_schema, %s))
"""
_PROCEDURE = "()"  # after a name, to tell it from a table's


class _BatchCursor(_cursors.Cursor):  # type: ignore[misc,name-defined]
    """A batch is several statements, and the driver calls this after each one that has warnings."""

    async def _show_warnings(self, link: Any) -> None:
        await self.log_warnings()


class MysqlSession(Session):
    """MySQL and MariaDB, through asyncmy."""

    dialect = MYSQL
    version_query = "select concat(if(version() like '%MariaDB%', '', 'MySQL '), version())"
    reusable = True

    def __init__(self, link: Any, connection: Connection) -> None:
        self._link = link
        self._connection = connection
        self._thread = int(link.thread_id())
        self._cursor: Any = None  # while rows are unread
        self._read_out: Any = None  # the same cursor, between one set of rows and the next
        self._switched = False
        self.time_zone = SessionZone(self.rows)
        self._readers: dict[int, Callable[[Any], Any]] = {}  # by position, for cells that the driver leaves unfinished
        self._json_columns: list[int] = []
        self._autocommit = False
        self._writes: list[str] | None = None  # the task's statements so far, unless it is read-only
        self._began_at_s = 0.0
        self._call = CallWatch(self.rows, self.refused)

    @classmethod
    async def open(cls, connection: Connection, check_path: PathCheck) -> Self:
        return await cls._connected(connection)

    @classmethod
    async def _connected(cls, connection: Connection) -> Self:
        address = address_of(connection, "ssl", "timezone")
        secure = tls_wanted(connection, address)
        link = await asyncmy.connect(
            host=address.host,
            port=address.port or 3306,
            user=address.user,
            password=address.password,
            database=address.database or None,
            conv=_DECODERS,
            client_flag=_FOUND_ROWS | _LOCAL_FILES,
            connect_timeout=connection.timeout,
            ssl=ssl.create_default_context(cadata=connection.ca_certificate) if secure else None,
        )
        # The driver always turns these on. Off, the server runs only the statements that were checked.
        await link._execute_command(_SET_OPTION, _MULTI_STATEMENTS_OFF)
        await link.read_packet()
        return cls(link, connection)

    async def begin(self, mode: Mode) -> None:
        self._autocommit = mode == "autocommit"
        self._writes, self._began_at_s = None if mode == "read" else [], time.monotonic()
        zone = await self.time_zone.setting(address_of(self._connection).options.get("timezone") or self.zone)
        await self._link.query(_SESSION_SETTINGS.format(autocommit=int(self._autocommit), zone=zone))
        if mode != "autocommit":
            await self._link.query("start transaction read only" if mode == "read" else "start transaction")

    def targets(self, statement: Statement) -> dict[int, Target]:
        if statement.verb != "call":
            return super().targets(statement)
        return {
            position: target._replace(tables=(Table(schema.strip("`"), name.strip("`") + _PROCEDURE),))
            for position, target in block_targets(statement, MYSQL).items()
            for schema, name in target.tables
        }

    async def columns(self, table: Table) -> dict[str, ColumnType]:
        name = ".".join("`" + part.replace("`", "``") + "`" for part in table if part)
        try:
            if table.name.endswith(_PROCEDURE):
                rows = await self.rows(_PARAMETERS, table.schema, table.name.removesuffix(_PROCEDURE))
            else:
                rows = await self.rows(f"show columns from {name}")
        except Exception as error:
            if self.refused(error):
                return {}
            raise
        return {row[0].lower(): self._type(row[1].decode() if isinstance(row[1], bytes) else row[1]) for row in rows}

    def _type(self, declared: str) -> ColumnType:
        if declared.startswith("bit"):
            return ColumnType("integer")
        found = column_type(declared, otherwise="binary" if _SPATIAL.match(declared) else "unknown")
        if declared.startswith("float"):
            return dataclasses.replace(found, is_single=True)
        if found.kind in ("date", "time", "timestamp"):
            found = dataclasses.replace(found, scale=found.scale or 0, verbatim=_PARTIAL_DATE)
        if declared.startswith("timestamp") and self.time_zone.job:
            return dataclasses.replace(found, kind="timestamptz", zone=self.time_zone.job.key)
        return found

    async def execute(self, statement: Statement, sql: str, arguments: list[Any]) -> Executed:
        self._switched |= statement.verb == "use" or (statement.verb == "set" and "role" in sql.lower())
        if self._writes is not None:
            self._writes.append(sql)
        await self._call.start(statement)
        cursor = self._link.cursor(_cursors.SSCursor)
        await cursor.execute(sql, self.time_zone.for_session(arguments) if statement.parameters else None)
        if cursor.description:
            return Executed(self._open_result(cursor))
        count = cursor.rowcount
        await self._finish(cursor)
        self._call.end()
        if statement.verb == "set":
            await self._follow_settings(sql.lower())
        return Executed(None, count)

    async def _follow_settings(self, sql: str) -> None:
        if "time_zone" in sql:
            self.time_zone.job = None
        if "names" in sql or "char" in sql:  # whatever a script was once saved in, it and its values are sent as UTF-8
            query = "select @@character_set_client, @@character_set_connection, @@character_set_results"
            if set((await self.rows(query))[0]) != {"utf8mb4"}:
                await self._link.query("set names utf8mb4")

    async def execute_many(self, statement: Statement, sql: str, batch: list[list[Any]]) -> int:
        if self._writes is not None:
            self._writes.append(sql)
        batch = [self.time_zone.for_session(arguments) for arguments in batch]
        # The driver joins inserts into one, and then binds nothing after the VALUES.
        if statement.verb in ("insert", "replace") and not re.search(r"(?is)\bduplicate\b.*%", sql):
            async with self._link.cursor(_BatchCursor) as cursor:
                cursor.log_warnings = self._log_warnings
                return int(await cursor.executemany(sql, batch))
        await self._call.start(statement)
        count = 0
        for arguments in batch:
            cursor = self._link.cursor()
            count += await cursor.execute(sql, arguments)
            await self._finish(cursor)
        self._call.end()
        return count

    async def load_data(self, sql: str, data: bytes) -> tuple[int, list[str]]:
        """Answer a LOAD DATA LOCAL from memory. Returns the number of rows written, and the warnings."""
        link = self._link
        try:
            await link._execute_command(_QUERY, sql)
            await link.read_packet()  # the request for the file
            for start in range(0, len(data), _PACKET_BYTES):
                link.write_packet(data[start : start + _PACKET_BYTES])
            link.write_packet(b"")
            done = await link._read_ok_packet()
        except asyncio.CancelledError:
            self.close()  # it is in the middle of an exchange, so `abort` has to end it from outside
            raise
        warnings = await link.show_warnings() if done.warning_count else ()
        return done.affected_rows, [message for _, _, message in warnings]

    def _open_result(self, cursor: Any) -> list[str]:
        self._hold(cursor)
        self._readers, self._json_columns = {}, []
        for position, field in enumerate(cursor._result.fields):
            if field.type_code == _BIT_FIELD:
                self._readers[position] = int if field.flags & _COMPUTED else int.from_bytes
            elif field.type_code == _TIMESTAMP_FIELD and self.time_zone.is_shifted:
                self._readers[position] = self.time_zone.for_job
            elif field.type_code == _JSON_FIELD:
                self._json_columns.append(position)
        return [column[0] for column in cursor.description]

    def json_columns(self) -> list[int]:
        return self._json_columns

    async def fetch(self, count: int) -> Sequence[Row]:
        cursor, self._cursor = self._cursor, None
        self._link._transport.resume_reading()
        rows: list[Any] = await cursor.fetchmany(count)
        if len(rows) < count:
            self._read_out = cursor
        else:
            self._hold(cursor)
        if self._readers:
            rows = [list(row) for row in rows]
            for position, read in self._readers.items():
                for row in rows:
                    row[position] = None if row[position] is None else read(row[position])
        return rows

    async def next_result(self) -> list[str] | None:
        cursor, self._read_out = self._read_out, None
        while await cursor.nextset():
            if cursor.description:
                return self._open_result(cursor)
        await self._finish(cursor)
        self._call.end()
        return None

    async def _finish(self, cursor: Any) -> None:
        await cursor.close()
        if cursor._result.warning_count:
            await self._log_warnings()

    async def _log_warnings(self) -> None:
        for level, code, message in await self._link.show_warnings() or ():
            self.notice(f"{level} {code}: {message}")

    def _hold(self, cursor: Any) -> None:
        """Between fetches the driver would buffer all that the server can send, up to a gigabyte."""
        self._cursor = cursor
        self._link._transport.pause_reading()

    async def commit(self) -> None:
        await self._link.commit()

    async def abort(self) -> None:
        read_out, self._read_out = self._read_out, None
        if self._link.connected and self._cursor is None and not (read_out and read_out._result.has_next):
            self.kept_work = await self._call.failed_after_commit(autocommit=self._autocommit)
            await self._link.query("rollback")
            if self._link._result.warning_count:  # a table such as MyISAM's has no transactions
                self.kept_work |= any(code == _NOT_ROLLED_BACK for _, code, _ in await self._link.show_warnings())
            return
        # A cancelled call breaks the link while the statement runs on, so a second session has to end it.
        self.close()
        other = await self._connected(self._connection)
        try:
            try:
                await other.rows(f"kill connection {self._thread}")
            except asyncmy.errors.MySQLError as error:
                if error.args[0] != _NO_SUCH_THREAD:
                    raise
            while await other.rows(f"select 1 from information_schema.processlist where id = {self._thread}"):
                await asyncio.sleep(0.02)
            if self._writes:
                self.kept_work = await self._may_have_kept_rows(other, " ".join(set(self._writes)))
        finally:
            other.close()

    async def _may_have_kept_rows(self, other: Self, sql: str) -> bool:
        """An ended session gives no warning, so look for a table such as MyISAM's that it named or that has changed."""
        words = set(re.findall(r"[\w$]+", sql.lower())) | set(re.findall(r"`([^`]+)`", sql.lower()))
        schemas = " ".join(set(re.findall(r"([\w$-]+)`?\.", sql)))
        tables = await other.rows(_WITHOUT_TRANSACTIONS, int(time.monotonic() - self._began_at_s) + 1, schemas)
        return any(changed or name in words for name, changed in tables)

    async def reset(self) -> None:
        if self._switched:
            raise ConnectionResetError("a reset would not undo USE or SET ROLE")
        await self._link._execute_command(_RESET_CONNECTION, b"")
        await self._link._read_ok_packet()

    def close(self) -> None:
        self._link.close()

    async def rows(self, sql: str, *arguments: Any) -> list[Row]:
        async with self._link.cursor() as cursor:
            await cursor.execute(sql, arguments or None)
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
