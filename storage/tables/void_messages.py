"""The way back from a run to the message that started it, and on to the reruns of that message's sender."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from batonflow.schemas.runs import Status
from batonflow.storage.databases.database import Row, Session

_SENT = "sent.id, sent.state = 'discarded', CASE WHEN sent.sender_date IS NOT NULL THEN sent.sender_id END"
_OF_RUNS = f"""
    SELECT started.run, {_SENT} FROM message_match AS started CROSS JOIN message AS sent
    WHERE started.kind = 'trigger' AND started.run = ANY($1) AND sent.id = started.message
"""
_BY_ID = f"SELECT {_SENT} FROM message AS sent WHERE id = ANY($1)"
_DATES = """
    SELECT message, job, business_date FROM missed_message WHERE message = ANY($1)
    UNION SELECT message, run.job, run.business_date FROM message_match AS started CROSS JOIN run
    WHERE message = ANY($1) AND kind = 'trigger' AND run.id = started.run
"""
_LINKS = "SELECT id, parent, rerun_of, status FROM run WHERE id = ANY($1)"
_RERUNS = """
    SELECT id, parent, rerun_of, status FROM run
    WHERE rerun_of = ANY($1) AND (started_at IS NOT NULL OR status NOT IN ('skipped', 'terminated'))
"""


class Sent(NamedTuple):
    message: str
    is_discarded: bool
    step: str | None  # `run:visit`, if a flow sent it


class Link(NamedTuple):
    id: str
    parent: str | None
    rerun_of: str | None
    status: Status


async def messages_of_runs(session: Session, run_ids: Collection[str]) -> dict[str, Sent]:
    """For those that a message started."""
    return {row[0]: Sent(row[1], bool(row[2]), row[3]) for row in await session.fetch(_OF_RUNS, list(run_ids))}


async def read_sent(session: Session, ids: Collection[str]) -> list[Sent]:
    return [Sent(row[0], bool(row[1]), row[2]) for row in await session.fetch(_BY_ID, list(ids))]


async def dates_of(session: Session, ids: list[str]) -> Sequence[Row]:
    """Rows of (message, job, business date) for the runs that these have started, or should have."""
    return await session.fetch(_DATES, ids) if ids else ()


async def links_above(session: Session, run_ids: Collection[str]) -> dict[str, Link]:
    """These runs, those that called them and those that they repeat, at any depth."""
    links: dict[str, Link] = {}
    while run_ids:
        found = [Link(*row) for row in await session.fetch(_LINKS, list(run_ids))]
        links |= {each.id: each for each in found}
        run_ids = {id for each in found for id in (each.parent, each.rerun_of) if id and id not in links}
    return links


async def reruns_of(session: Session, run_ids: Collection[str]) -> list[Link]:
    """At any depth, without those that ended before they started. Each comes after the run that it repeats."""
    reruns: list[Link] = []
    while run_ids:
        found = [Link(*row) for row in await session.fetch(_RERUNS, list(run_ids))]
        reruns += found
        run_ids = [each.id for each in found]
    return reruns
