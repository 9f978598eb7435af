"""One seed's world: its servers, its faults and its verdict."""

import asyncio
import functools
import itertools
import logging
import math
import random
from collections import Counter
from typing import NamedTuple
from unittest import mock

from batonflow.engine.bpmn import read_plan
from batonflow.engine.machine.journal import replay
from batonflow.schemas.events import decode_events
from batonflow.schemas.jobs import Job, Published
from batonflow.schemas.messages.servers import Presence
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.services.messaging.router import Router
from batonflow.storage.catalog.catalog import Catalog
from batonflow.storage.catalog.kinds import FLOW, JOB
from batonflow.storage.databases.schema import migrate
from batonflow.storage.databases.sqlite_connection import Connection
from batonflow.storage.tables.leases import create_partitions
from tests.simulation import checks
from tests.simulation.flows import FLOWS
from tests.simulation.loop import Process, VirtualClock, VirtualLoop
from tests.simulation.network import Link, Network
from tests.simulation.outsiders import Service, Users
from tests.simulation.servers import PARTITIONS, Server
from tests.simulation.store import Direct

RUNS = 8
STORM_SECONDS = 10
PATIENCE_SECONDS = 300
BOTH = ("engine", "executor")
LAYOUTS = ([BOTH], [BOTH] * 2, [BOTH] * 3, [("engine",)] * 2 + [("executor",)] * 2, [BOTH, ("engine",), ("executor",)])
# Each seed takes some of these, as a fault that is always on can hide another.
ODDS = {
    "drop": 0.08,
    "repeat": 0.1,
    "delay": 0.06,
    "crash before a commit": 0.015,
    "crash after a commit": 0.015,
    "stall before a commit": 0.02,
    "stall after a commit": 0.02,
    "commit of unknown fate": 0.04,
    "query of unknown fate": 0.015,
    # These are drawn twice a second.
    "crash": 0.06,
    "stall": 0.08,
    "clean stop": 0.08,
    "cut off": 0.06,
    "database outage": 0.04,
}


class Outcome(NamedTuple):
    violations: list[str]
    trace: list[tuple]
    seen: Counter


@functools.cache
def _plans():
    return {job: read_plan(xml, job) for job, xml in FLOWS.items()}


@functools.cache
def _new_database():
    async def set_up(database):
        await migrate(database)
        await create_partitions(database, PARTITIONS)
        async with Catalog(database, Router(None, Presence("", [], "", 0)).ask_everyone).change() as change:
            for job in FLOWS:
                change.put(JOB, DEFAULT_TENANT, job, Job())
                change.put(FLOW, DEFAULT_TENANT, job, Published(1, job, ""))

    connection, loop = Connection(":memory:", int), VirtualLoop()
    loop.run_until_complete(set_up(Direct(connection)))
    loop.close()
    return connection.raw.serialize()


class World(logging.Handler):
    def __init__(self, seed):
        super().__init__(logging.ERROR)
        self._seed = seed
        self.random = random.Random(seed)
        self.loop = VirtualLoop()
        self.loop.set_exception_handler(lambda loop, context: self.violated(f"a callback failed: {context}"))
        self.connection = Connection(":memory:", VirtualClock(self.loop).now)
        self.connection.raw.deserialize(_new_database())
        self.direct = Direct(self.connection)
        self.plans = _plans()
        self.outside = Process("outside")
        self.processes = [self.outside]
        self.network = Network(self)
        self.service = Service(self)
        self.users = Users(self)
        self.servers = []
        self.layout = self.random.choice(LAYOUTS)
        self.embedded = len(self.layout) == 1
        self.slots = self.random.choice((2, 4, 32))
        share = self.random.choice((0, 0.2, 0.2, 0.5, 0.5, 0.5, 0.5, 0.5, 1, 1))
        self.odds = {fault: odds for fault, odds in ODDS.items() if self.random.random() < share}
        self.stormy = True
        self.database_is_down = False
        self.outcome = Outcome([], [], Counter())
        self.seen = self.outcome.seen
        self._names = (f"server{number}" for number in itertools.count(1))

    def note(self, *what):
        self.outcome.trace.append((round(self.loop.time(), 6), *what))

    def violated(self, promise):
        self.outcome.violations.append(promise)

    def emit(self, record):
        self.violated(f"an error was logged: {self.format(record)}")

    def happens(self, fault):
        if self.stormy and fault in self.odds and self.random.random() < self.odds[fault]:
            self.seen[fault] += 1
            self.note("fault", fault)
            return True
        return False

    def rows(self, sql, *arguments):
        return self.connection.fetch(sql, arguments)

    def stored(self, run_id):
        rows = self.rows("SELECT events FROM journal WHERE run = $1 ORDER BY sequence", run_id)
        events = [event for (row,) in rows for event in decode_events(row)]
        return replay(run_id, self.plans[events[0].spec.job], events[0], events[1:]) if events else None

    def spawn(self, work, process):
        def ended(task):
            if not task.cancelled() and (error := task.exception()):
                self.violated(f"a task of {process.name} failed: {error!r}")

        task = self.loop.create_task(work, context=process.context.copy())
        task.add_done_callback(ended, context=self.outside.context)
        return task

    def ask(self, message):
        return self._router.ask(message, math.inf)

    def _later(self, longest, *call):
        self.loop.call_later(self.random.uniform(0, longest), *call, context=self.outside.context)

    def _add_server(self, roles):
        server = Server(self, next(self._names), roles)
        self.servers.append(server)
        self.processes.append(server.process)

    def crash(self, server):
        if not server.process.dead:
            server.process.kill()
            self.servers.remove(server)
            self._later(5, self._add_server, server.roles)

    def stall(self, server):
        server.process.frozen = True
        self._later(12, self.loop.thaw, server.process)

    async def _stop(self, server):
        await server.wind_down()
        self.crash(server)

    async def _storm(self):
        while self.loop.time() < STORM_SECONDS:
            await asyncio.sleep(0.5)
            if self.happens("database outage"):
                self.database_is_down = True
                self._later(5, setattr, self, "database_is_down", False)
            if not self.servers:
                continue
            server = self.random.choice(self.servers)
            if self.happens("crash"):
                self.crash(server)
            elif self.happens("stall"):
                self.stall(server)
            elif not server.stopping and self.happens("clean stop"):
                server.stopping = True
                server.spawn(self._stop(server))
            elif not self.embedded and self.happens("cut off"):
                server.link.connected = False
                self._later(15, setattr, server.link, "connected", True)
        self.stormy = False

    async def open(self):
        self._router = Router(Link(self, self.outside), Presence("outside", ["api"], "", 0))
        await self._router.join()
        for roles in self.layout:
            self._add_server(roles)
        for loop in (self._router.run, self._router.peers.run, self.users.operate):
            self.spawn(loop(), self.outside)

    async def play(self):
        await self.open()
        callers = [self.spawn(self.users.start(key, STORM_SECONDS * 0.7), self.outside) for key in range(RUNS)]
        await self._storm()
        while not self.outcome.violations:
            left = ["a caller has no answer"] * (not all(caller.done() for caller in callers))
            if len(self.servers) < len(self.layout) or any(not each.router or each.stopping for each in self.servers):
                left.append("a server is not back")
            left += checks.unfinished(self) if len(self.servers) == len(self.layout) and not left else ()
            if not left:
                self.outcome.violations.extend(checks.broken_promises(self))
                break
            if self.loop.time() > PATIENCE_SECONDS:
                self.violated(f"stuck: {left}")
            await asyncio.sleep(0.5)
        self.note("end", self.rows("SELECT * FROM journal ORDER BY run, sequence"))

    def run(self, play):
        state = random.getstate()
        random.seed(self._seed)  # the actors draw ids from it
        with (
            mock.patch("secrets.token_hex", lambda size: random.randbytes(size).hex()),
            mock.patch.object(logging.getLogger(), "handlers", [self]),
        ):
            try:
                self.loop.run_until_complete(self.loop.create_task(play, context=self.outside.context.copy()))
                return self.outcome
            finally:
                self.stormy, self.outcome = False, Outcome([], [], Counter())  # the dead now run, to be cancelled
                self.seen = self.outcome.seen
                self.loop.end(self.processes)
                self.connection.raw.close()
                random.setstate(state)


def simulate(seed):
    world = World(seed)
    return world.run(world.play())
