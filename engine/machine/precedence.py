"""Whether the flow itself puts one visit before another, so that a rerun comes to them in the same order."""

from batonflow.engine.graphs import reachable
from batonflow.engine.machine.state import Visit
from batonflow.engine.plan import Node


class Precedence:
    def __init__(self) -> None:
        self._known: dict[tuple[Node, Node], bool] = {}

    def holds(self, earlier: Visit, later: Visit) -> bool:
        by_scope = {at.scope: at for at in earlier.outwards()}
        second = next(at for at in later.outwards() if at.scope in by_scope)
        first = by_scope[second.scope]
        if first is second or second.index is not None:
            return not second.is_parallel_pass or first is second
        if second.node.is_handler:
            return second.node.interrupting
        pair = first.node, second.node
        if pair not in self._known:
            self._known[pair] = second.node in reachable(first.node.successors(), Node.successors)
        return first.id < second.id and self._known[pair]
