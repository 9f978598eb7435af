"""The catalog of a cluster, where a change must hold on every server from the moment that it is acknowledged.

A server trusts its copy for a few seconds after each reading, and says so in the database before it reads. Whoever
makes a change waits for every such server to confirm it over the bus, or else for that time to run out.
"""

import asyncio
import contextlib

from batonflow.schemas.messages.servers import RefreshCatalog
from batonflow.services.messaging.router import Router
from batonflow.storage.catalog.catalog import Catalog
from batonflow.storage.databases.database import Database, StoreDown
from batonflow.storage.tables import definitions

TRUST_MS = 3000
RENEW_SECONDS = 1.0
_RETRY_SECONDS = 0.25


class SharedCatalog(Catalog):
    """A catalog that other servers change too."""

    def __init__(self, database: Database, router: Router) -> None:
        super().__init__(database, self._tell_other_servers)
        self._router = router
        self._now_s = asyncio.get_running_loop().time
        self._trusted_until_s = 0.0
        self._renewing = asyncio.Lock()
        self._failure = (0.0, "")  # when the last renewal failed, and why

    async def run(self) -> None:
        while True:
            with contextlib.suppress(StoreDown):
                async with self._renewing:
                    await self._renew()
            await asyncio.sleep(RENEW_SECONDS)

    async def ensure_current(self, patience_seconds: float = 0) -> None:
        asked_at_s = self._now_s()
        while asked_at_s > self._trusted_until_s:
            try:
                await self._renew_for(asked_at_s)
            except StoreDown:
                if self._now_s() - asked_at_s >= patience_seconds:
                    raise
                await asyncio.sleep(_RETRY_SECONDS)

    async def _renew_for(self, asked_at_s: float) -> None:
        """Those who wait together share one attempt, and its failure."""
        waiting_since_s = self._now_s()
        async with self._renewing:
            if asked_at_s <= self._trusted_until_s:
                return
            if self._failure[0] > waiting_since_s:
                raise StoreDown(self._failure[1])
            await self._renew()

    async def _renew(self) -> None:
        began_s = self._now_s()
        try:
            await definitions.add_reader(self._database.reserved, self._router.me.server, TRUST_MS)
            await self.refresh()
        except StoreDown as error:
            self._failure = self._now_s(), str(error)
            raise
        self._trusted_until_s = began_s + TRUST_MS / 1000

    async def _tell_other_servers(self, message: RefreshCatalog) -> None:
        readers = await definitions.readers(self._database)
        read_at_s = self._now_s()
        informed = {self._router.me.server, *await self._router.ask_everyone(message)}
        if left_ms := [left for server, left in readers.items() if server not in informed]:
            await asyncio.sleep(read_at_s + min(max(left_ms), TRUST_MS) / 1000 - self._now_s())

    async def close(self) -> None:
        """So that no change waits for this server."""
        self._trusted_until_s = 0.0
        with contextlib.suppress(StoreDown, TimeoutError):
            async with asyncio.timeout(1):
                await definitions.remove_reader(self._database.reserved, self._router.me.server)
