"""The rows that the catalog mirrors. A deleted definition keeps its row, with no body."""

from collections.abc import Sequence
from typing import NamedTuple

from batonflow.storage.databases.database import Row, Session, Table

DEFINITION = Table(
    "definition",
    {"kind": "text", "tenant": "text", "name": "text", "body": "bytea", "revision": "bigint", "saved_at": "bigint"},
    3,
)
_REVISIONS_KEPT = 1000

_NEXT_REVISION = "UPDATE catalog SET revision = revision + 1"
_REVISION = "SELECT revision FROM catalog"
_RECORD_REVISION = "INSERT INTO catalog_revision VALUES ($1, now_ms())"
_FORGET_REVISIONS = "DELETE FROM catalog_revision WHERE revision < $1"
_CHANGED_SINCE = """
    SELECT kind, tenant, name, body, revision, 0 FROM definition WHERE revision > $1
    UNION ALL SELECT NULL, NULL, NULL, NULL, revision, made_at FROM catalog_revision WHERE revision >= $1
"""
_OF_KIND = "SELECT tenant, name, body FROM definition WHERE kind = $1 AND body IS NOT NULL"
_REPLACE_BODY = "UPDATE definition SET body = $4, revision = $5 WHERE kind = $1 AND tenant = $2 AND name = $3"
_ADD_READER = """
    INSERT INTO catalog_reader VALUES ($1, now_ms() + $2)
    ON CONFLICT (server) DO UPDATE SET expires_at = excluded.expires_at
"""
_REMOVE_READER = "DELETE FROM catalog_reader WHERE server = $1 OR expires_at < now_ms()"
_READERS = "SELECT server, expires_at - now_ms() FROM catalog_reader WHERE expires_at > now_ms()"


class Revision(NamedTuple):
    """One state of the catalog."""

    number: int
    made_at: int | None  # None if an earlier version of Batonflow made it


NOTHING_READ = Revision(-1, None)


async def next_revision(transaction: Session) -> int:
    """It also keeps every other change of definitions waiting until the transaction ends."""
    await transaction.fetch(_NEXT_REVISION)
    return int((await transaction.fetch(_REVISION))[0][0])


async def record_revision(transaction: Session, revision: int) -> None:
    """After its definitions are written."""
    await transaction.fetch(_RECORD_REVISION, revision)
    await transaction.fetch(_FORGET_REVISIONS, revision - _REVISIONS_KEPT)


async def changed_since(session: Session, since: Revision) -> tuple[list[Row], Revision] | None:
    """Rows of (kind, tenant, name, body), and the revision that they lead to. None if the database lacks `since`."""
    rows = await session.fetch(_CHANGED_SINCE, since.number)
    made_at = {row[4]: row[5] for row in rows if row[0] is None}
    if made_at.get(since.number) != since.made_at:
        return None
    latest = max((row[4] for row in rows), default=since.number)
    return [row[:4] for row in rows if row[0] is not None], Revision(latest, made_at.get(latest))


async def add_reader(session: Session, server: str, ttl_ms: int) -> None:
    await session.fetch(_ADD_READER, server, ttl_ms)


async def remove_reader(session: Session, server: str) -> None:
    """Those that have crashed go too."""
    await session.fetch(_REMOVE_READER, server)


async def readers(session: Session) -> dict[str, int]:
    """The servers that trust their copies, each with the milliseconds that it has left."""
    return {row[0]: row[1] for row in await session.fetch(_READERS)}


async def of_kind(session: Session, kind: str) -> Sequence[Row]:
    """Rows of (tenant, name, body)."""
    return await session.fetch(_OF_KIND, kind)


async def replace_body(session: Session, kind: str, tenant: str, name: str, body: bytes, revision: int) -> None:
    await session.fetch(_REPLACE_BODY, kind, tenant, name, body, revision)
