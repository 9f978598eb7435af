"""The routes for webhooks: the open one that takes deliveries, and those that manage them."""

from batonflow.engine.webhooks.headers import Headers
from batonflow.schemas.limits import MAX_DELIVERY_BYTES
from batonflow.schemas.webhooks import DeliveryReply, Webhook
from batonflow.services.webhooks import receiving, use_cases
from batonflow.transport.http.bodies import BODIES
from batonflow.transport.http.routing import PRECONDITIONS, Call, route

_ONE = "/api/v1/webhooks/{name}"

route("GET", _ONE, "viewer", Webhook, tag="webhooks")(use_cases.read_webhook)
route("PUT", _ONE, "author", Webhook, headers=PRECONDITIONS, tag="webhooks")(use_cases.save_webhook)
route("POST", f"{_ONE}/url", "author", tag="webhooks")(use_cases.renew_webhook_url)
route("GET", f"{_ONE}/deliveries", "viewer", tag="webhooks")(use_cases.list_webhook_deliveries)
route("POST", "/api/v1/preview/webhook", "viewer", tag="webhooks")(use_cases.preview_webhook)


@route("POST", "/webhooks/{tenant}/{name}/{key}", None, reads_request=True)
async def deliver_to_webhook(call: Call, tenant: str, name: str, key: str) -> DeliveryReply:
    """Turn any JSON, form or text into a message. The reply comes after its commit."""
    request = call.request
    # A browser would send the console's session along.
    pairs = [(header, value) for header, value in request.headers.items() if header.lower() != "cookie"]
    arrival = receiving.Arrival(
        request.remote or "",
        Headers((header, value.encode(errors="replace").decode()) for header, value in pairs),
        request.rel_url.raw_query_string.encode(errors="replace").decode(),
        lambda: request.app[BODIES].read(request, tenant, MAX_DELIVERY_BYTES),
    )
    return DeliveryReply(await receiving.receive(call.app, tenant, name, key, arrival))
