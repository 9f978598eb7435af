"""Replies that stream: a run's log as text, and server-sent events.

A stream of events ends after a while, so that its reader's rights are checked again when it reconnects.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Annotated

import msgspec
from aiohttp import web

from batonflow.schemas.errors import Refusal
from batonflow.schemas.limits import MIB
from batonflow.schemas.messages.runs import ReadRun
from batonflow.schemas.requests import LogQuery, Request, RunQuery
from batonflow.schemas.runs import FINAL
from batonflow.services.flags import with_flags
from batonflow.services.logs import log_text, pieces_after
from batonflow.services.runs import need_run
from batonflow.services.stored_runs import read_run
from batonflow.storage.databases.database import StoreDown
from batonflow.transport.http.routing import Call, route

_STREAM_SECONDS = 30
_QUIET_SECONDS = 10
_VIEW_PAUSE_SECONDS = 0.05
# A huge, busy run is shown less often, so that watching does not slow it. Visits cost more to show than variables.
_VISIT_BYTES_PER_SECOND = 2 * MIB
_VIEW_BYTES_PER_SECOND = 10 * MIB
_LOG_PAUSE_SECONDS = 0.15
_PIECES_AT_ONCE = 16
_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}

Position = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class LogEventsQuery(Request):
    visit: Position
    attempt: Annotated[Position, msgspec.Meta(description="Of the last piece read")] = 0
    sequence: Annotated[Position, msgspec.Meta(description="Of the last piece read")] = 0
    follow: Annotated[bool, msgspec.Meta(description="Wait for more. Otherwise the last event is `end`")] = True


class _Shown(msgspec.Struct):
    status: str
    revision: int
    nodes: msgspec.Raw


def _event(name: str, json: bytes) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (name.encode(), json)


async def _stream(call: Call, events: AsyncIterator[bytes]) -> web.StreamResponse:
    response = web.StreamResponse(headers=_HEADERS)
    await response.prepare(call.request)
    # It is too late for a problem document. The reader gets one when it reconnects.
    with contextlib.suppress(Refusal, StoreDown, TimeoutError, ConnectionError):
        async with asyncio.timeout(_STREAM_SECONDS):
            async for event in events:
                await response.write(event)
    return response


@route("GET", "/api/v1/runs/{id}/events", "viewer", "text/event-stream")
async def watch_run(call: Call, id: str) -> web.StreamResponse:
    """A `run` event holding the run, at once and after each change. The stream lasts 30 seconds."""
    ask, tenant = call.app.router.ask, call.who.tenant
    first = await read_run(call, id, RunQuery())

    async def views() -> AsyncIterator[bytes]:
        view, sent = bytes(first), b""
        while True:
            yield b":\n\n" if view == sent else _event("run", view)
            sent = view
            shown = msgspec.json.decode(view, type=_Shown)
            pause_seconds = max(len(shown.nodes) / _VISIT_BYTES_PER_SECOND, len(view) / _VIEW_BYTES_PER_SECOND)
            await asyncio.sleep(max(_VIEW_PAUSE_SECONDS, pause_seconds))
            if shown.status in FINAL:  # no engine need hold it. A late result shows when the reader reconnects
                await asyncio.sleep(_QUIET_SECONDS)
            else:
                changed = await ask(ReadRun(id, tenant, _QUIET_SECONDS, seen=shown.revision))
                view = bytes(await with_flags(call, changed))

    return await _stream(call, views())


@route("GET", "/api/v1/runs/{id}/logs/events", "viewer", "text/event-stream")
async def watch_log(call: Call, id: str, query: LogEventsQuery) -> web.StreamResponse:
    """A `log` event for each piece of one visit's log, as it is written. The stream lasts up to 30 seconds."""
    await need_run(call, id)

    async def pieces() -> AsyncIterator[bytes]:
        attempt, sequence = query.attempt, query.sequence
        while (connection := call.request.transport) and not connection.is_closing():
            found = await pieces_after(call.app, id, query.visit, attempt, sequence, _PIECES_AT_ONCE)
            for piece in found:
                attempt, sequence = piece.attempt, piece.sequence
                yield _event("log", msgspec.json.encode(piece))
            if len(found) == _PIECES_AT_ONCE:
                continue
            if not query.follow:
                yield _event("end", b"{}")
                return
            await asyncio.sleep(_LOG_PAUSE_SECONDS)

    return await _stream(call, pieces())


@route("GET", "/api/v1/runs/{id}/logs", "viewer", "text/plain", tag="runs")
async def read_logs(call: Call, id: str, query: LogQuery) -> web.StreamResponse:
    """What the run's tasks have logged. A heading starts each attempt, except the first of a named node."""
    await need_run(call, id)
    response = web.StreamResponse(headers={"Content-Type": "text/plain; charset=utf-8"})
    await response.prepare(call.request)
    async for text in log_text(call.app, id, query.node):
        await response.write(text)
    return response
