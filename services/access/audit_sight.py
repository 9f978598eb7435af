"""What the auditor of a project sees of an audit entry. Things count as being where they are now."""

import re
from typing import Any

from msgspec.structs import replace

from batonflow.schemas.access import AuditEntry
from batonflow.services.access import rights
from batonflow.services.access.discretion import names_hidden_job
from batonflow.services.context import Context
from batonflow.storage.catalog.kinds import CONNECTION, PARAMETER, Kind

_JOB_IN_REQUEST = re.compile(r"\w+ /api/v1/jobs/([\w-]+)")
_CHANGE = re.compile(r"(\w+) ([\w-]+): ")
_ASKED_FOR = re.compile(r"[a-z]+ (\w+) ([\w-]+)$")  # as a change that waits for a second person lists it
_OF_THE_REVIEW = re.compile(r"change [0-9a-f]+( of |: )")  # who asked, and what became of it
_OF_A_JOB = ("job", "flow", "draft", "holds", "marks")
_OWNED: dict[str, Kind[Any]] = {kind.name: kind for kind in (CONNECTION, PARAMETER)}


def _may_see_change(ctx: Context, change: str) -> bool:
    if not (found := _CHANGE.match(change) or _ASKED_FOR.match(change)):
        return False
    kind, name = found.groups()
    if kind in _OF_A_JOB:
        return rights.on_job(ctx, "auditor", name)
    if kind in _OWNED:
        stored = ctx.app.catalog.get_if_readable(_OWNED[kind], ctx.who.tenant, name)
        return bool(stored and stored.project and rights.in_project(ctx, "auditor", stored.project))
    return kind == "project" and rights.in_project(ctx, "auditor", name)


def as_seen(ctx: Context, entry: AuditEntry) -> AuditEntry | None:
    """An entry that changed many things, as `apply` does, shows only the caller's."""
    in_request = _JOB_IN_REQUEST.match(entry.request)
    if job := entry.run.job if entry.run else in_request and in_request[1]:
        changes = [each for each in entry.changes if _may_see_change(ctx, each) or not names_hidden_job(ctx, each)]
        return replace(entry, changes=changes) if rights.on_job(ctx, "auditor", job) else None
    changes = [each for each in entry.changes if _may_see_change(ctx, each)]
    review = [each for each in entry.changes if _OF_THE_REVIEW.match(each)]
    return replace(entry, changes=review + changes) if changes else None
