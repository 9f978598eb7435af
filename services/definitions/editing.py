"""Listing, reading, saving and deleting one definition of any kind."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from batonflow.schemas.definitions import Bundle, NamesQuery
from batonflow.schemas.errors import BadInput, Conflict, NotFound, Problem
from batonflow.schemas.requests import Done, Page
from batonflow.schemas.sentences import say
from batonflow.schemas.values import encode_json
from batonflow.services.access import rights
from batonflow.services.context import Context
from batonflow.services.definitions.checks import refuse_errors
from batonflow.services.definitions.deleting import refuse_if_used, remove
from batonflow.services.definitions.kinds import DefinitionKind
from batonflow.services.definitions.permits import Permits, may_see
from batonflow.services.definitions.saving import Saving
from batonflow.services.paging import page_of
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.drafts import matches
from batonflow.storage.catalog.kinds import Body, Kind


class View(NamedTuple):
    """A definition as it may be shown, and the digest of it as stored, which is its ETag."""

    body: object
    digest: str
    warnings: Sequence[Problem] = ()


class Expected(NamedTuple):
    """What the caller takes to be stored. If it is wrong, the change is refused."""

    etags: str | None
    nothing: bool


def digest_of(stored: object) -> str:
    return hashlib.sha256(encode_json(stored)).hexdigest()[:32]


def view_of(kind: DefinitionKind[Body], stored: Body, warnings: Sequence[Problem] = ()) -> View:
    """Every field but the secrets, in a form that can be saved again."""
    fields = asdict(kind.redacted(stored))
    return View({name: value for name, value in fields.items() if value is not None}, digest_of(stored), warnings)


def _need_visible(ctx: Context, kind: Kind[Any], name: str) -> None:
    if not may_see(ctx, kind, name):
        raise NotFound(say("there is no {kind} named {name}", kind=say(kind.name), name=name))


def find(ctx: Context, kind: DefinitionKind[Body], name: str) -> Body:
    catalog, tenant = ctx.app.catalog, ctx.who.tenant
    _need_visible(ctx, kind.stored, name)
    if name in kind.built_in:
        return catalog.get(kind.stored, tenant, name) or kind.built_in[name]
    return catalog.need(kind.stored, tenant, name)


async def save(
    ctx: Context, kind: DefinitionKind[Body], name: str, body: object, expected: Expected, built_in: object = None
) -> tuple[Body, list[Problem]]:
    """Returns it as stored, and the warnings. `built_in` is what a read shows while none is stored."""
    tenant = ctx.who.tenant
    async with ctx.app.catalog.change() as change:
        before = change.get_if_readable(kind.stored, tenant, name) or kind.built_in.get(name, built_in)
        _check_unchanged(kind.stored, name, before, expected)
        saving = await _prepared(ctx, kind, name, body, change)
        await saving.write(change)
        return change.need(kind.stored, tenant, name), saving.outcome(dry_run=False).warnings


async def as_if_saved(ctx: Context, kind: DefinitionKind[Body], name: str, body: Body) -> Body:
    """It as it would be stored, after the same checks and with the secrets that it would keep. Nothing is stored."""
    saving = await _prepared(ctx, kind, name, body, ctx.app.catalog)
    return saving.changed(kind.stored, name) or find(ctx, kind, name)


async def _prepared(ctx: Context, kind: DefinitionKind[Any], name: str, body: object, stored: Definitions) -> Saving:
    sections: dict[str, Any] = {kind.section: {name: body}}
    saving = Saving(ctx, Bundle(**sections))
    try:
        await saving.prepare(stored)
    except BadInput as error:  # the caller sent no bundle, so name the fields from the definition down
        prefix = f"{kind.section}.{name}"
        fields = [(each, (each.element or "").removeprefix(prefix)[1:] or None) for each in error.problems]
        refuse_errors([replace(problem, element=field) for problem, field in fields])
        raise
    return saving


async def delete(ctx: Context, kind: DefinitionKind[Any], name: str, expected: Expected) -> Done:
    tenant = ctx.who.tenant
    async with ctx.app.catalog.change() as change:
        _need_visible(ctx, kind.stored, name)
        _check_unchanged(kind.stored, name, change.need(kind.stored, tenant, name), expected)
        Permits(ctx, change).check_deletion(kind.stored, name)
        await refuse_if_used(ctx, change, {(kind.stored, name)})
        remove(ctx, change, kind, name)
    return Done()


class Editor:
    """Serves the ready-made routes of one kind."""

    def __init__(self, kind: DefinitionKind[Any]) -> None:
        self._kind = kind

    async def list_items(self, ctx: Context, query: NamesQuery) -> Page[object]:
        names = sorted({*self._kind.built_in, *ctx.app.catalog.names(self._kind.stored, ctx.who.tenant)})
        names = [name for name in names if may_see(ctx, self._kind.stored, name)]
        page = page_of(names, query, lambda name: self._kind.item(name, find(ctx, self._kind, name)))
        # Nothing shows which project an unreadable one belongs to.
        return page if rights.everywhere(ctx.who, "viewer") else Page(page.items, page.next)

    async def read(self, ctx: Context, name: str) -> View:
        return view_of(self._kind, find(ctx, self._kind, name))

    async def save(self, ctx: Context, name: str, body: object, expected: Expected) -> View:
        stored, _ = await save(ctx, self._kind, name, body, expected)
        return view_of(self._kind, stored)

    async def delete(self, ctx: Context, name: str, expected: Expected) -> Done:
        return await delete(ctx, self._kind, name, expected)


def _check_unchanged(kind: Kind[Any], name: str, stored: object, expected: Expected) -> None:
    if stored is not None and expected.nothing:
        raise Conflict(say("there is already a {kind} named {name}", kind=say(kind.name), name=name))
    if expected.etags is not None and not matches(expected.etags, None if stored is None else digest_of(stored)):
        raise Conflict(
            say(
                "{kind} {name} has changed since you read it. Read it again, and redo your change",
                kind=say(kind.name),
                name=name,
            )
        )
