"""Reading and saving snippets."""

import msgspec

from batonflow.engine.timestamps import iso
from batonflow.schemas.definitions import NamesQuery, SnippetItem, SnippetView
from batonflow.schemas.requests import Done, Page, VersionQuery
from batonflow.schemas.snippets import Snippet, SnippetHead
from batonflow.services.context import Context
from batonflow.services.definitions import editing
from batonflow.services.definitions.editing import Expected, View, digest_of
from batonflow.services.definitions.kinds import SNIPPETS
from batonflow.services.paging import page_of
from batonflow.storage.catalog.kinds import SNIPPET, SNIPPET_VERSION


def _view(ctx: Context, name: str, version: int | None = None) -> SnippetView:
    catalog, tenant = ctx.app.catalog, ctx.who.tenant
    head = catalog.need(SNIPPET, tenant, name)
    found = catalog.need(SNIPPET_VERSION, tenant, f"{name}@{version or head.version}")
    return SnippetView(name, found.version, iso(found.created_at), found.created_by, found.text)


def _tagged(shown: SnippetView) -> View:
    return View(shown, digest_of(SnippetHead(shown.version)))


async def list_snippets(ctx: Context, query: NamesQuery) -> Page[SnippetItem]:
    """Snippets, by name, each with its latest version."""
    names = ctx.app.catalog.names(SNIPPET, ctx.who.tenant)
    return page_of(names, query, lambda name: SnippetItem(*msgspec.structs.astuple(_view(ctx, name))[:-1]))


async def save_snippet(ctx: Context, name: str, body: Snippet, expected: Expected) -> View:
    """Save the text as the snippet's next version. The same text again makes no new version."""
    head, _ = await editing.save(ctx, SNIPPETS, name, body, expected)
    return _tagged(_view(ctx, name, head.version))


async def read_snippet(ctx: Context, name: str, query: VersionQuery) -> View:
    """A snippet's latest version, or an earlier one. Versions count from 1."""
    return _tagged(_view(ctx, name, query.version))


async def delete_snippet(ctx: Context, name: str, expected: Expected) -> Done:
    """Delete a snippet that nothing uses, with all its versions."""
    return await editing.delete(ctx, SNIPPETS, name, expected)
