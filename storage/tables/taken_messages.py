"""The flows' messages that nodes have taken, and the runs that hold one which a later message has replaced."""

from collections.abc import Collection
from typing import NamedTuple

from batonflow.storage.databases.database import Session
from batonflow.storage.tables.messages import MESSAGE, StoredMessage

# A flow's message names no business date.
_FROM_FLOWS = "address = $1 AND business_date = '' AND id > $2 AND id <= $3 AND origins IS NOT NULL"
_SENT = f"SELECT {', '.join(MESSAGE.columns)} FROM message WHERE {_FROM_FLOWS} ORDER BY id"
_TAKEN = f"""
    SELECT used.message, used.run FROM (SELECT id FROM message WHERE {_FROM_FLOWS}) AS sent
    CROSS JOIN message_match AS used WHERE used.message = sent.id AND used.kind = 'node'
"""
_ACCEPTED = "SELECT up_to FROM accepted_run WHERE run = $1"
_FLAGGED = "SELECT run FROM replaced_file WHERE run = ANY($1)"


class Taken(NamedTuple):
    message: str
    run: str


async def sent_between(session: Session, address: bytes, after: str, last: str) -> list[StoredMessage]:
    """The oldest comes first."""
    return [StoredMessage(*row) for row in await session.fetch(_SENT, address, after, last)]


async def taken_between(session: Session, address: bytes, after: str, last: str) -> list[Taken]:
    return [Taken(*row) for row in await session.fetch(_TAKEN, address, after, last)]


async def accepted_up_to(session: Session, run_id: str) -> str:
    """Empty if nobody has accepted the run as it is."""
    return next((row[0] for row in await session.fetch(_ACCEPTED, run_id)), "")


async def flagged_among(session: Session, run_ids: Collection[str]) -> set[str]:
    return {row[0] for row in await session.fetch(_FLAGGED, list(run_ids))} if run_ids else set()
