"""Traces what a rerun kept back to the run that did it."""

from collections import Counter
from collections.abc import Iterator, Set

from batonflow.engine.graphs import reachable
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.plan import Kind, Node
from batonflow.schemas.pausing import pausing


def originals_of(kept: Set[Visit], rerun: Run, earlier: Run) -> set[int]:
    """The earlier run's visits that these stand for, with all inside them."""
    turns: Counter[str] = Counter()
    is_wanted: dict[tuple[str, int], bool] = {}  # by place, and by turn as a cycle comes there again
    for visit in pausing(rerun.visits[1:]):
        turns[place := visit.rerun_key] += 1
        if visit in kept or (visit.kept and not visit.kept.repeats):
            is_wanted[place, turns[place]] = visit in kept
    turns.clear()
    found: dict[Visit | None, bool] = {}
    for visit in pausing(earlier.visits[1:]):
        if visit.scope in found:
            found[visit] = found[visit.scope]
            continue
        turns[place := visit.rerun_key] += 1
        if (place, turns[place]) in is_wanted:
            found[visit] = is_wanted[place, turns[place]]
    return {visit.id for visit, wanted in found.items() if visit and wanted}


def possible_effects(node: Node) -> Iterator[Node]:
    """For when the run that did it is gone: the node, or those inside it, by the diagram alone."""
    if node.kind in (Kind.TASK, Kind.CALL, Kind.SEND):
        yield node
    elif node.kind is Kind.SUBPROCESS and node.start:
        for inner in sorted(reachable([node.start], Node.successors), key=lambda each: each.id):
            yield from possible_effects(inner)
