"""The engine role: one tenure after another, for as long as the server runs."""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import Sequence

from actors.executor.executor import Executor
from actors.partitions.committer import LeaseLost
from actors.partitions.resident import Resident
from actors.partitions.tally import Tally
from actors.partitions.tenure import Tenure
from transport.services import Services
from transport.store import leases
from transport.store.database import StoreDown

log = logging.getLogger(__name__)


class Engine:
    def __init__(self, services: Services, executor: Executor | None, residents: Sequence[type[Resident]]) -> None:
        self._services = services
        self._executor = executor
        self._residents = residents
        self._holder = ""
        self._leaving = False
        self.tally = Tally()
        self.tenure: Tenure | None = None
        self.trouble: Exception | None = None  # what ended the last tenure

    @property
    def ready(self) -> bool:
        return self.tenure is not None and self.tenure.settled.is_set()

    async def run(self) -> None:
        for epoch in itertools.count(1):
            self._holder = f"{self._services.router.me.server}.{epoch}"
            self.tenure = Tenure(self._services, self._executor, self._residents, self._holder, self.tally)
            try:
                if self._services.settings.embedded:  # the folder's lock shows that no other server is alive
                    await leases.end_all(self._services.database)
                await self.tenure.run()
            except (StoreDown, LeaseLost) as error:
                self.trouble = error
                if not self._leaving:
                    log.warning("dropping the state in memory, to load it again: %s", error)
            self.tenure = None
            await self._end_lease()
            await self._stand_by_while_cut_off()
            if self._leaving:
                return

    async def _stand_by_while_cut_off(self) -> None:
        """Off the bus, it takes partitions only if no other server does."""
        while not self._services.router.bus.connected and not self._leaving:
            with contextlib.suppress(StoreDown):
                live, _ = await leases.survey(self._services.database.reserved)
                if all(left < 0 for left in live.values()):
                    return
            await asyncio.sleep(0.5)

    async def _end_lease(self) -> None:
        """This settles the fate of any commit in flight: it has happened, or it never will."""
        while True:
            await asyncio.sleep(0.2)
            with contextlib.suppress(StoreDown):
                return await leases.end(self._services.database.reserved, self._holder)

    async def leave(self) -> None:
        """Hand every partition over at once. If the database is away, the lease just runs out."""
        self._leaving = True
        with contextlib.suppress(StoreDown, TimeoutError):
            async with asyncio.timeout(5):
                if self.tenure:
                    await self.tenure.leave()
                else:
                    await leases.end(self._services.database.reserved, self._holder)
