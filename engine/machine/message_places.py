"""Names the place where a message is received, so that a rerun can tell whose each old message is.

A place has a part for the waiting run and one for each run above it, joined by `<`. A part is a node's id and the
name of each pass around it. Both go from the inside outwards.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from batonflow.engine.graphs import reachable
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.plan import Node
from batonflow.schemas.pausing import pausing
from batonflow.schemas.values import encode_json


class Part(NamedTuple):
    node: str
    passes: tuple[str, ...]  # outermost first


def parts_of(place: str) -> list[Part]:
    """The root's comes first."""
    return [Part(words[0], tuple(words[:0:-1])) for words in map(str.split, reversed(place.split("<"))) if words]


def passes_of(place: str) -> tuple[str, ...]:
    return tuple(name for part in parts_of(place) for name in part.passes)


def place_of(run: Run, visit: Visit, node: Node) -> str:
    names = (_pass_names(run, at.scope)[at.index] for at in _passes(visit) if at.scope and at.index is not None)
    return " ".join([node.id, *map(str, names)]) + run.spec.call_path


def _passes(visit: Visit) -> list[Visit]:
    """Those of a standard loop are tries at one thing, as the rounds of a cycle are, so they share a place."""
    return [at for at in visit.outwards() if at.index is not None and at.node.loop and not at.node.loop.is_standard]


def _pass_names(run: Run, loop: Visit) -> Sequence[str | int]:
    """A pass goes by its item, since a rerun may have another list. Equal items are numbered."""
    assert loop.loop
    if not (items := loop.loop.items):
        return range(loop.loop.total)
    known = run.pass_names.get(loop.id)
    if known is None or known[0] is not items:
        known, seen = (items, []), Counter[str]()
        for item in pausing(items):
            digest = hashlib.blake2b(encode_json(item), digest_size=8).hexdigest()
            known[1].append(f"{digest}.{seen[digest]}" if seen[digest] else digest)
            seen[digest] += 1
        run.pass_names = {id: each for id, each in run.pass_names.items() if id in run.open} | {loop.id: known}
    return known[1]


class Outlook:
    """Where a run may still come to wait, seen from one visit that waits or calls."""

    def __init__(self, run: Run, visit: Visit, unended: dict[Visit, set[str]]) -> None:
        """`unended` is filled with the names of each loop's passes, and may be shared between visits."""
        self._run = run
        self._visit = visit
        self._unended = unended
        self._nodes: set[Node] | None = None

    def has_pass(self, own: Part, other: Part) -> bool:
        """Whether the other place is in another pass of a loop around the visit, which has yet to end."""
        loops = [at.scope for at in reversed(_passes(self._visit)) if at.scope]
        trios = zip(loops, own.passes, other.passes, strict=False)
        return any(mine != theirs and theirs in self._unended_passes(loop) for loop, mine, theirs in trios)

    def _unended_passes(self, loop: Visit) -> set[str]:
        """A pass with no item has only its number, which says nothing of what it works on."""
        if loop not in self._unended:
            assert loop.loop
            names = _pass_names(self._run, loop) if loop.loop.items else ()
            going_on = (names[at.index] for at in loop.inside.values() if names and at.index is not None)
            self._unended[loop] = set(map(str, (*going_on, *names[loop.loop.started :])))
        return self._unended[loop]

    def has_node(self, id: str, message: str | None) -> bool:
        """Whether the node is still ahead, and waits for a message of this name. With none, it must be a call."""
        node = self._run.plan.nodes.get(id)
        if node is None or not (node.message and node.message.name == message if message else node.call):
            return False
        if self._nodes is None:
            self._nodes = self._nodes_ahead()
        return node in self._nodes

    def _nodes_ahead(self) -> set[Node]:
        """In the visit's own pass, and without going round a cycle again."""
        run, around = self._run, set(self._visit.outwards())

        def in_same_pass(visits: list[Visit]) -> list[Visit]:
            return [it for it in pausing(visits) if all(at.index is None or at in around for at in it.outwards())]

        tokens = in_same_pass(list(run.open.values()))
        passed = {each.node for each in in_same_pass(list(run.visits))}
        starts = [node for each in tokens for node in (each.node, *each.node.listeners)]
        starts += (handler.start for each in (run.root, *tokens) for handler in each.handlers if handler.start)
        starts += (each.node.start for each in tokens if each.is_loop and each not in around and each.node.start)
        return reachable(
            starts, lambda node: [it for it in (*node.successors(), node.start) if it and it not in passed]
        )
