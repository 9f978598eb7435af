"""The OpenAPI document, generated from the routes and their structs."""

import functools
import re
from importlib.metadata import version
from typing import Any

import msgspec

import batonflow.transport.http.routes  # noqa: F401
from batonflow.schemas.changes import Waiting
from batonflow.schemas.requests import ProblemDocument
from batonflow.transport.http.auth import SESSION_COOKIE
from batonflow.transport.http.routing import Call, Route, all_routes, route

_REFERENCE = "#/components/schemas/{name}"
_SECURITY = {
    "token": {"type": "http", "scheme": "bearer"},
    "session": {"type": "apiKey", "in": "cookie", "name": SESSION_COOKIE},
}


@route("GET", "/api/v1/openapi.json", "viewer", tag="meta")
async def describe_api(call: Call) -> dict[str, Any]:
    """This document."""
    return document()


@functools.cache
def document() -> dict[str, Any]:
    routes = all_routes()
    used = [ProblemDocument, Waiting]
    for each in routes:
        used += [hint for name, hint in each.hints.items() if name not in ("call", "ctx", "expected", "return")]
        used += [] if isinstance(each.reply, str) else [each.reply]
    types = list(dict.fromkeys(used))
    references, components = msgspec.json.schema_components(types, ref_template=_REFERENCE)
    schemas = dict(zip(types, references, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for each in sorted(routes, key=lambda each: each.path):
        paths.setdefault(each.path, {})[each.method.lower()] = _operation(each, schemas, components)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Batonflow", "version": version("batonflow")},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": _SECURITY},
    }


def _operation(route: Route, schemas: dict[Any, Any], components: dict[str, Any]) -> dict[str, Any]:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": schemas[route.hints[name]]}
        for name in re.findall(r"{(\w+)}", route.path)
    ]
    parameters += [{"name": name, "in": "header", "schema": {"type": "string"}} for name in route.headers]
    if query := route.hints.get("query"):
        fields = components[schemas[query]["$ref"].rpartition("/")[2]]
        parameters += [
            {"name": name, "in": "query", "required": name in fields.get("required", ()), "schema": schema}
            for name, schema in fields["properties"].items()
        ]
    if isinstance(route.reply, str):
        reply = {route.reply: {"schema": {"type": "string"}}}
    else:
        reply = {"application/json": {"schema": schemas[route.reply]}}
    refusal = {"application/problem+json": {"schema": schemas[ProblemDocument]}}
    operation: dict[str, Any] = {
        "operationId": route.name,
        "summary": route.summary,
        "tags": [route.tag],
        "x-role": route.role,
        "x-scope": route.scope,
        "x-site-wide": route.site_wide,
        "security": [{scheme: []} for scheme in _SECURITY] if route.role else [],
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done", "content": reply},
            "default": {"description": "Refused", "content": refusal},
        },
    }
    if route.audited and route.role:
        waiting = {"application/json": {"schema": schemas[Waiting]}}
        operation["responses"]["202"] = {"description": "Under four eyes, it may wait for approval", "content": waiting}
    if body := route.hints.get("body"):
        raw = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
        operation["requestBody"] = {
            "content": raw if body is bytes else {"application/json": {"schema": schemas[body]}}
        }
    return operation
