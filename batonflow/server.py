"""Wires a server together from its settings, runs it, and stops it cleanly."""

import asyncio
import contextlib
import dataclasses
import functools
import hashlib
import logging
import secrets
import socket
import tempfile
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar

import anyio
from aiohttp import web
from anyio.abc import TaskStatus

from batonflow import data_folder
from batonflow.actors.executor.executor import Executor
from batonflow.actors.executor.probes import serve_probes
from batonflow.actors.executor.survivors import Survivors
from batonflow.actors.partition_services import PARTITION_SERVICES
from batonflow.actors.partitions.engine import Engine
from batonflow.actors.partitions.service import ServiceFactory
from batonflow.actors.retention.retention import sweep_folders
from batonflow.actors.runs.service import Runs
from batonflow.actors.runs.status_events import StatusEvents
from batonflow.checks import agree_on_timezone, check_settings, refuse_older_engines, split_address
from batonflow.connectors import interpreters
from batonflow.connectors.base import ConnectorSettings
from batonflow.monitor.health import Monitor
from batonflow.parts import ServerParts
from batonflow.protecting import protection_of
from batonflow.schemas.errors import BadInput, Unavailable
from batonflow.schemas.messages.servers import Drain, ListRefusals, MeasureLoad, Presence, RefreshCatalog
from batonflow.schemas.settings import DEFAULT_LISTEN, Settings
from batonflow.services.access.confirming import keep_confirming
from batonflow.services.app import App
from batonflow.services.clock import Clock
from batonflow.services.directory import Directories
from batonflow.services.four_eyes import review
from batonflow.services.messaging import logins
from batonflow.services.messaging.bus import Bus, MemoryBus
from batonflow.services.messaging.router import Router
from batonflow.services.shared_catalog import SharedCatalog
from batonflow.storage.catalog.catalog import Catalog
from batonflow.storage.catalog.flows import Plans
from batonflow.storage.databases.database import Database, StoreDown
from batonflow.storage.databases.schema import migrate
from batonflow.storage.databases.sqlite import locked
from batonflow.storage.tables.leases import create_partitions, end_all
from batonflow.storage.tables.settings import read_setting
from batonflow.storage.vault import FOLLOW_SECONDS, Vault
from batonflow.transport.directories import open_directories
from batonflow.transport.http.app import create_app
from batonflow.transport.http.connections import Listener
from batonflow.transport.http.monitoring import MONITOR
from batonflow.transport.http.proxies import TrustedProxies
from batonflow.transport.http.tls import Certificate

log = logging.getLogger(__name__)

Loop = Callable[[], Coroutine[Any, Any, None]]
Opened = TypeVar("Opened")
_GATHER_SECONDS = 0.1  # so that many audit entries are sealed together
_ANNOUNCE_SECONDS = 0.05  # for the other servers to hear that this one is stopping


class Server(ServerParts):
    """One process's share of Batonflow, in the roles that its settings name."""

    url: str | None = None  # of the API, or else of health checks and metrics
    bound_url: str | None = None  # the same, but with a wildcard address left as it is

    def __init__(self, settings: Settings, clock: Clock | None = None) -> None:
        check_settings(settings)
        self.settings = settings
        self.clock = clock or Clock()
        self.monitor = Monitor(self)
        self._stopping = asyncio.Event()
        self._draining = asyncio.Event()
        self._web = contextlib.AsyncExitStack()

    def stop(self) -> None:
        self.stopping = True
        self._stopping.set()

    def drain(self) -> None:
        """Take no new tasks, and stop when the last one is done, however long that takes."""
        self._draining.set()

    async def _drain_when_asked(self) -> None:
        await self._draining.wait()
        self.router.me.draining = True
        if self.executor:
            self.executor.stop_taking()
            self.router.peers.say()
            log.info("draining. It exits when its tasks are done, of which it has %d", self.router.me.busy)
            await self.executor.finish_tasks()
        self.stop()

    async def _on_drain(self, message: Drain) -> int:
        self.drain()
        return self.router.me.busy

    async def run(self, *, task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED) -> None:
        """Serve until stop() is called. If any loop dies, the whole server does."""
        resources = contextlib.AsyncExitStack()
        try:
            loops = await self._open(resources)
            async with anyio.create_task_group() as actors:
                for loop in loops:
                    actors.start_soon(self._supervise, loop)
                await self._engine_ready()
                task_status.started()
                await self._stopping.wait()
                await self._wind_down()
                actors.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await resources.aclose()

    async def _engine_ready(self) -> None:
        give_up_at_s = anyio.current_time() + self.settings.startup_wait
        while self.engine and not self.engine.ready and not self.stopping:
            if self.engine.last_error and anyio.current_time() > give_up_at_s:
                raise Unavailable(f"the engine cannot start: {self.engine.last_error}")
            await asyncio.sleep(0.002)

    async def _supervise(self, loop: Loop) -> None:
        await loop()
        await anyio.lowlevel.checkpoint_if_cancelled()
        if not self.stopping:
            raise RuntimeError(f"{loop.__qualname__} has ended")

    async def _open(self, resources: contextlib.AsyncExitStack) -> list[Loop]:
        if self.settings.embedded:
            resources.enter_context(locked(self.settings.data))
            data_folder.check_not_moved(self.settings.data)
            self.settings = data_folder.with_generated_secrets(self.settings)
        settings = self.settings
        bus = await self._connect_patiently(self.open_bus)
        resources.push_async_callback(bus.close)
        work_folder = (settings.work_folder or settings.data / "runs").resolve()
        scope = logins.scope_for(settings.pools) if settings.nats_confined else ""
        id, host = (logins.within(scope, name) for name in (secrets.token_hex(6), _host(settings, work_folder)))
        me = Presence(id, list(settings.roles), host, self.clock.now())
        me.public_url = settings.public_url and settings.public_url.rstrip("/")
        router = self.router = Router(bus, me)
        loops: list[Loop] = [bus.run, router.run, router.peers.run, self._drain_when_asked]
        router.serve(Drain, self._on_drain)
        if "executor" in settings.roles:
            self.executor = self._new_executor(work_folder)
            survivors = Survivors(self.executor)
            resources.callback(survivors.close)
            loops += [self._run_executor, survivors.run]
        if settings.roles != ("executor",):
            database = await self._connect_patiently(self.open_database)
            resources.push_async_callback(database.close)
            self.app = await self._open_services(database)
            loops += [self._keep_catalog_fresh, self._keep_audit_sealed, self.monitor.stalls.run]
            if self.app.directories != Directories():
                loops.append(self._keep_confirming)
            if isinstance(self.app.catalog, SharedCatalog):
                loops.append(self.app.catalog.run)
                resources.push_async_callback(self.app.catalog.close)
        if self.app and "engine" in settings.roles:
            loops += await self._open_engine(self.app)
        if settings.listen or "api" in settings.roles:
            await resources.enter_async_context(self._web)
            await self._listen()
        await router.join()
        if self.executor:
            await survivors.take_over_at_start()
        return loops

    async def _connect_patiently(self, connect: Callable[[], Awaitable[Opened]]) -> Opened:
        """Machines boot in any order, so PostgreSQL and NATS get a while to come up."""
        clock, said = asyncio.get_running_loop().time, ""
        give_up_at_s = clock() + self.settings.startup_wait
        while True:
            try:
                return await connect()
            except (Unavailable, StoreDown) as error:
                if self.settings.embedded or self.stopping or clock() >= give_up_at_s or _is_refusal(error.__cause__):
                    raise
                if str(error) != said:
                    said = str(error)
                    log.warning("%s. Trying again for %.0f seconds", said, give_up_at_s - clock())
            await asyncio.sleep(0.5)

    async def open_bus(self) -> Bus:
        if self.settings.nats is None:
            return MemoryBus()
        from batonflow.transport.nats.bus import NatsBus

        return await NatsBus.open(self.settings)

    async def open_database(self) -> Database:
        if self.settings.database is None:
            from batonflow.storage.databases.sqlite import Sqlite

            return Sqlite(self.settings.data / data_folder.DATABASE_FILE)
        from batonflow.storage.databases.postgres import Postgres

        return await Postgres.open(self.settings.database)

    async def open_vault(self, database: Database) -> Vault:
        return await Vault.open(database, self.settings.secret_key)

    def _read_key_file(self) -> str | None:
        return data_folder.read_secret(self.settings.data / data_folder.KEY_FILE) if self.settings.embedded else None

    def _new_executor(self, work_folder: Path) -> Executor:
        try:
            work_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=work_folder).close()
        except OSError as error:
            raise BadInput(f"cannot use {work_folder} as the work folder: {error.strerror}") from None
        settings, me = self.settings, self.router.me
        protection = protection_of(settings, work_folder)
        connectors = ConnectorSettings(
            work_folder, settings.interpreters, protection, me.server, not settings.stop_scripts, self.router.ask
        )
        me.pools, me.slots = list(self.settings.pools), self.settings.slots
        me.offers = sorted(interpreters.available(connectors))
        return Executor(self.settings, connectors, self.router)

    async def _open_services(self, database: Database) -> App:
        before_upgrade = None if self.settings.embedded else refuse_older_engines
        await self._connect_patiently(lambda: migrate(database, before_upgrade))
        vault = await self.open_vault(database)
        self.settings = dataclasses.replace(self.settings, timezone=await agree_on_timezone(database, self.settings))
        partitions = self.router.me.partition_count = await create_partitions(database, self.settings.partitions)
        alone, plans = self.settings.embedded, Plans(database)
        catalog = Catalog(database, self.router.ask_everyone) if alone else SharedCatalog(database, self.router)
        catalog.on_going_back, catalog.review = plans.forget, review
        self.router.serve(RefreshCatalog, catalog.refresh_to)
        await catalog.refresh()
        directories = open_directories(self.settings, self.clock) if "api" in self.settings.roles else Directories()
        app = App(self.settings, self.clock, self.router, database, catalog, plans, vault, partitions, directories)
        self.router.serve(ListRefusals, app.deliveries.own_refusals)
        return app

    async def _open_engine(self, app: App) -> list[Loop]:
        self.router.me.claim_timeout = self.settings.claim_timeout
        self.router.serve(MeasureLoad, self.monitor.measure_load)
        # The data folder's lock shows that an embedded server is alone: any other's leases and claims are dead.
        remote_timeout_seconds = 0 if self.settings.embedded else self.settings.claim_timeout
        runs = functools.partial(Runs, remote_claim_timeout_seconds=remote_timeout_seconds)
        services: list[ServiceFactory] = [runs, *PARTITION_SERVICES]
        if self.settings.embedded:
            await end_all(app.database)
        else:
            services += self._open_public_subjects(app)
        self.engine = Engine(app, self.executor, services)
        return [self.engine.run, self.monitor.probe_engine, *([self._run_intake] if self.intake else [])]

    def _open_public_subjects(self, app: App) -> list[ServiceFactory]:
        from batonflow.transport.nats import bus, intake, public, streams

        if not isinstance(self.router.bus, bus.NatsBus):
            return []
        self.intake = intake.Intake(app, self.router.bus, functools.partial(self.monitor.pulse, "NATS intake"))
        events = public.StreamWriter(self.router.bus, streams.EVENTS)
        return [functools.partial(StatusEvents, publish=events.write_lines)]

    async def _listen(self) -> None:
        listen = self.settings.listen or DEFAULT_LISTEN
        host, port = split_address(listen)
        app = self.app if "api" in self.settings.roles else None
        web_app = create_app(app) if app else self.monitor.application()
        web_app[MONITOR] = self.monitor
        runner = web.AppRunner(web_app, shutdown_timeout=0.5)
        await runner.setup()
        self._web.push_async_callback(runner.cleanup)
        assert runner.server
        settings = self.settings
        listener = Listener(
            runner.server, TrustedProxies(settings.trusted_proxies) if settings.trusted_proxies else None
        )
        certificate = Certificate(settings.tls_certificate, settings.tls_key) if settings.tls_certificate else None
        try:
            port = await self._web.enter_async_context(listener.listening(host.strip("[]"), port, certificate))
        except (OSError, ValueError) as error:
            raise BadInput(f"cannot listen on {listen}: {error}") from None
        scheme = "https" if certificate else "http"
        self.bound_url = f"{scheme}://{host}:{port}"
        self.url = f"{scheme}://{socket.gethostname()}:{port}" if host in ("0.0.0.0", "[::]") else self.bound_url
        if app:
            self.router.me.public_url = self.router.me.public_url or self.url

    async def _run_executor(self) -> None:
        assert self.executor
        serve_probes(self.executor)
        work_folder = self.executor.connectors.settings.work_folder
        self.executor.background.spawn(sweep_folders(work_folder, self.router, self.clock))
        await self.executor.run()

    async def _run_intake(self) -> None:
        assert self.engine and self.intake
        while not self.engine.ready:  # or a backlog's first messages would be put off, and overtaken
            await asyncio.sleep(0.01)
        await self.intake.run()

    async def _keep_confirming(self) -> None:
        assert self.app
        await keep_confirming(self.app)

    async def _keep_catalog_fresh(self) -> None:
        """Commands such as rotate-key change the database behind the servers' backs."""
        assert self.app
        while True:
            self.monitor.pulse("definitions")
            await asyncio.sleep(FOLLOW_SECONDS)
            with contextlib.suppress(StoreDown):
                await self.app.vault.follow_rotation(self.app.database, self._read_key_file)
                await self.app.catalog.refresh()
                if (zone := await read_setting(self.app.database, "timezone")) != self.settings.timezone:
                    raise BadInput(f"the cluster's timezone is now {zone}. Start this server again")

    async def _keep_audit_sealed(self) -> None:
        assert self.app
        while True:
            await self._seal_audit()
            await self.app.audit_chain.wait_for_entries(FOLLOW_SECONDS)  # commands on the host write some too
            await asyncio.sleep(_GATHER_SECONDS)

    async def _seal_audit(self) -> None:
        if self.app:
            with contextlib.suppress(StoreDown):
                await self.app.audit_chain.seal(self.clock.now())

    async def _wind_down(self) -> None:
        me = self.router.me
        me.roles = [role for role in me.roles if role != "engine"]  # so that no one counts on it to take over
        if self.intake:
            self.intake.stop()
        if self.executor:
            self.executor.stop_taking()
        self.router.peers.say()
        drained = asyncio.Event()
        async with anyio.create_task_group() as group:
            group.start_soon(self._hand_over, drained)
            if self.executor:
                await self.executor.wind_down()
            drained.set()
        if self.router.peers.others:
            await self._web.aclose()  # while the bus still carries the answers to its last requests
        self.router.peers.say(leaving=True)
        with anyio.move_on_after(1):  # the database may be away
            await self._seal_audit()

    async def _hand_over(self, drained: asyncio.Event) -> None:
        """At once, if another engine can take over. The last one stays to record the results of stopping executors."""
        if self.engine is None:
            return
        peers, clock = self.router.peers, asyncio.get_running_loop().time
        give_up_at_s = clock() + self.settings.grace
        await asyncio.sleep(_ANNOUNCE_SECONDS if peers.others else 0)
        while not any("engine" in peer.roles for peer in peers.others.values()):
            others_drain = any(peer.busy and not peer.slots for peer in peers.others.values())
            if drained.is_set() and (not others_drain or clock() > give_up_at_s):
                break
            await asyncio.sleep(0.005)
        await self.engine.leave()


def _is_refusal(cause: BaseException | None) -> bool:
    """PostgreSQL has answered that the user, password or database is wrong, or the URL is."""
    return isinstance(cause, ValueError) or str(getattr(cause, "sqlstate", "")).startswith(("28", "3D"))


def _host(settings: Settings, work_folder: Path) -> str:
    """Executors with the same host see the same run folders."""
    if settings.shared_storage:
        return settings.shared_storage
    if settings.embedded or (settings.data / data_folder.MOVED_FILE).exists():
        return data_folder.EMBEDDED_HOST
    return f"{socket.gethostname()}-{hashlib.blake2b(bytes(work_folder), digest_size=2).hexdigest()}"
