"""Runs with forks, loops, children, retries, timers and callbacks, some of which are terminated."""

import asyncio

from tests.simulation.scenarios.base import Scenario, SimulatedJob, call
from tests.support.diagrams import END, START, chain, diagram, each, element, path, timer

RUNS = 8


def child(id, job, loop=""):
    return element("callActivity", id, loop, calledElement=job)


FLOWS = {
    "chain": chain(call("a"), call("b"), call("c", idempotent="true"), call("d"), job="chain"),
    "fork": diagram(
        START,
        element("parallelGateway", "split"),
        call("a"),
        call("b", "slow"),
        call("c", "async"),
        element("parallelGateway", "join"),
        call("d"),
        END,
        path("start", "split", "a", "join", "d", "end"),
        path("split", "b", "join"),
        path("split", "c", "join"),
        job="fork",
    ),
    "loop": chain(call("a", loop=each("items", width=2)), call("b", loop=each("items", sequential=True)), job="loop"),
    "retries": chain(call("a", "flaky", retries=2, retryDelay="PT1S"), call("b", "flaky"), job="retries"),
    "timers": chain(
        element("intermediateCatchEvent", "pause", timer("PT2S")),
        call("a", "slow"),
        extra=element("boundaryEvent", "late", timer("PT1S"), attachedToRef="a") + call("b") + path("late", "b", "end"),
        job="timers",
    ),
    "callbacks": chain(call("a", "async"), call("b", "async"), job="callbacks"),
    "parent": chain(call("a"), child("one", "retries"), child("two", "callbacks"), job="parent"),
    "tree": chain(child("many", "chain", each("pair")), child("deep", "parent"), job="tree"),
}
VARIABLES = {"items": [1, 2, 3], "pair": [1, 2]}
STEPS = {"chain": 4, "fork": 4, "loop": 6, "retries": 2, "timers": 1, "callbacks": 2, "parent": 3, "tree": 3}


class Flows(Scenario):
    jobs = {name: SimulatedJob(flow, STEPS[name]) for name, flow in FLOWS.items()}

    def __init__(self, world):
        super().__init__(world)
        self._terminated = set()

    async def play(self):
        await asyncio.gather(*(self._start() for _ in range(RUNS)))

    async def _start(self):
        users, random = self.world.users, self.world.random
        run_id = await users.start(random.choice(list(FLOWS)), VARIABLES)
        if random.random() < 0.25:
            await asyncio.sleep(random.uniform(0, 2))
            if await users.act(run_id, "terminate"):
                self._terminated.add(run_id)

    def broken_promises(self):
        sql = "SELECT id, status FROM run WHERE parent IS NULL AND job = ANY($1)"
        for run_id, status in self.world.rows(sql, list(FLOWS)):
            if (status == "terminated") != (run_id in self._terminated):
                yield f"run {run_id} is {status}, which is not what its user was told"
