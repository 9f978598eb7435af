"""Changes that wait for a second person. A decided one keeps its differences, and loses its content."""

from collections.abc import Sequence

import msgspec

from batonflow.schemas.changes import Content, HeldChange
from batonflow.schemas.differences import Difference
from batonflow.schemas.values import decode_json, encode_json
from batonflow.storage.databases.database import Row, Session

_ADD = "INSERT INTO held_change VALUES ($1, $2, 'waiting', $3, $4, $5, $6)"
_WAITING = "SELECT digest, id FROM held_change WHERE tenant = $1 AND state = 'waiting'"
_LIST = """
    SELECT record FROM held_change WHERE tenant = $1 AND state = ANY($2) AND id < $3 ORDER BY id DESC LIMIT $4
"""
_FIND = "SELECT tenant, record FROM held_change WHERE tenant = ANY($1) AND id = $2"
_DIFFERENCES = "SELECT differences FROM held_change WHERE tenant = $1 AND id = $2"
_CONTENT = "SELECT content FROM held_change WHERE tenant = $1 AND id = $2 AND state = 'waiting'"
_UPDATE = """
    UPDATE held_change SET state = $4, record = $5, content = $6
    WHERE tenant = $1 AND id = $2 AND state = $3 RETURNING 1
"""
_EVERY_CONTENT = "SELECT tenant, id, content FROM held_change WHERE state = 'waiting'"
_REPLACE_CONTENT = "UPDATE held_change SET content = $3 WHERE tenant = $1 AND id = $2 AND state = 'waiting'"

_decode_record = msgspec.json.Decoder(HeldChange).decode
_decode_content = msgspec.msgpack.Decoder(Content).decode


async def add(
    session: Session, tenant: str, digest: str, held: HeldChange, differences: list[Difference], content: Content
) -> None:
    stored = encode_json(held), encode_json(differences), msgspec.msgpack.encode(content)
    await session.fetch(_ADD, tenant, held.item.id, digest, *stored)


async def waiting(session: Session, tenant: str) -> Sequence[Row]:
    """Rows of (digest, id)."""
    return await session.fetch(_WAITING, tenant)


async def newest(session: Session, tenant: str, states: list[str], below: str, limit: int) -> list[HeldChange]:
    return [_decode_record(row[0]) for row in await session.fetch(_LIST, tenant, states, below, limit)]


async def find(session: Session, tenants: list[str], id: str) -> tuple[str, HeldChange] | None:
    """With its tenant."""
    rows = await session.fetch(_FIND, tenants, id)
    return (rows[0][0], _decode_record(rows[0][1])) if rows else None


async def read_differences(session: Session, tenant: str, id: str) -> list[Difference]:
    return msgspec.convert(decode_json((await session.fetch(_DIFFERENCES, tenant, id))[0][0]), list[Difference])


async def read_content(session: Session, tenant: str, id: str) -> Content | None:
    rows = await session.fetch(_CONTENT, tenant, id)
    return _decode_content(rows[0][0]) if rows else None


async def update(
    session: Session, tenant: str, held: HeldChange, content: Content | None = None, *, was: str = "waiting"
) -> bool:
    """False, with nothing changed, if its state is no longer `was`."""
    stored = encode_json(held), content and msgspec.msgpack.encode(content)
    return bool(await session.fetch(_UPDATE, tenant, held.item.id, was, held.item.state, *stored))


async def every_content(session: Session) -> list[tuple[str, str, Content]]:
    """Each waiting change's tenant, id and content."""
    return [(row[0], row[1], _decode_content(row[2])) for row in await session.fetch(_EVERY_CONTENT)]


async def replace_content(session: Session, tenant: str, id: str, content: Content) -> None:
    await session.fetch(_REPLACE_CONTENT, tenant, id, msgspec.msgpack.encode(content))
