"""Jobs' diagrams: checking, drafts, publishing and versions."""

from aiohttp import web

from batonflow.schemas.requests import Done, FlowReply, PageQuery, VersionQuery
from batonflow.schemas.versions import DraftReply, FlowCheck, PublishRequest, RollBackRequest, Versions
from batonflow.services.definitions import flows
from batonflow.storage.catalog import drafts
from batonflow.storage.catalog.flows import digest_of_xml
from batonflow.transport.http.etags import expected
from batonflow.transport.http.routing import Call, route

_IF_MATCH = "If-Match"


def _xml_reply(xml: bytes, is_draft: bool = False) -> web.Response:
    headers = {
        "Content-Security-Policy": "sandbox",
        "Cache-Control": "no-store",
        "ETag": drafts.etag(digest_of_xml(xml)),
        "Batonflow-Draft": "true" if is_draft else "false",
    }
    return web.Response(body=xml, content_type="application/xml", headers=headers)


@route("PUT", "/api/v1/jobs/{job}/flow", "author", headers=(_IF_MATCH,))
async def publish_flow(call: Call, job: str, body: bytes) -> FlowReply:
    """Publish BPMN XML as the job's next version, creating the job if needed. A stale If-Match gets 409."""
    return await flows.publish_xml(call, job, body, expected(call).etags)


@route("GET", "/api/v1/jobs/{job}/flow", "viewer", "application/xml")
async def read_flow(call: Call, job: str, query: VersionQuery) -> web.Response:
    """The job's diagram, exactly as it was published, with its ETag."""
    return _xml_reply(await flows.read(call, job, query.version))


@route("POST", "/api/v1/jobs/{job}/flow/check", "viewer", audited=False)
async def check_flow(call: Call, job: str, body: bytes) -> FlowCheck:
    """Every problem that publishing this XML as the job would meet. Nothing is stored, and the job need not exist."""
    return await flows.check(call, job, body)


@route("GET", "/api/v1/jobs/{job}/draft", "viewer", "application/xml")
async def read_draft(call: Call, job: str) -> web.Response:
    """The diagram to edit, with its ETag: the draft, else the published flow. Batonflow-Draft says which."""
    return _xml_reply(*await flows.read_for_editing(call, job))


@route("PUT", "/api/v1/jobs/{job}/draft", "author", headers=(_IF_MATCH,))
async def save_draft(call: Call, job: str, body: bytes) -> DraftReply:
    """Save a draft, valid or not, creating the job if needed. Replacing one needs If-Match; a stale one gets 409."""
    return await flows.save_draft(call, job, body, expected(call).etags)


@route("DELETE", "/api/v1/jobs/{job}/draft", "author", headers=(_IF_MATCH,))
async def discard_draft(call: Call, job: str) -> Done:
    """Throw the draft away."""
    await flows.discard_draft(call, job, expected(call).etags)
    return Done()


@route("POST", "/api/v1/jobs/{job}/draft/publish", "author", headers=(_IF_MATCH,))
async def publish_draft(call: Call, job: str, body: PublishRequest) -> FlowReply:
    """Publish the draft. If a version was published since it was begun, the reply is 409 until `replaces` names it."""
    return await flows.publish_draft(call, job, body.replaces, expected(call).etags)


@route("GET", "/api/v1/jobs/{job}/versions", "viewer")
async def list_flow_versions(call: Call, job: str, query: PageQuery) -> Versions:
    """The job's versions, newest first, and its draft if it has one."""
    return await flows.list_flow_versions(call, job, query)


@route("POST", "/api/v1/jobs/{job}/rollback", "author", headers=(_IF_MATCH,))
async def roll_back(call: Call, job: str, body: RollBackRequest) -> FlowReply:
    """Publish an earlier version's diagram again, as the next version."""
    return await flows.roll_back(call, job, body.version, expected(call).etags)
