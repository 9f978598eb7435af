"""Control totals do not pass for rows that the database has dropped."""

import pytest

from tests.support import databases, loads
from tests.support.databases import on
from tests.support.tasks import logged

db, load = databases.db, loads.load
FILE = "id,n\n1,10\n2,-5\n3,7\n"
TABLE = "create table c (id int primary key, n int);"
UPSERT = {"mode": "upsert", "key": "id"}
TOTALS = ({"expect_rows": 3}, {"expect_sum": {"n": 12}})


def trigger(body, event="before insert or update on c"):
    return (
        f"create function f() returns trigger language plpgsql as 'begin {body} end';"
        f"create trigger f {event} for each row execute function f();"
    )


async def check_refused(load, counted, file=FILE, table="c", **inputs):
    for totals in TOTALS:
        await load.fails(f"counts {counted} of the 3 rows as stored", file, table=table, **inputs, **totals)


@on("postgresql", "sqlite")
@pytest.mark.parametrize("inputs", [{}, UPSERT], ids=["append", "upsert"])
async def test_a_row_that_a_trigger_drops_is_not_counted(load, db, kind, inputs):
    dropping = {
        "postgresql": trigger("if new.n < 0 then return null; end if; return new;"),
        "sqlite": "create trigger f before insert on c when new.n < 0 begin select raise(ignore); end;"
        "create trigger g before update on c when new.n < 0 begin select raise(ignore); end",
    }
    await db.run(TABLE + dropping[kind])
    await check_refused(load, 2, **inputs)
    assert await load(FILE + "4,x\n", table="c", max_rejected=1, **inputs) == {"rows": 2, "rejected": 1}
    assert "counts 2 of the 3 rows" in logged(load.last)
    if inputs:
        await check_refused(load, 2, "id,n\n1,-1\n3,6\n5,7\n", **inputs)
        assert (await load("id\n1\n3\n5\n", table="c", expect_rows=3, **inputs))["rows"] == 3
    else:  # the duplicate makes it start again, and write in parts
        assert await load("id,n\n5,-1\n6,1\n1,1\n7,1\n", table="c", max_rejected=1) == {"rows": 2, "rejected": 1}


@on("postgresql")
async def test_a_rule_that_drops_an_upserted_row(load, db):
    await db.run(TABLE + "create rule r as on insert to c where new.n < 0 do instead nothing")
    await check_refused(load, 2, **UPSERT)


@on("postgresql")
async def test_tables_that_route_their_rows_are_loaded(load, db):
    await db.run(
        "create table p (id int, n int) partition by range (id); create table p1 partition of p default;"
        f"{TABLE} create table heir () inherits (c); {trigger('insert into heir select new.*; return null;')}"
    )
    assert (await load(FILE, table="p", expect_rows=3))["rows"] == 3
    await check_refused(load, 0)
    assert (await load(FILE, table="c"))["rows"] == len(await load.rows("c")) == 3


@on("postgresql", "sqlite")
async def test_a_view_is_loaded_but_cannot_be_counted(load, db, kind):
    passing_on = {
        "postgresql": trigger("insert into c select new.*; return new;", "instead of insert on v"),
        "sqlite": "create trigger f instead of insert on v begin insert into c values (new.id, new.n); end",
    }
    await db.run(f"{TABLE} create view v as select * from c; {passing_on[kind]}")
    await check_refused(load, 0, table="v")
    assert (await load(FILE, table="v"))["rows"] == len(await load.rows("c")) == 3


@on("sqlite")
@pytest.mark.parametrize("action", ["ignore", "replace"])
async def test_a_row_that_a_conflict_clause_loses(load, db, action):
    await db.run(f"create table c (id int primary key on conflict {action}, n int)")
    await check_refused(load, 2, FILE.replace("3,", "1,"))
    assert (await load(FILE, table="c", expect_rows=3))["rows"] == 3
