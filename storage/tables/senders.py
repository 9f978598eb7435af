"""The runs that have sent messages, with their callers and reruns."""

from collections.abc import Collection

import msgspec

from batonflow.schemas.runs import Status
from batonflow.storage.databases.database import Session

_RUNS = "SELECT id, tenant, job, version, business_date, parent, rerun_of, started_at, status FROM run"
_WITH_RERUNS = f"{_RUNS} WHERE id = ANY($1) UNION ALL {_RUNS} WHERE rerun_of = ANY($1)"
_CALLED = "SELECT DISTINCT job, version FROM run WHERE root = ANY($1)"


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


async def jobs_called_by(session: Session, roots: Collection[str]) -> dict[str, int]:
    """With the latest version of each that they ran."""
    return dict(sorted((row[0], row[1]) for row in await session.fetch(_CALLED, list(roots))))
