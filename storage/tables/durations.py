"""How long jobs took on earlier dates. Reruns are left out, since they may repeat only a part."""

from collections.abc import Collection, Sequence

from batonflow.storage.databases.database import Row, Session

_SUCCESSES = "tenant = $1 AND job = ANY($2) AND status = 'succeeded' AND business_date >= $3 AND business_date < $4"
# A fire that was made up for later, as by a backfill, says nothing of when its inputs come.
_TIMELY_START = (
    "CASE WHEN trigger_name IS NOT NULL AND created_at > scheduled_at + 300000 THEN NULL ELSE started_at END"
)
_BY_DATE = f"""
    SELECT job, business_date, CAST(avg(ended_at - started_at) AS BIGINT), min({_TIMELY_START}) FROM {{runs}}
    AND rerun_of IS NULL AND started_at IS NOT NULL GROUP BY job, business_date
"""
_EACH_DATE = _BY_DATE.format(runs=f"run WHERE {_SUCCESSES}")
_LAST_DATE = _BY_DATE.format(
    runs=f"""
    (SELECT job AS name, max(business_date) AS last_date FROM run WHERE {_SUCCESSES} GROUP BY job) AS latest
    CROSS JOIN run WHERE tenant = $1 AND job = name AND status = 'succeeded' AND business_date = last_date
    """
)
_HAS_RUN = "SELECT 1 FROM run WHERE tenant = $1 AND business_date = $2 AND status = ANY($3) LIMIT 1"


async def durations_between(
    session: Session, tenant: str, jobs: Collection[str], first: str, before: str, *, only_last: bool = False
) -> Sequence[Row]:
    """Rows of (job, business date, mean duration, first start or null)."""
    if not jobs:
        return ()
    return await session.fetch(_LAST_DATE if only_last else _EACH_DATE, tenant, list(jobs), first, before)


async def date_has_run(session: Session, tenant: str, business_date: str, statuses: Collection[str]) -> bool:
    return bool(await session.fetch(_HAS_RUN, tenant, business_date, list(statuses)))
