"""The load node on real databases: all or nothing, with every value whole."""

import asyncio
import csv
from decimal import Decimal

import pytest

from batonflow.connectors.base import TaskFailed
from batonflow.schemas.connections import Connection
from tests.support import databases, loads
from tests.support.databases import HOSTILE, cancelled, everywhere, numbers, on, servers
from tests.support.tasks import logged

db, load = databases.db, loads.load
HEADER = "id,note,day,amount\n"
GOOD = HEADER + "1,000001,2025-09-30,10.50\n2,清算,20250929,-0.25\n3,,,\n"
ROWS = [
    (1, "000001", "2025-09-30", Decimal("10.5")),
    (2, "清算", "2025-09-29", Decimal("-0.25")),
    (3, None, None, None),
]


def many(count, first=1):
    return "".join(f"{n},note {n},2025-09-30,1.25\n" for n in range(first, first + count))


@everywhere
async def test_a_file_is_loaded_with_before_values_and_control_totals(load, db):
    assert await load(GOOD.encode("gbk"), encoding="gbk") == {"rows": 3, "rejected": 0}
    assert await load.rows() == ROWS and "Sent 3 rows to t" in logged(load.last)
    inputs = {
        "columns": {"id": "编号", "amount": 3},
        "values": {"day": "2025-09-30", "note": HOSTILE},
        "before": "delete from t where day = :run.business_date",
    }
    file = "编号,x,金额\n7,a,0.10\n8,b,0.20\n"
    await load.fails("there are 2 rows to load, but `expect_rows` is 3", file, **inputs, expect_rows=3)
    await load.fails("adds up to 0.3, but `expect_sum` is 0.31", file, **inputs, expect_sum={"amount": Decimal("0.31")})
    await load(file, **inputs, expect_rows=2, expect_sum={"amount": Decimal("0.30")})
    assert await load.rows() == [*ROWS[1:], *((n + 6, HOSTILE, "2025-09-30", Decimal(n) / 10) for n in (1, 2))]


@servers
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("9,a,2025-09-30,1.2345", 'column amount: "1.2345" must be a number with at most 2 decimal places$'),
        ("9,a,2025-09-30,12345678901", 'column amount: "12345678901" must be small enough'),
        ("9,a,2025-02-30,1", 'column day: "2025-02-30" must be a date'),
        ("9,a,2025-09-30,NaN", "column amount: .* set `null`"),
        ("1.5,a,2025-09-30,1", 'column id: "1.5" must be a whole number'),
        ("0x1F,a,2025-09-30,1", 'column id: "0x1F" must be a number'),
        ("2147483648,a,2025-09-30,1", "column id: .* must be from -2147483648 to 2147483647"),
        (",a,2025-09-30,1", "column id: an empty value must be filled in"),
        (f"9,{'a' * 200} ,2025-09-30,1", "column note: a long value must be at most 200 characters"),
    ],
    ids=["places", "size", "date", "nan", "fraction", "hex", "range", "null", "length"],
)
async def test_a_value_that_would_change_names_its_place(load, row, message):
    await load.fails(f"in.csv, line 5, {message}", f"{GOOD}{row}\n10,b,2025-09-30,1\n")


@everywhere
async def test_what_the_database_refuses_late_in_a_file_undoes_everything(load, db, kind):
    await load(GOOD)
    file = HEADER + many(40_000) + '\n7,"two\nlines",2025-09-30,1\n' + many(5, 50_000)
    place = r"lines \d+ to \d+" if kind == "mysql" else "line 40003"
    await load.fails(f"(?i)in.csv, {place}: .*(duplicate|unique)", file, before="delete from t")


@everywhere
async def test_upsert_updates_by_key_and_refuses_a_repeated_one(load):
    await load(GOOD)
    for _ in range(2):
        assert (await load("id,amount\n2,5\n4,6\n", mode="upsert", key="id"))["rows"] == 2
    assert await load.rows() == [ROWS[0], (2, "清算", "2025-09-29", 5), ROWS[2], (4, None, None, 6)]
    await load.fails("more than one row has id 2", "id,amount\n2,5\n2,6\n", mode="upsert", key="id")
    await load.fails("`key` names id, which is not loaded", "note\na\n", mode="upsert", key="id")


@everywhere
async def test_bad_rows_are_set_aside_up_to_the_limit(load, db):
    file = GOOD + "x,=1+1,,\n5,short\n6,fine,,\n"
    await load.fails("more rows are bad than the 1 of `max_rejected`", file, max_rejected=1)
    assert await load(file, max_rejected=2) == {"rows": 4, "rejected": 2}
    with (db.folder / "node-1.rejected.csv").open(encoding="utf-8-sig") as aside:
        _, first, second = csv.reader(aside)
    assert first == ["in.csv", "5", "id", "x", "must be a number", '["x","=1+1",null,null]']
    assert second[1] == "6" and "it has 2 fields, and 4 are expected" in second[4]


@everywhere
@pytest.mark.parametrize("mode", [{}, {"mode": "upsert", "key": "id"}], ids=["append", "upsert"])
async def test_rows_that_the_database_refuses_are_set_aside_too(load, db, mode):
    await db.run("create table c (id int primary key, note varchar(60) unique, amount int check (amount > 0))")
    await db.run("insert into c values (0, 'old', 1)")
    good = "".join(f"{n},n{n:050},1\n" for n in range(4, 10_000))  # more than one batch
    file = f"id,note,amount\n1,n1,-5\n2,n2,x\n3,n3,1\n{good}10000,n3,7\n10001,old,1\n"
    inputs = {"table": "c", "before": "delete from c", **mode}
    await load.fails("more rows are bad than the 2 .* line 10001: ", file, max_rejected=2, **inputs)
    expected = {"expect_rows": 9998, "expect_sum": {"amount": Decimal(9998)}}
    assert await load(file, max_rejected=3, **expected, **inputs) == {"rows": 9998, "rejected": 3}
    assert await db.value("select count(*) from c") == await db.value("select sum(amount) from c") == 9998
    with (db.folder / "node-1.rejected.csv").open(encoding="utf-8-sig") as aside:
        found = {row["line"]: row for row in csv.DictReader(aside)}
    assert found.keys() == {"2", "3", "10001"} and found["10001"]["row"] == '["10000","n3","7"]'
    assert "constraint" in found["2"]["cause"].lower()


@on("sqlite")
async def test_bad_rows_do_not_hide_a_file_that_was_misread(load):
    await load(GOOD)
    inputs = {"max_rejected": 10, "before": "delete from t"}
    await load.fails("line 3, .* Set `date_format`", "id,day\n1,01/01/2025\n2,01/02/2025\n", **inputs)
    await load.fails("line 3, .* Set `decimal`", 'id,amount\n1,7\n2,"1,234"\n', **inputs)
    await load.fails("every row is bad, .* line 2, column day", "id,day\n1,0930\n2,0929\n", **inputs)
    assert await load("id,day\n1,0930\n", expect_rows=0, **inputs) == {"rows": 0, "rejected": 1}
    assert await load("id,day\n", **inputs) == {"rows": 0, "rejected": 0}


@on("sqlite")
async def test_a_control_character_is_a_delimiter_by_its_code(load):
    await load(GOOD.replace(",", "\x01"), delimiter=r"\x01")
    assert await load.rows() == ROWS


@on("sqlite")
async def test_a_files_totals_count_its_bad_rows(load):
    file = HEADER + "1,a,,10.10\n2,b,2025-02-30,20.21\nSubtotal,,,30.31\n3,c,,1.11\nTotal,,,{}\n"
    await load.fails("totals that could not be confirmed", file.format("31.43"), max_rejected=2)
    assert await load(file.format("31.42"), max_rejected=2) == {"rows": 2, "rejected": 2}


@on("postgresql")
async def test_only_a_refusal_of_the_row_itself_is_set_aside(load, db):
    await db.run("create type side as enum ('buy'); create table e (id int primary key, side side)")
    inputs = {"table": "e", "max_rejected": 5, "mode": "upsert", "key": "id"}
    query = "select * from (values (1, 'buy'), (2, 'sell')) v (id, side)"
    assert await load(source=db.connection, query=query, **inputs) == {"rows": 1, "rejected": 1}
    await load.fails("more than one row has id 2", "id,side\n1,sell\n2,buy\n2,buy\n", **inputs)
    await db.run(
        "create function broken() returns trigger language plpgsql as 'begin delete from missing; end'; "
        "create trigger broken before insert on e for each row execute function broken()"
    )
    await load.fails('"missing" does not exist', "id\n7\n", **inputs)


@servers
async def test_a_number_that_a_float_would_round_is_refused(load, db, kind):
    await db.run("create table f (id int, a float4, b float8)")
    await load("id,a,b\n1,0.1,0.10000000000000001\n2,12345.60,1234567.891\n4,1e-3,0.30000000000000004\n", table="f")
    assert await db.value("select count(*) from f") == 3
    for column, value in (("a", "1234567.89"), ("a", "16777217"), ("a", "1e-60"), ("b", "9007199254740993")):
        await load.fails(f'column {column}: "{value}" .* it would become', f"{column}\n{value}\n", table="f")
    if kind == "postgresql":
        await db.run("create table g (a real[])")
        await load.fails("would become 16777216", 'a\n"[0.5, 16777217]"\n', table="g")


@everywhere
async def test_a_query_on_each_kind_of_database_is_loaded(load, db, postgres, mariadb, tmp_path):
    urls = {"postgresql": postgres.url, "mysql": mariadb.create_database(), "sqlite": f"sqlite://{tmp_path}/s?mode=rwc"}
    for kind, url in urls.items():
        query = f"select n as id, :note as note, :run.business_date as day from {numbers(kind, 9000)} where n > :least"
        inputs = {"source": Connection(url=url), "variables": {"note": HOSTILE + "$1", "least": 10}}
        assert (await load(query=query, before="delete from t", **inputs))["rows"] == 8990
        assert (await load.rows())[0] == (11, HOSTILE + "$1", "2025-09-30", None)
        await load.fails('connection "other"', query="select id from missing", **inputs)
    query = "select n + 10000 as id, 1 / (90000 - n) as amount from generate_series(1, 90000) n"
    await load.fails('"other": division by zero', query=query, source=Connection(url=postgres.url))
    await load.fails("must be a select", query="delete from t", source=db.connection)


@servers
@pytest.mark.parametrize("count", [1000, 600_000], ids=["all sent", "while sending"])
async def test_a_stopped_load_is_rolled_back_and_its_session_serves_again(load, db, kind, count):
    await load(GOOD)
    sleep = {
        "postgresql": "create function slow() returns trigger language plpgsql as "
        "'begin perform pg_sleep(60); return new; end'; "
        "create trigger slow before insert on t for each row when (new.id = 500) execute function slow()",
        "mysql": "create trigger slow before insert on t for each row set @a = if(new.id = 500, sleep(60), 0)",
    }
    await db.run(sleep[kind])
    sleeping = {
        "postgresql": "select 1 from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()",
        "mysql": "select 1 from information_schema.processlist where state = 'User sleep' and db = database()",
    }

    async def asleep():
        while not await db.run(sleeping[kind]):
            await asyncio.sleep(0.02)

    task = load.task(HEADER + many(count), before="delete from t")
    await cancelled(load, task, asleep())
    assert task.rolled_back and not task.in_doubt and await load.rows() == ROWS
    assert (await load(HEADER + many(1, 9)))["rows"] == 1


@on("postgresql")
async def test_a_load_that_is_stopped_while_its_source_is_slow_is_rolled_back(load, db):
    await load(GOOD)
    slow = "case when n = 50000 then pg_sleep(60) end"
    query = f"select n as id, repeat('x', 99) || coalesce(({slow})::text, '') as note from generate_series(9, 50000) n"

    async def copying():
        both = "wait_event = 'PgSleep' or query like 'copy \"t\"%'"
        while (
            await db.value(f"select count(*) from pg_stat_activity where datname = current_database() and ({both})") < 2
        ):
            await asyncio.sleep(0.02)

    task = load.task(source=db.connection, query=query, before="delete from t")
    await cancelled(load, task, copying())
    assert task.rolled_back and not task.in_doubt and await load.rows() == ROWS
    assert not await db.run(
        "select 1 from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"
    )


@on("mysql")
async def test_mysql_refuses_what_it_could_not_undo_and_loads_without_local_infile(load, db, mariadb):
    await load.fails("commits at TRUNCATE", GOOD, before="truncate t")
    await db.run("create table m (id int) engine = MyISAM; create table e (side enum('buy'))")
    await load.fails("MyISAM table", "id\n1\n", table="m")
    await load.fails("in.csv, line 3: Data truncated for column 'side'", "side\nbuy\nsell\n", table="e")
    assert mariadb.sql("show global status like 'Com_load'") != "Com_load\t0"
    mariadb.sql("set global local_infile = 0")
    try:
        await load(GOOD)
    finally:
        mariadb.sql("set global local_infile = 1")
    assert await load.rows() == ROWS


@servers
async def test_times_are_read_in_the_jobs_zone(load, db, kind):
    await db.run(f"create table z (id int, at {'timestamptz' if kind == 'postgresql' else 'timestamp null'})")
    file = "id,at\n1,2025-01-30 09:00:00\n2,2025-07-30 09:00:00\n3,2025-07-30T13:00:00Z\n4,7/30/2025 9:00 PM\n"
    await load(file, table="z", zone="America/New_York")
    found = [at[:16] for _, at in await load.rows("z")]
    assert found == ["2025-01-30T14:00", "2025-07-30T13:00", "2025-07-30T13:00", "2025-07-31T01:00"]


@on("sqlite")
async def test_a_missing_file_or_table_is_named(load):
    await load.fails(r"no file matches \*.dbf", None, "*.dbf")
    with pytest.raises(TaskFailed, match='"books" has no table nothing'):
        await load(GOOD, table="nothing")
    with pytest.raises(TaskFailed, match="`table` must be a name"):
        await load(GOOD, table="t; drop table t")
