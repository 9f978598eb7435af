"""Finds where a parallel pass sets a name to something that it made from that name's value outside the loop.

Only one pass's value would be kept. Where that is certain, the flow is refused. A script, child or message may have
set the name afresh earlier in the pass, so the state machine has the last word. Where a script's text suggests the
loss, there is a warning meanwhile.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from enum import IntEnum

from batonflow.engine.bpmn.reading import Reading, quoted
from batonflow.engine.bpmn.wiring import Level
from batonflow.engine.graphs import add_components, reachable
from batonflow.engine.plan import Node, TaskSpec
from batonflow.schemas.sentences import say

Origin = tuple[str, bool]
"""A name from outside the loop, and whether its value has gone through a node's work."""
Origins = dict[str, frozenset[Origin]]
"""What each name that the pass may have set is made from."""
Point = tuple[Node, bool]
"""A node, and whether the token has come to its end."""

_ANY = "*"  # among the names: work that does not declare what it sets has gone before
_READ = "<"  # among the names: what scripts have read from outside, each with whether no such work had gone before
_OWN: Origin = ("", False)  # on some path, the pass has set the name afresh
_MOST_STEPS = 1_000_000
_ORDERS = re.compile(r"[<>]|\b[lg][te]\b")


class _Sureness(IntEnum):
    POSSIBLE = 0
    LIKELY = 1
    CERTAIN = 2


def check_lost_updates(reading: Reading, levels: list[Level]) -> frozenset[str]:
    """Return the names that the whole flow overwrites so, which matters if a parallel pass calls it."""
    loops = [node for level in levels for node in level.elements if node.loop and not node.loop.sequential]
    has_circle = _has_circle([node for level in levels for node in level.elements])
    if not (loops or has_circle):
        return frozenset()
    search = _Search(levels)
    for loop in loops:
        search.follow(loop, loop)
    for (node, name), sureness in search.found.items():
        if name in dict(node.outputs):  # what a script sets is checked by `work_builds_on`
            node.overwrites |= {name}
        if sureness:
            cause = say(
                "makes {name} from its value outside a parallel loop, so what other passes make of it would be lost",
                name=quoted(name),
            )
            report = reading.refuse_if_new if sureness is _Sureness.CERTAIN else reading.warn
            report(search.elements[node], cause, _remedy(node, name))
    if has_circle and levels[0].starts:
        search.follow(levels[0].starts[0], None)
    return frozenset(search.from_caller)


def _remedy(node: Node, name: str) -> str:
    if node.task and name in node.task.rebuilds:
        return say(
            "Let the script set only its share, under another name, and give {name} an output such as {example}, or "
            "make the loop sequential",
            name=name,
            example=f"${{{name} + share}}",
        )
    return say(
        "Let one output read {name} and set it, as in {example}, or use another name, or make the loop sequential",
        name=name,
        example=f"${{{name} + x}}",
    )


def _has_circle(nodes: list[Node]) -> bool:
    """Whether any name can feed itself, whatever the order. It spares most flows the search."""
    sources: dict[str, set[str]] = defaultdict(set)
    compared = {name for node in nodes if _compares(node) for name in node.condition_reads}
    for node in nodes:
        for name in node.task.sets - node.task.adds_to if node.task else ():
            sources[name] |= node.work_reads
        for name, reads in node.output_reads.items():
            made_from = reads | node.work_reads if "result" in reads else reads
            sources[name] |= made_from - {name} if name in node.running_values else made_from | ({name} & compared)
    components: dict[str, str] = {}
    for name in sources:
        add_components(name, lambda each: sources.get(each, ()), components)
    return any(components[name] == components[each] for name in sources for each in sources[name])


def _compares(node: Node) -> bool:
    return any(_ORDERS.search(flow.condition_text) for flow in node.outgoing)


def _origins(state: Origins, names: Iterable[str]) -> frozenset[Origin]:
    return frozenset(origin for name in names for origin in state.get(name, [(name, False)]))


class _Search:
    def __init__(self, levels: list[Level]) -> None:
        self.elements = {node: element for level in levels for node, element in level.elements.items()}
        self.found: dict[tuple[Node, str], _Sureness] = {}
        self.from_caller: set[str] = set()
        self._owners = {node: level.owner for level in levels for node in level.elements}
        self._steps = _MOST_STEPS
        self._compared: dict[Node, set[str]] = defaultdict(set)
        outputs = {name for node in self.elements for name in node.output_reads if name not in node.running_values}
        for node in self.elements:
            if _compares(node) and not outputs.isdisjoint(node.condition_reads):
                self._note_comparisons(node)

    def _note_comparisons(self, choice: Node) -> None:
        """In `if x > most, set most to x`, the old value decides the new one."""
        branches = [choice.reached_from([target]) for target in choice.targets()] if self._steps > 0 else []
        self._steps -= sum(map(len, branches))
        for branch in branches:
            own = branch.difference(*(other for other in branches if other is not branch))
            for node in reachable(own, _inside):
                for name, reads in node.output_reads.items():
                    if name in choice.condition_reads and name not in reads and reads & choice.condition_reads:
                        self._compared[node].add(name)

    def follow(self, first: Node, loop: Node | None) -> None:
        """Through one pass of the loop or, if there is none, through the whole flow."""
        states: dict[Point, Origins] = {(first, False): {}}
        pending, found = deque(states), {}
        while pending and self._steps > 0:
            node, has_ended = point = pending.popleft()
            state = dict(states[point])
            if has_ended:
                found[node] = dict(sorted(self._end(loop, node, state)))
            else:
                hidden = [*dict(node.locals), *([node.loop.item_name] if node.loop and node.loop.item_name else [])]
                state.update(dict.fromkeys(hidden, frozenset([_OWN])))
            for then in self._next(loop, node, has_ended):
                self._steps -= len(state) + 1
                merged = state
                if (known := states.get(then)) is not None:
                    merged = {name: _origins(known, [name]) | _origins(state, [name]) for name in known | state}
                if merged != known:
                    states[then] = merged
                    if then not in pending:
                        pending.append(then)
        for node, names in found.items():
            for name, sureness in names.items():
                if loop:
                    self.found[node, name] = max(sureness, self.found.get((node, name), sureness))
                elif sureness is _Sureness.CERTAIN:
                    self.from_caller.add(name)

    def _next(self, loop: Node | None, node: Node, has_ended: bool) -> Iterator[Point]:
        if not has_ended:
            yield (node.start, False) if node.start else (node, True)
        if node is loop:
            return
        # A boundary is taken before the node has set anything, or after a subprocess has set some of it.
        beside = (*node.listeners, *node.catchers, *node.handlers) if node.start or not has_ended else ()
        yield from ((each, False) for each in (*beside, *(node.targets() if has_ended else ())))
        if has_ended and not node.targets() and (owner := self._owners[node]):
            yield owner, True

    def _end(self, loop: Node | None, node: Node, state: Origins) -> Iterator[tuple[str, _Sureness]]:
        """Change `state` as the node does, and give the names that it overwrites."""
        inputs = () if node.start else node.work_reads - (node.loop.reads if node is loop and node.loop else set())
        work = frozenset((name, True) for name, _ in _origins(state, inputs) if name)
        if node.sets_unnamed or node.call:
            if loop:
                node.work_builds_on |= {name for name, _ in work} if node.task or node.call else set()
                if node.task and node.task.node_type == "script" and not node.task.is_opaque:
                    yield from _script_in_pass(node.task, state)
                is_known = node.task is not None and node.task.changes_only is not None
                state.update({_ANY: frozenset()} if node.sets_unnamed and not is_known else {})
            for name in _set_by(node.task) if node.task else ():
                assert node.task
                before = _origins(state, [name])
                if not loop and (name, True) in work and name not in node.task.adds_to:
                    yield name, _Sureness.POSSIBLE if _OWN in before else _Sureness.CERTAIN
                state[name] = before | work | (set() if name in node.task.adds_to else {_OWN})
        for name, _ in node.outputs:
            reads, before = node.output_reads.get(name, frozenset(["result"])), _origins(state, [name])
            origins = _origins(state, reads - {"result"}) | (work if "result" in reads else frozenset())
            if name not in node.running_values:
                is_lost = (name, False) in origins or (name, True) in origins or name in self._compared[node]
            else:  # of what it reads, only running values are worked out again for the run
                others = _origins(state, reads.difference(node.running_values))
                is_lost = node.running_values[name] == "revised" and (name, False) in others
            if is_lost and (name, False) in before:
                yield name, _sureness(state, name)
            if name in node.running_values:
                state[name] = before | (origins - {_OWN})
            else:
                state[name] = frozenset(origin for origin in origins if origin[0] != name) | {_OWN}
        if node.loop and node.loop.collect_into:
            state[node.loop.collect_into] = frozenset([_OWN])


def _set_by(task: TaskSpec) -> frozenset[str]:
    """A name that the script has read, and does not give back changed, still has the value from before."""
    return task.sets if task.changes_only is None else (task.sets - task.script_reads) | task.changes_only


def _script_in_pass(task: TaskSpec, state: Origins) -> Iterator[tuple[str, _Sureness]]:
    """Note what the script reads from outside the loop, and give the names that it makes from that."""
    is_first = _ANY not in state
    outside = [name for name in task.script_reads if (name, False) in _origins(state, [name])]
    state[_READ] = state.get(_READ, frozenset()).union((name, is_first) for name in outside)
    for name, is_made_anew in task.rebuilds.items():
        if name in outside:
            yield name, min(_sureness(state, name), _Sureness.CERTAIN if is_made_anew else _Sureness.LIKELY)


def _sureness(state: Origins, name: str) -> _Sureness:
    """That the pass has built on the name's value from outside the loop."""
    read = state.get(_READ, frozenset())
    if _OWN in _origins(state, [name]):
        return _Sureness.POSSIBLE
    if _ANY not in state or ((name, True) in read and (name, False) not in read):
        return _Sureness.CERTAIN
    return _Sureness.LIKELY if (name, False) in read else _Sureness.POSSIBLE


def _inside(node: Node) -> set[Node]:
    return reachable([node.start], Node.successors) if node.start else set()
