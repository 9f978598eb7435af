"""Tasks' logs, in chunks."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from batonflow.storage.databases.database import Session, Table

LOG = Table(
    "log",
    {
        "run": "text",
        "visit": "integer",
        "attempt": "integer",
        "sequence": "integer",
        "node": "text",
        "content": "bytea",
    },
    4,
)
_PAGE = 32
_MOST_NOTES = 20
_READ_TAIL = """
    SELECT visit, attempt, sequence, node, content FROM log
    WHERE run = $1 AND visit = $2 AND (attempt, sequence) > ($3, $4)
    ORDER BY attempt, sequence LIMIT $5
"""

_READ_LOG = f"""
    SELECT visit, attempt, sequence, node, content FROM log
    WHERE run = $1 AND (visit, attempt, sequence) > ($2, $3, $4) AND ($5 = '' OR node = $5)
    ORDER BY visit, attempt, sequence LIMIT {_PAGE}
"""
_READ_NOTES = "SELECT sequence, content FROM log WHERE run = $1 AND visit = $2 AND attempt = $3"
_ADD_NOTE = """
    INSERT INTO log (run, visit, attempt, sequence, node, content) VALUES ($1, $2, $3, $4, $5, $6)
    ON CONFLICT DO NOTHING
"""


class LogChunk(NamedTuple):
    """A piece of one attempt's log."""

    visit: int
    attempt: int
    sequence: int
    node: str
    content: bytes


async def read_log(session: Session, run_id: str, node: str | None) -> AsyncIterator[LogChunk]:
    after = (0, 0, 0)
    while True:
        rows = await session.fetch(_READ_LOG, run_id, *after, node or "")
        for row in rows:
            yield LogChunk(*row)
        if len(rows) < _PAGE:
            return
        after = (rows[-1][0], rows[-1][1], rows[-1][2])


async def append_note(session: Session, run_id: str, visit: int, attempt: int, node: str, text: str) -> None:
    """For an attempt whose executor logs nothing. A note is not repeated, and a log takes only so many."""
    content = text.encode(errors="replace")
    notes = {row[0]: row[1] for row in await session.fetch(_READ_NOTES, run_id, visit, attempt)}
    if content not in notes.values() and len(notes) < _MOST_NOTES:
        await session.fetch(_ADD_NOTE, run_id, visit, attempt, max(notes, default=0) + 1, node, content)


async def read_tail(
    session: Session, run_id: str, visit: int, attempt: int, sequence: int, most: int
) -> list[LogChunk]:
    """The part of one visit's log that a follower has not read yet."""
    return [LogChunk(*row) for row in await session.fetch(_READ_TAIL, run_id, visit, attempt, sequence, most)]
