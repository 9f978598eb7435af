"""Triggers' state and misses."""

import re
from collections.abc import Sequence

from engine.machine.view import iso
from schemas.firing import Miss
from transport.store.database import Row, Session, Table

TRIGGER_STATE = Table(
    "trigger_state",
    {"tenant": "text", "job": "text", "name": "text", "part": "integer", "status": "text", "record": "bytea"},
    3,
)
TRIGGER_CURSOR = Table("trigger_cursor", {"part": "integer", "instant": "bigint"})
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

_SAVED = re.compile(r"^(?:job|flow) ([\w-]+): ", re.MULTILINE)
_RECENT_ENTRIES = 2000


async def recent_saves(session: Session, tenant: str) -> dict[str, int]:
    """When jobs were last saved or published, from the audit entries that were committed with those changes."""
    sql = f"SELECT made_at, subject FROM audit WHERE tenant = $1 ORDER BY id DESC LIMIT {_RECENT_ENTRIES}"
    return {job: at for at, subject in reversed(await session.fetch(sql, tenant)) for job in _SAVED.findall(subject)}


async def read_states(session: Session, partitions: list[int]) -> Sequence[Row]:
    """Rows of (part, tenant, job, name, record)."""
    sql = "SELECT part, tenant, job, name, record FROM trigger_state WHERE part = ANY($1)"
    return await session.fetch(sql, partitions)


async def read_cursors(session: Session, partitions: list[int]) -> dict[int, int]:
    rows = await session.fetch("SELECT part, instant FROM trigger_cursor WHERE part = ANY($1)", partitions)
    return {row[0]: row[1] for row in rows}


async def paused_triggers(session: Session, tenant: str) -> set[tuple[str, str]]:
    """Pairs of job and trigger."""
    rows = await session.fetch("SELECT job, name FROM trigger_state WHERE tenant = $1 AND status = 'paused'", tenant)
    return {(row[0], row[1]) for row in rows}


async def list_misses(
    session: Session, tenant: str, job: str, trigger: str, before: int | None, limit: int
) -> list[tuple[int, Miss]]:
    """Newest first, each with its first fire's time."""
    sql = """
        SELECT first_at, last_at, fires, caught_up, reason FROM trigger_miss
        WHERE tenant = $1 AND job = $2 AND name = $3 AND first_at < $4 ORDER BY first_at DESC LIMIT $5
    """
    rows = await session.fetch(sql, tenant, job, trigger, 2**62 if before is None else before, limit)
    return [(first, Miss(trigger, iso(first), iso(last), *rest)) for first, last, *rest in rows]
