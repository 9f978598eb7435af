"""An event loop that skips its waits, and a time of day that moves only when it is told to.

They are separate so that a day can pass without a server's housekeeping, which ticks every second of the loop's time.
"""

import asyncio
import contextlib
import selectors
import time
from collections.abc import Iterator
from typing import Any

from batonflow.services.clock import Clock
from batonflow.services.steady_time import SteadyTime


class _SkippingSelector(selectors.DefaultSelector):
    now_s = 0.0
    real_work = 0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if not self.real_work and timeout is not None:
            self.now_s += timeout + 1e-6  # code takes time, so a loop that polls the clock ends
            return []
        began_s = time.monotonic()
        try:
            return super().select(timeout)
        finally:
            self.now_s += time.monotonic() - began_s


class VirtualLoop(asyncio.SelectorEventLoop):
    """Its time passes at the real pace only while a thread or other real work is under way."""

    def __init__(self) -> None:
        self._pace = _SkippingSelector()
        super().__init__(self._pace)

    def time(self) -> float:
        return self._pace.now_s

    @contextlib.contextmanager
    def real_work(self) -> Iterator[None]:
        self._pace.real_work += 1
        try:
            yield
        finally:
            self._pace.real_work -= 1

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        future, working = super().run_in_executor(executor, func, *args), contextlib.ExitStack()
        working.enter_context(self.real_work())
        future.add_done_callback(lambda _: working.close())
        return future

    async def settle(self, seconds: float) -> None:
        """Return once all real work is done, and all else has had this long to follow from it."""
        while True:
            was_working = self._pace.real_work
            await asyncio.sleep(0.005 if was_working else seconds)
            if not (was_working or self._pace.real_work):
                return


class VirtualClock(Clock):
    """It stands still between calls of `move_to`, which wake all who sleep on it."""

    def __init__(self, now_ms: int) -> None:
        super().__init__()
        self.steady = SteadyTime(lambda: 0, lambda: 0)
        self.stopwatch = asyncio.get_running_loop().time
        self.appointments: set[int] = set()  # times that must not be jumped over
        self.move_to(now_ms)

    async def sleep_until(self, ms: int, wake: asyncio.Event) -> None:
        self._sleepers[wake] = None
        try:
            await (wake.wait() if ms > self.now() else asyncio.sleep(0))
        finally:
            self._sleepers.pop(wake, None)
            wake.clear()

    async def let_pass(self, ms: int) -> None:
        due = self.now() + ms
        self.appointments.add(due)
        await self.reach(due)
