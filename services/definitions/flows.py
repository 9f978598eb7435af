"""Checking, drafting, publishing and rolling back jobs' flows."""

from typing import NamedTuple

from batonflow.engine.names import check_name
from batonflow.engine.plan import Plan
from batonflow.engine.timestamps import iso
from batonflow.schemas.differences import Difference
from batonflow.schemas.errors import BadInput, Conflict, NotFound, Problem
from batonflow.schemas.requests import Done, FlowReply, PageQuery
from batonflow.schemas.sentences import say
from batonflow.schemas.versions import (
    CompareQuery,
    DraftReply,
    FlowCheck,
    PublishRequest,
    RollBackRequest,
    Versions,
    VersionView,
)
from batonflow.services.access import rights
from batonflow.services.context import Context
from batonflow.services.definitions.differences import flow_difference
from batonflow.services.definitions.editing import Expected
from batonflow.services.definitions.permits import Permits
from batonflow.services.definitions.pools import pool_warnings
from batonflow.services.definitions.references import References
from batonflow.services.paging import first_page
from batonflow.storage import audit
from batonflow.storage.catalog import drafts
from batonflow.storage.catalog.drafts import DRAFT
from batonflow.storage.catalog.flows import (
    compile_flow,
    digest_of_xml,
    list_versions,
    publish,
    read_xml,
    unmet_needs,
)
from batonflow.storage.catalog.kinds import DELETION, FLOW, JOB

_BEYOND_ANY_VERSION = 10**9


def _warnings(ctx: Context, job: str, plan: Plan) -> list[Problem]:
    catalog, tenant = ctx.app.catalog, ctx.who.tenant
    pools = pool_warnings(ctx.app.router.peers, catalog, tenant, job, plan)
    return [*plan.warnings, *References(catalog, tenant).of_flow(job, plan), *pools]


async def publish_flow(ctx: Context, job: str, body: bytes, expected: Expected) -> FlowReply:
    """Publish BPMN XML as the job's next version, creating the job if needed. A stale If-Match gets 409."""
    plan, tenant = await compile_flow(body, check_name(job, "job")), ctx.who.tenant
    async with ctx.app.catalog.change() as change:
        await Permits(ctx, change).check_flow(job, plan)
        drafts.check_flow_unchanged(change, tenant, job, expected.etags)
        published = await publish(change, tenant, job, body, plan, ctx.who.user, ctx.app.clock.now())
    return FlowReply(job, published.version, _warnings(ctx, job, plan))


class Diagram(NamedTuple):
    xml: bytes
    version: int | None  # None for the draft


async def read(ctx: Context, job: str, version: int | None) -> Diagram:
    version = version or ctx.app.catalog.need(FLOW, ctx.who.tenant, job).version
    return Diagram(await read_xml(ctx.app.database, ctx.who.tenant, job, version), version)


async def read_for_editing(ctx: Context, job: str) -> Diagram:
    """The draft, else the published flow."""
    xml = await drafts.read_draft_xml(ctx.app.database, ctx.who.tenant, job)
    return await read(ctx, job, None) if xml is None else Diagram(xml, None)


async def compare_flow(ctx: Context, job: str, body: bytes, query: CompareQuery) -> Difference:
    """What this XML changes in a version or in the draft. Nothing is stored, and the job need not exist."""
    if query.draft and query.version:
        raise BadInput(say("give version or draft, not both"))
    if not rights.on_job(ctx, "viewer", job):  # to this caller, there is no such job
        return await flow_difference(job, None, body)
    before = await drafts.read_draft_xml(ctx.app.database, ctx.who.tenant, job) if query.draft else None
    if before is None and (query.version or ctx.app.catalog.get(FLOW, ctx.who.tenant, job)):
        before = (await read(ctx, job, query.version)).xml
    return await flow_difference(job, before, body)


async def check_flow(ctx: Context, job: str, body: bytes) -> FlowCheck:
    """Every problem that publishing this XML as the job would meet. Nothing is stored, and the job need not exist."""
    try:
        plan = await compile_flow(body, job)
    except BadInput as refusal:
        return FlowCheck(False, refusal.problems or [Problem(str(refusal))])
    if not rights.on_job(ctx, "viewer", job):
        return FlowCheck(True, list(plan.warnings))
    if rights.on_job(ctx, "author", job) and (forbidden := Permits(ctx, ctx.app.catalog).problems_of(job, plan)):
        return FlowCheck(False, forbidden)
    errors = unmet_needs(ctx.app.catalog, ctx.who.tenant, job, plan)
    return FlowCheck(not errors, errors + _warnings(ctx, job, plan))


async def save_draft(ctx: Context, job: str, body: bytes, expected: Expected) -> DraftReply:
    """Save a draft, valid or not, creating the job if needed. Replacing one needs If-Match; a stale one gets 409."""
    found, who = await check_flow(ctx, check_name(job, "job"), body), ctx.who
    async with ctx.app.catalog.change() as change:
        await Permits(ctx, change).check_flow(job, None)
        draft = drafts.save_draft(change, who.tenant, job, body, expected.etags, who.user, ctx.app.clock.now())
    return DraftReply(found.valid, found.problems, drafts.etag(draft.digest))


async def discard_draft(ctx: Context, job: str, expected: Expected) -> Done:
    """Throw the draft away."""
    async with ctx.app.catalog.change() as change:
        change.need(DRAFT, ctx.who.tenant, job)
        drafts.check_draft_unchanged(change, ctx.who.tenant, job, expected.etags)
        drafts.drop_draft(change, ctx.who.tenant, job)
    return Done()


async def publish_draft(ctx: Context, job: str, body: PublishRequest, expected: Expected) -> FlowReply:
    """Publish the draft. If a version was published since it was begun, the reply is 409 until `replaces` names it."""
    tenant = ctx.who.tenant
    xml = await drafts.read_draft_xml(ctx.app.database, tenant, job)
    if xml is None:
        raise NotFound(say("job {job} has no draft", job=job))
    plan = await compile_flow(xml, job)
    async with ctx.app.catalog.change() as change:
        await Permits(ctx, change).check_flow(job, plan)
        for etags in (expected.etags, digest_of_xml(xml)):
            drafts.check_draft_unchanged(change, tenant, job, etags)
        draft, current = change.need(DRAFT, tenant, job), change.get(FLOW, tenant, job)
        if current and current.digest != draft.digest and current.version not in (draft.based_on, body.replaces):
            raise Conflict(
                say(
                    "version {version} of job {job} was published after this draft was begun. To publish the "
                    "draft over it, give replaces: {version}",
                    version=current.version,
                    job=job,
                )
            )
        published = await publish(change, tenant, job, xml, plan, ctx.who.user, ctx.app.clock.now())
        drafts.drop_draft(change, tenant, job)
    return FlowReply(job, published.version, _warnings(ctx, job, plan))


async def list_flow_versions(ctx: Context, job: str, query: PageQuery) -> Versions:
    """The job's versions, newest first, and its draft if it has one."""
    catalog, tenant = ctx.app.catalog, ctx.who.tenant
    catalog.need(JOB, tenant, job)
    if query.cursor and not (query.cursor.isdecimal() and len(query.cursor) < 10):
        raise BadInput(say("the cursor is not one that this list gave"))
    below = int(query.cursor or _BEYOND_ANY_VERSION)
    rows = await list_versions(ctx.app.database, tenant, job, below, query.limit + 1)
    published = catalog.get(FLOW, tenant, job)
    current = published.version if published else None
    items = [
        VersionView(version, iso(at), by, version == current, commit or "", reason or "")
        for version, at, by, commit, reason in rows
    ]
    page = first_page(items, query.limit, lambda item: item.version)
    deletion = catalog.get(DELETION, tenant, job)
    return Versions(page.items, page.next, catalog.get(DRAFT, tenant, job), deletion.at if deletion else None)


async def roll_back(ctx: Context, job: str, body: RollBackRequest, expected: Expected) -> FlowReply:
    """Publish an earlier version's diagram again, as the next version."""
    ctx.app.catalog.need(JOB, ctx.who.tenant, job)
    audit.note(f"back to version {body.version}")
    return await publish_flow(ctx, job, await read_xml(ctx.app.database, ctx.who.tenant, job, body.version), expected)
