"""What a rerun needs to know of its rivals."""

from batonflow.storage.databases.database import Session


async def failed_descendants(session: Session, root: str) -> list[str]:
    return [row[0] for row in await session.fetch("SELECT id FROM run WHERE root = $1 AND status = 'failed'", root)]
