"""Creates runs, one for each cause."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from batonflow.actors.runs.actor import RunActor
from batonflow.actors.runs.loader import RunLoader
from batonflow.actors.runs.ordering import EarliestTimes, earliest_id_times
from batonflow.actors.runs.overload import Entry, Usage
from batonflow.actors.runs.registry import RunRegistry
from batonflow.actors.runs.specs import spec_for
from batonflow.engine.machine.drive import create
from batonflow.schemas.errors import Overloaded, Refusal, Unavailable
from batonflow.schemas.limits import MIB
from batonflow.schemas.messages.runs import WITHDRAWN, ReadRun, StartRun
from batonflow.schemas.sentences import say
from batonflow.schemas.values import encode_json
from batonflow.services.batching import Batcher
from batonflow.services.messaging.router import ReplyTo
from batonflow.storage.databases.database import Batch, StoreDown
from batonflow.storage.replaying import Stored
from batonflow.storage.tables.runs import CAUSE, cause_digest, runs_caused_by

log = logging.getLogger(__name__)

MOST_WAITING_STARTS = 20_000
MOST_WAITING_BYTES = 64 * MIB  # of their variables
MOST_WORKING_RUNS = 20_000
MOST_WORKING_BYTES = 128 * MIB  # of the variables that the runs in memory were started with


@dataclass(slots=True)
class _Start:
    message: StartRun
    reply: ReplyTo | None  # None once it is answered or handed on
    partition: int
    digest: bytes
    size: int

    def refuse(self, refusal: Refusal) -> None:
        reply, self.reply = self.reply, None
        if reply:
            reply(refusal.with_traceback(None))  # whose frames hold the whole batch


class Starts:
    """Creates runs in batches. A start whose cause is already recorded gets the run that it made before."""

    def __init__(self, registry: RunRegistry, loader: RunLoader, per_commit: int | None = None) -> None:
        """With `per_commit`, it creates no more than that many runs before it waits for their commit."""
        self._registry = registry
        self._loader = loader
        self._app = registry.context.app
        self._committer = registry.context.committer
        self._batcher = Batcher(self._start_and_wait, per_commit) if per_commit else Batcher(self._start_all)
        self._recent: dict[bytes, str] = {}  # causes that a query begun before their commit would miss
        self._committed: list[bytes] = []
        self._catalog_is_fresh = False  # it has been read since this batch was formed
        self._waiting_bytes = 0
        self._waiting_usage = Usage(self._waiting_entries)
        self._working_usage = Usage(registry.entries)
        self.run = self._batcher.run

    def add(self, message: StartRun, reply: ReplyTo) -> None:
        size = len(encode_json(message.variables))
        if len(self._batcher.waiting) >= MOST_WAITING_STARTS or self._waiting_bytes >= MOST_WAITING_BYTES:
            runs, total = (len(self._batcher.waiting), MOST_WAITING_STARTS), (self._waiting_bytes, MOST_WAITING_BYTES)
            if not self._waiting_usage.admit((message.tenant, message.job, size), runs, total):
                reply(Overloaded(say("too many runs are waiting to start. Try again shortly")))
                return
        self._waiting_bytes += size
        digest = cause_digest(message.tenant, message.job, message.cause)
        self._batcher.add(_Start(message, reply, message.partition(self._app.partitions), digest, size))

    def _waiting_entries(self) -> Iterator[Entry]:
        return ((start.message.tenant, start.message.job, start.size) for start in self._batcher.waiting)

    def on_revoked(self, partitions: set[int]) -> None:
        for start in self._batcher.waiting:
            if start.partition in partitions:
                start.refuse(Unavailable(say("the partition has moved to another server")))

    async def _start_and_wait(self, starts: list[_Start]) -> None:
        await self._start_all(starts)
        await self._committer.flushed()

    async def _start_all(self, starts: list[_Start]) -> None:
        for digest in self._committed:
            del self._recent[digest]
        self._committed.clear()
        self._catalog_is_fresh = False
        await self._app.catalog.ensure_current()
        stored = await runs_caused_by(self._app.database, [start.digest for start in starts])
        earliest = await earliest_id_times(self._app, (start.message for start in starts))
        for start in starts:
            self._waiting_bytes -= start.size
            try:
                if run_id := self._recent.get(start.digest) or stored.get(start.digest):
                    self._repeat(start, run_id)
                elif reason := self._registry.context.refusals.reason_against(start.digest):
                    raise Refusal(say("the run cannot be stored. {reason}", reason=reason))
                elif start.message.withdraw:
                    self._withdraw(start)
                else:
                    await self._create(start, earliest)
            except StoreDown:
                raise
            except Exception as error:
                if not isinstance(error, Refusal):
                    log.exception("job %s cannot be started", start.message.job)
                start.refuse(
                    error
                    if isinstance(error, Refusal)
                    else Refusal(say("the job cannot be started: {error}", error=error))
                )

    def _repeat(self, start: _Start, run_id: str) -> None:
        reply, start.reply = start.reply, None
        if reply and start.message.brief and (actor := self._registry.actors.get(run_id)):
            actor.answer(reply, _brief(run_id))  # its first commit may be yet to come
        elif reply and start.message.brief:
            self._committer.reply_after(reply, _brief(run_id))
        elif reply:  # an earlier version may have put the run in another partition
            message = start.message
            self._app.router.send(ReadRun(run_id, message.tenant, message.wait, nodes=message.nodes), reply)

    async def _create(self, start: _Start, earliest: EarliestTimes) -> None:
        registry, message, now = self._registry, start.message, self._app.clock.now()
        if registry.working >= MOST_WORKING_RUNS or registry.weight >= MOST_WORKING_BYTES:
            runs, size = (registry.working, MOST_WORKING_RUNS), (registry.weight, MOST_WORKING_BYTES)
            if not self._working_usage.admit((message.tenant, message.job, start.size), runs, size):
                raise Overloaded(
                    say("too many runs, or too large ones, have open tasks on this engine. Try again shortly")
                )
        if message.values_of:
            message = await registry.writer.resolved(message)
        try:
            spec = spec_for(message, self._app, now)
        except Refusal:
            if not self._catalog_is_fresh:  # this server may have missed the change that makes the start valid
                await self._app.catalog.refresh()
                self._catalog_is_fresh = True
            spec = spec_for(message, self._app, now)
        plan = await self._app.plans.get(spec.tenant, spec.job, spec.version)
        if start.reply is None:
            return
        id_time = max(now, earliest.get((spec.tenant, spec.job, spec.business_date), 0))
        run_id = message.child_id or registry.world.ids.for_run(id_time, start.partition)
        step = create(run_id, plan, spec, registry.world, now)
        shared = registry.writer.measure(step.run, spec.variables)[1] if start.message.values_of else 0
        actor = self._loader.activate(step, Stored(), weight=step.run.variable_bytes - shared)
        actor.also_write(Batch.insert, CAUSE, (start.digest, run_id))
        actor.answer(self._remember_cause(start, run_id), None)
        reply, start.reply = start.reply, None
        if message.brief:
            actor.answer(reply, _brief(run_id))
        elif actor.is_behind:  # it is shown once it has taken its first steps
            actor.submit(_show, message, reply)
        else:
            _show(actor, message, reply)

    def _withdraw(self, start: _Start) -> None:
        if start.reply:
            no_run = self._registry.world.ids.for_run(self._app.clock.now(), start.partition) + WITHDRAWN
            self._committer.batch.insert(CAUSE, (start.digest, no_run))
            self._committer.reply_after(self._remember_cause(start, no_run))
            self._repeat(start, no_run)

    def _remember_cause(self, start: _Start, run_id: str) -> ReplyTo:
        """Return what is to be called once the cause is committed."""
        digest = start.digest
        self._recent[digest] = run_id
        return lambda _: self._committed.append(digest)


def _show(actor: RunActor, start: StartRun, reply: ReplyTo) -> None:
    actor.show(reply, start.wait, nodes=start.nodes)


def _brief(run_id: str) -> msgspec.Raw:
    return msgspec.Raw(f'{{"id":"{run_id}"}}')
