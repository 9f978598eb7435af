"""The OpenAPI document, generated from the routes and their structs."""

import functools
import re
from importlib.metadata import version
from typing import Any

import msgspec

from batonflow.schemas.requests import ProblemDocument
from batonflow.transport.http.auth import SESSION_COOKIE
from batonflow.transport.http.routing import Route, all_routes

_REFERENCE = "#/components/schemas/{name}"
_SECURITY = {
    "token": {"type": "http", "scheme": "bearer"},
    "session": {"type": "apiKey", "in": "cookie", "name": SESSION_COOKIE},
}


@functools.cache
def document() -> dict[str, Any]:
    routes = all_routes()
    used = [ProblemDocument]
    for route in routes:
        used += [hint for name, hint in route.hints.items() if name not in ("call", "return")]
        used += [] if isinstance(route.reply, str) else [route.reply]
    types = list(dict.fromkeys(used))
    references, components = msgspec.json.schema_components(types, ref_template=_REFERENCE)
    schemas = dict(zip(types, references, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for route in sorted(routes, key=lambda each: each.path):
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas, components)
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
        "operationId": route.operation.id,
        "summary": route.operation.summary,
        "tags": [route.operation.tag],
        "x-role": route.role,
        "x-site-wide": route.site_wide,
        "security": [{scheme: []} for scheme in _SECURITY] if route.role else [],
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done", "content": reply},
            "default": {"description": "Refused", "content": refusal},
        },
    }
    if body := route.hints.get("body"):
        raw = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
        operation["requestBody"] = {
            "content": raw if body is bytes else {"application/json": {"schema": schemas[body]}}
        }
    return operation
