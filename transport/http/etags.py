"""The headers that keep two people from overwriting each other's changes to a definition."""

from urllib.parse import quote

from aiohttp import web

from batonflow.schemas.values import encode_json
from batonflow.services.definitions.editing import Expected, View
from batonflow.storage.catalog.drafts import etag

_MOST_WARNINGS = 10  # proxies limit the size of headers


def expected_by(request: web.Request) -> Expected:
    return Expected(request.headers.get("If-Match"), request.headers.get("If-None-Match") == "*")


def reply_with(view: View) -> web.Response:
    reply = web.Response(body=encode_json(view.body), content_type="application/json")
    reply.headers["ETag"] = etag(view.digest)
    for warning in view.warnings[:_MOST_WARNINGS]:
        reply.headers.add("Batonflow-Warning", quote(f"{warning.element}: {warning.cause}", safe=" :`()*>"))
    return reply
