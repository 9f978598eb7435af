"""Completing and skipping a node by hand."""

from collections.abc import Callable
from typing import Any

from engine.machine.corrections import plan_correction, reads
from engine.machine.names import names_with_result
from engine.machine.state import Visit
from engine.machine.status import revive
from engine.machine.step import Step
from engine.machine.stops import close, fail, failure, interrupted_scope, stopped
from engine.machine.tokens import finish, move_on
from engine.machine.variables import clear_stale_outputs, holder_of, set_outputs, write
from schemas.errors import BadInput, Conflict
from schemas.events import LeftByHand, State, StopWithdrawn
from schemas.messages.runs import Act
from schemas.values import Variables


def plan_leaving(step: Step, act: Act, visit: Visit, state: State) -> Callable[[], None]:
    """Return what takes the token past its node, or raise a refusal."""
    given, node = dict(act.variables), visit.node
    was_awaited = visit.state == "waiting" and state == "succeeded"
    takes_result = state == "succeeded" and not was_awaited and _uses_result(visit)
    has_result = takes_result and "result" in given and "result" not in dict(node.outputs)
    result = given.pop("result") if has_result else visit.result if visit.stage != "work" else given or None
    if takes_result and not has_result and not visit.stop:
        _check_collected(step, visit, result, given)
    # The values are the node's own outputs, apart from those that the node only reads or adds to.
    corrections = {name: given.pop(name) for name in list(given) if not was_awaited and _is_correction(visit, name)}
    correct = plan_correction(step, [visit], corrections)

    def change() -> None:
        step.record(LeftByHand(visit.id, act.user))
        correct()
        if visit.stop and not _resume_after_doubt(step, visit, state):
            return
        if was_awaited:
            if visit.attempts:
                step.end_attempt(visit)
            finish(step, visit, given, given)
        else:
            _leave(step, visit, state, given, set(corrections), result, has_result)
        revive(step)

    return change


def _is_correction(visit: Visit, name: str) -> bool:
    holder, _ = holder_of(visit, name)
    is_running = any(name in at.scope.loop.outside for at in visit.outwards() if at.scope and at.scope.loop)
    is_loops = any(at.loop and at.node.loop and name in at.node.loop.reads for at in visit.outwards())
    return is_loops or (holder.is_parallel_pass and (is_running or name in visit.node.running_values))


def _uses_result(visit: Visit) -> bool:
    node = visit.node
    if visit.is_loop:
        return False
    return bool(node.loop and node.loop.collect) or bool(node.outputs and (node.task or node.call))


def _check_collected(step: Step, visit: Visit, result: Any, given: Variables) -> None:
    """A pass that counts as done must not leave a null in its loop's list unasked."""
    loop = visit.node.loop
    if not (loop and loop.collect) or visit.stage == "flows":
        return
    names = reads(step.run, visit, loop.collect)
    missing = [name for name, _ in visit.node.outputs if name in names and name not in given]
    if "result" in names and not _collects_something(step, visit, result, given):
        missing.append("result")
    if missing:
        raise Conflict(
            f"cannot complete {visit.node.id}: its loop collects a value from each pass into {loop.collect_into}. "
            f"Give it the variable {missing[-1]}, or skip the pass to collect null"
        )


def _collects_something(step: Step, visit: Visit, result: Any, given: Variables) -> bool:
    assert visit.node.loop and visit.node.loop.collect
    names = names_with_result(step.run, visit, result)
    names.update(given)
    try:
        return result is not None and visit.node.loop.collect(names) is not None
    except BadInput:
        return False


def _resume_after_doubt(step: Step, visit: Visit, state: State) -> bool:
    """Work that was stopped in doubt has been decided. Return whether the token goes on as if never stopped.

    It does if the work happened and a timer was to replace it, unless that timer has cancelled other work too.
    """
    assert visit.stop
    host = visit if visit.stop.then else interrupted_scope(visit)
    if state == "skipped":
        stopped(step, visit)
        return False
    if host and host.stop and not host.stop.error:
        path = [at for at in visit.outwards() if at.stop]
        others = (each for each in step.run.visits[host.id :] if each.stop and each not in path)
        if not any(host in each.outwards() and not (each.stop and each.stop.then) for each in others):
            for at in path:
                step.record(StopWithdrawn(at.id))
            return True
    close(step, visit, "succeeded")
    return False


def _leave(
    step: Step, visit: Visit, state: State, given: Variables, corrected: set[str], result: Any, has_result: bool
) -> None:
    """Outputs that were not given are worked out where the given values or the given result decide them."""
    node, outputs, known = visit.node, [], set(given)
    for name, evaluate in () if visit.is_loop or visit.stage == "flows" or state == "skipped" else node.outputs:
        needs = node.output_reads.get(name, {"result"})
        if name not in known | corrected and (has_result or (needs & known and "result" not in needs)):
            outputs.append((name, evaluate))
            known.add(name)
    if visit.stage != "flows":
        clear_stale_outputs(step, visit, known)
    write(step, visit, given)
    try:
        if outputs:
            set_outputs(step, visit, result, outputs)
    except BadInput as error:
        fail(step, visit, failure(node, "bad_output", str(error)), "outputs", result)
    else:
        move_on(step, visit, state, result)
