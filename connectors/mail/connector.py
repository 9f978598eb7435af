import asyncio
from typing import Any

from batonflow.connectors.base import Connector, ConnectorSettings, Task
from batonflow.connectors.endpoints import Endpoint
from batonflow.connectors.mail.delivery import Delivery
from batonflow.connectors.mail.message import compose
from batonflow.connectors.mail.pool import Pool, log_in
from batonflow.connectors.oauth import Tokens
from batonflow.schemas.connections import MAIL_SCHEMES, Connection
from batonflow.schemas.nodes.mail import MailInputs


class MailConnector(Connector):
    """The mail node."""

    def __init__(self, settings: ConnectorSettings) -> None:
        super().__init__(settings)
        self._pool = Pool(settings.ask_engine)

    async def run(self, task: Task[MailInputs]) -> dict[str, Any]:
        if task.inputs.sends_nothing():
            await task.log("There is no recipient, so nothing was sent\n")
            return {"accepted": [], "refused": [], "reasons": {}, "message_id": None}
        endpoint = Endpoint.of(task.assignment.connection, MAIL_SCHEMES, task.inputs.connection_name())
        self.settings.check_connection(endpoint.connection, task.tenant)
        async with self._pool.turns.at(endpoint.connection):
            # Always in a thread: a short template can loop over a long list, so its cost is not known beforehand.
            mail = await asyncio.to_thread(compose, task, endpoint)
            delivery = Delivery(task, endpoint, self._pool, mail)
            await delivery.run()
        accepted, refused = delivery.accepted, delivery.refused
        return {"accepted": accepted, "refused": list(refused), "reasons": refused, "message_id": mail.message_id}

    async def test(self, connection: Connection) -> str:
        endpoint = Endpoint.of(connection, MAIL_SCHEMES)
        tokens = Tokens(self._pool.web, self.settings.ask_engine)  # new, so that the secret is really tried
        client = await log_in(endpoint, tokens)
        security = "with TLS" if client.get_transport_info("sslcontext") else "without TLS"
        client.hang_up()
        return f"Connected {security}, " + (
            f"and logged in as {endpoint.user}" if endpoint.password or connection.token_url else "with no login"
        )

    async def close(self) -> None:
        self._pool.close()
        await self._pool.web.close()
