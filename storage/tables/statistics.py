"""Outcomes and durations of runs, by business date."""

from typing import get_args

from batonflow.schemas.operations import DayStatistics
from batonflow.schemas.runs import Status
from batonflow.storage.databases.database import Session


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
