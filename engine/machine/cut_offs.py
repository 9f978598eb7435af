"""A child knows the earliest fixed time at which a caller's timer would stop it, so it is not resumed after that."""

import contextlib

from batonflow.engine.machine.names import names_at
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.machine.step import Step
from batonflow.schemas.errors import BadInput
from batonflow.schemas.events import CutOffMoved
from batonflow.schemas.messages.runs import Act
from batonflow.schemas.runs import FINAL, CutOff
from batonflow.schemas.sentences import say

_FAR_OFF_MS = 100 * 365 * 86_400_000  # a timer that is past even if it starts this late has a fixed time


def cut_off_for(step: Step, call: Visit) -> CutOff | None:
    run, far_off = step.run, step.now + _FAR_OFF_MS
    earliest = _inherited(run)
    at: Visit | None = call
    while at:
        # A call that has failed has no timers until it is retried.
        own = call.node.listeners if at is call and call.index is None else ()
        for event in own or [run.plan.nodes[id] for id in at.timers or ()]:
            if event.timer and event.interrupting:
                with contextlib.suppress(BadInput):
                    due = event.timer.due(names_at(run, at), far_off, 0, run.spec.timezone)
                    if due is not None and due < (earliest.at if earliest else far_off):
                        earliest = CutOff(due, run.id, event.id)
        at = at.scope
    return earliest


def _inherited(run: Run) -> CutOff | None:
    return run.spec.caller.cut_off if run.spec.caller else None


def passed_above(step: Step) -> str | None:
    """Why the run cannot be taken up again, if a caller's cut-off has passed."""
    if (cut_off := _inherited(step.run)) and cut_off.at <= step.now:
        return say(
            "the time of timer {id} in run {run} has passed. Take its path with `batonflow fire {run} {id}`. If that "
            "run has gone on without this one, rerun this one instead",
            id=cut_off.timer,
            run=cut_off.run,
        )
    return None


def take_cut_off(step: Step, act: Act) -> None:
    if act.cut_off != _inherited(step.run):
        step.record(CutOffMoved(act.cut_off))


def of_children(step: Step) -> dict[Visit, CutOff | None]:
    calls = (visit for visit in step.run.open.values() if visit.child and visit.child_status not in FINAL)
    return {visit: cut_off_for(step, visit) for visit in calls}


def tell_children(step: Step, before: dict[Visit, CutOff | None]) -> None:
    """An action may have changed a variable that a cut-off comes from."""
    run = step.run
    for visit, cut_off in of_children(step).items():
        if visit.child and cut_off != before.get(visit, cut_off):
            request, reason = f"move_cut_off:{len(run.actions)}", f"a time in run {run.id} was changed"
            step.outbox.append(
                Act(visit.child, run.spec.tenant, request, "move_cut_off", reason=reason, cut_off=cut_off)
            )
