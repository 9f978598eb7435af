"""Reading and saving snippets."""

import msgspec

from batonflow.engine.timestamps import iso
from batonflow.schemas.definitions import NamesQuery, SnippetItem, SnippetView
from batonflow.schemas.requests import Page
from batonflow.schemas.snippets import Snippet, SnippetHead
from batonflow.services.context import Context
from batonflow.services.definitions import editing
from batonflow.services.definitions.editing import Expected, View, digest_of
from batonflow.services.definitions.kinds import SNIPPETS
from batonflow.services.paging import page_of
from batonflow.storage.catalog.kinds import SNIPPET, SNIPPET_VERSION


def _view(context: Context, name: str, version: int | None = None) -> SnippetView:
    catalog, tenant = context.app.catalog, context.who.tenant
    head = catalog.need(SNIPPET, tenant, name)
    found = catalog.need(SNIPPET_VERSION, tenant, f"{name}@{version or head.version}")
    return SnippetView(name, found.version, iso(found.created_at), found.created_by, found.text)


def read(context: Context, name: str, version: int | None) -> View:
    shown = _view(context, name, version)
    return View(shown, digest_of(SnippetHead(shown.version)))


def list_snippets(context: Context, query: NamesQuery) -> Page[SnippetItem]:
    names = context.app.catalog.names(SNIPPET, context.who.tenant)
    return page_of(names, query, lambda name: SnippetItem(*msgspec.structs.astuple(_view(context, name))[:-1]))


async def save(context: Context, name: str, snippet: Snippet, expected: Expected) -> View:
    head, _ = await editing.save(context, SNIPPETS, name, snippet, expected)
    return read(context, name, head.version)
