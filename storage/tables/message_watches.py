"""The messages that runs have started on, so that a correction finds those runs."""

from collections.abc import Collection

import msgspec

from batonflow.storage.databases.database import Session, Table
from batonflow.storage.tables.senders import Sender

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

    @property
    def is_of_node(self) -> bool:
        return not self.address


def watch_of_node(run: Sender, old: str, new: str) -> Watch:
    """A node in the run's tree took a message that has been replaced. With no address, no message finds this row."""
    return Watch(run.id, f" {old}", b"", run.business_date, run.job, 0, old, new)


_WATCHES = f"SELECT {', '.join(MESSAGE_WATCH.columns)} FROM message_watch WHERE address = $1"
_OF_DATE = f"{_WATCHES} AND business_date = $2"
_TAKING_UNDATED = f"{_WATCHES} AND takes_undated = 1"
_OF_RUNS = f"SELECT {', '.join(MESSAGE_WATCH.columns)} FROM message_watch WHERE run = ANY($1) ORDER BY seen"
_OF_JOB = f"""
    SELECT {", ".join(f"w.{column}" for column in MESSAGE_WATCH.columns)},
        EXISTS (SELECT 1 FROM replaced_file WHERE run = w.run),
        EXISTS (SELECT 1 FROM run WHERE rerun_of = w.run AND started_at IS NOT NULL)
    FROM run AS r CROSS JOIN message_watch AS w
    WHERE r.tenant = $1 AND r.job = $2 AND r.status IN ('succeeded', 'running', 'failed', 'terminated')
        AND r.business_date = $3 AND w.run = r.id ORDER BY w.run
"""
_UNSTARTED = """
    SELECT rerun_of FROM run WHERE tenant = $1 AND job = $2 AND status = 'pending' AND business_date = $3
        AND started_at IS NULL AND (rerun_of IS NOT NULL OR trigger_name IS NULL AND parent IS NULL)
"""


async def watches_for(session: Session, address: bytes, business_date: str) -> list[Watch]:
    """Those whose condition a message with this date, or with none, would meet."""
    query = (
        session.fetch(_OF_DATE, address, business_date) if business_date else session.fetch(_TAKING_UNDATED, address)
    )
    return [Watch(*row) for row in await query]


async def corrected_watches(session: Session, tenant: str, job: str, business_date: str) -> list[Watch]:
    """The flagged ones: for each address, that of the date's last run, and one for each run's nodes."""
    rows = await session.fetch(_OF_JOB, tenant, job, business_date)
    last: dict[bytes | str, tuple[Watch, bool]] = {}
    for *columns, is_flagged, is_repeated in rows:
        if not (watch := Watch(*columns)).is_of_node:
            last[watch.address] = watch, is_flagged
        elif not is_repeated:
            last[watch.run] = watch, is_flagged
    return [watch for watch, is_flagged in last.values() if is_flagged and watch.seen != watch.used]


async def replaced_in(session: Session, run_ids: Collection[str]) -> list[Watch]:
    """Those of these runs' nodes."""
    return [watch for row in await session.fetch(_OF_RUNS, list(run_ids)) if (watch := Watch(*row)).is_of_node]


async def about_to_repeat(session: Session, tenant: str, job: str, business_date: str) -> set[str | None]:
    """The runs whose reruns have yet to start, and None for such a run that no trigger or call has started."""
    return {row[0] for row in await session.fetch(_UNSTARTED, tenant, job, business_date)}
