from collections.abc import Callable, Iterable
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
