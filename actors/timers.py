"""The queue in which an actor keeps what it must do later."""

import heapq
from collections.abc import Hashable, Iterable, Iterator
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)


class TimerQueue(Generic[Key]):
    """Keys in order of when they are due, and then of when they were set. A key has at most one timer."""

    def __init__(self) -> None:
        self._due: dict[Key, int] = {}
        self._keys_at: dict[int, dict[Key, None]] = {}
        self._heap: list[int] = []  # of the times in _keys_at, as thousands of timers may share one

    def set(self, key: Key, due: int | None) -> None:
        """Replace the key's timer. None cancels it."""
        if key in self._due:
            del self._keys_at[self._due.pop(key)][key]
        if due is not None:
            if due not in self._keys_at:
                self._keys_at[due] = {}
                heapq.heappush(self._heap, due)
            self._due[key], self._keys_at[due][key] = due, None

    def bring_forward(self, key: Key, due: int) -> bool:
        """Set the timer, unless it is already due by then. Return whether it is now the first."""
        if key in self._due and self._due[key] <= due:
            return False
        self.set(key, due)
        return self.next_due(due) == due

    def due_at(self, due: int) -> Iterable[Key]:
        return self._keys_at.get(due, ())

    def next_due(self, latest: int) -> int:
        """When the first timer is due, or `latest` if none is due before that."""
        while self._heap and not self._keys_at[self._heap[0]]:
            del self._keys_at[heapq.heappop(self._heap)]
        return min(self._heap[0], latest) if self._heap else latest

    def pop_due(self, now: int) -> Iterator[Key]:
        """Remove each due key as it is yielded. The caller may set timers meanwhile, or stop early."""
        while (due := self.next_due(now + 1)) <= now:
            for key in list(self._keys_at[due]):
                if self._due.get(key) == due:
                    self.set(key, None)
                    yield key
