from schemas.nodes.noop import NoopInputs
from transport.connectors.base import Connector, Task


class NoopConnector(Connector):
    async def run(self, task: Task[NoopInputs]) -> None:
        return None


connector = NoopConnector
