"""The runs that have sent messages, with their callers and reruns."""

from collections.abc import Collection

import msgspec

from batonflow.schemas.runs import Status
from batonflow.storage.databases.database import Session

_RUNS = "SELECT id, tenant, job, version, business_date, parent, rerun_of, started_at, status FROM run"
_WITH_RERUNS = f"{_RUNS} WHERE id = ANY($1) UNION ALL {_RUNS} WHERE rerun_of = ANY($1)"
_CALLED = "SELECT DISTINCT job, version FROM run WHERE root = ANY($1)"
_SENDING = """
    SELECT DISTINCT sender_work, sender_root FROM message CROSS JOIN run
    WHERE sender_work = ANY($1) AND sender_root > $2 AND state <> 'discarded'
    AND run.id = sender_root AND run.trigger_name IS NULL
"""
_DISCARDED = "SELECT id FROM message WHERE id = ANY($1) AND state = 'discarded'"


class Sender(msgspec.Struct, gc=False):
    """Part of a row of `RUN`."""

    id: str
    tenant: str
    job: str
    version: int
    business_date: str
    parent: str | None
    rerun_of: str | None
    started_at: int | None
    status: Status


async def with_reruns(session: Session, ids: Collection[str]) -> list[Sender]:
    """These runs, and those that repeat them directly."""
    return [Sender(*row) for row in await session.fetch(_WITH_RERUNS, list(ids))]


async def roots_sending(session: Session, works: Collection[str], after: str) -> list[tuple[str, str]]:
    """Pairs of a work and a later root that has sent it, and that no trigger started."""
    return [(row[0], row[1]) for row in await session.fetch(_SENDING, list(works), after)]


async def discarded_among(session: Session, message_ids: Collection[str]) -> set[str]:
    return {row[0] for row in await session.fetch(_DISCARDED, list(message_ids))}


async def jobs_called_by(session: Session, roots: Collection[str]) -> dict[str, int]:
    """With the latest version of each that they ran."""
    return dict(sorted((row[0], row[1]) for row in await session.fetch(_CALLED, list(roots))))
