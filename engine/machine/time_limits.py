"""A timeout that nothing catches cancels nothing, and nor does a cut-off over a failed node.

Each node under it stops and fails in place, ready to be resumed.
"""

from batonflow.engine.machine.state import Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.machine.stops import awaits_its_scope, fail, failure, task_stopped
from batonflow.engine.plan import Kind
from batonflow.schemas.events import StopBegun, TimedOut
from batonflow.schemas.messages.runs import Act
from batonflow.schemas.runs import FINAL, Failure
from batonflow.schemas.sentences import say

_TAKES_TIME = (Kind.TASK, Kind.CALL, Kind.SEND, Kind.WAIT, Kind.TIMER, Kind.EVENT_GATEWAY)


def time_out(step: Step, host: Visit, code: str, timer: str = "") -> None:
    if host.state == "open":
        step.record(TimedOut(host.id, code, timer))
    _pause(step, host, host, code)


def _pause(step: Step, visit: Visit, host: Visit, code: str) -> None:
    if visit.state == "open":
        for inner in list(visit.inside.values()):
            if inner.state != "ready":  # it meets `holds_back`
                _pause(step, inner, host, code)
        return
    if visit.stop or visit.state in ("failed", "unknown", "joining") or awaits_its_scope(visit):
        return
    error = _error(visit, host, code)
    if visit.stage != "work":
        fail(step, visit, error, visit.stage, visit.result)
        return
    step.record(StopBegun(visit.id, None, error, None, pauses=True))
    if visit.state == "running":
        step.stop_attempt(visit)
    elif visit.state == "calling" and visit.child_status not in FINAL:
        time_out_child(step, visit)
    else:
        task_stopped(step, visit)


def time_out_child(step: Step, visit: Visit) -> None:
    assert visit.child
    run, request = step.run, f"time_out:{visit.child_turn}"
    reason = f"the time for its call in run {run.id} ran out"
    step.outbox.append(Act(visit.child, run.spec.tenant, request, "time_out", reason=reason))


def _error(visit: Visit, host: Visit, code: str) -> Failure:
    if host is visit:
        cause = say("its time ran out")
    elif host.scope:
        cause = say("the time for {node} ran out", node=host.node.id)
    elif host.timed_out_by:
        cause = say("the run's time ran out")
    else:
        cause = say("its caller's time ran out")
    return failure(visit.node, code, cause)


def timed_out_around(visit: Visit) -> Visit | None:
    """The outermost scope that has timed out, which may be the visit itself or the process."""
    found, at = None, visit
    while True:
        found = at if at.timed_out else found
        if at.scope is None:
            return found
        at = at.scope


def holds_back(step: Step, visit: Visit) -> bool:
    """Work may end after the timeout. Its token then goes on as far as the next work, which fails."""
    if visit.node.kind not in _TAKES_TIME or visit.stage != "work" or not (host := timed_out_around(visit)):
        return False
    fail(step, visit, _error(visit, host, host.timed_out))
    return True
