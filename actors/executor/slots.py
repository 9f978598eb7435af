"""An executor's capacity."""

import asyncio
from collections import deque
from collections.abc import Callable

from batonflow.schemas.messages.servers import Presence


class Slots:
    """Tasks from the queue get a freed slot first, as they have waited longest."""

    def __init__(self, me: Presence) -> None:
        self._me = me
        self._waiters: deque[asyncio.Future[None]] = deque()
        self._freed = asyncio.Event()
        self.on_free: Callable[[], None] | None = None

    def take(self) -> bool:
        me = self._me
        if me.busy >= me.slots:
            return False
        me.busy += 1
        return True

    def give_back(self) -> None:
        while self._waiters:
            waiter = self._waiters.popleft()
            if not waiter.done():
                waiter.set_result(None)
                return
        me = self._me
        me.busy -= 1
        if me.busy >= me.slots - 1:  # else no one is waiting for a slot
            self._freed.set()
            if self.on_free:
                self.on_free()

    async def one_has_been_free(self) -> None:
        if self._me.busy >= self._me.slots:
            self._freed.clear()
            await self._freed.wait()

    async def take_within(self, seconds: float) -> bool:
        if self.take():
            return True
        waiter = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        try:
            await asyncio.wait([waiter], timeout=seconds)
        except asyncio.CancelledError:
            if not waiter.cancel():
                self.give_back()
            raise
        if waiter.cancel():
            self._waiters.remove(waiter)
        return not waiter.cancelled()
