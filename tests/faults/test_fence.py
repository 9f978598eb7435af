"""What the simulation takes on trust from PostgreSQL."""

import asyncio

import asyncpg
import psutil
import pytest

from batonflow.storage.databases.database import Batch, StoreDown
from batonflow.storage.databases.postgres import Postgres
from batonflow.storage.databases.schema import migrate
from batonflow.storage.tables import leases
from batonflow.storage.tables.runs import CAUSE
from tests.support.stacks import eventually


@pytest.fixture
async def database(postgres_url):
    database = await Postgres.open(postgres_url)
    await migrate(database)
    await leases.begin(database, "owner", 60_000)
    yield database
    await database.close()


@pytest.fixture
async def blocker(postgres_url):
    connection = await asyncpg.connect(postgres_url)
    yield connection
    await connection.close()


def batch_of(digest):
    batch = Batch()
    batch.insert(CAUSE, (digest, "run"))
    return batch


async def blocked(blocker, count):
    async def enough():
        return await blocker.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted") >= count

    await eventually(enough)


async def test_a_takeover_waits_for_the_commit_in_flight_and_shuts_out_the_next(database, blocker):
    await blocker.execute("BEGIN; INSERT INTO cause (digest, run) VALUES ('first', 'other')")
    commit = asyncio.create_task(database.commit(batch_of(b"first"), "owner"))
    await blocked(blocker, 1)
    takeover = asyncio.create_task(leases.end(database, "owner"))
    await blocked(blocker, 2)

    await blocker.execute("ROLLBACK")
    await takeover

    assert await commit
    assert not await database.commit(batch_of(b"second"), "owner")
    assert [row[0] for row in await database.fetch("SELECT digest FROM cause")] == [b"first"]


async def test_slow_queries_hold_up_no_commit_or_lease(database, blocker):
    await blocker.execute("BEGIN; LOCK TABLE run")
    queries = asyncio.gather(*(database.fetch("SELECT 1 FROM run") for _ in range(20)))
    await blocked(blocker, 8)

    assert await database.commit(batch_of(b"first"), "owner")
    assert await leases.renew(database.reserved, "owner", 60_000)

    await blocker.execute("ROLLBACK")
    await queries


async def test_a_connection_that_died_while_at_hand_is_not_used_again(database, blocker):
    others = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    for number in range(10):  # more than either pool holds
        assert await database.fetch("SELECT 1")
        assert await database.commit(batch_of(b"%d" % number), "owner")
        pids = [pid for (pid,) in await blocker.fetch(others)]
        await blocker.execute("SELECT pg_terminate_backend(pid) FROM unnest($1::integer[]) AS pid", pids)
        await eventually(lambda pids=pids: not any(map(psutil.pid_exists, pids)))
        await blocker.execute("SELECT 1")  # the event loop reads the closed sockets meanwhile


async def test_queries_that_fail_or_are_cancelled_use_up_no_connection(database, blocker):
    await blocker.execute("BEGIN; LOCK TABLE cause")
    for _ in range(10):
        with pytest.raises(StoreDown):
            await database.fetch("SELECT 1 / 0")
        for query in (database.fetch("SELECT 1 FROM cause"), database.commit(batch_of(b"cut off"), "nobody")):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(query, 0.02)
    await blocker.execute("ROLLBACK")

    async with asyncio.timeout(20):
        rows = await asyncio.gather(*(database.fetch("SELECT $1::integer", number) for number in range(50)))
        assert [row[0] for (row,) in rows] == list(range(50))
        assert await database.commit(batch_of(b"first"), "owner")
