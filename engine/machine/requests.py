"""Tells from a run's journal whether a message may be the reply to something that the run did."""

from batonflow.engine.machine.reruns import visits_with_effects, was_kept
from batonflow.engine.machine.state import Run
from batonflow.schemas.events import Entered, Event, MessageTaken
from batonflow.schemas.pausing import pausing

_ASK_NO_ONE = ("noop", "sql", "load")


class Requests:
    """The run must have forgotten no visit."""

    def __init__(self, run: Run, journal: list[Event]) -> None:
        caller = run.spec.caller
        self.caller = (caller.run_id, caller.visit) if caller else None
        self._calls = {visit.id: visit.node.id for visit in run.visits if visit.child}
        self._first: dict[str, int] = {}  # the visit, by node
        for visit in visits_with_effects(run):
            if not was_kept(run, visit) and not (visit.node.task and visit.node.task.node_type in _ASK_NO_ONE):
                self._first.setdefault(visit.node.id, visit.id)
        self._begun: dict[str, int] = {}  # by message: the last visit that had begun when it was taken
        last = 0
        for event in pausing(journal):
            if type(event) is Entered:
                last += 1
            elif type(event) is MessageTaken and event.message:
                self._begun[event.message] = last

    def before_message(self, message: str) -> bool:
        return any(visit <= self._begun.get(message, 0) for visit in self._first.values())

    def before_call(self, number: int) -> bool:
        """The other passes of the call do the same as this one, so they do not count."""
        return any(visit < number and node != self._calls.get(number) for node, visit in self._first.items())
