"""Jobs' diagrams: checking, drafts, publishing and versions."""

from aiohttp import web

from batonflow.engine.names import check_name
from batonflow.engine.plan import Plan
from batonflow.engine.timestamps import iso
from batonflow.schemas.errors import BadInput, Conflict, NotFound, Problem
from batonflow.schemas.requests import Done, FlowReply, PageQuery, VersionQuery
from batonflow.schemas.versions import DraftReply, FlowCheck, PublishRequest, RollBackRequest, Versions, VersionView
from batonflow.services.definitions.references import References
from batonflow.services.paging import first_page
from batonflow.storage import audit
from batonflow.storage.catalog import drafts
from batonflow.storage.catalog.drafts import DRAFT
from batonflow.storage.catalog.flows import compile_flow, digest_of_xml, list_versions, publish, read_xml
from batonflow.storage.catalog.kinds import FLOW, JOB
from batonflow.transport.http.routing import Call, route

_IF_MATCH = "If-Match"
_BEYOND_ANY_VERSION = 10**9


def _xml_reply(xml: bytes, is_draft: bool = False) -> web.Response:
    headers = {
        "Content-Security-Policy": "sandbox",
        "Cache-Control": "no-store",
        "ETag": drafts.etag(digest_of_xml(xml)),
        "Batonflow-Draft": "true" if is_draft else "false",
    }
    return web.Response(body=xml, content_type="application/xml", headers=headers)


def _warnings(call: Call, job: str, plan: Plan) -> list[Problem]:
    return [*plan.warnings, *References(call.app.catalog, call.who.tenant).of_flow(job, plan)]


async def _publish(call: Call, job: str, xml: bytes) -> FlowReply:
    plan, tenant = await compile_flow(xml, job), call.who.tenant
    async with call.app.catalog.change() as change:
        drafts.check_flow_unchanged(change, tenant, job, call.request.headers.get(_IF_MATCH))
        published = await publish(change, tenant, job, xml, plan, call.who.user, call.app.clock.now())
    return FlowReply(job, published.version, _warnings(call, job, plan))


@route("PUT", "/api/v1/jobs/{job}/flow", "author", headers=(_IF_MATCH,))
async def publish_flow(call: Call, job: str, body: bytes) -> FlowReply:
    """Publish BPMN XML as the job's next version, creating the job if needed. A stale If-Match gets 409."""
    return await _publish(call, check_name(job, "job"), body)


@route("GET", "/api/v1/jobs/{job}/flow", "viewer", "application/xml")
async def read_flow(call: Call, job: str, query: VersionQuery) -> web.Response:
    """The job's diagram, exactly as it was published, with its ETag."""
    version = query.version or call.app.catalog.need(FLOW, call.who.tenant, job).version
    return _xml_reply(await read_xml(call.app.database, call.who.tenant, job, version))


@route("POST", "/api/v1/jobs/{job}/flow/check", "viewer", audited=False)
async def check_flow(call: Call, job: str, body: bytes) -> FlowCheck:
    """Every problem that publishing this XML as the job would meet. Nothing is stored, and the job need not exist."""
    try:
        return FlowCheck(True, _warnings(call, job, await compile_flow(body, job)))
    except BadInput as refusal:
        return FlowCheck(False, refusal.problems or [Problem(str(refusal))])


@route("GET", "/api/v1/jobs/{job}/draft", "viewer", "application/xml")
async def read_draft(call: Call, job: str) -> web.Response:
    """The diagram to edit, with its ETag: the draft, else the published flow. Batonflow-Draft says which."""
    xml = await drafts.read_draft_xml(call.app.database, call.who.tenant, job)
    return await read_flow(call, job, VersionQuery()) if xml is None else _xml_reply(xml, is_draft=True)


@route("PUT", "/api/v1/jobs/{job}/draft", "author", headers=(_IF_MATCH,))
async def save_draft(call: Call, job: str, body: bytes) -> DraftReply:
    """Save a draft, valid or not, creating the job if needed. Replacing one needs If-Match; a stale one gets 409."""
    check, who = await check_flow(call, check_name(job, "job"), body), call.who
    if_match, now = call.request.headers.get(_IF_MATCH), call.app.clock.now()
    async with call.app.catalog.change() as change:
        draft = drafts.save_draft(change, who.tenant, job, body, if_match, who.user, now)
    return DraftReply(check.valid, check.problems, drafts.etag(draft.digest))


@route("DELETE", "/api/v1/jobs/{job}/draft", "author", headers=(_IF_MATCH,))
async def discard_draft(call: Call, job: str) -> Done:
    """Throw the draft away."""
    async with call.app.catalog.change() as change:
        change.need(DRAFT, call.who.tenant, job)
        drafts.check_draft_unchanged(change, call.who.tenant, job, call.request.headers.get(_IF_MATCH))
        drafts.drop_draft(change, call.who.tenant, job)
    return Done()


@route("POST", "/api/v1/jobs/{job}/draft/publish", "author", headers=(_IF_MATCH,))
async def publish_draft(call: Call, job: str, body: PublishRequest) -> FlowReply:
    """Publish the draft. If a version was published since it was begun, the reply is 409 until `replaces` names it."""
    tenant = call.who.tenant
    xml = await drafts.read_draft_xml(call.app.database, tenant, job)
    if xml is None:
        raise NotFound(f"job {job} has no draft")
    plan = await compile_flow(xml, job)
    async with call.app.catalog.change() as change:
        for expected in (call.request.headers.get(_IF_MATCH), digest_of_xml(xml)):
            drafts.check_draft_unchanged(change, tenant, job, expected)
        draft, current = change.need(DRAFT, tenant, job), change.get(FLOW, tenant, job)
        if current and current.digest != draft.digest and current.version not in (draft.based_on, body.replaces):
            raise Conflict(
                f"version {current.version} of job {job} was published after this draft was begun. "
                f"To publish the draft over it, give replaces: {current.version}"
            )
        published = await publish(change, tenant, job, xml, plan, call.who.user, call.app.clock.now())
        drafts.drop_draft(change, tenant, job)
    return FlowReply(job, published.version, _warnings(call, job, plan))


@route("GET", "/api/v1/jobs/{job}/versions", "viewer")
async def list_flow_versions(call: Call, job: str, query: PageQuery) -> Versions:
    """The job's versions, newest first, and its draft if it has one."""
    catalog, tenant = call.app.catalog, call.who.tenant
    catalog.need(JOB, tenant, job)
    if query.cursor and not (query.cursor.isdecimal() and len(query.cursor) < 10):
        raise BadInput("the cursor is not one that this list gave")
    below = int(query.cursor or _BEYOND_ANY_VERSION)
    rows = await list_versions(call.app.database, tenant, job, below, query.limit + 1)
    published = catalog.get(FLOW, tenant, job)
    current = published.version if published else None
    items = [VersionView(version, iso(at), by, version == current) for version, at, by in rows]
    page = first_page(items, query.limit, lambda item: item.version)
    return Versions(page.items, page.next, catalog.get(DRAFT, tenant, job))


@route("POST", "/api/v1/jobs/{job}/rollback", "author", headers=(_IF_MATCH,))
async def roll_back(call: Call, job: str, body: RollBackRequest) -> FlowReply:
    """Publish an earlier version's diagram again, as the next version."""
    call.app.catalog.need(JOB, call.who.tenant, job)
    audit.note(f"back to version {body.version}")
    return await _publish(call, job, await read_xml(call.app.database, call.who.tenant, job, body.version))
