"""Runs and late jobs by business date, counted in the database so that only a few rows are read."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, get_args

from batonflow.engine.timestamps import DAY_MS, id_prefix
from batonflow.schemas.alerts import Alert
from batonflow.schemas.operations import DayStatistics, RunGroup
from batonflow.schemas.runs import LIVE, RunSummary, Status
from batonflow.storage.databases.database import Row, Session
from batonflow.storage.tables.alerts import decode_alert
from batonflow.storage.tables.runs import OUTCOME, RERUN_AS, SUMMARY_COLUMNS, summary_of

_GROUP = f"""
    CASE WHEN status = 'pending' THEN 'waiting' WHEN status <> 'running' THEN {OUTCOME}
    WHEN troubles > 0 THEN 'decision' WHEN needs_person > 0 THEN 'person' ELSE status END
"""
_ALERT_DAYS = (-2, 11)  # around a date: zones differ, and a server that was down alerts up to a week late
_EARLIER_DATES = 5

# A test of the date would invite a walk through every earlier run. These are found by status.
_UNFINISHED = f"""
    SELECT business_date, job, status, count(*) FROM (
        SELECT business_date, job, status FROM run WHERE tenant = $1 AND status = 'failed' AND {RERUN_AS} IS NULL
        UNION ALL
        SELECT business_date, job, status FROM run WHERE tenant = $1 AND status = 'pending' UNION ALL
        SELECT business_date, job, status FROM run WHERE tenant = $1 AND status = 'running'
    ) AS unfinished GROUP BY business_date, job, status
"""
_MISSES = """
    SELECT job, name, first_at, last_at, reason FROM trigger_miss
    WHERE tenant = $1 AND last_at >= $2 AND first_at <= $3 AND caught_up < fires ORDER BY first_at DESC
"""
_MADE_UP_FOR = """
    SELECT 1 FROM run WHERE tenant = $1 AND job = $2 AND business_date = $3
    AND status IN ('pending', 'running', 'succeeded', 'failed') AND created_at >= $5
    AND (trigger_name IS NULL OR (trigger_name = $4 AND scheduled_at BETWEEN $5 AND $6)) LIMIT 1
"""
_LATE_JOBS = """
    SELECT body FROM alert WHERE tenant = $1 AND id >= $2 AND id < $3 AND kind IN ('deadline', 'late')
    AND NOT EXISTS (
        SELECT 1 FROM run WHERE run.tenant = $1 AND run.job = alert.job AND status = 'succeeded'
        AND business_date = $4
    ) ORDER BY id
"""


@dataclass
class Scope:
    """The runs of one business date. The present moment also has other dates' runs, which an operator must see."""

    tenant: str
    day: str
    is_now: bool = False
    own_dates: dict[str, str] = field(default_factory=dict)  # the current date of each job that is not on `day`
    jobs: frozenset[str] | None = None  # the only ones to count

    def covers(self, job: str) -> bool:
        return self.jobs is None or job in self.jobs

    def dates_of(self, job: str) -> list[str]:
        return sorted({self.day, self.own_dates.get(job, self.day)})

    def has(self, day: str, job: str, status: str) -> bool:
        return day in self.dates_of(job) or (self.is_now and status in LIVE and day < self.day)

    def _parts(self) -> Iterator[tuple[str, tuple[Any, ...]]]:
        """Tests that no run passes twice, with their arguments from $2. Each can use an index."""
        yield "business_date = $2", (self.day,)
        for status in LIVE if self.is_now else ():
            yield f"status = '{status}' AND business_date || '' < $2", (self.day,)  # by status, as in _UNFINISHED
        for day in set(self.own_dates.values()):
            jobs = [job for job, own in self.own_dates.items() if own == day]
            ended = f" AND status NOT IN {LIVE}" if day < self.day else ""
            yield f"business_date = $2 AND job = ANY($3){ended}", (day, jobs)

    async def select(self, session: Session, columns: str, rest: str) -> list[Row]:
        rows: list[Row] = []
        for test, arguments in self._parts():
            if self.jobs is not None:
                test, arguments = f"{test} AND job = ANY(${len(arguments) + 2})", (*arguments, list(self.jobs))
            sql = f"SELECT {columns} FROM run WHERE tenant = $1 AND {test} {rest}"
            rows += await session.fetch(sql, self.tenant, *arguments)
        return rows


async def count_groups(session: Session, scope: Scope) -> Counter[str]:
    counts: Counter[str] = Counter()
    for group, count in await scope.select(session, f"{_GROUP}, count(*)", "GROUP BY 1"):
        counts[group] += count
    return counts


async def list_group(session: Session, scope: Scope, group: RunGroup, limit: int) -> list[RunSummary]:
    rows = await scope.select(session, SUMMARY_COLUMNS, f"AND {_GROUP} = '{group}' ORDER BY id DESC LIMIT {limit:d}")
    return sorted(map(summary_of, rows), key=lambda run: run.id, reverse=True)[:limit]


async def successes(session: Session, scope: Scope) -> list[Row]:
    """Rows of (id, job, business date)."""
    return await scope.select(session, "id, job, business_date", "AND status = 'succeeded'")


async def list_runs(session: Session, ids: list[str]) -> list[RunSummary]:
    return list(map(summary_of, await session.fetch(f"SELECT {SUMMARY_COLUMNS} FROM run WHERE id = ANY($1)", ids)))


async def unfinished_before(session: Session, scope: Scope) -> dict[str, int]:
    earlier: Counter[str] = Counter()
    for day, job, status, count in await session.fetch(_UNFINISHED, scope.tenant):
        if day < scope.day and scope.covers(job) and not scope.has(day, job, status):
            earlier[day] += count
    return dict(sorted(earlier.items(), reverse=True)[:_EARLIER_DATES])


def _window_ms(day: str) -> list[int]:
    days = (date.fromisoformat(day) - date(1970, 1, 1)).days
    return [min((days + shift) * DAY_MS, 16**11 - 1) for shift in _ALERT_DAYS]


async def late_jobs(session: Session, scope: Scope) -> list[Alert]:
    """An alert's id begins with its time, and the key of these kinds is their business date."""
    late: dict[str, Alert] = {}
    for day in sorted({scope.day, *scope.own_dates.values()}):
        rows = await session.fetch(_LATE_JOBS, scope.tenant, *map(id_prefix, _window_ms(day)), day)
        alerts = (decode_alert(row[0]) for row in rows)
        late |= {alert.job: alert for alert in alerts if alert.key.startswith(day) and day in scope.dates_of(alert.job)}
    return [alert for job, alert in late.items() if scope.covers(job)]


async def misses_around(session: Session, scope: Scope) -> Sequence[Row]:
    """Rows of (job, trigger, first_at, last_at, reason), which may be of nearby dates too."""
    return await session.fetch(_MISSES, scope.tenant, *_window_ms(scope.day))


async def is_made_up_for(
    session: Session, tenant: str, job: str, day: str, trigger: str, first_ms: int, last_ms: int
) -> bool:
    """Whether a late start, a backfill or a start by hand has taken the place of these missed fires."""
    return bool(await session.fetch(_MADE_UP_FOR, tenant, job, day, trigger, first_ms, last_ms))


async def daily_statistics(
    session: Session, tenant: str, jobs: Collection[str] | None, first: str, last: str
) -> list[DayStatistics]:
    # Naming every status lets one job's dates be found through run_by_outcome.
    sql = f"""
        SELECT business_date, {OUTCOME}, count(*), avg(ended_at - started_at), max(ended_at - started_at) FROM run
        WHERE tenant = $1 AND business_date >= $2 AND business_date <= $3
        {"" if jobs is None else f"AND job = ANY($4) AND status IN {get_args(Status)}"}
        GROUP BY 1, 2 ORDER BY business_date
    """
    days: dict[str, DayStatistics] = {}
    for day, status, count, mean, longest in await session.fetch(
        sql, tenant, first, last, *([] if jobs is None else [list(jobs)])
    ):
        statistics = days.setdefault(day, DayStatistics(day, {}))
        statistics.outcomes[status] = count
        if status == "succeeded":
            statistics.mean_ms, statistics.longest_ms = round(mean), longest
    return list(days.values())
