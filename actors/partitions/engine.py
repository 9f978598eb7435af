"""The engine role: one lease session after another, for as long as the server runs."""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import Sequence

from batonflow.actors.executor.executor import Executor
from batonflow.actors.partitions.committer import LeaseLost
from batonflow.actors.partitions.lease_session import LeaseSession
from batonflow.actors.partitions.refusals import Refusals
from batonflow.actors.partitions.service import RunCounters, ServiceFactory
from batonflow.services.app import App
from batonflow.storage.databases.database import StoreDown
from batonflow.storage.tables import leases

log = logging.getLogger(__name__)


class Engine:
    """Holds a lease, and starts afresh with a new one whenever it is lost."""

    def __init__(self, app: App, executor: Executor | None, services: Sequence[ServiceFactory]) -> None:
        self._app = app
        self._executor = executor
        self._services = services
        self._holder = ""
        self._leaving = False
        self._refusals = Refusals(app)
        self.counters = RunCounters()
        self.lease_session: LeaseSession | None = None
        self.last_error: Exception | None = None  # what ended the last session

    @property
    def ready(self) -> bool:
        return self.lease_session is not None and self.lease_session.ready

    async def run(self) -> None:
        for epoch in itertools.count(1):
            self._holder = f"{self._app.router.me.server}.{epoch}"
            self.lease_session = LeaseSession(
                self._app, self._executor, self._services, self._holder, self.counters, self._refusals
            )
            try:
                await self.lease_session.run()
            except (StoreDown, LeaseLost) as error:
                self.last_error = error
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
        """Once the lease has ended, any commit that was in flight has either happened or never will."""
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
