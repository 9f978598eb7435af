"""The time of day, in epoch milliseconds, on a clock that tests can move."""

import asyncio
import contextlib
import time

from batonflow.services.steady_time import SteadyTime

_LONGEST_NAP_MS = 5000  # the wall clock may jump while we sleep


class Clock:
    stopwatch = staticmethod(time.perf_counter)  # for how long work takes. The event loop's own stands still meanwhile

    def __init__(self) -> None:
        self._offset_ms = 0
        self.steady = SteadyTime()
        self._sleepers: dict[asyncio.Event, None] = {}

    def now(self) -> int:
        return self.steady.now_ms() + self._offset_ms

    def move_to(self, ms: int) -> None:
        self._offset_ms += ms - self.now()
        for wake in self._sleepers:
            wake.set()

    async def reach(self, ms: int) -> None:
        """Return at `ms`, and no sooner."""
        while self.now() < ms:
            await self.sleep_until(ms, asyncio.Event())

    async def sleep_until(self, ms: int, wake: asyncio.Event) -> None:
        """Return at `ms` or when `wake` is set, and possibly sooner. `wake` is left clear."""
        self._sleepers[wake] = None
        try:
            await wait_at_most(wake, min(ms - self.now(), _LONGEST_NAP_MS) / 1000)
        finally:
            self._sleepers.pop(wake, None)
            wake.clear()


async def wait_at_most(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
