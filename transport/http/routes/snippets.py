"""Snippets and their versions."""

from aiohttp import web

from batonflow.schemas.definitions import NamesQuery, SnippetItem, SnippetView
from batonflow.schemas.requests import Done, Page, VersionQuery
from batonflow.schemas.snippets import Snippet
from batonflow.services.definitions import editing, snippets
from batonflow.services.definitions.kinds import SNIPPETS
from batonflow.transport.http.etags import PRECONDITIONS, expected, reply_with
from batonflow.transport.http.routing import Call, route


@route("GET", "/api/v1/snippets", "viewer")
async def list_snippets(call: Call, query: NamesQuery) -> Page[SnippetItem]:
    """Snippets, by name, each with its latest version."""
    return snippets.list_snippets(call, query)


@route("GET", "/api/v1/snippets/{name}", "viewer", SnippetView)
async def read_snippet(call: Call, name: str, query: VersionQuery) -> web.Response:
    """A snippet's latest version, or an earlier one. Versions count from 1."""
    return reply_with(snippets.read(call, name, query.version))


@route("PUT", "/api/v1/snippets/{name}", "author", SnippetView, headers=PRECONDITIONS)
async def save_snippet(call: Call, name: str, body: Snippet) -> web.Response:
    """Save the text as the snippet's next version. The same text again makes no new version."""
    return reply_with(await snippets.save(call, name, body, expected(call)))


@route("DELETE", "/api/v1/snippets/{name}", "author", headers=PRECONDITIONS)
async def delete_snippet(call: Call, name: str) -> Done:
    """Delete a snippet that nothing uses, with all its versions."""
    await editing.delete(call, SNIPPETS, name, expected(call))
    return Done()
