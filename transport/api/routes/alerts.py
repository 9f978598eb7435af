"""Alerts and their channels."""

import msgspec

from engine.machine.view import iso
from schemas.alerts import SECRET_CHANNEL_FIELDS, Alert, AlertsQuery, Channel, ChannelItem
from schemas.errors import BadInput, Conflict
from schemas.names import check_name
from schemas.requests import Done, Page
from transport.api.routing import Call, route
from transport.catalog.channels import CHANNEL, check_channel, without_secrets
from transport.catalog.kinds import JOB
from transport.store import alerts as store


@route("GET", "/api/v1/alerts", "viewer")
async def list_alerts(call: Call, query: AlertsQuery) -> Page[Alert]:
    """Alerts, newest first."""
    database, tenant = call.services.database, call.who.tenant
    items = await store.list_alerts(database, tenant, query.job or "", query.kind or "", query.cursor, query.limit + 1)
    return Page(items[: query.limit], items[query.limit - 1].id if len(items) > query.limit else None)


@route("GET", "/api/v1/channels", "viewer")
async def list_channels(call: Call) -> Page[ChannelItem]:
    """Alert channels, each with what it has yet to take."""
    catalog, tenant = call.services.catalog, call.who.tenant
    backlog = await store.backlog(call.services.database, tenant)
    channels = {name: catalog.need(CHANNEL, tenant, name) for name in catalog.names(CHANNEL, tenant)}
    return Page(
        [ChannelItem(name, each.type, each.default, *backlog.get(name, (0, None))) for name, each in channels.items()]
    )


@route("GET", "/api/v1/channels/{name}", "viewer")
async def read_channel(call: Call, name: str) -> Channel:
    """A channel, without its address or secret."""
    return without_secrets(call.services.catalog.need(CHANNEL, call.who.tenant, name))


@route("PUT", "/api/v1/channels/{name}", "author")
async def save_channel(call: Call, name: str, body: Channel) -> Channel:
    """Create or replace a channel. With no `url` it keeps the address and secret that it has."""
    tenant, vault = call.who.tenant, call.services.vault
    async with call.services.catalog.change() as change:
        check_channel(body, change, tenant)
        stored = change.get(CHANNEL, tenant, check_name(name, "channel"))
        kept = stored if stored and stored.type == body.type and body.url is None else body
        sealed = {
            field: vault.seal(given) if (given := getattr(body, field)) else getattr(kept, field)
            for field in SECRET_CHANNEL_FIELDS
        }
        if body.type != "mail" and not sealed["url"]:
            raise BadInput(f"url: a {body.type} channel needs its address")
        change.put(CHANNEL, tenant, name, msgspec.structs.replace(body, **sealed))
    return without_secrets(body)


@route("DELETE", "/api/v1/channels/{name}", "author")
async def delete_channel(call: Call, name: str) -> Done:
    """Delete a channel that no job names."""
    tenant = call.who.tenant
    async with call.services.catalog.change() as change:
        change.need(CHANNEL, tenant, name)
        for job in call.services.catalog.names_holding(JOB, tenant, "alerts"):
            if name in (change.need(JOB, tenant, job).alerts or ()):
                raise Conflict(f"job {job} sends its alerts to {name}")
        change.delete(CHANNEL, tenant, name)
    return Done()


@route("POST", "/api/v1/channels/{name}/test", "author")
async def test_channel(call: Call, name: str) -> Done:
    """Send a sample alert now."""
    from transport.alerting import send_alerts

    channel, now = call.services.catalog.need(CHANNEL, call.who.tenant, name), call.services.clock.now()
    text = f"This is a test of the channel {name}, by {call.who.user}. Nothing has failed."
    sample = Alert(f"{now:011x}", "(test)", "failure", "test", text, None, None, iso(now))
    if error := await send_alerts(call.services, call.who.tenant, channel, [sample]):
        raise BadInput(f"channel {name} did not take the message: {error}")
    return Done()
