"""Oracle, through python-oracledb's thin mode."""

from engine.sql.conversion import ColumnType, column_type
from engine.sql.dialects import ORACLE
from engine.sql.targets import Table
from transport.connectors.sql.session import WRITES_HINT, address_of, import_driver
from transport.connectors.sql.threaded import ThreadedSession

oracledb = import_driver("oracledb", "oracle")
oracledb.defaults.fetch_lobs = False
oracledb.defaults.fetch_decimals = True

# An Oracle DATE has a time of day.
_COLUMNS = """
    select lower(column_name), case
        when data_type = 'DATE' then 'timestamp'
        when data_type like '%TIME ZONE' then 'timestamptz'
        when data_scale is null then data_type
        else data_type || '(38,' || data_scale || ')' end
    from all_tab_columns
    where owner = nvl(:1, sys_context('userenv', 'current_schema')) and table_name = :2
    order by column_id
"""


class OracleSession(ThreadedSession):
    dialect = ORACLE
    version_query = "select max(product || version) from product_component_version"

    def _connect(self) -> None:
        address = address_of(self._connection, "sid", "protocol")
        self._link = oracledb.connect(
            host=address.host,
            port=address.port or 1521,
            user=address.user,
            password=address.password,
            service_name=address.database or None,
            tcp_connect_timeout=self._connection.timeout,
            **address.options,
        )

    def _begin(self) -> None:
        self._link.autocommit = self._mode == "autocommit"
        if self._mode == "read":
            self._execute("set transaction read only", [])

    def _interrupt(self) -> None:
        self._link.cancel()

    async def columns(self, table: Table) -> dict[str, ColumnType]:
        return {name: column_type(declared) for name, declared in await self._call(self._rows, _COLUMNS, *table)}

    @classmethod
    def refused(cls, error: Exception) -> bool:
        return isinstance(error, oracledb.DatabaseError) and not getattr(error.args[0], "is_session_dead", True)

    @classmethod
    def explain(cls, error: Exception) -> str:
        return super().explain(error) + (f". {WRITES_HINT}" if "ORA-01456" in str(error) else "")


session = OracleSession
