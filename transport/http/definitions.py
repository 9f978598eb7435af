"""What the routes for every kind of definition share: paging by name, ETags, saving and deleting."""

import hashlib
from collections.abc import Callable
from typing import Any

import msgspec
from aiohttp import web

from batonflow.schemas.definitions import Bundle
from batonflow.schemas.errors import BadInput, Conflict, Problem
from batonflow.schemas.requests import Done
from batonflow.schemas.values import encode_json
from batonflow.services.definitions.saving import Saving, refuse_errors
from batonflow.services.definitions.secrets import redacted
from batonflow.services.definitions.sections import SECTIONS
from batonflow.services.definitions.usage import refuse_if_used
from batonflow.storage.catalog.catalog import Change
from batonflow.storage.catalog.drafts import etag, matches
from batonflow.storage.catalog.kinds import SNIPPET, Kind
from batonflow.transport.http.routing import Call, Operation, route

PRECONDITIONS = ("If-Match", "If-None-Match")


def _digest_of(stored: object) -> str:
    return hashlib.sha256(encode_json(stored)).hexdigest()[:32]


def reply_with(stored: Any, shown: object = None) -> web.Response:
    """By default it shows every field but the secrets, in a form that can be PUT again."""
    if shown is None:
        shown = {name: value for name, value in msgspec.structs.asdict(redacted(stored)).items() if value is not None}
    headers = {"ETag": etag(_digest_of(stored))}
    return web.Response(body=encode_json(shown), content_type="application/json", headers=headers)


def _check_unchanged(call: Call, kind: Kind[Any], name: str, stored: object) -> None:
    headers = call.request.headers
    if stored is not None and headers.get("If-None-Match") == "*":
        raise Conflict(f"there is already a {kind.name} named {name}")
    if "If-Match" in headers and not matches(headers["If-Match"], None if stored is None else _digest_of(stored)):
        raise Conflict(f"{kind.name} {name} has changed since you read it. Read it again, and redo your change")


async def save(call: Call, section: str, name: str, body: object, unsaved: object = None) -> Any:
    """Returns it as stored. `unsaved` is what a GET shows while there is none."""
    return (await save_with_warnings(call, section, name, body, unsaved))[0]


async def save_with_warnings(
    call: Call, section: str, name: str, body: object, unsaved: object = None
) -> tuple[Any, list[Problem]]:
    tenant, kind = call.who.tenant, SECTIONS.get(section, SNIPPET)
    sections: dict[str, Any] = {section: {name: body}}
    saving = Saving(call.app, tenant, call.who.user, Bundle(**sections))
    async with call.app.catalog.change() as change:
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
    async with call.app.catalog.change() as change:
        _check_unchanged(call, kind, name, change.need(kind, tenant, name))
        await refuse_if_used(change, call.app.plans, kind, tenant, name)
        if also:
            also(change, tenant, name)
        change.delete(kind, tenant, name)


def declare_routes(section: str, body_type: type, *, reading: str, saving: str, deleting: str) -> None:
    """GET, PUT and DELETE for a kind that needs nothing of its own, each with its description."""
    kind, path = SECTIONS[section], f"/api/v1/{section}/{{name}}"

    async def read_one(call: Call, name: str) -> web.Response:
        return reply_with(call.app.catalog.need(kind, call.who.tenant, name))

    async def save_one(call: Call, name: str, body: object) -> web.Response:
        return reply_with(await save(call, section, name, body))

    async def delete_one(call: Call, name: str) -> Done:
        await delete(call, kind, name)
        return Done()

    read, put, drop = (
        Operation(f"{verb}_{kind.name}", section, summary)
        for verb, summary in (("read", reading), ("save", saving), ("delete", deleting))
    )
    route("GET", path, "viewer", body_type, operation=read)(read_one)
    route("PUT", path, "author", body_type, headers=PRECONDITIONS, operation=put, body=body_type)(save_one)
    route("DELETE", path, "author", headers=PRECONDITIONS, operation=drop)(delete_one)
