"""Those who use the cluster: callers, the called service and an operator. They note what they were promised."""

import asyncio
import itertools
from collections import Counter
from types import SimpleNamespace

from batonflow.connectors.base import TaskFailed
from batonflow.engine.machine.tasks import CALLBACK_TOKEN
from batonflow.schemas.errors import Conflict
from batonflow.schemas.messages.runs import Act, Callback, StartRun
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.values import decode_json
from batonflow.services.runs import steer
from tests.simulation.scenarios.base import STORM_SECONDS
from tests.simulation.servers import Plans

BUSINESS_DATE = "2027-01-15"


class Service:
    """Stands in for the HTTP connector and what it calls."""

    def __init__(self, world):
        self._world = world
        self.attempts = set()
        self._effects = Counter()

    async def run(self, task):
        world, assignment, url = self._world, task.assignment, task.inputs.url
        attempt = (assignment.run_id, assignment.visit, assignment.attempt)
        world.note("task", *attempt)
        world.check("on_task")
        if attempt in self.attempts:
            world.violated(f"a task was started twice: {attempt}")
        self.attempts.add(attempt)
        fails = "/flaky/" in url and world.random.random() < 0.4
        if not fails and not world.plans[assignment.run["job"]].nodes[assignment.node_id].task.idempotent:
            self._effects[assignment.run_id, url] += 1
            if self._effects[assignment.run_id, url] > 1:
                world.violated(f"an effect was repeated: {url} in {assignment.run_id}")
        if assignment.callback_token:
            world.spawn(self._call_back(assignment), world.outside)
        task.in_doubt = True
        await asyncio.sleep(world.random.uniform(0, 2 if "/slow/" in url else 0.2))
        task.in_doubt = False
        if fails:
            raise TaskFailed("the service said no")

    async def _call_back(self, assignment):
        world, token = self._world, assignment.callback_token
        await asyncio.sleep(world.random.uniform(0, 1))
        for _ in range(world.random.choice((1, 1, 2))):
            await world.ask(Callback(CALLBACK_TOKEN.fullmatch(token)[1], token))
            attempt = world.stored(assignment.run_id).visits[assignment.visit].attempts[assignment.attempt - 1]
            if attempt.outcome != "succeeded" and not attempt.late:
                world.violated(f"an acknowledged callback is not stored: {token}")
            world.seen["callback"] += 1


class Users:
    def __init__(self, world):
        self._world = world
        self.started = {}  # by key
        self.incidents = set()  # each as its run, node and kind of alert
        self._keys = itertools.count()

    async def start(self, job, variables=None, within=STORM_SECONDS * 0.7):
        """Start a run some time soon, perhaps from several places at once, and return its id."""
        random, key = self._world.random, next(self._keys)
        start = StartRun(DEFAULT_TENANT, job, f"key:{key}", {"key": key, **(variables or {})}, BUSINESS_DATE)
        await asyncio.sleep(random.uniform(0, within))
        await asyncio.gather(*(self._ask_to_start(start, key) for _ in range(random.choice((1, 2, 3)))))
        return self.started[key]

    async def _ask_to_start(self, start, key):
        await asyncio.sleep(self._world.random.choice((0, 0, 0.01, 2)))
        run_id = decode_json(await self._world.ask(start))["id"]
        if self._world.stored(run_id) is None:
            self._world.violated(f"an acknowledged run is not stored: {run_id}")
        if self.started.setdefault(key, run_id) != run_id:
            self._world.violated(f"one key made two runs: {key}")

    async def act(self, run_id, action, node=None, visit=None):
        request = f"{self._world.random.getrandbits(48):x}"
        uses = SimpleNamespace(has_triggers=lambda tenant: True)
        world = self._world
        app = SimpleNamespace(router=world, database=world.direct, plans=Plans(world.plans), message_uses=uses)
        try:
            await steer(app, Act(run_id, DEFAULT_TENANT, request, action, node, user="operator", visit=visit))
        except Conflict as refusal:
            if "has taken over" in str(refusal):
                self._world.seen["taken over"] += 1
                await self.act(run_id, "terminate")  # as the refusal advises
            return False
        self._world.seen[action] += 1
        return True

    async def operate(self):
        """Decide on incidents, and close runs that gave up. A message to any other run might wake a stuck one."""
        world = self._world
        while True:
            await asyncio.sleep(1)
            decisions = []
            for (run_id,) in world.rows("SELECT id FROM run WHERE troubles > 0 ORDER BY id"):
                for visit in world.stored(run_id).open.values():
                    if visit.state in ("failed", "unknown") and visit.node.task:
                        kind = "failure" if visit.state == "failed" else "unknown_outcome"
                        self.incidents.add((run_id, visit.node.id, kind))
                    if visit.state == "unknown":
                        decisions.append(self.act(run_id, "complete", visit.node.id, visit.id))
                    elif visit.state == "failed" and world.random.random() < 0.7:
                        decisions.append(self.act(run_id, "retry", visit.node.id, visit.id))
            for run_id, started_at in world.rows("SELECT id, started_at FROM run WHERE status = 'failed'"):
                if not started_at or world.stored(run_id).error.code == "once":  # another run has its date
                    decisions.append(self.act(run_id, "terminate"))
            await asyncio.gather(*decisions)
