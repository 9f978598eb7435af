"""Deals an executor's free slots among the tasks that are queued on all engines.

Tasks wait only on the engine that has their run, which tells the executors that could run them. When an executor has
room, it asks each such engine for the tasks that are next, claims the best of all, and declines the rest.
"""

import asyncio
import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Protocol

from batonflow.actors.executor.slots import Slots
from batonflow.actors.fair_queue import FairQueue, Rank
from batonflow.schemas.messages.tasks import Announcement, DeclineTasks, FindTasks, FoundTasks, TasksWaiting
from batonflow.services.messaging.router import Router, ignore

_ANSWER_SECONDS = 0.1  # an engine that takes longer misses the round, and is served when it does answer
_HEAD_START_SECONDS = 1  # for this server's own tasks among equals, as they cost less to start


class OwnEngine(Protocol):
    """The engine in the same server, which needs no messages."""

    def count_waiting(self) -> int: ...

    def start_next(self, rival: Rank | None) -> bool:
        """Start the tasks that are next, unless the rival goes before them. Return whether there were any."""


class Puller:
    """Works in rounds, of which one is under way at a time."""

    def __init__(self, router: Router, slots: Slots, claim: Callable[[Announcement, str], None]) -> None:
        self._router = router
        self._slots = slots
        self._claim = claim
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[str, int] = {}  # how many tasks each other engine has for this executor
        self._found: list[tuple[str, Announcement]] = []
        self._asked: set[str] | None = None  # the engines that have yet to answer. None between rounds
        self._timer: asyncio.TimerHandle | None = None
        self._has_news = False  # a slot or a task has come since the engines were asked
        self.own_engine: OwnEngine | None = None
        router.serve(TasksWaiting, self._note_waiting)

    async def _note_waiting(self, message: TasksWaiting) -> None:
        self._waiting[message.server] = message.count
        self._slots.held.among_tenants = message.among_tenants
        self.wake()

    def wake(self) -> None:
        """A task has been queued, or a slot has come free while some are."""
        self._has_news = True
        if self._asked is None:
            self._asked = set()
            self._slots.promised = self._count_waiting()
            self._loop.call_soon(self._ask, self._asked)

    def _count_waiting(self) -> int:
        return sum(self._waiting.values()) + (self.own_engine.count_waiting() if self.own_engine else 0)

    def _ask(self, asked: set[str]) -> None:
        me, self._has_news = self._router.me, False
        if not self._waiting or me.busy >= me.slots:
            self._end_round()
            return
        engines, self._waiting = self._waiting, {}
        asked.update(engines)
        self._timer = self._loop.call_later(_ANSWER_SECONDS, self._end_round)
        request = FindTasks(me.server, me.slots - me.busy, self._slots.held)
        for engine in engines:
            self._router.send(request, functools.partial(self._answered, asked, engine), engine)

    def _answered(self, asked: set[str], engine: str, answer: Any) -> None:
        if type(answer) is FoundTasks:
            self._found += [(engine, task) for task in answer.tasks]
            if answer.waiting:
                self._waiting[engine] = answer.waiting
        asked.discard(engine)
        if self._asked is None or (asked is self._asked and not asked):
            self._end_round()

    def _end_round(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._asked, self._slots.promised = set(), 0  # no round begins during the deal
        has_claimed = self._deal()
        self._asked = self._timer = None
        is_waited_for = self._count_waiting() > 0
        self._slots.on_free = self.wake if is_waited_for else None
        if is_waited_for and (self._has_news or has_claimed):
            self.wake()

    def _deal(self) -> bool:
        """Return whether it has claimed any task of another engine."""
        me, slots, now_s = self._router.me, self._slots, self._loop.time()
        found, self._found = dict(enumerate(sorted(self._found, key=lambda each: -each[1].waited_seconds))), []
        queue: FairQueue[int] = FairQueue()
        for number, (_, task) in found.items():
            queue.add(task.share, number, now_s - task.waited_seconds + _HEAD_START_SECONDS)
        has_claimed = False
        while me.busy < me.slots:
            turn = queue.next_turn(slots.held) if queue else None
            if self.own_engine and self.own_engine.start_next(turn.rank if turn else None):
                continue
            if not turn or not (claim := slots.take(turn.line.share.tenant, turn.line.share.tree)):
                break
            engine, task = found.pop(queue.take(turn.line, now_s + _HEAD_START_SECONDS))
            if left := max(self._waiting.pop(engine, 0) - 1, 0):
                self._waiting[engine] = left
            self._claim(task, claim)
            has_claimed = True
        declined = defaultdict(list)
        for engine, task in found.values():
            declined[engine].append((task.run_id, task.visit))
        for engine, tasks in declined.items():
            self._router.send(DeclineTasks(me.server, tasks), ignore, engine)
        return has_claimed
