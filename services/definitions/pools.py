"""Warnings of a flow's tasks that no executor would be given as things are."""

from collections.abc import Iterator

from batonflow.engine.plan import Plan
from batonflow.schemas.errors import Problem
from batonflow.schemas.sentences import say
from batonflow.services.messaging.peers import Peers
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.flows import pools_named


def pool_warnings(peers: Peers, definitions: Definitions, tenant: str, job: str, plan: Plan) -> Iterator[Problem]:
    """Each cause once, at its first node. They are not errors, as executors may start after the flow is published."""
    served = {pool for server in peers.everyone() for pool in server.pools}
    found: dict[str, Problem] = {}
    for node, _, pool in pools_named(definitions, tenant, job, plan):
        if pool and pool not in served:
            cause = say("there is no executor in pool {pool}", pool=pool)
            remedy = say("Check the name, or start one. Until then the task waits")
            found.setdefault(pool, Problem(cause, remedy, node.id, node.line, None, "warning"))
    return iter(found.values())
