"""Gives every request that changes something its entry in the audit log, no later than the change itself."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

from aiohttp import web

from batonflow.schemas.changes import Waiting
from batonflow.schemas.errors import BadInput, Conflict, Forbidden, NotFound, TooLarge
from batonflow.schemas.values import encode_json
from batonflow.services.changes.holding import hold
from batonflow.services.four_eyes import MustWait, StillWaits
from batonflow.storage import audit
from batonflow.storage.databases.database import StoreDown
from batonflow.transport.http.routing import Call, Route, common_option, refuse_empty_options

log = logging.getLogger(__name__)

AUDIT_WRITER = web.AppKey("audit_writer", audit.AuditWriter)
# After any other error, the request may have taken effect.
_NOTHING_DONE = (BadInput, Conflict, Forbidden, NotFound, TooLarge, web.HTTPException)


async def call_audited(route: Route, call: Call, arguments: dict[str, Any]) -> Any:
    """The entry is written first as unconfirmed, and then confirmed or, if the request is refused, taken back.

    A catalog change confirms it in its own transaction. Open routes change the catalog or nothing, so they write no
    entry ahead, and strangers cannot fill the log.
    """
    request, who = call.request, call.who
    refuse_empty_options(request)
    inputs = arguments.get("body"), arguments.get("query")
    reason = getattr(inputs[0], "reason", "") or common_option(request, "reason")
    address, asked = request.remote or "", f"{route.method} {request.path}"
    intent = audit.Intent(who.tenant, route.name, call.app.clock.now(), who.user, who.via, address, asked, reason)
    intent.signed_in = route.role is not None
    dry_run = any(getattr(given, "dry_run", False) for given in inputs)
    if dry_run or route.role is None or route.commits_audit_entry:
        with audit.acting(intent):
            return await _call_or_hold(route, call, arguments, intent)
    writer = request.app[AUDIT_WRITER]
    await writer.record(intent, confirmed=False)
    try:
        with audit.acting(intent):
            reply = await _call_or_hold(route, call, arguments, intent)
    except _NOTHING_DONE:
        with _keeping_the_reply(intent):
            await writer.take_back(intent)
        raise
    if intent.unconfirmed:
        with _keeping_the_reply(intent):
            await writer.record(intent, confirmed=True)
    return reply


async def _call_or_hold(route: Route, call: Call, arguments: dict[str, Any], intent: audit.Intent) -> Any:
    try:
        return await route.handler(call, **arguments)
    except MustWait as held:
        if route.role is None:
            raise
        waiting = await hold(call, held, route.role, intent)
    except StillWaits as still:
        waiting = Waiting(still.change)
    return web.Response(body=encode_json(waiting), status=202, content_type="application/json")


@contextlib.contextmanager
def _keeping_the_reply(intent: audit.Intent) -> Iterator[None]:
    """The request is over, so its caller must not be told to try again."""
    try:
        yield
    except StoreDown as error:
        log.error("an entry of the audit log stays unconfirmed (%s): %r", error, intent)
