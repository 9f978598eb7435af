"""How a token leaves a node: by finishing, by failing, or by being stopped."""

from typing import Any

from engine.machine.names import Names, names_at, names_with_result
from engine.machine.state import Visit
from engine.machine.step import Step, StopTask
from engine.plan import Flow, Kind, Node
from schemas.errors import BadInput
from schemas.events import (
    EndBegun,
    Entered,
    Failed,
    Left,
    LocalsSet,
    LoopCut,
    PassCompleted,
    Stage,
    State,
    StopBegun,
    VariablesSet,
)
from schemas.messages.runs import Act
from schemas.runs import FINAL, Failure, Status
from schemas.values import Variables, normalise


def finish(step: Step, visit: Visit, result: Any = None, variables: Variables | None = None) -> None:
    """The node's work is done: set its outputs and move on."""
    node = visit.node
    if variables:
        try:
            step.set_variables(variables)
        except BadInput as error:
            fail(step, visit, failure(node, "bad_output", str(error)))
            return
    if node.outputs and not (node.loop and visit.is_loop):
        names = names_with_result(step.run, visit, result)
        values = {}
        name = ""
        try:
            for name, evaluate in node.outputs:
                values[name] = normalise(evaluate(names))
            step.make_room(values)
            step.record(VariablesSet(values))
        except BadInput as error:
            cause = f"output {name}: {error}"
            if node.task and node.task.node_type == "http" and isinstance(result, dict) and "warning" in result:
                cause += f"; {result['warning']}"
            fail(step, visit, failure(node, "bad_output", cause), "outputs", result)
            return
    move_on(step, visit, "succeeded", result)


def move_on(step: Step, visit: Visit, state: State = "succeeded", result: Any = None) -> None:
    node, scope = visit.node, visit.scope
    assert scope
    if visit.index is not None:
        _end_pass(step, visit, state, result)
        return
    flows = node.outgoing
    if len(flows) != 1 or flows[0].condition:
        try:
            flows = _choose_flows(node, names_at(step.run, visit))
        except BadInput as error:
            fail(step, visit, failure(node, "no_flow_taken", str(error)), "flows")
            return
    step.record(Left(step.now, visit.id, state))
    for flow in flows:
        step.record(Entered(step.now, flow.target.id, scope.id))
    if not flows or scope.joins:
        step.review.append(scope)


def _choose_flows(node: Node, names: Names) -> list[Flow]:
    if node.kind is Kind.PARALLEL:
        return node.outgoing
    taken = []
    for flow in node.outgoing:
        if flow.condition is None or flow.condition(names):
            taken.append(flow)
            if node.kind is Kind.EXCLUSIVE:
                break
    if taken or not (node.outgoing or node.default):
        return taken
    if node.default:
        return [node.default]
    conditions = ", ".join(flow.condition_text for flow in node.outgoing)
    raise BadInput(
        f"none of its conditions is true ({conditions}) and it has no default flow. "
        "Mark one outgoing flow as the default, or correct the variables and retry"
    )


def _end_pass(step: Step, visit: Visit, state: State, result: Any) -> None:
    body, loop = visit.scope, visit.node.loop
    assert body and body.loop and loop and visit.index is not None
    value, enough = None, False
    if loop.collect or loop.completion:
        names = names_with_result(step.run, visit, result)
        names["nrOfCompletedInstances"] = body.loop.completed + 1
        names["nrOfActiveInstances"] = body.loop.started - body.loop.completed - 1
        try:
            value = (
                normalise(loop.collect(names)) if loop.collect and state == "succeeded" and not visit.error else None
            )
            enough = loop.completion is not None and loop.completion(names)
        except BadInput as error:
            fail(step, visit, failure(visit.node, "bad_expression", str(error)), "flows", result)
            return
    step.record(PassCompleted(body.id, visit.index, value))
    close(step, visit, state)
    if enough:
        step.record(LoopCut(body.id))
        stop_inside(step, body)


def close(step: Step, visit: Visit, state: State) -> None:
    """End a token without taking any flow."""
    assert visit.scope
    step.record(Left(step.now, visit.id, state))
    step.review.append(visit.scope)


def failure(node: Node, code: str, cause: str) -> Failure:
    return Failure(code, f"{node!r}: {cause}", node.id)


def fail(step: Step, visit: Visit, error: Failure, stage: Stage = "work", result: Any = None) -> None:
    """Leave the token where it is, for a person to decide. Other branches carry on."""
    step.record(Failed(step.now, visit.id, "failed", error, stage, result))


def throw(step: Step, visit: Visit, error: Failure, *, relayed: bool = False) -> None:
    """Hand an error to the nearest boundary that catches it. With none, the node has failed.

    An error that ended a child is `relayed`: like an error end's, it ends this run too if a caller will catch it.
    """
    thrown_on_purpose = visit.node.kind is Kind.THROW
    host = visit
    while host.scope is not None:
        for boundary in host.node.catchers if host.index is None else ():
            if boundary.error_code in (None, error.code):
                if not thrown_on_purpose:
                    fail(step, visit, error)
                close(step, visit, "succeeded" if thrown_on_purpose else "failed")
                if host is visit:
                    _take_boundary(step, host, boundary.id, error)
                else:
                    stop(step, host, boundary.id, error)
                return
        host = host.scope
    fail(step, visit, error)
    caller = step.run.spec.caller
    if (thrown_on_purpose or relayed) and caller and (None in caller.catches or error.code in caller.catches):
        close(step, visit, "failed")
        end_run(step, "failed", error)


def _take_boundary(step: Step, host: Visit, boundary: str, error: Failure | None) -> None:
    assert host.scope
    step.record(Entered(step.now, boundary, host.scope.id))
    if error:
        caught = {"code": error.code, "message": error.message, "node": error.node}
        step.record(LocalsSet(step.run.visits[-1].id, {"result": caught}))


def stop(step: Step, visit: Visit, then: str | None = None, error: Failure | None = None) -> None:
    """Cancel a visit and all inside it. It closes, and `then` is taken, only when its work has really stopped."""
    run, first_time = step.run, visit.stop is None
    step.record(StopBegun(visit.id, then, error))
    if visit.state == "open":
        stop_inside(step, visit)
        step.review.append(visit)
    elif visit.state == "running":
        step.effects.append(StopTask(visit.attempts[-1].executor, visit.attempts[-1].claim))
    elif visit.child and visit.child_status not in FINAL:
        if first_time:
            reason = f"its call in run {run.id} was cancelled"
            step.outbox.append(Act(visit.child, run.spec.tenant, f"stop:{visit.id}", "terminate", reason=reason))
    else:
        if visit.state == "unknown" and visit.attempts:  # its executor may be alive after all
            step.effects.append(StopTask(visit.attempts[-1].executor, visit.attempts[-1].claim))
        stopped(step, visit)


def stop_inside(step: Step, scope: Visit) -> None:
    for visit in list(scope.inside.values()):
        stop(step, visit)


def stopped(step: Step, visit: Visit) -> None:
    assert visit.stop
    close(step, visit, "failed" if visit.state == "failed" else "cancelled")
    if visit.stop.then:
        _take_boundary(step, visit, visit.stop.then, visit.stop.error)


def end_run(step: Step, status: Status, error: Failure | None) -> None:
    step.record(EndBegun(status, error))
    stop_inside(step, step.run.root)
    step.review.append(step.run.root)
