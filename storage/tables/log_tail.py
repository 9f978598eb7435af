"""The part of one visit's log that a follower has not read yet."""

from batonflow.storage.databases.database import Session
from batonflow.storage.tables.logs import LogChunk

_READ_AFTER = """
    SELECT visit, attempt, sequence, node, content FROM log
    WHERE run = $1 AND visit = $2 AND (attempt, sequence) > ($3, $4)
    ORDER BY attempt, sequence LIMIT $5
"""


async def read_tail(
    session: Session, run_id: str, visit: int, attempt: int, sequence: int, most: int
) -> list[LogChunk]:
    return [LogChunk(*row) for row in await session.fetch(_READ_AFTER, run_id, visit, attempt, sequence, most)]
