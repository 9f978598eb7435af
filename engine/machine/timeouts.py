"""The timers that would interrupt a failed node. They do not fire meanwhile, and start afresh after the decision."""

import contextlib
from collections.abc import Iterable

from batonflow.engine.machine.names import names_at
from batonflow.engine.machine.state import Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.plan import Node
from batonflow.schemas.errors import BadInput
from batonflow.schemas.events import TimerSet


def restart(step: Step, visit: Visit, event: Node) -> None:
    """A time that has passed is dropped, or it would cancel the retry before that had begun."""
    assert event.timer
    due = event.timer.due(names_at(step.run, visit), step.now, 0, step.run.spec.timezone)
    step.record(TimerSet(visit.id, event.id, due if due is not None and due > step.now else None))


def restart_in(step: Step, scopes: Iterable[Visit]) -> None:
    for scope in scopes:
        for event in [step.run.plan.nodes[id] for id in scope.timers or ()]:
            if event.interrupting and scope.state == "open":
                with contextlib.suppress(BadInput):  # the variables no longer give a time, so it keeps the old one
                    restart(step, scope, event)


def restart_around(step: Step, visits: Iterable[Visit]) -> None:
    """Call it just before the visits are taken up again."""
    failed = (visit for visit in visits if visit.state == "failed")
    restart_in(step, dict.fromkeys(at.scope for visit in failed for at in visit.outwards() if at.scope))
