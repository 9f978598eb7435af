"""What people do with webhooks."""

from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from batonflow.engine.webhooks.mapping import Mapper
from batonflow.schemas.requests import Page, PageQuery
from batonflow.schemas.webhooks import (
    Mapped,
    MappingReply,
    MappingRequest,
    Sample,
    Webhook,
    WebhookDelivery,
    WebhookUrl,
)
from batonflow.services import messages
from batonflow.services.access import rights
from batonflow.services.context import Context
from batonflow.services.definitions import editing
from batonflow.services.definitions.editing import Expected, View
from batonflow.services.definitions.kinds import WEBHOOKS
from batonflow.services.paging import first_page
from batonflow.services.webhooks.receiving import request_of
from batonflow.storage.catalog.kinds import WEBHOOK, WEBHOOK_KEY
from batonflow.storage.catalog.webhooks import put_new_key
from batonflow.storage.tables import webhook_deliveries


def _url_of(ctx: Context, name: str) -> str:
    app, tenant = ctx.app, ctx.who.tenant
    key = app.vault.unseal(app.catalog.need(WEBHOOK_KEY, tenant, name).key)
    return f"{app.router.peers.public_url() or ''}/webhooks/{quote(tenant)}/{quote(name)}/{key}"


def _view(ctx: Context, name: str, stored: Webhook) -> View:
    """Whoever has the URL can send messages, so only those who could define another webhook see it."""
    shown = replace(stored, url=_url_of(ctx, name)) if rights.everywhere(ctx.who, "author") else stored
    return editing.view_of(WEBHOOKS, shown)._replace(digest=editing.digest_of(stored))


async def read_webhook(ctx: Context, name: str) -> View:
    """A webhook, without its secret. An author also gets its URL."""
    return _view(ctx, name, editing.find(ctx, WEBHOOKS, name))


async def save_webhook(ctx: Context, name: str, body: Webhook, expected: Expected) -> View:
    """Create or replace a webhook, and reply with its URL. With no secret it keeps its own; an empty one drops it."""
    stored, warnings = await editing.save(ctx, WEBHOOKS, name, body, expected)
    return _view(ctx, name, stored)._replace(warnings=warnings)


async def renew_webhook_url(ctx: Context, name: str) -> WebhookUrl:
    """Give the webhook a new URL. The old one stops working at once."""
    async with ctx.app.catalog.change() as change:
        change.need(WEBHOOK, ctx.who.tenant, name)
        put_new_key(change, ctx.app.vault, ctx.who.tenant, name)
    return WebhookUrl(_url_of(ctx, name))


async def list_webhook_deliveries(ctx: Context, name: str, query: PageQuery) -> Page[WebhookDelivery]:
    """The webhook's latest deliveries, newest first, each with what its message did."""
    app, tenant = ctx.app, ctx.who.tenant
    editing.find(ctx, WEBHOOKS, name)
    stored = await webhook_deliveries.latest(app.database, tenant, name)
    sealed = {entry.delivery.id: entry.sealed_sample for entry in stored}
    found = [entry.delivery for entry in stored] + await app.deliveries.all_refusals(tenant, name)
    found = sorted((each for each in found if each.id < (query.cursor or "~")), key=lambda each: each.id, reverse=True)
    page = first_page(found, query.limit, lambda each: each.id)
    views = await messages.views_of(app, tenant, [each.message for each in page.items if each.message])
    made = {view.message: view for view in views}

    def shown(delivery: WebhookDelivery) -> WebhookDelivery:
        sample = delivery.sample
        if not rights.everywhere(ctx.who, "author"):
            sample = None
        elif text := sealed.get(delivery.id):
            sample = msgspec.json.decode(app.vault.unseal(text), type=Sample)
        return replace(delivery, sample=sample, result=made.get(delivery.message or ""))

    return Page([shown(each) for each in page.items], page.next)


async def preview_webhook(ctx: Context, body: MappingRequest) -> MappingReply:
    """The message that a webhook would make of a sample. No signature is checked, and nothing is sent."""
    mapped = Mapper(body.webhook).message_for(body.sample)
    if mapped is None:
        return MappingReply(None)
    checked = messages.publication(ctx.app, ctx.who.tenant, mapped.name, request_of(mapped), "")
    return MappingReply(Mapped(checked.name, checked.key, mapped.id, checked.business_date, checked.variables))
