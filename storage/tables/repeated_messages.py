"""The messages that reruns would receive again, and those that have come since."""

from typing import NamedTuple

from batonflow.storage.databases.database import Session
from batonflow.storage.tables.messages import MESSAGE, StoredMessage
from batonflow.storage.tables.run_families import families_of, roots_of

_RECEIVED_BY_TREES = """
    SELECT m.id, m.address, used.job, used.run, used.root, m.origins, m.name, m.correlation_key,
        EXISTS (SELECT 1 FROM message WHERE address = m.address AND id > m.id), m.state = 'discarded', m.causes
    FROM message_match AS used JOIN message AS m ON m.id = used.message
    WHERE used.kind = 'node' AND coalesce(used.root, used.run) = ANY($1)
"""
_NOT_HAD = f"""
    SELECT {", ".join(MESSAGE.columns)} FROM message
    WHERE address = $1 AND business_date = ANY($2) AND id > $3 AND state <> 'discarded'
    AND (jobs IS NULL OR replace(jobs, $5, '') <> jobs)
    AND NOT EXISTS (SELECT 1 FROM message_match WHERE message = message.id AND job = $4 AND kind <> 'condition')
    ORDER BY id LIMIT $6
"""
_CALLERS = "SELECT id, parent FROM run WHERE id = ANY($1) AND parent IS NOT NULL"


class Received(NamedTuple):
    message: str
    address: bytes
    job: str
    run: str
    root: str | None  # in a result, the run that was asked about
    origins: str | None
    name: str
    key: str
    has_later: bool  # for any job or date
    is_discarded: bool
    causes: str | None


async def received_by(session: Session, run_ids: list[str]) -> list[Received]:
    """What nodes received in these runs and in all that they called."""
    roots = await roots_of(session, run_ids)
    wanted = {member: id for id, family in (await families_of(session, run_ids, roots)).items() for member in family}
    trees = {*wanted, *roots.values()}
    found = (Received(*row) for row in await session.fetch(_RECEIVED_BY_TREES, list(trees)))
    return [each._replace(root=id) for each in found if (id := wanted.get(each.run) or wanted.get(each.root or ""))]


async def not_had(session: Session, address: bytes, job: str, day: str, after: str, limit: int) -> list[StoredMessage]:
    """Those that are for the job on this date and have not reached it, expired ones too. The oldest comes first."""
    rows = await session.fetch(_NOT_HAD, address, ["", day], after, job, f" {job} ", limit)
    return [StoredMessage(*row) for row in rows]


async def callers_of(session: Session, run_ids: list[str]) -> dict[str, str]:
    """The run that called each one, and so on up to the root."""
    callers: dict[str, str] = {}
    while run_ids:
        found = {row[0]: row[1] for row in await session.fetch(_CALLERS, run_ids)}
        callers |= found
        run_ids = list(set(found.values()) - callers.keys())
    return callers
