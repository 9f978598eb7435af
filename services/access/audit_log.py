"""Reading the audit log."""

from msgspec.structs import replace

from batonflow.engine.starts import parse_start_time_ms
from batonflow.schemas.access import AuditEntry, AuditQuery
from batonflow.schemas.errors import BadInput
from batonflow.schemas.requests import Page
from batonflow.schemas.sentences import say
from batonflow.services.access import rights
from batonflow.services.access.audit_sight import as_seen
from batonflow.services.context import Context
from batonflow.services.paging import first_page
from batonflow.storage import audit

_READ_AT_A_TIME = 500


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
    if not rights.everywhere(ctx.who, "auditor"):
        return await _entries_of_projects(ctx, query, since, until)
    items = await audit.read(ctx.app.database, ctx.who.tenant, query, since, until)
    return first_page(items, query.limit, lambda item: item.id)


async def _entries_of_projects(
    ctx: Context, query: AuditQuery, since: int | None, until: int | None
) -> Page[AuditEntry]:
    """The text is looked for only in what the caller sees, or a search would tell of the rest."""
    items: list[AuditEntry] = []
    cursor = query.cursor
    while len(items) <= query.limit:
        stretch = replace(query, cursor=cursor, limit=_READ_AT_A_TIME)
        read = await audit.read(ctx.app.database, ctx.who.tenant, stretch, since, until)
        seen = filter(None, (as_seen(ctx, entry) for entry in read))
        items += (entry for entry in seen if (query.about or "") in audit.subject_of(entry))
        if len(read) <= _READ_AT_A_TIME:
            break
        cursor = read[-1].id
    return first_page(items, query.limit, lambda item: item.id)
