"""A simulated server: the real router, engine and executor, wired to the faulty network and database."""

import asyncio
import functools
from pathlib import Path

from batonflow.actors.executor.executor import Executor
from batonflow.actors.executor.probes import serve_probes
from batonflow.actors.partition_services import PARTITION_SERVICES
from batonflow.actors.partitions.engine import Engine
from batonflow.actors.runs.service import Runs
from batonflow.connectors.base import ConnectorSettings
from batonflow.schemas.messages.servers import Presence
from batonflow.schemas.nodes import NODE_TYPES
from batonflow.schemas.settings import Settings
from batonflow.services.app import App
from batonflow.services.messaging.router import Router
from batonflow.storage.catalog.catalog import Catalog
from batonflow.storage.tables import leases
from batonflow.storage.vault import Vault
from tests.simulation.clocks import ServerClock
from tests.simulation.loop import Process
from tests.simulation.network import Link
from tests.simulation.store import Faulty

PARTITIONS = 6
CLAIM_TIMEOUT = 8


class Plans:
    """Compiled once for all seeds. As on a real server, the first use of each takes a while."""

    def __init__(self, compiled):
        self._compiled = compiled
        self._used = set()

    async def get(self, tenant, job, version):
        if job not in self._used:
            await asyncio.sleep(0.01)
            self._used.add(job)
        return self._compiled[job]


class Server:
    engine = executor = router = None
    stopping = False

    def __init__(self, world, name, roles):
        self._world = world
        self.roles = roles
        self.process = Process(name)
        self.clock = ServerClock(world, self.process)
        self.link = Link(world, self.process)
        self.spawn(self._run())

    def spawn(self, work):
        self._world.spawn(work, self.process)

    async def _run(self):
        world, cluster = self._world, None if self._world.embedded else "simulated"
        settings = Settings(
            data=Path(), database=cluster, nats=cluster, timezone="UTC", claim_timeout=CLAIM_TIMEOUT, grace=1
        )
        clock = self.clock
        me = Presence(self.process.name, list(self.roles), "host", clock.now(), claim_timeout=CLAIM_TIMEOUT)
        router = self.router = Router(self.link, me)
        loops = [router.run, router.peers.run]
        if "executor" in self.roles:
            me.pools, me.slots = list(settings.pools), world.slots
            self.executor = Executor(settings, ConnectorSettings(Path()), router)
            self.executor.connectors.update(dict.fromkeys(NODE_TYPES, world.service) | world.connectors)
            serve_probes(self.executor)
            loops.append(self.executor.run)
        if "engine" in self.roles:
            me.partition_count = PARTITIONS
            database = Faulty(world, self)
            catalog, plans = Catalog(world.direct, router.ask_everyone), Plans(world.plans)
            app = App(settings, clock, router, database, catalog, plans, Vault(None), PARTITIONS)
            if world.embedded:
                await leases.end_all(world.direct)
            runs = functools.partial(Runs, remote_claim_timeout_seconds=0 if world.embedded else CLAIM_TIMEOUT)
            self.engine = Engine(app, self.executor, [runs, *PARTITION_SERVICES])
            loops.append(self.engine.run)
        await router.join()
        for loop in loops:
            self.spawn(loop())

    async def wind_down(self):
        if self.executor:
            self.executor.stop_taking()
        if self.engine:
            await self.engine.leave()
        if self.executor:
            await self.executor.wind_down()
        self.router.peers.say(leaving=True)
