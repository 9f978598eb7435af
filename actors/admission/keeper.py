"""Keeps the gates of every job whose home is on this server."""

import asyncio
import functools
import itertools
import logging
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec

from actors.admission.checks import Checker
from actors.admission.line import Applicant, Line
from actors.admission.polls import Polls, Wait
from actors.admission.queries import Evaluation
from actors.partitions.resident import Home, Resident
from schemas.admission import AwaitedList
from schemas.errors import Unavailable
from schemas.messages.admission import ReadAwaited
from schemas.messages.base import JobMessage
from schemas.messages.runs import PassGate, RunChanged
from schemas.values import encode_json
from transport.bus.router import Reply
from transport.store import admission as store
from transport.store.admission import APPLICANT, ONCE, JobKey

log = logging.getLogger(__name__)

_LARGEST_REVIEW = 1000
# A run from before its job had a policy tells nobody when it ends, so a job with a queue also looks for itself.
_LOOK_AGAIN_SECONDS = 1
_decode_applicant = msgspec.json.Decoder(Applicant, float_hook=Decimal).decode


class Keeper(Resident):
    handles = (RunChanged, ReadAwaited)

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._checker = Checker(home.services)
        self._polls = Polls(home, self._checker)
        self._lines: dict[JobKey, Line] = {}
        self._adopting: list[Applicant] = []
        self._inbox: list[tuple[RunChanged, Reply]] = []
        self._unanswered: dict[JobKey, list[Reply]] = {}
        self._to_review: dict[JobKey, None] = {}
        self._queueing: set[JobKey] = set()
        self._wanted = asyncio.Event()
        self._work: dict[str, tuple[Applicant, Wait | Evaluation, Callable[[], object]]] = {}  # with its way to stop

    def receive(self, message: Any, reply: Reply) -> None:
        if isinstance(message, ReadAwaited):
            self.home.committer.reply_after(reply, self._awaited(message))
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
        return JobMessage(*key).partition(self.home.services.partitions)

    async def adopt(self, partitions: list[int]) -> None:
        self._adopting = []
        for run_id, body in await store.applicants_of(self.home.services.database, partitions):
            try:
                self._adopting.append(_decode_applicant(body))
            except msgspec.DecodeError as error:
                log.error("its admission cannot be read, so the run stays pending: %s", error, extra={"run": run_id})

    def adopted(self, partitions: list[int]) -> None:
        for applicant in self._adopting:
            self._line_to_review((applicant.change.tenant, applicant.change.job)).add(applicant)
        self._adopting = []
        self._wanted.set()

    def drop(self, partitions: set[int]) -> None:
        count = self.home.services.partitions
        refused: list[Reply] = []
        for key in [key for key in self._lines if self._home_of(key) in partitions]:
            line = self._lines.pop(key)
            for run_id in (*line.applicants, *line.changed):
                self._stop_work(run_id)
            self._to_review.pop(key, None)
            self._queueing.discard(key)
            refused += self._unanswered.pop(key, ())
        refused += [reply for change, reply in self._inbox if change.partition(count) in partitions]
        self._inbox = [letter for letter in self._inbox if letter[0].partition(count) not in partitions]
        for reply in refused:
            reply(Unavailable("the partition has moved to another server"))

    async def run(self) -> None:
        self.home.background.spawn(self._polls.run())
        self.home.background.spawn(self._look_again())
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

    def _line_to_review(self, key: JobKey) -> Line:
        self._to_review[key] = None
        return self._lines.get(key) or self._lines.setdefault(key, Line())

    def _read_inbox(self) -> None:
        """Only between reviews, so that a line holds still while the database is read for it."""
        inbox, self._inbox, now = self._inbox, [], self.home.services.clock.now()
        for change, reply in inbox:
            key = change.tenant, change.job
            self._line_to_review(key).hear(change, now)
            self._unanswered.setdefault(key, []).append(reply)
            if change.status == "succeeded" and change.admission:
                self.home.committer.batch.put(ONCE, (*key, change.business_date, change.run_id, change.at))

    async def _review(self, lines: dict[JobKey, Line]) -> None:
        # The reads follow a run's life (pending, running, succeeded), so one that moves on meanwhile is never missed.
        database = self.home.services.database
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
            line.decide(running.get(key, []), succeeded, self.home.services.clock.now())
            self._carry_out(key, line)

    def _carry_out(self, key: JobKey, line: Line) -> None:
        home, partition = self.home, self._home_of(key)
        for run_id in line.changed:
            applicant = line.applicants.get(run_id)
            if run_id in self._work and self._work[run_id][0] is not applicant:
                self._stop_work(run_id)
            if applicant is None:
                home.committer.batch.delete(APPLICANT, run_id)
                continue
            home.committer.batch.put(APPLICANT, (run_id, partition, encode_json(applicant)))
            has_work = applicant.has_place or applicant.change.gate != "place"
            if has_work and not applicant.answered and run_id not in self._work:
                self._start_work(applicant, partition)
        for word in line.words:
            home.outbox.owe(partition, word)
        line.changed, line.words = set(), []
        for reply in self._unanswered.pop(key, ()):
            home.committer.reply_after(reply)
        (self._queueing.add if line.queue else self._queueing.discard)(key)
        if not line.applicants:
            del self._lines[key]
            self._to_review.pop(key, None)

    def _start_work(self, applicant: Applicant, partition: int) -> None:
        tell = functools.partial(self._tell, applicant, partition)
        if applicant.change.gate == "conditions":
            wait = Wait(applicant.change, applicant.ticket, applicant.since, tell)
            self._work[applicant.id] = applicant, wait, functools.partial(self._polls.leave, wait)
            self._polls.join(wait)
        else:
            evaluation = Evaluation(applicant.change, applicant.ticket, self._checker, self.home.services.clock, tell)
            self._work[applicant.id] = applicant, evaluation, self.home.background.spawn(evaluation.run()).cancel

    def _stop_work(self, run_id: str) -> None:
        if work := self._work.pop(run_id, None):
            work[2]()

    def _tell(self, applicant: Applicant, partition: int, word: PassGate) -> None:
        self.home.outbox.owe(partition, word)
        if word.verdict != "wait":
            del self._work[applicant.id]
            applicant.answered = True
            self.home.committer.batch.put(APPLICANT, (applicant.id, partition, encode_json(applicant)))
