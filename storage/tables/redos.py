"""Redos, as they were planned."""

import msgspec

from batonflow.schemas.days import Redo
from batonflow.schemas.errors import NotFound
from batonflow.storage.databases.database import Session, Table

REDO = Table("redo", {"id": "text", "tenant": "text", "part": "integer", "unfinished": "integer", "body": "bytea"})

_READ_REDO = "SELECT body FROM redo WHERE id = $1 AND tenant = $2"
_IF_UNFINISHED = "SELECT body FROM redo WHERE id = $1 AND unfinished = 1"
_UNFINISHED_REDOS = "SELECT body FROM redo WHERE part = ANY($1) AND unfinished = 1"
_UNFINISHED_OF_TENANT = "SELECT body FROM redo WHERE tenant = $1 AND unfinished = 1"
_LAST_END = "SELECT ended_at FROM run WHERE id = ANY($1)"
_LIST_REDOS = "SELECT body FROM redo WHERE tenant = $1 AND id < $2 ORDER BY id DESC LIMIT $3"

_decode = msgspec.json.Decoder(Redo).decode


async def read_redo(session: Session, tenant: str, id: str) -> Redo:
    rows = await session.fetch(_READ_REDO, id, tenant) if id.isascii() and id.isalnum() else ()
    if not rows:
        raise NotFound(f"there is no redo {id[:100]}")
    return _decode(rows[0][0])


async def is_creating_runs(session: Session, id: str) -> bool:
    """Not while it only waits for the runs that its messages start."""
    return any(not _decode(row[0]).is_waiting for row in await session.fetch(_IF_UNFINISHED, id))


async def is_cancelled(session: Session, redo: Redo) -> bool:
    return any(_decode(row[0]).cancelled_by for row in await session.fetch(_READ_REDO, redo.id, redo.tenant))


async def unfinished_redos(session: Session, partitions: list[int]) -> list[Redo]:
    return [_decode(row[0]) for row in await session.fetch(_UNFINISHED_REDOS, partitions)]


async def unfinished_redos_of(session: Session, tenant: str) -> list[Redo]:
    return [_decode(row[0]) for row in await session.fetch(_UNFINISHED_OF_TENANT, tenant)]


async def last_end(session: Session, run_ids: list[str]) -> int:
    return max((row[0] or 0 for row in await session.fetch(_LAST_END, run_ids)), default=0)


async def list_redos(session: Session, tenant: str, before: str | None, limit: int) -> list[Redo]:
    """Newest first."""
    return [_decode(row[0]) for row in await session.fetch(_LIST_REDOS, tenant, before or "g", limit)]
