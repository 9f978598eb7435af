"""The way back from a run to the message that started it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from batonflow.storage.databases.database import Row, Session
from batonflow.storage.tables.messages import Cause, Origin, causes_in, origins_in

_SENT = "sent.id, sent.state = 'discarded', sent.origins, sent.causes"
_OF_RUNS = f"""
    SELECT started.run, {_SENT} FROM message_match AS started CROSS JOIN message AS sent
    WHERE started.kind = 'trigger' AND started.run = ANY($1) AND sent.id = started.message
"""
_BY_ID = f"SELECT {_SENT} FROM message AS sent WHERE id = ANY($1)"
_DATES = """
    SELECT message, job, business_date FROM missed_message WHERE message = ANY($1)
    UNION SELECT message, run.job, run.business_date FROM message_match AS started CROSS JOIN run
    WHERE message = ANY($1) AND kind = 'trigger' AND run.id = started.run
"""


class Sent(NamedTuple):
    message: str
    is_discarded: bool
    origins: list[Origin]
    causes: list[Cause]


def _sent(message: str, is_discarded: int, origins: str | None, causes: str | None) -> Sent:
    return Sent(message, bool(is_discarded), origins_in(origins), causes_in(causes))


async def messages_of_runs(session: Session, run_ids: Collection[str]) -> dict[str, Sent]:
    """For those that a message started."""
    return {row[0]: _sent(row[1], row[2], row[3], row[4]) for row in await session.fetch(_OF_RUNS, list(run_ids))}


async def read_sent(session: Session, ids: Collection[str]) -> list[Sent]:
    return [_sent(*row) for row in await session.fetch(_BY_ID, list(ids))]


async def dates_of(session: Session, ids: list[str]) -> Sequence[Row]:
    """Rows of (message, job, business date) for the runs that these have started, or should have."""
    return await session.fetch(_DATES, ids) if ids else ()
