"""Alerts, and their deliveries that are still owed."""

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


async def already_raised(session: Session, digests: list[bytes]) -> set[bytes]:
    return {row[0] for row in await session.fetch("SELECT digest FROM alert WHERE digest = ANY($1)", digests)}


async def channels_owed(session: Session, partitions: list[int]) -> Sequence[Row]:
    """Rows of (tenant, channel, part)."""
    return await session.fetch("SELECT DISTINCT tenant, channel, part FROM delivery WHERE part = ANY($1)", partitions)


async def unsent(session: Session, tenant: str, channel: str, limit: int) -> list[Alert]:
    sql = """
        SELECT body FROM delivery JOIN alert ON alert.tenant = delivery.tenant AND alert.id = delivery.alert
        WHERE delivery.tenant = $1 AND channel = $2 ORDER BY alert.id LIMIT $3
    """
    return [decode_alert(row[0]) for row in await session.fetch(sql, tenant, channel, limit)]


async def backlog(session: Session, tenant: str) -> dict[str, tuple[int, str | None]]:
    """For each channel, how many alerts it has yet to take, and why."""
    sql = "SELECT channel, count(*), max(error) FROM delivery WHERE tenant = $1 GROUP BY channel"
    return {channel: (count, error) for channel, count, error in await session.fetch(sql, tenant)}


async def list_alerts(
    session: Session, tenant: str, job: str, kind: str, before: str | None, limit: int
) -> list[Alert]:
    sql = """
        SELECT body FROM alert WHERE tenant = $1 AND id < $2 AND ($3 = '' OR job = $3) AND ($4 = '' OR kind = $4)
        ORDER BY id DESC LIMIT $5
    """
    return [decode_alert(row[0]) for row in await session.fetch(sql, tenant, before or "g", job, kind, limit)]
