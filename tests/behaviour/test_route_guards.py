"""Walks every route in the OpenAPI document, so that a new one cannot be left open, unguarded or unaudited."""

import asyncio
import contextlib
import dataclasses
import re
from pathlib import Path

import pytest
from aiohttp import web

from batonflow.schemas.access import INCLUDES
from batonflow.services.context import Principal
from batonflow.transport.http import routes
from batonflow.transport.http.openapi import document
from batonflow.transport.http.routing import all_routes
from tests.support.callers import Caller, new_user, with_token
from tests.support.diagrams import chain, element, script
from tests.support.stacks import cluster_only, embedded_only

OPEN = {
    "GET /",
    "GET /assets/{name}",
    "GET /healthz",
    "GET /readyz",
    "POST /api/v1/login",
    "POST /api/v1/setup",
    "POST /api/signal",
    "POST /api/sys/login",
    "POST /api/sys/login/encoded",
    "POST /callbacks/{token}",
}
ONES_OWN_ACCOUNT = {
    "POST /api/v1/logout",
    "POST /api/v1/me/password",
    "POST /api/v1/tokens",
    "DELETE /api/v1/tokens/{id}",
}
UNAUDITED = {
    "POST /api/signal",
    "POST /api/v1/jobs/{job}/runs",
    "POST /callbacks/{token}",
    "POST /api/v1/jobs/{job}/flow/check",
    "POST /api/v1/jobs/{job}/flow/compare",
}
MARK = "confidential"


def operations():
    paths = document()["paths"]
    return [(method.upper(), path, each) for path in paths for method, each in paths[path].items()]


def test_every_module_of_routes_is_listed():
    modules = {path.stem for path in Path(routes.__file__).parent.glob("[a-z]*.py")}
    assert modules == set(re.findall(r"^    (\w+),$", Path(routes.__file__).read_text(), re.MULTILINE))


def example(schema):
    """The least that passes the schema, so that a call gets as far as its handler."""
    if "$ref" in schema:
        return example(document()["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return example(options[0])
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("type") == "object":
        return {name: example(schema["properties"][name]) for name in schema.get("required", ())}
    text = "1.1.1" if "pattern" in schema else "2027-01-04"
    return {"integer": 1, "number": 1, "boolean": False, "array": []}.get(schema.get("type"), text)


async def ask(caller, method, path, operation, names):
    """The status and the first part of the body, which for a stream never ends."""
    given = {"path": {}, "query": {}}
    for parameter in filter(lambda each: each.get("required"), operation["parameters"]):
        given[parameter["in"]][parameter["name"]] = names.get(parameter["name"]) or example(parameter["schema"])
    content = operation.get("requestBody", {}).get("content", {}).get("application/json")
    url, body = caller.url + path.format(**given["path"]), content and example(content["schema"])
    async with caller.session.request(method, url, params=given["query"], json=body, headers=caller.headers) as reply:
        seen = b""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0.5):
                async for piece in reply.content.iter_any():
                    seen += piece
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
        assert reply.status < 500, f"{method} {path}: {seen}"
        return reply.status, seen.decode(errors="replace")


def test_what_is_open_unaudited_or_changed_by_viewers_is_listed():
    routes = {f"{route.method} {route.path}": route for route in all_routes()}
    assert routes.keys() == {f"{method} {path}" for method, path, _ in operations()}
    assert {name for name, route in routes.items() if route.role is None} == OPEN
    changing = {name: route for name, route in routes.items() if route.method != "GET" and "/preview/" not in name}
    assert {name for name, route in changing.items() if not route.audited} == UNAUDITED
    assert {name for name, route in changing.items() if route.role == "viewer"} - UNAUDITED == ONES_OWN_ACCOUNT
    assert all(route.role != "auditor" for route in changing.values())


@embedded_only
@pytest.mark.parametrize("role", [None, *INCLUDES["admin"]])
async def test_every_route_needs_its_role(stack, role):
    caller = await with_token(await new_user(stack, "ann", role)) if role else Caller(stack)
    for method, path, operation in operations():
        status, _ = await ask(caller, method, path, operation, {})
        if f"{method} {path}" in OPEN:
            assert status != 401 or path == "/api/v1/login"
        elif role is None:
            assert status == 401, (method, path)
        else:
            assert status != 401 and (status == 403) == (operation["x-role"] not in INCLUDES[role]), (method, path)


async def test_no_route_shows_or_changes_another_tenants_things(stack):
    """The other tenant's admin knows every name and id."""
    await stack.put("projects/thing", {"description": MARK})
    await stack.put("connections/thing", {"url": f"sqlite:///{stack.folder}/{MARK}.db"})
    await stack.put("parameters/thing", {"type": "string", "value": MARK})
    await stack.put("users/thing", {"password": "long enough", "display_name": MARK})
    await stack.post("tokens", {"name": MARK})
    await stack.put("jobs/thing", {"description": MARK})
    xml = chain(script("first", f"echo {MARK}"), element("userTask", "node", name=MARK), job="thing")
    await stack.publish(xml, "thing")
    await stack.put("jobs/thing/draft", xml + b" ")
    run = await stack.reaches(await stack.start("thing", {"note": MARK}), "node", "waiting")
    eve = await with_token(await new_user(stack, "eve", "admin", "east"))

    async def defaults_things():
        sql = "SELECT kind, name, revision FROM definition WHERE tenant = 'default' ORDER BY kind, name"
        rows = list(map(tuple, await stack.server.app.database.fetch(sql)))
        return rows, [await stack.get(path) for path in ("users", "tokens", "audit", "runs", f"runs/{run['id']}")]

    before = await defaults_things()
    names = {"job": "thing", "name": "thing", "id": run["id"], "node": "node"}
    reading_first = sorted(operations(), key=lambda each: ("GET", "DELETE", "POST", "PUT", "PATCH").index(each[0]))
    for method, path, operation in reading_first:
        status, text = await ask(eve, method, path, operation, names)
        assert MARK not in text, (method, path)
        if operation["x-site-wide"]:
            assert status == 403, (method, path)
        elif "/runs/{id}" in path:
            assert status == 404, (method, path, text)
        elif "{" not in path:
            assert run["id"] not in text, (method, path)
    assert await defaults_things() == before


@embedded_only
async def test_a_wrong_method_gets_405(stack):
    caller = Caller(stack)
    assert "takes GET, PUT" in (await caller.post("jobs/job/flow", status=405))["detail"]
    assert caller.last.headers["Allow"] == "GET, PUT"
    await caller.post("nothing/here", status=404)
    assert caller.last.headers["X-Content-Type-Options"] == "nosniff"


@embedded_only
async def test_a_route_may_authenticate_in_its_own_way(stack, monkeypatch):
    def by_header(request, app):
        if "role" not in request.headers:
            raise web.HTTPUnauthorized(text="its own reply")
        return Principal("service", "default", request.headers["role"])

    [users] = [route for route in all_routes() if route.path == "/api/v1/users"]
    monkeypatch.setattr(
        "batonflow.transport.http.app.all_routes", lambda: [dataclasses.replace(users, authenticate=by_header)]
    )
    await stack.restart()
    assert await stack.get("users", status=401) == "its own reply"
    await Caller(stack, {"role": "viewer"}).get("users", status=403)
    await Caller(stack, {"role": "admin"}).get("users")


@pytest.mark.parametrize("text", ["%00", "%ff%fe", "%ED%A0%80", "é", "bf__.", "x" * 4000], ids=range(6))
@cluster_only
async def test_odd_credentials_and_options_get_a_plain_answer(stack, text):
    await Caller(stack, {"Cookie": f"batonflow_session={text}.x"}).get("me", status=401)
    await Caller(stack, {"Authorization": f"Bearer bf_{text}"}).get("me", status=401)
    await stack.get("me", headers={"Batonflow-Tenant": text}, status=404)
    await stack.put("tenants/east", {}, headers={"Batonflow-Reason": text})
    assert len((await stack.get("audit"))["items"]) == 1
