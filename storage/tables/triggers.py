"""Triggers' state and misses."""

from collections.abc import Sequence
from typing import NamedTuple

from batonflow.engine.schedules.timeline import Timeline
from batonflow.engine.timestamps import iso
from batonflow.schemas.firing import Miss
from batonflow.storage.databases.database import Row, Session, Table

TRIGGER_STATE = Table(
    "trigger_state",
    {"tenant": "text", "job": "text", "name": "text", "part": "integer", "status": "text", "record": "bytea"},
    3,
)
TRIGGER_CURSOR = Table(
    "trigger_cursor",
    {"part": "integer", "instant": "bigint", "seen": "bigint", "gap_from": "bigint", "gap_to": "bigint"},
)
EARLY_RUN = Table("early_run", {"run": "text", "business_date": "text"})
TRIGGER_MISS = Table(
    "trigger_miss",
    {
        "tenant": "text",
        "job": "text",
        "first_at": "bigint",
        "name": "text",
        "last_at": "bigint",
        "fires": "integer",
        "caught_up": "integer",
        "reason": "text",
    },
    4,
)

_LAST_SAVES = "SELECT tenant, name, max(saved_at) FROM definition WHERE kind IN ('job', 'flow') GROUP BY tenant, name"
_READ_STATES = "SELECT part, tenant, job, name, record FROM trigger_state WHERE part = ANY($1)"
_READ_TIMELINES = "SELECT part, instant, seen, gap_from, gap_to FROM trigger_cursor WHERE part = ANY($1)"
_FIRED_AFTER = """
    SELECT id, job, trigger_name, scheduled_at, business_date, status, created_at FROM run
    WHERE tenant = $1 AND job = ANY($2) AND scheduled_at > $3 AND trigger_name IS NOT NULL ORDER BY id
"""
_MISSED_AFTER = "SELECT job, first_at, name FROM trigger_miss WHERE tenant = $1 AND job = ANY($2) AND last_at > $3"
_PAUSED_TRIGGERS = "SELECT job, name FROM trigger_state WHERE tenant = $1 AND status = 'paused'"
_PAUSED_AMONG = f"{_PAUSED_TRIGGERS} AND job = ANY($2)"
_DELAYED_STARTS = """
    SELECT id FROM run WHERE tenant = $1 AND business_date = $2 AND status = 'pending' AND gate = 'start_time'
    AND $3 IN ('', job) LIMIT $4
"""
_LIST_MISSES = """
    SELECT first_at, last_at, fires, caught_up, reason FROM trigger_miss
    WHERE tenant = $1 AND job = $2 AND name = $3 AND first_at < $4 ORDER BY first_at DESC LIMIT $5
"""


class FiredRun(NamedTuple):
    id: str
    job: str
    trigger: str
    at: int
    business_date: str
    status: str
    created_at: int


async def last_saves(session: Session) -> Sequence[Row]:
    """Rows of (tenant, job, when it was last saved or published)."""
    return await session.fetch(_LAST_SAVES)


async def read_states(session: Session, partitions: list[int]) -> Sequence[Row]:
    """Rows of (part, tenant, job, name, record)."""
    return await session.fetch(_READ_STATES, partitions)


async def read_timelines(session: Session, partitions: list[int]) -> dict[int, Timeline]:
    return {partition: Timeline(*rest) for partition, *rest in await session.fetch(_READ_TIMELINES, partitions)}


async def fired_after(session: Session, tenant: str, jobs: list[str], time_ms: int) -> list[FiredRun]:
    return [FiredRun(*row) for row in await session.fetch(_FIRED_AFTER, tenant, jobs, time_ms)]


async def missed_after(session: Session, tenant: str, jobs: list[str], time_ms: int) -> Sequence[Row]:
    """Rows of (job, first_at, name)."""
    return await session.fetch(_MISSED_AFTER, tenant, jobs, time_ms)


async def paused_triggers(session: Session, tenant: str) -> set[tuple[str, str]]:
    """Pairs of job and trigger."""
    return {(row[0], row[1]) for row in await session.fetch(_PAUSED_TRIGGERS, tenant)}


async def paused_among(session: Session, tenant: str, jobs: list[str]) -> set[tuple[str, str]]:
    return {(row[0], row[1]) for row in await session.fetch(_PAUSED_AMONG, tenant, jobs)}


async def delayed_starts(session: Session, tenant: str, business_date: str, job: str, limit: int) -> list[str]:
    """An empty `job` stands for all."""
    return [row[0] for row in await session.fetch(_DELAYED_STARTS, tenant, business_date, job, limit)]


async def list_misses(
    session: Session, tenant: str, job: str, trigger: str, before: int | None, limit: int
) -> list[tuple[int, Miss]]:
    """Newest first, each with its first fire's time."""
    rows = await session.fetch(_LIST_MISSES, tenant, job, trigger, 2**62 if before is None else before, limit)
    return [(first, Miss(trigger, iso(first), iso(last), *rest)) for first, last, *rest in rows]
