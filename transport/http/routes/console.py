"""The web console's files, and what its designer needs to know about node types."""

import functools
import inspect
import re
from pathlib import Path
from typing import Annotated, Any

import msgspec
from aiohttp import web

from batonflow.schemas.errors import NotFound
from batonflow.schemas.nodes import NODE_TYPES
from batonflow.schemas.sentences import say
from batonflow.transport.http.routing import Call, route

STATIC = Path(__file__).parents[1] / "static"

_ASSET_NAME = re.compile(r"[\w-]{1,100}(\.[\w-]{1,20}){1,3}", re.ASCII)
_NOT_BUILT = """Batonflow is running, but its web console has not been built.

In a clone, run `make console` and reload this page.
Otherwise install Node.js 18 or later with npm, and then install Batonflow again.
"""
# The component library, the editor and mail previews all write inline styles. Scripts come only from our files.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "font-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {"Content-Security-Policy": _POLICY, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin"}


class NodeType(msgspec.Struct):
    type: str
    description: str
    timeout_ms: Annotated[int | None, msgspec.Meta(description="The default limit for one attempt")]
    inputs: Annotated[dict[str, Any], msgspec.Meta(description="A JSON Schema")]


@route("GET", "/", None, "text/html")
async def open_console(call: Call) -> web.StreamResponse:
    """The web console."""
    page = STATIC / "index.html"
    if not page.is_file():
        return web.Response(text=_NOT_BUILT, status=404)
    return web.FileResponse(page, headers=_HEADERS | {"Cache-Control": "no-cache"})


@route("GET", "/assets/{name}", None, "application/octet-stream")
async def read_console_asset(call: Call, name: str) -> web.FileResponse:
    """One of the console's files. Its name changes whenever its content does."""
    asset = STATIC / "assets" / name
    if not (_ASSET_NAME.fullmatch(name) and asset.is_file()):
        raise NotFound(say("the console has no such file"))
    headers = _HEADERS | {"Cache-Control": "public, max-age=31536000, immutable"}
    if name.endswith(".js"):
        headers["Content-Type"] = "text/javascript"  # the Windows registry often says text/plain
    return web.FileResponse(asset, headers=headers)


@route("GET", "/api/v1/node-types", "viewer")
async def list_node_types(call: Call) -> list[NodeType]:
    """Each node type, with the JSON Schema of its inputs."""
    return _described_node_types()


@functools.cache
def _described_node_types() -> list[NodeType]:
    described = []
    for name, inputs in sorted(NODE_TYPES.items()):
        definitions = msgspec.json.schema(inputs)["$defs"]
        schema = definitions.pop(inputs.__name__) | {"$defs": definitions}
        described.append(NodeType(name, inspect.getdoc(inputs) or "", inputs.default_timeout_ms, schema))
    return described
