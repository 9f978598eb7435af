"""Wires a server together from its settings, runs it, and stops it cleanly."""

import asyncio
import contextlib
import hashlib
import logging
import secrets
import socket
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

import anyio
from aiohttp import web
from anyio.abc import TaskStatus

from actors.executor.executor import Executor
from actors.executor.probes import serve_probes
from actors.executor.pulling import start_pulling
from actors.partitions.engine import Engine
from actors.residents import all_residents
from batonflow import data_folder
from schemas.errors import BadInput
from schemas.messages.servers import Presence
from schemas.settings import Settings
from transport.api.app import create_app
from transport.bus.bus import Bus
from transport.bus.memory import MemoryBus
from transport.bus.router import Router
from transport.catalog.catalog import Catalog
from transport.catalog.flows import Plans
from transport.clock import Clock
from transport.connectors import interpreters
from transport.connectors.base import ConnectorSettings
from transport.services import Services
from transport.store.database import Database, StoreDown
from transport.store.leases import create_partitions
from transport.store.schema import migrate
from transport.vault import Vault

log = logging.getLogger(__name__)

Loop = Callable[[], Coroutine[Any, Any, None]]


class Server:
    router: Router
    services: Services | None = None  # an executor alone has no database
    engine: Engine | None = None
    executor: Executor | None = None
    url: str | None = None

    def __init__(self, settings: Settings, clock: Clock | None = None) -> None:
        _check(settings)
        self.settings = settings
        self.clock = clock or Clock()
        self._stopping = asyncio.Event()
        self._web: web.AppRunner | None = None

    def stop(self) -> None:
        self._stopping.set()

    async def run(self, *, task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED) -> None:
        """Serve until stop() is called. If any loop dies, the whole server does."""
        resources = contextlib.AsyncExitStack()
        try:
            loops = await self._open(resources)
            async with anyio.create_task_group() as actors:
                for loop in loops:
                    actors.start_soon(loop)
                while self.engine and not self.engine.ready and not self._stopping.is_set():
                    await asyncio.sleep(0.002)
                task_status.started()
                await self._stopping.wait()
                await self._wind_down()
                actors.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await resources.aclose()

    async def _open(self, resources: contextlib.AsyncExitStack) -> list[Loop]:
        if self.settings.embedded:
            resources.enter_context(data_folder.locked(self.settings.data))
            self.settings = data_folder.with_generated_secrets(self.settings)
        settings = self.settings
        bus = await self.open_bus()
        resources.push_async_callback(bus.close)
        work_folder = (settings.work_folder or settings.data / "runs").resolve()
        me = Presence(secrets.token_hex(6), list(settings.roles), _host(settings, work_folder), self.clock.now())
        router = self.router = Router(bus, me)
        loops: list[Loop] = [bus.run, router.run, router.peers.run]
        if "executor" in settings.roles:
            connectors = ConnectorSettings(work_folder, settings.interpreters)
            me.pools, me.slots, me.offers = (
                list(settings.pools),
                settings.slots,
                sorted(interpreters.available(connectors)),
            )
            self.executor = Executor(settings, connectors, router)
            loops.append(self._run_executor)
        me.public_url = settings.public_url and settings.public_url.rstrip("/")
        if settings.roles != ("executor",):
            database = await self.open_database()
            resources.push_async_callback(database.close)
            self.services = await self._open_services(database)
            loops.append(self._keep_catalog_fresh)
        if self.services and "engine" in settings.roles:
            me.claim_timeout = settings.claim_timeout
            self.engine = Engine(self.services, self.executor, all_residents())
            loops.append(self.engine.run)
        if self.services and "api" in settings.roles:
            await self._listen(self.services, resources)
        await router.join()
        return loops

    async def open_bus(self) -> Bus:
        if self.settings.nats is None:
            return MemoryBus()
        from transport.bus.nats import NatsBus

        return await NatsBus.open(self.settings.nats)

    async def open_database(self) -> Database:
        if self.settings.database is None:
            from transport.store.sqlite import Sqlite

            return Sqlite(self.settings.data / data_folder.DATABASE_FILE)
        from transport.store.postgres import Postgres

        return await Postgres.open(self.settings.database)

    async def _open_services(self, database: Database) -> Services:
        await migrate(database)
        vault = await Vault.open(database, self.settings.secret_key)
        partitions = self.router.me.partition_count = await create_partitions(database, self.settings.partitions)
        catalog = Catalog(database, self.router)
        await catalog.refresh()
        return Services(self.settings, self.clock, self.router, database, catalog, Plans(database), vault, partitions)

    async def _listen(self, services: Services, resources: contextlib.AsyncExitStack) -> None:
        host, _, port = self.settings.listen.rpartition(":")
        self._web = web.AppRunner(create_app(services), access_log=None, shutdown_timeout=0.5)
        await self._web.setup()
        resources.push_async_callback(self._web.cleanup)
        try:
            await web.TCPSite(self._web, host.strip("[]") or "127.0.0.1", int(port), backlog=2048).start()
        except (OSError, ValueError, OverflowError) as error:
            raise BadInput(f"cannot listen on {self.settings.listen}: {error}") from None
        name = socket.gethostname() if host in ("0.0.0.0", "[::]") else host or "127.0.0.1"
        self.url = f"http://{name}:{self._web.addresses[0][1]}"
        self.router.me.public_url = self.router.me.public_url or self.url

    async def _run_executor(self) -> None:
        assert self.executor
        start_pulling(self.executor)
        serve_probes(self.executor)
        await self.executor.run()

    async def _keep_catalog_fresh(self) -> None:
        """A change is announced on the bus; this covers a server that missed it."""
        assert self.services
        while True:
            await asyncio.sleep(2)
            with contextlib.suppress(StoreDown):
                await self.services.catalog.refresh()

    async def _wind_down(self) -> None:
        # With no other engine to take over, this one must stay to record its own executor's last results.
        others = any("engine" in peer.roles for peer in self.router.peers.others.values())
        if self.executor:
            self.executor.stop_taking()
        if self.engine and others:
            await self.engine.leave()
        if self.executor:
            await self.executor.drain()
        if self.engine and not others:
            await self.engine.leave()
        self.router.peers.say(leaving=True)


def _check(settings: Settings) -> None:
    if settings.roles == ("executor",):
        if settings.nats is None:
            raise BadInput("an executor on its own needs --nats")
    elif (settings.database is None) != (settings.nats is None):
        raise BadInput("give --database and --nats together for a cluster, or neither for an embedded server")
    elif settings.embedded and "engine" not in settings.roles:
        raise BadInput("an embedded server needs the engine role. Give --database and --nats to split the roles")


def _host(settings: Settings, work_folder: Path) -> str:
    """Executors with the same host see the same run folders."""
    if settings.embedded:
        return "local"
    digest = hashlib.blake2b(bytes(work_folder), digest_size=2).hexdigest()
    return settings.shared_storage or f"{socket.gethostname()}-{digest}"
