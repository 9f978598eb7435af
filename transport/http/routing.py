"""Declaring a route. Its handler's annotations give the body, query and reply, for serving and for OpenAPI alike."""

import inspect
import typing
from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, TypeVar
from urllib.parse import unquote

from aiohttp import web

from batonflow.schemas.access import Role as Role
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say
from batonflow.services.app import App
from batonflow.services.context import Context
from batonflow.services.context import Principal as Principal
from batonflow.transport.http.scopes import SCOPES, Needed, Scope

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])
Authenticate = Callable[[web.Request, App], Principal]
OnBadInput = Callable[[web.Request, bytes, App, BadInput], Awaitable[None]]

COMMON_OPTIONS = {"tenant": "Batonflow-Tenant", "reason": "Batonflow-Reason"}
PRECONDITIONS = ("If-Match", "If-None-Match")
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
            raise BadInput(say("{name} is empty. Give it a value, or leave it out", name=repr(name[:50])))


@dataclass(slots=True)
class Call(Context):
    """One HTTP request, whose caller has been checked."""

    request: web.Request
    job: str | None = None  # that the route is about, if the caller's right had to be checked for it


@dataclass(frozen=True)
class Route:
    """One route. Called with a handler, as `@route(...)`, it adds itself to the API."""

    method: str
    path: str
    role: Role | None  # the least that may call it; None is open to anyone
    reply: Any = None  # a type or a media type, where the handler returns ready-made JSON or a response of its own
    _: KW_ONLY
    audited: bool | None = None  # by default, if it needs a role and is not a GET, a start or a preview
    commits_audit_entry: bool = False  # the handler commits `audit.current_row()` with its change, saving two writes
    site_wide: bool = False  # only for admins of the default tenant
    authenticate: Authenticate | None = None  # replaces the usual check; raises a Refusal or an HTTPException
    most_unpacked: int = 0  # bytes that a compressed body may unpack to, if more than any other
    reads_request: bool = False  # the handler reads any query and body itself
    headers: tuple[str, ...] = ()  # those that the handler reads
    on_bad_input: OnBadInput | None = None  # is told of a callback that gets 422, with its body if that was unreadable
    # What OpenAPI and the audit log call it. By default, the handler's name, module and docstring.
    name: str = ""
    tag: str = ""
    summary: str = ""
    # The types of `body` (a struct, or bytes), `query`, path parameters and `return`. These override the handler's.
    hints: dict[str, Any] = field(default_factory=dict)
    handler: Any = None

    @property
    def scope(self) -> Scope:
        return SCOPES[self.name][0] if self.name in SCOPES else "tenant"

    @property
    def action(self) -> Needed:
        return SCOPES[self.name][1] if self.name in SCOPES else None

    def __call__(self, handler: Handler) -> Handler:
        hints = typing.get_type_hints(handler) | self.hints
        changes = self.method != "GET" and self.path != _START and not self.path.startswith(_PREVIEWS)
        declared = replace(
            self,
            handler=handler,
            hints=hints,
            reply=self.reply or hints["return"],
            audited=(self.role is not None and changes) if self.audited is None else self.audited,
            name=self.name or handler.__name__,
            tag=self.tag or handler.__module__.rpartition(".")[2],
            summary=self.summary or inspect.getdoc(handler) or "",
        )
        _routes.append(declared)
        return handler


route = Route
_routes: list[Route] = []


def all_routes() -> list[Route]:
    """In the order to try them: a fixed word wins over a parameter, and starting a run is the busiest route."""
    return sorted(_routes, key=lambda each: (each.path.count("{"), not each.path.endswith("/{job}/runs")))
