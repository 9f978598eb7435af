"""Runs and late jobs by business date, counted in the database so that only a few rows are read."""

from datetime import date
from typing import get_args

from batonflow.engine.timestamps import DAY_MS, id_prefix
from batonflow.schemas.alerts import Alert
from batonflow.schemas.operations import DayStatistics, RunGroup
from batonflow.schemas.runs import RunSummary, Status
from batonflow.storage.databases.database import Session
from batonflow.storage.tables.alerts import decode_alert
from batonflow.storage.tables.runs import SUMMARY_COLUMNS, summary_of

_GROUP = """
    CASE WHEN status = 'pending' THEN 'waiting' WHEN status <> 'running' THEN status
    WHEN troubles > 0 THEN 'decision' WHEN needs_person > 0 THEN 'person' ELSE status END
"""
_ALERT_DAYS = (-2, 11)  # around a date: zones differ, and a server that was down alerts up to a week late
_EARLIER_DATES = 5

_COUNT_GROUPS = f"SELECT {_GROUP}, count(*) FROM run WHERE tenant = $1 AND business_date = $2 GROUP BY 1"
_LIST_GROUP = f"""
    SELECT {SUMMARY_COLUMNS} FROM run WHERE tenant = $1 AND business_date = $2 AND {_GROUP} = $3
    ORDER BY id DESC LIMIT $4
"""
# A test of the date would invite a walk through every earlier run. These are found by status.
_UNFINISHED_BEFORE = """
    SELECT business_date, count(*) FROM (
        SELECT business_date FROM run WHERE tenant = $1 AND status = 'failed' UNION ALL
        SELECT business_date FROM run WHERE tenant = $1 AND status = 'pending' UNION ALL
        SELECT business_date FROM run WHERE tenant = $1 AND status = 'running'
    ) AS unfinished GROUP BY business_date
"""
_LATE_JOBS = """
    SELECT body FROM alert WHERE tenant = $1 AND id >= $2 AND id < $3 AND kind IN ('deadline', 'late')
    AND NOT EXISTS (
        SELECT 1 FROM run WHERE run.tenant = $1 AND run.job = alert.job AND status = 'succeeded'
        AND business_date = $4
    ) ORDER BY id
"""


async def count_groups(session: Session, tenant: str, day: str) -> dict[str, int]:
    return {row[0]: row[1] for row in await session.fetch(_COUNT_GROUPS, tenant, day)}


async def list_group(session: Session, tenant: str, day: str, group: RunGroup, limit: int) -> list[RunSummary]:
    return [summary_of(row) for row in await session.fetch(_LIST_GROUP, tenant, day, group, limit)]


async def unfinished_before(session: Session, tenant: str, day: str) -> dict[str, int]:
    earlier = [(row[0], row[1]) for row in await session.fetch(_UNFINISHED_BEFORE, tenant) if row[0] < day]
    return dict(sorted(earlier, reverse=True)[:_EARLIER_DATES])


async def late_jobs(session: Session, tenant: str, day: str) -> list[Alert]:
    """An alert's id begins with its time, and the key of these kinds is their business date."""
    days = (date.fromisoformat(day) - date(1970, 1, 1)).days
    first, last = (id_prefix(min((days + shift) * DAY_MS, 16**11 - 1)) for shift in _ALERT_DAYS)
    alerts = (decode_alert(row[0]) for row in await session.fetch(_LATE_JOBS, tenant, first, last, day))
    return list({alert.job: alert for alert in alerts if alert.key == day}.values())


async def daily_statistics(
    session: Session, tenant: str, job: str | None, first: str, last: str
) -> list[DayStatistics]:
    # Naming every status lets one job's dates be found through run_by_outcome.
    sql = f"""
        SELECT business_date, status, count(*), avg(ended_at - started_at), max(ended_at - started_at) FROM run
        WHERE tenant = $1 AND business_date >= $2 AND business_date <= $3
        {f"AND job = $4 AND status IN {get_args(Status)}" if job else ""}
        GROUP BY business_date, status ORDER BY business_date
    """
    days: dict[str, DayStatistics] = {}
    for day, status, count, mean, longest in await session.fetch(sql, tenant, first, last, *([job] if job else [])):
        statistics = days.setdefault(day, DayStatistics(day, {}))
        statistics.outcomes[status] = count
        if status == "succeeded":
            statistics.mean_ms, statistics.longest_ms = round(mean), longest
    return list(days.values())
