"""The timers that would interrupt a failed node. Their paths wait for the decision, which starts them afresh."""

from collections.abc import Collection, Iterable, Iterator

from batonflow.engine.machine.catching import can_occur
from batonflow.engine.machine.cut_offs import passed_above
from batonflow.engine.machine.names import names_at
from batonflow.engine.machine.state import Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.plan import Kind
from batonflow.schemas.errors import BadInput, Conflict
from batonflow.schemas.events import TimedOut, TimerSet
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables


class CutOffPassed(Conflict):
    """A timer with a fixed time, which no fresh start can put off, is due."""


def refuse_past_cut_off(step: Step, visits: list[Visit], *, repeats: bool = True) -> None:
    """The work would begin after its cut-off, only for the timer to cancel it halfway."""
    if step.run.status == "failed" or any(visit.state == "failed" for visit in visits):
        refuse_past_callers_cut_off(step)
    for scope, id, due in _afresh(step, _around(visits)):
        if due is None or due > step.now:
            continue
        if can_occur(scope, step.run.plan.nodes[id]):
            raise _to_be_fired(id)
        if repeats:  # its scope is ending anyway, so the timer cannot be fired
            raise CutOffPassed(cannot_retry(next(each for each in visits if scope in _around([each]))))


def refuse_past_own_cut_off(step: Step, visits: list[Visit], given: Variables) -> None:
    """A call's timer would terminate the failed child at once, and leave the call in doubt."""
    run = step.run
    for visit in visits:
        if visit.child_status != "failed" or not has_own_timers_put_off(visit):
            continue
        names = names_at(run, visit)
        names.update(given)
        for event in visit.node.listeners:
            if event.timer and event.interrupting:
                try:
                    due = event.timer.due(names, step.now, 0, run.spec.timezone)
                except BadInput:
                    continue  # the retry fails with that cause
                if due is not None and due <= step.now:
                    raise _to_be_fired(event.id)


def has_own_timers_put_off(visit: Visit) -> bool:
    """Failed work has no timers until it is retried, but a person may take the path of one on its boundary."""
    is_work = visit.node.kind in (Kind.TASK, Kind.CALL, Kind.SEND) and visit.stage == "work"
    is_ending = visit.stop or (visit.scope and visit.scope.cut)
    return is_work and visit.state == "failed" and visit.index is None and not (is_ending or visit.inside)


def _to_be_fired(timer: str) -> CutOffPassed:
    return CutOffPassed(say("the time of timer {id} has passed. Fire it to take its path", id=timer))


def refuse_past_callers_cut_off(step: Step) -> None:
    if cause := passed_above(step):
        raise CutOffPassed(cause)


def cannot_retry(visit: Visit) -> str:
    return say(
        "cannot retry {node}: all around it has been stopped. Skip it if the work did not happen", node=visit.node.id
    )


def restart_in(step: Step, scopes: Iterable[Visit]) -> None:
    for scope, id, due in list(_afresh(step, scopes)):
        step.record(TimerSet(scope.id, id, due))


def restart_around(step: Step, visits: Iterable[Visit]) -> None:
    """Call it just before the visits are taken up again."""
    give_time(step, _around(visits))


def give_time(step: Step, scopes: Collection[Visit]) -> None:
    restart_in(step, scopes)
    for scope in scopes:
        if scope.timed_out and (scope.scope or scope.timed_out_by):  # a caller must first hear that the run has failed
            step.record(TimedOut(scope.id))


def _around(visits: Iterable[Visit]) -> Collection[Visit]:
    """The scopes whose timers wait for a decision on these visits."""
    return dict.fromkeys(
        at.scope
        for visit in visits
        for at in visit.outwards()
        if at.scope and (visit.state == "failed" or (visit.state == "unknown" and at.scope.timed_out))
    )


def _afresh(step: Step, scopes: Iterable[Visit]) -> Iterator[tuple[Visit, str, int | None]]:
    """Each interrupting timer of the scopes, and when it would be due if it started now."""
    run = step.run
    for scope in scopes:
        for id in scope.timers or ():
            event = run.plan.nodes[id]
            if event.timer and event.interrupting and scope.state == "open":
                try:
                    yield scope, id, event.timer.due(names_at(run, scope), step.now, 0, run.spec.timezone)
                except BadInput:
                    continue  # the variables no longer give a time, so it keeps the old one
