"""What the messages that flows have sent are yet to do, and the runs that they have started."""

from collections.abc import Collection, Sequence

from batonflow.storage.databases.database import Row, Session, Table

PROMISE = Table(
    "promise", {"holder": "text", "job": "text", "tenant": "text", "business_date": "text", "address": "bytea"}, 2
)
FOR_CONDITIONS = ""  # in place of a job

_FOR_ADDRESS = "SELECT 1 FROM promise WHERE address = $1 AND business_date = $2 LIMIT 1"
_HOLDERS = "SELECT holder FROM promise WHERE tenant = $1 AND job = $2 AND business_date = $3"
_CALLED_BY = "SELECT id, job FROM run WHERE root = ANY($1)"
_STARTED_BY = """
    SELECT sent.name, started.element, started.run FROM message AS sent
    LEFT JOIN message_match AS started ON started.message = sent.id AND started.kind = 'trigger' AND started.job = $2
    WHERE sent.sender = ANY($1) AND sent.sender_date IS NOT NULL
        AND (sent.state <> 'discarded' OR started.message IS NOT NULL)
"""


async def is_on_its_way(session: Session, address: bytes, business_date: str) -> bool:
    """Whether a run of that date has sent a message that is not stored yet."""
    return bool(await session.fetch(_FOR_ADDRESS, address, business_date))


async def unstored_senders(session: Session, tenant: str, job: str, business_date: str) -> set[str]:
    """The runs that have sent a message for the job's trigger that is not stored yet."""
    holders = (row[0].rpartition(":")[0] for row in await session.fetch(_HOLDERS, tenant, job, business_date))
    return set(filter(None, holders))


async def called_by(session: Session, run_ids: Collection[str]) -> dict[str, str]:
    """The job of each run that these have called, at any depth."""
    return {row[0]: row[1] for row in await session.fetch(_CALLED_BY, list(run_ids))} if run_ids else {}


async def started_by(session: Session, run_ids: Collection[str], job: str) -> Sequence[Row]:
    """Rows of (name, trigger, run) for the messages that these runs sent.

    The trigger is null if the message started no run of the job, and the run is null until it has been created.
    """
    return await session.fetch(_STARTED_BY, [f"run:{id}" for id in run_ids], job) if run_ids else ()
