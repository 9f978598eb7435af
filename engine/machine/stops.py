"""How a token ends without its node having finished: it fails, throws an error, or is stopped."""

from typing import Any

from msgspec.structs import replace

from batonflow.engine.machine.names import describe_item
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.machine.unset import clear_unfinished
from batonflow.engine.machine.variables import publish_passes
from batonflow.engine.plan import Kind, Node
from batonflow.schemas import events
from batonflow.schemas.files import FILES_LOST
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.messages.runs import Act
from batonflow.schemas.runs import FINAL, Failure, Status
from batonflow.schemas.sentences import Sentence, joined, say
from batonflow.schemas.values import Variables

_STOPPED_UNDER_WAY = "it was stopped while under way"


def close(step: Step, visit: Visit, state: events.State) -> None:
    """End a token without taking any flow."""
    assert visit.scope
    step.record(events.Left(step.now, visit.id, state))
    step.review.append(visit.scope)


def failure(node: Node, code: str, cause: str) -> Failure:
    """Only a sentence of ours is given a code. Other text, such as a script's last lines, would be stored twice."""
    message = joined(": ", [repr(node), cause]) if isinstance(cause, Sentence) else f"{node!r}: {cause}"
    return Failure(code, message, node.id)


def _with_item(visit: Visit, error: Failure) -> Failure:
    item, subject = describe_item(visit), repr(visit.node)
    return replace(error, message=error.message.replace(subject, f"{subject}, for {item}", 1)) if item else error


def fail(step: Step, visit: Visit, error: Failure, stage: events.Stage = "work", result: Any = None) -> None:
    """Leave the token where it is, for a person to decide. Other branches carry on."""
    step.record(events.Failed(step.now, visit.id, "failed", _with_item(visit, error), stage, result))
    step.review.append(visit)


def unknown_outcome(visit: Visit, cause: str) -> Failure:
    return failure(
        visit.node, "unknown_outcome", say("{cause}, so the work may or may not have happened", cause=say(cause))
    )


def become_unknown(step: Step, visit: Visit, cause: str) -> None:
    step.record(events.Failed(step.now, visit.id, "unknown", _with_item(visit, unknown_outcome(visit, cause))))


def throw(step: Step, visit: Visit, error: Failure, *, relayed: bool = False) -> None:
    """Hand an error to the nearest boundary or event subprocess that catches it. With none, the node has failed.

    An error that ended a child is `relayed`: like an error end's, it ends this run too if a caller will catch it.
    """
    thrown_on_purpose = visit.node.kind is Kind.THROW
    passes: list[Visit] = []
    for host in visit.outwards():
        assert host.scope
        if host.scope.cut and host.id != host.scope.interrupted_by:
            break
        if host.index is not None:
            passes.append(host)
        elif catcher := next((each for each in catchers_at(host) if each.error_code in (None, error.code)), None):
            for ending in passes:
                assert ending.scope
                step.record(events.LoopCut(ending.scope.id, ending.index))
            if not thrown_on_purpose:
                fail(step, visit, error)
            doubtful = clear_unfinished(step, visit) if host is visit and not catcher.handler else []
            close(step, visit, "succeeded" if thrown_on_purpose else "failed")
            if catcher.handler:
                begin_handler(step, host.scope, catcher.handler, _as_result(error))
            elif host is visit:
                _take_boundary(step, host, catcher.id, error, doubtful)
            else:
                stop(step, host, catcher.id, error)
            return
    fail(step, visit, error)
    if (thrown_on_purpose or relayed) and caller_catches(step.run, error.code):
        close(step, visit, "failed")
        stop(step, step.run.root, error=error)


def catchers_at(host: Visit) -> list[Node]:
    """The visit's error boundaries, and then the error start events of the event subprocesses beside it."""
    assert host.scope
    starts = [] if host.scope.interrupted_by else [handler.start for handler in host.scope.handlers]
    return [*host.node.catchers, *(start for start in starts if start and not (start.timer or start.message))]


def is_safely_caught(step: Step, visit: Visit, timer: Node, code: str) -> bool:
    """Whether this run or a caller would catch an error on the timer's path, and cancel no failed node by it."""
    passed = () if timer.handler else visit.node.catchers  # a boundary's path is outside the visit
    for host in visit.outwards():
        for catcher in catchers_at(host) if host.index is None else ():
            if catcher.error_code in (None, code) and catcher not in passed:
                assert host.scope
                return not (host.scope if catcher.handler else host).failed_inside
    return caller_catches(step.run, code) and not step.run.root.failed_inside


def _has_catcher(run: Run, visit: Visit, code: str) -> bool:
    """Whether the error would be caught if nothing were being stopped."""
    for host in visit.outwards():
        assert host.scope
        starts = [each.start for each in host.scope.handlers if each.start]
        for event in (*host.node.catchers, *starts):
            if not (event.timer or event.message) and event.error_code in (None, code):
                return True
    return caller_catches(run, code)


def caller_catches(run: Run, code: str) -> bool:
    caller = run.spec.caller
    return bool(caller and (None in caller.catches or code in caller.catches))


def _as_result(error: Failure) -> Variables:
    return {"code": error.code, "message": error.message, "node": error.node}


def hand_over(step: Step, caught: Variables | None) -> None:
    """Give the visit that has just been entered what it was entered for."""
    if caught is not None:
        step.record(events.Caught(step.run.visits[-1].id, caught))


def begin_handler(step: Step, scope: Visit, handler: Node, caught: Variables | None) -> None:
    step.record(events.Entered(step.now, handler.id, scope.id))
    hand_over(step, caught)
    if handler.interrupting:
        interrupt_scope(step, step.run.visits[-1])


def interrupt_scope(step: Step, handler: Visit) -> None:
    assert handler.scope and handler.node.start
    step.record(events.ScopeInterrupted(handler.id))
    if (timer := step.run.plan.nodes.get(handler.scope.timed_out_by)) and timer.handler:  # that timer is gone now
        step.record(events.TimedOut(handler.scope.id))
    for visit in list(handler.scope.inside.values()):
        if visit is not handler:
            stop(step, visit, spares=not handler.node.start.timer)


def awaits_its_scope(visit: Visit) -> bool:
    """Whether it is an event subprocess that has to wait until all else in its scope has ended."""
    return visit.state == "waiting" and visit.node.is_handler


def enter_after(step: Step, visit: Visit, node_id: str) -> None:
    assert visit.scope
    step.record(events.Entered(step.now, node_id, visit.scope.id, None, visit.id if visit.carried else None))


def _take_boundary(step: Step, host: Visit, boundary: str, error: Failure | None, doubtful: list[str]) -> None:
    enter_after(step, host, boundary)
    if error:
        step.record(events.LocalsSet(step.run.visits[-1].id, {"result": _as_result(error)}))
    elif host.stop:
        hand_over(step, host.stop.message)
    if doubtful:
        ask_for_values(step, step.run.visits[-1], doubtful)


def ask_for_values(step: Step, visit: Visit, names: list[str], stage: events.Stage = "work") -> None:
    cause = say(
        "the pass would go on with the {names} that a script set in another pass, and the script may have been adding"
        " to it. Retry with a value for this pass, which may be null",
        names=", ".join(names),
    )
    fail(step, visit, failure(visit.node, "bad_output", cause), stage)


def stop(
    step: Step,
    visit: Visit,
    then: str | None = None,
    error: Failure | None = None,
    message: Variables | None = None,
    *,
    spares: bool = False,
) -> None:
    """Cancel a visit and all inside it. It closes, and `then` is taken, only when its work has really stopped.

    An error or a message `spares` what needs a decision. A timer meets a failed node only if a person has fired it.
    """
    first_time, spares = visit.stop is None or visit.stop.pauses, spares or error is not None or message is not None
    if spares and first_time and visit.state == "failed":
        _leave_failed(step, visit)
        return
    step.record(events.StopBegun(visit.id, then, error, message))
    if visit.state == "open":
        stop_inside(step, visit, spares=spares)
        step.review.append(visit)
    elif visit.state == "running":
        step.stop_attempt(visit)
    elif visit.child and visit.child_status not in FINAL:
        if first_time:
            _terminate_child(step, visit)
        if visit.state not in ("calling", "failed", "unknown"):  # a retry that must not resume the child after all
            step.record(events.StateChanged(visit.id, "calling"))
    elif visit.child and visit.state == "unknown":
        stopped_in_doubt(step, visit)
    else:
        if visit.state == "unknown" and visit.attempts:  # its executor may be alive after all
            step.stop_attempt(visit)
        (stopped_in_doubt if spares and visit.state == "unknown" else task_stopped)(step, visit)


def stop_inside(step: Step, scope: Visit, *, spares: bool = False) -> None:
    for visit in list(scope.inside.values()):
        stop(step, visit, spares=spares)


def _terminate_child(step: Step, visit: Visit) -> None:
    assert visit.child
    reason = f"its call in run {step.run.id} was cancelled"
    step.outbox.append(Act(visit.child, step.run.spec.tenant, f"stop:{visit.id}", "terminate", reason=reason))


def _leave_failed(step: Step, visit: Visit) -> None:
    """What stops the scopes around it takes effect only after a decision, from which no token goes on."""
    around = list(visit.outwards())
    while around and not _is_stopped_from_outside(around[-1]):
        around.pop()
    for at in around:
        if at.scope and not at.scope.cut:
            step.record(events.ScopeCut(at.scope.id))
    if visit.child and visit.child_status not in FINAL and is_called_off(step.run, visit):
        _terminate_child(step, visit)


def _is_stopped_from_outside(visit: Visit) -> bool:
    assert visit.scope
    return bool(visit.scope.stop) or visit.scope.interrupted_by not in (0, visit.id)


def is_called_off(run: Run, visit: Visit) -> bool:
    """Whether a message or a timer has stopped a scope around the visit, so that its work must not begin again."""
    for at in visit.outwards():
        assert at.scope
        if at.scope.stop and at.scope.stop.then and not at.scope.stop.error:
            return True
        if at.scope.interrupted_by not in (0, at.id) and (handler := run.open.get(at.scope.interrupted_by)):
            start = handler.node.start
            if start and (start.timer or start.message):
                return True
    return False


def failed_while_stopping(step: Step, visit: Visit, code: str, cause: str) -> None:
    """The task has failed by itself. That counts if it would have needed a decision a moment earlier."""
    run, task, began = step.run, visit.node.task, visit.stop
    assert task and began
    if began.pauses or code in ("bad_output", FILES_LOST):  # nothing retries or catches these
        counts = began.then is None or may_go_on(began)
    else:
        counts = began.then is None and visit.failures > task.retries and not _has_catcher(run, visit, code)
    if not counts or _may_have_taken_effect(visit):
        task_stopped(step, visit)
        return
    fail(step, visit, failure(visit.node, code, cause))
    if run.ending:
        stopped(step, visit)
    else:
        step.record(events.StopWithdrawn(visit.id))
        _leave_failed(step, visit)


def task_stopped(step: Step, visit: Visit) -> None:
    if visit.stop and visit.stop.pauses:
        paused(step, visit)
    else:
        (stopped_in_doubt if _may_have_taken_effect(visit) else stopped)(step, visit)


def paused(step: Step, visit: Visit) -> None:
    assert visit.stop and visit.stop.error
    error, task = visit.stop.error, visit.node.task
    step.record(events.StopWithdrawn(visit.id))
    if not _may_have_taken_effect(visit):
        fail(step, visit, error)
    elif task and task.fail_on_unknown:
        fail(step, visit, unknown_outcome(visit, _STOPPED_UNDER_WAY))
    else:
        become_unknown(step, visit, _STOPPED_UNDER_WAY)


def _may_have_taken_effect(visit: Visit) -> bool:
    if not visit.attempts or not visit.node.task or visit.state == "failed":
        return False
    last = visit.attempts[-1]
    if last.outcome == "accepted" and last.round == visit.round:
        return True
    if last.repeatable and not visit.node.task.idempotent:  # it only reads
        return False
    # A person's retry has reset the losses, and says that the lost attempt did nothing.
    return visit.losses > 0 and any(each.outcome == "lost" and each.round == visit.round for each in visit.attempts)


def stopped_in_doubt(step: Step, visit: Visit) -> None:
    """Nothing takes the work's place until a person has decided, unless its author or the run's end says otherwise."""
    run, task = step.run, visit.node.task
    alerted = visit.state == "unknown"
    if not alerted:
        become_unknown(step, visit, _STOPPED_UNDER_WAY)
    if (run.ending and run.ending.status == "terminated") or (task and task.fail_on_unknown):
        if not alerted and visit.error:  # no incident stays open to raise it
            spec, node = run.spec, visit.node.id
            key, text = (
                f"{run.id}:{node}:stopped",
                say("For {date}{item}: {cause}", date=spec.business_date, item="", cause=visit.error.message),
            )
            step.outbox.append(RaiseAlert(spec.tenant, spec.job, "unknown_outcome", key, text, run.id, node))
        stopped(step, visit, "unknown")


def stopped(step: Step, visit: Visit, state: events.State = "cancelled") -> None:
    if visit.scope is None:  # the run's caller catches the error
        assert visit.stop
        error = visit.stop.error
        step.record(events.StopWithdrawn(visit.id))
        step.review.append(visit)
        if not step.run.ending:
            end_run(step, "failed", error)
        return
    if visit.loop:
        publish_passes(step, visit)
    doubtful = clear_unfinished(step, visit) if visit.stop and visit.stop.then else []
    close(step, visit, "failed" if visit.state == "failed" else state)
    if visit.stop and visit.stop.then:
        _take_boundary(step, visit, visit.stop.then, visit.stop.error, doubtful)


def interrupted_scope(visit: Visit) -> Visit | None:
    """The subprocess or loop around the visit whose boundary is taken once the visit has stopped."""
    hosts = [at for at in visit.outwards() if at.stop]
    return hosts[-1] if hosts and hosts[-1] is not visit and hosts[-1].stop and hosts[-1].stop.then else None


def may_go_on(stop: events.StopBegun) -> bool:
    """Whether stopped work can be taken up again. Not if a message stopped it, which would then be lost."""
    return stop.pauses or (stop.then is not None and stop.message is None)


def cut(step: Step, scope: Visit) -> None:
    """A terminate end or a completion condition stops all in its scope, except what still needs a decision."""
    step.record(events.ScopeCut(scope.id))
    for visit in list(scope.inside.values()):
        if visit.state == "open" and not visit.stop:
            cut(step, visit)
        elif visit.stop or visit.state not in ("failed", "unknown"):
            stop(step, visit, spares=True)
    step.review.append(scope)


def end_run(step: Step, status: Status, error: Failure | None) -> None:
    step.record(events.EndBegun(status, error))
    stop_inside(step, step.run.root)
    step.review.append(step.run.root)
