"""Logging in and out, and one's own account."""

from aiohttp import web

from batonflow.schemas.access import LoginRequest, Me, PasswordRequest, SetupRequest
from batonflow.schemas.requests import Done
from batonflow.schemas.values import encode_json
from batonflow.services.access import accounts, logins
from batonflow.services.access.passwords import encode_password
from batonflow.transport.http.auth import SESSION_COOKIE, check_origin
from batonflow.transport.http.routing import Call, Principal, route


def _me(who: Principal) -> Me:
    narrowed = (None if names is None else sorted(names) for names in (who.jobs, who.actions))
    return Me(
        who.user,
        who.role,
        who.tenant,
        who.manages_tenants,
        who.account is not None,
        list(who.grants),
        list(who.groups),
        *narrowed,
    )


def _with_cookie(call: Call, reply: Me | Done, secret: str, seconds: int) -> web.Response:
    response = web.Response(body=encode_json(reply), content_type="application/json")
    secure = call.request.secure or call.request.headers.get("Origin", "").startswith("https:")
    response.set_cookie(SESSION_COOKIE, secret, max_age=seconds, httponly=True, samesite="Strict", secure=secure)
    return response


@route("POST", "/api/v1/login", None, Me, audited=True)
async def log_in(call: Call, body: LoginRequest) -> web.Response:
    """Start a browser session. Changes made with its cookie also need the header Batonflow-CSRF."""
    check_origin(call.request, call.app)
    name = body.name.strip()
    encoded = encode_password(name, body.password)
    who, secret = await logins.log_in(call.app, name, encoded, call.request.remote or "")
    return _with_cookie(call, _me(who), secret, logins.SESSION_SECONDS)


@route("POST", "/api/v1/setup", None, Me, audited=True)
async def set_up(call: Call, body: SetupRequest) -> web.Response:
    """Create the first admin with the link that the server printed, and log in."""
    check_origin(call.request, call.app)
    who, secret = await accounts.create_first_admin(call.app, body)
    return _with_cookie(call, _me(who), secret, logins.SESSION_SECONDS)


@route("POST", "/api/v1/logout", "viewer", Done)
async def log_out(call: Call) -> web.Response:
    """End this browser session, on every server."""
    await accounts.log_out(call)
    return _with_cookie(call, Done(), "", 0)


@route("GET", "/api/v1/me", "viewer")
async def read_me(call: Call) -> Me:
    """Who is calling, with which role, and in which tenant."""
    return _me(call.who)


route("GET", "/api/v1/me/rights", "viewer", tag="sessions")(accounts.read_my_rights)


@route("POST", "/api/v1/me/password", "viewer")
async def change_password(call: Call, body: PasswordRequest) -> Done:
    """Change one's own password, ending one's other sessions."""
    await accounts.change_password(call, body, call.request.remote or "")
    return Done()
