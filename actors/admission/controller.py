"""Takes pending runs through their gates: sql parameters, conditions, and the job's concurrency slot (`place`)."""

import asyncio
import functools
import itertools
import logging
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec

from batonflow.actors.admission.dependants import accept_runs, tell_dependants
from batonflow.actors.admission.inputs import record_inputs, record_used, waived_jobs
from batonflow.actors.admission.job_looks import JobLooks
from batonflow.actors.admission.polls import Polls, Wait
from batonflow.actors.admission.queries import Evaluation
from batonflow.actors.admission.queue import JobQueue, PendingRun
from batonflow.actors.partitions.service import PartitionContext, PartitionService
from batonflow.actors.runs.assignments import Assignments
from batonflow.schemas.admission import AwaitedList
from batonflow.schemas.errors import Unavailable
from batonflow.schemas.messages.admission import AcceptRuns, LookAgain, MessageCame, ReadAwaited
from batonflow.schemas.messages.base import JobMessage
from batonflow.schemas.messages.runs import PassGate, RunChanged
from batonflow.schemas.sentences import say
from batonflow.schemas.values import encode_json
from batonflow.services.conditions.probing import Prober
from batonflow.services.messaging.router import ReplyTo
from batonflow.storage.catalog.catalog import Key
from batonflow.storage.catalog.kinds import CALENDAR, JOB, MARKS
from batonflow.storage.tables import admission as store
from batonflow.storage.tables.admission import ONCE, PENDING_RUN, JobKey

log = logging.getLogger(__name__)

_LARGEST_REVIEW = 1000
# A run from before its job had a policy tells nobody when it ends, so a job with a queue also looks for itself.
_LOOK_AGAIN_SECONDS = 1
_decode_pending_run = msgspec.json.Decoder(PendingRun, float_hook=Decimal).decode


class AdmissionController(PartitionService):
    """Admits the runs of the jobs whose partitions are on this server."""

    handles = (RunChanged, ReadAwaited, LookAgain, MessageCame, AcceptRuns)

    def __init__(self, context: PartitionContext) -> None:
        super().__init__(context)
        self._prober = Prober(context.app)
        self._assignments = Assignments(context.app)
        self._job_looks = JobLooks(context.app)
        self.polls = Polls(context, self._prober, self._job_looks)
        self._queues: dict[JobKey, JobQueue] = {}
        self._loaded: list[PendingRun] = []
        self._inbox: list[tuple[RunChanged, ReplyTo]] = []
        self._unanswered: dict[JobKey, list[ReplyTo]] = {}
        self._to_review: dict[JobKey, None] = {}
        self._queueing: set[JobKey] = set()
        self._wanted = asyncio.Event()
        self._work: dict[str, tuple[PendingRun, Wait | Evaluation, Callable[[], object]]] = {}  # with its way to stop
        context.observers.append(functools.partial(tell_dependants, context))

    def receive(self, message: Any, reply: ReplyTo) -> None:
        if isinstance(message, ReadAwaited):
            self.context.committer.reply_after(reply, self._awaited(message))
        elif isinstance(message, AcceptRuns):
            partition = self._partition_of((message.tenant, message.job))
            accept_runs(self.context, partition, message.tenant, message.run_ids, message.up_to)
            self.context.committer.reply_after(reply)
        elif isinstance(message, MessageCame):
            self.polls.wake_for_message((message.tenant, message.job, message.name, message.key))
            reply(None)
        elif isinstance(message, LookAgain):
            if message.job:
                self.polls.wake(message.tenant, message.job, message.business_date)
            else:
                self.polls.wake_all(message.tenant, only_outdated=True)
            reply(None)  # nothing to commit: if this server dies now, the next owner looks at everything
        else:
            self._inbox.append((message, reply))
            self._wanted.set()

    def _awaited(self, message: ReadAwaited) -> AwaitedList:
        if work := self._work.get(message.run_id):
            return AwaitedList(work[0].change.gate, work[1].awaited())
        queue = self._queues.get((message.tenant, message.job))
        return (
            AwaitedList("place", [queue.awaited()])
            if queue and message.run_id in queue.queued
            else AwaitedList(None, [])
        )

    def _partition_of(self, key: JobKey) -> int:
        return JobMessage(*key).partition(self.context.app.partitions)

    async def on_assigned(self, partitions: list[int]) -> None:
        self._loaded = []
        for run_id, body in await store.pending_runs_of(self.context.app.database, partitions):
            try:
                self._loaded.append(_decode_pending_run(body))
            except msgspec.DecodeError as error:
                log.error("its admission cannot be read, so the run stays pending: %s", error, extra={"run": run_id})

    def on_ready(self, partitions: list[int]) -> None:
        now = self.context.app.clock.now()
        for pending_run in self._loaded:
            pending_run.since = min(pending_run.since, now)  # the clock may have been set back
            self._queue_to_review((pending_run.change.tenant, pending_run.change.job)).add(pending_run, now)
        self._loaded = []
        self._wanted.set()

    def on_revoked(self, partitions: set[int]) -> None:
        count = self.context.app.partitions
        refused: list[ReplyTo] = []
        for key in [key for key in self._queues if self._partition_of(key) in partitions]:
            queue = self._queues.pop(key)
            for run_id in (*queue.pending_runs, *queue.changed):
                self._stop_work(run_id)
            self._to_review.pop(key, None)
            self._queueing.discard(key)
            refused += self._unanswered.pop(key, ())
        refused += [reply for change, reply in self._inbox if change.partition(count) in partitions]
        self._inbox = [entry for entry in self._inbox if entry[0].partition(count) not in partitions]
        for reply in refused:
            reply(Unavailable(say("the partition has moved to another server")))

    async def run(self) -> None:
        for loop in (self.polls.run, self._job_looks.run, self._job_looks.keep_statistics_fresh, self._look_again):
            self.context.background.spawn(loop())
        self.context.app.catalog.listeners.append(self._catalog_changed)
        try:
            await self._review_queues()
        finally:
            self.context.app.catalog.listeners.remove(self._catalog_changed)

    def _catalog_changed(self, keys: list[Key]) -> None:
        """An awaited job may have been marked done, or be due no longer."""
        for tenant in {tenant for kind, tenant, _ in keys if kind in (JOB.name, CALENDAR.name, MARKS.name)}:
            self.polls.wake_all(tenant)

    async def _review_queues(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            while self._inbox or self._to_review:
                self._read_inbox()
                queues = {key: self._queues[key] for key in itertools.islice(self._to_review, _LARGEST_REVIEW)}
                for key in queues:
                    del self._to_review[key]
                await self._review(queues)

    async def _look_again(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
            if self._queueing:
                self._to_review.update(dict.fromkeys(self._queueing))
                self._wanted.set()

    def _queue_to_review(self, key: JobKey) -> JobQueue:
        self._to_review[key] = None
        return self._queues.get(key) or self._queues.setdefault(key, JobQueue())

    def _read_inbox(self) -> None:
        """Only between reviews, so that a queue holds still while the database is read for it."""
        inbox, self._inbox, now = self._inbox, [], self.context.app.clock.now()
        for change, reply in inbox:
            key = change.tenant, change.job
            self._queue_to_review(key).on_run_changed(change, now)
            self._unanswered.setdefault(key, []).append(reply)
            if change.status == "succeeded" and change.admission:
                self.context.committer.batch.put(ONCE, (*key, change.business_date, change.run_id, change.at))

    async def _review(self, queues: dict[JobKey, JobQueue]) -> None:
        # The reads follow a run's life (pending, running, succeeded), so one that moves on meanwhile is never missed.
        database = self.context.app.database
        delayed = {key: min(self.context.delayed_fires.get(key, ()), default=None) for key in queues}
        doubtful = {key: queue.doubtful() for key, queue in queues.items()}
        pending = await store.still_pending(database, set().union(*doubtful.values()))
        running = await store.running_runs(database, [key for key, queue in queues.items() if queue.needs_running()])
        dates = {key: queue.dates_to_check() for key, queue in queues.items()}
        successes = await store.successes(database, [(key, day) for key in queues for day in dates[key]])
        for key, queue in queues.items():
            if self._queues.get(key) is not queue:
                continue
            for run_id in doubtful[key] - pending:
                queue.remove(run_id)
            succeeded = {day: successes[key, day] for day in dates[key] if (key, day) in successes}
            queue.decide(running.get(key, []), succeeded, self.context.app.clock.now(), delayed[key])
            self._carry_out(key, queue)

    def _carry_out(self, key: JobKey, queue: JobQueue) -> None:
        context, partition = self.context, self._partition_of(key)
        for run_id in sorted(queue.changed):
            pending_run = queue.pending_runs.get(run_id)
            if run_id in self._work and self._work[run_id][0] is not pending_run:
                self._stop_work(run_id)
            if pending_run is None:
                context.committer.batch.delete(PENDING_RUN, run_id)
                continue
            context.committer.batch.put(PENDING_RUN, (run_id, partition, encode_json(pending_run)))
            has_work = pending_run.has_place or pending_run.change.gate != "place"
            if has_work and not pending_run.answered and run_id not in self._work:
                self._start_work(pending_run, partition)
        for message in queue.outgoing:
            context.outbox.enqueue(partition, message)
        queue.changed, queue.outgoing = set(), []
        for reply in self._unanswered.pop(key, ()):
            context.committer.reply_after(reply)
        (self._queueing.add if queue.queued else self._queueing.discard)(key)
        if not queue.pending_runs:
            del self._queues[key]
            self._to_review.pop(key, None)

    def _start_work(self, pending_run: PendingRun, partition: int) -> None:
        tell = functools.partial(self._take_verdict, pending_run, partition)
        pool = functools.partial(self._assignments.pool, pending_run.change.tenant, pending_run.change.job)
        if pending_run.change.gate == "conditions":
            wait = Wait(pending_run.change, pending_run.ticket, pending_run.since, pool, tell)
            self._work[pending_run.id] = pending_run, wait, functools.partial(self.polls.leave, wait)
            self.polls.join(wait)
        else:
            evaluation = Evaluation(pending_run.change, pending_run.ticket, self._prober, self._job_looks, pool, tell)
            self._work[pending_run.id] = pending_run, evaluation, self.context.background.spawn(evaluation.run()).cancel

    def _stop_work(self, run_id: str) -> None:
        if work := self._work.pop(run_id, None):
            work[2]()

    def _take_verdict(self, pending_run: PendingRun, partition: int, message: PassGate) -> None:
        """A run that passes with jobs waived first has a look at those, to record what it goes without."""
        change = pending_run.change
        if message.verdict != "pass" or not (waived := waived_jobs(change, pending_run.ticket)):
            self._tell(pending_run, partition, message)
            return
        work = self._work[pending_run.id]

        async def look_and_tell() -> None:
            seen = await self._job_looks.look(change.tenant, waived)
            if self._work.get(pending_run.id) is work:
                record_used(self.context, change, (seen[target] for target in waived))
                self._tell(pending_run, partition, message)

        self.context.background.spawn(look_and_tell())

    def _tell(self, pending_run: PendingRun, partition: int, message: PassGate) -> None:
        self.context.outbox.enqueue(partition, message)
        if queue := self._queues.get((pending_run.change.tenant, pending_run.change.job)):
            if message.verdict != "wait":
                queue.expect(pending_run, self.context.app.clock.now())
            elif any(each.checked_at and each.state != "met" for each in self._work[pending_run.id][1].awaited()):
                queue.stop_expecting(pending_run.id)
        if message.verdict == "pass":
            record_inputs(self.context, partition, pending_run.change, self._work[pending_run.id][1])
        if message.verdict != "wait":
            del self._work[pending_run.id]
            pending_run.answered = True
            self.context.committer.batch.put(PENDING_RUN, (pending_run.id, partition, encode_json(pending_run)))
