"""Looks at a condition of any kind, for a waiting run or for a check by hand."""

import asyncio
import logging
from typing import Any, NamedTuple

from batonflow.engine.observations import Observation
from batonflow.schemas.errors import BadInput, Refusal
from batonflow.schemas.sentences import say
from batonflow.services.conditions.base import ConditionKind, Look, WaitingRun
from batonflow.services.conditions.probing import Prober
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.ownership import check_connection
from batonflow.storage.catalog.projects import home_of
from batonflow.storage.databases.database import StoreDown

log = logging.getLogger(__name__)


class Check(NamedTuple):
    """A condition with one run's values filled in. Runs whose checks are equal share a poll."""

    kind: type[ConditionKind[Any, Any]]
    tenant: str
    pool: str
    target: Any
    error: str = ""  # why the values could not be filled in
    connection: str | None = None
    project: str | None = None  # of the jobs that use the connection

    async def look(self, prober: Prober, before: dict[str, Observation]) -> dict[str, Observation]:
        """What each host sees. If the host does not matter, the one observation is under ""."""
        if self.error:
            return {"": Observation("error", self.error)}
        hosts = await self.kind.hosts(self.target, prober, self.pool) or [""]
        looks = (Look(prober, self.tenant, self.pool, host, before.get(host)) for host in hosts)
        return dict(zip(hosts, await asyncio.gather(*map(self._observe, looks)), strict=True))

    async def _observe(self, look: Look) -> Observation:
        try:
            if self.connection:
                check_connection(look.prober.app.catalog, self.tenant, self.connection, self.project)
            return await self.kind.observe(self.target, look)
        except Refusal as refusal:
            return Observation("error", str(refusal))
        except StoreDown:
            raise
        except Exception as error:
            return Observation("error", str(internal_error(error)))


def check_for(kind: ConditionKind[Any, Any], run: WaitingRun, pool: str, definitions: Definitions) -> Check:
    tenant = run.names["run"]["tenant"]
    project = kind.connection and home_of(definitions, tenant, run.names["run"]["job"])
    try:
        return Check(type(kind), tenant, pool, kind.target(run), "", kind.connection, project)
    except BadInput as error:
        return Check(type(kind), tenant, pool, None, str(error))


def internal_error(error: Exception) -> Refusal:
    """One check's bug must not end the lease that every other run depends on."""
    log.error("a check could not be made", exc_info=error)
    return Refusal(say("an internal error occurred; the server's log has the details"))
