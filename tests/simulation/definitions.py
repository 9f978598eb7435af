"""The scenarios' jobs and the database that holds them. Plans and the empty database are made once for all seeds."""

import functools
from unittest import mock

from batonflow.engine.bpmn import read_plan
from batonflow.schemas.jobs import Published
from batonflow.schemas.messages.servers import Presence
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.services.messaging.router import Router
from batonflow.storage.catalog.catalog import Catalog
from batonflow.storage.catalog.kinds import FLOW, JOB
from batonflow.storage.databases.memory import MemoryDatabase
from batonflow.storage.databases.schema import migrate
from batonflow.storage.tables.leases import create_partitions
from tests.simulation.clocks import EPOCH_MS
from tests.simulation.loop import VirtualLoop
from tests.simulation.scenarios import SCENARIOS
from tests.simulation.servers import PARTITIONS

JOBS = {name: job for scenario in SCENARIOS for name, job in scenario.jobs.items()}
assert len(JOBS) == sum(len(scenario.jobs) for scenario in SCENARIOS), "two scenarios have a job of the same name"


@functools.cache
def plans():
    return {name: read_plan(job.flow, name) for name, job in JOBS.items()}


@functools.cache
def new_database():
    async def set_up(database):
        await migrate(database)
        await create_partitions(database, PARTITIONS)

    database, loop = MemoryDatabase(int), VirtualLoop()
    loop.run_until_complete(set_up(database))
    loop.close()
    return database.image()


async def define(database, scenarios):
    with mock.patch("time.time_ns", lambda: (EPOCH_MS - 1000) * 1_000_000):
        async with Catalog(database, Router(None, Presence("", [], "", 0)).ask_everyone).change() as change:
            for scenario in scenarios:
                for name, job in scenario.jobs.items():
                    change.put(JOB, DEFAULT_TENANT, name, job.settings)
                    change.put(FLOW, DEFAULT_TENANT, name, Published(1, name, ""))
            for scenario in scenarios:
                scenario.define(change)
