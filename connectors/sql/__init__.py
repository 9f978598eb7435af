import functools
from typing import Any

from batonflow.connectors.base import Connector, ConnectorSettings, Task, TaskFailed
from batonflow.connectors.sql.execution import Execution
from batonflow.connectors.sql.pool import Pool, Pools, cause_of
from batonflow.engine.sql.statements import split_statements
from batonflow.schemas.connections import Connection
from batonflow.schemas.errors import BadInput
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.nodes.script import listed_names
from batonflow.schemas.nodes.sql import SqlInputs


class SqlConnector(Connector):
    """The SQL node."""

    def __init__(self, settings: ConnectorSettings) -> None:
        super().__init__(settings)
        self._pools = Pools()

    async def run(self, task: Task[SqlInputs]) -> Any:
        pool = self._pools.for_task(task, task.inputs.connection, task.assignment.connection)
        if task.inputs.file:
            await task.will_write(task.folder() / task.inputs.file)
        try:
            execution = Execution(task, pool)
        except BadInput as error:
            raise TaskFailed(f'connection "{task.inputs.connection}": {error}', "sql_failed") from None
        result = await execution.run()
        if task.inputs.into:
            task.outputs = (task.outputs or {}) | dict.fromkeys(listed_names(task.inputs.into), result)
        return result

    async def test(self, connection: Connection, tenant: str = DEFAULT_TENANT) -> str:
        try:
            check_path = functools.partial(self.settings.check_path, tenant=tenant)
            pool = Pool(connection, check_path)  # one of its own, so that the login is really tried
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
        await self._pools.close()
