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
from batonflow.transport.http.scopes import SCOPES
from tests.support.callers import Caller, granted, new_user, with_token
from tests.support.diagrams import chain, element, script, task
from tests.support.messages import define_waiting, send, start_waiting
from tests.support.stacks import cluster_only, embedded_only, eventually

OPEN = {
    "GET /",
    "GET /assets/{name}",
    "GET /healthz",
    "GET /readyz",
    "GET /api/v1/login",
    "POST /api/v1/login",
    "POST /api/v1/login/oidc",
    "POST /api/v1/login/oidc/start",
    "POST /api/v1/setup",
    "POST /api/signal",
    "POST /api/sys/login",
    "POST /api/sys/login/encoded",
    "POST /callbacks/{token}",
    "POST /webhooks/{tenant}/{name}/{key}",
}
ONES_OWN_ACCOUNT = {
    "POST /api/v1/logout",
    "POST /api/v1/me/password",
    "POST /api/v1/tokens",
    "DELETE /api/v1/tokens/{id}",
}
UNAUDITED = {
    "POST /api/v1/login/oidc/start",
    "POST /api/signal",
    "POST /api/v1/jobs/{job}/runs",
    "POST /api/v1/messages/{name}",
    "POST /callbacks/{token}",
    "POST /webhooks/{tenant}/{name}/{key}",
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


async def ask(caller, method, path, operation, names, filled=None):
    """The status and the first part of the body, which for a stream never ends. `filled` gives optional fields."""
    given = {"path": {}, "query": {}}
    for parameter in filter(lambda each: each.get("required"), operation["parameters"]):
        given[parameter["in"]][parameter["name"]] = names.get(parameter["name"]) or example(parameter["schema"])
    content = operation.get("requestBody", {}).get("content", {}).get("application/json")
    url, body = caller.url + path.format(**given["path"]), content and example(content["schema"])
    if filled:
        optional = {each["name"] for each in operation["parameters"] if each["in"] == "query"}
        given["query"] |= {name: filled[name] for name in optional & filled.keys()}
        if isinstance(body, dict) and "$ref" in content["schema"]:
            fields = document()["components"]["schemas"][content["schema"]["$ref"].rpartition("/")[2]]["properties"]
            body |= {name: filled[name] for name in fields.keys() & filled.keys()}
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


def test_every_scope_is_of_a_route_and_fits_its_path():
    paths = {route.name: route.path for route in all_routes()}
    assert SCOPES.keys() <= paths.keys()
    for name, (scope, _) in SCOPES.items():
        assert {"job": "{job}", "run": "/runs/{id}"}.get(scope, "") in paths[name], name


async def _two_projects(stack):
    """All that is project `theirs`'s has that word in its name, and one of its jobs depends on project `own`'s."""
    await stack.put("resources/line", {"capacity": 1})
    for project in ("own", "theirs"):
        await stack.put(f"projects/{project}", {})
    await stack.put("connections/theirs", {"url": f"sqlite:///{stack.folder}/{MARK}.db", "project": "theirs"})
    await stack.put("parameters/theirs", {"type": "string", "value": MARK, "project": "theirs"})
    await stack.put("jobs/own", {"project": "own"})
    await stack.publish(chain(task("node"), job="own"), "own")
    common = {"project": "theirs", "description": MARK, "shared_parameters": ["theirs"]}
    await stack.put(
        "jobs/theirs",
        common | {"triggers": {"theirs": {"type": "cron", "expression": "0 0 0 1 1 ?"}}, "overlap": "allow"},
    )
    xml = chain(script("first", f"echo {MARK}"), element("userTask", "node", name=MARK), job="theirs")
    await stack.publish(xml, "theirs")
    await stack.put("jobs/theirs/draft", xml + b" ")
    await stack.put("jobs/theirs-next", common | {"after": ["own"]})
    await stack.publish(chain(task("node"), job="theirs-next"), "theirs-next")
    for job, source in (("theirs-fails", "exit 1"), ("theirs-holds", "sleep 60")):
        await stack.put(f"jobs/{job}", common | {"resources": ["line"]})
        await stack.publish(chain(script("node", source), job=job), job)
    day = (await stack.start("own", wait=30))["business_date"]
    await eventually(lambda: _has(stack, "runs?job=theirs-next&status=succeeded"))
    await stack.post("jobs/own/redo", {"business_date": day})
    await stack.start("theirs-fails", wait=30)
    await eventually(lambda: _has(stack, "alerts"))
    await stack.reaches(await stack.start("theirs-holds"), "node", "running")
    await stack.put("jobs/theirs-waits", common)
    await define_waiting(stack, "theirs-waits")
    await start_waiting(stack, MARK, "theirs-waits")
    await send(stack, name="theirs-unheard", variables={"note": MARK})
    await stack.start("theirs", at="2099-01-01T00:00:00Z", business_date=day)
    await stack.put("jobs/own", {"project": "own", "resources": ["line"]})
    waiting = await stack.start("own")
    await stack.until(waiting, lambda run: "held by" in str(run))
    return await stack.reaches(await stack.start("theirs"), "node", "waiting"), waiting


async def _has(stack, path, **query):
    return (await stack.get(path, **query))["items"]


async def _project_admin(stack):
    return await with_token(await granted(stack, "eve", "admin:own"))


async def _token_for_a_job(stack):
    return await with_token(stack, jobs=["own"])


@pytest.mark.parametrize("make_caller", [_project_admin, _token_for_a_job])
async def test_no_route_shows_or_changes_another_projects_things(stack, make_caller):
    """The caller first asks for its own things, and then for the others', whose every name and id it knows."""
    theirs, own = await _two_projects(stack)
    eve, day = await make_caller(stack), theirs["business_date"]
    ids = [run["id"] for run in await _has(stack, "runs") if run["job"] != "own"]

    async def their_things():
        sql = "SELECT kind, name, revision FROM definition WHERE name LIKE 'theirs%' ORDER BY kind, name"
        rows = list(map(tuple, await stack.server.app.database.fetch(sql)))
        return rows, await _has(stack, "runs", job="theirs"), await stack.run(theirs), await _has(stack, "triggers")

    before = await their_things()
    reading_first = sorted(operations(), key=lambda each: ("GET", "POST", "PUT", "PATCH", "DELETE").index(each[0]))
    redo = (await _has(stack, "redos"))[0]["id"]
    for method, path, operation in reading_first:
        names = {"job": "theirs", "name": "theirs", "id": theirs["id"], "node": "node", "business_date": day}
        for filled in (None, {"job": "theirs", "run": theirs["id"], "runs": [theirs["id"]], "about": "theirs"}):
            status, text = await ask(eve, method, path, operation, names, filled)
            assert MARK not in text and "theirs-" not in text, (method, path, text)
            assert status != 200 or path.endswith("/compare") or "theirs" not in text, (method, path, text)
            if operation["x-role"] and operation["x-scope"] in ("tenant", "job", "run"):
                assert status in (403, 404), (method, path, text)
        name = "line" if "/resources/" in path else "own"
        names |= {"job": "own", "name": name, "id": redo if "/redos/" in path else own["id"]}
        status, text = await ask(eve, method, path, operation, names)
        assert not any(word in text for word in (MARK, "theirs", *ids)) or "openapi" in path, (method, path, text)
        if method == "GET" and operation["x-scope"] in ("job", "run", "each"):
            assert status != 403, (method, path, text)
    assert await their_things() == before


@embedded_only
async def test_a_token_for_one_action_is_refused_every_other_route(stack):
    run = await stack.play(chain(task("node")))
    starter, allowed = await with_token(stack, role="admin", jobs=["job"], actions=["start"]), set()
    for method, path, operation in operations():
        status, _ = await ask(starter, method, path, operation, {"job": "job", "id": run["id"], "node": "node"})
        follows_a_run = method == "GET" and operation["x-scope"] == "run"
        if status != 403 and operation["x-role"] and operation["x-scope"] != "caller" and not follows_a_run:
            allowed.add(operation["operationId"])
    assert allowed == {"start_run", "start_day", "add_delay", "check_conditions"}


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
