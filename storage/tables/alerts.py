"""Alerts, and their deliveries that are still to be made."""

from collections.abc import Sequence

import msgspec

from batonflow.schemas.alerts import Alert
from batonflow.storage.databases.database import Row, Session, Table

ALERT = Table(
    "alert",
    {
        "tenant": "text",
        "id": "text",
        "digest": "bytea",
        "job": "text",
        "raised_at": "bigint",
        "kind": "text",
        "body": "bytea",
    },
    2,
)
DELIVERY = Table(
    "delivery", {"tenant": "text", "channel": "text", "alert": "text", "part": "integer", "error": "text"}, 3
)

decode_alert = msgspec.json.Decoder(Alert).decode

_ALREADY_RAISED = "SELECT digest FROM alert WHERE digest = ANY($1)"
_CHANNELS_WITH_BACKLOG = "SELECT DISTINCT tenant, channel, part FROM delivery WHERE part = ANY($1)"
_UNSENT = """
    SELECT body FROM delivery JOIN alert ON alert.tenant = delivery.tenant AND alert.id = delivery.alert
    WHERE delivery.tenant = $1 AND channel = $2 ORDER BY alert.id LIMIT $3
"""
_BACKLOG = "SELECT channel, count(*), max(error) FROM delivery WHERE tenant = $1 GROUP BY channel"
_LIST_ALERTS = """
    SELECT body FROM alert WHERE tenant = $1 AND id < $2 AND ($3 = '' OR job = $3) AND ($4 = '' OR kind = $4)
    ORDER BY id DESC LIMIT $5
"""


async def already_raised(session: Session, digests: list[bytes]) -> set[bytes]:
    return {row[0] for row in await session.fetch(_ALREADY_RAISED, digests)}


async def channels_with_backlog(session: Session, partitions: list[int]) -> Sequence[Row]:
    """Rows of (tenant, channel, part)."""
    return await session.fetch(_CHANNELS_WITH_BACKLOG, partitions)


async def unsent(session: Session, tenant: str, channel: str, limit: int) -> list[Alert]:
    return [decode_alert(row[0]) for row in await session.fetch(_UNSENT, tenant, channel, limit)]


async def backlog(session: Session, tenant: str) -> dict[str, tuple[int, str | None]]:
    """For each channel, how many alerts it has yet to take, and why."""
    return {channel: (count, error) for channel, count, error in await session.fetch(_BACKLOG, tenant)}


async def list_alerts(
    session: Session, tenant: str, job: str, kind: str, before: str | None, limit: int
) -> list[Alert]:
    return [decode_alert(row[0]) for row in await session.fetch(_LIST_ALERTS, tenant, before or "g", job, kind, limit)]
