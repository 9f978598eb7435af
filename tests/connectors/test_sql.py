"""The SQL node: statements, parameters and results."""

from decimal import Decimal

from tests.support import databases
from tests.support.databases import HOSTILE, everywhere, on, servers

db = databases.db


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
async def test_variables_are_null_when_there_is_no_row(db):
    for columns, shape in (("id, note", "row"), ("note", "value")):
        task = db.task(f"select {columns} from t", shape=shape, set_variables=True)
        assert await db.connector.run(task) is None
        assert task.outputs == dict.fromkeys(columns.split(", "))
    await db.fails("returns no columns", "delete from t", shape="row", set_variables=True)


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
    await db.fails("is a record", "select row(1, 2.5) r")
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


@everywhere
async def test_a_batch_may_be_empty(db):
    await db.run("insert into t (id) values (1)")
    assert await db.run("delete from t; insert into t (id) values (:id)", rows=[]) == 1
    assert await db.value("select count(*) from t") == 0


@on("postgresql", "sqlite")
async def test_a_batch_counts_its_rows_whatever_its_form(db):
    rows = [{"id": 1}, {"id": 2}]
    assert await db.run("insert into t (id) values (:id) returning id", rows=rows) == 2
    assert await db.run("with one as (select 1) delete from t where id = :id", rows=[*rows, {"id": 3}]) == 2
