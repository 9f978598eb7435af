"""Declaring a route. Its handler's annotations give the body, query and reply, for serving and for OpenAPI alike."""

import inspect
import typing
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import unquote

from aiohttp import web

from batonflow.schemas.access import Role as Role
from batonflow.schemas.errors import BadInput
from batonflow.services.access.principals import Principal as Principal
from batonflow.services.app import App
from batonflow.services.context import Context

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])
Authenticate = Callable[[web.Request, App], Principal]
OnBadInput = Callable[[web.Request, App, BadInput], Awaitable[None]]

COMMON_OPTIONS = {"tenant": "Batonflow-Tenant", "reason": "Batonflow-Reason"}
_START = "/api/v1/jobs/{job}/runs"  # a run records who started it
_PREVIEWS = "/api/v1/preview/"


def common_option(request: web.Request, name: str) -> str:
    """Any route takes these, as a percent-encoded header or, where no header can be set, in the query."""
    header = request.headers.get(COMMON_OPTIONS[name])
    return unquote(header) if header else request.query.get(name, "")


def refuse_empty_options(request: web.Request) -> None:
    """For a change. An empty value counts as left out, so `?dry_run` would make it, and `?tenant=` in one's own."""
    tenant = COMMON_OPTIONS["tenant"]
    for name, value in (*request.query.items(), (tenant, request.headers.get(tenant))):
        if value == "" and name not in ("reason", "wait"):
            raise BadInput(f"{name[:50]!r} is empty. Give it a value, or leave it out")


@dataclass(slots=True)
class Call(Context):
    """One HTTP request, whose caller has been checked."""

    request: web.Request


@dataclass(frozen=True)
class Operation:
    """What OpenAPI and the audit trail call a route. By default, its handler's name, module and docstring."""

    id: str
    tag: str
    summary: str


@dataclass(frozen=True)
class Route:
    """What `@route` was told, and what it read from the handler."""

    method: str
    path: str
    role: Role | None  # the least that may call it; None is open to anyone
    handler: Callable[..., Awaitable[Any]]
    hints: dict[str, Any]  # of `body` (a struct, or bytes), `query`, path parameters and `return`
    reply: Any  # a type, or a media type
    audited: bool
    site_wide: bool
    authenticate: Authenticate | None
    headers: tuple[str, ...]
    on_bad_input: OnBadInput | None
    operation: Operation


_routes: list[Route] = []


def route(
    method: str,
    path: str,
    role: Role | None,
    reply: Any = None,
    *,
    audited: bool | None = None,
    site_wide: bool = False,
    authenticate: Authenticate | None = None,
    headers: tuple[str, ...] = (),
    on_bad_input: OnBadInput | None = None,
    tag: str = "",
    operation: Operation | None = None,
    body: type | None = None,
) -> Callable[[Handler], Handler]:
    """`reply` is needed only where the handler returns ready-made JSON or a response of its own.

    Every route that needs a role and is not a GET, a start or a preview is `audited` unless it says otherwise.
    A `site_wide` route is only for admins of the default tenant. `authenticate` replaces the check of the token or
    cookie, and raises a Refusal or an aiohttp HTTPException. `headers` names those that the handler reads.
    `on_bad_input` is told of a request that gets 422. `tag` groups it in OpenAPI, by default under its module's name.
    `operation` and `body` are for a handler that serves many types.
    """
    if audited is None:
        audited = role is not None and method != "GET" and path != _START and not path.startswith(_PREVIEWS)

    def register(handler: Handler) -> Handler:
        hints = typing.get_type_hints(handler) | ({"body": body} if body else {})
        own = Operation(handler.__name__, tag or handler.__module__.rpartition(".")[2], inspect.getdoc(handler) or "")
        replies = reply or hints["return"]
        options = (audited, site_wide, authenticate, headers, on_bad_input, operation or own)
        _routes.append(Route(method, path, role, handler, hints, replies, *options))
        return handler

    return register


def all_routes() -> list[Route]:
    return sorted(_routes, key=lambda each: each.path.count("{"))  # a fixed word wins over a parameter
