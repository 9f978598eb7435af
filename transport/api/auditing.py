"""Gives every request that changes something its entry in the audit log."""

import logging
from typing import Any

from aiohttp import web

from transport import audit
from transport.api.routing import Call, Route, common_option
from transport.store.database import StoreDown

log = logging.getLogger(__name__)

AUDIT_WRITER = web.AppKey("audit_writer", audit.AuditWriter)


async def call_audited(route: Route, call: Call, arguments: dict[str, Any]) -> Any:
    """A catalog change writes the entry in its own transaction. Anything else is recorded once it has succeeded."""
    request, who = call.request, call.who
    inputs = arguments.get("body"), arguments.get("query")
    reason = getattr(inputs[0], "reason", "") or common_option(request, "reason")
    intent = audit.Intent(
        who.tenant,
        route.handler.__name__,
        call.services.clock.now(),
        who.user,
        who.via,
        request.remote or "",
        f"{route.method} {request.path}",
        reason,
    )
    with audit.acting(intent):
        reply = await route.handler(call, **arguments)
    if not intent.recorded and not any(getattr(given, "dry_run", False) for given in inputs):
        try:
            await call.request.app[AUDIT_WRITER].record(intent)
        except StoreDown as error:  # it has happened, so the caller must not be told to try again
            log.error("cannot write to the audit log (%s): %r", error, intent)
    return reply
