"""Many definitions at once: applying and exporting them."""

from batonflow.schemas.definitions import Applied, ApplyQuery, Bundle
from batonflow.services.definitions import exporting, saving
from batonflow.transport.http.routing import Call, route


@route("POST", "/api/v1/apply", "author")
async def apply_bundle(call: Call, body: Bundle, query: ApplyQuery) -> Applied:
    """Save all of the definitions or none, and reply with the difference. Others are left as they are."""
    return await saving.apply_bundle(call, body, dry_run=query.dry_run)


@route("GET", "/api/v1/export", "viewer")
async def export_bundle(call: Call) -> Bundle:
    """Every definition, as `apply` takes it. Secrets are left out, and listed in `withheld`."""
    return await exporting.export_bundle(call)
