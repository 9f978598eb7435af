"""Runs assigned tasks, keeps their claims alive, and repeats each result until it is acknowledged."""

import asyncio
import contextlib
import functools
from collections import deque
from collections.abc import Callable
from typing import Any

import anyio
import msgspec

from batonflow.actors.background import Background
from batonflow.actors.executor import handover
from batonflow.actors.executor.files import RunFiles
from batonflow.actors.executor.logs import LogSender
from batonflow.actors.executor.pulling import Puller
from batonflow.actors.executor.slots import Slots
from batonflow.actors.executor.work import Deliver, Work
from batonflow.connectors import Connectors
from batonflow.connectors.base import ConnectorSettings
from batonflow.schemas.errors import NotFound, Overloaded, Refusal, Unavailable
from batonflow.schemas.messages.files import CheckRewind
from batonflow.schemas.messages.servers import StopWork
from batonflow.schemas.messages.tasks import Announcement, Claim, Heartbeat, ResultAndClaim, TaskResult
from batonflow.schemas.nodes import NODE_TYPES
from batonflow.schemas.settings import Settings
from batonflow.schemas.tasks import TaskAssignment
from batonflow.services.messaging.router import Router

_HEARTBEATS_PER_TIMEOUT = 4
_LONG_TIMEOUT_MS = 10_000  # such a timer is set at the first heartbeat, by when most tasks are over
_RETRY_SECONDS = 0.1
_RETRY_SECONDS_FOR_BROKEN_RUN = 5
_LAST_RESULTS_SECONDS = 15  # then those that are still unreported are left to the next executor
_NEVER_STARTED = "its executor never got leave to start it"


class Executor:
    """Runs each task's connector on a worker: an asyncio task that goes on to the next until one has to wait.

    An asyncio task for each would cost about 10% more CPU time on flows of no-op tasks.
    """

    def __init__(self, settings: Settings, connector_settings: ConnectorSettings, router: Router) -> None:
        self.id = f"{router.me.host}/{router.me.server}"
        self.router = router
        self.slots = Slots(router.me)
        self.background = Background()
        self.connectors = Connectors(connector_settings)
        self.puller = Puller(router, self.slots, self.claim_announced)
        self._settings = settings
        self.files = RunFiles(connector_settings, router, self.background)
        self._open_log = functools.partial(LogSender, executor=self.id, router=router, background=self.background)
        self._loop = asyncio.get_running_loop()
        self._held: dict[str, Work] = {}  # by claim, until its result is acknowledged
        self.taken_up: dict[str, Work] = {}  # by slot: the scripts of earlier executors
        self.leaves_scripts = connector_settings.scripts_outlive  # running, when it stops
        self._unstarted: deque[Work] = deque()
        self._workers_starting = 0
        self._claim_timeout_seconds = settings.claim_timeout
        router.serve(StopWork, self._stop_work)
        router.serve(CheckRewind, self.files.check)

    def start(self, assignment: TaskAssignment, assigned_at_s: float, deliver: Deliver | None = None) -> None:
        """The assignment is committed, and has a slot."""
        work = self._held[assignment.claim] = Work(
            assignment,
            assignment.inputs,
            self.connectors.settings,
            executor_id=self.id,
            open_log=self._open_log,
            assigned_at_s=assigned_at_s,
            deliver=deliver,
        )
        self._unstarted.append(work)
        if not self._workers_starting:
            self._start_worker()

    def claim(self, message: Claim, again: bool = False) -> None:
        """Ask for a task, for which a slot is taken. Asking again with the same claim is safe."""
        self.router.send(message, functools.partial(self._claim_answered, message, again, self._loop.time()))

    def claim_announced(self, task: Announcement, claim: str) -> None:
        pool, needs, _ = task.queue
        self.claim(Claim(task.run_id, task.visit, self.id, claim, task.attempt, pool=pool, needs=needs))

    def confirm(self, assignment: TaskAssignment) -> None:
        """Start on an assignment only after asking its run whether it is still valid."""
        claim = Claim(
            assignment.run_id, assignment.visit, self.id, assignment.claim, assignment.attempt, assignment.node_id
        )
        self.claim(claim, again=True)

    def _claim_answered(self, message: Claim, again: bool, asked_at_s: float, answer: Any) -> None:
        if isinstance(answer, TaskAssignment):
            self.start(answer, asked_at_s)
        elif isinstance(answer, Unavailable | Overloaded):
            self._retry(answer, functools.partial(self.claim, message, True))
        else:
            self.slots.give_back(message.claim)
            if again and answer is None:  # the run may hold this claim, and be waiting for its work to stop
                whose = (message.run_id, message.visit, self.id, message.claim)
                self._send_result(TaskResult(*whose, "failed", error=_NEVER_STARTED, code="not_started"))

    def _retry(self, refusal: Refusal, ask: Callable[[], None]) -> None:
        async def later() -> None:
            transient = isinstance(refusal, Unavailable | Overloaded)
            await asyncio.sleep(_RETRY_SECONDS if transient else _RETRY_SECONDS_FOR_BROKEN_RUN)
            ask()

        self.background.spawn(later())

    def _start_worker(self, spare_for: asyncio.Task[Any] | None = None) -> None:
        self._workers_starting += 1
        self.background.spawn(self._work_through(spare_for))

    async def _work_through(self, spare_for: asyncio.Task[Any] | None) -> None:
        """A spare worker takes over from one whose task has to wait.

        It assumes that the rest will wait too, and starts a worker for each, so they begin in one round of the loop.
        """
        worker = asyncio.current_task()
        assert worker
        self._workers_starting -= 1
        unstarted, clock = self._unstarted, self._loop.time
        for _ in range(len(unstarted) - 1 if spare_for and not spare_for.done() else 0):
            self._start_worker()
        while unstarted:
            work = unstarted.popleft()
            if unstarted and not self._workers_starting:
                self._start_worker(spare_for=worker)
            work.started_at_s = clock()
            if work.started_at_s - work.assigned_at_s > self._claim_timeout_seconds / 2:
                del self._held[work.assignment.claim]
                self.confirm(work.assignment)
                continue
            result = await self._perform(work, worker)
            if work.log_sender:
                await work.log_sender.close()
            if work.spool_file:
                handover.note_result(work.spool_file, result)
            work.result = result
            holder = self.slots.give_back(result.claim)
            if work.deliver:
                work.deliver(result, functools.partial(self._result_answered, result))
            elif result.outcome == "succeeded" and (claim := self.slots.take(*holder)):  # unless others wait for it
                self._send_result_and_claim(ResultAndClaim(result.run_id, result, claim))
            else:
                self._send_result(result)

    async def _perform(self, work: Work, worker: asyncio.Task[Any]) -> TaskResult:
        if work.stopping:
            return work.ended_by(asyncio.CancelledError())
        assignment, work.worker = work.assignment, worker
        try:
            if assignment.files:
                work.is_timed = False  # until its folder is ready
            elif assignment.timeout_ms and assignment.timeout_ms < _LONG_TIMEOUT_MS:
                work.set_timer()
            if type(work.inputs) is dict:  # they have crossed the wire
                work.inputs = msgspec.convert(work.inputs, NODE_TYPES[assignment.node_type])
            if assignment.files:
                return work.succeeded(await self.files.run(work, self.connectors[assignment.node_type].run))
            return work.succeeded(await self.connectors[assignment.node_type].run(work))
        except (Exception, asyncio.CancelledError) as error:
            if worker.cancelling() > bool(work.stopping) or work.left_running:
                raise asyncio.CancelledError from None  # the server itself is going
            return work.ended_by(error)
        finally:
            work.worker = None
            if work.timer:
                work.timer.cancel()
                work.timer = None
            if work.stopping:
                worker.uncancel()

    def _send_result(self, result: TaskResult) -> None:
        self.router.send(result, functools.partial(self._result_answered, result))

    def _result_answered(self, result: TaskResult, answer: Any) -> None:
        if answer is None or isinstance(answer, NotFound):
            if (work := self._held.pop(result.claim, None)) and work.spool_file:
                handover.forget(work.spool_file)
        else:
            self._retry(answer, functools.partial(self._send_result, result))

    def _send_result_and_claim(self, message: ResultAndClaim) -> None:
        self.router.send(message, functools.partial(self._both_answered, message, self._loop.time()))

    def _both_answered(self, message: ResultAndClaim, asked_at_s: float, answer: Any) -> None:
        if type(answer) is TaskAssignment:
            self._result_answered(message.report, None)
            self.start(answer, asked_at_s)
        elif isinstance(answer, Unavailable | Overloaded):
            self._retry(answer, functools.partial(self._send_result_and_claim, message))
        else:
            self.slots.give_back(message.claim)
            self._result_answered(message.report, answer)

    async def _stop_work(self, message: StopWork) -> None:
        if work := self._held.get(message.claim):
            work.stop()

    async def run(self) -> None:
        self.background.spawn(self._keep_claims_alive())
        try:
            await self.background.watch()
        finally:
            for work in self._left_at_exit():
                work.left_running = True
            await self.background.close()
            with anyio.move_on_after(5, shield=True):
                for connector in self.connectors.values():
                    await connector.close()

    @property
    def heartbeat_seconds(self) -> float:
        return self._claim_timeout_seconds / _HEARTBEATS_PER_TIMEOUT

    async def _keep_claims_alive(self) -> None:
        while True:
            timeouts = [server.claim_timeout for server in self.router.peers.everyone() if "engine" in server.roles]
            self._claim_timeout_seconds = min(timeouts, default=self._claim_timeout_seconds)
            await asyncio.sleep(min(self.heartbeat_seconds, 2 if timeouts else 0.1))
            self._send_heartbeats()  # in a frame of its own, so that an idle server holds on to no task or run

    def _send_heartbeats(self) -> None:
        for work in list(self._held.values()):
            work.set_timer()
            work.heartbeats += 1
            if work.heartbeats > 1:  # most tasks are over by then
                heartbeat = Heartbeat(work.assignment.run_id, work.assignment.visit, self.id, work.assignment.claim)
                self.router.send(heartbeat, work.heartbeat_answered)

    def stop_taking(self) -> None:
        self.router.me.slots, self.router.me.pools = 0, []

    def has_tasks(self) -> bool:
        return bool(self._held or self.router.me.busy)

    def unreported(self) -> list[Work]:
        """Tasks that have ended, and whose results no run has acknowledged."""
        return [work for work in self._held.values() if work.result]

    async def finish_tasks(self) -> None:
        while self.has_tasks():
            await asyncio.sleep(0.05)

    async def wind_down(self) -> None:
        """Give running tasks the grace period, then stop them, and deliver every result. Scripts may be left."""
        await self._idle_within(self._settings.grace)
        for work in {*self._held.values(), *self.taken_up.values()}.difference(self._left_at_exit()):
            work.stop()
        await self._idle_within(_LAST_RESULTS_SECONDS)

    def _left_at_exit(self) -> list[Work]:
        """One that has yet to start is left too, and the next executor says that it never did."""
        if not self.leaves_scripts:
            return []
        own = [work for work in self._held.values() if work.worker and work.assignment.node_type == "script"]
        return own + list(self.taken_up.values())

    async def _idle_within(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while max(len(self._held) + len(self.taken_up), self.router.me.busy) > self._count_unawaited():
                    await asyncio.sleep(0.01)

    def _count_unawaited(self) -> int:
        return sum(not work.stopping for work in self._left_at_exit())
