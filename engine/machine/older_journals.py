"""Older journals put whatever a parallel pass set in the run's variables. This gives each pass its own again."""

from collections.abc import Iterable, Iterator

from batonflow.engine.machine.state import Run, Visit
from batonflow.schemas import events
from batonflow.schemas.events import Assigned, Event
from batonflow.schemas.values import Variables

# These may stand between a visit's writes and its end, and tell nothing about whose the writes are.
BETWEEN = (events.PassCompleted, events.LoopCut, events.AttemptEnded, events.StopWithdrawn)


def is_correcting(event: Event | None) -> bool:
    """Whether a `VariablesSet` straight after it is a person's correction."""
    return isinstance(event, events.Acted) and event.action in ("set_variables", "retry", "resume")


def with_pass_values(run: Run, journal: Iterable[Event]) -> Iterator[Event]:
    """The caller applies each event to `run` before it takes the next."""
    unowned: Variables = {}
    previous: Event | None = None
    for event in journal:
        if type(event) is events.VariablesSet:
            if is_correcting(previous):
                yield event
                yield from _correct_passes(run, event.values)
                previous = event
                continue
            unowned |= event.values
        elif unowned and not isinstance(event, BETWEEN):
            if isinstance(event, events.Left | events.Failed):
                yield from _give_to_pass(run.visits[event.visit], unowned)
            unowned = {}
        yield event
        previous = event


def _give_to_pass(visit: Visit, values: Variables) -> Iterator[Assigned]:
    if holder := next((at for at in visit.outwards() if at.is_parallel_pass), None):
        node = visit.node
        shared = {*node.running_values, *(node.task.adds_to if node.task else ())}
        own = {
            name: value
            for name, value in values.items()
            if (name not in shared or holder.mark(name)) and not any(at.has_local(name) for at in visit.outwards())
        }
        if own:
            yield Assigned(holder.id, own)


def _correct_passes(run: Run, values: Variables) -> Iterator[Assigned]:
    """A correction was for every pass."""
    for visit in run.open.values():
        if own := {name: value for name, value in values.items() if visit.mark(name)}:
            yield Assigned(visit.id, own, change="corrected")
