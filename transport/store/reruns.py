"""The reruns that have taken over from a run."""

from transport.store.database import Session


async def successors(session: Session, tenant: str, run_id: str) -> list[tuple[str, str, str]]:
    """Rows of (id, status, rerun_of), for those that have done work or still may.

    They are reruns of the run or of its root and, if it is itself a rerun that failed, later ones of its original.
    """
    sql = """
        SELECT again.id, again.status, again.rerun_of, again.started_at FROM run AS old
        JOIN run AS again ON again.rerun_of IN (old.id, old.root, old.rerun_of)
        WHERE old.id = $1 AND old.tenant = $2
            AND (again.rerun_of IN (old.id, old.root) OR (old.status = 'failed' AND again.created_at > old.ended_at))
    """
    rows = await session.fetch(sql, run_id, tenant)
    return sorted((row[0], row[1], row[2]) for row in rows if _counts(row[1], row[3]))


async def reruns_of_failed_children(session: Session, tenant: str, run_id: str) -> dict[str, str]:
    """For the failed children anywhere in the run's tree, a rerun of each that has one."""
    sql = """
        SELECT child.id, again.id, again.status, again.started_at FROM run AS child
        JOIN run AS again ON again.rerun_of = child.id
        WHERE child.root = (SELECT coalesce(root, id) FROM run WHERE id = $1 AND tenant = $2)
            AND child.status = 'failed'
    """
    return {row[0]: row[1] for row in await session.fetch(sql, run_id, tenant) if _counts(row[2], row[3])}


def _counts(status: str, started_at: int | None) -> bool:
    return started_at is not None or status in ("pending", "failed")
