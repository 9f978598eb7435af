"""Runs: their journals, their summaries, and the causes that made them."""

import hashlib
from collections.abc import Collection, Sequence
from typing import Any, get_args

from batonflow.engine.machine.state import Run
from batonflow.engine.timestamps import iso, optional_iso
from batonflow.schemas.messages.base import partition_of_run
from batonflow.schemas.runs import LIVE, RunSummary, Status
from batonflow.storage.databases.database import Row, Session, Table

CAUSE = Table("cause", {"digest": "bytea", "run": "text"})
RUN = Table(
    "run",
    {
        "id": "text",
        "tenant": "text",
        "job": "text",
        "version": "integer",
        "status": "text",
        "business_date": "text",
        "scheduled_at": "bigint",
        "created_at": "bigint",
        "started_at": "bigint",
        "ended_at": "bigint",
        "error": "text",
        "parent": "text",
        "trigger_name": "text",
        "rerun_of": "text",
        "gate": "text",
        "troubles": "integer",
        "needs_person": "integer",
        "root": "text",
        "part": "integer",
        "wake_at": "bigint",
        "backfill": "integer",
        "message_key": "text",
        "date_named": "integer",
        "message_work": "text",
        "message_digest": "text",
    },
)
# A rerun takes over from a run and its failed children, unless it ends before it starts.
_RERUNS = """
    FROM run AS later WHERE later.rerun_of IN (
        run.id, CASE run.status WHEN 'failed' THEN run.parent END, CASE run.status WHEN 'failed' THEN run.root END
    ) AND (later.started_at IS NOT NULL OR later.status NOT IN ('skipped', 'terminated'))
"""
RERUN_AS = f"(SELECT max(later.id || '') {_RERUNS})"  # a plain max would invite a walk down the primary key
OUTCOME = f"CASE WHEN status IN ('failed', 'terminated') AND {RERUN_AS} IS NOT NULL THEN 'rerun' ELSE status END"
SUMMARY_COLUMNS = f"""
    id, job, version, status, business_date, scheduled_at, created_at, started_at, ended_at,
    error, parent, trigger_name, rerun_of, gate, troubles, needs_person, {RERUN_AS}
"""
_FAILING = [f"AND status = 'failed' AND {RERUN_AS} IS NULL", "AND status = 'running' AND troubles > 0"]

_RUNS_CAUSED_BY = "SELECT digest, run FROM cause WHERE digest = ANY($1)"
_WAKING_BY = "SELECT wake_at, id FROM run WHERE part = ANY($1) AND wake_at <= $2"
_OVERDUE = (
    "SELECT id, tenant, job, wake_at FROM run WHERE part = ANY($1) AND wake_at < $2 ORDER BY wake_at DESC LIMIT $3"
)
_READ_SUMMARY = f"SELECT {SUMMARY_COLUMNS} FROM run WHERE id = $1 AND tenant = $2"
_TENANT_AND_JOB = "SELECT tenant, job FROM run WHERE id = $1"
_READ_ROW = f"SELECT {', '.join(RUN.columns)} FROM run WHERE id = $1"
_UNFINISHED_CHILDREN = (
    "SELECT id FROM run WHERE root = $2 AND parent = $1 AND status IN ('pending', 'running', 'failed')"
)
_FAILED_DESCENDANTS = "SELECT id FROM run WHERE root = $1 AND status = 'failed'"
_LIVE_RUNS = "SELECT id, job, version FROM run WHERE tenant = $1 AND status IN ('pending', 'running') ORDER BY id"
_UNFINISHED_RUNS = f"""
    SELECT id, job FROM run WHERE tenant = $1 AND job = ANY($2) AND status IN ('pending', 'running', 'failed')
    AND (status <> 'failed' OR {RERUN_AS} IS NULL AND (parent IS NULL OR EXISTS (
        SELECT 1 FROM run AS top WHERE top.id = run.root AND top.status IN ('running', 'failed')
    )))
    ORDER BY status DESC, id DESC LIMIT $3
"""
_STATUSES = """
    SELECT id, status FROM run WHERE id = ANY($1) UNION ALL SELECT id, status FROM deleted_run WHERE id = ANY($1)
"""


def run_row(run: Run, wake_at: int | None, damaged: bool = False) -> tuple[Any, ...]:
    """A `damaged` run may have ended only in memory, so it is listed as running until it is loaded again."""
    spec, caller = run.spec, run.spec.caller
    status, ended_at = ("running", None) if damaged and run.status not in LIVE else (run.status, run.ended_at)
    return (
        run.id,
        spec.tenant,
        spec.job,
        spec.version,
        status,
        spec.business_date,
        spec.scheduled_at,
        run.created_at,
        run.started_at,
        ended_at,
        run.error.message[:2000] if run.error else None,
        caller and caller.run_id,
        spec.trigger,
        spec.rerun_of,
        run.gate if run.status == "pending" else None,
        run.incident_count,
        1 if run.awaiting_person else 0,
        caller and caller.root,
        partition_of_run(run.id),
        wake_at,
        1 if spec.admission and "backfill" in spec.admission else 0,
        spec.message_key,
        1 if spec.date_named else None,
        spec.message_work,
        spec.message_digest,
    )


def summary_of(row: Row) -> RunSummary:
    id, job, version, status, day, scheduled, created, started, ended, error, parent, trigger, rerun, gate, *rest = row
    times = optional_iso(scheduled), iso(created), optional_iso(started), optional_iso(ended)
    needs = bool(rest[0]), bool(rest[1])
    return RunSummary(id, job, version, status, day, *times, error, parent, trigger, rerun, gate, *needs, rest[2])


def cause_digest(tenant: str, job: str, cause: str) -> bytes:
    return hashlib.blake2b(f"{tenant}/{job}/{cause}".encode(), digest_size=16).digest()


async def runs_caused_by(session: Session, digests: list[bytes]) -> dict[bytes, str]:
    return {row[0]: row[1] for row in await session.fetch(_RUNS_CAUSED_BY, digests)}


async def waking_by(session: Session, partitions: list[int], time_ms: int) -> Sequence[Row]:
    """Rows of (wake_at, id)."""
    return await session.fetch(_WAKING_BY, partitions, time_ms)


async def overdue_runs(session: Session, partitions: list[int], now_ms: int, limit: int) -> Sequence[Row]:
    """Rows of (id, tenant, job, wake_at). Those with work to do, whose time is 0, come last."""
    return await session.fetch(_OVERDUE, partitions, now_ms, limit)


async def read_summary(session: Session, tenant: str, run_id: str) -> RunSummary | None:
    rows = await session.fetch(_READ_SUMMARY, run_id, tenant)
    return summary_of(rows[0]) if rows else None


async def list_runs(
    session: Session,
    equal: dict[str, str],
    before: str | None,
    limit: int,
    *,
    failing: bool = False,
    jobs: Collection[str] | None = None,
) -> list[RunSummary]:
    """Newest first. The keys of `equal` are column names, never users' text."""
    tests = " AND ".join(f"{column} = ${number}" for number, column in enumerate(equal, 3))
    values: list[Any] = [*equal.values()]
    if jobs is not None:
        tests += f" AND job = ANY(${len(values) + 3})"
        values.append(list(jobs))
    statuses = (
        [""] if equal.keys() & {"status", "rerun_of"} else [f"AND status = '{each}'" for each in get_args(Status)]
    )
    newest = "ORDER BY id DESC LIMIT $2"
    pages = " UNION ALL ".join(
        f"SELECT id FROM (SELECT id FROM run WHERE id < $1 AND {tests} {status} {newest}) AS page"
        for status in (_FAILING if failing else statuses)
    )
    sql = f"SELECT {SUMMARY_COLUMNS} FROM run WHERE id IN ({pages} {newest}) ORDER BY id DESC"
    return [summary_of(row) for row in await session.fetch(sql, before or "g", limit, *values)]


async def tenant_and_job(session: Session, run_id: str) -> Sequence[Row]:
    """One row, or none if there is no such run."""
    return await session.fetch(_TENANT_AND_JOB, run_id)


async def read_row(session: Session, run_id: str) -> dict[str, Any] | None:
    """By the columns of `RUN`, in their order."""
    rows = await session.fetch(_READ_ROW, run_id)
    return dict(zip(RUN.columns, rows[0], strict=True)) if rows else None


async def unfinished_children(session: Session, run_id: str, root: str) -> list[str]:
    return [row[0] for row in await session.fetch(_UNFINISHED_CHILDREN, run_id, root)]


async def live_runs(session: Session, tenant: str) -> Sequence[Row]:
    """Rows of (id, job, version)."""
    return await session.fetch(_LIVE_RUNS, tenant)


async def unfinished_runs(session: Session, tenant: str, jobs: list[str], limit: int) -> Sequence[Row]:
    """Rows of (id, job): the live runs, and then the failed ones that are still to be dealt with."""
    return await session.fetch(_UNFINISHED_RUNS, tenant, jobs, limit)


async def failed_descendants(session: Session, root: str) -> list[str]:
    return [row[0] for row in await session.fetch(_FAILED_DESCENDANTS, root)]


async def statuses_of(session: Session, run_ids: list[str]) -> dict[str, Status]:
    return {row[0]: row[1] for row in await session.fetch(_STATUSES, run_ids)}
