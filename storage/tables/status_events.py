"""Runs' changes of status that NATS does not have yet, one row for each commit."""

from batonflow.storage.databases.database import Session, Table

STATUS_EVENT = Table("status_event", {"id": "text", "part": "integer", "messages": "bytea"})
_READ_PAGE = "SELECT id, messages FROM status_event WHERE part = ANY($1) AND id > $2 ORDER BY id LIMIT $3"


async def unpublished(session: Session, partitions: list[int], after: str, limit: int) -> list[tuple[str, bytes]]:
    return [(row[0], row[1]) for row in await session.fetch(_READ_PAGE, partitions, after, limit)]
