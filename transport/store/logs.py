"""Tasks' logs, in chunks."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from transport.store.database import Session, Table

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
