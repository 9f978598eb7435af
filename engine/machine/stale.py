"""A node that is passed by hand must not leave its variables as they were set for another item."""

from batonflow.engine.machine.names import look_up
from batonflow.engine.machine.state import ABSENT, Run, Visit
from batonflow.engine.machine.variables import holder_of
from batonflow.engine.plan import Node
from batonflow.schemas.errors import Conflict
from batonflow.schemas.messages.runs import Act
from batonflow.schemas.sentences import say


def stale_names(run: Run, visit: Visit) -> set[str]:
    """What the node would have set, where the value is from its own earlier visit or from another pass of any loop."""
    node = visit.node
    if visit.stage == "flows":
        return set()
    nodes, names = _nodes_passed(run, visit), set(dict(node.outputs))
    is_read = visit.index is None or (node.loop and node.loop.collect)  # nothing follows a looped node in its pass
    for each in nodes if visit.stage == "work" and is_read else ():
        names |= {name for name in _set_by(run, each) if holder_of(visit, name)[1] == "variable"}
    if node.loop and node.loop.collect_into and not visit.is_loop:
        names.discard(node.loop.collect_into)
    for each in nodes:
        names.difference_update(each.running_values, each.task.adds_to if each.task else ())
        names.difference_update(dict(each.locals) if each.start else ())
    names = {name for name in names if look_up(run, visit, name) not in (ABSENT, None)}
    shared = {other: names & _set_by(run, other) for other in run.plan.nodes.values()}
    passes = {at for at in visit.outwards() if at.index is not None}
    stale: set[str] = set()
    for earlier in run.visits[1 : visit.id]:
        if earlier.ended_at and not shared[earlier.node] <= stale:
            others = [at for at in earlier.outwards() if at.index is not None and at not in passes]
            is_hidden = any(at.is_parallel_pass and at.scope and at.scope.id in run.open for at in others)
            if not is_hidden and (earlier.node in nodes or (passes and others)):
                stale |= shared[earlier.node]
    return stale


def _set_by(run: Run, node: Node) -> set[str]:
    return {*dict(node.outputs), *run.set_by.get(node, ())}


def _nodes_passed(run: Run, visit: Visit) -> set[Node]:
    """The node and, for a subprocess that has not begun, those that have run inside it before."""
    visits = run.visits if visit.node.start and visit.stage == "work" else ()
    return {visit.node, *(each.node for each in visits if any(at.node is visit.node for at in each.outwards()))}


def check_script_values(run: Run, act: Act, visit: Visit, stale: set[str]) -> None:
    """A script may have set a value afresh or built on it, so neither null nor the earlier value is safe."""
    scripts = [node for node in _nodes_passed(run, visit) if node.task and node.task.node_type == "script"]
    if names := stale & {name for node in scripts for name in _set_by(run, node).difference(dict(node.outputs))}:
        raise Conflict(
            say(
                "cannot {action} {id}: the run would go on with the {names} that the script set the time "
                "before. Give a value for this time, which may be null",
                action=say(act.action),
                id=visit.node.id,
                names=", ".join(sorted(names)),
            )
        )
