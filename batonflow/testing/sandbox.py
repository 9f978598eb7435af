"""A folder's definitions, published once, and the server in memory on which each test gets a copy of them."""

import asyncio
import contextlib
import dataclasses
import functools
import secrets
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any, cast

from msgspec.structs import replace

from batonflow.actors.admission.controller import AdmissionController
from batonflow.actors.admission.file_watches import FileWatches
from batonflow.actors.alerts.summaries import Summaries
from batonflow.actors.background import Background
from batonflow.actors.delays.delays import Delays
from batonflow.actors.executor.executor import Executor
from batonflow.actors.partition_services import PARTITION_SERVICES
from batonflow.actors.partitions.engine import Engine
from batonflow.actors.partitions.service import PartitionService, ServiceFactory
from batonflow.actors.retention.retention import Retention
from batonflow.actors.runs.service import Runs
from batonflow.connectors.base import ConnectorSettings
from batonflow.connectors.protection import Protection
from batonflow.engine.bpmn import read_plan
from batonflow.engine.machine.state import Run
from batonflow.engine.plan import Plan
from batonflow.schemas.conditions import JobCondition
from batonflow.schemas.definitions import ApplyQuery, Bundle
from batonflow.schemas.errors import Unavailable
from batonflow.schemas.jobs import Job
from batonflow.schemas.messages.base import Message
from batonflow.schemas.messages.correlation import PublishMessage
from batonflow.schemas.messages.runs import StartRun
from batonflow.schemas.messages.servers import Presence, RefreshCatalog
from batonflow.schemas.names import DEFAULT_POOL, DEFAULT_TENANT
from batonflow.schemas.settings import Settings
from batonflow.services.app import App
from batonflow.services.context import Context, Principal
from batonflow.services.definitions.kinds import KINDS
from batonflow.services.definitions.saving import apply_bundle
from batonflow.services.messaging.bus import MemoryBus
from batonflow.services.messaging.router import ReplyTo, Router
from batonflow.storage.catalog.catalog import Catalog
from batonflow.storage.catalog.flows import Plans
from batonflow.storage.catalog.kinds import CHANNEL, JOB
from batonflow.storage.catalog.schedules import job_zone
from batonflow.storage.databases.memory import MemoryDatabase
from batonflow.storage.databases.schema import migrate
from batonflow.storage.tables.leases import create_partitions
from batonflow.storage.vault import Vault
from batonflow.testing.virtual_time import VirtualClock

TESTER = Principal("batonflow test", DEFAULT_TENANT, "admin")
STUB_VERSION = 2**31 - 1  # of every job: a flow of one task, which plays the stub of a call to that job
UNSET_SECRET = "https://unset.invalid/"  # with its variable's name. It is a URL because some secrets must be
_STUB_FLOW = b"""<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:baton="urn:batonflow:bpmn">
<process id="stub"><startEvent id="start"/><serviceTask id="stub" baton:type="noop"/>
<sequenceFlow id="flow" sourceRef="start" targetRef="stub"/></process></definitions>"""
_LEFT_OUT = (Delays, FileWatches, Retention, Summaries)


class _NoFileWatches(PartitionService):
    """A stubbed file is never replaced."""

    handles = FileWatches.handles

    def receive(self, message: Message, reply: ReplyTo) -> None:
        reply(None)


class _PlansWithStub(Plans):
    _stub = staticmethod(functools.cache(lambda: read_plan(_STUB_FLOW, "stub")))

    async def get(self, tenant: str, job: str, version: int) -> Plan:
        return self._stub() if version == STUB_VERSION else await super().get(tenant, job, version)


class _Router(Router):
    is_stubbed: Callable[[StartRun], bool]
    note_sent: Callable[[PublishMessage], None]

    def send(self, message: Message, reply: ReplyTo, server: str | None = None) -> None:
        if type(message) is StartRun and message.caller and self.is_stubbed(message):
            message = replace(message, version=STUB_VERSION)
        elif type(message) is PublishMessage:
            self.note_sent(message)
        super().send(message, reply, server)


@dataclasses.dataclass
class Folder:
    """Its definitions have passed the checks of `apply`."""

    bundle: Bundle
    app: App
    jobs: dict[str, Job]  # each with its zone, and with no alert channel
    plans: dict[str, Plan]
    image: bytes  # of the database, in which no job starts by itself or waits for another


async def publish(bundle: Bundle, timezone: str, interpreters: dict[str, list[str]]) -> Folder:
    database, vault = MemoryDatabase(int), Vault(secrets.token_bytes(32))
    await migrate(database)
    await create_partitions(database, 1)
    settings = Settings(data=Path(), timezone=timezone, interpreters=interpreters)
    app = await _new_app(settings, VirtualClock(0), database, _PlansWithStub(database), vault)
    await apply_bundle(Context(app, TESTER), _with_every_secret(bundle), ApplyQuery())
    dated = {name: app.graph.dated(DEFAULT_TENANT, name) for name in app.catalog.names(JOB, DEFAULT_TENANT)}
    jobs = {name: replace(job, timezone=job_zone(job, timezone), alerts=[]) for name, job in dated.items()}
    async with app.catalog.change() as change:
        for name in bundle.channels:
            change.delete(CHANNEL, DEFAULT_TENANT, name)
        for name, job in jobs.items():
            own = {key: each for key, each in job.conditions.items() if not isinstance(each, JobCondition)}
            change.put(JOB, DEFAULT_TENANT, name, replace(job, triggers={}, after=[], conditions=own, deadline=None))
    plans = {name: await app.plans.get(DEFAULT_TENANT, name, 1) for name in bundle.flows}
    return Folder(bundle, app, jobs, plans, database.image())


def _with_every_secret(bundle: Bundle) -> Bundle:
    """Stubs need no password, so one whose variable is not set gets a made-up value."""

    def filled(element: str, field: str, given: Any) -> Any:
        variable = bundle.withheld.get(f"{element}.{field}")
        return UNSET_SECRET + variable if variable else given

    sections = {
        kind.section: {
            name: kind.map_secrets(body, functools.partial(filled, f"{kind.section}.{name}"))
            for name, body in getattr(bundle, kind.section).items()
        }
        for kind in KINDS
    }
    return replace(bundle, withheld={}, **sections)


async def _new_app(
    settings: Settings, clock: VirtualClock, database: MemoryDatabase, plans: Plans, vault: Vault
) -> App:
    me = Presence("test", list(settings.roles), "test", clock.now(), claim_timeout=settings.claim_timeout)
    me.partition_count, me.slots, me.public_url = 1, settings.slots, "http://batonflow.invalid"
    router = _Router(MemoryBus(), me)
    catalog = Catalog(database, router.ask_everyone)
    router.serve(RefreshCatalog, catalog.refresh_to)
    await catalog.refresh()
    return App(settings, clock, router, database, catalog, plans, vault, 1)


class Sandbox:
    """The real engine and executor. It listens on no port, and its executor serves every pool and language."""

    def __init__(self, folder: Folder, app: App, work_folder: Path) -> None:
        self.folder, self.app, self.context = folder, app, Context(app, TESTER)
        self.clock, self.router = cast(VirtualClock, app.clock), cast(_Router, app.router)
        self.database, self.background = cast(MemoryDatabase, app.database), Background()
        tasks = [node.task for plan in folder.plans.values() for node in plan.nodes.values() if node.task]
        pools = [DEFAULT_POOL, *(task.pool for task in tasks), *(each.pool for each in folder.bundle.projects.values())]
        app.router.me.pools = sorted(set(filter(None, pools)))
        app.router.me.offers = sorted({task.needs for task in tasks})
        settings = ConnectorSettings(
            work_folder, app.settings.interpreters, Protection(unconfined_scripts=True), "test"
        )
        self.executor = Executor(app.settings, settings, app.router)
        runs = functools.partial(Runs, remote_claim_timeout_seconds=0)
        services: list[ServiceFactory] = [each for each in PARTITION_SERVICES if each not in _LEFT_OUT]
        self.engine = Engine(app, self.executor, [runs, _NoFileWatches, *services])

    def _service(self, kind: type[PartitionService]) -> Any:
        if self.engine.last_error or not self.engine.lease_session:
            raise Unavailable(f"the engine has stopped: {self.engine.last_error}")
        return self.engine.lease_session.service(kind)

    def live_run(self, run_id: str) -> Run | None:
        """If it is in memory, as it is while it has a task under way or has just called a job."""
        actor = self._service(Runs).registry.actors.get(run_id)
        return actor.run if actor else None

    def turning_points(self) -> list[int]:
        return list(self._service(AdmissionController).polls.turning_points())

    async def put_jobs(self, jobs: Mapping[str, Job]) -> None:
        async with self.app.catalog.change() as change:
            for name, job in jobs.items():
                change.put(JOB, DEFAULT_TENANT, name, job)


@contextlib.asynccontextmanager
async def open_sandbox(folder: Folder, now_ms: int, work_folder: Path) -> AsyncIterator[Sandbox]:
    clock, shared = VirtualClock(now_ms), folder.app
    database = MemoryDatabase(int, folder.image)  # its clock stands still, so that no jump ends the lease
    app = await _new_app(shared.settings, clock, database, shared.plans, shared.vault)
    sandbox = Sandbox(folder, app, work_folder)
    try:
        await app.router.join()
        sandbox.background.spawn(sandbox.executor.run())
        engine = sandbox.background.spawn(sandbox.engine.run())
        while not (sandbox.engine.ready or engine.done()):
            await asyncio.sleep(0.01)
        yield sandbox
    finally:
        await sandbox.background.close()
        await database.close()
