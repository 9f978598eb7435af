"""The load node. A source yields batches of text, checked column by column, which a target writes in bulk."""

import asyncio
import importlib
from typing import Any

from batonflow.connectors.base import Connector, ConnectorSettings, Task, TaskFailed
from batonflow.connectors.sql.pool import Pools
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.load import LoadInputs


async def import_off_the_loop(module: str) -> Any:
    """Arrow takes long enough to import that other runs would notice."""
    return await asyncio.to_thread(importlib.import_module, f"{__name__}.{module}")


class LoadConnector(Connector):
    """The load node."""

    def __init__(self, settings: ConnectorSettings) -> None:
        super().__init__(settings)
        # Apart, or two loads in opposite directions could each hold the session that the other needs.
        self._targets, self._sources = Pools(), Pools()

    async def run(self, task: Task[LoadInputs]) -> Any:
        inputs, assignment = task.inputs, task.assignment
        try:
            loading = await import_off_the_loop("loading")
        except asyncio.CancelledError:
            task.rolled_back = True
            raise
        target = self._targets.for_task(task, inputs.connection, assignment.connection)
        source = self._sources.for_task(task, inputs.source, assignment.source) if inputs.source else None
        try:
            load = loading.Load(task, target, source)
        except BadInput as error:
            raise TaskFailed(str(error), "load_failed") from None
        return await load.run()

    async def close(self) -> None:
        await self._targets.close()
        await self._sources.close()
