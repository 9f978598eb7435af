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


class LogChunk(NamedTuple):
    visit: int
    attempt: int
    sequence: int
    node: str
    content: bytes


async def read_log(
    session: Session, run_id: str, node: str | None = None, after: tuple[int, int, int] = (0, 0, 0)
) -> AsyncIterator[LogChunk]:
    sql = f"""
        SELECT visit, attempt, sequence, node, content FROM log
        WHERE run = $1 AND (visit, attempt, sequence) > ($2, $3, $4) AND ($5 = '' OR node = $5)
        ORDER BY visit, attempt, sequence LIMIT {_PAGE}
    """
    while True:
        rows = await session.fetch(sql, run_id, *after, node or "")
        for row in rows:
            yield LogChunk(*row)
        if len(rows) < _PAGE:
            return
        after = (rows[-1][0], rows[-1][1], rows[-1][2])


async def append_note(session: Session, run_id: str, visit: int, attempt: int, node: str, text: str) -> None:
    """For an attempt whose executor logs nothing. A note is not repeated, and a log takes only so many."""
    content = text.encode(errors="replace")
    sql = "SELECT sequence, content FROM log WHERE run = $1 AND visit = $2 AND attempt = $3"
    notes = {row[0]: row[1] for row in await session.fetch(sql, run_id, visit, attempt)}
    if content not in notes.values() and len(notes) < _MOST_NOTES:
        sql = """
            INSERT INTO log (run, visit, attempt, sequence, node, content) VALUES ($1, $2, $3, $4, $5, $6)
            ON CONFLICT DO NOTHING RETURNING sequence
        """
        await session.fetch(sql, run_id, visit, attempt, max(notes, default=0) + 1, node, content)
