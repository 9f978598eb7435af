"""A random graph of jobs for one date, which an operator reruns, redoes and waives while it runs.

The scenario keeps its own account of which successes count, commit by commit, and holds the product to it.
"""

import asyncio
import contextlib
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

from msgspec.structs import replace

from batonflow.schemas.conditions import JobCondition
from batonflow.schemas.days import RedoRequest
from batonflow.schemas.errors import Conflict, NotFound
from batonflow.schemas.messages.runs import StartRun
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.requests import ReasonRequest
from batonflow.schemas.runs import LIVE
from batonflow.schemas.settings import Settings
from batonflow.services.app import App
from batonflow.services.context import Context, Principal
from batonflow.services.redos.use_cases import cancel_redo, read_redo, start_redo
from batonflow.storage.catalog.catalog import Catalog
from batonflow.storage.catalog.kinds import JOB
from batonflow.storage.tables.inputs import outdated_on
from tests.simulation.outsiders import BUSINESS_DATE
from tests.simulation.scenarios.base import Scenario, one_task
from tests.simulation.servers import PARTITIONS, Plans

NAMES = [f"day{number}" for number in range(6)]
ROOTS = NAMES[:2]


class Days(Scenario):
    jobs = {name: one_task(name)[name] for name in NAMES}

    def __init__(self, world):
        super().__init__(world)
        random = world.random
        self._awaits = {
            name: random.sample(NAMES[:at], random.randint(1, min(at, 3)))
            for at, name in enumerate(NAMES)
            if name not in ROOTS
        }
        self._newest = {}  # each job's run that is not skipped, with its status
        self._counting = defaultdict(set)  # for each pending run, the successes that have counted at its last gate
        self._used = {}  # for each run that has started, by job
        self._redos = []

    def define(self, change):
        for name, (first, *others) in self._awaits.items():
            as_conditions = [each for each in others if self.world.random.random() < 0.3]
            # A check that only its timer would make comes too late for the seed.
            conditions = {each: JobCondition(job=each, every="P1D", give_up_after="P7D") for each in as_conditions}
            after = [first, *(each for each in others if each not in conditions)]
            change.put(
                JOB,
                DEFAULT_TENANT,
                name,
                replace(change.need(JOB, DEFAULT_TENANT, name), after=after, conditions=conditions),
            )

    async def play(self):
        world, random = self.world, self.world.random
        catalog, router = Catalog(world.direct, None), SimpleNamespace(ask=world.ask)
        await catalog.refresh()
        settings, clock = (
            Settings(data=Path(), timezone="UTC"),
            SimpleNamespace(now=world.clocks.true_ms, stopwatch=float),
        )
        app = App(settings, clock, router, world.direct, catalog, Plans(world.plans), None, PARTITIONS)
        self._ctx = Context(app, Principal("operator", DEFAULT_TENANT, "operator"))
        await asyncio.gather(*(world.users.start(name, within=1) for name in ROOTS))
        for _ in range(6):
            await asyncio.sleep(random.uniform(0, 1.5))
            with contextlib.suppress(Conflict, NotFound):
                await random.choice((self._rerun, self._redo, self._redo, self._waive))(random.choice(NAMES))
        while len(self._newest) < len(NAMES) or not all(map(self._counts, NAMES)):
            await asyncio.sleep(1)
            if stale := [
                name for name, (id, status) in self._newest.items() if status == "succeeded" and self._is_stale(id)
            ]:
                with contextlib.suppress(Conflict):
                    await self._redo(min(stale), may_cancel=False)
        self._flagged = set(await outdated_on(world.direct, DEFAULT_TENANT, [BUSINESS_DATE]))
        self._views = [await read_redo(self._ctx, id) for id in self._redos]

    async def _rerun(self, name):
        if self.runs(name) and not any(status in LIVE for (status,) in self.runs(name)):
            cause = f"again:{self.world.random.getrandbits(48):x}"
            await self.world.ask(StartRun(DEFAULT_TENANT, name, cause, {}, BUSINESS_DATE, started_by="operator"))
            self.world.seen["rerun of an input"] += 1

    async def _redo(self, name, may_cancel=True):
        request = RedoRequest(business_date=BUSINESS_DATE, reason=f"{self.world.random.getrandbits(48):x}")
        id = (await start_redo(self._ctx, name, request)).id
        self._redos.append(id)
        self.world.seen["redo"] += 1
        if may_cancel and self.world.random.random() < 0.2:
            await cancel_redo(self._ctx, id, ReasonRequest())
        while self.world.rows("SELECT 1 FROM redo WHERE unfinished = 1"):
            await asyncio.sleep(0.5)

    async def _waive(self, name):
        id, status = self._newest.get(name, ("", ""))
        if status == "pending" and name in self._awaits:
            await self.world.users.act(id, "waive", self.world.random.choice(self._awaits[name]))

    def _is_stale(self, id):
        return any(self._newest[job][0] != used or self._is_stale(used) for job, used in self._used[id].items())

    def _counts(self, name):
        id, status = self._newest.get(name, ("", ""))
        return status == "succeeded" and not self._is_stale(id)

    def on_commit(self):
        sql = (
            "SELECT id, job, status, gate, started_at FROM run WHERE job = ANY($1) AND status <> 'skipped' ORDER BY id"
        )
        rows = self.world.rows(sql, NAMES)
        self._newest = {job: (id, status) for id, job, status, _, _ in rows}
        for id, job, _, _, started_at in rows:
            if started_at and id not in self._used:
                yield from self._check_start(id, job)
        counting = {self._newest[name][0] for name in NAMES if self._counts(name)}
        for id, _, _, gate, _ in rows:
            self._counting[id] = self._counting[id] | counting if gate == "place" else set()

    def _check_start(self, id, job):
        used = self._used[id] = dict(
            self.world.rows("SELECT job, used FROM run_input WHERE run = $1 AND used <> ''", id)
        )
        waived = {each.node for each in self.world.stored(id).actions.values() if each.action == "waive"}
        for other in self._awaits.get(job, ()):
            if other not in waived and used.get(other) not in self._counting[id]:
                yield f"run {id} of {job} started on an outdated or missing success of {other}"

    def _only_waits(self, view, item):
        """A redo also lists a run that was pending already, and starts no other for it."""
        return item.runs and all(self.world.stored(id).spec.reason != view.reason for id in item.runs)

    def broken_promises(self):
        if self._flagged & self._used.keys() != (stale := set(filter(self._is_stale, self._used))):
            yield f"the runs {sorted(stale)} are outdated, and {sorted(self._flagged)} are flagged"
        specs = [self.world.stored(id).spec for id in self._used]
        firsts = Counter(spec.job for spec in specs if not spec.started_by)
        if max(firsts.values()) > 1:
            yield f"a follower ran twice unasked: {firsts}"
        for view in self._views:
            ran, listed = (
                Counter(spec.job for spec in specs if spec.reason == view.reason),
                Counter(each.job for each in view.items if not self._only_waits(view, each)),
            )
            if (ran - listed) if view.status == "cancelled" else (ran != listed or view.status != "succeeded"):
                yield f"redo {view.id} is {view.status}. It listed {listed}, and ran {ran}"
