"""What admission stores, and what it reads from the runs' own rows, which say best whether a run is still live."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from batonflow.schemas.runs import LIVE, Status
from batonflow.storage.databases.database import Row, Session, Table

PENDING_RUN = Table("applicant", {"run": "text", "part": "integer", "body": "bytea"})
ONCE = Table(
    "once", {"tenant": "text", "job": "text", "business_date": "text", "run": "text", "succeeded_at": "bigint"}, 3
)

JobKey = tuple[str, str]
"""Tenant and job."""

_PENDING_RUNS_OF = "SELECT run, body FROM applicant WHERE part = ANY($1)"
_STATUSES_OF_RUNS = "SELECT id, status FROM run WHERE id = ANY($1)"
_RUNNING_RUNS = """
    SELECT job, id, CASE WHEN EXISTS (SELECT 1 FROM early_run WHERE run = id) THEN '' ELSE business_date END,
        troubles + (SELECT count(*) FROM run WHERE root = top.id AND troubles > 0 AND ended_at IS NULL),
        backfill
    FROM run AS top
    WHERE tenant = $1 AND job = ANY($2) AND status = 'running' AND parent IS NULL
"""
# Today's date is too new for PostgreSQL's statistics. If it saw the value, it would expect no rows and read them all.
_THE_DATE = "(SELECT CAST($3 AS TEXT))"
_SUCCESSES = f"""
    SELECT job, min(id) FROM run
    WHERE tenant = $1 AND job = ANY($2) AND status = 'succeeded' AND business_date = {_THE_DATE} AND parent IS NULL
        AND NOT EXISTS (SELECT 1 FROM early_run WHERE run = id)
    GROUP BY job
    UNION ALL SELECT job, run FROM once WHERE tenant = $1 AND job = ANY($2) AND business_date = $3
        AND NOT EXISTS (SELECT 1 FROM early_run WHERE run = once.run)
    UNION ALL SELECT job, id FROM deleted_run
    WHERE tenant = $1 AND job = ANY($2) AND business_date = $3 AND status = 'succeeded' AND parent IS NULL
        AND NOT EXISTS (SELECT 1 FROM early_run WHERE run = id)
"""
_MESSAGE = "message_key, message_work, message_digest"
_DATED = f"id, job, status, ended_at, parent, rerun_of, trigger_name, scheduled_at, started_at, {_MESSAGE}"
# A success still counts once retention has deleted its run, and so does a key's want of one.
_RUNS_FOR_DATE = f"""
    SELECT {_DATED} FROM run
    WHERE tenant = $1 AND job = ANY($2) AND business_date = {_THE_DATE}
        AND status IN ('succeeded', 'pending', 'running', 'failed', 'terminated')
        AND NOT EXISTS (SELECT 1 FROM early_run WHERE run = coalesce(root, id))
    UNION ALL SELECT {_DATED} FROM run
    WHERE tenant = $1 AND job = ANY($2) AND business_date = {_THE_DATE}
        AND status = 'skipped' AND message_key IS NOT NULL AND rerun_of IS NULL
    UNION ALL SELECT run, job, 'succeeded', succeeded_at, NULL, NULL, NULL, succeeded_at, NULL, NULL, NULL, NULL
    FROM once
    WHERE tenant = $1 AND job = ANY($2) AND business_date = $3 AND NOT EXISTS (SELECT 1 FROM run WHERE id = once.run)
        AND NOT EXISTS (SELECT 1 FROM early_run WHERE run = once.run)
    UNION ALL SELECT id, job, status, 0, NULL, rerun_of, trigger_name, {2**62}, NULL, {_MESSAGE} FROM deleted_run
    WHERE tenant = $1 AND job = ANY($2) AND business_date = $3 AND parent IS NULL
        AND (status = 'succeeded' OR message_key IS NOT NULL AND (status = 'terminated' OR rerun_of IS NULL))
        AND NOT EXISTS (SELECT 1 FROM early_run WHERE run = id)
"""
# One statement, or a promise could turn into a run between two reads and be missed by both.
_RUNS_AND_PROMISES = f"""{_RUNS_FOR_DATE}
    UNION ALL SELECT '', job, 'pending', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL FROM promise
    WHERE tenant = $1 AND job = ANY($2) AND business_date = $3 GROUP BY job
    UNION ALL SELECT message, job, 'skipped', NULL, NULL, NULL, trigger_name, NULL, NULL, message_key, NULL, NULL
    FROM missed_message WHERE tenant = $1 AND job = ANY($2) AND business_date = $3
"""
_LATEST_OF_EACH_JOB = f"SELECT job, max(id), max(ended_at) FROM ({_RUNS_FOR_DATE}) AS dated GROUP BY job"
_SKIPPED_FIRES = f"""
    SELECT {_DATED} FROM run WHERE id IN (
        SELECT max(id) FROM run WHERE tenant = $1 AND job = $2 AND status = 'skipped' AND business_date = $3
        AND rerun_of IS NULL AND trigger_name IS NOT NULL AND message_key IS NULL GROUP BY trigger_name
    )
"""
_STATUSES_OF_KEY = "SELECT status FROM run WHERE tenant = $1 AND job = $2 AND business_date = $3 AND message_key = $4"
_UPDATE_STATISTICS = "ANALYZE run, run_input, superseding_run, once"
_JOBS_OF = "SELECT DISTINCT job FROM run WHERE id = ANY($1)"
_NEWEST_OF_EACH_JOB = "SELECT job, max(id) FROM run WHERE tenant = $1 AND business_date = $2 GROUP BY job"


class Running(NamedTuple):
    """A run that holds one of its job's concurrency slots."""

    run_id: str
    business_date: str
    incident_count: int
    backfill: bool = False


class DatedRun(NamedTuple):
    """A run of the business date that a condition asks about."""

    id: str
    job: str
    status: Status
    ended_at: int | None
    parent: str | None
    rerun_of: str | None
    trigger: str | None
    scheduled_at: int | None
    started_at: int | None
    message_key: str | None
    message_work: str | None
    message_digest: str | None

    @property
    def is_missed(self) -> bool:
        """It is no run, but a message that has started none, and `id` is that message's."""
        return self.status == "skipped" and self.ended_at is None


async def pending_runs_of(session: Session, partitions: list[int]) -> Sequence[Row]:
    """Rows of (run, body)."""
    return await session.fetch(_PENDING_RUNS_OF, partitions)


async def still_pending(session: Session, run_ids: Collection[str]) -> set[str]:
    # The status is tested here, or a planner could walk all pending runs by their index.
    rows = await session.fetch(_STATUSES_OF_RUNS, list(run_ids)) if run_ids else ()
    return {row[0] for row in rows if row[1] == "pending"}


async def running_runs(session: Session, jobs: Collection[JobKey]) -> dict[JobKey, list[Running]]:
    """Children hold no concurrency slot, but their incidents count as their root's."""
    names, found = defaultdict(list), defaultdict(list)
    for tenant, job in jobs:
        names[tenant].append(job)
    for tenant, of_tenant in names.items():
        for row in await session.fetch(_RUNNING_RUNS, tenant, of_tenant):
            found[tenant, row[0]].append(Running(row[1], row[2], row[3], bool(row[4])))
    return found


async def successes(session: Session, wanted: Collection[tuple[JobKey, str]]) -> dict[tuple[JobKey, str], str]:
    """A run, other than a child, that has succeeded for each job and business date that has one."""
    names, found = defaultdict(list), {}
    for (tenant, job), day in wanted:
        names[tenant, day].append(job)
    for (tenant, day), jobs in names.items():
        for row in await session.fetch(_SUCCESSES, tenant, jobs, day):
            found[(tenant, row[0]), day] = row[1]
    return found


async def runs_for_date(session: Session, tenant: str, jobs: Collection[str], business_date: str) -> list[DatedRun]:
    """Of those that were skipped, only the ones that a message with a key started."""
    return [DatedRun(*row) for row in await session.fetch(_RUNS_FOR_DATE, tenant, list(jobs), business_date)]


async def runs_and_promises(session: Session, tenant: str, jobs: Collection[str], business_date: str) -> list[DatedRun]:
    """Adds a run with no id for each job for which a flow's message has work to come, and the missed messages."""
    return [DatedRun(*row) for row in await session.fetch(_RUNS_AND_PROMISES, tenant, list(jobs), business_date)]


async def skipped_fires(session: Session, tenant: str, job: str, business_date: str) -> list[DatedRun]:
    """The last of each trigger."""
    return [DatedRun(*row) for row in await session.fetch(_SKIPPED_FIRES, tenant, job, business_date)]


async def is_key_live(session: Session, tenant: str, job: str, business_date: str, key: str) -> bool:
    # The status is tested here, or a planner could walk all the date's live runs by their index.
    return any(row[0] in LIVE for row in await session.fetch(_STATUSES_OF_KEY, tenant, job, business_date, key))


async def jobs_of(session: Session, run_ids: Collection[str]) -> set[str]:
    rows = await session.fetch(_JOBS_OF, list(run_ids)) if run_ids else ()
    return {row[0] for row in rows}


async def newest_of_each_job(session: Session, tenant: str, business_date: str) -> dict[str, str]:
    return {row[0]: row[1] for row in await session.fetch(_NEWEST_OF_EACH_JOB, tenant, business_date)}


async def update_statistics(session: Session) -> None:
    """For PostgreSQL only."""
    await session.fetch(_UPDATE_STATISTICS)


async def latest_of_each_job(session: Session, tenant: str, jobs: Collection[str], day: str) -> Sequence[Row]:
    """Rows of (job, its newest run, the last end of any run or null)."""
    return await session.fetch(_LATEST_OF_EACH_JOB, tenant, list(jobs), day)
