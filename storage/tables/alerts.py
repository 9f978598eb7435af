"""Alerts, their deliveries that are still to be made, and how far each job's deadline has been checked."""

import statistics
from collections.abc import Collection, Sequence

import msgspec

from batonflow.schemas.alerts import Alert, AlertView, Delivery
from batonflow.storage.databases.database import Row, Session, Table, readable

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
_UNDELIVERED = "SELECT alert, channel FROM delivery WHERE tenant = $1 AND alert = ANY($2)"
_LIST_ALERTS = """
    SELECT body FROM alert WHERE tenant = $1 AND id < $2 AND ($3 = '' OR job = $3) AND ($4 = '' OR kind = $4)
    AND ($6 = 1 OR job = ANY($7))
    ORDER BY id DESC LIMIT $5
"""
DEADLINE = Table(
    "deadline",
    {
        "tenant": "text",
        "job": "text",
        "part": "integer",
        "time_of_day": "text",
        "checked_until": "bigint",
        "setbacks": "integer",
    },
    2,
)
_RECENT_RUNS = 10
_FEWEST_RUNS = 3

_READ_CHECKED = f"SELECT {', '.join(DEADLINE.columns)} FROM deadline WHERE part = ANY($1)"
_FURTHEST_RUN = """
    SELECT id, status, started_at FROM run
    WHERE tenant = $1 AND job = $2 AND status = $3 AND business_date = $4 ORDER BY id LIMIT 1
"""
_HAS_RUN_FROM_BEFORE = """
    SELECT 1 FROM run WHERE tenant = $1 AND job = $2 AND business_date = $3 AND created_at <= $4
    AND status IN ('pending', 'running', 'succeeded', 'failed', 'terminated') LIMIT 1
"""
_USUAL_DURATION = f"""
    SELECT ended_at - started_at FROM run WHERE tenant = $1 AND job = $2 AND status = 'succeeded'
    ORDER BY business_date DESC LIMIT {_RECENT_RUNS}
"""


async def already_raised(session: Session, digests: list[bytes]) -> set[bytes]:
    return {row[0] for row in await session.fetch(_ALREADY_RAISED, digests)}


async def channels_with_backlog(session: Session, partitions: list[int]) -> Sequence[Row]:
    """Rows of (tenant, channel, part)."""
    return await session.fetch(_CHANNELS_WITH_BACKLOG, partitions)


def _alerts(rows: Sequence[Row]) -> list[Alert]:
    return readable(rows, lambda row: decode_alert(row[0]), "an alert")


async def unsent(session: Session, tenant: str, channel: str, limit: int) -> list[Alert]:
    return _alerts(await session.fetch(_UNSENT, tenant, channel, limit))


async def backlog(session: Session, tenant: str) -> dict[str, tuple[int, str | None]]:
    """For each channel, how many alerts it has yet to take, and why."""
    return {channel: (count, error) for channel, count, error in await session.fetch(_BACKLOG, tenant)}


async def with_deliveries(session: Session, tenant: str, alerts: list[Alert]) -> list[AlertView]:
    """Alerts queue in a channel, so the error that holds up the first holds up them all."""
    waiting = {(row[0], row[1]) for row in await session.fetch(_UNDELIVERED, tenant, [each.id for each in alerts])}
    errors = {name: error for name, (_, error) in (await backlog(session, tenant)).items()}

    def delivery(alert: Alert, channel: str) -> Delivery:
        if (alert.id, channel) not in waiting:
            return Delivery(channel, "sent", None)
        return Delivery(channel, "failing" if errors.get(channel) else "unsent", errors.get(channel))

    return [
        AlertView(**msgspec.structs.asdict(alert), deliveries=[delivery(alert, name) for name in alert.channels or ()])
        for alert in alerts
    ]


async def list_alerts(
    session: Session, tenant: str, job: str, kind: str, before: str | None, limit: int, among: Collection[str] | None
) -> list[Alert]:
    """`among` are the only jobs whose alerts may be listed. None stands for all."""
    rows = await session.fetch(
        _LIST_ALERTS, tenant, before or "g", job, kind, limit, int(among is None), list(among or ())
    )
    return [decode_alert(row[0]) for row in rows]


async def read_checked(session: Session, partitions: list[int]) -> list[Row]:
    """Rows of (tenant, job, part, time_of_day, checked_until, setbacks)."""
    return list(await session.fetch(_READ_CHECKED, partitions))


async def furthest_run(session: Session, tenant: str, job: str, business_date: str) -> Row | None:
    """The (id, status, started_at) of the date's run that has the best chance."""
    for status in ("running", "pending", "failed", "terminated", "skipped"):
        if rows := await session.fetch(_FURTHEST_RUN, tenant, job, status, business_date):
            return rows[0]
    return None


async def has_run_from_before(session: Session, tenant: str, job: str, business_date: str, ms: int) -> bool:
    return bool(await session.fetch(_HAS_RUN_FROM_BEFORE, tenant, job, business_date, ms))


async def usual_duration(session: Session, tenant: str, job: str) -> int | None:
    """The median of its recent successes, in milliseconds."""
    durations = [row[0] for row in await session.fetch(_USUAL_DURATION, tenant, job)]
    return int(statistics.median(durations)) if len(durations) >= _FEWEST_RUNS else None
