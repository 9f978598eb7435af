from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def reachable(starts: Iterable[T], successors: Callable[[T], Iterable[T]]) -> set[T]:
    """The starts, and all that can be reached from them."""
    pending = list(starts)
    found = set(pending)
    while pending:
        new = set(successors(pending.pop())) - found
        found |= new
        pending += new
    return found


def in_order(starts: Iterable[T], needs: Callable[[T], Iterable[T]], done: Container[T] = ()) -> Iterator[T]:
    """The starts and all that they need, each after what it needs. It stops at `done`, and goes round no cycle."""
    seen: set[T] = set()
    path: list[T] = []
    untried = [iter(starts)]
    while untried:
        for each in untried[-1]:
            if each not in seen and each not in done:
                seen.add(each)
                path.append(each)
                untried.append(iter(needs(each)))
                break
        else:
            untried.pop()
            if path:
                yield path.pop()


def add_components(start: T, successors: Callable[[T], Iterable[T]], components: dict[T, T]) -> None:
    """Give each new node that `start` reaches a label, which it shares with those that lie on a cycle with it."""
    new = list(in_order([start], successors, components))
    predecessors = defaultdict(list)
    for node in new:
        for each in successors(node):
            predecessors[each].append(node)
    for label in reversed(new):
        components.update(dict.fromkeys(list(in_order([label], predecessors.__getitem__, components)), label))


def way_between(start: T, end: T, successors: Callable[[T], Iterable[T]]) -> list[T]:
    """A shortest path with both its ends, or nothing if there is none."""
    came_from, frontier = {start: start}, deque([start])
    while frontier and end not in came_from:
        here = frontier.popleft()
        for each in successors(here):
            if each not in came_from:
                came_from[each] = here
                frontier.append(each)
    way = [end] if end in came_from else []
    while way and way[-1] != start:
        way.append(came_from[way[-1]])
    return way[::-1]
