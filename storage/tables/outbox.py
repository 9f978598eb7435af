"""What a partition has yet to deliver, stored in the commit that caused it: messages, and runs' changes of status."""

from collections.abc import Sequence

from batonflow.storage.databases.database import Row, Session, Table

OUTBOX = Table("outbox", {"id": "text", "part": "integer", "format": "integer", "message": "bytea"})

_OLDEST = "SELECT id FROM outbox WHERE part = ANY($1) ORDER BY id LIMIT 1"
_UNDELIVERED = "SELECT id, part, message FROM outbox WHERE part = ANY($1) ORDER BY id"

# The changes of status that NATS does not have yet, one row for each commit.
STATUS_EVENT = Table("status_event", {"id": "text", "part": "integer", "messages": "bytea"})
_READ_PAGE = "SELECT id, messages FROM status_event WHERE part = ANY($1) AND id > $2 ORDER BY id LIMIT $3"


async def undelivered(session: Session, partitions: list[int]) -> Sequence[Row]:
    """Rows of (id, part, message), oldest first."""
    return await session.fetch(_UNDELIVERED, partitions)


async def unpublished(session: Session, partitions: list[int], after: str, limit: int) -> list[tuple[str, bytes]]:
    return [(row[0], row[1]) for row in await session.fetch(_READ_PAGE, partitions, after, limit)]


async def oldest_undelivered(session: Session, partitions: list[int]) -> Sequence[Row]:
    """One row with its id, or none."""
    return await session.fetch(_OLDEST, partitions)
