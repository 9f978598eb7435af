import re
import time
from typing import Any

from batonflow.connectors.sql.mssql_values import Cast, mssql_type, to_argument
from batonflow.connectors.sql.session import Executed, Row, address_of, import_driver
from batonflow.connectors.sql.threaded import ThreadedSession
from batonflow.engine.sql.blocks import block_targets
from batonflow.engine.sql.conversion import ColumnType
from batonflow.engine.sql.dialects import MSSQL
from batonflow.engine.sql.statements import Statement
from batonflow.engine.sql.targets import Table, Target
from batonflow.schemas.errors import BadInput

pymssql = import_driver("pymssql", "mssql")

# A table's columns or a procedure's parameters, or for a synonym one row that has no name. An INSERT with no list of
# columns passes over identity and computed ones, so they come last.
_COLUMNS = """
    select lower(name), concat(
        type_name(system_type_id), '(',
        case when system_type_id in (231, 239) then max_length / 2 else max_length end, ',', scale, ') ',
        case when system_type_id in (35, 167, 175) then cast(collationproperty(collation_name, 'CodePage') as int) end,
        base)
    from (
        select object_id, name, system_type_id, max_length, scale, collation_name collate database_default,
            is_identity | is_computed, column_id, N'' from {catalog}sys.columns
        union all
        select object_id, stuff(name, 1, 1, ''), system_type_id, max_length, scale,
            cast(databasepropertyex(coalesce(nullif(%(catalog)s, ''), db_name()), 'Collation') as sysname),
            0, parameter_id, N'' from {catalog}sys.parameters where parameter_id > 0
        union all
        select object_id, N'', null, null, null, null, 0, 0, base_object_name collate database_default
        from {catalog}sys.synonyms
    ) as c (object_id, name, system_type_id, max_length, scale, collation_name, generated_value, position, base)
    where object_id = object_id(%(name)s)
    order by generated_value, position
"""
# The server only counts a COMMIT while a script's own BEGIN TRAN is open, and would roll everything back at logout.
_CHECK_TRANSACTIONS = """
    if @@trancount > {expected} raiserror('The SQL began a transaction and did not end it', 16, 1)
    if @@trancount < {expected} raiserror('The SQL ended the node''s own transaction', 16, {ended})
"""
# A table made in the node's transaction outlives a rollback only if a procedure has committed that transaction.
_CREATE_WITNESS = "create table #batonflow_witness (a int)"
_CHECK_WITNESS = "if object_id('tempdb..#batonflow_witness') is not null raiserror('Work was kept', 16, 1)"
_ENDED = 2
_WAITING_AFTER_SECONDS = 0.25
_ROWS_AT_ONCE = 1000
_FIRST_CLIENT_ERROR, _FIRST_USER_ERROR = 20_000, 50_000
_MILDEST_ERROR, _FATAL = 11, 20  # severities
_CHANGES_OF_CONTEXT = (5701, 5703)  # of database and language
_LAST_STATEMENTS_STATE = re.compile(r"@@(?:rowcount|error)\b|\browcount_big\b", re.IGNORECASE)
_MERGE = re.compile(r"\bmerge\b", re.IGNORECASE)


class MssqlSession(ThreadedSession):
    """SQL Server, through pymssql. It has no read-only transaction, so a read is simply never committed."""

    dialect = MSSQL
    version_query = "select concat('SQL Server ', cast(serverproperty('ProductVersion') as varchar(40)))"

    _day_first = False
    _stopping = False
    _quiet_since_s = 0.0

    def _connect(self) -> None:
        address = address_of(self._connection, "encryption", "charset")
        if self._connection.ca_certificate:
            raise BadInput(
                "the SQL Server driver takes no `ca_certificate`. For verified TLS, end the URL with "
                "?encryption=require and set `ca file` in the executor's freetds.conf"
            )
        self._link = pymssql.connect(
            server=address.host,
            port=str(address.port or 1433),
            user=address.user,
            password=address.password,
            database=address.database,
            login_timeout=self._connection.timeout,
            **address.options,
        )
        self._link._conn.set_msghandler(self._on_message)

    def _on_message(
        self, state: int, severity: int, server: bytes, routine: bytes, line: int, text: bytes, msgno: int
    ) -> None:
        if severity < _MILDEST_ERROR and msgno not in _CHANGES_OF_CONTEXT:
            self.notice(text.decode(errors="replace"))

    def _begin(self) -> None:
        self._link.autocommit(self._mode == "autocommit")
        witness = _CREATE_WITNESS if self._mode == "write" else ""
        [[reads_month_first]] = self._rows(f"select isdate('2000-01-13') set xact_abort on {witness}")
        self._day_first = not reads_month_first

    def _interrupt(self) -> None:
        """The driver can be cancelled safely only while it waits. One that is reading rows stops by itself."""
        if not self._stopping:
            self._stopping, self._quiet_since_s = True, time.monotonic()
        elif time.monotonic() - self._quiet_since_s > _WAITING_AFTER_SECONDS:
            self._link._conn.cancel()
            self._quiet_since_s = time.monotonic()

    def targets(self, statement: Statement) -> dict[int, Target]:
        # Reading the catalogue in between would change what @@ROWCOUNT says.
        if any(isinstance(part, str) and _LAST_STATEMENTS_STATE.search(part) for part in statement.parts):
            return {}
        return block_targets(statement, MSSQL)

    async def columns(self, table: Table) -> dict[str, ColumnType]:
        return await self._call(self._columns, [*table.schema.split("."), table.name])

    def _columns(self, parts: list[str]) -> dict[str, ColumnType]:
        if len(parts) > 3:  # on a linked server
            return {}
        catalog, schema, name = ["tempdb", "", parts[-1]] if parts[-1].startswith("#") else ["", "", *parts][-3:]
        whole = ".".join(_quoted(part) for part in (catalog, schema, name)).lstrip(".")
        query = _COLUMNS.format(catalog=catalog and f"{_quoted(catalog)}.")
        rows = dict(self._read_all(query, {"catalog": catalog, "name": whole}))
        if base := rows.get(""):
            return self._columns([part.strip("[]") for part in base.partition(" ")[2].split(".")])
        return {name: mssql_type(declared, self.zone) for name, declared in rows.items()}

    def convert(self, value: Any, column: ColumnType) -> Any:
        return to_argument(value, column, day_first=self._day_first)

    async def execute(self, statement: Statement, sql: str, arguments: list[Any]) -> Executed:
        # With no transaction, each step of a procedure or batch is committed although a later one fails.
        is_one_step = not statement.may_commit or statement.verb in ("create", "alter", "drop", "truncate")
        self.kept_work |= self._mode == "autocommit" and not is_one_step
        return await super().execute(statement, sql, arguments)

    def _rollback(self) -> None:
        super()._rollback()
        if self._mode == "write":
            try:
                self._rows(_CHECK_WITNESS)
            except pymssql.DatabaseError:
                self.kept_work = True

    def _execute(self, sql: str, arguments: list[Any]) -> Executed:
        if _MERGE.search(sql) and not sql.endswith(";"):
            sql += "\n;" if "--" in sql.rpartition("\n")[2] else ";"
        values = {}
        for number, argument in enumerate(arguments, 1):
            if isinstance(argument, Cast):
                marker = MSSQL.marker.format(number)
                sql = sql.replace(marker, f"cast({marker} as {argument.type})")
            values[str(number)] = argument.text if isinstance(argument, Cast) else argument
        self._cursor = self._link.cursor()
        self._cursor.execute(sql, values or pymssql.NoParams)
        return Executed(self._names(), max(self._cursor.rowcount, 0))

    def _execute_many(self, sql: str, batch: list[list[Any]]) -> int:
        """The driver's own loop would cancel a row's procedure at its first select, and go on after a stop."""
        written = 0
        for arguments in batch:
            if self._stopping:
                break
            columns, count = self._execute(sql, arguments)
            if columns:
                count = self._skip_rows()
                self._finish()
            written += count
        return written

    def _read_all(self, sql: str, values: Any) -> list[Any]:
        self._cursor = self._link.cursor()
        self._cursor.execute(sql, values)
        rows = list(self._cursor.fetchall()) if self._cursor.description else []
        self._finish()
        return rows

    def _rows(self, sql: str, *arguments: Any) -> list[Row]:
        return self._read_all(sql, arguments or pymssql.NoParams)

    def _finish(self) -> None:
        while not self._stopping and self._cursor.nextset():
            self._skip_rows()

    def _skip_rows(self) -> int:
        """Left to skip them, the driver would hold the GIL while it waits for the server."""
        skipped = 0
        while not self._stopping:
            skipped += (count := len(self._cursor.fetchmany(_ROWS_AT_ONCE)))
            if count < _ROWS_AT_ONCE:
                break
        return skipped

    def _names(self) -> list[str] | None:
        return [column[0] or f"column{n}" for n, column in enumerate(self._cursor.description or (), 1)] or None

    async def next_result(self) -> list[str] | None:
        return self._names() if await self._call(self._cursor.nextset) else None

    async def commit(self) -> None:
        try:
            await self._call(self._rows, _CHECK_TRANSACTIONS.format(expected=int(self._mode == "write"), ended=_ENDED))
        except pymssql.DatabaseError as error:
            self.kept_work |= self._mode == "autocommit" or getattr(error, "state", None) == _ENDED
            raise
        await super().commit()

    @classmethod
    def refused(cls, error: Exception) -> bool:
        code = error.args[0] if isinstance(error, pymssql.DatabaseError) and error.args else None
        is_servers = isinstance(code, int) and code > 0 and not _FIRST_CLIENT_ERROR <= code < _FIRST_USER_ERROR
        return is_servers and getattr(error, "severity", 0) < _FATAL

    @classmethod
    def explain(cls, error: Exception) -> str:
        messages = [
            f"{message.text} (error {message.number}{message.procedure and f' in {message.procedure}'})"
            for message in getattr(error, "messages", ())
        ]
        if messages:
            return "; ".join(messages)
        if isinstance(error.__cause__, pymssql._mssql.MSSQLDatabaseException):
            return " ".join(error.__cause__.text.split())
        return super().explain(error)


def _quoted(name: str) -> str:
    return name and f"[{name.replace(']', ']]')}]"
