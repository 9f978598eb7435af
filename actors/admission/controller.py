"""Keeps the gates of every job whose home is on this server."""

import asyncio
import functools
import itertools
import logging
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec

from batonflow.actors.admission.checks import Checker
from batonflow.actors.admission.polls import Polls, Wait
from batonflow.actors.admission.queries import Evaluation
from batonflow.actors.admission.queue import JobQueue, PendingRun
from batonflow.actors.partitions.service import PartitionContext, PartitionService
from batonflow.schemas.admission import AwaitedList
from batonflow.schemas.errors import Unavailable
from batonflow.schemas.messages.admission import ReadAwaited
from batonflow.schemas.messages.base import JobMessage
from batonflow.schemas.messages.runs import PassGate, RunChanged
from batonflow.schemas.values import encode_json
from batonflow.services.messaging.router import ReplyTo
from batonflow.storage.tables import admission as store
from batonflow.storage.tables.admission import ONCE, PENDING_RUN, JobKey

log = logging.getLogger(__name__)

_LARGEST_REVIEW = 1000
# A run from before its job had a policy tells nobody when it ends, so a job with a queue also looks for itself.
_LOOK_AGAIN_SECONDS = 1
_decode_pending_run = msgspec.json.Decoder(PendingRun, float_hook=Decimal).decode


class AdmissionController(PartitionService):
    handles = (RunChanged, ReadAwaited)

    def __init__(self, context: PartitionContext) -> None:
        super().__init__(context)
        self._checker = Checker(context.app)
        self._polls = Polls(context, self._checker)
        self._lines: dict[JobKey, JobQueue] = {}
        self._assigning: list[PendingRun] = []
        self._inbox: list[tuple[RunChanged, ReplyTo]] = []
        self._unanswered: dict[JobKey, list[ReplyTo]] = {}
        self._to_review: dict[JobKey, None] = {}
        self._queueing: set[JobKey] = set()
        self._wanted = asyncio.Event()
        self._work: dict[str, tuple[PendingRun, Wait | Evaluation, Callable[[], object]]] = {}  # with its way to stop

    def receive(self, message: Any, reply: ReplyTo) -> None:
        if isinstance(message, ReadAwaited):
            self.context.committer.reply_after(reply, self._awaited(message))
        else:
            self._inbox.append((message, reply))
            self._wanted.set()

    def _awaited(self, message: ReadAwaited) -> AwaitedList:
        if work := self._work.get(message.run_id):
            return AwaitedList(work[0].change.gate, work[1].awaited())
        line = self._lines.get((message.tenant, message.job))
        return (
            AwaitedList("place", [line.awaited()]) if line and message.run_id in line.queue else AwaitedList(None, [])
        )

    def _home_of(self, key: JobKey) -> int:
        return JobMessage(*key).partition(self.context.app.partitions)

    async def on_assigned(self, partitions: list[int]) -> None:
        self._assigning = []
        for run_id, body in await store.pending_runs_of(self.context.app.database, partitions):
            try:
                self._assigning.append(_decode_pending_run(body))
            except msgspec.DecodeError as error:
                log.error("its admission cannot be read, so the run stays pending: %s", error, extra={"run": run_id})

    def on_ready(self, partitions: list[int]) -> None:
        for pending_run in self._assigning:
            self._line_to_review((pending_run.change.tenant, pending_run.change.job)).add(pending_run)
        self._assigning = []
        self._wanted.set()

    def on_revoked(self, partitions: set[int]) -> None:
        count = self.context.app.partitions
        refused: list[ReplyTo] = []
        for key in [key for key in self._lines if self._home_of(key) in partitions]:
            line = self._lines.pop(key)
            for run_id in (*line.pending_runs, *line.changed):
                self._stop_work(run_id)
            self._to_review.pop(key, None)
            self._queueing.discard(key)
            refused += self._unanswered.pop(key, ())
        refused += [reply for change, reply in self._inbox if change.partition(count) in partitions]
        self._inbox = [letter for letter in self._inbox if letter[0].partition(count) not in partitions]
        for reply in refused:
            reply(Unavailable("the partition has moved to another server"))

    async def run(self) -> None:
        self.context.background.spawn(self._polls.run())
        self.context.background.spawn(self._look_again())
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            while self._inbox or self._to_review:
                self._read_inbox()
                lines = {key: self._lines[key] for key in itertools.islice(self._to_review, _LARGEST_REVIEW)}
                for key in lines:
                    del self._to_review[key]
                await self._review(lines)

    async def _look_again(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
            if self._queueing:
                self._to_review.update(dict.fromkeys(self._queueing))
                self._wanted.set()

    def _line_to_review(self, key: JobKey) -> JobQueue:
        self._to_review[key] = None
        return self._lines.get(key) or self._lines.setdefault(key, JobQueue())

    def _read_inbox(self) -> None:
        """Only between reviews, so that a line holds still while the database is read for it."""
        inbox, self._inbox, now = self._inbox, [], self.context.app.clock.now()
        for change, reply in inbox:
            key = change.tenant, change.job
            self._line_to_review(key).hear(change, now)
            self._unanswered.setdefault(key, []).append(reply)
            if change.status == "succeeded" and change.admission:
                self.context.committer.batch.put(ONCE, (*key, change.business_date, change.run_id, change.at))

    async def _review(self, lines: dict[JobKey, JobQueue]) -> None:
        # The reads follow a run's life (pending, running, succeeded), so one that moves on meanwhile is never missed.
        database = self.context.app.database
        doubtful = {key: line.doubtful() for key, line in lines.items()}
        pending = await store.still_pending(database, set().union(*doubtful.values()))
        running = await store.running_runs(database, [key for key, line in lines.items() if line.needs_running()])
        dates = {key: line.dates_to_check() for key, line in lines.items()}
        successes = await store.successes(database, [(key, day) for key in lines for day in dates[key]])
        for key, line in lines.items():
            if self._lines.get(key) is not line:
                continue
            for run_id in doubtful[key] - pending:
                line.remove(run_id)
            succeeded = {day: successes[key, day] for day in dates[key] if (key, day) in successes}
            line.decide(running.get(key, []), succeeded, self.context.app.clock.now())
            self._carry_out(key, line)

    def _carry_out(self, key: JobKey, line: JobQueue) -> None:
        context, partition = self.context, self._home_of(key)
        for run_id in line.changed:
            pending_run = line.pending_runs.get(run_id)
            if run_id in self._work and self._work[run_id][0] is not pending_run:
                self._stop_work(run_id)
            if pending_run is None:
                context.committer.batch.delete(PENDING_RUN, run_id)
                continue
            context.committer.batch.put(PENDING_RUN, (run_id, partition, encode_json(pending_run)))
            has_work = pending_run.has_place or pending_run.change.gate != "place"
            if has_work and not pending_run.answered and run_id not in self._work:
                self._start_work(pending_run, partition)
        for word in line.words:
            context.outbox.enqueue(partition, word)
        line.changed, line.words = set(), []
        for reply in self._unanswered.pop(key, ()):
            context.committer.reply_after(reply)
        (self._queueing.add if line.queue else self._queueing.discard)(key)
        if not line.pending_runs:
            del self._lines[key]
            self._to_review.pop(key, None)

    def _start_work(self, pending_run: PendingRun, partition: int) -> None:
        tell = functools.partial(self._tell, pending_run, partition)
        if pending_run.change.gate == "conditions":
            wait = Wait(pending_run.change, pending_run.ticket, pending_run.since, tell)
            self._work[pending_run.id] = pending_run, wait, functools.partial(self._polls.leave, wait)
            self._polls.join(wait)
        else:
            evaluation = Evaluation(pending_run.change, pending_run.ticket, self._checker, self.context.app.clock, tell)
            self._work[pending_run.id] = pending_run, evaluation, self.context.background.spawn(evaluation.run()).cancel

    def _stop_work(self, run_id: str) -> None:
        if work := self._work.pop(run_id, None):
            work[2]()

    def _tell(self, pending_run: PendingRun, partition: int, word: PassGate) -> None:
        self.context.outbox.enqueue(partition, word)
        if word.verdict != "wait":
            del self._work[pending_run.id]
            pending_run.answered = True
            self.context.committer.batch.put(PENDING_RUN, (pending_run.id, partition, encode_json(pending_run)))
