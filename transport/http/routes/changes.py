"""The changes that wait for a second person. Each handler checks the caller's rights to all that a change touches."""

from aiohttp import web

from batonflow.services.changes import deciding
from batonflow.transport.http.routing import Call, route

route("GET", "/api/v1/changes", "viewer", tag="changes")(deciding.list_changes)
route("GET", "/api/v1/changes/{id}", "viewer", tag="changes")(deciding.read_change)
route("PUT", "/api/v1/changes/{id}/reason", "operator", tag="changes")(deciding.explain_change)
route("POST", "/api/v1/changes/{id}/approve", "operator", tag="changes")(deciding.approve_change)
route("POST", "/api/v1/changes/{id}/reject", "operator", tag="changes")(deciding.reject_change)


@route("GET", "/api/v1/changes/{id}/flows/{name}", "viewer", "application/xml")
async def read_change_flow(call: Call, id: str, name: str) -> web.Response:
    """The diagram that a waiting change would publish for a job."""
    headers = {"Content-Security-Policy": "sandbox", "Cache-Control": "no-store"}
    xml = await deciding.read_diagram(call, id, name)
    return web.Response(body=xml, content_type="application/xml", headers=headers)
