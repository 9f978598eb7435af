"""Polls the conditions of waiting runs. One timer serves them all, and equal checks share one poll.

A check of another job is made when that job's run wakes it. Its timer only catches what sends no message.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import msgspec

from batonflow.actors.admission.job_looks import JobLooks
from batonflow.actors.partitions.service import PartitionContext
from batonflow.actors.timers import TimerQueue
from batonflow.engine.durations import parse_duration_ms
from batonflow.engine.observations import Judgement, Observation, judge_together
from batonflow.engine.timestamps import iso
from batonflow.schemas.admission import Awaited, Ticket
from batonflow.schemas.conditions import with_after
from batonflow.schemas.messages.runs import PassGate, RunChanged
from batonflow.schemas.runs import Failure
from batonflow.schemas.sentences import say
from batonflow.services.conditions import kind_of
from batonflow.services.conditions.base import WaitingRun
from batonflow.services.conditions.checks import Check, check_for
from batonflow.services.conditions.jobs import AwaitedJob, JobKind
from batonflow.services.conditions.messages import AwaitedMessage
from batonflow.services.conditions.probing import Prober
from batonflow.storage.catalog.projects import home_of

_SHORTEST_GAP_MS = 1000  # between the looks that newly arrived runs ask for
_NOTES_EVERY_SECONDS = 0.1
_NOTES_AT_A_TIME = 20
_MOST_NOTED_CONDITIONS = 50
_NEVER = 1 << 62
_UNCHECKED = Judgement("waiting", say("not checked yet"))

MessageKey = tuple[str, str, str, str]
"""A tenant, the job that waits, and a message's name and key."""


class _Poll:
    def __init__(self, check: Check) -> None:
        self.check = check
        self.waits: dict[tuple[Wait, str], int] = {}  # the turning point of each run's condition, or 0 until judged
        self.job: AwaitedJob | None = check.target if check.kind is JobKind else None
        self.message: MessageKey | None = None
        if isinstance(check.target, AwaitedMessage):
            self.message = check.tenant, check.target.job, check.target.name, check.target.key
        self.revision: int | None = None  # of the catalog, when its runs were last seen to be in their places
        self.looking = False
        self.woken = False  # during the look, which may therefore have missed the news
        self.began = 0  # of the last finished look
        self.observations: dict[str, Observation] = {}


class Wait:
    """One run's stay at the conditions gate."""

    def __init__(
        self, change: RunChanged, ticket: Ticket, since: int, pool: Callable[[], str], tell: Callable[[PassGate], None]
    ) -> None:
        self.change = change
        self.pool = pool
        self.place = "", ""  # the job's pool and project, as its checks have them
        self.conditions = with_after(ticket.after, ticket.conditions)
        self.kinds = {name: kind_of(each) for name, each in self.conditions.items()}
        self.run = WaitingRun({**change.variables, "run": ticket.run}, ticket.secrets, ticket.host)
        self.tell = tell
        self.since = since
        self.every = {name: parse_duration_ms(each.every) for name, each in self.conditions.items()}
        self.deadlines = {name: since + parse_duration_ms(each.give_up_after) for name, each in self.conditions.items()}
        self.polls: dict[str, _Poll] = {}
        self.judgements: dict[str, Judgement] = {}
        self.all_met_at: int | None = None
        self.has_place_gate = ticket.once or ticket.overlap != "allow"  # where its jobs are checked again
        self.host = ""  # whose files it was last judged by

    def observations(self) -> dict[str, Observation]:
        """What met each condition, once the run has passed."""
        return {name: poll.observations.get(self.host) or poll.observations[""] for name, poll in self.polls.items()}

    def awaited(self) -> list[Awaited]:
        return [
            Awaited(
                name,
                kind.describe(self.run.names),
                *self.judgements.get(name, _UNCHECKED)[:2],
                iso(self.polls[name].began) if name in self.judgements else None,
                iso(self.deadlines[name]),
            )
            for name, kind in self.kinds.items()
        ]


class Polls:
    """Looks at each distinct check when it is due, and tells the waiting runs what it means for them."""

    def __init__(self, context: PartitionContext, prober: Prober, job_looks: JobLooks) -> None:
        self._context = context
        self._clock = context.app.clock
        self._prober = prober
        self._polls: dict[Check, _Poll] = {}
        self._job_looks = job_looks
        self._on_jobs: defaultdict[str, dict[str, dict[_Poll, None]]] = defaultdict(dict)  # by tenant and job
        self._on_messages: dict[MessageKey, dict[_Poll, None]] = {}
        self._unnoted: dict[Wait, None] = {}
        self._has_unnoted = asyncio.Event()
        self._timers: TimerQueue[_Poll] = TimerQueue()
        self._wake = asyncio.Event()

    def _place_of(self, wait: Wait) -> tuple[str, str]:
        return wait.pool(), home_of(self._prober.app.catalog, wait.change.tenant, wait.change.job)

    def join(self, wait: Wait) -> None:
        pool, _ = wait.place = self._place_of(wait)
        for name, kind in wait.kinds.items():
            check = check_for(kind, wait.run, pool, self._prober.app.catalog)
            poll = wait.polls[name] = self._polls.get(check) or self._polls.setdefault(check, _Poll(check))
            poll.waits[wait, name] = 0
            if poll.job:
                self._on_jobs[check.tenant].setdefault(poll.job.job, {})[poll] = None
                self._look_now(poll)
            elif poll.message:
                self._on_messages.setdefault(poll.message, {})[poll] = None
                self._look_now(poll)
            else:
                self._look_by(poll, poll.began + min(wait.every[name], _SHORTEST_GAP_MS))
        if not wait.kinds:  # all were waived
            self._end(wait, "pass")

    def leave(self, wait: Wait) -> None:
        self._unnoted.pop(wait, None)
        for name, poll in wait.polls.items():
            poll.waits.pop((wait, name), None)
            if not poll.waits and self._polls.get(poll.check) is poll:
                del self._polls[poll.check]
                self._timers.set(poll, None)
                if poll.job:
                    of_tenant = self._on_jobs[poll.check.tenant]
                    del of_tenant[poll.job.job][poll]
                    if not of_tenant[poll.job.job]:
                        del of_tenant[poll.job.job]
                elif poll.message:
                    del self._on_messages[poll.message][poll]
                    if not self._on_messages[poll.message]:
                        del self._on_messages[poll.message]

    def wake_for_message(self, message: MessageKey) -> None:
        for poll in self._on_messages.get(message, ()):
            self._look_now(poll)

    def wake(self, tenant: str, job: str, business_date: str) -> None:
        for poll in self._on_jobs[tenant].get(job, ()):
            if poll.job and poll.job.may_concern(business_date):
                self._look_now(poll)

    def wake_all(self, tenant: str, *, only_outdated: bool = False) -> None:
        for polls in self._on_jobs[tenant].values():
            for poll in polls:
                if not only_outdated or poll.looking or any(each.is_outdated for each in poll.observations.values()):
                    self._look_now(poll)

    def turning_points(self) -> Iterator[int]:
        """When a look may decide something although nothing outside has changed."""
        for poll in self._polls.values():
            yield from (at or poll.began + _SHORTEST_GAP_MS for at in poll.waits.values())

    def _look_now(self, poll: _Poll) -> None:
        poll.woken = poll.looking
        # Or a job with many message keys would have all its runs read again at the end of each.
        rest_ms = max((each.rest_ms for each in poll.observations.values()), default=0)
        self._look_by(poll, poll.began + rest_ms if rest_ms else 0)

    def _look_by(self, poll: _Poll, due: int) -> None:
        """A look that is under way needs no booking: at its end, each run books the next."""
        if not poll.looking and self._timers.bring_forward(poll, due):
            self._wake.set()

    async def run(self) -> None:
        spawn = self._context.background.spawn
        spawn(self._send_notes())
        while True:
            now, on_jobs = self._clock.now(), defaultdict(list)
            for poll in self._timers.pop_due(now):
                if poll.waits:
                    poll.looking = True
                    if poll.job:
                        on_jobs[poll.check.tenant].append(poll)
                    else:
                        spawn(self._look(poll, now))
            for tenant, polls in on_jobs.items():
                spawn(self._look_at_jobs(tenant, polls, now))
            await self._clock.sleep_until(self._timers.next_due(_NEVER), self._wake)

    async def _look(self, poll: _Poll, began: int) -> None:
        self._follow_moved_jobs(poll)
        if poll.waits:
            self._take_in({poll: await poll.check.look(self._prober, poll.observations)}, began)

    def _follow_moved_jobs(self, poll: _Poll) -> None:
        """A run whose job has another project or pool starts its checks afresh, with what the job may use now."""
        revision = self._prober.app.catalog.revision
        if poll.revision == revision:
            return
        poll.revision = revision
        for wait, _ in list(poll.waits):
            if wait.place != self._place_of(wait):
                self.leave(wait)
                wait.judgements, wait.all_met_at = {}, None
                self.join(wait)

    async def _look_at_jobs(self, tenant: str, polls: list[_Poll], began: int) -> None:
        seen = await self._job_looks.look(tenant, [poll.check.target for poll in polls])
        self._take_in({poll: {"": seen[poll.check.target]} for poll in polls}, began)

    def _take_in(self, looks: dict[_Poll, dict[str, Observation]], began: int) -> None:
        """A run is reviewed once, however many of its conditions these looks concern."""
        to_review: dict[Wait, None] = {}
        for poll, observations in looks.items():
            is_news = observations != poll.observations
            poll.observations, poll.began, poll.looking = observations, began, False
            if poll.woken:
                self._look_now(poll)
            for (wait, name), turning_point in poll.waits.items():
                if not is_news and began < turning_point:
                    self._look_by(poll, min(began + wait.every[name], turning_point))
                else:
                    to_review[wait] = None
        for wait in to_review:
            self._review(wait)

    def _review(self, wait: Wait) -> None:
        # What was seen before the run came is no evidence for it.
        looks = {name: (poll.began, poll.observations) for name, poll in wait.polls.items() if poll.began >= wait.since}
        judges = {name: kind.judge for name, kind in wait.kinds.items()}
        before, (judgements, host) = wait.judgements, judge_together(judges, looks)
        wait.judgements, wait.host = judgements, host
        unmet = [name for name in wait.conditions if judgements.get(name, _UNCHECKED).state != "met"]
        if unmet:
            wait.all_met_at = None
        else:
            # They must hold together, so one that was met earlier is looked at once more.
            wait.all_met_at = wait.all_met_at or max(began for began, _ in looks.values())
            doubted = (poll for poll in wait.polls.values() if not (poll.job and wait.has_place_gate))
            if all(poll.began >= wait.all_met_at for poll in doubted):
                self._end(wait, "pass", host=host or None)
                return
        for name in unmet:
            if name in looks and looks[name][0] >= wait.deadlines[name] and not judgements[name].needs_second_look:
                self._end(wait, "fail", error=_gave_up(wait, name))
                return
        for name, poll in wait.polls.items():
            turning_point = _turning_point(wait, name, poll.began)
            poll.waits[wait, name] = turning_point if name in judgements else 0
            self._look_by(poll, min(poll.began + wait.every[name], turning_point))
        if any(each[:2] != before.get(name, _UNCHECKED)[:2] for name, each in judgements.items()):
            if any(poll.job for poll in wait.polls.values()):
                self._unnoted[wait] = None
                self._has_unnoted.set()
            else:
                _note(wait)

    async def _send_notes(self) -> None:
        """News of awaited jobs comes in floods, so it is stored with the runs at a pace that slows nothing else."""
        while True:
            await self._has_unnoted.wait()
            await asyncio.sleep(_NOTES_EVERY_SECONDS)
            for wait in list(islice(self._unnoted, _NOTES_AT_A_TIME)):
                del self._unnoted[wait]
                _note(wait)
            if not self._unnoted:
                self._has_unnoted.clear()

    def _end(self, wait: Wait, verdict: Any, **details: Any) -> None:
        self.leave(wait)
        wait.tell(PassGate(wait.change.run_id, wait.change.turn, verdict, **details))


def _note(wait: Wait) -> None:
    awaited = wait.awaited()
    if len(awaited) > _MOST_NOTED_CONDITIONS:  # or a job after a thousand others would store a million
        awaited = [each for each in awaited if each.state != "met"][:_MOST_NOTED_CONDITIONS]
    wait.tell(PassGate(wait.change.run_id, wait.change.turn, "wait", awaited=msgspec.to_builtins(awaited)))


def _turning_point(wait: Wait, name: str, last_look: int) -> int:
    """The next time at which a look must be judged even if it sees nothing new."""
    judgement = wait.judgements.get(name)
    if judgement is None:
        return last_look + min(wait.every[name], _SHORTEST_GAP_MS)
    times = (judgement.look_at, wait.deadlines[name], wait.all_met_at, _NEVER)
    return min(time for time in times if time is not None and time > last_look)


def _gave_up(wait: Wait, name: str) -> Failure:
    condition, judgement = wait.conditions[name], wait.judgements[name]
    last = say("The last check failed") if judgement.state == "error" else say("Last seen")
    waited_for = wait.kinds[name].describe(wait.run.names)
    message = say(
        "condition {name}: gave up after {time} of waiting for {what}",
        name=name,
        time=condition.give_up_after,
        what=waited_for,
    )
    return Failure(
        "conditions_gave_up", say("{message}. {last}: {seen}", message=message, last=last, seen=judgement.seen)
    )
