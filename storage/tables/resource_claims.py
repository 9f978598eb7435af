"""The claims of tasks on resources."""

from collections.abc import Sequence

from batonflow.storage.databases.database import Row, Session, Table

RESOURCE_CLAIM = Table(
    "resource_claim",
    {"run": "text", "number": "integer", "part": "integer", "held": "integer", "since": "bigint", "message": "bytea"},
    2,
)

_READ_CLAIMS = "SELECT held, since, message FROM resource_claim WHERE part = ANY($1) ORDER BY since, run, number"
_NUMBERS_OF_RUN = "SELECT number FROM resource_claim WHERE run = $1"


async def claim_numbers_of(session: Session, run_id: str) -> list[int]:
    return [row[0] for row in await session.fetch(_NUMBERS_OF_RUN, run_id)]


async def read_resource_claims(session: Session, partitions: list[int]) -> Sequence[Row]:
    """Rows of (held, since, message), oldest first."""
    return await session.fetch(_READ_CLAIMS, partitions)
