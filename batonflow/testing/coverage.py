"""Which nodes and branches the tests have reached."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from batonflow.engine.machine.state import Run
from batonflow.engine.plan import Flow, Kind, Node, Plan
from batonflow.schemas.events import Entered, Event, Left

_WORK = (Kind.TASK, Kind.CALL, Kind.WAIT, Kind.TIMER, Kind.SEND)
_EVENTS = (Kind.BOUNDARY, Kind.CAUGHT)  # each begins a branch


def _branches(node: Node) -> list[Flow]:
    """The flows of which a token takes only some."""
    is_choice = node.kind is not Kind.PARALLEL and any(flow.condition for flow in node.outgoing)
    return [flow for flow in (*node.outgoing, node.default) if flow] if is_choice else []


class Coverage:
    def __init__(self, plans: Mapping[str, Plan]) -> None:
        self._plans = plans
        self._nodes: dict[str, set[str]] = defaultdict(set)  # by job
        self._moves: dict[str, set[tuple[str, str]]] = defaultdict(set)

    def add(self, run: Run, events: list[Event]) -> None:
        left = ""
        for event in events:
            if type(event) is Left:
                left = run.visits[event.visit].node.id
            elif type(event) is Entered:
                self._moves[run.spec.job].add((left, event.node))
        self._nodes[run.spec.job].update(visit.node.id for visit in run.visits[1:] if not visit.is_loop)

    def nodes(self) -> Iterator[tuple[str, str, bool]]:
        """Each with its job, and whether it was reached."""
        for job, plan in self._plans.items():
            for node in plan.nodes.values():
                if node.kind in _WORK:
                    yield job, node.id, node.id in self._nodes[job]

    def branches(self) -> Iterator[tuple[str, str, bool]]:
        for job, plan in self._plans.items():
            for node in plan.nodes.values():
                if node.kind in _EVENTS:
                    yield job, f"{node.id} (event)", node.id in self._nodes[job]
                for flow in _branches(node):
                    name = f"{node.id} -> {flow.target.id} ({flow.condition_text or 'otherwise'})"
                    yield job, name, (node.id, flow.target.id) in self._moves[job]
