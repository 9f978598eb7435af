"""Who is calling."""

import hmac

from aiohttp import web

from schemas.errors import Unauthorized
from schemas.names import DEFAULT_TENANT
from transport.api.routing import Principal, Role
from transport.services import Services

_NO_ONE = Principal("", "", "viewer")
_FIRST_ADMIN = Principal("admin", DEFAULT_TENANT, "admin")


def authorise(request: web.Request, services: Services, role: Role | None) -> Principal:
    if role is None:
        return _NO_ONE
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    expected = services.settings.token
    if (
        scheme.lower() == "bearer"
        and expected
        and hmac.compare_digest(token.encode(errors="replace"), expected.encode())
    ):
        return _FIRST_ADMIN
    raise Unauthorized("send a valid token, as Authorization: Bearer TOKEN")
