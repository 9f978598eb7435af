"""The headers that keep two people from overwriting each other's changes to a definition."""

from aiohttp import web

from batonflow.schemas.values import encode_json
from batonflow.services.definitions.editing import Expected, View
from batonflow.storage.catalog.drafts import etag
from batonflow.transport.http.routing import Call

PRECONDITIONS = ("If-Match", "If-None-Match")


def expected(call: Call) -> Expected:
    return Expected(call.request.headers.get("If-Match"), call.request.headers.get("If-None-Match") == "*")


def reply_with(view: View) -> web.Response:
    return web.Response(
        body=encode_json(view.body), content_type="application/json", headers={"ETag": etag(view.digest)}
    )
