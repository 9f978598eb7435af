"""Logging in and out, and one's own account."""

import secrets

from aiohttp import web

from batonflow.schemas.access import (
    LoginMethods,
    LoginRequest,
    Me,
    PasswordRequest,
    ProviderLink,
    ProviderReply,
    SetupRequest,
)
from batonflow.schemas.requests import Done
from batonflow.schemas.values import encode_json
from batonflow.services.access import accounts, logins, sign_in
from batonflow.transport.http.auth import SESSION_COOKIE, check_origin
from batonflow.transport.http.routing import Call, Principal, route

_SIGN_IN_COOKIE = "batonflow_sign_in"  # ties the provider's reply to the browser that was sent there
_SIGN_IN_SECONDS = 900


def _me(call: Call, who: Principal) -> Me:
    narrowed = (None if names is None else sorted(names) for names in (who.jobs, who.actions))
    return Me(
        who.user,
        who.role,
        who.tenant,
        who.manages_tenants,
        accounts.has_password(call.app, who),
        list(who.grants),
        list(who.groups),
        *narrowed,
    )


def _with_cookie(call: Call, reply: object, secret: str, seconds: int, name: str = SESSION_COOKIE) -> web.Response:
    response = web.Response(body=encode_json(reply), content_type="application/json")
    secure = call.request.secure or call.request.headers.get("Origin", "").startswith("https:")
    response.set_cookie(name, secret, max_age=seconds, httponly=True, samesite="Strict", secure=secure)
    return response


@route("GET", "/api/v1/login", None)
async def list_login_methods(call: Call) -> LoginMethods:
    """The ways to log in, besides a local user's password."""
    return LoginMethods(call.app.directories.ldap is not None, call.app.directories.oidc is not None)


@route("POST", "/api/v1/login", None, Me, audited=True)
async def log_in(call: Call, body: LoginRequest) -> web.Response:
    """Start a browser session. Changes made with its cookie also need the header Batonflow-CSRF."""
    check_origin(call.request, call.app)
    who, secret = await sign_in.with_password(call.app, body.name.strip(), body.password, call.request.remote or "")
    return _with_cookie(call, _me(call, who), secret, logins.SESSION_SECONDS)


@route("POST", "/api/v1/login/oidc/start", None, ProviderLink)
async def start_oidc_login(call: Call) -> web.Response:
    """Where to send this browser, to sign in through the OpenID provider."""
    check_origin(call.request, call.app)
    secret = secrets.token_urlsafe(32)
    link = ProviderLink(await sign_in.need_provider(call.app).sign_in_url(secret))
    return _with_cookie(call, link, secret, _SIGN_IN_SECONDS, _SIGN_IN_COOKIE)


@route("POST", "/api/v1/login/oidc", None, Me, audited=True)
async def log_in_with_oidc(call: Call, body: ProviderReply) -> web.Response:
    """Start a browser session with the provider's reply."""
    check_origin(call.request, call.app)
    kept, address = call.request.cookies.get(_SIGN_IN_COOKIE, ""), call.request.remote or ""
    who, secret = await sign_in.with_code(call.app, kept, body.state, body.code, address)
    response = _with_cookie(call, _me(call, who), secret, logins.SESSION_SECONDS)
    response.del_cookie(_SIGN_IN_COOKIE)
    return response


@route("POST", "/api/v1/setup", None, Me, audited=True)
async def set_up(call: Call, body: SetupRequest) -> web.Response:
    """Create the first admin with the link that the server printed, and log in."""
    check_origin(call.request, call.app)
    who, secret = await accounts.create_first_admin(call.app, body)
    return _with_cookie(call, _me(call, who), secret, logins.SESSION_SECONDS)


@route("POST", "/api/v1/logout", "viewer", Done)
async def log_out(call: Call) -> web.Response:
    """End this browser session, on every server."""
    await accounts.log_out(call)
    return _with_cookie(call, Done(), "", 0)


@route("GET", "/api/v1/me", "viewer")
async def read_me(call: Call) -> Me:
    """Who is calling, with which role, and in which tenant."""
    return _me(call, call.who)


route("GET", "/api/v1/me/rights", "viewer", tag="sessions")(accounts.read_my_rights)


@route("POST", "/api/v1/me/password", "viewer")
async def change_password(call: Call, body: PasswordRequest) -> Done:
    """Change one's own password, ending one's other sessions."""
    await accounts.change_password(call, body, call.request.remote or "")
    return Done()
