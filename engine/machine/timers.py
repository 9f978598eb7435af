"""Arming and firing timers."""

from batonflow.engine.machine import tasks
from batonflow.engine.machine.names import names_at
from batonflow.engine.machine.state import Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.machine.stops import enter_after, stop
from batonflow.engine.machine.tokens import finish
from batonflow.engine.plan import Kind, Node
from batonflow.schemas.errors import BadInput
from batonflow.schemas.events import TimerSet


def arm(step: Step, visit: Visit, event: Node, times_fired: int = 0) -> bool:
    """Return False if the timer has no fire left."""
    assert event.timer
    due = event.timer.due(names_at(step.run, visit), step.now, times_fired, step.run.spec.timezone)
    if due is not None:
        step.record(TimerSet(visit.id, event.id, due, times_fired))
    return due is not None


def fire(step: Step, visit: Visit, node_id: str) -> None:
    assert visit.timers and visit.scope
    times_fired = visit.timers[node_id][1] + 1
    step.record(TimerSet(visit.id, node_id, None))
    event = step.run.plan.nodes[node_id]
    if visit.stop or (visit.scope.cut and event.kind is Kind.BOUNDARY):
        return
    if event.kind is Kind.TASK:
        tasks.on_own_timer(step, visit)
    elif event.kind is Kind.TIMER:
        finish(step, visit)
    elif event.interrupting:
        stop(step, visit, node_id)
    else:
        enter_after(step, visit, node_id)
        try:
            arm(step, visit, event, times_fired)
        except BadInput:
            return  # the variables no longer give a time, so the cycle ends
