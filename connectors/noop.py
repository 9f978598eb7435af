from batonflow.connectors.base import Connector, Task
from batonflow.schemas.nodes.noop import NoopInputs


class NoopConnector(Connector):
    """Succeeds at once."""

    async def run(self, task: Task[NoopInputs]) -> None:
        return None
