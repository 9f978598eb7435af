"""Declaring a route. Its handler's annotations give the body, query and reply, for serving and for OpenAPI alike."""

import functools
import importlib
import pkgutil
import typing
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from aiohttp import web

from transport.services import Services

Role = Literal["viewer", "operator", "author", "admin"]
Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])


@dataclass(frozen=True, slots=True)
class Principal:
    user: str
    tenant: str
    role: Role


@dataclass(slots=True)
class Call:
    request: web.Request
    services: Services
    who: Principal


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    role: Role | None  # the least that may call it; None is open to anyone
    handler: Callable[..., Awaitable[Any]]
    hints: dict[str, Any]  # of `body` (a struct, or bytes), `query`, path parameters and `return`
    reply: Any  # a type, or a media type


_routes: list[Route] = []


def route(method: str, path: str, role: Role | None, reply: Any = None) -> Callable[[Handler], Handler]:
    """`reply` is needed only where the handler returns ready-made JSON or a response of its own."""

    def register(handler: Handler) -> Handler:
        hints = typing.get_type_hints(handler)
        _routes.append(Route(method, path, role, handler, hints, reply or hints["return"]))
        return handler

    return register


@functools.cache
def all_routes() -> list[Route]:
    package = importlib.import_module("transport.api.routes")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    return sorted(_routes, key=lambda each: each.path.count("{"))  # a fixed word wins over a parameter
