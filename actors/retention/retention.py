"""The owner of one partition deletes what is old, for the whole database. Executors then remove the runs' folders."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from batonflow.actors.partitions.service import PartitionService
from batonflow.connectors.protection import every_runs_folder
from batonflow.engine.names import is_run_id
from batonflow.engine.timestamps import DAY_MS
from batonflow.schemas.errors import Refusal, Unavailable
from batonflow.schemas.files import COPY_SUFFIX, HISTORY_SUFFIX
from batonflow.schemas.messages.files import RETENTION_PARTITION, FindDeleted
from batonflow.schemas.sentences import say
from batonflow.services.clock import Clock
from batonflow.services.messaging.router import ReplyTo, Router
from batonflow.storage.databases.database import Database, StoreDown
from batonflow.storage.tables import retention

CAUSE_DAYS = 400
FIRST_SWEEP_MS = 60_000
_SWEEP_EVERY_MS = 3_600_000
_REST_PER_WORK = 20  # it keeps the database busy for a twentieth of the time at most
_FIRST_FOLDER_SWEEP_MS = 600_000
_FOLDERS_AT_A_TIME = 500


class Retention(PartitionService):
    handles = (FindDeleted,)

    def receive(self, message: Any, reply: ReplyTo) -> None:
        self.context.background.spawn(self._find_deleted(message, reply))

    def _days_ago(self, days: int) -> int:
        return self.context.app.clock.now() - days * DAY_MS

    async def _find_deleted(self, message: FindDeleted, reply: ReplyTo) -> None:
        app = self.context.app
        answer: list[str] | Unavailable = Unavailable(say("the database is not answering"))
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
                    await self._sweep(retention.delete_old_messages, days, "")
                    if clock.now() >= causes_at:  # this reads every cause, so it is done only daily
                        causes_at = clock.now() + DAY_MS
                        await self._sweep(retention.delete_old_causes, max(CAUSE_DAYS, days), b"")
                        await self._sweep(retention.delete_old_records, max(CAUSE_DAYS, days), 0)
                        await self._sweep(retention.delete_stale_subscriptions, 1, b"")

    async def _sweep(self, delete: Callable[[Database, int, Any], Awaitable[Any]], days: int, position: Any) -> None:
        """`delete` takes one batch from a position, and returns the next position, or None at the end."""
        loop, cutoff = asyncio.get_running_loop(), self._days_ago(days)
        while position is not None and RETENTION_PARTITION in self.context.owned:
            began_s = loop.time()
            position = await delete(self.context.app.database, cutoff, position)
            await asyncio.sleep(min((loop.time() - began_s) * _REST_PER_WORK, 5))


async def sweep_folders(work_folder: Path, router: Router, clock: Clock) -> None:
    sweep_at = clock.now() + _FIRST_FOLDER_SWEEP_MS
    while True:
        await clock.reach(sweep_at)
        sweep_at = clock.now() + _SWEEP_EVERY_MS
        with contextlib.suppress(Refusal, OSError):
            for runs in every_runs_folder(work_folder):
                await _remove_deleted_folders(runs, router)


async def _remove_deleted_folders(work_folder: Path, router: Router) -> None:
    listed = await asyncio.to_thread(os.listdir, work_folder)
    names = sorted(filter(is_run_id, {name.removesuffix(HISTORY_SUFFIX).removesuffix(COPY_SUFFIX) for name in listed}))
    for start in range(0, len(names), _FOLDERS_AT_A_TIME):
        asked = names[start : start + _FOLDERS_AT_A_TIME]
        for name in set(asked).intersection(await router.ask(FindDeleted(asked))):
            for folder in (name, name + HISTORY_SUFFIX, name + COPY_SUFFIX, name + COPY_SUFFIX + HISTORY_SUFFIX):
                await asyncio.to_thread(shutil.rmtree, work_folder / folder, ignore_errors=True)
