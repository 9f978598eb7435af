"""Takes a check to an executor of the right pool."""

import asyncio
import random
from collections import defaultdict
from typing import Any, NamedTuple

from batonflow.engine.urls import scheme_of
from batonflow.schemas.connections import SQL_SCHEMES, Connection
from batonflow.schemas.errors import BadInput, Refusal, Unavailable
from batonflow.schemas.messages.admission import ConditionProbe, ConnectionProbe, LoadProbe, Probe, SqlProbe, TryLoad
from batonflow.schemas.messages.servers import Presence
from batonflow.schemas.nodes.sql import bound_names
from batonflow.schemas.sentences import joined, say
from batonflow.schemas.tasks import Queue
from batonflow.schemas.values import Variables, decode_json, encode_json
from batonflow.services.app import App
from batonflow.storage.catalog.connections import need_connection, unsealed
from batonflow.storage.catalog.parameters import unseal_secrets
from batonflow.storage.catalog.tenants import check_pool

TIMEOUT_SECONDS = 60
_PER_CONNECTION = 4  # one server that hangs must not hold up the checks of others
_DISCOVERY_SECONDS = 2  # a server that has just started has yet to hear of the executors


class Query(NamedTuple):
    """A select with the values that it binds. It holds no others, so that more runs have equal queries."""

    connection: str
    sql: str
    names: bytes  # as JSON
    secrets: tuple[tuple[str, str | None], ...]  # they are unsealed at each look, so a changed one applies at once
    job: str  # whose secrets they are; empty if there are none


def bind_query(connection: str, sql: str, names: Variables, secrets: dict[str, str | None]) -> Query:
    """`names` are the run's variables and `run`."""
    run = names["run"]
    bound: Variables = {"run": {"timezone": run["timezone"]}}
    for name, field in bound_names(sql):
        if name == "run":
            bound["run"].update({key: value for key, value in run.items() if field in (key, "")})
        elif name in names:
            bound[name] = names[name]
    given = tuple((name, secrets[name]) for name, _ in bound_names(sql, values_only=True) if name in secrets)
    return Query(connection, sql, encode_json(bound), given, run["job"] if given else "")


class Prober:
    """Sends probes to executors. A failed one raises a Refusal with the cause: Unavailable if none took it."""

    def __init__(self, app: App) -> None:
        self.app = app
        self._turns: dict[tuple[str, str], asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(_PER_CONNECTION))
        self._discovered_at_s = self.app.clock.stopwatch() + _DISCOVERY_SECONDS

    async def try_connection(self, tenant: str, pool: str, name: str, sealed: Connection) -> str:
        reach = self._allowed(tenant, pool, unsealed(self.app.vault, sealed))
        return str(await self._ask(tenant, Queue(pool), ConnectionProbe(name, *reach)))

    async def try_load(self, pool: str, trial: TryLoad) -> object:
        tenant, name = trial.tenant, trial.inputs.connection
        probe = LoadProbe(name, *self._reach(tenant, pool, name, SQL_SCHEMES), trial)
        return await self._ask(tenant, Queue(pool), probe)

    async def rows(self, tenant: str, pool: str, query: Query, limit: int | None = None) -> list[Variables]:
        app, name, names = self.app, query.connection, decode_json(query.names)
        probe = SqlProbe(name, *self._reach(tenant, pool, name, SQL_SCHEMES), query.sql, names, names["run"], limit)
        if query.secrets:
            probe.secrets = unseal_secrets(app.catalog, app.vault, tenant, query.job, dict(query.secrets))
        rows: list[Variables] = await self._ask(tenant, Queue(pool), probe)
        return rows

    async def probe(
        self,
        tenant: str,
        pool: str,
        condition_type: str,
        arguments: Any,
        connection: str | None = None,
        schemes: tuple[str, ...] = (),
        host: str = "",
    ) -> Any:
        """Have an executor call that kind's `probe`. With no connection, the tenant must be allowed on its hosts."""
        if connection is None:
            check_pool(self.app.catalog, tenant, pool, True)
            probe = ConditionProbe("", None, TIMEOUT_SECONDS, tenant, condition_type, arguments)
        else:
            probe = ConditionProbe(
                connection, *self._reach(tenant, pool, connection, schemes), condition_type, arguments
            )
        return await self._ask(tenant, Queue(pool, host=host), probe)

    async def hosts(self, pool: str) -> list[str]:
        return sorted({server.host for server in await self._executors(Queue(pool))})

    async def _executors(self, queue: Queue) -> list[Presence]:
        peers = self.app.router.peers
        while not (servers := peers.serving(queue)) and self.app.clock.stopwatch() < self._discovered_at_s:
            await asyncio.sleep(0.05)
        return servers

    def _reach(self, tenant: str, pool: str, name: str, schemes: tuple[str, ...] = ()) -> tuple[Connection, float, str]:
        """Whoever asks has checked that the connection serves its project."""
        connection = unsealed(self.app.vault, need_connection(self.app.catalog, tenant, name))
        scheme = scheme_of(connection.url)
        if schemes and scheme not in schemes:
            raise BadInput(
                say(
                    "connection {name} is {scheme}, and this needs one of {schemes}",
                    name=name,
                    scheme=scheme,
                    schemes=", ".join(schemes),
                )
            )
        return self._allowed(tenant, pool, connection)

    def _allowed(self, tenant: str, pool: str, connection: Connection) -> tuple[Connection, float, str]:
        check_pool(self.app.catalog, tenant, pool, scheme_of(connection.url) == "sqlite")
        return connection, max(TIMEOUT_SECONDS, connection.timeout), tenant

    async def _ask(self, tenant: str, queue: Queue, probe: Probe) -> Any:
        wanted = joined(
            "",
            [say("executor in pool {pool}", pool=queue.pool), say(" on {host}", host=queue.host) if queue.host else ""],
        )
        async with self._turns[tenant, probe.name or f"/{queue.host}"]:
            servers = await self._executors(queue)
            for server in random.sample(servers, min(len(servers), 2)):
                answer = await self._answer_of(server.server, probe)
                if not isinstance(answer, Refusal):
                    return answer
                if not isinstance(answer, Unavailable):
                    raise answer
        raise Unavailable(
            say("the {wanted} did not answer", wanted=wanted) if servers else say("there is no {wanted}", wanted=wanted)
        )

    async def _answer_of(self, server: str, probe: Probe) -> Any:
        """A probe changes nothing, so one whose executor has left the bus need not be waited out."""
        router = self.app.router
        answer: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        router.send(probe, answer.set_result, server)
        while not answer.done():
            if server not in (peer.server for peer in router.peers.everyone()):
                return Unavailable(say("the executor has gone"))
            await asyncio.wait([answer], timeout=1)
        return answer.result()
