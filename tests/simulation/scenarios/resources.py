"""Gives every job of the seed some scarce resources. None is exceeded, and none stays held once the runs are over."""

import asyncio
from collections import Counter

from msgspec.structs import replace

from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.resources import Resource
from batonflow.storage.catalog.kinds import JOB, RESOURCE
from tests.simulation.scenarios.base import Scenario, one_task

AT_WORK = ("running", "waiting", "unknown")


class Resources(Scenario):
    jobs = one_task("contender", "slow")

    def define(self, change):
        random = self.world.random
        self._capacities, self._needs = {name: random.randint(1, 3) for name in "abc"}, {}
        for name, capacity in self._capacities.items():
            change.put(RESOURCE, DEFAULT_TENANT, name, Resource(capacity=capacity))
        for scenario in self.world.scenarios:
            for name in scenario.jobs:
                needs = self._needs[name] = random.sample("abc", random.randint(0, 3))
                settings = replace(
                    change.need(JOB, DEFAULT_TENANT, name), resources=needs, priority=random.randint(0, 2)
                )
                change.put(JOB, DEFAULT_TENANT, name, settings)

    async def play(self):
        await asyncio.gather(*(self.world.users.start("contender", within=3) for _ in range(3)))

    def on_task(self):
        """It counts the tasks whose work may be under way, and never looks at their claims."""
        world, used = self.world, Counter()
        for (run_id,) in world.rows("SELECT id FROM run WHERE status = 'running' ORDER BY id"):
            run = world.stored(run_id)
            for visit in run.open.values():
                if visit.node.task and visit.state in AT_WORK:
                    used.update(self._needs[run.spec.job])
        for name, count in used.items():
            world.seen["a full resource"] += count == self._capacities[name]
            if count > self._capacities[name]:
                yield f"resource {name} is exceeded by {count} tasks"

    def unfinished(self):
        if left := self.world.rows("SELECT run, number, held FROM resource_claim"):
            yield f"claims on resources have leaked: {left}"
