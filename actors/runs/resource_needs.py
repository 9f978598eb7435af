"""Which resources a task needs, and who holds those that it waits for. Definitions are read as they are now."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from batonflow.engine.machine.state import Run, Visit
from batonflow.schemas.errors import BadInput
from batonflow.schemas.messages.resources import ReadResources
from batonflow.schemas.resources import ResourceUse
from batonflow.schemas.sentences import joined, say
from batonflow.services.app import App
from batonflow.storage.catalog.kinds import CONNECTION, JOB, RESOURCE
from batonflow.storage.catalog.projects import home_of, lineage

_HOLDERS_NAMED = 3


class ResourceNeeds:
    """Answers for the runs of one engine."""

    def __init__(self, app: App) -> None:
        self._catalog = app.catalog
        self._router = app.router
        self._uses: dict[tuple[str, str], ResourceUse] = {}  # by tenant and name, as last looked up

    def resources_for(self, run: Run, own: tuple[str, ...], connections: Iterable[str]) -> tuple[str, ...]:
        catalog, tenant = self._catalog, run.spec.tenant
        job = catalog.get(JOB, tenant, run.spec.job)
        names = {*own, *(job.resources if job else ())}
        for name in connections:
            if connection := catalog.get(CONNECTION, tenant, name):
                names.update(connection.resources)
        for name in names:
            if catalog.get(RESOURCE, tenant, name) is None:
                raise BadInput(say("there is no resource named {name}. Define it, and retry", name=name))
        return tuple(sorted(names))

    def look_up_holders(self, run: Run, then: Callable[[], None]) -> None:
        """For `describe_wait`. Holders change without the run's knowing, so it asks each time that it is shown."""
        names = sorted({name for claim in run.resource_claims.values() if not claim.granted for name in claim.names})
        if names:
            query = ReadResources(run.spec.tenant, names, _HOLDERS_NAMED)
            self._router.send(query, functools.partial(self._note_holders, query, then))
        else:
            then()

    def _note_holders(self, query: ReadResources, then: Callable[[], None], answer: Any) -> None:
        for name in query.names:
            self._uses.pop((query.tenant, name), None)
        for use in answer if isinstance(answer, list) else ():
            self._uses[query.tenant, use.name] = use
        then()

    def describe_wait(self, run: Run, visit: Visit) -> str:
        names = run.resource_claims[visit.id].names
        uses = (self._uses.get((run.spec.tenant, name)) for name in names)
        catalog, tenant = self._catalog, run.spec.tenant
        home = home_of(catalog, tenant, run.spec.job)

        def is_named(job: str) -> bool:
            """Everyone who may see the run reads this."""
            return home in lineage(catalog, tenant, home_of(catalog, tenant, job))

        full = [_describe_full(use, is_named) for use in uses if use and use.held >= use.capacity]
        return joined("; ", full) or say("its turn at resource {names}", names=", ".join(names))


def _describe_full(use: ResourceUse, is_named: Callable[[str], bool]) -> str:
    if not use.capacity:
        return say("resource {name}, whose capacity is 0", name=use.name)
    holders = joined(
        ", ",
        (
            say("{node} of job {job} (run {run})", node=claim.node, job=claim.job, run=claim.run)
            if is_named(claim.job)
            else say("a job of another project")
            for claim in use.claims
        ),
    )
    more = use.held - len(use.claims)
    return joined(
        "",
        [
            say("resource {name}, held by {holders}", name=use.name, holders=holders),
            say(" and {more} more", more=more) if more else "",
        ],
    )
