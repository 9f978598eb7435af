"""The time of day, in epoch milliseconds, on a clock that tests can move."""

import asyncio
import contextlib
import time

_LONGEST_NAP_MS = 5000  # the wall clock may jump while we sleep


class Clock:
    def __init__(self) -> None:
        self._offset = 0
        self._sleepers: set[asyncio.Event] = set()

    def now(self) -> int:
        return time.time_ns() // 1_000_000 + self._offset

    def move_to(self, ms: int) -> None:
        self._offset += ms - self.now()
        for wake in self._sleepers:
            wake.set()

    async def reach(self, ms: int) -> None:
        """Return at `ms`, and no sooner."""
        while self.now() < ms:
            await self.sleep_until(ms, asyncio.Event())

    async def sleep_until(self, ms: int, wake: asyncio.Event) -> None:
        """Return at `ms` or when `wake` is set, and possibly sooner. `wake` is left clear."""
        self._sleepers.add(wake)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(ms - self.now(), _LONGEST_NAP_MS) / 1000):
                    await wake.wait()
        finally:
            self._sleepers.discard(wake)
            wake.clear()
