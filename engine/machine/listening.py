"""Setting the timers and opening the subscriptions of boundary events, event-based gateways and event subprocesses."""

from collections import Counter

from batonflow.engine.machine import messages, timers
from batonflow.engine.machine.catching import leave_event
from batonflow.engine.machine.state import Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.machine.tokens import finish
from batonflow.engine.plan import Node
from batonflow.schemas.events import StateChanged


def listen(step: Step, visit: Visit, events: list[Node]) -> None:
    for event in sorted(events, key=lambda each: each.message is not None):  # a subscription looks at the timers
        if event.message:
            messages.subscribe(step, visit, event)
        else:
            timers.arm(step, visit, event)


def wait_at_gateway(step: Step, visit: Visit) -> None:
    listen(step, visit, visit.node.targets())
    step.record(StateChanged(visit.id, "waiting"))


def start_scope(step: Step, start: Visit) -> None:
    listen_for_handlers(step, start, [])
    (leave_event if start.node.handler else finish)(step, start)


def listen_for_handlers(step: Step, start: Visit, begun: list[str]) -> None:
    """`begun` has each instance of an event subprocess that a rerun takes from the earlier run."""
    assert start.scope
    times = Counter(begun)
    if any(handler.interrupting and times[handler.id] for handler in start.node.handlers):
        return
    for handler in start.node.handlers:
        assert handler.start
        if handler.start.message:
            messages.subscribe(step, start.scope, handler.start, only_new=times[handler.id] > 0)
        elif handler.start.timer:
            timers.arm(step, start.scope, handler.start, times[handler.id])
