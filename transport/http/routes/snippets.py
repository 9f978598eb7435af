"""Snippets and their versions."""

import msgspec
from aiohttp import web

from batonflow.engine.timestamps import iso
from batonflow.schemas.definitions import NamesQuery, SnippetItem, SnippetView
from batonflow.schemas.requests import Done, Page, VersionQuery
from batonflow.schemas.snippets import Snippet, SnippetHead
from batonflow.services.paging import page_of
from batonflow.storage.catalog.kinds import SNIPPET, SNIPPET_VERSION
from batonflow.storage.catalog.snippets import delete_versions
from batonflow.transport.http.definitions import PRECONDITIONS, delete, reply_with, save
from batonflow.transport.http.routing import Call, route


def _view(call: Call, name: str, version: int | None = None) -> SnippetView:
    catalog, tenant = call.app.catalog, call.who.tenant
    head = catalog.need(SNIPPET, tenant, name)
    found = catalog.need(SNIPPET_VERSION, tenant, f"{name}@{version or head.version}")
    return SnippetView(name, found.version, iso(found.created_at), found.created_by, found.text)


def _reply(view: SnippetView) -> web.Response:
    return reply_with(SnippetHead(view.version), view)


@route("GET", "/api/v1/snippets", "viewer")
async def list_snippets(call: Call, query: NamesQuery) -> Page[SnippetItem]:
    """Snippets, by name, each with its latest version."""
    names = call.app.catalog.names(SNIPPET, call.who.tenant)
    return page_of(names, query, lambda name: SnippetItem(*msgspec.structs.astuple(_view(call, name))[:-1]))


@route("GET", "/api/v1/snippets/{name}", "viewer", SnippetView)
async def read_snippet(call: Call, name: str, query: VersionQuery) -> web.Response:
    """A snippet's latest version, or an earlier one. Versions count from 1."""
    return _reply(_view(call, name, query.version))


@route("PUT", "/api/v1/snippets/{name}", "author", SnippetView, headers=PRECONDITIONS)
async def save_snippet(call: Call, name: str, body: Snippet) -> web.Response:
    """Save the text as the snippet's next version. The same text again makes no new version."""
    head = await save(call, "snippets", name, body)
    return _reply(_view(call, name, head.version))


@route("DELETE", "/api/v1/snippets/{name}", "author", headers=PRECONDITIONS)
async def delete_snippet(call: Call, name: str) -> Done:
    """Delete a snippet that nothing uses, with all its versions."""
    await delete(call, SNIPPET, name, delete_versions)
    return Done()
