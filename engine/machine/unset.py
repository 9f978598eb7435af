"""A pass that goes on without a node's outputs finds null in their place, and not what another pass left there.

Each function that clears is called just before a visit ends, so that a rerun which keeps the visit clears them too.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from batonflow.engine.graphs import reachable
from batonflow.engine.machine.names import Names, held_by, look_up
from batonflow.engine.machine.pass_flow import hides, own_names, reads_first, surely_sets, with_inner
from batonflow.engine.machine.siblings import returned_at
from batonflow.engine.machine.state import ABSENT, Run, Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.machine.variables import Holder, holder_of
from batonflow.engine.plan import Kind, Node
from batonflow.schemas.events import Assigned

_WORK = (Kind.TASK, Kind.CALL, Kind.WAIT, Kind.CAUGHT)


def is_from_other_pass(run: Run, visit: Visit, name: str) -> bool:
    """A loop that has ended within the visit's own pass counts as that pass."""
    theirs = (held_by(run, visit, name).set_in or {}).get(name, ())
    return any(their != own for their, own in zip(theirs, visit.passes, strict=False))


def _left_by_others(run: Run, visit: Visit, nodes: Iterable[Node]) -> list[str]:
    names = {name for node in with_inner(nodes) for name in own_names(run, node)}
    return sorted(
        name
        for name in names
        if is_from_other_pass(run, visit, name) and look_up(run, visit, name) not in (ABSENT, None)
    )


def _never_set(run: Run, visit: Visit, nodes: Iterable[Node]) -> list[str]:
    """Their outputs that have no value, as in a first or a parallel pass."""
    inner = list(with_inner(nodes))
    names = {name for node in inner for name, _ in node.outputs}
    names.update(node.loop.collect_into for node in inner if node.loop and node.loop.collect_into)
    return sorted(
        name
        for name in names
        if look_up(run, visit, name) is ABSENT and not any(node.start and hides(node, name) for node in inner)
    )


def clear_unfinished(step: Step, unfinished: Visit, visit: Visit | None = None) -> list[str]:
    """`visit` goes on in its place, if that is another. Return the names for which only a person can decide."""
    run, node, visit = step.run, unfinished.node, visit or unfinished
    if not unfinished.passes:
        return []
    unset = _never_set(run, visit, [node])
    if not (names := _left_by_others(run, visit, [node]) + unset):
        return []
    # Whether the pass would have taken a branch is not known. Its results go, but a flag that it may set stays.
    ahead = with_inner(reachable(unfinished.broken_off, Node.targets))
    results = {name for each in ahead if each.kind in _WORK for name in own_names(run, each)}
    names = [
        name for name in names if (name in results or surely_sets(run, node, name)) and not reads_first(run, node, name)
    ]
    doubtful = [
        name
        for name in names
        if name not in unset and any(_may_build_on(run, each, name) for each in with_inner([node]))
    ]
    _clear(step, visit, [name for name in names if name not in doubtful])
    return doubtful


def _may_build_on(run: Run, node: Node, name: str) -> bool:
    """A script whose text is elsewhere may have set afresh, or added to, a name that the flow gives a first value."""
    if not (node.task and node.task.is_opaque) or name in dict(node.outputs) or name not in own_names(run, node):
        return False
    return name in run.spec.variables or name in run.plan.declared


def clear_losers(step: Step, gateway: Visit, winner: Node) -> None:
    run, events = step.run, gateway.node.targets()
    losers = [each for each in events if each is not winner] if gateway.passes else []
    names = _left_by_others(run, gateway, losers) + _never_set(run, gateway, losers) if losers else []
    _clear(step, gateway, [name for name in names if not any(reads_first(run, each, name) for each in events)])


def _clear(step: Step, visit: Visit, names: list[str]) -> None:
    groups: dict[tuple[Holder, int | None], list[str]] = defaultdict(list)
    for name in names:
        returned = returned_at(step.run, visit, name)  # else the null would replace the next child's default
        groups[holder_of(visit, name), returned.call.id if returned else None].append(name)
    for ((holder, layer), source), group in groups.items():
        step.record(Assigned(holder.id, dict.fromkeys(group), layer, "set", source))


class CollectedNames(Names):
    """What a pass collects from. A name that it went on without is null, unless the passes hand it on."""

    __slots__ = ()

    def __missing__(self, name: str) -> Any:
        run, node = self.run, self.visit.node
        is_left_over = (
            is_from_other_pass(run, self.visit, name)
            and any(name in own_names(run, each) for each in with_inner([node]))
            and not reads_first(run, node, name)
        )
        try:
            return None if is_left_over else super().__missing__(name)
        except KeyError:
            if _has_missed(run, self.visit, name):
                return None
            raise


def _has_missed(run: Run, visit: Visit, name: str) -> bool:
    """Whether the pass went without a node that may set the name. A mistyped one fails in a pass that missed none."""
    inner = [node for node in with_inner([visit.node]) if node is not visit.node]
    setters = {node for node in inner if name in own_names(run, node)} or {node for node in inner if node.sets_unnamed}
    done = [
        each
        for each in (run.visits[visit.id :] if setters else ())
        if each.node in setters and each.state == "succeeded" and not each.is_loop and visit in each.outwards()
    ]
    return bool(setters - {each.node for each in done}) and not any(each.completed_by for each in done)
