"""Plays one test: starts its job or its day, and moves the clock from one event to the next."""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from msgspec.structs import replace

from batonflow.engine.deadlines import next_deadline_ms
from batonflow.engine.plan import Kind
from batonflow.engine.timestamps import DAY_MS
from batonflow.schemas.correlation import MessageRequest
from batonflow.schemas.days import MarkDoneRequest
from batonflow.schemas.errors import Problem, Refusal
from batonflow.schemas.job_tests import Expectation, MessageStub
from batonflow.schemas.jobs import Job
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.requests import StartRequest
from batonflow.services.messages import publish, views_of
from batonflow.services.overrides import mark_done
from batonflow.services.runs import ask_to_start, start_message
from batonflow.storage.tables.runs import list_runs, waking_by
from batonflow.testing.coverage import Coverage
from batonflow.testing.expectations import Mismatch, compare, fires_of
from batonflow.testing.nodes import Nodes
from batonflow.testing.probes import Probes
from batonflow.testing.reading import Case
from batonflow.testing.sandbox import TESTER, Folder, Sandbox, open_sandbox
from batonflow.testing.stubs import Stubs
from batonflow.testing.times import date_of, days_of, moment_ms
from batonflow.testing.virtual_time import VirtualLoop

MOST_MOMENTS = 20_000
_SETTLE_SECONDS = 0.12  # of the loop's time: longer than any pause between one actor's work and the next's
_LEAD_MS = 1000  # a day's triggers are switched on this long before it, so that its first second can fire
_ALL = 1 << 62


@dataclass
class Outcome:
    case: Case
    errors: list[Problem] = field(default_factory=list)  # in the test itself
    mismatches: list[Mismatch] = field(default_factory=list)
    seconds: float = 0

    @property
    def passed(self) -> bool:
        return not (self.errors or self.mismatches)


async def play(case: Case, folder: Folder, coverage: Coverage) -> Outcome:
    began_s, outcome, stubs = time.perf_counter(), Outcome(case), Stubs(case)
    with tempfile.TemporaryDirectory(prefix="batonflow-test-") as work_folder:
        async with open_sandbox(folder, _start_ms(case, folder), Path(work_folder).resolve()) as sandbox:
            player = _Player(case, sandbox, stubs)
            try:
                await player.play()
                if not stubs.problems:
                    outcome.mismatches = await compare(case, sandbox, stubs, coverage)
                    stubs.problems += [problem async for problem in player.unreceived()]
            except Refusal as refusal:
                stubs.refuse("", str(refusal))
    # A run that went astray leaves stubs unused, which is no second fault.
    outcome.errors = stubs.problems or ([] if outcome.mismatches else list(stubs.unused()))
    outcome.seconds = time.perf_counter() - began_s
    return outcome


def _start_ms(case: Case, folder: Folder) -> int:
    day = date_of(case)
    if case.job is None:
        return min(days_of(job).first_instant(day) for job in folder.jobs.values()) * 1000 - _LEAD_MS
    job = folder.jobs[case.job]
    if case.test.at:
        return moment_ms(case.test.at, case, job)
    fire = _first_fire(case, folder, case.job)
    return fire[0] if fire else days_of(job).first_instant(day) * 1000


def _first_fire(case: Case, folder: Folder, job: str) -> tuple[int, str] | None:
    """Its time and trigger."""
    day, triggers = date_of(case), folder.jobs[job].timed_triggers
    try:
        return min(((ms, name) for name in triggers for ms in fires_of(folder, job, day, day, name)[:1]), default=None)
    except Refusal:  # such as a date beyond its calendar, for which it can still be started by hand
        return None


class _Player:
    def __init__(self, case: Case, sandbox: Sandbox, stubs: Stubs) -> None:
        self._case, self._sandbox, self._stubs = case, sandbox, stubs
        self._loop = cast(VirtualLoop, asyncio.get_running_loop())
        self.nodes = Nodes(sandbox, stubs)
        Probes(sandbox, stubs, self.nodes.real)
        self._edits: dict[int, dict[str, Job]] = {}  # by time
        self._published: dict[int, str] = {}  # the id of each of the test's messages
        self._first_ms = sandbox.clock.now() + _LEAD_MS * (case.job is None)
        self._jobs_with_waits = {
            job
            for job, plan in sandbox.folder.plans.items()
            if any(node.kind is Kind.WAIT and stubs.key(job, node.id) for node in plan.nodes.values())
        }

    async def play(self) -> None:
        case, test, sandbox = self._case, self._case.test, self._sandbox
        if test.expect == Expectation(fires=test.expect.fires):
            return None
        jobs = sandbox.folder.jobs
        end_ms = await self._begin_day() if case.job is None else await self._start(case.job)
        zoned = jobs[case.job] if case.job else max(jobs.values(), key=lambda job: bool(job.timed_triggers))
        for message in test.messages:
            sandbox.background.spawn(self._publish(message, moment_ms(message.at, case, zoned) if message.at else 0))
        if test.until:
            end_ms = moment_ms(test.until, case, zoned)
            if end_ms < sandbox.clock.now():
                return self._stubs.refuse("until", "it is before the test begins")
        for _ in range(MOST_MOMENTS):
            await self._settle()
            if self._stubs.problems or (next_ms := await self._next_ms()) is None or next_ms > end_ms:
                return None
            sandbox.clock.move_to(next_ms)
            if edits := self._edits.pop(next_ms, None):
                await sandbox.put_jobs(edits)
        return self._stubs.refuse("", f"it has not ended after {MOST_MOMENTS:,} moves of the clock. Give `until`")

    async def _publish(self, message: MessageStub, at_ms: int) -> None:
        app, day = self._sandbox.app, message.business_date
        await self._sandbox.clock.let_pass(max(at_ms, self._first_ms) - app.clock.now())
        request = MessageRequest(message.key, message.variables, None, str(day) if day else None)
        try:
            self._published[id(message)] = (await publish(app, DEFAULT_TENANT, message.name, request, "test")).message
        except Refusal as refusal:
            self._stubs.refuse("messages", str(refusal))

    async def unreceived(self) -> AsyncIterator[Problem]:
        for message in self._case.test.messages:
            ids = [self._published[id(message)]] if id(message) in self._published else []
            views = await views_of(self._sandbox.app, DEFAULT_TENANT, ids) if ids else []
            if not any(view.matches for view in views):
                reason = views[0].reason if views else "the test ended before its time"
                yield self._case.problem("messages", f"nothing received the message {message.name}: {reason}")

    async def _start(self, job: str) -> int:
        case, folder, app = self._case, self._sandbox.folder, self._sandbox.app
        fire = None if case.test.at else _first_fire(case, folder, job)
        variables = (folder.jobs[job].triggers[fire[1]].variables if fire else {}) | case.test.variables
        request = StartRequest(variables, None, str(date_of(case)))
        await ask_to_start(app, start_message(app, DEFAULT_TENANT, job, request, TESTER.user))
        return _ALL

    async def _begin_day(self) -> int:
        """Each job's triggers are on for its own span of the date. The clock then runs for one more day."""
        sandbox, day, now = self._sandbox, date_of(self._case), self._sandbox.clock.now()
        for name, job in sandbox.folder.jobs.items():
            paused = replace(job, triggers={key: replace(each, paused=True) for key, each in job.triggers.items()})
            first_ms, last_ms = days_of(job).first_instant(day) * 1000, days_of(job).last_instant(day) * 1000
            for at, version in ((now, paused), (first_ms - _LEAD_MS, job), (last_ms + 999, paused)):
                self._edits.setdefault(at, {})[name] = version
            sandbox.clock.appointments.update(fires_of(sandbox.folder, name, day, day))
            for after_ms in (first_ms, last_ms) if job.deadline else ():
                sandbox.clock.appointments.add(next_deadline_ms(after_ms, job.deadline or "", days_of(job).zone.key))
        end_ms = max(self._edits) + DAY_MS
        await sandbox.put_jobs(self._edits.pop(now))
        for name, dates in self._case.test.done.items():
            for each in dates:
                await mark_done(sandbox.context, name, MarkDoneRequest(business_date=str(each), dependants=False))
        return end_ms

    async def _settle(self) -> None:
        """Return when nothing more happens at this time of day."""
        app, database, answering = self._sandbox.app, self._sandbox.database, True
        while answering:
            commits = database.commits
            await self._loop.settle(_SETTLE_SECONDS)
            self._sandbox.background.raise_if_crashed()
            if database.commits > commits and not self._stubs.problems:
                continue
            running = await list_runs(app.database, {"status": "running"}, None, _ALL) if self._jobs_with_waits else []
            runs = await app.journals.load_all([run.id for run in running if run.job in self._jobs_with_waits])
            answering = any([self.nodes.answer_waits(run) for run in runs.values()])  # noqa: C419 (all must begin)

    async def _next_ms(self) -> int | None:
        sandbox, clock = self._sandbox, self._sandbox.clock
        clock.appointments = {at for at in clock.appointments if at > clock.now()}
        wakes = [row[0] for row in await waking_by(sandbox.app.database, [0], _ALL)]
        times = (*clock.appointments, *self._edits, *wakes, *sandbox.turning_points())
        return min((at for at in times if at > clock.now()), default=None)
