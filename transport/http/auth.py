"""Who is calling, and whether they may."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import cast
from urllib.parse import unquote

from aiohttp import web

from batonflow.schemas.access import INCLUDES, Role, TokenAction
from batonflow.schemas.errors import Forbidden, Refusal, Unauthorized
from batonflow.schemas.sentences import say
from batonflow.services.access import rights
from batonflow.services.access.principals import by_session, by_token, is_of_disabled_user, need_tenant
from batonflow.services.app import App
from batonflow.services.context import Context, Principal
from batonflow.services.runs import need_run
from batonflow.transport.http.routing import Call, Route, common_option
from batonflow.transport.http.scopes import NAMED

SESSION_COOKIE = "batonflow_session"
CSRF_HEADER = "Batonflow-CSRF"
USER_HEADER = "Batonflow-User"  # whom a page shows. Tabs share one cookie, so it may have become another's

_NO_ONE = Principal("", "", "viewer")


def authorise(request: web.Request, app: App, route: Route) -> Principal:
    """`check_subject` must follow, for the job or run that the path names."""
    if route.role is None:
        return _NO_ONE
    who = (route.authenticate or identify)(request, app)
    if route.role not in INCLUDES[who.role] or who.narrowed:
        _check_limited(request, who, route, route.role)
    if route.site_wide and not who.manages_tenants:
        raise Forbidden(say("only an admin of tenant default may do this"))
    return who


def _check_limited(request: web.Request, who: Principal, route: Route, role: Role) -> None:
    if route.scope == "caller":
        return
    if not rights.anywhere(who, role):
        raise Forbidden(say("this needs the role {role}, and you have the role {role2}", role=role, role2=who.role))
    if (
        (route.scope == "tenant" and who.narrowed)
        or (route.scope == "shared" and who.jobs is not None)
        or (route.action is None and who.actions is not None)
    ):
        raise Forbidden(say("a token that is narrowed to jobs or actions may not do this"))
    if route.scope == "tenant":
        raise Forbidden(say("this needs the role {role} for the whole tenant", role=role))
    if route.action == NAMED:
        if named := request.match_info.get("action"):
            rights.need_action(who, cast(TokenAction, named))
    elif (route.scope, route.action) == ("run", "read"):  # whoever starts a run may follow it
        rights.need_action(who, "read", "start")
    elif route.action:
        rights.need_action(who, route.action)


async def check_subject(call: Call, route: Route) -> None:
    if route.role is None or rights.everywhere(call.who, route.role):
        return
    if route.scope == "job":
        call.job = call.request.match_info["job"]
    elif route.scope == "run":
        call.job = (await need_run(call, call.request.match_info["id"])).job
    if call.job is not None:
        rights.need_job(call, route.role, call.job)


@contextlib.contextmanager
def while_authorised(call: Call, route: Route) -> Iterator[None]:
    """Cut a stream off as soon as its reader is logged out, revoked or disabled, or loses its right."""
    request, app = call.request, call.app

    def check_again(_: object) -> None:
        try:
            now = Context(app, authorise(request, app, route))
            if route.role and not rights.everywhere(now.who, route.role):
                rights.need_job(now, route.role, call.job or "")
        except Refusal:
            if request.transport:
                request.transport.close()

    app.catalog.listeners.append(check_again)
    try:
        yield
    finally:
        app.catalog.listeners.remove(check_again)


def identify(request: web.Request, app: App) -> Principal:
    """Read the bearer token or the session cookie."""
    if (header := request.headers.get("Authorization", ""))[:7].lower() == "bearer ":
        who = by_token(app, header[7:].strip())
        if who is None:
            raise Unauthorized(say("the token is wrong, revoked or expired, or its user or tenant is disabled"))
    elif cookie := request.cookies.get(SESSION_COOKIE):
        who = by_session(app, cookie)
        if who is None:
            disabled = is_of_disabled_user(app, cookie)
            raise Unauthorized(say("this user is disabled") if disabled else say("the session has ended. Log in again"))
        if (shown := request.headers.get(USER_HEADER)) and unquote(shown) != who.user:
            raise Unauthorized(say("another user has logged in in this browser"))
        if request.method != "GET":
            check_origin(request, app)
            if CSRF_HEADER not in request.headers:
                raise Forbidden(
                    say("a change made with a session cookie needs the header {csrf_header}", csrf_header=CSRF_HEADER)
                )
    else:
        raise Unauthorized(say("log in, or send a token as Authorization: Bearer TOKEN"))
    tenant = common_option(request, "tenant")
    if tenant and tenant != who.tenant:
        if not who.manages_tenants:
            raise Forbidden(say("only an admin of tenant default may act in another tenant"))
        need_tenant(app.catalog, tenant)
        return dataclasses.replace(who, tenant=tenant)
    return who


def check_origin(request: web.Request, app: App) -> None:
    """Refuse what a page of another site, or of another port on this host, made a browser send."""
    origin = request.headers.get("Origin")
    if not origin or origin.partition("://")[2] == request.host:
        return
    if origin.split("/") != (app.settings.public_url or "").split("/")[:3]:
        remedy = say("Behind a proxy, pass the Host header on or set --public-url")
        raise Forbidden(say("a page at {origin} may not use this server. {remedy}", origin=origin[:200], remedy=remedy))
