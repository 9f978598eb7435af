"""Polls the conditions of waiting runs. One timer serves them all, and equal checks share one poll."""

import asyncio
from collections.abc import Callable
from typing import Any

import msgspec

from batonflow.actors.partitions.service import PartitionContext
from batonflow.actors.timers import TimerQueue
from batonflow.engine.durations import parse_duration_ms
from batonflow.engine.observations import Judgement, Observation, judge_together
from batonflow.engine.timestamps import iso
from batonflow.schemas.admission import Awaited, Ticket
from batonflow.schemas.messages.runs import PassGate, RunChanged
from batonflow.schemas.runs import Failure
from batonflow.services.conditions import kind_of
from batonflow.services.conditions.base import WaitingRun
from batonflow.services.conditions.checks import Check, check_for
from batonflow.services.conditions.probing import Prober

_SHORTEST_GAP_MS = 1000  # between the looks that newly arrived runs ask for
_NEVER = 1 << 62
_UNCHECKED = Judgement("waiting", "not checked yet")


class _Poll:
    def __init__(self, check: Check) -> None:
        self.check = check
        self.waits: dict[tuple[Wait, str], int] = {}  # the turning point of each run's condition, or 0 until judged
        self.looking = False
        self.began = 0  # of the last finished look
        self.observations: dict[str, Observation] = {}


class Wait:
    """One run's stay at the conditions gate."""

    def __init__(self, change: RunChanged, ticket: Ticket, since: int, tell: Callable[[PassGate], None]) -> None:
        self.change = change
        self.conditions = ticket.conditions
        self.kinds = {name: kind_of(each) for name, each in self.conditions.items()}
        self.run = WaitingRun({**change.variables, "run": ticket.run}, ticket.secrets, ticket.host)
        self.tell = tell
        self.since = since
        self.every = {name: parse_duration_ms(each.every) for name, each in self.conditions.items()}
        self.deadlines = {name: since + parse_duration_ms(each.give_up_after) for name, each in self.conditions.items()}
        self.polls: dict[str, _Poll] = {}
        self.judgements: dict[str, Judgement] = {}
        self.all_met_at: int | None = None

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

    def __init__(self, context: PartitionContext, prober: Prober) -> None:
        self._context = context
        self._clock = context.app.clock
        self._prober = prober
        self._polls: dict[Check, _Poll] = {}
        self._timers: TimerQueue[_Poll] = TimerQueue()
        self._wake = asyncio.Event()

    def join(self, wait: Wait, pool: str) -> None:
        for name, kind in wait.kinds.items():
            check = check_for(kind, wait.run, pool)
            poll = wait.polls[name] = self._polls.get(check) or self._polls.setdefault(check, _Poll(check))
            poll.waits[wait, name] = 0
            self._look_by(poll, poll.began + min(wait.every[name], _SHORTEST_GAP_MS))

    def leave(self, wait: Wait) -> None:
        for name, poll in wait.polls.items():
            poll.waits.pop((wait, name), None)
            if not poll.waits and self._polls.get(poll.check) is poll:
                del self._polls[poll.check]

    def _look_by(self, poll: _Poll, due: int) -> None:
        """A look that is under way needs no booking: at its end, each run books the next."""
        if not poll.looking and self._timers.bring_forward(poll, due):
            self._wake.set()

    async def run(self) -> None:
        while True:
            now = self._clock.now()
            for poll in self._timers.pop_due(now):
                if poll.waits:
                    poll.looking = True
                    self._context.background.spawn(self._look(poll, now))
            await self._clock.sleep_until(self._timers.next_due(_NEVER), self._wake)

    async def _look(self, poll: _Poll, began: int) -> None:
        observations = await poll.check.look(self._prober, poll.observations)
        is_news = observations != poll.observations
        poll.observations, poll.began, poll.looking = observations, began, False
        for (wait, name), turning_point in list(poll.waits.items()):
            if not is_news and began < turning_point:
                self._look_by(poll, min(began + wait.every[name], turning_point))
            elif (wait, name) in poll.waits:
                self._review(wait)

    def _review(self, wait: Wait) -> None:
        # What was seen before the run came is no evidence for it.
        looks = {name: (poll.began, poll.observations) for name, poll in wait.polls.items() if poll.began >= wait.since}
        judges = {name: kind.judge for name, kind in wait.kinds.items()}
        before, (judgements, host) = wait.judgements, judge_together(judges, looks)
        wait.judgements = judgements
        unmet = [name for name in wait.conditions if judgements.get(name, _UNCHECKED).state != "met"]
        if unmet:
            wait.all_met_at = None
        else:
            # They must hold together, so one that was met earlier is looked at once more.
            starts = [began for began, _ in looks.values()]
            wait.all_met_at = wait.all_met_at or max(starts)
            if min(starts) >= wait.all_met_at:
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
            wait.tell(
                PassGate(wait.change.run_id, wait.change.turn, "wait", awaited=msgspec.to_builtins(wait.awaited()))
            )

    def _end(self, wait: Wait, verdict: Any, **details: Any) -> None:
        self.leave(wait)
        wait.tell(PassGate(wait.change.run_id, wait.change.turn, verdict, **details))


def _turning_point(wait: Wait, name: str, last_look: int) -> int:
    """The next time at which a look must be judged even if it sees nothing new."""
    judgement = wait.judgements.get(name)
    if judgement is None:
        return last_look + min(wait.every[name], _SHORTEST_GAP_MS)
    times = (judgement.look_at, wait.deadlines[name], wait.all_met_at, _NEVER)
    return min(time for time in times if time is not None and time > last_look)


def _gave_up(wait: Wait, name: str) -> Failure:
    condition, judgement = wait.conditions[name], wait.judgements[name]
    last = "The last check failed" if judgement.state == "error" else "Last seen"
    waited_for = wait.kinds[name].describe(wait.run.names)
    message = f"condition {name}: gave up after {condition.give_up_after} of waiting for {waited_for}"
    return Failure("conditions_gave_up", f"{message}. {last}: {judgement.seen}")
