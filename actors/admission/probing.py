"""Takes a check to an executor of the right pool."""

import asyncio
import logging
import random
import time
from collections import defaultdict
from typing import Any, NamedTuple

from batonflow.actors.runs.assignments import Assignments
from batonflow.schemas.connections import FILE_SCHEMES, SQL_SCHEMES, Connection
from batonflow.schemas.errors import BadInput, Refusal, Unavailable
from batonflow.schemas.messages.admission import ConnectionProbe, FileProbe, FilesSeen, Probe, SqlProbe
from batonflow.schemas.messages.servers import Presence
from batonflow.schemas.values import Variables
from batonflow.services.access.tenants import check_pool
from batonflow.services.app import App
from batonflow.services.definitions.urls import scheme_of
from batonflow.services.messaging.bus import Queue
from batonflow.storage.catalog.connections import unsealed_connection
from batonflow.storage.catalog.parameters import unseal_secrets

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 60
_PER_CONNECTION = 4  # one server that hangs must not hold up the checks of others
_SETTLING_SECONDS = 2  # a server that has just started has yet to hear of the executors


def internal_error(error: Exception) -> Refusal:
    """One check's bug must not end the lease that every other run depends on."""
    log.error("a check could not be made", exc_info=error)
    return Refusal("an internal error occurred; the server's log has the details")


class Secrets(NamedTuple):
    """Those that one query binds. They are unsealed at each look, so a changed one applies at once."""

    job: str
    given: tuple[tuple[str, str | None], ...]


class Prober:
    """A failed check raises a Refusal with the cause: Unavailable if no executor took it."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._turns: dict[tuple[str, str], asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(_PER_CONNECTION))
        self._settled_at = time.monotonic() + _SETTLING_SECONDS
        self.assignments = Assignments(app)

    async def try_connection(self, tenant: str, pool: str, name: str) -> str:
        return str(await self._ask(tenant, Queue(pool), ConnectionProbe(name, *self._reach(tenant, pool, name))))

    async def rows(
        self,
        tenant: str,
        pool: str,
        name: str,
        sql: str,
        names: Variables,
        secrets: Secrets | None,
        limit: int | None = None,
    ) -> list[Variables]:
        """`names` are the variables and `run`."""
        probe = SqlProbe(name, *self._reach(tenant, pool, name, SQL_SCHEMES), sql, names, names.get("run", {}), limit)
        if secrets:
            app = self._app
            probe.secrets = unseal_secrets(app.catalog, app.vault, tenant, secrets.job, dict(secrets.given))
        rows: list[Variables] = await self._ask(tenant, Queue(pool), probe)
        return rows

    async def files(
        self, tenant: str, pool: str, name: str | None, host: str, path: str, flag: str | None
    ) -> FilesSeen:
        """On the named connection, or else on the host's disks."""
        if name is None:
            check_pool(self._app.catalog, tenant, pool, True)
            if not host:
                raise Unavailable(f"there is no executor in pool {pool}")
            probe = FileProbe("", None, TIMEOUT_SECONDS, path, flag)
        else:
            probe = FileProbe(name, *self._reach(tenant, pool, name, FILE_SCHEMES), path, flag)
        seen: FilesSeen = await self._ask(tenant, Queue(pool, host=host), probe)
        return seen

    async def hosts(self, pool: str) -> list[str]:
        return sorted({server.host for server in await self._executors(Queue(pool))})

    async def _executors(self, queue: Queue) -> list[Presence]:
        peers = self._app.router.peers
        while not (servers := peers.serving(queue)) and time.monotonic() < self._settled_at:
            await asyncio.sleep(0.05)
        return servers

    def _reach(self, tenant: str, pool: str, name: str, schemes: tuple[str, ...] = ()) -> tuple[Connection, float]:
        connection = unsealed_connection(self._app.catalog, self._app.vault, tenant, name)
        scheme = scheme_of(connection.url)
        if schemes and scheme not in schemes:
            raise BadInput(f"connection {name} is {scheme}, and this needs one of {', '.join(schemes)}")
        check_pool(self._app.catalog, tenant, pool, scheme == "sqlite")
        return connection, max(TIMEOUT_SECONDS, connection.timeout)

    async def _ask(self, tenant: str, queue: Queue, probe: Probe) -> Any:
        wanted = f"executor in pool {queue.pool}" + (f" on {queue.host}" if queue.host else "")
        async with self._turns[tenant, probe.name or f"/{queue.host}"]:
            servers = await self._executors(queue)
            for server in random.sample(servers, min(len(servers), 2)):
                answer = await self._answer_of(server.server, probe)
                if not isinstance(answer, Refusal):
                    return answer
                if not isinstance(answer, Unavailable):
                    raise answer
        raise Unavailable(f"the {wanted} did not answer" if servers else f"there is no {wanted}")

    async def _answer_of(self, server: str, probe: Probe) -> Any:
        """A probe changes nothing, so one whose executor has left the bus need not be waited out."""
        router = self._app.router
        answer: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        router.send(probe, answer.set_result, server)
        while not answer.done():
            if server not in (peer.server for peer in router.peers.everyone()):
                return Unavailable("the executor has gone")
            await asyncio.wait([answer], timeout=1)
        return answer.result()
