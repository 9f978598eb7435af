"""Completing and skipping a node by hand."""

from collections.abc import Callable
from typing import Any

from batonflow.engine.machine.corrections import plan_correction, reads
from batonflow.engine.machine.names import names_with_result
from batonflow.engine.machine.shares import lacking_shares, refuse_shares, take_shares
from batonflow.engine.machine.stale import check_script_values, stale_names
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.machine.status import revive
from batonflow.engine.machine.step import Step
from batonflow.engine.machine.stops import fail, failure, interrupted_scope, stopped
from batonflow.engine.machine.timeouts import refuse_past_cut_off, restart_around
from batonflow.engine.machine.tokens import end_despite_stop, finish, move_on
from batonflow.engine.machine.variables import adding, evaluate_outputs, holder_of, set_outputs, write
from batonflow.engine.plan import Evaluate
from batonflow.schemas.errors import BadInput, Conflict
from batonflow.schemas.events import LeftByHand, State, StopWithdrawn
from batonflow.schemas.messages.runs import Act
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables


def plan_leaving(step: Step, act: Act, visit: Visit, state: State) -> Callable[[], None]:
    """Return what takes the token past its node, or raise a refusal."""
    refuse_past_cut_off(step, [visit], repeats=False)
    given, node = dict(act.variables), visit.node
    was_awaited = visit.state == "waiting" and state == "succeeded"
    goes_on = not was_awaited and (not visit.stop or (state == "succeeded" and _timer_to_undo(step.run, visit)))
    if goes_on and state == "succeeded":
        shares = take_shares(step.run, visit, given, act.called)
    else:
        refuse_shares(given)
        shares = {}
    takes_result = state == "succeeded" and not was_awaited and _uses_result(visit)
    has_result = takes_result and "result" in given and "result" not in dict(node.outputs)
    result = given.pop("result") if has_result else visit.result if visit.stage != "work" else given or None
    if takes_result and not has_result and goes_on:
        _check_collected(step, visit, result, given)
    # The values are the node's own outputs, apart from those that the node only reads or adds to.
    corrections = {name: given.pop(name) for name in list(given) if not was_awaited and _is_correction(visit, name)}
    correct = plan_correction(step, [visit], corrections)
    # An output that adds to what the work has added still has its own share to add.
    of_work = lacking_shares(step.run, visit, act.called) if shares else {}
    settled = {*corrections, *(shares.keys() - of_work.keys())}
    outputs = _worked_out(visit, set(given), settled, has_result) if goes_on and state == "succeeded" else []
    stale = stale_names(step.run, visit).difference(act.variables, shares, dict(outputs)) if goes_on else set()
    check_script_values(step.run, act, visit, stale)

    def change() -> None:
        step.record(LeftByHand(visit.id, act.user))
        correct()
        restart_around(step, [visit])
        if visit.stop and not goes_on:
            if state == "skipped":
                stopped(step, visit)
            else:
                end_despite_stop(step, visit)
            return
        for at in [at for at in visit.outwards() if at.stop and visit.stop]:
            step.record(StopWithdrawn(at.id))
        if was_awaited:
            if visit.attempts:
                step.end_attempt(visit)
            finish(step, visit, given, given)
        else:
            _leave(step, visit, state, dict.fromkeys(sorted(stale)) | given, shares, outputs, result)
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
            say(
                "cannot complete {id}: its loop collects a value from each pass into {collect_into}. Give it "
                "the variable {missing}, or skip the pass to collect null",
                id=visit.node.id,
                collect_into=loop.collect_into,
                missing=missing[-1],
            )
        )


def _worked_out(visit: Visit, known: set[str], corrected: set[str], has_result: bool) -> list[tuple[str, Evaluate]]:
    """The outputs that the given values or result decide. A running value must not go without this node's share."""
    node, outputs, known = visit.node, [], set(known)
    lacking = set() if has_result else {"result"}
    wanted = node.running_values.keys() - known - corrected
    for name, _ in reversed(node.outputs):  # and the outputs that those are made from
        if name in wanted:
            wanted |= node.output_reads.get(name, frozenset()) - known - corrected
    for name, evaluate in () if visit.is_loop or visit.stage == "flows" else node.outputs:
        needs, is_running = node.output_reads.get(name, {"result"}), name in node.running_values
        if name in known | corrected:
            continue
        if has_result or (not needs & lacking and (needs & known or name in wanted)):
            outputs.append((name, evaluate))
            known.add(name)
        elif is_running:
            raise Conflict(
                say(
                    "cannot complete {id}: {name} would lack this node's share. Give it the variable {needs}, or "
                    "the new {name}, or skip the node to leave {name} as it is",
                    id=node.id,
                    name=name,
                    needs=min(needs & lacking),
                )
            )
        elif needs & lacking:
            lacking.add(name)
    return outputs


def _collects_something(step: Step, visit: Visit, result: Any, given: Variables) -> bool:
    assert visit.node.loop and visit.node.loop.collect
    names = names_with_result(step.run, visit, result)
    names.update(given)
    try:
        return result is not None and visit.node.loop.collect(names) is not None
    except BadInput:
        return False


def _timer_to_undo(run: Run, visit: Visit) -> bool:
    """Whether a timer was to replace this work, which was stopped in doubt, and has cancelled nothing else."""
    assert visit.stop
    host = visit if visit.stop.then else interrupted_scope(visit)
    if not (host and host.stop) or host.cut or host.stop.error or host.stop.message is not None:
        return False
    path = list(visit.outwards())
    others = (each for each in run.visits[host.id :] if each.stop and not each.stop.then and each not in path)
    return not any(host in each.outwards() for each in others)


def _leave(
    step: Step,
    visit: Visit,
    state: State,
    values: Variables,
    shares: Variables,
    outputs: list[tuple[str, Evaluate]],
    result: Any,
) -> None:
    write(step, visit, values)
    try:
        sums = [(name, adding(name, amount)) for name, amount in shares.items()]
        for event in evaluate_outputs(step, visit, None, sums, dict.fromkeys(shares, "added")) if sums else ():
            step.record(event)
        if outputs:
            set_outputs(step, visit, result, outputs)
    except BadInput as error:
        fail(step, visit, failure(visit.node, "bad_output", str(error)), "outputs", result)
    else:
        move_on(step, visit, state, result)
