"""Messages for one server, whatever partitions it has, and what servers tell each other of themselves."""

from typing import Any, ClassVar

import msgspec

from batonflow.schemas.cluster import Load
from batonflow.schemas.messages.base import Message
from batonflow.schemas.tasks import Queue
from batonflow.schemas.webhooks import WebhookDelivery


class StopWork(Message, tag="stop_work"):
    claim: str


class Drain(Message, tag="drain"):
    """The server is to finish its tasks and exit. The reply is how many it has."""

    reply_type: ClassVar[Any] = int


class RefreshCatalog(Message, tag="refresh_catalog"):
    revision: int


class ListRefusals(Message, tag="list_refusals"):
    """Asks one api server for the deliveries to a webhook that it has refused."""

    reply_type: ClassVar[Any] = list[WebhookDelivery]

    tenant: str
    webhook: str


class Presence(msgspec.Struct):
    server: str
    roles: list[str]
    host: str
    started_at: int
    partitions: list[int] = []
    partition_count: int = 0
    claim_timeout: float = 0
    public_url: str | None = None
    pools: list[str] = []
    offers: list[str] = []
    slots: int = 0
    busy: int = 0
    hello: bool = False  # asks every server to say who it is
    leaving: bool = False
    draining: bool = False
    # By earlier executor of its work folder: the claims of all the scripts that it started and did not see out.
    took_over: dict[str, list[str]] = {}

    def serves(self, queue: Queue) -> bool:
        return queue.pool in self.pools and queue.needs in ("", *self.offers) and queue.host in ("", self.host)


class MeasureLoad(Message, tag="measure_load"):
    """Asks one engine server about its work."""

    reply_type: ClassVar[Any] = Load
