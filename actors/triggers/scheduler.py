"""Fires the triggers of every job whose partition this server owns, and starts their runs."""

import asyncio
import functools
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from batonflow.actors.partitions.committer import LeaseLost
from batonflow.actors.partitions.service import PartitionContext, PartitionService
from batonflow.actors.triggers.ledger import Address, Ledger
from batonflow.actors.triggers.timetable import Timetable
from batonflow.actors.triggers.wrong_clock import Setback, leap_alert
from batonflow.engine.schedules.timeline import Timeline
from batonflow.schemas.errors import Conflict, NotFound, Overloaded, Refusal, Unavailable
from batonflow.schemas.messages.base import JobMessage, Message
from batonflow.schemas.messages.runs import StartRun
from batonflow.schemas.messages.triggers import DeliverFires, ReadTriggers, SwitchTrigger
from batonflow.schemas.sentences import say
from batonflow.services.messaging.router import ReplyTo
from batonflow.storage.catalog.catalog import Key
from batonflow.storage.catalog.kinds import CALENDAR, FLOW, JOB
from batonflow.storage.catalog.tenants import TENANT
from batonflow.storage.databases.database import ping
from batonflow.storage.tables.admission import JobKey
from batonflow.storage.tables.triggers import last_saves, read_states, read_timelines

_SLICE_SECONDS = 0.02  # of work, before the other actors get their turn
_NO_FIRE_SECONDS = 3600
_WARM_UP_SECONDS = 5
_MOST_WARMED_UP = 20_000
_CATALOG_LAG_MS = 5000  # for this long, another server may not know that the job is published or enabled


class Scheduler(PartitionService):
    """Runs a timetable for each partition, and answers requests to read, pause and resume triggers."""

    handles = (DeliverFires, ReadTriggers, SwitchTrigger)

    def __init__(self, context: PartitionContext) -> None:
        super().__init__(context)
        self._app = context.app
        self._timetables: dict[int, Timetable] = {}
        self._loaded: dict[int, Timetable] = {}  # of partitions that are being assigned
        self._saved: dict[JobKey, int] = {}  # during an assignment, when jobs were last saved
        self._setbacks: dict[int, Setback] = {}  # of partitions that are being assigned
        self._setbacks_before = self._app.clock.steady.setbacks
        self._wake = asyncio.Event()
        self._app.catalog.listeners.append(self._on_saved)

    def _now_s(self) -> int:
        return self._app.clock.now() // 1000

    def overdue(self) -> Iterator[tuple[Address, int]]:
        """In each partition, a trigger that is due, and since when."""
        now_s = self._now_s()
        for timetable in self._timetables.values():
            if (due_s := timetable.timers.next_due(now_s)) < now_s:
                yield next(iter(timetable.timers.due_at(due_s))).address, due_s

    def _partition_of(self, key: JobKey) -> int:
        return JobMessage(*key).partition(self._app.partitions)

    def receive(self, message: Message, reply: ReplyTo) -> None:
        if isinstance(message, DeliverFires):
            deliver_fires(self.context, self._still_due(message), reply)
            return
        assert isinstance(message, JobMessage)
        key = (message.tenant, message.job)
        timetable, committer = self._timetables[self._partition_of(key)], self.context.committer
        if not isinstance(message, SwitchTrigger):
            committer.reply_after(reply, timetable.records(key, self._now_s()))
        elif timetable.switch(key, message.name, message.held, message.catch_up, self._now_s()):
            committer.reply_after(reply)
        else:
            reply(NotFound(say("job {job} has no trigger named {name}", job=message.job, name=message.name)))
        self._wake.set()

    def _still_due(self, fires: DeliverFires) -> DeliverFires:
        """Without those that a wrong clock left in the outbox. Their triggers have gone back, and will fire again."""
        if timetable := self._timetables.get(fires.home):
            is_undone = timetable.timeline.is_undone
            starts = [start for start in fires.starts if not is_undone((start.scheduled_at or 0) // 1000)]
            return DeliverFires(fires.home, fires.at, starts)
        return fires

    def _on_saved(self, keys: list[Key]) -> None:
        now_s = self._now_s()
        for kind, tenant, name in keys:
            if kind in (JOB.name, FLOW.name):
                self._note_edit((tenant, name), now_s)
            elif kind == TENANT.name:
                for job in self._app.catalog.names(JOB, name):
                    self._note_edit((name, job), now_s)
            elif kind == CALENDAR.name:
                for timetable in self._timetables.values():
                    timetable.edited.update(dict.fromkeys(timetable.jobs_using(tenant, name), now_s))
        self._wake.set()

    def _note_edit(self, key: JobKey, now_s: int) -> None:
        if timetable := self._timetables.get(self._partition_of(key)):
            timetable.edited[key] = now_s
        elif self._loaded:
            self._saved[key] = now_s

    async def on_assigned(self, partitions: list[int]) -> None:
        timelines = await read_timelines(self._app.database, partitions)
        self._loaded = {each: Timetable(self.context, each, timelines.get(each, Timeline())) for each in partitions}
        for partition, tenant, job, name, record in await read_states(self._app.database, partitions):
            self._loaded[partition].stored.setdefault((tenant, job), {})[name] = record
        for tenant, job, saved_at in await last_saves(self._app.database):
            self._saved.setdefault((tenant, job), saved_at // 1000)
        self._setbacks, now_s = {}, self._now_s()
        for partition, timetable in self._loaded.items():
            if timetable.timeline.is_ahead_of(now_s):
                setback = self._setbacks[partition] = Setback(self.context, partition, timetable, now_s)
                await setback.read()

    def on_ready(self, partitions: list[int]) -> None:
        loaded, self._loaded, now_s = self._loaded, {}, self._now_s()
        for partition, timetable in loaded.items():
            if setback := self._setbacks.pop(partition, None):
                setback.apply()
            timetable.edited = dict.fromkeys(timetable.jobs(), now_s)
        catalog = self._app.catalog
        for key in ((tenant, job) for tenant in catalog.tenants_with(JOB) for job in catalog.names(JOB, tenant)):
            if found := loaded.get(self._partition_of(key)):
                found.edited[key] = min(now_s, max(found.cursor_when_loaded, self._saved.get(key, now_s)))
        self._saved = {}
        self._timetables.update(loaded)
        self._wake.set()

    def on_revoked(self, partitions: set[int]) -> None:
        for partition in partitions:
            self._timetables.pop(partition, None)
        for key in [key for key in self.context.delayed_fires if self._partition_of(key) in partitions]:
            del self.context.delayed_fires[key]

    def on_lease_lost(self) -> None:
        self._app.catalog.listeners.remove(self._on_saved)

    async def run(self) -> None:
        while True:
            now_s = self._now_s()
            self._watch_clock(now_s)
            if due := [partition for partition, timetable in self._timetables.items() if timetable.is_due(now_s)]:
                # A stalled database holds the loop here or at the commit, so that fires are missed and not heaped up.
                await ping(self._app.database)
                await self._work(due)
                await self.context.committer.flushed()
            else:
                due_s = now_s + _NO_FIRE_SECONDS
                for timetable in self._timetables.values():
                    due_s = timetable.timers.next_due(due_s)
                if due_s - now_s <= _WARM_UP_SECONDS:
                    await self._load_plans(due_s)
                else:
                    due_s -= _WARM_UP_SECONDS
                await self._app.clock.sleep_until(due_s * 1000, self._wake)

    def _watch_clock(self, now_s: int) -> None:
        """Timers all over the engine are wrong once the clock is set back, so it then loads its state again."""
        steady = self._app.clock.steady
        ahead = [each for each in self._timetables.values() if each.timeline.is_ahead_of(now_s)]
        if steady.setbacks != self._setbacks_before or any(each.jobs() for each in ahead):
            raise LeaseLost("the clock has been set back")
        for timetable in ahead:
            timetable.set_back(now_s)
        if leap := steady.unreported:
            # An alert belongs to a job, so each tenant hears through one of its own.
            jobs = sorted((key for each in self._timetables.values() for key in each.jobs()), reverse=True)
            for key in dict(jobs).items():
                self.context.outbox.enqueue(self._partition_of(key), leap_alert(key, self._app.router.me.host, leap))
            if jobs:
                self.context.committer.after(functools.partial(setattr, steady, "unreported", None))

    async def _load_plans(self, due_s: int) -> None:
        """Ahead of their fires, as each plan that is not in memory holds up every start behind it for a query."""
        jobs = {armed.address[:2] for each in self._timetables.values() for armed in each.timers.due_at(due_s)}
        for tenant, job in list(jobs)[:_MOST_WARMED_UP]:
            if self._wake.is_set() or self._now_s() >= due_s:
                return
            if published := self._app.catalog.get_if_readable(FLOW, tenant, job):
                with suppress(Refusal):  # its start will be refused for the same cause
                    await self._app.plans.get(tenant, job, published.version)

    async def _work(self, partitions: list[int]) -> None:
        pause_at_s = self._app.clock.stopwatch() + _SLICE_SECONDS
        for partition in partitions:
            if timetable := self._timetables.get(partition):
                timetable.work(self._now_s(), self._app.clock.stopwatch() + _SLICE_SECONDS)
            if self._app.clock.stopwatch() > pause_at_s:
                await asyncio.sleep(0)
                pause_at_s = self._app.clock.stopwatch() + _SLICE_SECONDS


def deliver_fires(context: PartitionContext, fires: DeliverFires, reply: ReplyTo) -> None:
    """Send one batch of starts, and reply when all have been answered. A refused start is a missed fire."""
    answers: list[tuple[StartRun, Any]] = []

    def answered(start: StartRun, answer: Any) -> None:
        answers.append((start, answer))
        if len(answers) == len(fires.starts):
            refused = [each for each in answers if isinstance(each[1], Refusal)]
            verdict = _conclude(context, fires, refused)
            _note_delays(context, fires, [start for start, _ in refused] if verdict else [])
            reply(verdict)

    if not fires.starts:
        reply(None)
    for start in fires.starts:
        context.app.router.send(start, functools.partial(answered, start))


def _note_delays(context: PartitionContext, fires: DeliverFires, delayed: list[StartRun]) -> None:
    by_job = context.delayed_fires
    for start in fires.starts if by_job else ():
        if times := by_job.get((start.tenant, start.job)):
            times.discard(start.scheduled_at)
            if not times:
                del by_job[start.tenant, start.job]
    for start in delayed if fires.home in context.owned else ():
        assert start.scheduled_at is not None
        by_job.setdefault((start.tenant, start.job), set()).add(start.scheduled_at)


def _conclude(context: PartitionContext, fires: DeliverFires, refused: list[tuple[StartRun, Any]]) -> Refusal | None:
    is_recent = 0 <= context.app.clock.now() - fires.at < _CATALOG_LAG_MS
    temporary = (Unavailable, Overloaded, NotFound, Conflict) if is_recent else (Unavailable, Overloaded)
    if fires.home not in context.owned:
        return Unavailable(say("the partition has moved to another server"))
    if reason := next((refusal for _, refusal in refused if isinstance(refusal, temporary)), None):
        return Unavailable(str(reason))  # the outbox repeats them all
    for start, refusal in refused:
        assert start.trigger and start.scheduled_at is not None
        address, instant = (start.tenant, start.job, start.trigger), start.scheduled_at // 1000
        Ledger(context, fires.home).miss(
            address, instant, instant, 1, 0, say("its run was refused: {error}", error=refusal), alert=True
        )
    return None  # the misses share a commit with the deletion of the outbox row
