"""Leases, on the database's clock, and who holds each partition."""

from batonflow.storage.databases.database import Batch, Database, Session, Table
from batonflow.storage.tables.settings import fixed_setting

_PART = Table("part", {"id": "integer", "holder": "text", "epoch": "bigint"})

_ANY_PARTITION = "SELECT 1 FROM part LIMIT 1"
_BEGIN_LEASE = "INSERT INTO lease VALUES ($1, now_ms() + $2)"
_RENEW_LEASE = "UPDATE lease SET expires_at = now_ms() + $2 WHERE holder = $1 RETURNING 1"
_END_LEASE = "DELETE FROM lease WHERE holder = $1"
_END_ALL = "DELETE FROM lease"
# A lease with over a minute left was last renewed while the database's clock was ahead, and counts as expired.
_LEFT = "CASE WHEN expires_at > now_ms() + 60000 THEN -1 ELSE expires_at - now_ms() END"
_END_EXPIRED = f"DELETE FROM lease WHERE {_LEFT} < 0"
_SURVEY = f"SELECT holder, -1, {_LEFT} FROM lease UNION ALL SELECT holder, id, 0 FROM part"
_HAND_OVER = "UPDATE part SET holder = $3, epoch = epoch + 1 WHERE id = ANY($1) AND holder = $2"
_HELD = "SELECT id FROM part WHERE id = ANY($1) AND holder = $2"
_ANY_LIVE = f"SELECT 1 FROM lease WHERE {_LEFT} > 0"


async def create_partitions(database: Database, wanted: int) -> int:
    """Return how many partitions the database has, making `wanted` if it is new."""
    async with database.migrating() as transaction:
        count = int(await fixed_setting(transaction, "partitions", str(wanted)))
        if not await transaction.fetch(_ANY_PARTITION):
            batch = Batch()
            for partition in range(count):
                batch.insert(_PART, (partition, "", 0))
            await transaction.write(batch)
    return count


async def begin(session: Session, holder: str, ttl_ms: int) -> None:
    await session.fetch(_BEGIN_LEASE, holder, ttl_ms)


async def renew(session: Session, holder: str, ttl_ms: int) -> bool:
    return bool(await session.fetch(_RENEW_LEASE, holder, ttl_ms))


async def end(session: Session, holder: str) -> None:
    """Waits for the holder's commit in flight, and shuts out any later one."""
    await session.fetch(_END_LEASE, holder)


async def end_all(session: Session) -> None:
    await session.fetch(_END_ALL)


async def end_expired(session: Session) -> None:
    await session.fetch(_END_EXPIRED)


async def survey(session: Session) -> tuple[dict[str, int], dict[int, str]]:
    """Each lease with the milliseconds it has left, and each partition's last holder, from one snapshot."""
    rows = await session.fetch(_SURVEY)
    leases = {holder: left for holder, partition, left in rows if partition < 0}
    return leases, {partition: holder for holder, partition, _ in rows if partition >= 0}


async def hand_over(session: Session, partitions: list[int], old_holder: str, new_holder: str) -> list[int]:
    """Return those that moved: another server may have been quicker."""
    await session.fetch(_HAND_OVER, partitions, old_holder, new_holder)
    return [row[0] for row in await session.fetch(_HELD, partitions, new_holder)]


async def any_live(session: Session) -> bool:
    return bool(await session.fetch(_ANY_LIVE))
