"""What the routes for every kind of definition share: paging by name, ETags, saving and deleting."""

import bisect
import hashlib
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from schemas.definitions import Bundle, NamesQuery
from schemas.errors import BadInput, Conflict, Problem
from schemas.requests import Page
from schemas.values import encode_json
from transport.api.routing import Call
from transport.catalog.catalog import Change
from transport.catalog.kinds import SNIPPET, Kind
from transport.definitions.saving import Saving, refuse_errors
from transport.definitions.secrets import redacted
from transport.definitions.sections import SECTIONS
from transport.definitions.usage import refuse_if_used

Item = TypeVar("Item")
PRECONDITIONS = ("If-Match", "If-None-Match")
_SEARCHED = ("name", "display_name", "description", "url")


def page_of(names: list[str], query: NamesQuery, item_for: Callable[[str], Item | None]) -> Page[Item]:
    """`names` are in order. `item_for` gives None for one to leave out."""
    wanted = query.text.casefold()
    items: dict[str, Item] = {}
    for name in names[bisect.bisect_right(names, query.cursor or "") :]:
        item = item_for(name)
        if item is not None and any(wanted in getattr(item, field, "").casefold() for field in _SEARCHED):
            if len(items) == query.limit:
                return Page(list(items.values()), next(reversed(items)))
            items[name] = item
    return Page(list(items.values()))


def etag_of(stored: object) -> str:
    return f'"{hashlib.sha256(encode_json(stored)).hexdigest()[:32]}"'


def reply_with(stored: Any, shown: object = None) -> web.Response:
    """By default it shows every field but the secrets, in a form that can be PUT again."""
    if shown is None:
        shown = {name: value for name, value in msgspec.structs.asdict(redacted(stored)).items() if value is not None}
    return web.Response(body=encode_json(shown), content_type="application/json", headers={"ETag": etag_of(stored)})


def _check_unchanged(call: Call, kind: Kind[Any], name: str, stored: object) -> None:
    headers = call.request.headers
    if stored is not None and headers.get("If-None-Match") == "*":
        raise Conflict(f"there is already a {kind.name} named {name}")
    if "If-Match" in headers:
        tags = {tag.strip().removeprefix("W/").strip('"') for tag in headers["If-Match"].split(",")}
        if not tags & {etag_of(stored).strip('"'), *("*" if stored is not None else ())}:
            raise Conflict(f"{kind.name} {name} has changed since you read it. Read it again, and redo your change")


async def save(call: Call, section: str, name: str, body: object, unsaved: object = None) -> Any:
    """Returns it as stored. `unsaved` is what a GET shows while there is none."""
    return (await save_with_warnings(call, section, name, body, unsaved))[0]


async def save_with_warnings(
    call: Call, section: str, name: str, body: object, unsaved: object = None
) -> tuple[Any, list[Problem]]:
    tenant, kind = call.who.tenant, SECTIONS.get(section, SNIPPET)
    sections: dict[str, Any] = {section: {name: body}}
    saving = Saving(call.services, tenant, call.who.user, Bundle(**sections))
    async with call.services.catalog.change() as change:
        _check_unchanged(call, kind, name, change.get(kind, tenant, name) or unsaved)
        try:
            await saving.prepare(change)
        except BadInput as error:
            prefix = f"{section}.{name}"
            fields = [(each, (each.element or "").removeprefix(prefix)[1:] or None) for each in error.problems]
            refuse_errors([msgspec.structs.replace(problem, element=field) for problem, field in fields])
            raise
        await saving.write(change)
        return change.need(kind, tenant, name), saving.outcome(dry_run=False).warnings


async def delete(
    call: Call, kind: Kind[Any], name: str, also: Callable[[Change, str, str], None] | None = None
) -> None:
    tenant = call.who.tenant
    async with call.services.catalog.change() as change:
        _check_unchanged(call, kind, name, change.need(kind, tenant, name))
        await refuse_if_used(change, call.services.plans, kind, tenant, name)
        if also:
            also(change, tenant, name)
        change.delete(kind, tenant, name)
