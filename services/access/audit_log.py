"""Reading the audit log."""

from batonflow.engine.starts import parse_start_time_ms
from batonflow.schemas.access import AuditEntry, AuditQuery
from batonflow.schemas.errors import BadInput
from batonflow.schemas.requests import Page
from batonflow.schemas.sentences import say
from batonflow.services.context import Context
from batonflow.services.paging import first_page
from batonflow.storage import audit


def _moment(field: str, text: str | None, timezone: str) -> int | None:
    try:
        return None if text is None else parse_start_time_ms(text, timezone)
    except BadInput:
        raise BadInput(
            say("{name} is not a date or time. Write it as 2027-01-04 or 2027-01-04T15:30:00+08:00", name=field)
        ) from None


async def list_audit_entries(ctx: Context, query: AuditQuery) -> Page[AuditEntry]:
    """The tenant's changes and interventions, newest first."""
    zone = ctx.app.settings.timezone
    since, until = _moment("since", query.since, zone), _moment("until", query.until, zone)
    items = await audit.read(ctx.app.database, ctx.who.tenant, query, since, until)
    return first_page(items, query.limit, lambda item: item.id)
