"""One seed's world: its servers, its faults and its verdict."""

import asyncio
import contextlib
import itertools
import logging
import math
import random
from collections import Counter
from typing import NamedTuple
from unittest import mock

from batonflow.engine.machine.journal import replay
from batonflow.schemas.events import decode_events
from batonflow.schemas.messages.servers import Presence
from batonflow.services.messaging.router import Router
from batonflow.storage.databases.memory import MemoryDatabase
from tests.simulation import checks, definitions
from tests.simulation.clocks import DOUBT_SECONDS, Clocks
from tests.simulation.loop import Process, VirtualLoop
from tests.simulation.network import Link, Network
from tests.simulation.outsiders import Service, Users
from tests.simulation.scenarios import SCENARIOS
from tests.simulation.scenarios.base import STORM_SECONDS
from tests.simulation.servers import Server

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
    "slow turn": 0.01,
    "refused alert": 0.4,
    # These are drawn twice a second.
    "crash": 0.06,
    "stall": 0.08,
    "clean stop": 0.08,
    "cut off": 0.06,
    "database outage": 0.04,
    "clock step": 0.1,
    "clock jump": 0.05,  # it is over before it is believed
    "wrong clock": 0.08,
    "database clock jump": 0.04,
}


class Outcome(NamedTuple):
    violations: list[str]
    trace: list[tuple]
    seen: Counter


class World(logging.Handler):
    def __init__(self, seed, scenarios=None):
        super().__init__(logging.ERROR)
        self._seed = seed
        self.random = random.Random(seed)
        self.loop = VirtualLoop()
        self.loop.set_exception_handler(lambda loop, context: self.violated(f"a callback failed: {context}"))
        self.clocks = Clocks(self)
        if scenarios is None:
            scenarios = self.random.sample(SCENARIOS, self.random.choice((1, 2, 2, 3)))
        self.direct = MemoryDatabase(self.clocks.database_ms, definitions.new_database())  # it never fails or waits
        self.connection = self.direct.connection
        self.plans = definitions.plans()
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
        self._patches = contextlib.ExitStack()
        self.connectors = {}  # by node type, those that a scenario has in place of the called service
        self.scenarios = [scenario(self) for scenario in scenarios]

    def patch(self, target, value):
        """For as long as this seed runs."""
        self._patches.enter_context(mock.patch(target, value))

    def note(self, *what):
        self.outcome.trace.append((round(self.loop.time(), 6), *what))

    def violated(self, promise):
        self.outcome.violations.append(promise)

    def check(self, moment):
        """Ask every scenario what is wrong now. `moment` is the name of its method."""
        for scenario in self.scenarios:
            self.outcome.violations.extend(getattr(scenario, moment)())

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
        self.freeze(server.process, self.random.uniform(0, 12))

    def freeze(self, process, seconds):
        process.frozen = True
        self.loop.call_later(seconds, self.loop.thaw, process, context=self.outside.context)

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
            self.clocks.strike(server)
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
        await definitions.define(self.direct, self.scenarios)
        self._router = Router(Link(self, self.outside), Presence("outside", ["api"], "", 0))
        await self._router.join()
        for roles in self.layout:
            self._add_server(roles)
        for loop in (self._router.run, self._router.peers.run, self.users.operate):
            self.spawn(loop(), self.outside)

    async def play(self):
        await self.open()
        players = [self.spawn(scenario.play(), self.outside) for scenario in self.scenarios]
        await self._storm()
        if self.seen["wrong clock"]:
            # Timers that were set by that clock are due on the next day, so runs may not end before it.
            await self._until(lambda: self._disturbed(players))
            await self._until(lambda: checks.wrong_times(self))
        else:
            await self._until(lambda: self._disturbed(players) or list(checks.unfinished(self)))
        if self.seen["wrong clock"] or any(scenario.needs_next_day for scenario in self.scenarios):
            self.clocks.pass_night()
            await self._until(lambda: self._disturbed(players) or list(checks.unfinished(self)))
        if not self.outcome.violations:
            self.outcome.violations.extend(checks.broken_promises(self))
        self.note("end", self.rows("SELECT * FROM journal ORDER BY run, sequence"))

    def _disturbed(self, players):
        if not all(player.done() for player in players):
            return ["a caller has no answer"]
        if len(self.servers) < len(self.layout) or any(not each.router or each.stopping for each in self.servers):
            return ["a server is not back"]
        return ["a clock is wrong"] * (self.loop.time() < self.clocks.right_from_s)

    async def _until(self, find_left):
        while not self.outcome.violations and (left := find_left()):
            if self.loop.time() > PATIENCE_SECONDS:
                self.violated(f"stuck: {left}")
            await asyncio.sleep(0.5)

    def run(self, play):
        state = random.getstate()
        random.seed(self._seed)  # the actors draw ids from it
        self.patch("secrets.token_hex", lambda size: random.randbytes(size).hex())
        self.patch("batonflow.services.steady_time.DOUBT_SECONDS", DOUBT_SECONDS)
        self.patch("logging.root.handlers", [self])
        with self._patches:
            try:
                self.loop.run_until_complete(self.loop.create_task(play, context=self.outside.context.copy()))
                return self.outcome
            finally:
                self.stormy, self.outcome = False, Outcome([], [], Counter())  # the dead now run, to be cancelled
                self.seen = self.outcome.seen
                self.loop.end(self.processes)
                self.connection.raw.close()
                random.setstate(state)


def simulate(seed, scenarios=None):
    world = World(seed, scenarios)
    return world.run(world.play())
