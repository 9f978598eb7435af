"""Through any faults, no resource is exceeded, and none stays held once the runs are over."""

import asyncio
from collections import Counter

from batonflow.actors.resources import keeper
from batonflow.engine.machine import resources
from batonflow.schemas.jobs import Job
from batonflow.schemas.messages.servers import Presence
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.resources import Resource
from batonflow.services.messaging.router import Router
from batonflow.storage.catalog.catalog import Catalog
from batonflow.storage.catalog.kinds import JOB, RESOURCE
from tests.simulation.flows import FLOWS
from tests.simulation.outsiders import Service
from tests.simulation.world import World

SEEDS = 50
AT_WORK = ("running", "waiting", "unknown")


class CountingService(Service):
    """Whenever a task starts, it counts those whose work may be under way. It never looks at their claims."""

    async def run(self, task):
        world, used = self._world, Counter()
        for (run_id,) in world.rows("SELECT id FROM run WHERE status = 'running' ORDER BY id"):
            run = world.stored(run_id)
            for visit in run.open.values():
                if visit.node.task and visit.state in AT_WORK:
                    used.update(world.needs.get(run.spec.job, ()))
        for name, count in used.items():
            world.seen["a full resource"] += count == world.capacities[name]
            if count > world.capacities[name]:
                world.violated(f"resource {name} is exceeded by {count} tasks")
        return await super().run(task)


class LimitedWorld(World):
    def __init__(self, seed):
        super().__init__(seed)
        self.service = CountingService(self)
        self.capacities = {name: self.random.randint(1, 3) for name in "abc"}
        self.needs = {job: self.random.sample("abc", self.random.randint(0, 3)) for job in FLOWS}

    async def play(self):
        async with Catalog(self.direct, Router(None, Presence("", [], "", 0)).ask_everyone).change() as change:
            for name, capacity in self.capacities.items():
                change.put(RESOURCE, DEFAULT_TENANT, name, Resource(capacity=capacity))
            for job, names in self.needs.items():
                change.put(JOB, DEFAULT_TENANT, job, Job(resources=names, priority=self.random.randint(0, 2)))
        await super().play()
        await self.settle_claims()

    async def settle_claims(self):
        """A repeated request that comes after its release is found out when its turn comes."""
        await asyncio.sleep(0 if self.outcome.violations else 15)
        if not self.outcome.violations and (left := self.rows("SELECT run, number, held FROM resource_claim")):
            self.violated(f"claims on resources have leaked: {left}")


def simulate(seed):
    world = LimitedWorld(seed)
    return world.run(world.play())


def test_no_seed_exceeds_or_leaks_a_resource():
    seen = Counter()
    for seed in range(SEEDS):
        outcome = simulate(seed)
        assert not outcome.violations, f"seed {seed}"
        seen += outcome.seen
    assert set(seen) >= {"a full resource", "crash", "crash after a commit", "stall", "complete", "terminate"}


def some_seed_finds(violation):
    return any(violation in found for seed in range(SEEDS) for found in simulate(seed).violations)


def test_it_fails_if_a_new_keeper_forgets_the_holders(monkeypatch):
    read = keeper.read_resource_claims

    async def only_those_that_wait(*arguments):
        return [row for row in await read(*arguments) if not row[0]]

    monkeypatch.setattr(keeper, "read_resource_claims", only_those_that_wait)
    assert some_seed_finds("exceeded")


def test_it_fails_if_an_unknown_outcome_releases_its_claim(monkeypatch):
    monkeypatch.setattr(resources, "_KEEPING", ("claiming", "queued", "running", "waiting"))
    assert some_seed_finds("exceeded")
