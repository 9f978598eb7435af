"""A cluster's database is upgraded only once the older engines have stopped."""

import asyncio

import pytest

from batonflow.schemas.errors import Unavailable
from batonflow.storage.backup.layout import schema_statements
from batonflow.storage.databases.postgres import Postgres
from batonflow.storage.databases.schema import APPLIED_MIGRATIONS
from batonflow.storage.tables import leases
from tests.support.diagrams import chain, task
from tests.support.stacks import Stack, eventually


@pytest.fixture
async def older(postgres_url):
    """A database of the first schema, on which an engine holds a lease."""
    database = await Postgres.open(postgres_url)
    async with database.migrating() as transaction:
        for statement in (*schema_statements([1], database.column_types), "INSERT INTO migration VALUES (1)"):
            await transaction.fetch(statement)
    await leases.begin(database, "older", 50_000)
    yield database
    await database.close()


@pytest.fixture
async def newer(tmp_path, postgres_url, nats_url):
    stack = Stack(tmp_path, postgres_url, nats_url)
    yield stack
    await stack.close()


async def test_a_server_leaves_the_database_as_it_is_while_an_older_engine_runs(older, newer):
    with pytest.RaisesGroup(pytest.RaisesExc(Unavailable, match="stop them all first")):
        await newer.restart(startup_wait=0)

    assert [row[0] for row in await older.fetch(APPLIED_MIGRATIONS)] == [1]
    assert await leases.renew(older, "older", 50_000)


async def test_a_server_waits_until_the_older_engines_lease_has_run_out(older, newer, caplog):
    starting = asyncio.create_task(newer.restart(startup_wait=30))
    await eventually(lambda: "older Batonflow" in caplog.text)

    await leases.renew(older, "older", 0)
    await starting

    assert (await newer.play(chain(task("a"))))["status"] == "succeeded"
