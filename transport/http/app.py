"""Serves the declared routes: checks the caller, reads the request, and writes the reply or the problem."""

import contextlib
import logging
import typing
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import msgspec
from aiohttp import web

import batonflow.transport.http.openapi  # noqa: F401 (it declares its own route, and imports the others)
from batonflow.engine.json_bodies import json_reader
from batonflow.schemas.errors import BadInput, NotFound, Refusal, Unavailable
from batonflow.schemas.limits import MAX_REQUEST_BYTES, MIB
from batonflow.schemas.requests import ProblemDocument, Request, WaitQuery
from batonflow.schemas.sentences import Language, Sentence, say, translated
from batonflow.schemas.sentences.validation import say_invalid
from batonflow.schemas.values import encode_json
from batonflow.services.app import App
from batonflow.services.definitions.editing import Expected, View
from batonflow.services.messaging.router import PATIENCE_SECONDS
from batonflow.storage.audit import AuditWriter
from batonflow.storage.catalog.drafts import etag
from batonflow.storage.databases.database import StoreDown, StoreRefused
from batonflow.transport.http.auditing import AUDIT_WRITER, call_audited
from batonflow.transport.http.auth import authorise, check_subject, while_authorised
from batonflow.transport.http.bodies import BODIES, SMALL_BODY_BYTES, Bodies
from batonflow.transport.http.monitoring import has_metrics_token
from batonflow.transport.http.routing import COMMON_OPTIONS, Call, Route, all_routes

log = logging.getLogger(__name__)

_PIECE_BYTES = MIB
LANGUAGE_HEADER = "Batonflow-Language"  # for warnings, whose header has no room for codes and values
_MOST_WARNINGS, _WARNING_BYTES = 10, 3000  # proxies limit the size of headers
_read_no_fields = json_reader(Request | None)
_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


class WrongMethod(Refusal):
    """The path exists, but not with this method."""

    status = 405


def create_app(app: App) -> web.Application:
    web_app, bodies = web.Application(), Bodies()
    web_app[AUDIT_WRITER] = AuditWriter(app.database)
    web_app[BODIES] = bodies
    for route in all_routes():
        web_app.router.add_route(route.method, route.path, _handler_for(route, app, bodies))
    web_app.router.add_route("*", "/{path:.*}", _no_such_route)
    web_app.on_response_prepare.append(_forbid_sniffing)
    return web_app


async def _forbid_sniffing(request: web.Request, response: web.StreamResponse) -> None:
    response.headers["X-Content-Type-Options"] = "nosniff"


async def _no_such_route(request: web.Request) -> web.Response:
    methods = {method for resource in request.app.router.resources() for method in (await resource.resolve(request))[1]}
    if allowed := ", ".join(sorted(methods - {"*"})):
        response = problem(WrongMethod(f"{request.raw_path} takes {allowed}, not {request.method}"))
        response.headers["Allow"] = allowed
        return response
    return problem(
        NotFound(
            say(
                "there is no route {method} {raw_path}. See /api/v1/openapi.json",
                method=request.method,
                raw_path=request.raw_path,
            )
        )
    )


def problem(refusal: Refusal) -> web.Response:
    status = refusal.status
    detail = str(refusal) if isinstance(str(refusal), Sentence) else str(refusal).encode(errors="replace").decode()
    document = ProblemDocument(HTTPStatus(status).phrase, status, detail, refusal.problems)
    headers = _HEADERS_BY_STATUS.get(status)
    return web.Response(
        body=encode_json(document), status=status, content_type="application/problem+json", headers=headers
    )


def _handler_for(route: Route, app: App, bodies: Bodies) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
    body_type, query_type = route.hints.get("body"), route.hints.get("query")
    read_body = bytes if body_type is bytes else body_type and json_reader(body_type)
    changes = route.method != "GET"
    takes_nothing = changes and not route.reads_request  # beyond what it declares
    most_bytes = MAX_REQUEST_BYTES if route.role or route.on_bad_input else SMALL_BODY_BYTES  # callbacks carry results
    streams = route.reply == "text/event-stream"
    choices = {name: typing.get_args(hint) for name, hint in route.hints.items() if f"{{{name}}}" in route.path}

    async def handle(request: web.Request) -> web.StreamResponse:
        data = b""
        try:
            # Metrics are wanted most while the database is away.
            if route.role and not (route.path == "/metrics" and has_metrics_token(request, app.settings)):
                await app.catalog.ensure_current(PATIENCE_SECONDS if changes else 0)
            call = Call(app, authorise(request, app, route), request)
            arguments: dict[str, Any] = dict(request.match_info)
            for name, value in arguments.items():
                if not value.isprintable() or (choices[name] and value not in choices[name]):
                    raise NotFound(say("there is no {name} {value}", name=name, value=repr(value)))
            await check_subject(call, route)
            if query_type:
                arguments["query"] = _read_query(request, query_type)
            elif takes_nothing and request.query_string:
                _read_query(request, WaitQuery)  # ?dry_run=true or ?success=false must not go unread
            if read_body:
                data = await bodies.read(request, call.who.tenant, most_bytes, route.most_unpacked)
                arguments["body"] = read_body(data)
                data = b""  # the reply may be a long wait away
            elif takes_nothing and request.body_exists:
                _read_no_fields(await bodies.read(request, call.who.tenant, most_bytes))
            if "expected" in route.hints:
                arguments["expected"] = Expected(
                    request.headers.get("If-Match"), request.headers.get("If-None-Match") == "*"
                )
            if route.audited:
                reply = await call_audited(route, call, arguments)
                app.audit_chain.note_written()
            elif streams:
                with while_authorised(call, route):
                    reply = await route.handler(call, **arguments)
            else:
                reply = await route.handler(call, **arguments)
        except Refusal as refusal:
            refusal.__traceback__ = None  # its frames form a cycle, which would keep a large body in memory
            if route.on_bad_input and isinstance(refusal, BadInput):
                await route.on_bad_input(request, data, app, refusal)
            return problem(refusal)
        except web.HTTPException:
            raise
        except StoreRefused as error:
            log.warning("%s", error)
            return problem(BadInput(str(error)))
        except StoreDown as error:
            log.warning("%s", error)
            return problem(Unavailable(say("the database is not answering")))
        except ConnectionError:
            return web.Response(status=499)  # the client has gone
        except Exception:
            log.exception("%s %s failed", route.method, route.path)
            return problem(Refusal(say("an internal error occurred; the server's log has the details")))
        if type(reply) is msgspec.Raw:
            if len(reply) > _PIECE_BYTES:
                return await _send_in_pieces(request, memoryview(reply))
        elif type(reply) is View:
            return _reply_with_etag(reply, "zh" if request.headers.get(LANGUAGE_HEADER) == "zh" else "en")
        elif isinstance(reply, web.StreamResponse):
            return reply
        return web.Response(body=encode_json(reply), content_type="application/json")

    return handle


async def _send_in_pieces(request: web.Request, json: memoryview) -> web.StreamResponse:
    """Handed over whole, a large reply would be copied several times."""
    response = web.StreamResponse(headers={"Content-Type": "application/json", "Content-Length": str(len(json))})
    with contextlib.suppress(ConnectionError):
        await response.prepare(request)
        for start in range(0, len(json), _PIECE_BYTES):
            await response.write(json[start : start + _PIECE_BYTES])
    return response


def _read_query(request: web.Request, query_type: Any) -> Any:
    given = {name: value for name, value in request.query.items() if value and name not in COMMON_OPTIONS}
    if not all(map(str.isprintable, given.values())):
        raise BadInput(say("the query holds a control character"))
    try:
        return msgspec.convert(given, query_type, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(say("the query is not valid: {error}", error=say_invalid(error))) from None


def _reply_with_etag(view: View, language: Language) -> web.Response:
    reply = web.Response(body=encode_json(view.body), content_type="application/json")
    reply.headers["ETag"] = etag(view.digest)
    room = _WARNING_BYTES
    for warning in view.warnings[:_MOST_WARNINGS]:
        header = quote(f"{warning.element}: {translated(warning.cause, language)}", safe=" :`()*>")
        if (room := room - len(header)) >= 0:
            reply.headers.add("Batonflow-Warning", header)
    return reply
