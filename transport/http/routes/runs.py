"""A run's log as plain text."""

from aiohttp import web

from batonflow.schemas.requests import LogQuery
from batonflow.services.logs import log_text
from batonflow.services.runs import need_run
from batonflow.transport.http.routing import Call, route


@route("GET", "/api/v1/runs/{id}/logs", "viewer", "text/plain")
async def read_logs(call: Call, id: str, query: LogQuery) -> web.StreamResponse:
    """What the run's tasks have logged. A heading starts each attempt, except the first of a named node."""
    await need_run(call, id)
    response = web.StreamResponse(headers={"Content-Type": "text/plain; charset=utf-8"})
    await response.prepare(call.request)
    async for text in log_text(call.app, id, query.node):
        await response.write(text)
    return response
