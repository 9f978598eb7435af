"""SQL Server, through pymssql. It has no read-only transaction, so a read is simply never committed."""

from engine.sql.conversion import ColumnType, column_type
from engine.sql.dialects import MSSQL
from engine.sql.targets import Table
from transport.connectors.sql.session import address_of, import_driver
from transport.connectors.sql.threaded import ThreadedSession

pymssql = import_driver("pymssql", "mssql")

_COLUMNS = """
    select lower(name), concat(type_name(system_type_id), '(', precision, ',', scale, ')') from sys.columns
    where object_id = object_id(concat(quotename(nullif(%s, '')) + '.', quotename(%s)))
    order by column_id
"""
_FIRST_CLIENT_ERROR, _FIRST_USER_ERROR = 20_000, 50_000


class MssqlSession(ThreadedSession):
    dialect = MSSQL
    version_query = "select concat('SQL Server ', cast(serverproperty('ProductVersion') as varchar(40)))"

    def _connect(self) -> None:
        address = address_of(self._connection, "encryption", "charset")
        self._link = pymssql.connect(
            server=address.host,
            port=str(address.port or 1433),
            user=address.user,
            password=address.password,
            database=address.database,
            login_timeout=self._connection.timeout,
            **address.options,
        )

    def _begin(self) -> None:
        self._link.autocommit(self._mode == "autocommit")
        self._execute("set xact_abort on", [])

    def _interrupt(self) -> None:
        self._link._conn.cancel()

    async def columns(self, table: Table) -> dict[str, ColumnType]:
        return {name: column_type(declared) for name, declared in await self._call(self._rows, _COLUMNS, *table)}

    @classmethod
    def refused(cls, error: Exception) -> bool:
        code = error.args[0] if isinstance(error, pymssql.DatabaseError) and error.args else None
        return isinstance(code, int) and code > 0 and not _FIRST_CLIENT_ERROR <= code < _FIRST_USER_ERROR


session = MssqlSession
