"""Exporting and verifying the audit log."""

from aiohttp import web

from batonflow.services.access import audit_proof
from batonflow.transport.http.routing import Call, route

_JSON_LINES = "application/x-ndjson"

route("GET", "/api/v1/audit/verify", "auditor", tag="audit")(audit_proof.verify_audit_log)


@route("GET", "/api/v1/audit/export", "auditor", _JSON_LINES)
async def export_audit_log(call: Call) -> web.StreamResponse:
    """The tenant's whole audit log with its chain of digests, oldest first, as JSON Lines."""
    headers = {"Content-Type": _JSON_LINES, "Content-Disposition": 'attachment; filename="audit.jsonl"'}
    response = web.StreamResponse(headers=headers | {"Cache-Control": "no-store"})
    async for lines in audit_proof.export_lines(call):
        await response.prepare(call.request)  # only now, so that an early failure still gets its status
        await response.write(lines)
    return response
