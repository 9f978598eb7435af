"""Each webhook's latest deliveries. Refused ones stay in the memory of the server that refused them."""

import asyncio
import logging
from collections import defaultdict, deque

from batonflow.schemas.limits import REFUSALS_KEPT
from batonflow.schemas.messages.servers import ListRefusals
from batonflow.schemas.webhooks import WebhookDelivery
from batonflow.services.messaging.router import Router
from batonflow.storage.databases.database import Database, StoreDown
from batonflow.storage.tables import webhook_deliveries
from batonflow.storage.tables.webhook_deliveries import Logged

log = logging.getLogger(__name__)


class DeliveryLog:
    def __init__(self, database: Database, router: Router) -> None:
        self._database = database
        self._router = router
        self._refused: defaultdict[tuple[str, str], deque[WebhookDelivery]] = defaultdict(
            lambda: deque(maxlen=REFUSALS_KEPT)
        )
        self._unwritten: list[Logged] = []
        self._turn = asyncio.Lock()

    def note_refusal(self, tenant: str, delivery: WebhookDelivery) -> None:
        self._refused[tenant, delivery.webhook].append(delivery)

    async def store(self, entry: Logged) -> None:
        """Those that arrive during one write share the next. The message is safe by now, so a failure is not raised."""
        group = self._unwritten
        group.append(entry)
        async with self._turn:
            if group is self._unwritten:
                self._unwritten = []
                try:
                    await webhook_deliveries.add(self._database, group)
                except StoreDown as error:
                    log.warning("%d deliveries are missing from their webhooks' lists: %s", len(group), error)

    async def own_refusals(self, message: ListRefusals) -> list[WebhookDelivery]:
        return list(self._refused.get((message.tenant, message.webhook), ()))

    async def all_refusals(self, tenant: str, webhook: str) -> list[WebhookDelivery]:
        """Of every server that answers."""
        question, router = ListRefusals(tenant, webhook), self._router
        servers = [each.server for each in router.peers.everyone() if "api" in each.roles]
        answers = await asyncio.gather(*(router.ask(question, 0, each) for each in servers), return_exceptions=True)
        return [delivery for answer in answers if isinstance(answer, list) for delivery in answer]
