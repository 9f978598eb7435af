from typing import Any

from batonflow.connectors.base import Connector, ConnectorSettings, Task, TaskFailed
from batonflow.connectors.sql.execution import Execution
from batonflow.connectors.sql.pool import Pool, cause_of
from batonflow.engine.sql.statements import split_statements
from batonflow.schemas.connections import Connection
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.script import listed_names
from batonflow.schemas.nodes.sql import SqlInputs


class SqlConnector(Connector):
    """The SQL node."""

    def __init__(self, settings: ConnectorSettings) -> None:
        super().__init__(settings)
        # By content, so an edited connection takes effect at once and tenants share nothing by name.
        self._pools: dict[Connection, Pool] = {}

    async def run(self, task: Task[SqlInputs]) -> Any:
        connection = task.assignment.connection
        if connection is None:
            raise TaskFailed(f'there is no connection named "{task.inputs.connection}"', "connection_failed")
        self.settings.check_connection(connection, task.tenant)
        if task.inputs.file:
            await task.will_write(task.folder() / task.inputs.file)
        try:
            if connection not in self._pools:
                self._pools[connection] = Pool(connection)
            execution = Execution(task, self._pools[connection])
        except BadInput as error:
            raise TaskFailed(f'connection "{task.inputs.connection}": {error}', "sql_failed") from None
        result = await execution.run()
        if task.inputs.into:
            task.outputs = (task.outputs or {}) | dict.fromkeys(listed_names(task.inputs.into), result)
        return result

    async def test(self, connection: Connection) -> str:
        try:
            pool = Pool(connection)  # one of its own, so that the login is really tried
            session = await pool.begin("read")
            try:
                [statement] = split_statements(session.version_query, session.dialect)
                await session.prepare(session.version_query)
                await session.execute(statement, session.version_query, [])
                [[version]] = await session.fetch(2)
            finally:
                pool.release(session, healthy=False)
        except Exception as error:
            raise TaskFailed(cause_of(error, connection), "connection_failed") from None
        return f"connected to {version}"

    async def close(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].close()
