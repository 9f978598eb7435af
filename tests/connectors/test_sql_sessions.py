"""The SQL node: transactions, pools, stops and lost links."""

import asyncio
import contextlib
import sqlite3
import sys
from urllib.parse import urlsplit

import pytest

from batonflow.connectors.base import OutcomeLost, TaskFailed
from batonflow.schemas.connections import Connection
from tests.support import databases
from tests.support.databases import cancelled, everywhere, numbers, on, servers
from tests.support.servers import HOST, free_port

db = databases.db


@servers
async def test_a_select_is_read_only_unless_it_says_it_writes(db, kind):
    body = "insert into t (id) values (1);"
    await db.run(
        f"create function post() returns int as $$ {body} select 1 $$ language sql"
        if kind == "postgresql"
        else f"create function post() returns int begin {body} return 1; end"
    )
    await db.fails("`writes` input to true", "select post()")
    assert await db.value("select post()", writes=True) == await db.value("select count(*) from t") == 1


@on("mysql")
async def test_a_write_that_passes_for_part_of_a_select_does_not_run(db):
    task = db.task("select 5--1; drop table t")
    assert task.inputs.safe_to_repeat()
    await db.fails("`writes`", task.inputs.sql)
    assert await db.run("select * from t") == []


@on("postgresql")
async def test_autocommit(db):
    await db.fails("`autocommit`", "vacuum t")
    assert await db.value("vacuum t; insert into t (id) values (1); select id from t", autocommit=True) == 1
    with pytest.raises(OutcomeLost, match="Earlier work"):
        await db.run("insert into t (id) values (2); select 1 / 0", autocommit=True)


@on("mysql")
async def test_a_failure_after_an_implicit_commit_is_not_retried(db):
    await db.fails("Duplicate", "truncate t; insert into t (id) values (1), (1)")
    with pytest.raises(OutcomeLost, match="Earlier work"):
        await db.run("insert into t (id) values (1); create table u (a int); insert into t (id) values (1)")


@servers
async def test_sessions_are_reused_without_their_state(db, kind):
    identity, leave, find = {
        "postgresql": ("select pg_backend_pid()", "set my.a = 1", "select nullif(current_setting('my.a', true), '')"),
        "mysql": ("select connection_id()", "set @a = 1; set names latin1", "select @a"),
    }[kind]
    session = await db.value(identity)
    await db.run(f"{leave}; create temporary table scratch (a int)")
    assert await db.value(find) is None
    assert await db.value("select char_length('清算')") == 2
    await db.fails("exist", "select * from scratch")
    assert set(await asyncio.gather(*(db.value(identity) for _ in range(5)))) == {session}

    other = Connection(url=db.connection.url)
    kill = f"select pg_terminate_backend({session}, 5000)" if kind == "postgresql" else f"kill {session}"
    await db.run(kill, via=other)
    assert await db.value(identity) != session
    if kind == "mysql":
        await db.run("use mysql")
        assert await db.run("select * from t") == []


@servers
async def test_cancelling_stops_the_statement_on_the_server(db, kind):
    sleep, running = {
        "postgresql": ("select pg_sleep(600)", "pg_stat_activity where state = 'active' and query"),
        "mysql": ("select sleep(600)", "information_schema.processlist where info"),
    }[kind]

    async def sleepers():
        query = f"select count(*) from {running} like 'select %(600)'"
        return await db.value(query, via=Connection(url=db.connection.url))

    async def started():
        while not await sleepers():
            await asyncio.sleep(0.01)

    task = db.task(f"insert into t (id) values (1); {sleep}")
    await cancelled(db, task, started())
    assert not task.in_doubt
    assert await sleepers() == 0
    assert await db.value("select count(*) from t") == 0


@on("sqlite")
async def test_cancelling_stops_sqlite_at_work_or_waiting_for_a_lock(db, tmp_path):
    task = db.task(f"insert into t (id) values (1); select count(*) from {numbers('sqlite', 10**12)}")
    await cancelled(db, task, asyncio.sleep(0.2))
    assert not task.in_doubt
    with contextlib.closing(sqlite3.connect(tmp_path / "books.db", timeout=0)) as other:
        other.execute("begin exclusive")
        await cancelled(db, db.task("insert into t (id) values (2)"), asyncio.sleep(0.1))
        waiting = asyncio.create_task(db.run("insert into t (id) values (3)"))
        await asyncio.sleep(0.2)
    await waiting
    assert await db.run("select id from t") == [{"id": 3}]


@contextlib.asynccontextmanager
async def link_that_drops_after(db, word):
    """A connection whose link carries `word` to the server, then drops the answer and closes."""
    url = urlsplit(db.connection.url)

    async def relay(client_reader, client_writer):
        server_reader, server_writer = await asyncio.open_connection(url.hostname, url.port)
        seen = asyncio.Event()

        async def upstream():
            while data := await client_reader.read(65536):
                if word in data.lower().replace(b"autocommit", b""):
                    seen.set()
                server_writer.write(data)
            server_writer.close()

        sending = asyncio.create_task(upstream())
        while (data := await server_reader.read(65536)) and not seen.is_set():
            client_writer.write(data)
        sending.cancel()
        client_writer.close()
        server_writer.close()

    async with await asyncio.start_server(relay, HOST, 0) as proxy:
        yield Connection(url=db.connection.url.replace(str(url.port), str(proxy.sockets[0].getsockname()[1])))


@servers
async def test_only_a_link_lost_at_commit_leaves_the_outcome_unknown(db):
    async with link_that_drops_after(db, b"insert") as flaky:
        await db.fails("books", "insert into t (id) values (1)", via=flaky)
    async with link_that_drops_after(db, b"commit") as flaky:
        task = db.task("insert into t (id) values (2)", via=flaky)
        with pytest.raises(OutcomeLost, match="not known whether"):
            await db.connector.run(task)
    assert task.in_doubt
    assert await db.run("select id from t") == [{"id": 2}]


@on("postgresql", "sqlite")
async def test_a_refused_commit_is_a_known_failure(db):
    await db.run("create table child (id int references t (id) deferrable initially deferred)")
    await db.fails("(?i)foreign key", "insert into child values (1) returning id", file="posted.csv")
    assert list(db.folder.iterdir()) == []


@on("postgresql")
async def test_cancelling_during_commit_leaves_doubt(db):
    await db.run("""create function slow() returns trigger as $$ begin perform pg_sleep(60); return null; end $$
        language plpgsql;
        create constraint trigger slow after insert on t initially deferred for each row execute function slow()""")
    task = db.task("insert into t (id) values (1)")

    async def committing():
        while not task.in_doubt:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.1)

    await cancelled(db, task, committing())
    assert task.in_doubt


@everywhere
async def test_a_connection_can_be_tested(db, kind):
    product = {"postgresql": "PostgreSQL", "mysql": "MariaDB", "sqlite": "SQLite"}[kind]
    assert product in await db.connector.test(db.connection)


@servers
async def test_a_failed_login_hides_the_password(db, kind):
    address = db.connection.url.partition("@")[2]
    for wrong in (
        Connection(url=f"{kind}://ghost@{address}", password="hunter2"),
        Connection(url=f"{kind}://ghost:hunter2@{HOST}:{free_port()}/books"),
        Connection(url=f"{kind}://{HOST}:hunter2/x@{address}"),
    ):
        assert "hunter2" not in await db.fails("ghost|(?i:connect)|port", "select 1", via=wrong)
        with pytest.raises(TaskFailed):
            await db.connector.test(wrong)


@on("sqlite")
async def test_unusable_connections(db, tmp_path, monkeypatch):
    await db.fails("no file", "create table a (b)", via=Connection(url=f"sqlite://{tmp_path}/typo.db"))
    assert not (tmp_path / "typo.db").exists()
    assert await db.run("select * from t", via=Connection(url=f"sqlite:///{tmp_path}/books.db")) == []
    await db.fails("not a database", "select 1", via=Connection(url=f"ftp://{HOST}"))
    for scheme, driver in (("oracle", "oracledb"), ("mssql", "pymssql")):
        monkeypatch.setitem(sys.modules, driver, None)
        monkeypatch.delitem(sys.modules, f"batonflow.connectors.sql.{scheme}", raising=False)
        missing = Connection(url=f"{scheme}://{HOST}:{free_port()}/books")
        await db.fails(rf"pip install 'batonflow\[{scheme}\]'", "select 1", via=missing)
