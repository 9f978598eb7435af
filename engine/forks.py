"""Which nodes of a flow may work on files at the same time, because they lie on different branches."""

from collections import Counter
from collections.abc import Iterable

from batonflow.engine.graphs import reachable
from batonflow.engine.plan import Kind, Node

Branches = dict[Node, list[tuple[Node, int]]]
"""For a node: each fork of its scope that it lies behind, the outermost first, and the number of its branch."""


def may_touch_files(node: Node) -> bool:
    if node.start:
        return any(map(may_touch_files, reachable([node.start], Node.successors)))
    return bool(node.call or (node.task and node.task.touches_files))


def find_branches(nodes: Iterable[Node]) -> Branches:
    forks = []
    for fork in nodes:
        if len(starts := _starts(fork)) > 1:
            reached = [fork.reached_from(start) for start in starts]
            times = Counter(node for branch in reached for node in branch)
            # What several branches reach lies after their join.
            branches = [[node for node in branch if times[node] == 1 and may_touch_files(node)] for branch in reached]
            for start, branch in zip(starts, branches, strict=True):
                if fork in start:  # a timer's branch runs beside the very node that it is attached to
                    branch += [fork] if may_touch_files(fork) else []
            if sum(map(bool, branches)) > 1:
                forks.append((fork, branches))
    found: Branches = {}
    for fork, branches in sorted(forks, key=lambda each: -sum(map(len, each[1]))):
        for index, branch in enumerate(branches):
            for node in branch:
                found.setdefault(node, []).append((fork, index))
    return found


def _starts(node: Node) -> list[list[Node]]:
    """The first nodes of each branch that may leave this one."""
    targets = node.targets()
    starts = (
        [targets]
        if node.kind in (Kind.EXCLUSIVE, Kind.EVENT_GATEWAY) or len(targets) < 2
        else [[target] for target in targets]
    )
    if beside := [[each] for each in (*node.listeners, *node.handlers) if not each.interrupting]:
        starts[0] = [*starts[0], node]
    return starts + beside
