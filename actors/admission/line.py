"""One job's pending runs, and the rules of `once` and overlap. It does no I/O.

A run that has started is known from its own row, so the rules also see runs from before the job had a policy.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

import msgspec

from engine.machine.view import iso
from schemas.admission import Awaited, Ticket
from schemas.messages.base import Message
from schemas.messages.runs import Act, PassGate, RunChanged
from schemas.runs import Failure
from transport.store.admission import Running

LONGEST_QUEUE = 1000


class Applicant(msgspec.Struct, omit_defaults=True, eq=False):
    """One run at one gate, as it is stored."""

    change: RunChanged
    ticket: Ticket
    since: int
    has_date: bool = False  # it is the live run of its business date
    answered: bool = False  # it has the word to go on. At the last gate, that is the place
    noted: bool = False  # it has been told that it must queue
    has_place: bool = False  # it is answered once its last checks are made

    @property
    def id(self) -> str:
        return self.change.run_id

    @property
    def obeys_once(self) -> bool:
        return self.ticket.once

    @property
    def policy(self) -> str:
        """A resumed run has work behind it, and a backfill's is owed: neither is skipped or replaces a newer run."""
        ticket = self.ticket
        return "queue" if (ticket.resumed or ticket.backfill) and ticket.overlap != "allow" else ticket.overlap


def _arrival(applicant: Applicant) -> tuple[int, int, str]:
    return applicant.change.at, applicant.change.scheduled_at or 0, applicant.id


def _turn(applicant: Applicant) -> tuple[bool, tuple[int, int, str]]:
    """Under `replace`, a backfill's run that went first would only be terminated by the live one behind it."""
    return applicant.ticket.backfill and applicant.ticket.overlap == "replace", _arrival(applicant)


class Line:
    def __init__(self) -> None:
        self.applicants: dict[str, Applicant] = {}
        self.newcomers: dict[str, Applicant] = {}
        self.queue: dict[str, Applicant] = {}  # waiting for the place
        self.placed: dict[str, Applicant] = {}  # given the place, and not yet known to be running
        self._by_date: dict[str, dict[str, Applicant]] = defaultdict(dict)
        self._replaced: set[str] = set()
        self.ahead: str | None = None  # the run that had the place at the last review
        self.reviewed_at = 0
        # Left for the caller to store and send.
        self.changed: set[str] = set()
        self.words: list[Message] = []

    def hear(self, change: RunChanged, now: int) -> None:
        known = self.applicants.get(change.run_id)
        if known and known.change.turn >= change.turn:
            return
        self.remove(change.run_id)
        if change.status == "pending" and change.gate != "start_time":
            ticket = msgspec.convert(change.admission or {}, Ticket)
            self.add(
                Applicant(msgspec.structs.replace(change, admission=None), ticket, now, bool(known and known.has_date))
            )
            self.changed.add(change.run_id)

    def add(self, applicant: Applicant) -> None:
        self.applicants[applicant.id] = self.newcomers[applicant.id] = applicant
        if applicant.has_date:
            self._by_date[applicant.change.business_date][applicant.id] = applicant
        if applicant.has_place or (applicant.answered and applicant.change.gate == "place"):
            self.placed[applicant.id] = applicant

    def remove(self, run_id: str) -> None:
        if applicant := self.applicants.pop(run_id, None):
            day = applicant.change.business_date
            for group in (self.newcomers, self.queue, self.placed, self._by_date[day]):
                group.pop(run_id, None)
            if not self._by_date[day]:
                del self._by_date[day]
            self.changed.add(run_id)

    def doubtful(self) -> set[str]:
        """The applicants that the next decision rests on. A message can be late, so their rows are read first."""
        rivals = (run_id for day in self.dates_to_check() for run_id in self._by_date.get(day, ()))
        return {*self.newcomers, *self.placed, *rivals}

    def dates_to_check(self) -> set[str]:
        return {
            each.change.business_date for each in (*self.newcomers.values(), *self.queue.values()) if each.obeys_once
        }

    def needs_running(self) -> bool:
        return bool(self.queue) or any(
            each.obeys_once or each.change.gate == "place" for each in self.newcomers.values()
        )

    def decide(self, running: list[Running], succeeded: dict[str, str], now: int) -> None:
        """`succeeded` has a run for each of dates_to_check() that has a success."""
        for applicant in sorted(self.newcomers.values(), key=_arrival):
            self.newcomers.pop(applicant.id, None)
            if applicant.answered:
                continue
            if applicant.has_place:  # its last checks began on another server
                self.changed.add(applicant.id)
            elif self._passes_once(applicant, running, succeeded):
                self.changed.add(applicant.id)
                if applicant.change.gate == "place":
                    self._apply_overlap(applicant, running)
        while self.queue and not running and not self.placed:
            first = min(self.queue.values(), key=_turn)
            if self._passes_once(first, running, succeeded):
                self._give_place(first)
        self.ahead, self.reviewed_at = next(self._holders(running), None), now
        self._replaced.intersection_update(self._holders(running))
        for applicant in self.queue.values():
            if applicant.policy == "replace":
                self._stop_holders(applicant, running)
            if not applicant.noted:
                applicant.noted = True
                self.changed.add(applicant.id)
                awaited = msgspec.to_builtins([self.awaited()])
                self.words.append(PassGate(applicant.id, applicant.change.turn, "wait", awaited=awaited))

    def awaited(self) -> Awaited:
        seen = f"run {self.ahead} has the place"
        return Awaited("overlap", "the job's earlier runs to end", "waiting", seen, iso(self.reviewed_at))

    def _holders(self, running: list[Running]) -> Iterator[str]:
        yield from (run.run_id for run in running)
        yield from self.placed

    def _live_rivals(self, running: list[Running]) -> Iterator[str]:
        """Those that hold the place or wait for it. A backfill's are left out, so that it costs no live run."""
        yield from (run.run_id for run in running if not run.backfill)
        yield from (each.id for each in (*self.placed.values(), *self.queue.values()) if not each.ticket.backfill)

    def _passes_once(self, applicant: Applicant, running: list[Running], succeeded: dict[str, str]) -> bool:
        day = applicant.change.business_date
        if applicant.obeys_once:
            if day in succeeded and not applicant.ticket.rerun:
                return self._turn_away(applicant, "once", f"run {succeeded[day]} has already succeeded for {day}")
            live = [*self._by_date.get(day, ()), *(run.run_id for run in running if run.business_date == day)]
            if live and not applicant.has_date:
                return self._turn_away(applicant, "once", f"run {live[0]} is already under way for {day}")
        if not applicant.ticket.child:
            applicant.has_date = True
            self._by_date[day][applicant.id] = applicant
        return True

    def _apply_overlap(self, applicant: Applicant, running: list[Running]) -> None:
        if applicant.policy == "allow":
            self._give_place(applicant)
        elif applicant.policy == "skip" and (other := next(self._live_rivals(running), None)):
            self._turn_away(applicant, "overlap", f"run {other} has not ended, and the job's overlap policy is skip")
        elif applicant.policy == "replace":
            queued = (each for each in self.queue.values() if not each.ticket.backfill)
            *older, newest = sorted((*queued, applicant), key=_arrival)
            for each in older:
                self._turn_away(each, "replaced", f"replaced by run {newest.id}")
            self.queue[newest.id] = newest
        elif len(self.queue) >= LONGEST_QUEUE and not applicant.noted:
            cause = f"{LONGEST_QUEUE:,} runs of this job are already queued. Resume this one when there is room"
            self._turn_away(applicant, "queue_full", cause, "fail")
        else:
            self.queue[applicant.id] = applicant

    def _stop_holders(self, newcomer: Applicant, running: list[Running]) -> None:
        # Terminating would close an unknown node, whose work may be going on. That is for a person to decide.
        troubled = {run.run_id for run in running if run.troubles}
        for run_id in set(self._holders(running)) - troubled - self._replaced:
            self._replaced.add(run_id)
            reason = f"replaced by run {newcomer.id}"
            self.words.append(Act(run_id, newcomer.change.tenant, f"replace:{newcomer.id}", "terminate", reason=reason))

    def _give_place(self, applicant: Applicant) -> None:
        self.queue.pop(applicant.id, None)
        self.placed[applicant.id] = applicant
        self.changed.add(applicant.id)
        if applicant.ticket.queries or applicant.ticket.conditions:
            applicant.has_place = True
        else:
            applicant.answered = True
            self.words.append(PassGate(applicant.id, applicant.change.turn, "pass"))

    def _turn_away(
        self, applicant: Applicant, code: str, cause: str, verdict: Literal["skip", "fail"] = "skip"
    ) -> bool:
        self.words.append(PassGate(applicant.id, applicant.change.turn, verdict, error=Failure(code, cause)))
        self.remove(applicant.id)
        return False
