"""Messages that a partition has yet to deliver, stored in the commit that caused them."""

from collections.abc import Sequence

from batonflow.storage.databases.database import Row, Session, Table

OUTBOX = Table("outbox", {"id": "text", "part": "integer", "format": "integer", "message": "bytea"})

_UNDELIVERED = "SELECT id, part, message FROM outbox WHERE part = ANY($1) ORDER BY id"


async def undelivered(session: Session, partitions: list[int]) -> Sequence[Row]:
    """Rows of (id, part, message), oldest first."""
    return await session.fetch(_UNDELIVERED, partitions)
