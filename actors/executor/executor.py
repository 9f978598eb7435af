"""Runs granted tasks, keeps their claims alive, and repeats each result until it is acknowledged."""

import asyncio
import contextlib
import functools
import itertools
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import anyio
import msgspec

from batonflow.actors.background import Background
from batonflow.actors.executor.slots import Slots
from batonflow.actors.executor.work import Deliver, Work
from batonflow.connectors import Connectors
from batonflow.connectors.base import ConnectorSettings
from batonflow.schemas.errors import NotFound, Overloaded, Refusal, Unavailable
from batonflow.schemas.messages.files import CheckRewind
from batonflow.schemas.messages.servers import StopWork
from batonflow.schemas.messages.tasks import Claim, Heartbeat, ResultAndClaim, TaskResult
from batonflow.schemas.nodes import NODE_TYPES
from batonflow.schemas.settings import Settings
from batonflow.schemas.tasks import TaskAssignment
from batonflow.services.messaging.router import Router

if TYPE_CHECKING:
    from batonflow.actors.executor.files import RunFiles

_HEARTBEATS_PER_TIMEOUT = 4
_LONG_TIMEOUT_MS = 10_000  # such a timer is set at the first heartbeat, by when most tasks are over
_RETRY_SECONDS = 0.1
_RETRY_SECONDS_FOR_BROKEN_RUN = 5
_NEVER_STARTED = "its executor never got leave to start it"


class Executor:
    def __init__(self, settings: Settings, connector_settings: ConnectorSettings, router: Router) -> None:
        self.id = f"{router.me.host}/{router.me.server}"
        self.router = router
        self.slots = Slots(router.me)
        self.background = Background()
        self.connectors = Connectors(connector_settings)
        # Unique together with this executor's id, which is random and lives only as long as the process.
        self.new_claim = map(str, itertools.count(1)).__next__
        self._settings = settings
        self._loop = asyncio.get_running_loop()
        self._held: dict[str, Work] = {}  # by claim, until its result is acknowledged
        self._unstarted: deque[Work] = deque()
        self._lanes_coming = 0
        self._resting_lanes: list[asyncio.Future[bool]] = []
        self._claim_timeout = settings.claim_timeout
        router.serve(StopWork, self._stop_work)
        router.serve(CheckRewind, lambda message: self._files.check(message))

    @functools.cached_property
    def _files(self) -> "RunFiles":
        from batonflow.actors.executor.files import RunFiles

        return RunFiles(self.connectors.settings.work_folder, self.router, self.background)

    def start(self, assignment: TaskAssignment, assigned_at: float, deliver: Deliver | None = None) -> None:
        """The grant is committed, and has a slot."""
        work = self._held[assignment.claim] = Work(
            assignment,
            assignment.inputs,
            self.connectors.settings,
            executor=self,
            assigned_at=assigned_at,
            deliver=deliver,
        )
        self._unstarted.append(work)
        if not self._lanes_coming:
            self._open_lane()

    def claim(self, message: Claim, again: bool = False) -> None:
        """Ask for a task, for which a slot is taken. Asking again with the same claim is safe."""
        self.router.send(message, functools.partial(self._claim_answered, message, again, self._loop.time()))

    def confirm(self, assignment: TaskAssignment) -> None:
        """Start on a grant only if its run still stands by it."""
        self.claim(
            Claim(
                assignment.run_id, assignment.visit, self.id, assignment.claim, assignment.attempt, assignment.node_id
            ),
            again=True,
        )

    def _claim_answered(self, message: Claim, again: bool, asked_at: float, answer: Any) -> None:
        if isinstance(answer, TaskAssignment):
            self.start(answer, asked_at)
        elif isinstance(answer, Unavailable | Overloaded):
            self._retry(answer, functools.partial(self.claim, message, True))
        else:
            self.slots.give_back()
            if again and answer is None:  # the run may hold this claim, and be waiting for its work to stop
                whose = (message.run_id, message.visit, self.id, message.claim)
                self._report(TaskResult(*whose, "failed", error=_NEVER_STARTED, code="not_started"))

    def _retry(self, refusal: Refusal, ask: Callable[[], None]) -> None:
        async def later() -> None:
            passing = isinstance(refusal, Unavailable | Overloaded)
            await asyncio.sleep(_RETRY_SECONDS if passing else _RETRY_SECONDS_FOR_BROKEN_RUN)
            ask()

        self.background.spawn(later())

    def _open_lane(self, spare: bool = False) -> None:
        self._lanes_coming += 1
        if self._resting_lanes and not (call := self._resting_lanes.pop()).cancelled():
            call.set_result(spare)
        else:
            self.background.spawn(self._lane(spare))

    async def _lane(self, spare: bool) -> None:
        """A lane is kept for later tasks, as waking one costs less than making one."""
        lane = asyncio.current_task()
        assert lane
        while True:
            await self._work_through(lane, spare)
            if lane.cancelling():  # a connector has swallowed it
                return
            self._resting_lanes.append(call := self._loop.create_future())
            spare = await call

    async def _work_through(self, lane: asyncio.Task[Any], spare: bool) -> None:
        """Runs one task after another, for as long as none has to wait.

        A spare lane gets its turn as soon as one does. It takes it that the rest will wait too, and opens a lane for
        each, so that they all start in one round of the event loop.
        """
        self._lanes_coming -= 1
        unstarted, clock = self._unstarted, self._loop.time
        for _ in range(len(unstarted) - 1 if spare else 0):
            self._open_lane()
        while unstarted:
            work = unstarted.popleft()
            if unstarted and not self._lanes_coming:
                self._open_lane(spare=True)
            work.started_at = clock()
            if work.started_at - work.assigned_at > self._claim_timeout / 2:
                del self._held[work.assignment.claim]
                self.confirm(work.assignment)
                continue
            report = await self._perform(work, lane)
            if work.log_sender:
                await work.log_sender.close()
            self.slots.give_back()
            if work.deliver:
                work.deliver(report, functools.partial(self._report_answered, report))
            elif report.outcome == "succeeded" and self.slots.take():  # unless a task from the queue was waiting for it
                self._report_and_claim(ResultAndClaim(report.run_id, report, self.new_claim()))
            else:
                self._report(report)

    async def _perform(self, work: Work, lane: asyncio.Task[Any]) -> TaskResult:
        if work.stopping:
            return work.ended_by(asyncio.CancelledError())
        assignment, work.lane = work.assignment, lane
        try:
            if assignment.files:
                work.is_timed = False  # until its folder is ready
            elif assignment.timeout_ms and assignment.timeout_ms < _LONG_TIMEOUT_MS:
                work.set_timer()
            if type(work.inputs) is dict:  # they have crossed the wire
                work.inputs = msgspec.convert(work.inputs, NODE_TYPES[assignment.node_type])
            if assignment.files:
                return work.succeeded(await self._files.run(work, self.connectors[assignment.node_type].run))
            return work.succeeded(await self.connectors[assignment.node_type].run(work))
        except (Exception, asyncio.CancelledError) as error:
            if lane.cancelling() > bool(work.stopping):
                raise asyncio.CancelledError from None  # the server itself is going
            return work.ended_by(error)
        finally:
            work.lane = None
            if work.timer:
                work.timer.cancel()
                work.timer = None
            if work.stopping:
                lane.uncancel()

    def _report(self, report: TaskResult) -> None:
        self.router.send(report, functools.partial(self._report_answered, report))

    def _report_answered(self, report: TaskResult, answer: Any) -> None:
        if answer is None or isinstance(answer, NotFound):
            self._held.pop(report.claim, None)
        else:
            self._retry(answer, functools.partial(self._report, report))

    def _report_and_claim(self, message: ResultAndClaim) -> None:
        self.router.send(message, functools.partial(self._both_answered, message, self._loop.time()))

    def _both_answered(self, message: ResultAndClaim, asked_at: float, answer: Any) -> None:
        if type(answer) is TaskAssignment:
            del self._held[message.report.claim]
            self.start(answer, asked_at)
        elif isinstance(answer, Unavailable | Overloaded):
            self._retry(answer, functools.partial(self._report_and_claim, message))
        else:
            self.slots.give_back()
            self._report_answered(message.report, answer)

    async def _stop_work(self, message: StopWork) -> None:
        if work := self._held.get(message.claim):
            work.stop()

    async def run(self) -> None:
        self.background.spawn(self._keep_claims_alive())
        try:
            await self.background.watch()
        finally:
            await self.background.close()
            with anyio.move_on_after(5, shield=True):
                for connector in self.connectors.values():
                    await connector.close()

    async def _keep_claims_alive(self) -> None:
        while True:
            timeouts = [server.claim_timeout for server in self.router.peers.everyone() if "engine" in server.roles]
            self._claim_timeout = min(timeouts, default=self._claim_timeout)
            await asyncio.sleep(min(self._claim_timeout / _HEARTBEATS_PER_TIMEOUT, 2 if timeouts else 0.1))
            self._send_heartbeats()  # in a frame of its own, so that an idle server holds on to no task or run

    def _send_heartbeats(self) -> None:
        for work in list(self._held.values()):
            work.set_timer()
            work.heartbeats += 1
            if work.heartbeats > 1:  # most tasks are over by then
                heartbeat = Heartbeat(work.assignment.run_id, work.assignment.visit, self.id, work.assignment.claim)
                self.router.send(heartbeat, functools.partial(_heartbeat_answered, work))

    def stop_taking(self) -> None:
        self.router.me.slots, self.router.me.pools = 0, []

    async def drain(self) -> None:
        """Give running tasks the grace period, then stop them, and deliver every result."""
        await self._idle_within(self._settings.grace)
        for work in self._held.values():
            work.stop()
        await self._idle_within(15)

    async def _idle_within(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._held or self.router.me.busy:
                    await asyncio.sleep(0.01)


def _heartbeat_answered(work: Work, answer: Any) -> None:
    if answer is False:
        work.stop()
