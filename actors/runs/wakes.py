"""Wakes runs when their time comes. Only the next minute is kept in memory; the rest waits in the database."""

import asyncio
import itertools
from collections.abc import Callable

from batonflow.actors.partitions.service import PartitionContext
from batonflow.actors.timers import TimerQueue
from batonflow.schemas.messages.base import partition_of_run
from batonflow.storage.tables.runs import waking_by

_HORIZON_MS = 60_000
_WAKES_AT_A_TIME = 500


class Wakes:
    """Calls `wake` for each run that is due, pausing while `is_busy`."""

    def __init__(self, context: PartitionContext, wake: Callable[[str], None], is_busy: Callable[[], bool]) -> None:
        self._context = context
        self._wake = wake
        self._is_busy = is_busy
        self._timers: TimerQueue[str] = TimerQueue()
        self._horizon = 0
        self._changed = asyncio.Event()

    def add(self, due: int, run_id: str) -> None:
        if due <= self._horizon and self._timers.bring_forward(run_id, due):
            self._changed.set()

    def look_again(self) -> None:
        self._horizon = 0
        self._changed.set()

    async def run(self) -> None:
        app = self._context.app
        while True:
            if app.clock.now() > self._horizon - _HORIZON_MS // 2:
                horizon = self._horizon = app.clock.now() + _HORIZON_MS
                rows = await waking_by(app.database, sorted(self._context.owned), horizon)
                for due, run_id in sorted(map(tuple, rows)):
                    self.add(due, run_id)
            most = 0 if self._is_busy() else _WAKES_AT_A_TIME
            for run_id in itertools.islice(self._timers.pop_due(app.clock.now()), most):
                if partition_of_run(run_id) in self._context.owned:
                    self._wake(run_id)
            if self._is_busy():
                await asyncio.sleep(0.005)
            else:
                next_look = self._horizon - _HORIZON_MS // 2 + 1
                await app.clock.sleep_until(self._timers.next_due(next_look), self._changed)
