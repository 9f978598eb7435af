"""Taking a delivery. Its URL and signature stand in for a token."""

import hmac
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from msgspec.structs import replace

from batonflow.engine.timestamps import iso
from batonflow.engine.webhooks.bodies import text_of
from batonflow.engine.webhooks.headers import Headers
from batonflow.engine.webhooks.mapping import mapper_of
from batonflow.engine.webhooks.signatures import check_signature
from batonflow.schemas.correlation import MessageRequest
from batonflow.schemas.errors import NotFound, Refusal
from batonflow.schemas.limits import MAX_KEPT_DELIVERY_BYTES
from batonflow.schemas.sentences import say, shortened
from batonflow.schemas.values import encode_json
from batonflow.schemas.webhooks import Mapped, Outcome, Sample, Webhook, WebhookDelivery
from batonflow.services import messages
from batonflow.services.app import App
from batonflow.services.messaging.router import PATIENCE_SECONDS
from batonflow.storage.catalog.kinds import WEBHOOK, WEBHOOK_KEY
from batonflow.storage.catalog.tenants import is_disabled
from batonflow.storage.tables.webhook_deliveries import Logged

_LONGEST_CAUSE = 500
_CREDENTIALS = ("authorization", "proxy-authorization")


class Arrival(NamedTuple):
    """The body is read only once the URL is known to be right."""

    address: str
    headers: Headers
    query: str
    read_body: Callable[[], Awaitable[bytes]]


async def receive(app: App, tenant: str, name: str, key: str, arrival: Arrival) -> Outcome:
    await app.catalog.ensure_current(PATIENCE_SECONDS)
    webhook, now = _behind_url(app, tenant, name, key), app.clock.now()
    id = f"{time.time_ns():016x}{secrets.token_hex(4)}"
    delivery = WebhookDelivery(id, name, iso(now), arrival.address, "filtered")
    try:
        data, headers = await arrival.read_body(), arrival.headers
        if webhook.secret:
            check_signature(app.vault.unseal(webhook.secret), webhook.signature_header, headers, data, now // 1000)
        sample = Sample(body=text_of(headers.get("content-type", ""), data), headers=dict(headers), query=arrival.query)
        delivery.sample = _to_keep(sample)
        if mapped := mapper_of(webhook).message_for(sample):
            receipt = await messages.publish(app, tenant, mapped.name, request_of(mapped), sender=f"webhook:{name}")
            delivery.outcome, delivery.message = "repeated" if receipt.repeated else "accepted", receipt.message
    except Refusal as refusal:
        cause = shortened(str(refusal), _LONGEST_CAUSE)
        app.deliveries.note_refusal(tenant, replace(delivery, outcome="refused", cause=cause))
        raise
    sealed = app.vault.seal(encode_json(delivery.sample).decode()) if delivery.sample else None
    await app.deliveries.store(Logged(tenant, now, replace(delivery, sample=None), sealed))
    return delivery.outcome


def request_of(mapped: Mapped) -> MessageRequest:
    return MessageRequest(key=mapped.key, variables=mapped.variables, id=mapped.id, business_date=mapped.business_date)


def _behind_url(app: App, tenant: str, name: str, key: str) -> Webhook:
    """One answer for every wrong URL, so that it does not show which webhooks exist."""
    webhook, stored = app.catalog.get(WEBHOOK, tenant, name), app.catalog.get(WEBHOOK_KEY, tenant, name)
    right = stored and hmac.compare_digest(app.vault.unseal(stored.key).encode(), key.encode(errors="replace"))
    if not (webhook and right) or is_disabled(app.catalog, tenant):
        raise NotFound(say("no webhook has this URL. It may have been given a new one"))
    return webhook


def _to_keep(sample: Sample) -> Sample | None:
    """Without what would let its reader send it again."""
    headers = {name: value for name, value in sample.headers.items() if name not in _CREDENTIALS and "sign" not in name}
    kept = replace(sample, headers=headers)
    return kept if len(encode_json(kept)) <= MAX_KEPT_DELIVERY_BYTES else None
