"""Checking, drafting, publishing and rolling back jobs' flows. `if_match` holds the ETag that the caller last read."""

from batonflow.engine.names import check_name
from batonflow.engine.plan import Plan
from batonflow.engine.timestamps import iso
from batonflow.schemas.errors import BadInput, Conflict, NotFound, Problem
from batonflow.schemas.requests import FlowReply, PageQuery
from batonflow.schemas.versions import DraftReply, FlowCheck, Versions, VersionView
from batonflow.services.context import Context
from batonflow.services.definitions.references import References
from batonflow.services.paging import first_page
from batonflow.storage import audit
from batonflow.storage.catalog import drafts
from batonflow.storage.catalog.drafts import DRAFT
from batonflow.storage.catalog.flows import compile_flow, digest_of_xml, list_versions, publish, read_xml
from batonflow.storage.catalog.kinds import FLOW, JOB

_BEYOND_ANY_VERSION = 10**9


def _warnings(context: Context, job: str, plan: Plan) -> list[Problem]:
    return [*plan.warnings, *References(context.app.catalog, context.who.tenant).of_flow(job, plan)]


async def publish_xml(context: Context, job: str, xml: bytes, if_match: str | None) -> FlowReply:
    plan, tenant = await compile_flow(xml, check_name(job, "job")), context.who.tenant
    async with context.app.catalog.change() as change:
        drafts.check_flow_unchanged(change, tenant, job, if_match)
        published = await publish(change, tenant, job, xml, plan, context.who.user, context.app.clock.now())
    return FlowReply(job, published.version, _warnings(context, job, plan))


async def read(context: Context, job: str, version: int | None) -> bytes:
    version = version or context.app.catalog.need(FLOW, context.who.tenant, job).version
    return await read_xml(context.app.database, context.who.tenant, job, version)


async def read_for_editing(context: Context, job: str) -> tuple[bytes, bool]:
    """The draft, else the published flow, and whether it is the draft."""
    xml = await drafts.read_draft_xml(context.app.database, context.who.tenant, job)
    return (await read(context, job, None), False) if xml is None else (xml, True)


async def check(context: Context, job: str, body: bytes) -> FlowCheck:
    try:
        return FlowCheck(True, _warnings(context, job, await compile_flow(body, job)))
    except BadInput as refusal:
        return FlowCheck(False, refusal.problems or [Problem(str(refusal))])


async def save_draft(context: Context, job: str, body: bytes, if_match: str | None) -> DraftReply:
    found, who = await check(context, check_name(job, "job"), body), context.who
    async with context.app.catalog.change() as change:
        draft = drafts.save_draft(change, who.tenant, job, body, if_match, who.user, context.app.clock.now())
    return DraftReply(found.valid, found.problems, drafts.etag(draft.digest))


async def discard_draft(context: Context, job: str, if_match: str | None) -> None:
    async with context.app.catalog.change() as change:
        change.need(DRAFT, context.who.tenant, job)
        drafts.check_draft_unchanged(change, context.who.tenant, job, if_match)
        drafts.drop_draft(change, context.who.tenant, job)


async def publish_draft(context: Context, job: str, replaces: int | None, if_match: str | None) -> FlowReply:
    tenant = context.who.tenant
    xml = await drafts.read_draft_xml(context.app.database, tenant, job)
    if xml is None:
        raise NotFound(f"job {job} has no draft")
    plan = await compile_flow(xml, job)
    async with context.app.catalog.change() as change:
        for expected in (if_match, digest_of_xml(xml)):
            drafts.check_draft_unchanged(change, tenant, job, expected)
        draft, current = change.need(DRAFT, tenant, job), change.get(FLOW, tenant, job)
        if current and current.digest != draft.digest and current.version not in (draft.based_on, replaces):
            raise Conflict(
                f"version {current.version} of job {job} was published after this draft was begun. "
                f"To publish the draft over it, give replaces: {current.version}"
            )
        published = await publish(change, tenant, job, xml, plan, context.who.user, context.app.clock.now())
        drafts.drop_draft(change, tenant, job)
    return FlowReply(job, published.version, _warnings(context, job, plan))


async def list_flow_versions(context: Context, job: str, query: PageQuery) -> Versions:
    catalog, tenant = context.app.catalog, context.who.tenant
    catalog.need(JOB, tenant, job)
    if query.cursor and not (query.cursor.isdecimal() and len(query.cursor) < 10):
        raise BadInput("the cursor is not one that this list gave")
    below = int(query.cursor or _BEYOND_ANY_VERSION)
    rows = await list_versions(context.app.database, tenant, job, below, query.limit + 1)
    published = catalog.get(FLOW, tenant, job)
    current = published.version if published else None
    items = [VersionView(version, iso(at), by, version == current) for version, at, by in rows]
    page = first_page(items, query.limit, lambda item: item.version)
    return Versions(page.items, page.next, catalog.get(DRAFT, tenant, job))


async def roll_back(context: Context, job: str, version: int, if_match: str | None) -> FlowReply:
    context.app.catalog.need(JOB, context.who.tenant, job)
    audit.note(f"back to version {version}")
    return await publish_xml(
        context, job, await read_xml(context.app.database, context.who.tenant, job, version), if_match
    )
