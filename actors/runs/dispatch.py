"""Finds an executor for each queued task: this server's own if it has room soon, else any, through the queue."""

import asyncio
from collections import defaultdict, deque
from typing import NamedTuple

import msgspec

from batonflow.actors.partitions.service import PartitionContext
from batonflow.actors.runs.actor import RunActor
from batonflow.actors.runs.placement import Placement
from batonflow.actors.timers import TimerQueue
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.machine.tasks import claim_locally
from batonflow.schemas.messages.tasks import Announcement

_LOCAL_WAIT_SECONDS = 0.05
_TASKS_PER_MESSAGE = 64
_FIRST_REPEAT_SECONDS = 2.0
_LONGEST_REPEAT_SECONDS = 30.0


class _Offer(NamedTuple):
    at_s: float
    actor: RunActor
    visit: Visit
    attempt: int
    pause_seconds: float = _FIRST_REPEAT_SECONDS

    def is_open(self) -> bool:
        return self.visit.state == "queued" and len(self.visit.attempts) < self.attempt and not self.actor.dropped


class Dispatcher:
    """Assigns queued tasks to executors, this server's own first."""

    def __init__(self, context: PartitionContext, placement: Placement) -> None:
        self._executor = context.executor
        self._router = context.app.router
        self._placement = placement
        self._me = context.app.router.me
        self._loop = asyncio.get_running_loop()
        self._backlog: deque[_Offer] = deque()  # waiting for one of our own slots
        self._serving_backlog = False
        self._backlog_is_due = False
        self._unannounced: list[_Offer] = []
        self._announced: TimerQueue[_Offer] = TimerQueue()  # until it is announced again, by the event loop's clock
        if self._executor:
            self._executor.slots.on_free = self._serve_backlog_soon

    def take_slot(self, run: Run, visit: Visit) -> str | None:
        executor = self._executor
        if executor is None or (self._backlog and not self._serving_backlog):
            return None
        return executor.new_claim() if self._placement.suits(self._me, run, visit) and executor.slots.take() else None

    def give_back_slot(self) -> None:
        assert self._executor
        self._executor.slots.give_back()

    def offer(self, actor: RunActor, visit: Visit) -> None:
        """The visit is queued, and that is committed."""
        offer = _Offer(self._loop.time(), actor, visit, len(visit.attempts) + 1)
        if self._executor and self._placement.suits(self._me, actor.run, visit):
            self._backlog.append(offer)
            self._serve_backlog_soon()
        else:
            self._announce_soon(offer)

    def _serve_backlog_soon(self) -> None:
        if self._backlog and not self._backlog_is_due:
            self._backlog_is_due = True
            self._loop.call_soon(self._serve_backlog)

    def _serve_backlog(self) -> None:
        self._serving_backlog = True
        while self._backlog and self._me.busy < self._me.slots:
            offer = self._backlog.popleft()
            actor = offer.actor
            if offer.is_open() and not (
                actor.run.status == "running" and actor.feed(claim_locally, offer.visit) is True
            ):
                self._announce_soon(offer)
        self._serving_backlog = self._backlog_is_due = False

    def _announce_soon(self, offer: _Offer) -> None:
        if not self._unannounced:
            self._loop.call_soon(self._announce)
        self._unannounced.append(offer)

    def _announce(self) -> None:
        offers, self._unannounced = self._unannounced, []
        by_queue, now_s = defaultdict(list), self._loop.time()
        for offer in filter(_Offer.is_open, offers):
            run, visit = offer.actor.run, offer.visit
            by_queue[self._placement.queue_of(run, visit)].append(Announcement(run.id, visit.id, offer.attempt))
            again = offer._replace(pause_seconds=min(offer.pause_seconds * 2, _LONGEST_REPEAT_SECONDS))
            self._announced.set(again, int((now_s + offer.pause_seconds) * 1000))
        for queue, tasks in by_queue.items():
            for start in range(0, len(tasks), _TASKS_PER_MESSAGE):
                self._router.bus.announce(queue, msgspec.json.encode(tasks[start : start + _TASKS_PER_MESSAGE]))

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_LOCAL_WAIT_SECONDS if self._backlog else 0.25)
            self._announce_overdue(self._loop.time())

    def _announce_overdue(self, now_s: float) -> None:
        if not self._me.slots or any(peer.busy < peer.slots for peer in self._router.peers.others.values()):
            while self._backlog and self._backlog[0].at_s < now_s - _LOCAL_WAIT_SECONDS:
                self._announce_soon(self._backlog.popleft())
        for offer in self._announced.pop_due(int(now_s * 1000)):
            self._announce_soon(offer)
