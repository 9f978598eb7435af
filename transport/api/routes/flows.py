"""Publishing and reading jobs' diagrams."""

from aiohttp import web

from schemas.names import check_name
from schemas.requests import FlowReply, VersionQuery
from transport.api.routing import Call, route
from transport.catalog.flows import compile_flow, publish, read_xml
from transport.catalog.kinds import FLOW


@route("PUT", "/api/v1/jobs/{job}/flow", "author")
async def publish_flow(call: Call, job: str, body: bytes) -> FlowReply:
    """Publish BPMN XML as the job's next version, creating the job if needed."""
    plan = await compile_flow(body, check_name(job, "job"))
    async with call.services.catalog.change() as change:
        published = await publish(change, call.who.tenant, job, body, plan, call.who.user, call.services.clock.now())
    return FlowReply(job, published.version, plan.warnings)


@route("GET", "/api/v1/jobs/{job}/flow", "viewer", "application/xml")
async def read_flow(call: Call, job: str, query: VersionQuery) -> web.Response:
    """The job's diagram, exactly as it was published."""
    version = query.version or call.services.catalog.need(FLOW, call.who.tenant, job).version
    xml = await read_xml(call.services.database, call.who.tenant, job, version)
    return web.Response(body=xml, content_type="application/xml", headers={"Content-Security-Policy": "sandbox"})
