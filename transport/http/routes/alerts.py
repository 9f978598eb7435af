"""Alerts and their channels."""

from batonflow.engine.timestamps import id_prefix, iso
from batonflow.schemas.alerts import Alert, AlertsQuery, AlertView, ChannelItem
from batonflow.schemas.errors import BadInput
from batonflow.schemas.requests import Done, Page
from batonflow.schemas.sentences import say
from batonflow.services.access import rights
from batonflow.services.access.discretion import discreet_alert
from batonflow.services.paging import first_page, readable_page
from batonflow.storage.catalog.kinds import CHANNEL
from batonflow.storage.tables import alerts as store
from batonflow.transport.http.routing import Call, route


@route("GET", "/api/v1/alerts", "viewer")
async def list_alerts(call: Call, query: AlertsQuery) -> Page[AlertView]:
    """Alerts, newest first, each with where it went."""
    database, tenant = call.app.database, call.who.tenant
    items = await store.list_alerts(
        database, tenant, query.job or "", query.kind or "", query.cursor, query.limit + 1, rights.jobs_with(call)
    )
    items = [discreet_alert(call, alert) for alert in items]
    return first_page(await store.with_deliveries(database, tenant, items), query.limit, lambda item: item.id)


@route("GET", "/api/v1/channels", "viewer")
async def list_channels(call: Call) -> Page[ChannelItem]:
    """Alert channels, each with what it has yet to take."""
    catalog, tenant = call.app.catalog, call.who.tenant
    backlog = await store.backlog(call.app.database, tenant)

    def item(name: str) -> ChannelItem:
        channel = catalog.need(CHANNEL, tenant, name)
        return ChannelItem(name, channel.type, channel.default, *backlog.get(name, (0, None)))

    return readable_page(catalog.names(CHANNEL, tenant), item)


@route("POST", "/api/v1/channels/{name}/test", "author")
async def test_channel(call: Call, name: str) -> Done:
    """Send a sample alert now."""
    from batonflow.services.alerting import send_alerts

    channel, now = call.app.catalog.need(CHANNEL, call.who.tenant, name), call.app.clock.now()
    text = say("This is a test of the channel {name}, by {user}. Nothing has failed.", name=name, user=call.who.user)
    sample = Alert(id_prefix(now), "(test)", "failure", "test", text, None, None, iso(now))
    error, undelivered = await send_alerts(call.app, call.who.tenant, channel, [sample])
    if error:
        raise BadInput(say("channel {name} did not take the message: {error}", name=name, error=say(error)))
    if undelivered:
        raise BadInput(say("in channel {name}, {undelivered}", name=name, undelivered=undelivered))
    return Done()
