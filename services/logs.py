"""Reading tasks' logs, whole or while they grow."""

from collections.abc import AsyncIterator

from batonflow.schemas.log_tail import LogPiece, LogTail, TailQuery
from batonflow.services.app import App
from batonflow.services.context import Context
from batonflow.services.runs import need_run
from batonflow.storage.tables.logs import read_log, read_tail

_MOST_PIECES = 64


async def log_text(app: App, id: str, node: str | None) -> AsyncIterator[bytes]:
    previous = None
    async for chunk in read_log(app.database, id, node):
        if chunk.sequence == 1 and (previous or not node):
            gap = "\n" if previous and not previous.content.endswith(b"\n") else ""
            yield f"{gap}== {chunk.node}, attempt {chunk.attempt} ==\n".encode()
        yield chunk.content
        previous = chunk


async def pieces_after(app: App, id: str, visit: int, attempt: int, sequence: int, most: int) -> list[LogPiece]:
    chunks = await read_tail(app.database, id, visit, attempt, sequence, most)
    return [LogPiece(visit, each.attempt, each.sequence, bytes(each.content).decode()) for each in chunks]


async def read_log_tail(ctx: Context, id: str, query: TailQuery) -> LogTail:
    """What the given visits have logged since the given positions."""
    await need_run(ctx, id)
    pieces: list[LogPiece] = []
    for position in query.after.split(","):
        visit, attempt, sequence = map(int, position.split("."))
        pieces += await pieces_after(ctx.app, id, visit, attempt, sequence, _MOST_PIECES - len(pieces))
        if len(pieces) == _MOST_PIECES:
            return LogTail(pieces, more=True)
    return LogTail(pieces, more=False)
