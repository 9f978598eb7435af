"""Publishing, listing and discarding users' messages."""

import asyncio
import secrets

from batonflow.engine.durations import parse_duration_ms
from batonflow.engine.message_fields import message_key, message_name, message_variables
from batonflow.engine.schedules.fields import read_field
from batonflow.engine.starts import parse_business_date
from batonflow.engine.timestamps import DAY_MS, iso
from batonflow.schemas import correlation
from batonflow.schemas.correlation import MessageRequest, MessageView, SubscriptionView
from batonflow.schemas.errors import BadInput, Forbidden, NotFound
from batonflow.schemas.limits import MAX_KEEP_DAYS, MAX_KEY_LENGTH
from batonflow.schemas.messages.correlation import DiscardMessage, PublishMessage, Receipt
from batonflow.schemas.messages.runs import ReadRun
from batonflow.schemas.requests import Page
from batonflow.schemas.sentences import at_field, say
from batonflow.schemas.values import Variables, normalise
from batonflow.services.access import rights
from batonflow.services.access.message_rights import MessageRights
from batonflow.services.access.principals import check_tenant
from batonflow.services.app import App
from batonflow.services.context import Context, Principal
from batonflow.services.message_views import view_all
from batonflow.services.paging import first_page
from batonflow.storage.catalog.parameters import parameters_of
from batonflow.storage.tables import messages as store
from batonflow.storage.tables import subscriptions

_READ_AT_A_TIME = 500
_MOST_READS = 20


def publication(app: App, tenant: str, name: str, request: MessageRequest, sender: str) -> PublishMessage:
    """Check a message, and store nothing."""
    check_tenant(app.catalog, tenant)
    name, variables = message_name(name), message_variables(request.variables) if request.variables else {}
    id = secrets.token_hex(16) if request.id is None else normalise(str(request.id))
    if len(id) > MAX_KEY_LENGTH:
        raise BadInput(at_field("id", say("it has more than {most} characters", most=MAX_KEY_LENGTH)))
    if variables:
        _refuse_secrets(app, tenant, name, variables)
    day = parse_business_date(request.business_date) if request.business_date else None
    keep_ms = read_field("keep_for", _parse_keep_ms, request.keep_for) if request.keep_for else None
    return PublishMessage(tenant, name, message_key(request.key), id, variables, day, sender, keep_ms)


def _parse_keep_ms(text: str) -> int:
    keep_ms = parse_duration_ms(text)
    if not 0 < keep_ms <= MAX_KEEP_DAYS * DAY_MS:
        raise BadInput(say("it must be more than nothing, and at most {most} days", most=MAX_KEEP_DAYS))
    return keep_ms


def _refuse_secrets(app: App, tenant: str, name: str, variables: Variables) -> None:
    for job, _ in (*app.message_uses.triggers(tenant, name), *app.message_uses.conditions(tenant, name)):
        for variable, parameter in parameters_of(app.catalog, tenant, job).items():
            if parameter.type == "secret" and variable in variables:
                raise BadInput(
                    say(
                        "a message cannot give the secret {name}, since its variables are stored in clear",
                        name=variable,
                    )
                )


async def publish(app: App, tenant: str, name: str, request: MessageRequest, sender: str) -> Receipt:
    """Return once the message is committed. Its id is compared only with those of the same sender."""
    message = publication(app, tenant, name, request, sender)
    message.id_owner = sender
    receipt: Receipt = await app.router.ask(message)
    return receipt


def _id_owner(who: Principal) -> str:
    """A sender with narrow rights must not use up another's id. A token that replaces another keeps its ids."""
    if rights.everywhere(who, "operator") and who.messages is None:
        return ""
    return " ".join(["user", who.user, *sorted(who.jobs or ())])


async def publish_message(ctx: Context, name: str, body: MessageRequest, query: correlation.PublishQuery) -> Receipt:
    """Publish a message, and reply once it is committed. The same name, key and id again change nothing."""
    message = publication(ctx.app, ctx.who.tenant, name, body, ctx.who.user)
    rights.need_message(ctx.who, message.name)
    jobs = rights.jobs_with(ctx, "operator")
    message.wait, message.jobs = query.wait, None if jobs is None else sorted(jobs)
    message.id_owner = _id_owner(ctx.who)
    if query.until == "ended":
        rights.need_action(ctx.who, "read")
        message.until_ended, message.nodes = True, query.nodes
    receipt: Receipt = await ctx.app.router.ask(message)
    if receipt.repeated and query.wait:
        matches = await store.read_matches(ctx.app.database, [receipt.message])
        receipt.runs = [each.run for each in matches if each.run and (jobs is None or each.job in jobs)]
        ended = receipt.runs if message.until_ended else []
        reads = [ReadRun(run, ctx.who.tenant, query.wait, nodes=query.nodes) for run in ended]
        receipt.results = list(await asyncio.gather(*map(ctx.app.router.ask, reads)))
    return receipt


async def views_of(app: App, tenant: str, ids: list[str]) -> list[MessageView]:
    """Those that still exist, in no set order."""
    return await view_all(app, await store.find_messages(app.database, tenant, ids))


def _filters(ctx: Context, name: str | None, key: str | None) -> dict[str, str]:
    equal = {"tenant": ctx.who.tenant}
    if name:
        equal["name"] = message_name(name)
    if key:
        equal["correlation_key"] = message_key(key)
    return equal


async def _find(ctx: Context, id: str) -> list[store.StoredMessage]:
    found = await store.find_messages(ctx.app.database, ctx.who.tenant, [id])
    return await MessageRights(ctx, "viewer").shown(ctx.app.database, found)


async def _search(ctx: Context, query: correlation.MessagesQuery) -> Page[store.StoredMessage]:
    """Other projects' messages are passed over, but only so many in one request."""
    database, viewer = ctx.app.database, MessageRights(ctx, "viewer")
    equal = _filters(ctx, query.name, query.key) | ({"state": query.state} if query.state else {})
    found: list[store.StoredMessage] = []
    cursor = query.cursor
    for count in (query.limit + 1, *[_READ_AT_A_TIME] * _MOST_READS):
        read = await store.list_messages(database, equal, cursor, count)
        found += await viewer.shown(database, read)
        if len(found) > query.limit or len(read) < count:
            return first_page(found, query.limit, lambda message: message.id)
        cursor = read[-1].id
    return Page(found, cursor)


async def _views_for(ctx: Context, messages: list[store.StoredMessage]) -> list[MessageView]:
    views, operator = await view_all(ctx.app, messages, rights.job_filter(ctx)), MessageRights(ctx, "operator")
    for view, message in zip(views, messages, strict=True):
        view.may_discard = not ctx.who.narrowed and operator.is_theirs(message)
    return views


async def list_messages(ctx: Context, query: correlation.MessagesQuery) -> Page[MessageView]:
    """Messages, newest first, each with what it did or why it has matched nothing."""
    page = Page(await _find(ctx, query.message), None) if query.message else await _search(ctx, query)
    views = await _views_for(ctx, page.items)
    if query.message and views:
        views[0].variables = (await store.read_variables(ctx.app.database, [query.message])).get(query.message, {})
    return Page(views, page.next)


async def discard_message(ctx: Context, message: str) -> MessageView:
    """Keep a message from reaching any further run, a rerun included, and from raising an alert."""
    found = await _find(ctx, message)
    if not found:
        raise NotFound(say("there is no message {message}", message=message[:100]))
    if not MessageRights(ctx, "operator").is_theirs(found[0]):
        raise Forbidden(
            say("you may discard only your own messages, and those with a name of a project that you operate")
        )
    await ctx.app.router.ask(DiscardMessage(ctx.who.tenant, found[0].name, found[0].key, message))
    [view] = await _views_for(ctx, await _find(ctx, message))
    return view


async def list_subscriptions(ctx: Context, query: correlation.SubscriptionsQuery) -> Page[SubscriptionView]:
    """The nodes that wait for a message, by its name, and then the oldest run first."""
    equal: dict[str, str | bytes] = {**_filters(ctx, query.name, query.key)}
    if query.name and query.key:
        equal["address"] = store.address_of(ctx.who.tenant, message_name(query.name), message_key(query.key))
    may_see, after = rights.job_filter(ctx), _position(query.cursor)
    found: list[subscriptions.Subscription] = []
    while len(found) <= query.limit:  # the cursor names a run, so it must be one that the caller may see
        read = await subscriptions.list_subscriptions(ctx.app.database, equal, after, query.limit + 1)
        found += (each for each in read if may_see(each.job))
        if len(read) <= query.limit:
            break
        after = read[-1].name, read[-1].run, read[-1].number
    page = first_page(found, query.limit, lambda each: f"{each.run}-{each.number}-{each.name}")
    views = [
        SubscriptionView(each.name, each.key, each.job, each.run, each.node, each.business_date, iso(each.since))
        for each in page.items
    ]
    return Page(views, page.next)


def _position(cursor: str | None) -> tuple[str, str, int] | None:
    if not cursor:
        return None
    match cursor.split("-", 2):
        case [run, number, name] if number.isdecimal() and len(number) < 10:
            return name, run, int(number)
    raise BadInput(at_field("cursor", say("pass the `next` of the previous page")))
