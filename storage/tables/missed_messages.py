"""The messages that should have started a trigger's run, and have not."""

from collections.abc import Sequence

from batonflow.storage.databases.database import Row, Session, Table

MISSED_MESSAGE = Table(
    "missed_message",
    {
        "message": "text",
        "job": "text",
        "trigger_name": "text",
        "tenant": "text",
        "business_date": "text",
        "message_key": "text",
    },
    3,
)

_OF_TRIGGER = """
    SELECT missed.message, sent.name, sent.correlation_key FROM missed_message AS missed CROSS JOIN message AS sent
    WHERE missed.tenant = $1 AND job = $2 AND trigger_name = $3 AND missed.message > $4
        AND sent.id = missed.message AND expires_at > $5
    ORDER BY missed.message LIMIT $6
"""
_JOBS = "SELECT DISTINCT job FROM missed_message WHERE tenant = $1 AND business_date = $2"


async def missed_by_trigger(
    session: Session, tenant: str, job: str, trigger: str, after: str, now: int, limit: int
) -> Sequence[Row]:
    """Rows of (message, name, key) for those that have not expired, oldest first."""
    return await session.fetch(_OF_TRIGGER, tenant, job, trigger, after, now, limit)


async def jobs_with_misses(session: Session, tenant: str, business_date: str) -> list[str]:
    return [row[0] for row in await session.fetch(_JOBS, tenant, business_date)]
