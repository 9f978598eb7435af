"""The messages that runs have started on, so that a correction finds those runs."""

from collections.abc import Collection

import msgspec

from batonflow.storage.databases.database import Session, Table

MESSAGE_WATCH = Table(
    "message_watch",
    {
        "run": "text",
        "element": "text",
        "address": "bytea",
        "business_date": "text",
        "job": "text",
        "takes_undated": "integer",
        "used": "text",
        "seen": "text",
    },
    2,
)


class Watch(msgspec.Struct, gc=False):
    """A row of `MESSAGE_WATCH`."""

    run: str
    condition: str
    address: bytes
    business_date: str
    job: str
    takes_undated: int
    used: str  # the message that the run started on
    seen: str  # the last that it was flagged for, or else `used`


_WATCHES = f"SELECT {', '.join(MESSAGE_WATCH.columns)} FROM message_watch WHERE address = $1"
_OF_DATE = f"{_WATCHES} AND business_date = $2"
_TAKING_UNDATED = f"{_WATCHES} AND takes_undated = 1"
_CORRECTED = f"SELECT {', '.join(MESSAGE_WATCH.columns)} FROM message_watch WHERE run = $1 AND seen <> used"
_RERUNS = "SELECT rerun_of, status, started_at FROM run WHERE rerun_of = ANY($1) AND rerun_of IS NOT NULL"


async def watches_for(session: Session, address: bytes, business_date: str) -> list[Watch]:
    """Those whose condition a message with this date, or with none, would meet."""
    query = (
        session.fetch(_OF_DATE, address, business_date) if business_date else session.fetch(_TAKING_UNDATED, address)
    )
    return [Watch(*row) for row in await query]


async def corrected_watches(session: Session, run_id: str) -> list[Watch]:
    return [Watch(*row) for row in await session.fetch(_CORRECTED, run_id)]


async def with_pending_rerun(session: Session, run_ids: Collection[str]) -> set[str]:
    """Those that have a rerun that has yet to start."""
    rows = await session.fetch(_RERUNS, list(run_ids))
    return {id for id, status, started_at in rows if status == "pending" and not started_at}
