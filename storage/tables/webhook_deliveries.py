"""The latest deliveries that each webhook has taken."""

from collections.abc import Sequence

import msgspec

from batonflow.schemas.limits import DELIVERIES_KEPT
from batonflow.schemas.values import encode_json
from batonflow.schemas.webhooks import WebhookDelivery
from batonflow.storage.databases.database import Batch, Database, Session, Table, readable

WEBHOOK_DELIVERY = Table(
    "webhook_delivery", {"tenant": "text", "webhook": "text", "id": "text", "received_at": "bigint", "body": "bytea"}, 3
)

_LATEST = "SELECT body FROM webhook_delivery WHERE tenant = $1 AND webhook = $2 ORDER BY id DESC LIMIT $3"
_DELETE_OLDER = """
    DELETE FROM webhook_delivery WHERE tenant = $1 AND webhook = $2 AND id <= (
        SELECT id FROM webhook_delivery WHERE tenant = $1 AND webhook = $2 ORDER BY id DESC LIMIT 1 OFFSET $3
    )
"""


class Logged(msgspec.Struct):
    tenant: str
    received_at: int
    delivery: WebhookDelivery
    sealed_sample: str | None  # a body may hold secrets


_decode = msgspec.json.Decoder(Logged).decode


async def add(database: Database, entries: Sequence[Logged]) -> None:
    batch = Batch()
    for entry in entries:
        batch.put(
            WEBHOOK_DELIVERY,
            (entry.tenant, entry.delivery.webhook, entry.delivery.id, entry.received_at, encode_json(entry)),
        )
    async with database.transaction() as transaction:
        await transaction.write(batch)
        for tenant, webhook in sorted({(entry.tenant, entry.delivery.webhook) for entry in entries}):
            await transaction.fetch(_DELETE_OLDER, tenant, webhook, DELIVERIES_KEPT)


async def latest(session: Session, tenant: str, webhook: str) -> list[Logged]:
    rows = await session.fetch(_LATEST, tenant, webhook, DELIVERIES_KEPT)
    return readable(rows, lambda row: _decode(row[0]), "a webhook's delivery")
