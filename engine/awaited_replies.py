"""Tells a request from a hand-over: whether a flow that has sent a message may yet wait for another."""

from collections.abc import Iterator

from batonflow.engine.graphs import reachable
from batonflow.engine.machine.reach import called_job
from batonflow.engine.plan import Kind, Node, Plan


def nodes_still_open(plan: Plan, send_id: str | None) -> list[Node]:
    """The waits and calls that a run has not left behind for good by the time of that send, if it is known."""
    found = [node for node in plan.nodes.values() if node.call or (node.message and node.kind is not Kind.SEND)]
    send = plan.nodes.get(send_id or "")
    passed = set(_passed(plan.start, send)) if found and send else ()
    return [node for node in found if node not in passed]


def only_call_of(plan: Plan, job: str) -> str | None:
    """Where a run stands while that job sends for it, if the flow leaves no doubt."""
    calls = [node for node in plan.nodes.values() if node.call and called_job(node) in (job, None)]
    return calls[0].id if len(calls) == 1 else None


def _with_inside(node: Node) -> set[Node]:
    return {node, *reachable(filter(None, [node.start]), lambda it: filter(None, [*it.successors(), it.start]))}


def _passed(start: Node, send: Node) -> Iterator[Node]:
    scope = reachable([start], Node.successors)
    holder = next((node for node in scope if send in _with_inside(node)), None)
    if holder is None:
        return
    ahead = reachable(holder.successors(), Node.successors)
    for node in scope - ahead - {holder}:
        may_wait = node.message or node.call or node.start
        if may_wait and node.interrupting and holder in reachable(node.targets(), Node.successors):
            yield from _with_inside(node)
    if holder.start and not (holder.loop or holder.is_handler or holder in ahead):
        yield from _passed(holder.start, send)
