import asyncio
import contextlib
import gzip
import zlib

import pytest

from batonflow import backups
from batonflow.schemas.errors import BadInput
from batonflow.storage.backup.archive import read_archive
from batonflow.storage.backup.layout import schema_statements, tables_of
from batonflow.storage.backup.snapshots import postgres_snapshot, sqlite_snapshot
from batonflow.storage.databases.sqlite import Sqlite
from tests.support.diagrams import chain, element, script, task
from tests.support.messages import define_waiting, send, start_waiting
from tests.support.stacks import SECRET_KEY, Stack, embedded_only

WAITING = chain(element("userTask", "approve"), task("post"))


async def contents(snapshot):
    return sorted([repr((chunk.table, row)) async for chunk in snapshot.chunks for row in chunk.rows])


@pytest.fixture
def second_database(postgres):
    url = postgres.create_database()
    yield url
    postgres.drop_database(url)


@pytest.mark.parametrize("to_postgres", [False, True])
async def test_a_backup_under_load_is_consistent_and_restores_to_either_database(
    stack, tmp_path, second_database, nats_url, to_postgres
):
    await stack.publish(WAITING)
    run = await stack.start(variables={"名": "值"}, key="k")
    file, folder, database = tmp_path / "backup", tmp_path / "new" / "data", second_database if to_postgres else None
    work = backups.back_up(file, tmp_path / "data", stack.database, SECRET_KEY, False)
    backing_up = asyncio.create_task(asyncio.to_thread(asyncio.run, work))
    while not backing_up.done():
        await stack.start()
    assert "BATONFLOW_SECRET_KEY" in backing_up.result()[1]
    assert SECRET_KEY.encode() not in gzip.decompress(file.read_bytes()) and file.stat().st_mode & 0o077 == 0
    await stack.stop_server(stack.server)

    for key, problem in ((None, "has a secret key"), ("another", "not the one")):
        with pytest.raises(BadInput, match=problem):
            await backups.restore(file, folder, database, key)
    await backups.restore(file, folder, database, SECRET_KEY)
    with pytest.raises(BadInput, match="already holds data"):
        await backups.restore(file, folder, database, SECRET_KEY)
    async with postgres_snapshot(database) if database else sqlite_snapshot(folder / "batonflow.db") as restored:
        with read_archive(file) as (saved, _):
            assert await contents(restored) == await contents(saved)

    moved = Stack(folder.parent, database, database and nats_url)
    async with contextlib.AsyncExitStack() as cleanup:
        cleanup.push_async_callback(moved.close)
        await moved.restart()
        counts = "SELECT (SELECT count(*) FROM run), count(DISTINCT run), (SELECT count(*) FROM cause) FROM journal"
        assert len(set((await moved.server.app.database.fetch(counts))[0])) == 1
        assert (await moved.start(key="k"))["id"] == run["id"]
        done = await moved.act(run, "complete", "approve", wait=10)
        assert (done["status"], done["variables"]) == ("succeeded", {"名": "值"})


@embedded_only
async def test_a_run_with_files_finishes_after_the_copy(stack, tmp_path, postgres_url, nats_url, batonflow):
    await stack.restart(timezone="Asia/Shanghai")
    await stack.publish(chain(script("write", "echo 42 > f"), element("userTask", "wait"), script("read", "grep 42 f")))
    run = await stack.reaches(await stack.start(), "wait", "waiting")
    copy = ("copy", "--data", "data", "--database", postgres_url)
    assert "another server is using" in batonflow(*copy, code=2, BATONFLOW_SECRET_KEY=SECRET_KEY)
    await stack.stop_server(stack.server)
    assert "Copied 1 runs" in batonflow(*copy, BATONFLOW_SECRET_KEY=SECRET_KEY)
    assert "would run jobs twice" in batonflow("serve", "--data", "data", "--listen", "127.0.0.1:0", code=2)
    await stack.restart(database=postgres_url, nats=nats_url)
    assert (await stack.act(run, "complete", "wait", wait=20))["status"] == "succeeded"
    assert (await stack.get("cluster"))["timezone"] == "Asia/Shanghai"
    await stack.stop_server(stack.server)


@embedded_only
async def test_messages_and_waits_meet_after_the_copy(stack, postgres_url, nats_url, batonflow):
    await define_waiting(stack)
    waiting = await start_waiting(stack, 1)
    await send(stack, 2, id="early", variables={"n": 2})
    await stack.stop_server(stack.server)
    batonflow("copy", "--data", "data", "--database", postgres_url, BATONFLOW_SECRET_KEY=SECRET_KEY)
    await stack.restart(database=postgres_url, nats=nats_url)
    assert (await send(stack, 2, id="early"))["repeated"]
    assert (await send(stack, 1))["runs"] == [waiting["id"]]
    assert (await stack.start("job", {"order": 2}, wait=20))["variables"]["n"] == 2
    await stack.stop_server(stack.server)


@embedded_only
async def test_the_commands_carry_a_generated_key(stack, tmp_path, batonflow):
    await stack.restart(data=tmp_path / "batonflow-data", secret_key=None)
    assert "batonflow-data/secret-key" in batonflow("backup", "plain")
    assert "exists" in batonflow("backup", "plain", code=2)
    assert "holds the secret key" in batonflow("backup", "keyed", "--with-key")
    assert "no database in" in batonflow("backup", "x", "--data", "typo", code=2)
    batonflow("restore", "keyed", "--data", "new")
    key = (tmp_path / "batonflow-data/secret-key").read_text()
    assert (tmp_path / "new/secret-key").read_text() == key

    batonflow("restore", "plain", "--data", "bare", BATONFLOW_SECRET_KEY=key.strip())
    assert "Set BATONFLOW_SECRET_KEY" in batonflow("serve", "--data", "bare", "--listen", "127.0.0.1:0", code=2)
    assert not (tmp_path / "bare/secret-key").exists()


async def test_a_backup_never_vouches_for_a_key_that_cannot_restore_it(stack, tmp_path):
    file, data = tmp_path / "backup", tmp_path / "data"
    with pytest.raises(BadInput, match="not this database's"):
        await backups.back_up(file, data, stack.database, "an older key", True)
    assert not file.exists()
    assert "NOT the one in" in (await backups.back_up(file, data, stack.database, "an older key", False))[1]


def unpacked(data):
    """Some bits of a gzip file mean nothing, so flipping one does no damage."""
    with contextlib.suppress(OSError, EOFError, zlib.error):
        return gzip.decompress(data)


@embedded_only
async def test_a_damaged_file_is_refused_and_nothing_is_written(stack, tmp_path):
    await stack.play(chain(task("a")))
    await backups.back_up(tmp_path / "good", tmp_path / "data", None, SECRET_KEY, True)
    good = (tmp_path / "good").read_bytes()
    cut = [good[:length] for length in (0, 5, len(good) // 2, len(good) - 1)]
    flipped = [good[:at] + bytes([good[at] ^ 0x10]) + good[at + 1 :] for at in range(20, len(good), 41)]
    for damaged in (
        *cut,
        *(each for each in flipped if unpacked(each) != unpacked(good)),
        b"SQLite format 3\0",
        gzip.compress(b"other"),
    ):
        (tmp_path / "bad").write_bytes(damaged)
        with pytest.raises(BadInput, match="damaged"):
            await backups.restore(tmp_path / "bad", tmp_path / "new", None, None)
    assert not (tmp_path / "new").exists()


@embedded_only
async def test_every_table_but_the_leases_is_covered(stack):
    database = stack.server.app.database
    numbers = [row[0] for row in await database.fetch("SELECT number FROM migration")]
    names = {row[0] for row in await database.fetch("SELECT name FROM sqlite_master WHERE type = 'table'")}
    assert {table.name for table in tables_of(numbers)} == names - {"lease", "catalog_reader"}
    with pytest.raises(BadInput, match="newer Batonflow"):
        tables_of([*numbers, 9999])


async def test_a_backup_of_an_older_schema_is_upgraded_by_the_server(tmp_path):
    (tmp_path / "old").mkdir()
    old = Sqlite(tmp_path / "old" / "batonflow.db")
    for statement in (*schema_statements([1], old.column_types), "INSERT INTO migration VALUES (1)"):
        await old.fetch(statement)
    await old.close()
    await backups.back_up(tmp_path / "file", tmp_path / "old", None, None, False)
    await backups.restore(tmp_path / "file", tmp_path / "data", None, None)
    stack = Stack(tmp_path)
    async with contextlib.AsyncExitStack() as cleanup:
        cleanup.push_async_callback(stack.close)
        await stack.restart()
        assert (await stack.play(chain(task("a"))))["status"] == "succeeded"
