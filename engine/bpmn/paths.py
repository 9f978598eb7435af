"""What follows from the shape of a scope: who can reach whom, and the warnings that come of it."""

from collections import defaultdict

from batonflow.engine.bpmn.reading import Reading, mention
from batonflow.engine.bpmn.wiring import Level
from batonflow.engine.graphs import reachable
from batonflow.engine.plan import Kind, Node
from batonflow.schemas.sentences import say

# Each inclusive join lists the nodes before it, so a chain of them grows quadratically. This bounds the sum.
MAX_UPSTREAM_FLOWS = 2_000_000


def check_paths(reading: Reading, level: Level) -> None:
    if not level.starts:
        return
    order = [*level.starts, *(node for node in level.elements if node in level.unsupported)]
    reached = set(order)
    for node in order:  # grows as it goes: breadth first
        for successor in node.successors():
            if successor not in reached:
                reached.add(successor)
                order.append(successor)
    for node, element in level.elements.items():
        if node not in reached:
            reading.warn(
                element, say("cannot be reached from the start, so it never runs"), say("Connect or remove it")
            )
    _check_parallel_joins(reading, level, order)


def _check_parallel_joins(reading: Reading, level: Level, order: list[Node]) -> None:
    """Warn where two of a join's flows come from one exclusive split, with no fork or merge between."""
    split_before: dict[Node, Node] = {}
    arrivals: dict[tuple[Node, Node], int] = defaultdict(int)
    for node in order:
        following = node.targets()
        split = split_before.get(node)
        if len(following) > 1:
            split = (split or node) if node.kind in (Kind.EXCLUSIVE, Kind.EVENT_GATEWAY) else None
        if split is None:
            continue
        for target in following:
            if target.incoming == 1:
                split_before[target] = split
            elif target.kind is Kind.PARALLEL:
                arrivals[target, split] += 1
    for (join, split), count in arrivals.items():
        if count > 1:
            cause = say("waits for every incoming flow, but {node} takes only one of them", node=mention(split))
            reading.warn(
                level.elements[join], cause, say("Merge with an exclusiveGateway, or split with a parallelGateway")
            )


def find_upstream(reading: Reading, levels: list[Level]) -> None:
    """Give each inclusive join the nodes whose tokens it must wait for."""
    allowance = MAX_UPSTREAM_FLOWS
    for level in levels:
        predecessors: dict[Node, set[Node]] = {node: set() for node in level.elements}
        for node in level.elements:
            for successor in node.successors():
                predecessors[successor].add(node)
        for join, element in level.elements.items():
            if join.kind is not Kind.INCLUSIVE or join.incoming < 2:
                continue
            seen = reachable([join], predecessors.__getitem__)
            allowance -= sum(len(predecessors[node]) for node in seen)
            join.upstream = frozenset(seen - {join})
            if allowance < 0:
                cause = say(
                    "is one inclusive join too many: together they watch over {most} flows",
                    most=format(MAX_UPSTREAM_FLOWS, ","),
                )
                reading.error(element, cause, say("Group parts of the diagram into subprocesses"))
                return
