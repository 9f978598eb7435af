"""The SQL node against real PostgreSQL, MariaDB and SQLite."""

import asyncio
import contextlib
import csv
import datetime
import sqlite3
import sys
import time
import tracemalloc
from decimal import Decimal
from urllib.parse import urlsplit

import openpyxl
import pytest

from schemas.connections import Connection
from schemas.nodes.sql import SqlInputs
from tests.support.mariadb import MariaDB
from tests.support.servers import HOST, free_port
from tests.support.tasks import make_task
from transport.connectors import load_connector
from transport.connectors.base import ConnectorSettings, OutcomeLost, TaskFailed

HOSTILE = "a'b\"c\\ \n; drop table t; -- ${x} :x {{x}} %s ? ../<b> 清算😀"


def on(*kinds):
    return pytest.mark.parametrize("kind", kinds)


everywhere, servers = on("postgresql", "mysql", "sqlite"), on("postgresql", "mysql")


class Database:
    def __init__(self, url, tmp_path):
        self.connection = Connection(url=url, pool_size=1)
        self.tmp_path = tmp_path
        self.folder = tmp_path / "run-1"
        self.connector = load_connector("sql", ConnectorSettings(tmp_path))

    def task(self, sql, variables=None, *, secrets=None, via=None, **inputs):
        inputs = SqlInputs(connection="books", sql=sql, **inputs)
        return make_task(inputs, self.tmp_path, connection=via or self.connection, variables=variables, secrets=secrets)

    async def run(self, sql, variables=None, **options):
        return await self.connector.run(self.task(sql, variables, **options))

    async def value(self, sql, variables=None, **options):
        return await self.run(sql, variables, shape="value", **options)

    async def fails(self, message, sql, variables=None, **options):
        task = self.task(sql, variables, **options)
        with pytest.raises(TaskFailed, match=message) as failure:
            await self.connector.run(task)
        assert '"books"' in str(failure.value) and not task.in_doubt
        return str(failure.value)


@pytest.fixture(scope="session")
def mariadb():
    with MariaDB() as server:
        yield server


@pytest.fixture
async def db(kind, request, tmp_path):
    if kind == "sqlite":
        url = f"sqlite://{tmp_path}/books.db?mode=rwc"
    elif kind == "mysql":
        pytest.importorskip("asyncmy")
        url = request.getfixturevalue("mariadb").create_database()
    else:
        url = request.getfixturevalue("postgres").create_database()
    database = Database(url, tmp_path)
    await database.run("create table t (id int primary key, note varchar(200), day date, amount decimal(12,2))")
    yield database
    await database.connector.close()


def numbers(kind, count):
    """A table of 1 to `count`, whose column is n."""
    return {
        "postgresql": f"generate_series(1, {count}) n",
        "mysql": f"(select seq n from seq_1_to_{count}) s",
        "sqlite": f"(with recursive s(n) as (select 1 union all select n + 1 from s limit {count}) select n from s)",
    }[kind]


async def cancelled(db, task, after):
    running = asyncio.create_task(db.connector.run(task))
    await after
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running


@everywhere
async def test_shapes_and_counts(db):
    assert await db.run("insert into t (id, note) values (1, 'a'), (2, 'b')") == 2
    assert await db.run("update t set note = 'a' where id = 1") == 1
    assert await db.run("select id, note from t order by id") == [{"id": 1, "note": "a"}, {"id": 2, "note": "b"}]
    assert await db.run("select id from t order by id", shape="row", limit=1) == {"id": 1}
    assert await db.value("select count(*) from t") == 2
    assert [await db.run("select id from t where id = 9", shape=s) for s in ("value", "row", "rows")] == [
        None,
        None,
        [],
    ]
    await db.fails("at most one row", "select id from t", shape="value")
    await db.fails("one column", "select id, note from t", shape="value")
    await db.fails("named id", "select id, note as id from t")
    task = db.task("select id, note from t where id = 2", shape="row", set_variables=True)
    await db.connector.run(task)
    assert task.outputs == {"id": 2, "note": "b"}


@everywhere
async def test_statements_share_one_transaction(db):
    script = "insert into t (id, note) values (1, ';'); -- a; b\r\ninsert into t (id) values (:id);\r\n"
    await db.fails("statement at line 2", script, {"id": 1})
    assert await db.value("select count(*) from t") == 0
    assert await db.run(script, {"id": 2}) == 2
    await db.fails("at most one row", "insert into t (id) values (3); select id from t", shape="row")
    assert await db.value("select * from t; delete from t where id = 2; select note from t") == ";"


@everywhere
async def test_values_stay_values(db):
    await db.run("insert into t (id, note) values (:item.id, :note)", {"item": {"id": 1}, "note": HOSTILE})
    query = "select note from t where note = :note and '? 100% :x' like '?%' and (:any is null or id = :any)"
    assert await db.value(query, secrets={"note": HOSTILE}, params={"any": None}) == HOSTILE
    assert await db.value("select '100%'") == "100%"
    await db.fails("no value for nots. Did you mean note", "select :nots", {"note": 1})


@everywhere
async def test_values_take_the_columns_type(db):
    await db.run(
        "insert into t values (:id, :n, :day, :amount)", {"id": "7", "n": 0, "day": 20250930, "amount": "-1.5"}
    )
    await db.run("insert into t (id, note) values (8, 'abc')")
    row = await db.run(
        "select * from t where day = :run.business_date and day = :day", {"day": "20250930"}, shape="row"
    )
    assert row == {"id": 7, "note": "0", "day": "2025-09-30", "amount": Decimal("-1.5")}
    assert await db.run("select id from t where note = :n", {"n": 0}) == [{"id": 7}]
    await db.fails(':x is "1.9", but must be a whole', "insert into t (id) values (:x)", {"x": Decimal("1.9")})
    await db.fails("a whole number", "update t set id = :x where id = 7", {"x": "1.9"})
    await db.fails("a date", "update t set day = :x", {"x": 20250231})


@servers
async def test_nothing_is_rounded_or_cut_to_fit(db):
    await db.fails("2 decimal places", "insert into t (id, amount) values (1, :x)", {"x": Decimal("1.005")})
    await db.fails("too long", "insert into t (id, note) values (1, :x)", {"x": "x" * 201})
    await db.run("insert into t (id, amount) values (1, round(:x, 2))", {"x": Decimal("1.005")})
    assert await db.value("select amount from t") == Decimal("1.01")


@servers
async def test_every_digit_survives(db):
    values = {"a": 1909198862420847982, "b": Decimal("1234567891011.1213141"), "c": 10000}
    await db.run(
        "create table n (a decimal(30), b decimal(30,7), c decimal(10)); insert into n values (:a, :b, :c)", values
    )
    assert repr(await db.run("select * from n where a = :a and b = :b", values, shape="row")) == repr(values)


@on("sqlite")
async def test_sqlite_keeps_long_numbers_or_says_why_not(db):
    values = {"a": 1909198862420847982, "b": Decimal("1234567891011.1213141")}
    await db.run("create table n (a numeric, b text); insert into n values (:a, :b)", values)
    assert await db.run("select * from n") == [{"a": values["a"], "b": str(values["b"])}]
    await db.fails("TEXT column", "insert into n (a) values (:b)", values)


@on("postgresql")
async def test_postgresql_types(db):
    await db.run("create type side as enum ('buy'); create domain qty as int; create table o (s side, q qty)")
    assert await db.run("insert into o values (:s, :q) returning *", {"s": "buy", "q": "3"}) == [{"s": "buy", "q": 3}]
    query = "select :j::jsonb j, :i::interval i, :r::real r, :n::numeric[] n, :b::bytea b, :t::time t, :ok::bool ok"
    values = {"j": {"a": [Decimal("0.10")]}, "i": "1 mon", "r": Decimal("0.1"), "n": [Decimal("0.1"), None]}
    values |= {"b": "AP8=", "t": "15:00:00", "ok": True}
    assert await db.run(query, values, shape="row") == values
    await db.fails("Give the parameter a type", "select :a * :a", {"a": 1})
    await db.fails("0x00", "insert into t (id, note) values (1, :x)", {"x": "a\0"})
    assert await db.run("select * from t; drop table t; do $$ begin perform 1; end $$") == 0


@on("mysql")
async def test_mysql_types(db):
    await db.run("create table o (t time, b blob); insert into o values (:t, :b)", {"t": "15:00", "b": "AP8="})
    assert await db.run("select * from o") == [{"t": "15:00:00", "b": "AP8="}]
    assert await db.value("select :x", {"x": {"a'": 1}}) == '{"a\'":1}'
    await db.run("create procedure p(x int) begin select x; insert into t (id) values (x); end")
    assert await db.value("call p(:x)", {"x": 4}) == await db.value("select id from t") == 4
    await db.fails("Duplicate", "call p(4)")
    await db.fails("more than 1 row", "select (select seq from seq_1_to_2 where s.seq > 999) from seq_1_to_1000 s")


@on("postgresql")
async def test_a_naive_time_is_read_in_the_databases_zone(db, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        read = await db.value("set time zone 'Asia/Shanghai'; select :t::timestamptz", {"t": "2025-09-30 15:00"})
    time.tzset()
    assert read == "2025-09-30T07:00:00+00:00"


@everywhere
async def test_lists_and_computed_names(db):
    await db.run("create table trade_20250930 (id int); insert into trade_{{day}} values (1), (2)", {"day": 20250930})
    count = "select count(*) from trade_{{run.business_date}} where id "
    for ids, matches in (([1, "2", 3], 2), ([], 0), (2, 1), (list(range(2, 40_000)), 1)):
        assert await db.value(count + "in (:ids)", {"ids": ids}) == matches
        assert await db.value(count + "not in (:ids)", {"ids": ids}) == 2 - matches
    await db.fails("letters, digits", "select * from trade_{{day}}", {"day": "1; drop table t"})
    await db.fails("(?i)column", "delete from trade_20250930 where {{column}} = 1", {"column": 1})


@everywhere
async def test_a_batch(db):
    script = "delete from t where day = :day; insert into t (id, note, day) values (:id, :note, :day)"
    rows = [{"id": n, "note": HOSTILE} for n in range(2500)]
    variables = {"day": 20250930, "id": 1, "note": "not a row's"}
    assert await db.run(script, variables, rows=rows) == 2500
    await db.fails("row 2501 .* no value for :note", script, variables, rows=[*rows, {"id": -1}])
    await db.fails("row 2 .* whole number", script, variables, rows=[rows[0], {"id": "1.9", "note": ""}])
    await db.fails("none of a row's fields", "delete from t", rows=rows)
    assert await db.value("select count(*) from t where note = :note", {"note": HOSTILE}) == 2500
    assert await db.run("update t set note = :1 where id in (:2)", rows=[["a", [1, 2]], {"x": "b", "y": [-1]}]) == 2
    assert await db.run(script, variables, rows=[]) == 2500
    assert await db.value("select count(*) from t") == 0


@on("mysql")
async def test_a_mysql_batch_binds_after_its_values(db):
    upsert = "insert into t (id) values (:id) on duplicate key update note = concat(:note, '%')"
    await db.run(upsert, rows=[{"id": 1, "note": "a"}, {"id": 1, "note": "b"}])
    assert await db.value("select note from t") == "b%"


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
async def test_large_results_are_exported_whole_or_refused(db, kind):
    endless = f"select n, '{'x' * 5000}' as pad from {numbers(kind, 10**9)}"
    if kind == "postgresql":  # in FROM, it would build the whole series first
        endless = "select generate_series(1, 1000000000) n, repeat('x', 5000) pad"
    await db.fails("16 MiB.*`file`", endless)
    assert [row["n"] for row in await db.run(endless, limit=2)] == [1, 2]
    assert await db.run(f"select n from {numbers(kind, 170_000)}", file="out/all.csv") == 170_000
    assert (db.folder / "out/all.csv").read_text().split() == ["n", *map(str, range(1, 170_001))]
    tracemalloc.start()
    await db.run(endless, file="wide.csv", limit=10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (db.folder / "wide.csv").stat().st_size / 3

    await cancelled(db, db.task(endless, file="out/all.csv"), asyncio.sleep(0.1))
    assert [(path.name, path.read_text()[:4]) for path in (db.folder / "out").iterdir()] == [("all.csv", "n\n1\n")]


@on("postgresql")
async def test_exported_cells(db):
    texts = ["=1+1", "+86", "-2+3", "@SUM(A1)", "\t=1", "<r><t>x</t></r>", "http://a", "000001", HOSTILE]
    query = """select unnest(:texts::text[]) as "=text", -5.20 as loss, 1909198862420847982 as id,
        1234567891011.1213141 as amount, 0.00000001 as tiny, date '2025-09-30' as day, null as nothing"""
    for name in ("r.csv", "r.xlsx"):
        assert await db.run(query, {"texts": texts}, file=name) == len(texts)

    with (db.folder / "r.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert [header[0], *(row[0] for row in rows)] == ["'=text", *("'" + text for text in texts[:5]), *texts[5:]]
    assert rows[0][1:] == ["-5.20", "1909198862420847982", "1234567891011.1213141", "0.00000001", "2025-09-30", ""]

    rows = list(openpyxl.load_workbook(db.folder / "r.xlsx").active.rows)
    assert [(row[0].value, row[0].data_type) for row in rows] == [(text, "s") for text in ["=text", *texts]]
    day = datetime.datetime(2025, 9, 30)
    assert [cell.value for cell in rows[1][1:]] == [
        -5.2,
        "1909198862420847982",
        "1234567891011.1213141",
        1e-8,
        day,
        None,
    ]


@on("sqlite")
async def test_export_edges(db, monkeypatch):
    assert await db.run("select id, note from t", file="empty.csv") == 0
    await db.run("select '清算' as a", file="gbk.csv", encoding="gbk")
    await db.fails("cannot be written in gbk", "select '😀'", file="gbk.csv", encoding="gbk")
    await db.fails("32,767", "select :x", {"x": "x" * 40_000}, file="long.xlsx")
    monkeypatch.setattr("transport.connectors.sql.xlsx_file.MAX_ROWS", 10)
    await db.fails("at most 10 rows", f"select n from {numbers('sqlite', 10)}", file="long.xlsx")
    await db.fails(".csv or .xlsx", "select 1", file="a.txt")
    await db.fails("cannot write", "select 1", file="empty.csv/a.csv")
    await db.fails("no rows", "delete from t", file="a.csv")
    files = {path.name: path.read_bytes() for path in db.folder.iterdir()}
    assert files == {"empty.csv": b"id,note\r\n", "gbk.csv": "a\r\n清算\r\n".encode("gbk")}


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
        missing = Connection(url=f"{scheme}://{HOST}:{free_port()}/books")
        await db.fails(rf"pip install 'batonflow\[{scheme}\]'", "select 1", via=missing)
