"""A movable clock that can tell when the actors have caught up with it."""

import asyncio

from batonflow.services.clock import Clock


class WatchedClock(Clock):
    def __init__(self):
        super().__init__()
        self._loops = {}  # each actor's timer loop, with the time and the event that it sleeps until, or None

    async def sleep_until(self, ms, wake):
        task = asyncio.current_task()
        self._loops[task] = ms, wake
        try:
            await super().sleep_until(ms, wake)
        finally:
            self._loops[task] = None

    async def reach(self, ms):
        """A plain pause, after which its task need not come back, so it is not watched."""
        try:
            await super().reach(ms)
        finally:
            self._loops.pop(asyncio.current_task(), None)

    def has_nothing_due(self):
        sleeps = [sleep for task, sleep in self._loops.items() if not task.done()]
        return all(sleep and sleep[0] > self.now() and not sleep[1].is_set() for sleep in sleeps)
