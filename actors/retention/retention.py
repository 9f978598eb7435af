"""The owner of one partition deletes what is old, for the whole database."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from batonflow.actors.partitions.service import PartitionService
from batonflow.engine.timestamps import DAY_MS
from batonflow.schemas.errors import Unavailable
from batonflow.schemas.messages.files import RETENTION_PARTITION, FindDeleted
from batonflow.services.messaging.router import ReplyTo
from batonflow.storage.databases.database import Database, StoreDown
from batonflow.storage.tables import retention

CAUSE_DAYS = 400
FIRST_SWEEP_MS = 60_000
_SWEEP_EVERY_MS = 3_600_000
_REST_PER_WORK = 20  # it keeps the database busy for a twentieth of the time at most


class Retention(PartitionService):
    handles = (FindDeleted,)

    def receive(self, message: Any, reply: ReplyTo) -> None:
        self.context.background.spawn(self._find_deleted(message, reply))

    def _days_ago(self, days: int) -> int:
        return self.context.app.clock.now() - days * DAY_MS

    async def _find_deleted(self, message: FindDeleted, reply: ReplyTo) -> None:
        app = self.context.app
        answer: list[str] | Unavailable = Unavailable("the database is not answering")
        try:
            cutoff = self._days_ago(app.settings.retention_days)
            answer = await retention.deleted_among(app.database, message.run_ids, cutoff)
        finally:
            reply(answer)

    async def run(self) -> None:
        clock, days = self.context.app.clock, self.context.app.settings.retention_days
        sweep_at, causes_at = clock.now() + FIRST_SWEEP_MS, 0
        while True:
            await clock.reach(sweep_at)
            sweep_at = clock.now() + _SWEEP_EVERY_MS
            if RETENTION_PARTITION in self.context.owned:
                with contextlib.suppress(StoreDown):  # the next sweep takes it up
                    await self._sweep(retention.delete_old_runs, days, "")
                    if clock.now() >= causes_at:  # this reads every cause, so it is done only daily
                        causes_at = clock.now() + DAY_MS
                        await self._sweep(retention.delete_old_causes, max(CAUSE_DAYS, days), b"")
                        await self._sweep(retention.delete_old_records, max(CAUSE_DAYS, days), 0)

    async def _sweep(self, delete: Callable[[Database, int, Any], Awaitable[Any]], days: int, position: Any) -> None:
        """`delete` takes one batch from a position, and returns the next position, or None at the end."""
        loop, cutoff = asyncio.get_running_loop(), self._days_ago(days)
        while position is not None and RETENTION_PARTITION in self.context.owned:
            began_s = loop.time()
            position = await delete(self.context.app.database, cutoff, position)
            await asyncio.sleep(min((loop.time() - began_s) * _REST_PER_WORK, 5))
