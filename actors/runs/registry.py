"""All the run actors of one server: it brings each message to its run, loading and unloading runs as needed."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from batonflow.actors.partitions.service import PartitionContext, PartitionService
from batonflow.actors.runs import claims
from batonflow.actors.runs.actor import RunActor, ignore
from batonflow.actors.runs.dispatch import Dispatcher
from batonflow.actors.runs.starts import Starts
from batonflow.actors.runs.unserved import watch_unserved
from batonflow.actors.runs.wakes import Wakes
from batonflow.engine.machine import actions, calls, files, reservations, status, tasks
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.machine.step import Step
from batonflow.schemas.errors import NotFound, Overloaded, Refusal, Unavailable
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.messages.base import Message, partition_of_run
from batonflow.schemas.messages.callbacks import FindWaitingCall
from batonflow.schemas.messages.files import NoteFiles
from batonflow.schemas.messages.follow_ups import ResultAndClaim
from batonflow.schemas.messages.reruns import ChangeReservations
from batonflow.schemas.messages.runs import Act, Callback, ChildChanged, PassGate, PinHost, ReadRun, StartRun, Wake
from batonflow.schemas.messages.tasks import Claim, Heartbeat, TaskResult, WriteLog
from batonflow.schemas.runs import FINAL
from batonflow.services.batching import Batcher
from batonflow.services.messaging.router import ReplyTo
from batonflow.storage.audit import AUDIT
from batonflow.storage.databases.database import StoreDown
from batonflow.storage.tables.loading import load_run
from batonflow.storage.tables.logs import LOG
from batonflow.storage.tables.runs import read_journals, tenant_and_job

log = logging.getLogger(__name__)

_IDLE_SECONDS = 5
_MOST_IDLE_RUNS = 2000
_MOST_LOADING_RUNS = 20_000
_PAUSE_BETWEEN_TURNS_SECONDS = 0.002


def _just_settle(step: Step, message: object) -> None:
    pass


def _carry_on(step: Step, message: object) -> None:
    """Effects are not journalled, so a run that was just loaded offers its queued tasks again."""
    step.effects.extend(visit for visit in step.run.open.values() if visit.state == "queued")


def _read(runs: "Runs", actor: RunActor, message: ReadRun | Act, reply: ReplyTo) -> None:
    if message.tenant != actor.run.spec.tenant:
        actor.answer(reply, NotFound(f"there is no run {message.run_id}"))
    elif isinstance(message, Act) and (refusal := actor.feed(actions.on_act, message)):
        actor.answer(reply, refusal)
    else:
        if isinstance(message, Act) and message.audit:
            runs.context.committer.batch.put(AUDIT, message.audit)
        actor.show(reply, message.wait, message.seen if isinstance(message, ReadRun) else None)


def _write_log(runs: "Runs", actor: RunActor, message: WriteLog, reply: ReplyTo) -> None:
    if attempt := tasks.attempt_number(actor.run, message):
        node = actor.run.visits[message.visit].node.id
        row = (message.run_id, message.visit, attempt, message.sequence, node, message.text.encode())
        runs.context.committer.batch.put(LOG, row)
    actor.answer(reply, None)


_TO_MACHINE: dict[type[Message], Callable[[Step, Any], Any]] = {
    TaskResult: tasks.on_result,
    Callback: tasks.on_callback,
    FindWaitingCall: tasks.find_waiting_call,
    ChildChanged: calls.on_child_changed,
    ChangeReservations: reservations.on_change_reservations,
    PassGate: status.on_pass_gate,
    NoteFiles: files.on_note_files,
    PinHost: claims.pin_host,
    Wake: _just_settle,
}
_TO_ACTOR: dict[type[Message], Callable[["Runs", RunActor, Any, ReplyTo], None]] = {
    ReadRun: _read,
    Act: _read,
    Claim: claims.on_claim,
    ResultAndClaim: claims.on_result_and_claim,
    Heartbeat: claims.on_heartbeat,
    WriteLog: _write_log,
}


class Runs(PartitionService):
    handles = (StartRun, *_TO_MACHINE, *_TO_ACTOR)

    def __init__(self, context: PartitionContext) -> None:
        super().__init__(context)
        self.loop = asyncio.get_running_loop()
        self.now = context.app.clock.now
        self.actors: dict[str, RunActor] = {}
        self.observers = context.observers
        self.executor = context.executor
        self.dispatcher = Dispatcher(context, self.is_loaded, self._claim_locally)
        self._idle: dict[str, RunActor] = {}  # oldest first
        self._mailboxes: dict[str, list[tuple[Any, ReplyTo]]] = {}  # of runs that are being loaded
        self._set_aside: set[str] = set()  # already alerted
        self._loader = Batcher(self._load_all)
        self._turns = Batcher(self._take_turns)  # runs that have more steps to take than they may at a time
        self._awaiting_turn: set[RunActor] = set()
        self.weight = 0
        self._starts = Starts(self)
        self._wakes = Wakes(context, self._wake, lambda: len(self._mailboxes) > 1000)

    @property
    def working(self) -> int:
        return len(self.actors) - len(self._idle)

    def receive(self, message: Any, reply: ReplyTo) -> None:
        kind = type(message)
        if kind is StartRun:
            self._starts.add(message, reply)
            return
        actor = self.actors.get(message.run_id)
        if actor is None:
            self._load(message, reply)
        elif actor.dropped:
            reply(Unavailable("the run is being loaded again"))
        elif handle := _TO_MACHINE.get(kind):
            actor.answer(reply, actor.feed(handle, message))
        else:
            _TO_ACTOR[kind](self, actor, message, reply)

    def is_loaded(self, run: Run) -> bool:
        actor = self.actors.get(run.id)
        return actor is not None and actor.run is run and not actor.dropped

    def _claim_locally(self, run: Run, visit: Visit) -> bool:
        return run.status == "running" and self.actors[run.id].feed(tasks.claim_locally, visit) is True

    def _wake(self, run_id: str) -> None:
        self.receive(Wake(run_id), ignore)

    def settle_in(self, step: Step, sequence: int) -> RunActor:
        actor = self.actors[step.run.id] = RunActor(self, step, sequence)
        actor.feed(_carry_on if sequence else _just_settle, None)
        for message, reply in self._mailboxes.pop(step.run.id, ()):
            self.receive(message, reply)
        return actor

    def _load(self, message: Any, reply: ReplyTo) -> None:
        if message.run_id not in self._mailboxes:
            if len(self._mailboxes) > _MOST_LOADING_RUNS:
                reply(Overloaded("too many runs are being loaded. Try again shortly"))
                return
            self._mailboxes[message.run_id] = []
            self._loader.add((message.run_id, self._mailboxes[message.run_id]))
        self._mailboxes[message.run_id].append((message, reply))

    async def _load_all(self, wanted: list[tuple[str, list[tuple[Any, ReplyTo]]]]) -> None:
        app = self.context.app
        journals = await read_journals(app.database, [run_id for run_id, _ in wanted])
        for run_id, mailbox in wanted:
            loaded: Run | Refusal = NotFound(f"there is no run {run_id}")
            try:
                if run_id in journals:
                    loaded = await load_run(run_id, journals[run_id], app.plans)
            except StoreDown:
                raise
            except Exception as error:
                loaded = Refusal(f"run {run_id} cannot be read, and is set aside: {error}")
                await self._alert_unreadable(run_id, str(loaded))
            if self._mailboxes.get(run_id) is not mailbox:
                continue  # its partition has gone, and perhaps come back, or it has just been created
            if isinstance(loaded, Run):
                self.settle_in(Step(loaded, self.dispatcher, self.now()), len(journals[run_id]))
            else:
                for _, reply in self._mailboxes.pop(run_id):
                    reply(loaded)

    async def _alert_unreadable(self, run_id: str, text: str) -> None:
        if run_id in self._set_aside:
            return
        log.error("%s", text, extra={"run": run_id})
        rows = await tenant_and_job(self.context.app.database, run_id)
        if (partition := partition_of_run(run_id)) in self.context.owned:
            self._set_aside.add(run_id)
            for tenant, job in rows:
                alert = RaiseAlert(tenant, job, "unreadable_run", f"unreadable_run:{run_id}", text, run_id)
                self.context.outbox.enqueue(partition, alert)

    def after_commit(self, actor: RunActor) -> None:
        run = actor.run
        if actor.dropped or run.status in FINAL:
            if not actor.unsettled:
                self._unload(actor)
            return
        # A run that is read without a pause is never settled, and must move all the same.
        if run.ready and run.status == "running" and actor not in self._awaiting_turn:
            self._awaiting_turn.add(actor)
            self._turns.add(actor)
        if (run.timer_heap or run.gate) and (due := run.due_at()) is not None:
            self._wakes.add(due, run.id)
        if self._idle:
            self._idle.pop(run.id, None)
        if not actor.watchers and not run.has_work() and not actor.unsettled:
            actor.idle_since = self.loop.time()
            self._idle[run.id] = actor
            if len(self._idle) > _MOST_IDLE_RUNS:
                self._unload_idle(_MOST_IDLE_RUNS * 3 // 4)

    async def _take_turns(self, actors: list[RunActor]) -> None:
        """One at a time, so that however many flows spin, other runs and the lease wait for one turn at most."""
        for actor in actors:
            self._awaiting_turn.remove(actor)
            if actor.run.ready and not actor.dropped:
                actor.feed(_just_settle, None)
                await asyncio.sleep(_PAUSE_BETWEEN_TURNS_SECONDS)

    def _unload(self, actor: RunActor) -> None:
        if self.actors.get(actor.run.id) is not actor:
            return  # a reply that its commit released has already led here
        actor.dropped = True
        self.weight -= actor.weight
        del self.actors[actor.run.id]
        self._idle.pop(actor.run.id, None)

    def _unload_idle(self, keep: int) -> None:
        too_old = self.loop.time() - _IDLE_SECONDS
        for actor in list(self._idle.values()):
            if actor.idle_since > too_old and len(self._idle) <= keep:
                break
            del self._idle[actor.run.id]
            if not actor.unsettled and not actor.watchers:
                self._unload(actor)

    def on_ready(self, partitions: list[int]) -> None:
        self._wakes.look_again()

    def on_revoked(self, partitions: set[int]) -> None:
        self._starts.on_revoked(partitions)
        count = self.context.app.partitions
        for run_id in [run_id for run_id in self._mailboxes if partition_of_run(run_id) % count in partitions]:
            for _, reply in self._mailboxes.pop(run_id):
                reply(Unavailable("the partition has moved to another server"))
        for actor in [actor for actor in self.actors.values() if partition_of_run(actor.run.id) in partitions]:
            actor.drop()
            if not actor.unsettled:
                self._unload(actor)

    def on_lease_lost(self) -> None:
        for actor in self.actors.values():
            actor.on_lease_lost()

    async def run(self) -> None:
        for part in (self._loader, self._starts, self._wakes, self._turns, self.dispatcher):
            self.context.background.spawn(part.run())
        self.context.background.spawn(claims.watch_claims(self))
        self.context.background.spawn(watch_unserved(self))
        while True:
            await asyncio.sleep(1)
            self._unload_idle(_MOST_IDLE_RUNS)
