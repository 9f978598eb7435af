"""The routes that reply with a job's diagram."""

from aiohttp import web

from batonflow.schemas.requests import VersionQuery
from batonflow.services.definitions import flows
from batonflow.storage.catalog import drafts
from batonflow.storage.catalog.flows import digest_of_xml
from batonflow.transport.http.routing import Call, route


def _xml_reply(xml: bytes, is_draft: bool = False) -> web.Response:
    headers = {
        "Content-Security-Policy": "sandbox",
        "Cache-Control": "no-store",
        "ETag": drafts.etag(digest_of_xml(xml)),
        "Batonflow-Draft": "true" if is_draft else "false",
    }
    return web.Response(body=xml, content_type="application/xml", headers=headers)


@route("GET", "/api/v1/jobs/{job}/flow", "viewer", "application/xml")
async def read_flow(call: Call, job: str, query: VersionQuery) -> web.Response:
    """The job's diagram, exactly as it was published, with its ETag."""
    return _xml_reply(await flows.read(call, job, query.version))


@route("GET", "/api/v1/jobs/{job}/draft", "viewer", "application/xml")
async def read_draft(call: Call, job: str) -> web.Response:
    """The diagram to edit, with its ETag: the draft, else the published flow. Batonflow-Draft says which."""
    return _xml_reply(*await flows.read_for_editing(call, job))
