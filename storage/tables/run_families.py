"""The runs that did part of a run's work, although their `root` does not name it."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from batonflow.engine.graphs import reachable
from batonflow.storage.databases.database import Session

_ROOTS = "SELECT id, root FROM run WHERE id = ANY($1) AND root IS NOT NULL"
_CALLS = "SELECT parent, id FROM run WHERE root = ANY($1)"
_RERUNS_OF_CHILDREN = """
    SELECT child.root, again.id FROM run AS child CROSS JOIN run AS again
    WHERE child.root = ANY($1) AND child.status <> 'succeeded' AND again.rerun_of = child.id
    UNION ALL SELECT child.id, again.id FROM run AS child CROSS JOIN run AS again
    WHERE child.id = ANY($2) AND child.status <> 'succeeded' AND again.rerun_of = child.id
"""


async def roots_of(session: Session, run_ids: Collection[str]) -> dict[str, str]:
    """The root of each run that was called."""
    return {row[0]: row[1] for row in await session.fetch(_ROOTS, list(run_ids))} if run_ids else {}


async def families_of(session: Session, run_ids: Collection[str], roots: Mapping[str, str]) -> dict[str, list[str]]:
    """For each run: itself, all below it if it was called, and the reruns that went on for its unfinished children."""
    below: defaultdict[str, list[str]] = defaultdict(list)
    for parent, id in await session.fetch(_CALLS, list(set(roots.values()))) if roots else ():
        below[parent].append(id)
    trees = [id for id in run_ids if id not in roots]
    children = list(reachable([child for id in roots for child in below[id]], below.__getitem__))
    while trees or children:
        rows = await session.fetch(_RERUNS_OF_CHILDREN, trees, children)
        for id, again in rows:
            below[id].append(again)
        trees = children = [again for _, again in rows]
    return {id: list(reachable([id], below.__getitem__)) for id in run_ids}
