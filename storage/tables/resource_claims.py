"""The claims of tasks on resources."""

from collections.abc import Sequence

from batonflow.storage.databases.database import Row, Session, Table

RESOURCE_CLAIM = Table(
    "resource_claim",
    {"run": "text", "number": "integer", "part": "integer", "held": "integer", "since": "bigint", "message": "bytea"},
    2,
)

_READ_CLAIMS = "SELECT held, since, message FROM resource_claim WHERE part = ANY($1) ORDER BY since, run, number"


async def read_resource_claims(session: Session, partitions: list[int]) -> Sequence[Row]:
    """Rows of (held, since, message), oldest first."""
    return await session.fetch(_READ_CLAIMS, partitions)
