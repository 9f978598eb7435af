"""The rows of delays."""

from decimal import Decimal
from typing import NamedTuple

import msgspec

from batonflow.schemas.triggers import Delay
from batonflow.schemas.values import encode_json
from batonflow.storage.databases.database import Session

_decode = msgspec.json.Decoder(Delay, float_hook=Decimal).decode
_AS_READ = "tenant = $1 AND id = $2 AND next_at = $3 AND body = $4"

_ADD_DELAY = "INSERT INTO delay VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING 1"
_DELETE_DELAYS = "DELETE FROM delay WHERE tenant = $1 AND id = ANY($2)"
_WITH_IDS = "SELECT tenant, id, next_at, body FROM delay WHERE tenant = $1 AND id = ANY($2)"
_EARLIEST = "SELECT tenant, id, next_at, body FROM delay ORDER BY next_at LIMIT $1"
_DELETE_IF_UNCHANGED = f"DELETE FROM delay WHERE {_AS_READ}"
_POSTPONE_IF_UNCHANGED = f"UPDATE delay SET next_at = $5 WHERE {_AS_READ}"


class Due(NamedTuple):
    """A delay's row as it was read, with the time of its next call."""

    tenant: str
    id: str
    at: int
    body: bytes

    @property
    def delay(self) -> Delay:
        return _decode(self.body)


async def add(session: Session, tenant: str, id: str, first_at: int, delay: Delay) -> bool:
    """False if the id is in use."""
    return bool(await session.fetch(_ADD_DELAY, tenant, id, first_at, encode_json(delay)))


async def with_ids(session: Session, tenant: str, ids: list[str]) -> list[Due]:
    return [Due(*row) for row in await session.fetch(_WITH_IDS, tenant, ids)]


async def delete(session: Session, tenant: str, ids: list[str]) -> None:
    await session.fetch(_DELETE_DELAYS, tenant, ids)


async def earliest(session: Session, count: int) -> list[Due]:
    return [Due(*row) for row in await session.fetch(_EARLIEST, count)]


async def move_on(session: Session, due: Due, next_at: int | None) -> None:
    """It changes nothing if the delay was deleted, replaced or moved on meanwhile."""
    if next_at is None:
        await session.fetch(_DELETE_IF_UNCHANGED, *due)
    else:
        await session.fetch(_POSTPONE_IF_UNCHANGED, *due, next_at)
