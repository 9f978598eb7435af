"""Following tasks' logs while they grow."""

from batonflow.schemas.log_tail import LogPiece, LogTail, TailQuery
from batonflow.services.runs import need_run
from batonflow.storage.tables.log_tail import read_tail
from batonflow.transport.http.routing import Call, route

_MOST_PIECES = 64


@route("GET", "/api/v1/runs/{id}/logs/tail", "viewer")
async def read_log_tail(call: Call, id: str, query: TailQuery) -> LogTail:
    """What the given visits have logged since the given positions."""
    database = call.app.database
    await need_run(call, id)
    pieces: list[LogPiece] = []
    for position in query.after.split(","):
        visit, attempt, sequence = map(int, position.split("."))
        for chunk in await read_tail(database, id, visit, attempt, sequence, _MOST_PIECES - len(pieces)):
            pieces.append(LogPiece(visit, chunk.attempt, chunk.sequence, bytes(chunk.content).decode()))
        if len(pieces) == _MOST_PIECES:
            return LogTail(pieces, more=True)
    return LogTail(pieces, more=False)
