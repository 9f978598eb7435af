"""Brings each message to its run's actor, and alerts on queued tasks that no executor can run."""

import asyncio
import functools
from collections import Counter
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from batonflow.actors.partitions.service import PartitionContext, PartitionService
from batonflow.actors.runs import claims
from batonflow.actors.runs.actor import RunActor, do_nothing, feed_and_answer
from batonflow.actors.runs.loader import RunLoader
from batonflow.actors.runs.registry import RunRegistry
from batonflow.actors.runs.starts import Starts
from batonflow.actors.runs.turns import Work
from batonflow.actors.runs.wakes import Wakes
from batonflow.engine.machine import actions, calls, files, rerun_links, reservations, status, tasks
from batonflow.engine.machine.backlog import on_backlog_delivered
from batonflow.engine.machine.messages import on_deliver
from batonflow.engine.machine.step import Step
from batonflow.schemas.cluster import Load, QueueView
from batonflow.schemas.errors import NotFound, Refusal, Unavailable
from batonflow.schemas.messages import runs
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.messages.base import Message, partition_of_run
from batonflow.schemas.messages.correlation import DeliverMessage, NoteBacklogDelivered
from batonflow.schemas.messages.files import CheckBorrower, NoteFiles
from batonflow.schemas.messages.resources import AnswerResourceClaim
from batonflow.schemas.messages.tasks import Claim, Heartbeat, ResultAndClaim, TaskResult, WriteLog
from batonflow.schemas.sentences import say
from batonflow.schemas.tasks import Queue
from batonflow.services.batching import Batcher
from batonflow.services.messaging.router import ReplyTo, ignore
from batonflow.storage.audit import AUDIT, row_of_action
from batonflow.storage.databases.database import Batch
from batonflow.storage.tables.logs import LOG

_LOOPED_CALLS_PER_COMMIT = 40  # so that a wide loop's children make no commit slow for other runs
_LOOK_EVERY_MS = 5000
_PATIENCE_MS = 60_000

_Since = dict[tuple[str, Queue], int | None]
"""When each run was first seen to wait in a queue that no one serves. None once the alert is enqueued."""


def _read(registry: RunRegistry, actor: RunActor, message: runs.ReadRun | runs.Act, reply: ReplyTo) -> None:
    if message.tenant != actor.run.spec.tenant:
        actor.answer(reply, NotFound(say("there is no run {run_id}", run_id=message.run_id)))
    elif isinstance(message, runs.ReadRun):
        actor.show(reply, message.wait, message.seen, message.nodes)
    elif refusal := actor.feed(actions.on_act, message):
        actor.answer(reply, refusal)
    else:
        if message.audit:
            spec = actor.run.spec
            actor.also_write(Batch.put, AUDIT, row_of_action(message.audit, message, spec.job, spec.business_date))
        actor.show(reply, message.wait)


def _write_log(registry: RunRegistry, actor: RunActor, message: WriteLog, reply: ReplyTo) -> None:
    if attempt := tasks.attempt_number(actor.run, message):
        node = actor.run.visits[message.visit].node.id
        row = (message.run_id, message.visit, attempt, message.sequence, node, message.text.encode())
        actor.also_write(Batch.put, LOG, row)
    actor.answer(reply, None)


_TO_MACHINE: dict[type[Message], Callable[[Step, Any], Any]] = {
    TaskResult: tasks.on_result,
    runs.Callback: tasks.on_callback,
    runs.FindWaitingCall: tasks.find_waiting_call,
    runs.ChildChanged: calls.on_child_changed,
    runs.ChangeReservations: reservations.on_change_reservations,
    runs.NoteRerun: rerun_links.on_note_rerun,
    runs.PassGate: status.on_pass_gate,
    DeliverMessage: on_deliver,
    NoteBacklogDelivered: on_backlog_delivered,
    AnswerResourceClaim: tasks.on_resource_answer,
    NoteFiles: files.on_note_files,
    CheckBorrower: claims.check_borrower,
    runs.PinHost: claims.pin_host,
    runs.Wake: do_nothing,
}
_TO_ACTOR: dict[type[Message], Callable[[RunRegistry, RunActor, Any, ReplyTo], None]] = {
    runs.ReadRun: _read,
    runs.Act: _read,
    Claim: claims.on_claim,
    ResultAndClaim: claims.on_result_and_claim,
    WriteLog: _write_log,
}


class Runs(PartitionService):
    """Handles every message that starts a run or is addressed to one."""

    handles = (runs.StartRun, Heartbeat, *_TO_MACHINE, *_TO_ACTOR)

    def __init__(self, context: PartitionContext, remote_claim_timeout_seconds: float) -> None:
        """A task on another server's executor counts as lost after that many seconds without a heartbeat."""
        super().__init__(context)
        self._remote_claim_timeout_seconds = remote_claim_timeout_seconds
        self._wakes: Wakes = Wakes(
            context, lambda id: self.receive(runs.Wake(id), ignore), lambda: self._loader.is_busy()
        )
        self.registry = RunRegistry(context, self._wakes)
        self._loader = RunLoader(self.registry, self.receive)
        self._starts = Starts(self.registry, self._loader)
        self._looped_calls = Starts(self.registry, self._loader, _LOOPED_CALLS_PER_COMMIT)
        self._lacking_values = Batcher(self._fetch_values, largest=1)
        self._work: dict[type[Message], Work] = {
            **{kind: functools.partial(feed_and_answer, handle) for kind, handle in _TO_MACHINE.items()},
            **{kind: functools.partial(handle, self.registry) for kind, handle in _TO_ACTOR.items()},
        }
        context.observers.append(context.counters.count_statuses)
        context.app.catalog.listeners.append(self.registry.on_definitions_changed)
        self.registry.on_definitions_changed()

    def receive(self, message: Any, reply: ReplyTo) -> None:
        kind = type(message)
        if kind is runs.StartRun:
            (self._looped_calls if message.caller and message.caller.item else self._starts).add(message, reply)
            return
        actor = self.registry.actors.get(message.run_id)
        if actor is None:
            self._loader.load(message, reply)
        elif actor.dropped:
            reply(Unavailable(say("the run is being loaded again")))
        elif kind is runs.ChildChanged and message.values_of:
            self._with_values(message, reply)
        elif kind is Heartbeat:
            claims.on_heartbeat(actor, message, reply)
        else:
            actor.submit(self._work[kind], message, reply)

    def _with_values(self, news: runs.ChildChanged, reply: ReplyTo) -> None:
        assert news.values_of
        if whole := self.registry.writer.values_of(news.values_of).resolved_at_once(news):
            self.receive(replace(whole, values_of=None), reply)
        else:
            self._lacking_values.add((news, reply))

    async def _fetch_values(self, waiting: list[tuple[runs.ChildChanged, ReplyTo]]) -> None:
        for news, reply in waiting:
            try:
                whole = await self.registry.writer.resolved(news)
            except ValueError as error:
                reply(Refusal(say("the result of run {child} cannot be read: {error}", child=news.child, error=error)))
            else:
                self.context.app.router.send(whole, reply)  # the partition may have moved meanwhile

    def measure_load(self) -> Load:
        depths = Counter(queue for queue, _, _ in self.registry.queued())
        return Load(len(self.registry.actors), [QueueView(*queue, count) for queue, count in sorted(depths.items())])

    def on_ready(self, partitions: list[int]) -> None:
        self._wakes.look_again()

    def on_revoked(self, partitions: set[int]) -> None:
        for part in (self._starts, self._looped_calls, self._loader, self.registry):
            part.on_revoked(partitions)

    def on_lease_lost(self) -> None:
        self.context.app.catalog.listeners.remove(self.registry.on_definitions_changed)
        for actor in self.registry.actors.values():
            actor.on_lease_lost()
        for _, reply in self._lacking_values.waiting:
            reply(Unavailable(say("the server is recovering its state")))

    async def run(self) -> None:
        for part in (self._loader, self._starts, self._looped_calls, self._wakes, self.registry, self._lacking_values):
            self.context.background.spawn(part.run())
        self.context.background.spawn(watch_unserved(self.registry))
        await claims.watch_claims(self.registry, self._remote_claim_timeout_seconds)


async def watch_unserved(registry: RunRegistry) -> None:
    """One alert for each run and queue, however many of the run's tasks wait in it."""
    clock = registry.context.app.clock
    since: _Since = {}
    while True:
        await clock.sleep_until(clock.now() + _LOOK_EVERY_MS, asyncio.Event())
        since = _look(registry, since, clock.now())


def _look(registry: RunRegistry, before: _Since, now: int) -> _Since:
    since: _Since = {}
    serving = functools.cache(registry.context.app.router.peers.serving)
    for queue, run, visit in registry.queued():
        if (key := (run.id, queue)) not in since and not serving(queue):
            first_seen = since[key] = before.get(key, now)
            if first_seen is not None and now - first_seen >= _PATIENCE_MS:
                since[key] = None
                name = f"no_executor:{run.id}:{visit.id}:{len(visit.attempts)}"
                text = say(
                    "{node} has waited a minute for {run}",
                    node=repr(visit.node),
                    run=say(registry.placement.why_queued(run, visit)),
                )
                alert = RaiseAlert(run.spec.tenant, run.spec.job, "no_executor", name, text, run.id, visit.node.id)
                registry.context.outbox.enqueue(partition_of_run(run.id), alert)
    return since
