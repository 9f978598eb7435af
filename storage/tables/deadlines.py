"""How far each job's deadline has been checked, and the runs that decide it."""

import statistics

from batonflow.storage.databases.database import Row, Session, Table

DEADLINE = Table(
    "deadline",
    {"tenant": "text", "job": "text", "part": "integer", "time_of_day": "text", "checked_until": "bigint"},
    2,
)
_RECENT_RUNS = 10
_FEWEST_RUNS = 3

_READ_CHECKED = f"SELECT {', '.join(DEADLINE.columns)} FROM deadline WHERE part = ANY($1)"
_FURTHEST_RUN = """
    SELECT id, status, started_at FROM run
    WHERE tenant = $1 AND job = $2 AND status = $3 AND business_date = $4 ORDER BY id LIMIT 1
"""
_HAS_RUN_FROM_BEFORE = """
    SELECT 1 FROM run WHERE tenant = $1 AND job = $2 AND business_date = $3 AND created_at <= $4
    AND status IN ('pending', 'running', 'succeeded', 'failed', 'terminated') LIMIT 1
"""
_USUAL_DURATION = f"""
    SELECT ended_at - started_at FROM run WHERE tenant = $1 AND job = $2 AND status = 'succeeded'
    ORDER BY business_date DESC LIMIT {_RECENT_RUNS}
"""


async def read_checked(session: Session, partitions: list[int]) -> list[Row]:
    """Rows of (tenant, job, part, time_of_day, checked_until)."""
    return list(await session.fetch(_READ_CHECKED, partitions))


async def furthest_run(session: Session, tenant: str, job: str, business_date: str) -> Row | None:
    """The (id, status, started_at) of the date's run that has the best chance."""
    for status in ("running", "pending", "failed", "terminated", "skipped"):
        if rows := await session.fetch(_FURTHEST_RUN, tenant, job, status, business_date):
            return rows[0]
    return None


async def has_run_from_before(session: Session, tenant: str, job: str, business_date: str, ms: int) -> bool:
    return bool(await session.fetch(_HAS_RUN_FROM_BEFORE, tenant, job, business_date, ms))


async def usual_duration(session: Session, tenant: str, job: str) -> int | None:
    """The median of its recent successes, in milliseconds."""
    durations = [row[0] for row in await session.fetch(_USUAL_DURATION, tenant, job)]
    return int(statistics.median(durations)) if len(durations) >= _FEWEST_RUNS else None
