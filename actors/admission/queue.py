"""One job's pending runs, and the rules of `once` and overlap. It does no I/O.

A run that has started is known from its own row, so the rules also see runs from before the job had a policy.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

import msgspec

from batonflow.engine.timestamps import iso
from batonflow.schemas.admission import Awaited, Ticket
from batonflow.schemas.messages.base import Message
from batonflow.schemas.messages.runs import Act, PassGate, RunChanged
from batonflow.schemas.runs import Failure
from batonflow.schemas.sentences import say
from batonflow.storage.tables.admission import Running

LONGEST_QUEUE = 1000
_EXPECTED_FOR_MS = 60_000  # the longest that a check which hangs holds up later fires


class PendingRun(msgspec.Struct, omit_defaults=True, eq=False):
    """One run at one gate, as it is stored."""

    change: RunChanged
    ticket: Ticket
    since: int
    has_date: bool = False  # it is the live run of its business date
    answered: bool = False  # it has been told to pass. Past the last gate, it holds the job's concurrency slot
    noted: bool = False  # it has been told that it must queue
    has_place: bool = False  # it holds the slot, and passes once its last queries and checks are done
    turned_away: bool = False  # it is kept until its run has heard, so that a repeated message does not bring it back

    @property
    def id(self) -> str:
        return self.change.run_id

    @property
    def obeys_once(self) -> bool:
        return self.ticket.once

    @property
    def fired_at(self) -> int | None:
        return self.change.scheduled_at if self.ticket.fired else None

    @property
    def policy(self) -> str:
        """A resumed run has work behind it, and a backfill must cover each date, so both always queue."""
        ticket = self.ticket
        return "queue" if (ticket.resumed or ticket.backfill) and ticket.overlap != "allow" else ticket.overlap


def _has_waived(before: PendingRun, change: RunChanged, ticket: Ticket) -> bool:
    """Whether the run only has fewer conditions now. The others then give up when they would have."""
    fewer = {*ticket.after, *ticket.conditions} < {*before.ticket.after, *before.ticket.conditions}
    return fewer and before.change.gate == change.gate == "conditions"


def _arrival(pending_run: PendingRun) -> tuple[int, int, str]:
    """A fire counts from its scheduled time, however late it came."""
    return pending_run.fired_at or pending_run.change.at, pending_run.change.scheduled_at or 0, pending_run.id


def _turn(pending_run: PendingRun) -> tuple[bool, tuple[int, int, str]]:
    """Under `replace`, a backfill's run that went first would only be terminated by the live one behind it."""
    return pending_run.ticket.backfill and pending_run.ticket.overlap == "replace", _arrival(pending_run)


class JobQueue:
    """Decides which of one job's pending runs go on, queue or are skipped."""

    def __init__(self) -> None:
        self.pending_runs: dict[str, PendingRun] = {}
        self.newcomers: dict[str, PendingRun] = {}
        self.queued: dict[str, PendingRun] = {}  # waiting for the job's concurrency slot
        self.placed: dict[str, PendingRun] = {}  # given the slot, and not yet known to be running
        self._by_date: dict[str, dict[str, PendingRun]] = defaultdict(dict)
        self._replaced: set[str] = set()
        self._expected: dict[str, int] = {}  # fires on their way from an earlier gate, and until when they count
        self.ahead: str | None = None  # the run that had the slot at the last review
        self.reviewed_at = 0
        # Left for the caller to store and send.
        self.changed: set[str] = set()
        self.outgoing: list[Message] = []

    def on_run_changed(self, change: RunChanged, now: int) -> None:
        known = self.pending_runs.get(change.run_id)
        if known and known.change.turn >= change.turn:
            return
        self.remove(change.run_id)
        if change.status == "pending" and change.gate != "start_time":
            ticket = msgspec.convert(change.admission or {}, Ticket)
            has_date = bool(known and known.has_date)
            since = known.since if known and _has_waived(known, change, ticket) else now
            self.add(PendingRun(msgspec.structs.replace(change, admission=None), ticket, since, has_date), now)
            self.changed.add(change.run_id)

    def add(self, pending_run: PendingRun, now: int) -> None:
        self.pending_runs[pending_run.id] = self.newcomers[pending_run.id] = pending_run
        if pending_run.turned_away:
            return
        if pending_run.has_date:
            self._by_date[pending_run.change.business_date][pending_run.id] = pending_run
        if pending_run.has_place or (pending_run.answered and pending_run.change.gate == "place"):
            self.placed[pending_run.id] = pending_run
        self.expect(pending_run, now)

    def expect(self, pending_run: PendingRun, now: int) -> None:
        """Later fires let this one go first, for as long as only its checks and messages are slower than theirs."""
        if pending_run.fired_at and pending_run.change.gate != "place" and pending_run.id in self.pending_runs:
            self._expected[pending_run.id] = now + _EXPECTED_FOR_MS

    def stop_expecting(self, run_id: str) -> None:
        self._expected.pop(run_id, None)

    def remove(self, run_id: str) -> None:
        if pending_run := self.pending_runs.pop(run_id, None):
            day = pending_run.change.business_date
            for group in (self.newcomers, self.queued, self.placed, self._expected, self._by_date[day]):
                group.pop(run_id, None)
            if not self._by_date[day]:
                del self._by_date[day]
            self.changed.add(run_id)

    def doubtful(self) -> set[str]:
        """The pending runs that the next decision rests on. A message can be late, so their rows are read first."""
        rivals = (run_id for day in self.dates_to_check() for run_id in self._by_date.get(day, ()))
        return {*self.newcomers, *self.placed, *rivals}

    def dates_to_check(self) -> set[str]:
        return {
            each.change.business_date for each in (*self.newcomers.values(), *self.queued.values()) if each.obeys_once
        }

    def needs_running(self) -> bool:
        return bool(self.queued) or any(
            each.obeys_once or each.change.gate == "place" for each in self.newcomers.values()
        )

    def decide(self, running: list[Running], succeeded: dict[str, str], now: int, delayed: int | None) -> None:
        """`succeeded` has a run for each of dates_to_check() that has a success.

        `delayed` is the time of the job's earliest fire that has yet to get its run.
        """
        for pending_run in sorted(self.newcomers.values(), key=_arrival):
            self.newcomers.pop(pending_run.id, None)
            if pending_run.answered:
                continue
            if pending_run.has_place:  # its last checks began on another server
                self.changed.add(pending_run.id)
            elif self._passes_once(pending_run, running, succeeded):
                self.changed.add(pending_run.id)
                if pending_run.change.gate == "place":
                    self._apply_overlap(pending_run, running)
        while self.queued and not running and not self.placed:
            first = min(self.queued.values(), key=_turn)
            if first.policy == "queue" and self._awaits_earlier_fire(first, now, delayed):
                break
            if self._passes_once(first, running, succeeded):
                self._give_place(first)
        self.ahead, self.reviewed_at = next(self._holders(running), None), now
        self._replaced.intersection_update(self._holders(running))
        for pending_run in self.queued.values():
            if pending_run.policy == "replace":
                self._stop_holders(pending_run, running)
            if not pending_run.noted:
                pending_run.noted = True
                self.changed.add(pending_run.id)
                awaited = msgspec.to_builtins([self.awaited()])
                self.outgoing.append(PassGate(pending_run.id, pending_run.change.turn, "wait", awaited=awaited))

    def _awaits_earlier_fire(self, first: PendingRun, now: int, delayed: int | None) -> bool:
        if not (fired_at := first.fired_at):
            return False
        expected = (self.pending_runs[run_id].fired_at for run_id, until in self._expected.items() if now < until)
        return any(earlier and earlier < fired_at for earlier in (delayed, *expected))

    def awaited(self) -> Awaited:
        seen = (
            say("run {ahead} has the place", ahead=self.ahead) if self.ahead else say("an earlier fire is on its way")
        )
        return Awaited("overlap", say("the job's earlier runs to end"), "waiting", seen, iso(self.reviewed_at))

    def _holders(self, running: list[Running]) -> Iterator[str]:
        yield from (run.run_id for run in running)
        yield from self.placed

    def _live_rivals(self, running: list[Running]) -> Iterator[str]:
        """Those that hold the slot or wait for it. A backfill's are left out, so that it costs no live run."""
        yield from (run.run_id for run in running if not run.backfill)
        yield from (each.id for each in (*self.placed.values(), *self.queued.values()) if not each.ticket.backfill)

    def _passes_once(self, pending_run: PendingRun, running: list[Running], succeeded: dict[str, str]) -> bool:
        day = pending_run.change.business_date
        if pending_run.obeys_once:
            if day in succeeded and not pending_run.ticket.rerun:
                return self._turn_away(pending_run, "once", f"run {succeeded[day]} has already succeeded for {day}")
            live = [*self._by_date.get(day, ()), *(run.run_id for run in running if run.business_date == day)]
            if live and not pending_run.has_date:
                return self._turn_away(pending_run, "once", f"run {live[0]} is already under way for {day}")
        if not pending_run.ticket.child:
            pending_run.has_date = True
            self._by_date[day][pending_run.id] = pending_run
        return True

    def _apply_overlap(self, pending_run: PendingRun, running: list[Running]) -> None:
        if pending_run.policy == "allow":
            self._give_place(pending_run)
        elif pending_run.policy == "skip" and (other := next(self._live_rivals(running), None)):
            self._turn_away(pending_run, "overlap", f"run {other} has not ended, and the job's overlap policy is skip")
        elif pending_run.policy == "replace":
            queued = (each for each in self.queued.values() if not each.ticket.backfill)
            *older, newest = sorted((*queued, pending_run), key=_arrival)
            for each in older:
                self._turn_away(each, "replaced", f"replaced by run {newest.id}")
            self.queued[newest.id] = newest
        elif len(self.queued) >= LONGEST_QUEUE and not pending_run.noted:
            cause = f"{LONGEST_QUEUE:,} runs of this job are already queued. Resume this one when there is room"
            self._turn_away(pending_run, "queue_full", cause, "fail")
        else:
            self.queued[pending_run.id] = pending_run

    def _stop_holders(self, newcomer: PendingRun, running: list[Running]) -> None:
        # Terminating would close an unknown node, whose work may be going on. That is for a person to decide.
        has_incident = {run.run_id for run in running if run.incident_count}
        for run_id in sorted(set(self._holders(running)) - has_incident - self._replaced):
            self._replaced.add(run_id)
            reason = f"replaced by run {newcomer.id}"
            self.outgoing.append(
                Act(run_id, newcomer.change.tenant, f"replace:{newcomer.id}", "terminate", reason=reason)
            )

    def _give_place(self, pending_run: PendingRun) -> None:
        self.queued.pop(pending_run.id, None)
        self.placed[pending_run.id] = pending_run
        self.changed.add(pending_run.id)
        if pending_run.ticket.queries or pending_run.ticket.conditions or pending_run.ticket.after:
            pending_run.has_place = True
        else:
            pending_run.answered = True
            self.outgoing.append(PassGate(pending_run.id, pending_run.change.turn, "pass"))

    def _turn_away(
        self, pending_run: PendingRun, code: str, cause: str, verdict: Literal["skip", "fail"] = "skip"
    ) -> bool:
        self.outgoing.append(PassGate(pending_run.id, pending_run.change.turn, verdict, error=Failure(code, cause)))
        self.remove(pending_run.id)
        pending_run.answered = pending_run.turned_away = True
        pending_run.has_date = False
        self.pending_runs[pending_run.id] = pending_run
        return False
