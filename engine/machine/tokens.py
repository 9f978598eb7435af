"""How a token leaves a node that has finished, and which flows it takes."""

from collections.abc import Sequence
from typing import Any

from batonflow.engine.machine.names import Names, names_at
from batonflow.engine.machine.state import Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.machine.stops import close, cut, enter_after, fail, failure, may_go_on, stopped
from batonflow.engine.machine.unset import CollectedNames
from batonflow.engine.machine.variables import set_outputs, write_results
from batonflow.engine.plan import Flow, Kind, Node
from batonflow.schemas.errors import BadInput
from batonflow.schemas.events import Entered, Left, LocalsSet, LoopCut, PassCompleted, State, StopWithdrawn
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables, normalise


def finish(
    step: Step, visit: Visit, result: Any = None, variables: Variables | None = None, built_on: list[str] | None = None
) -> None:
    """The node's work is done: set its outputs and move on."""
    node = visit.node
    if variables:
        try:
            write_results(step, visit, step.fit_variables(variables), built_on or ())
        except BadInput as error:
            fail(step, visit, failure(node, "bad_output", str(error)))
            return
    if node.outputs and not (node.loop and visit.is_loop):
        try:
            set_outputs(step, visit, result, node.outputs)
        except BadInput as error:
            cause = str(error)
            if isinstance(result, dict) and result.get("warning"):  # it may say why the result is not as expected
                cause += f"; {result['warning']}"
            fail(step, visit, failure(node, "bad_output", cause), "outputs", result)
            return
    move_on(step, visit, "succeeded", result)


def outruns_stop(step: Step, visit: Visit) -> bool:
    """The work of a visit that was being stopped has succeeded. Return whether the visit is to finish as usual.

    It is if only its own timer wanted it stopped, as that boundary's path is meant for work that was not done.
    """
    assert visit.stop
    if may_go_on(visit.stop):
        step.record(StopWithdrawn(visit.id))
    else:
        end_despite_stop(step, visit)
    return visit.stop is None


def end_despite_stop(step: Step, visit: Visit) -> None:
    """The work has succeeded, but its token takes none of its flows."""
    if visit.stop and visit.stop.message is not None:
        stopped(step, visit, "succeeded")
    else:
        close(step, visit, "succeeded")


def move_on(step: Step, visit: Visit, state: State = "succeeded", result: Any = None) -> None:
    node, scope = visit.node, visit.scope
    assert scope
    if visit.index is not None:
        _end_pass(step, visit, state, result)
        return
    flows = node.outgoing
    if scope.cut:
        flows = []
    elif len(flows) != 1 or flows[0].condition:
        try:
            flows = _choose_flows(node, names_at(step.run, visit))
        except BadInput as error:
            fail(step, visit, failure(node, "no_flow_taken", str(error)), "flows")
            return
    if visit.carried:
        leave(step, visit, state, [flow.target.id for flow in flows])
        return
    step.record(Left(step.now, visit.id, state))
    for flow in flows:
        step.record(Entered(step.now, flow.target.id, scope.id))
    if not flows or scope.joins:
        step.review.append(scope)


def leave(step: Step, visit: Visit, state: State, targets: Sequence[str]) -> None:
    """A token that ends leaves its locals to its subprocess, whose outputs may read them."""
    assert visit.scope
    close(step, visit, state)
    for target in targets:
        enter_after(step, visit, target)
    if visit.carried and not targets and visit.scope.scope:
        wanted = visit.scope.node.takes_carried
        left = {name: value for name, value in visit.carried.items() if wanted is None or name in wanted}
        step.record(LocalsSet(visit.scope.id, left))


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
        say(
            "none of its conditions is true ({conditions}) and it has no default flow. Mark one outgoing "
            "flow as the default, or correct the variables and retry",
            conditions=conditions,
        )
    )


def _end_pass(step: Step, visit: Visit, state: State, result: Any) -> None:
    loop = visit.node.loop
    assert loop
    try:
        value = None
        if loop.collect and state == "succeeded":
            value = normalise(loop.collect(_pass_names(CollectedNames(), step, visit, result)))
        # The condition is the loop's, so it sees the running values of all passes.
        enough = loop.completion is not None and loop.completion(_pass_names(Names(), step, visit, result, depth=1))
    except BadInput as error:
        fail(step, visit, failure(visit.node, "bad_expression", str(error)), "flows", result)
    else:
        complete_pass(step, visit, state, value, ends_loop=enough)


def _pass_names(names: Names, step: Step, visit: Visit, result: Any, depth: int = 0) -> Variables:
    assert visit.scope and visit.scope.loop
    loop = visit.scope.loop
    names.run, names.visit, names.depth = step.run, visit, depth
    names["result"] = result
    names["nrOfCompletedInstances"] = loop.completed + 1
    names["nrOfActiveInstances"] = loop.started - loop.completed - 1
    return names


def complete_pass(step: Step, visit: Visit, state: State, value: Any, *, ends_loop: bool) -> None:
    body = visit.scope
    assert body and visit.index is not None
    step.record(PassCompleted(body.id, visit.index, value))
    ends_loop = ends_loop and not body.cut
    if ends_loop:
        step.record(LoopCut(body.id, visit.index))
    close(step, visit, state)
    if ends_loop:
        cut(step, body)
