"""The rows that the catalog mirrors. A deleted definition keeps its row, with no body."""

from collections.abc import Sequence

from batonflow.storage.databases.database import Row, Session, Table

DEFINITION = Table(
    "definition",
    {"kind": "text", "tenant": "text", "name": "text", "body": "bytea", "revision": "bigint", "saved_at": "bigint"},
    3,
)
_NEXT_REVISION = "UPDATE catalog SET revision = revision + 1"
_REVISION = "SELECT revision FROM catalog"
_CHANGED_SINCE = "SELECT kind, tenant, name, body, revision FROM definition WHERE revision > $1"
_OF_KIND = "SELECT tenant, name, body FROM definition WHERE kind = $1 AND body IS NOT NULL"
_REPLACE_BODY = "UPDATE definition SET body = $4, revision = $5 WHERE kind = $1 AND tenant = $2 AND name = $3"


async def next_revision(transaction: Session) -> int:
    """It also keeps every other change of definitions waiting until the transaction ends."""
    await transaction.fetch(_NEXT_REVISION)
    return int((await transaction.fetch(_REVISION))[0][0])


async def changed_since(session: Session, revision: int) -> Sequence[Row]:
    """Rows of (kind, tenant, name, body, revision)."""
    return await session.fetch(_CHANGED_SINCE, revision)


async def of_kind(session: Session, kind: str) -> Sequence[Row]:
    """Rows of (tenant, name, body)."""
    return await session.fetch(_OF_KIND, kind)


async def replace_body(session: Session, kind: str, tenant: str, name: str, body: bytes, revision: int) -> None:
    await session.fetch(_REPLACE_BODY, kind, tenant, name, body, revision)
