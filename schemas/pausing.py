"""Lets long work that never awaits stop in the middle, so that its server can do something else meanwhile.

The work runs in a greenlet, and calls `may_pause` wherever it can go on for long. Elsewhere that call does nothing.
"""

import itertools
import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TypeVar

from greenlet import GreenletExit, getcurrent, greenlet

Item = TypeVar("Item")
Result = TypeVar("Result")
ITEMS_BETWEEN_PAUSES = 256
SLICE_SECONDS = 0.005
REST_SECONDS = 0.001  # after a slice. Short work gets several rounds of the event loop in it, and threads get to run


class Worker(greenlet):
    """Does one piece of work after another. `switch(work, *arguments)` begins one, and `switch()` resumes it."""

    def __init__(self, stopwatch: Callable[[], float]) -> None:
        super().__init__(_serve)
        self.stopwatch = stopwatch
        self.pause_at_s = 0.0
        self.paused = False
        self.switch()

    def interrupt(self, error: BaseException) -> None:
        """Raise the error in the paused work, and let that run to its end."""
        self.pause_at_s, self.parent = math.inf, getcurrent()
        self.throw(error)


def _serve() -> None:
    # The greenlet must not refer to itself while it is idle, or it would never be freed.
    while True:
        piece = getcurrent().parent.switch()  # type: ignore[union-attr]
        piece[0](*piece[1:])
        del piece


def may_pause() -> None:
    """Stand aside if the work has had its time. Whoever cancels it meanwhile has an exception raised from here."""
    worker = getcurrent()
    if type(worker) is Worker and worker.stopwatch() > worker.pause_at_s:
        assert worker.parent is not None
        worker.paused = True
        try:
            worker.parent.switch()
        finally:
            worker.paused = False


def pausing(items: Sequence[Item]) -> Sequence[Item] | Iterator[Item]:
    """The items, with a chance to pause now and then."""
    return items if len(items) <= ITEMS_BETWEEN_PAUSES else itertools.chain.from_iterable(_stretches(items))


def _stretches(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    for start in range(0, len(items), ITEMS_BETWEEN_PAUSES):
        may_pause()
        yield items[start : start + ITEMS_BETWEEN_PAUSES]


async def in_slices(
    stopwatch: Callable[[], float], rest: Callable[[float], Awaitable[None]], work: Callable[[], Result]
) -> Result:
    """Do the work, and `rest` whenever it pauses."""
    results: list[Result] = []
    worker = Worker(stopwatch)
    worker.pause_at_s = stopwatch() + SLICE_SECONDS
    worker.switch(lambda keep: keep(work()), results.append)
    try:
        while worker.paused:
            await rest(REST_SECONDS)
            worker.pause_at_s = stopwatch() + SLICE_SECONDS
            worker.switch()
    finally:
        worker.interrupt(GreenletExit())
    return results[0]
