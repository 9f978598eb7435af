"""The ready-made routes of each kind of definition, such as /api/v1/connections/{name}."""

import functools
from typing import Any

from aiohttp import web

from batonflow.schemas.definitions import NamesQuery
from batonflow.schemas.requests import Done, Page
from batonflow.services.definitions import editing
from batonflow.services.definitions.kinds import KINDS, DefinitionKind
from batonflow.transport.http.etags import PRECONDITIONS, expected, reply_with
from batonflow.transport.http.routing import Call, route


def _declare(kind: DefinitionKind[Any]) -> None:
    async def list_all(call: Call, query: NamesQuery) -> Page[object]:
        return editing.list_items(call, kind, query)

    async def read(call: Call, name: str) -> web.Response:
        return reply_with(editing.view_of(kind, editing.find(call, kind, name)))

    async def save(call: Call, name: str, body: object) -> web.Response:
        stored, _ = await editing.save(call, kind, name, body, expected(call))
        return reply_with(editing.view_of(kind, stored))

    async def delete(call: Call, name: str) -> Done:
        await editing.delete(call, kind, name, expected(call))
        return Done()

    every, one, struct = f"/api/v1/{kind.section}", f"/api/v1/{kind.section}/{{name}}", kind.stored.struct
    for verb, summary in kind.routes.items():
        name = f"{verb}_{kind.section if verb == 'list' else kind.stored.name}"
        named = functools.partial(route, name=name, tag=kind.section, summary=summary)
        match verb:
            case "list":
                named("GET", every, "viewer", Page[kind.item_type])(list_all)  # type: ignore[name-defined]
            case "read":
                named("GET", one, "viewer", struct)(read)
            case "save":
                named("PUT", one, "author", struct, headers=PRECONDITIONS, hints={"body": struct})(save)
            case "delete":
                named("DELETE", one, "author", headers=PRECONDITIONS)(delete)


for _kind in KINDS:
    _declare(_kind)
