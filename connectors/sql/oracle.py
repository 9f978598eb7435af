import datetime
import re
import ssl
from collections.abc import Sequence
from typing import Any

from batonflow.connectors.sql.oracle_values import ZONED_FORMAT, Bound, check_date_literals, oracle_type, to_argument
from batonflow.connectors.sql.session import WRITES_HINT, Executed, Row, address_of, import_driver
from batonflow.connectors.sql.threaded import ThreadedSession
from batonflow.engine.sql.blocks import block_targets
from batonflow.engine.sql.conversion import ColumnType
from batonflow.engine.sql.dialects import ORACLE
from batonflow.engine.sql.masking import mask
from batonflow.engine.sql.statements import Statement
from batonflow.engine.sql.targets import Table, Target
from batonflow.schemas.errors import BadInput

oracledb = import_driver("oracledb", "oracle")
oracledb.defaults.fetch_lobs = False
oracledb.defaults.fetch_decimals = True

# For a value whose type is not known, and which is therefore sent as text. Oracle lets the time of day be left out.
_FORMATS = """
    alter session set nls_calendar = 'GREGORIAN' nls_numeric_characters = '.,'
        nls_date_format = 'YYYY-MM-DD HH24:MI:SS' nls_timestamp_format = 'YYYY-MM-DD HH24:MI:SS.FF'
        nls_timestamp_tz_format = 'YYYY-MM-DD HH24:MI:SS.FF TZH:TZM' time_zone = '{zone}'
"""
# What a name stands for: the schema's own object or synonym comes before a public synonym.
_OBJECT = """
    select o.owner, o.object_type, s.table_owner, s.table_name, s.db_link from all_objects o
    left join all_synonyms s on s.owner = o.owner and s.synonym_name = o.object_name
    where o.object_name = :1
        and o.owner in (nvl(:2, sys_context('userenv', 'current_schema')), nvl(:3, 'PUBLIC'))
        and o.object_type in ('TABLE', 'VIEW', 'SYNONYM', 'PROCEDURE', 'FUNCTION', 'PACKAGE')
    order by decode(o.owner, 'PUBLIC', 1, 0)
"""
_COLUMNS = """
    select lower(column_name), data_type, data_scale, null from all_tab_columns
    where owner = :1 and table_name = :2 order by column_id
"""
_ARGUMENTS = """
    select lower(argument_name), data_type, null, overload from all_arguments
    where owner = :1 and object_name = :2 and decode(package_name, :3, 1) = 1
        and data_level = 0 and argument_name is not null
    order by overload, position
"""
_CALLS = ("call", "exec", "execute", "begin", "declare")
_MOST_SYNONYMS = 10  # in a chain
_MOST_BINDS = 65_535
_OUTCOME_UNKNOWN = (2050, 2053, 2054, 25405, 25408)  # a distributed transaction in doubt, or a failover
_TEXT_IS_NO_DATE = re.compile(r"ORA-018(?:30|43|58|61)\b")
_EXEC = re.compile(r"\s*exec(?:ute)?\b", re.IGNORECASE)
_MAY_HOLD_A_DATE = re.compile(r"'\d\d?-\w+-\d\d'")


class OracleSession(ThreadedSession):
    """Oracle, through python-oracledb's thin mode."""

    dialect = ORACLE
    version_query = "select max(product || version) from product_component_version"

    _results: Sequence[Any] = ()  # those that a procedure returned and that are still unread
    _has_savepoint = False
    _caller: Any = None  # the cursor that returned them, which must stay open meanwhile

    def _connect(self) -> None:
        address = address_of(self._connection, "sid", "protocol")
        options: dict[str, Any] = dict(address.options)
        if authority := self._connection.ca_certificate:
            options |= {"protocol": "tcps", "ssl_context": ssl.create_default_context(cadata=authority)}
        self._link = oracledb.connect(
            host=address.host,
            port=address.port or 1521,
            user=address.user,
            password=address.password,
            service_name=address.database or None,
            tcp_connect_timeout=self._connection.timeout,
            **options,
        )

    def _begin(self) -> None:
        self._link.autocommit = self._mode == "autocommit"
        self._link.cursor().execute(_FORMATS.format(zone=self.zone))
        if self._mode == "read":
            self._link.cursor().execute("set transaction read only")

    def _interrupt(self) -> None:
        self._link.cancel()

    def targets(self, statement: Statement) -> dict[int, Target]:
        return block_targets(statement, ORACLE)

    async def columns(self, table: Table) -> dict[str, ColumnType]:
        return await self._call(self._columns, [*filter(None, table.schema.split(".")), table.name])

    def _columns(self, parts: list[str]) -> dict[str, ColumnType]:
        """Of [schema.]table, [schema.]procedure or [schema.]package.procedure."""
        *owners, name = parts
        package = self._resolve(owners) if owners else None
        if package and package[2] == "PACKAGE":
            rows = self._rows(_ARGUMENTS, package[0], name, package[1])
        elif len(owners) > 1 or not (found := self._resolve(parts)):
            return {}
        elif found[2] in ("TABLE", "VIEW"):
            rows = self._rows(_COLUMNS, *found[:2])
        else:
            rows = self._rows(_ARGUMENTS, *found[:2], None)
        forms: dict[Any, dict[str, ColumnType]] = {}
        for column, declared, scale, overload in rows:
            places = None if scale is None else int(scale)
            forms.setdefault(overload, {})[column] = oracle_type(declared or "", places, self.zone)
        return _agreed(list(forms.values()))

    def _resolve(self, parts: list[str]) -> tuple[str, str, str] | None:
        """The owner, name and type of what [schema.]name stands for."""
        schema, name = [None, *parts][-2:]
        for _ in range(_MOST_SYNONYMS):
            if not (rows := self._rows(_OBJECT, name, schema, schema)):
                break
            owner, kind, schema, target, link = rows[0]
            if kind != "SYNONYM":
                return owner, str(name), kind
            if link:
                break
            name = target
        return None

    def _rows(self, sql: str, *arguments: Any) -> list[Row]:
        return list(self._link.cursor().execute(sql, arguments).fetchall())

    def convert(self, value: Any, column: ColumnType) -> Any:
        return to_argument(value, column)

    def _prepare(self, sql: str, batch: list[list[Bound]]) -> str:
        """Open a cursor that knows the parameters' types, and return the text to run on it."""
        if len(batch[0]) > _MOST_BINDS:
            raise BadInput(f"Oracle takes at most {_MOST_BINDS:,} values in a statement. Put the list in a table")
        if _MAY_HOLD_A_DATE.search(sql):
            check_date_literals(sql, mask(sql, ORACLE))
        if any(argument.call for argument in batch[0]):
            for marker in reversed(list(re.finditer(r"(?<![\w:]):(\d+)", mask(sql, ORACLE)))):
                call = batch[0][int(marker[1]) - 1].call or "{}"
                sql = sql[: marker.start()] + call.format(marker[0]) + sql[marker.end() :]
        self._cursor = self._link.cursor()
        # One row's time with a fraction makes its whole column a TIMESTAMP, which sorts after DATE.
        types = [max(argument.type for argument in column) for column in zip(*batch, strict=True)]
        if any(types):
            self._cursor.setinputsizes(*(getattr(oracledb, f"DB_TYPE_{name}") if name else None for name in types))
        return sql

    async def execute(self, statement: Statement, sql: str, arguments: list[Any]) -> Executed:
        await self._watch_for_commits(statement)
        return await super().execute(statement, _without_exec(statement, sql), arguments)

    async def execute_many(self, statement: Statement, sql: str, batch: list[list[Any]]) -> int:
        await self._watch_for_commits(statement)
        return await super().execute_many(statement, _without_exec(statement, sql), batch)

    async def _watch_for_commits(self, statement: Statement) -> None:
        """A procedure may commit and then fail. A savepoint that survives rules that out."""
        if statement.verb not in _CALLS or self._has_savepoint:
            return
        if self._mode == "autocommit":
            self.kept_work = True
        else:
            await self._call(lambda: self._link.cursor().execute("savepoint batonflow"))
            self._has_savepoint = True

    def _rollback(self) -> None:
        if self._has_savepoint:
            try:
                self._link.cursor().execute("rollback to savepoint batonflow")
            except oracledb.Error:
                self.kept_work = True
        super()._rollback()

    def _execute(self, sql: str, arguments: list[Any]) -> Executed:
        self._run(sql, arguments)
        if self._cursor.description:
            self._results = ()
            if zoned := _zoned(self._cursor):
                self._run_with_offsets(sql, arguments, zoned)
            return Executed([column.name for column in self._cursor.description])
        if warning := self._cursor.warning:
            if warning.full_code == "DPY-7000":  # Oracle keeps the broken routine, and calls that success
                raise BadInput("it was created, but does not compile. The view USER_ERRORS has the causes")
            self.notice(warning.message)
        written = max(self._cursor.rowcount, 0)
        self._caller, self._results = self._cursor, self._returned_results()
        return Executed(self._next_result(), written)

    def _run(self, sql: str, arguments: list[Bound]) -> None:
        sql = self._prepare(sql, [arguments])
        self._cursor.prefetchrows = 0  # no row is computed until the columns' types have been seen
        self._cursor.execute(sql, [argument.value for argument in arguments])

    def _run_with_offsets(self, sql: str, arguments: list[Bound], zoned: list[int]) -> None:
        """The driver drops a time's offset, so the query is run inside one that has the server write it out."""
        names = [f'"{column.name}"' for column in self._cursor.description]
        items = [f"to_char({name}, '{ZONED_FORMAT}') {name}" if n in zoned else name for n, name in enumerate(names)]
        self._cursor.close()
        self._run(f"select {', '.join(items)} from ({sql}\n)", arguments)
        self._cursor.rowfactory = lambda *row: [
            datetime.datetime.fromisoformat(cell) if cell and n in zoned else cell for n, cell in enumerate(row)
        ]

    def _returned_results(self) -> Sequence[Any]:
        try:
            return list(self._cursor.getimplicitresults())
        except oracledb.InterfaceError:  # the thin driver's way to say that there are none
            return ()

    def _next_result(self) -> list[str] | None:
        if not self._results:
            return None
        self._cursor, *self._results = self._results
        if zoned := _zoned(self._cursor):
            name = self._cursor.description[zoned[0]].name
            raise BadInput(f"the driver would drop the time zone of the procedure's column {name}. Select it as text")
        return [column.name for column in self._cursor.description]

    async def next_result(self) -> list[str] | None:
        return await self._call(self._next_result) if self._results else None

    def _execute_many(self, sql: str, batch: list[list[Any]]) -> int:
        sql = self._prepare(sql, batch)
        self._cursor.executemany(sql, [[argument.value for argument in arguments] for arguments in batch])
        return max(int(self._cursor.rowcount), 0)

    def rows_written(self) -> int:
        """By the last batch, even if one of its rows failed."""
        return int(self._cursor.rowcount)

    @classmethod
    def refused(cls, error: Exception) -> bool:
        if not isinstance(error, oracledb.DatabaseError):
            return False
        return not getattr(error.args[0], "is_session_dead", True) and error.args[0].code not in _OUTCOME_UNKNOWN

    @classmethod
    def explain(cls, error: Exception) -> str:
        text = super().explain(error).partition("\nHelp: ")[0]
        if _TEXT_IS_NO_DATE.search(text):
            return f"{text}. Text is read as a date in the form 2025-09-30 15:00:00; for another, use to_date()"
        return text + (f". {WRITES_HINT}" if "ORA-01456" in text else "")


def _without_exec(statement: Statement, sql: str) -> str:
    """EXEC is SQL*Plus's short form of a block."""
    if statement.verb in ("exec", "execute") and (word := _EXEC.match(mask(sql, ORACLE))):
        return f"begin {sql[word.end() :].strip()}\n; end;"
    return sql


def _zoned(cursor: Any) -> list[int]:
    zoned = oracledb.DB_TYPE_TIMESTAMP_TZ, oracledb.DB_TYPE_TIMESTAMP_LTZ
    return [position for position, column in enumerate(cursor.description) if column.type in zoned]


def _agreed(overloads: list[dict[str, ColumnType]]) -> dict[str, ColumnType]:
    """The longest form's parameters, with no type where another form has a different one in that place or name."""
    agreed = max(overloads, key=len, default={}).copy()
    for form in overloads:
        for (name, found), placed in zip(list(agreed.items()), form.values(), strict=False):
            if placed != found:
                agreed[name] = ColumnType()
        agreed |= {name: ColumnType() for name, found in form.items() if agreed.get(name, found) != found}
    return agreed
