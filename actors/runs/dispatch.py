"""Finds an executor for each task: this server's own if it has room soon, else any that asks."""

import asyncio
import functools
from collections import defaultdict, deque

from batonflow.actors.fair_queue import Rank, note_taken
from batonflow.actors.partitions.service import PartitionContext
from batonflow.actors.runs.actor import RunActor
from batonflow.actors.runs.placement import Placement
from batonflow.actors.runs.task_queues import Offer, TaskQueues
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.machine.tasks import begin_locally
from batonflow.schemas.messages.servers import Presence
from batonflow.schemas.messages.tasks import Announcement, DeclineTasks, FindTasks, FoundTasks, TasksWaiting
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.tasks import Queue
from batonflow.services.messaging.router import ReplyTo, ignore
from batonflow.storage.catalog.tenants import SITE, TENANT

_LOCAL_WAIT_SECONDS = 0.05  # before other servers hear of a task that this one could run
_REPEAT_SECONDS = 1
_TASKS_PER_MESSAGE = 64

_Dealt = deque[tuple[Offer, str]]
"""One run's tasks, each with the claim of the slot that is kept for it until the run's turn."""


def _feed_dealt(actor: RunActor, slots: _Dealt, done: ReplyTo) -> None:
    done(None if actor.dropped else actor.feed(_begin_dealt, slots))


def _begin_dealt(step: Step, slots: _Dealt) -> None:
    while slots:
        offer, claim = slots.popleft()
        if offer.is_open() and step.run.status == "running":
            begin_locally(step, offer.visit, claim)
        else:
            step.world.give_back_slot(claim)


class Dispatcher:
    """Gives queued tasks to executors, in their turn. `actors/executor/pulling.py` is the other side."""

    def __init__(self, context: PartitionContext, placement: Placement, actors: dict[str, RunActor]) -> None:
        self._context = context
        self._executor = context.executor
        self._router = context.app.router
        self._placement = placement
        self._actors = actors
        self._me = context.app.router.me
        self._loop = asyncio.get_running_loop()
        self._queued = TaskQueues(placement)
        self._new: list[tuple[Run, Visit]] = []  # on their way into the queues
        self._told: set[str] = set()  # executors that have been told of tasks, and have yet to ask
        self._timer: asyncio.TimerHandle | None = None
        self._among_tenants = False
        self._router.serve(FindTasks, self._find_tasks)
        self._router.serve(DeclineTasks, self._take_back)
        if self._executor:
            self._executor.puller.own_engine = self

    def take_slot(self, run: Run, visit: Visit) -> str | None:
        """A task that gets none is queued before its commit, to compete for the slot that its run just left."""
        if self._executor and self._placement.suits(self._me, run, visit):
            share = run.share
            if claim := self._executor.slots.take(share.tenant, share.tree):
                return claim
        self._add_soon(run, visit)
        return None

    def give_back_slot(self, claim: str) -> None:
        assert self._executor
        self._executor.slots.give_back(claim)

    def offer(self, actor: RunActor, visit: Visit) -> None:
        """The visit is queued, and that is committed."""
        self._add_soon(actor.run, visit)

    def _add_soon(self, run: Run, visit: Visit) -> None:
        if not self._new:
            self._loop.call_soon(self._announce)
        self._new.append((run, visit))

    def _add_new(self) -> None:
        new, self._new = self._new, []
        for run, visit in new:
            if visit.state == "queued" and (actor := self._actors.get(run.id)) and actor.run is run:
                self._queued.add(actor, visit)

    def _served_by(self, server: Presence) -> list[Queue]:
        return [queue for queue in self._queued.queues if server.serves(queue)]

    def _announce(self) -> None:
        self._add_new()
        grown, self._queued.grown = [queue for queue in self._queued.grown if queue in self._queued.queues], {}
        if self._executor and any(map(self._me.serves, grown)):
            self._executor.puller.wake()
            self._tell_others_soon()
        self._tell_others([queue for queue in grown if not self._me.serves(queue)])

    def _tell_others_soon(self) -> None:
        if self._timer is None and self._router.peers.others:
            self._timer = self._loop.call_later(_LOCAL_WAIT_SECONDS, self._tell_others_of_all)

    def _tell_others_of_all(self) -> None:
        self._timer = None
        self._tell_others(list(self._queued.queues))

    def _tell_others(self, queues: list[Queue]) -> None:
        for peer in self._router.peers.others.values() if queues else ():
            if peer.server not in self._told and any(map(peer.serves, queues)):
                self._told.add(peer.server)
                count = self._queued.count(self._served_by(peer))
                self._router.send(TasksWaiting(self._me.server, count, self._among_tenants), ignore, peer.server)

    def count_waiting(self) -> int:
        return self._queued.count(self._served_by(self._me))

    def start_next(self, rival: Rank | None) -> bool:
        executor, me = self._executor, self._me
        assert executor
        self._add_new()
        turn = self._queued.next_turn(self._served_by(me), executor.slots.held)
        if turn is None or (rival and rival < turn[0]):
            return False
        dealt: defaultdict[RunActor, _Dealt] = defaultdict(deque)
        for offer in self._queued.take_turn(turn[1], executor.slots.held, me.slots - me.busy):
            run, claim = offer.actor.run, executor.slots.take(offer.share.tenant, offer.share.tree)
            if claim and run.status == "running" and self._placement.suits(me, run, offer.visit):
                dealt[offer.actor].append((offer, claim))
            else:
                self._queued.lend(offer)
                if claim:
                    executor.claim_announced(self._announcement(offer), claim)
        for actor, slots in dealt.items():
            actor.submit(_feed_dealt, slots, functools.partial(self._give_back_unused, slots))
        return True

    def _give_back_unused(self, slots: _Dealt, answer: object) -> None:
        for _, claim in slots:
            self.give_back_slot(claim)

    async def _find_tasks(self, request: FindTasks) -> FoundTasks:
        self._told.discard(request.server)
        peer, held, room = self._router.peers.others.get(request.server), request.held, request.room
        if peer is None:
            return FoundTasks([], 0)
        self._add_new()
        tasks: list[Announcement] = []
        room, queues = min(room, _TASKS_PER_MESSAGE), self._served_by(peer)
        everything = self._queued.count(queues)
        only_for_others = self._queued.count(queue for queue in queues if not self._me.serves(queue))
        while len(tasks) < room and (turn := self._queued.next_turn(self._served_by(peer), held)):
            for offer in self._queued.take_turn(turn[1], held, room - len(tasks)):
                self._queued.lend(offer)
                note_taken(held, offer.share.tenant, offer.share.tree)
                tasks.append(self._announcement(offer))
        if everything > only_for_others:
            self._tell_others_soon()
        # Busy servers that kept asking each other for work would only slow each other down.
        return FoundTasks(tasks, everything if len(tasks) == _TASKS_PER_MESSAGE else only_for_others)

    def _announcement(self, offer: Offer) -> Announcement:
        return Announcement(*offer.key, offer.attempt, offer.queue, offer.share, self._loop.time() - offer.since_s)

    async def _take_back(self, declined: DeclineTasks) -> None:
        self._queued.take_back(declined.tasks)
        self._told.add(declined.server)  # it knows of these, and would only decline them again
        self._announce()
        self._told.discard(declined.server)

    def note_tenants(self) -> None:
        """With only one, no slots are kept for other tenants."""
        self._among_tenants = any(name != DEFAULT_TENANT for name in self._context.app.catalog.names(TENANT, SITE))
        if self._executor:
            self._executor.slots.held.among_tenants = self._among_tenants

    async def run(self) -> None:
        self._context.background.spawn(self._sweep())
        while True:
            await asyncio.sleep(_REPEAT_SECONDS)  # any message may have been lost, and any executor may be new
            self._queued.take_back_overdue()
            self._told.clear()
            self._queued.grown = dict.fromkeys(self._queued.queues)
            self._announce()

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(_REPEAT_SECONDS)
            await self._queued.sweep()
