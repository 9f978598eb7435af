"""The engine role: one tenure after another, for as long as the server runs."""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import Sequence

from batonflow.actors.executor.executor import Executor
from batonflow.actors.partitions.committer import LeaseLost
from batonflow.actors.partitions.lease_session import LeaseSession
from batonflow.actors.partitions.service import PartitionService
from batonflow.actors.partitions.tally import RunCounters
from batonflow.services.app import App
from batonflow.storage.databases.database import StoreDown
from batonflow.storage.tables import leases

log = logging.getLogger(__name__)


class Engine:
    def __init__(self, app: App, executor: Executor | None, services: Sequence[type[PartitionService]]) -> None:
        self._app = app
        self._executor = executor
        self._kinds = services
        self._holder = ""
        self._leaving = False
        self.counters = RunCounters()
        self.lease_session: LeaseSession | None = None
        self.trouble: Exception | None = None  # what ended the last tenure

    @property
    def ready(self) -> bool:
        return self.lease_session is not None and self.lease_session.settled.is_set()

    async def run(self) -> None:
        for epoch in itertools.count(1):
            self._holder = f"{self._app.router.me.server}.{epoch}"
            self.lease_session = LeaseSession(self._app, self._executor, self._kinds, self._holder, self.counters)
            try:
                if self._app.settings.embedded:  # the folder's lock shows that no other server is alive
                    await leases.end_all(self._app.database)
                await self.lease_session.run()
            except (StoreDown, LeaseLost) as error:
                self.trouble = error
                if not self._leaving:
                    log.warning("dropping the state in memory, to load it again: %s", error)
            self.lease_session = None
            await self._end_lease()
            await self._stand_by_while_cut_off()
            if self._leaving:
                return

    async def _stand_by_while_cut_off(self) -> None:
        """Off the bus, it takes partitions only if no other server does."""
        while not self._app.router.bus.connected and not self._leaving:
            with contextlib.suppress(StoreDown):
                live, _ = await leases.survey(self._app.database.reserved)
                if all(left < 0 for left in live.values()):
                    return
            await asyncio.sleep(0.5)

    async def _end_lease(self) -> None:
        """This settles the fate of any commit in flight: it has happened, or it never will."""
        while True:
            await asyncio.sleep(0.2)
            with contextlib.suppress(StoreDown):
                return await leases.end(self._app.database.reserved, self._holder)

    async def leave(self) -> None:
        """Hand every partition over at once. If the database is away, the lease just runs out."""
        self._leaving = True
        with contextlib.suppress(StoreDown, TimeoutError):
            async with asyncio.timeout(5):
                if self.lease_session:
                    await self.lease_session.leave()
                else:
                    await leases.end(self._app.database.reserved, self._holder)
