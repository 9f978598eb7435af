"""The owner of one partition deletes what is old, for the whole database."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

from batonflow.actors.partitions.service import PartitionService
from batonflow.schemas.errors import Unavailable
from batonflow.schemas.messages.retention import RETENTION_PARTITION, FindDeleted
from batonflow.services.messaging.router import ReplyTo
from batonflow.storage.databases.database import StoreDown
from batonflow.storage.tables import retention

CAUSE_DAYS = 400
_DAY_MS = 86_400_000
FIRST_SWEEP_MS = 60_000
_SWEEP_EVERY_MS = 3_600_000
_REST_PER_WORK = 20  # it keeps the database busy for a twentieth of the time at most


class Retention(PartitionService):
    handles = (FindDeleted,)

    def receive(self, message: Any, reply: ReplyTo) -> None:
        self.context.background.spawn(self._find_deleted(message, reply))

    def _days_ago(self, days: int) -> int:
        return self.context.app.clock.now() - days * _DAY_MS

    async def _find_deleted(self, message: FindDeleted, reply: ReplyTo) -> None:
        app = self.context.app
        answer: list[str] | Unavailable = Unavailable("the database is not answering")
        try:
            cutoff = self._days_ago(app.settings.retention_days)
            answer = await retention.deleted_among(app.database, message.run_ids, cutoff)
        finally:
            reply(answer)

    async def run(self) -> None:
        clock = self.context.app.clock
        sweep_at, causes_at = clock.now() + FIRST_SWEEP_MS, 0
        while True:
            await clock.reach(sweep_at)
            sweep_at = clock.now() + _SWEEP_EVERY_MS
            if RETENTION_PARTITION in self.context.owned:
                with contextlib.suppress(StoreDown):  # the next sweep takes it up
                    await self._sweep_runs()
                    if clock.now() >= causes_at:  # this reads every cause, so it is done only daily
                        causes_at = clock.now() + _DAY_MS
                        await self._sweep_records()

    @contextlib.asynccontextmanager
    async def _gently(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        began = loop.time()
        yield
        await asyncio.sleep(min((loop.time() - began) * _REST_PER_WORK, 5))

    async def _sweep_runs(self) -> None:
        app = self.context.app
        cutoff = self._days_ago(app.settings.retention_days)
        position: str | None = ""
        while position is not None and RETENTION_PARTITION in self.context.owned:
            async with self._gently():
                position = await retention.delete_old_runs(app.database, cutoff, position)

    async def _sweep_records(self) -> None:
        database = self.context.app.database
        cutoff = self._days_ago(max(CAUSE_DAYS, self.context.app.settings.retention_days))
        position: bytes | None = b""
        while position is not None:
            async with self._gently():
                position = await retention.delete_old_causes(database, cutoff, position)
        more = True
        while more:
            async with self._gently():
                more = await retention.delete_old_records(database, cutoff)
