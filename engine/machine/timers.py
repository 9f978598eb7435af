"""Arming and firing timers."""

import contextlib

from batonflow.engine.machine import tasks
from batonflow.engine.machine.catching import can_occur, occur
from batonflow.engine.machine.names import names_at
from batonflow.engine.machine.state import Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.machine.stops import fail, failure, is_safely_caught
from batonflow.engine.machine.time_limits import time_out
from batonflow.engine.plan import Kind, Node
from batonflow.schemas.errors import BadInput
from batonflow.schemas.events import TimerSet
from batonflow.schemas.sentences import say


def arm(step: Step, visit: Visit, event: Node, times_fired: int = 0) -> bool:
    """Return False if the timer has no fire left."""
    assert event.timer
    due = event.timer.due(names_at(step.run, visit), step.now, times_fired, step.run.spec.timezone)
    if due is not None:
        step.record(TimerSet(visit.id, event.id, due, times_fired))
    return due is not None


def is_too_late(step: Step, visit: Visit) -> bool:
    """Whether a timer that has just been set on the work is about to stop it, so that it is better not begun."""
    if visit.node.kind not in (Kind.TASK, Kind.CALL, Kind.SEND) or visit.backlogs:
        return False
    events = (step.run.plan.nodes[id] for id, (due, _) in (visit.timers or {}).items() if due <= step.now)
    return any(event.interrupting and can_occur(visit, event) for event in events)


def fall_due(step: Step, scope: Visit, node_id: str) -> None:
    """The scope waits for a decision, or its run for a place. A cut-off stops the work on time, and its path waits."""
    event = step.run.plan.nodes[node_id]
    if not event.interrupting:
        fire(step, scope, node_id)
        return
    assert event.timer
    due = None
    with contextlib.suppress(BadInput):  # the variables no longer give a time, so it keeps the old one
        due = event.timer.due(names_at(step.run, scope), step.now + 1, 0, step.run.spec.timezone)
    if due is not None and due > step.now:  # the end of the wait would start it afresh
        step.record(TimerSet(scope.id, node_id, due))
    elif scope.failed_inside:
        time_out(step, scope, _only_throws(event) or "timeout", node_id)
    else:
        fire(step, scope, node_id)


def fire(step: Step, visit: Visit, node_id: str) -> None:
    assert visit.timers
    times_fired = visit.timers[node_id][1] + 1
    step.record(TimerSet(visit.id, node_id, None))
    event = step.run.plan.nodes[node_id]
    if event.kind is Kind.TASK:
        if not visit.stop:
            tasks.on_own_timer(step, visit)
        return
    if step.run.ending or not can_occur(visit, event):
        return
    gives_up = visit.failed_inside or visit.timed_out  # then a person has fired it
    if not gives_up and (code := _only_throws(event)) and not is_safely_caught(step, visit, event, code):
        # A retry of the error end could only throw again, so it is the work that fails.
        if visit.node.kind is Kind.WAIT and visit.state == "waiting":
            fail(step, visit, failure(visit.node, code, say("its time to wait ran out")))
            return
        time_out(step, visit, code, node_id)
        if visit.timed_out:  # the timer stays, to be started afresh or fired
            step.record(TimerSet(visit.id, node_id, step.now))
        return
    occur(step, visit, event)
    if not event.interrupting:
        try:
            arm(step, visit, event, times_fired)
        except BadInput:
            return  # the variables no longer give a time, so the cycle ends


def _only_throws(event: Node) -> str | None:
    """The error's code, if the event interrupts an activity or a scope and leads straight to an error end."""
    interrupts = event.interrupting and (event.kind is Kind.BOUNDARY or event.handler)
    if not interrupts or event.outputs or event.handlers or len(event.targets()) != 1:
        return None
    [end] = event.targets()
    if end.is_step and end.start:  # a step's error end has a subprocess of its own
        end = end.start.targets()[0]
    is_plain = end.kind is Kind.THROW and not any(flow.condition for flow in event.outgoing)
    return (end.error_code or "error") if is_plain else None
