"""When a run's sql parameters are read, and which values a resume and a rerun see."""

import pytest

from tests.support.gates import DAY, awaits, becomes, define, define_held, finish, queues
from tests.support.stacks import embedded_only


def query(text, **options):
    return {"type": "sql", "connection": "books", "value": text, **options}


def condition(text, **options):
    return {"type": "sql", "connection": "books", "sql": text, **options}


UNPAID = {"unpaid": query("select count(*) from ready")}


async def add_row(books):
    await books.execute(f"insert into ready values ('{DAY}', 'a')")


async def seen_by(stack, run):
    return (await stack.reaches(run, "work", "waiting"))["variables"]


async def test_a_queued_run_reads_its_queries_once_it_has_its_place(stack, books):
    await add_row(books)
    await define_held(stack, overlap="queue", parameters=UNPAID)
    first = await stack.start()
    assert await seen_by(stack, first) == {"unpaid": 1}
    second = await stack.start()
    await queues(stack, second)
    await books.execute("delete from ready")
    await finish(stack, first)
    assert await seen_by(stack, second) == {"unpaid": 0}


async def test_a_query_is_read_after_the_conditions_and_also_before_if_one_uses_it(stack, books):
    parameters = UNPAID | {
        "limit": query("select :unpaid + 1"),
        "note": query("select note from ready", required=True),
    }
    enough = condition("select 1 from ready having count(*) >= :limit")
    await define_held(stack, parameters=parameters, conditions={"enough": enough})
    run = await stack.start()
    await awaits(stack, run, "no row")
    assert (await stack.run(run))["variables"] == {"unpaid": 0, "limit": 1}
    await add_row(books)
    stack.advance(30)
    assert await seen_by(stack, run) == {"unpaid": 1, "limit": 2, "note": "a"}


async def test_a_run_keeps_its_place_while_it_waits_to_read_even_across_a_restart(stack, books):
    await stack.put("projects/root", {"pool": "books"})
    await define_held(stack, overlap="queue", parameters=UNPAID)
    first = await stack.start()
    await awaits(stack, first, "no executor in pool books")
    second = await stack.start()
    await queues(stack, second)
    await stack.restart(pools=("books",))
    assert await seen_by(stack, first) == {"unpaid": 0}
    assert (await stack.run(second))["status"] == "pending"
    await add_row(books)
    await finish(stack, first)
    assert await seen_by(stack, second) == {"unpaid": 1}


@embedded_only
@pytest.mark.parametrize(
    ("action", "fields", "unpaid"), [("resume", {}, 0), ("rerun", {"from": "last"}, 0), ("rerun", {}, 1)]
)
async def test_work_that_goes_on_keeps_its_values_and_a_whole_rerun_reads_afresh(stack, books, action, fields, unpaid):
    await define_held(stack, overlap="queue", parameters=UNPAID)
    failed = await finish(stack, await stack.start(), "failed")
    await add_row(books)
    again = await stack.act(failed, action, **fields)
    assert (await stack.until(again, lambda seen: seen["status"] != "pending"))["variables"]["unpaid"] == unpaid


@embedded_only
async def test_a_failed_query_frees_the_place_and_a_value_given_with_the_resume_replaces_it(stack, books):
    await define(stack, overlap="queue", parameters={"total": query("select * from missing")})
    given, read = [await stack.start(wait=10) for _ in range(2)]
    assert given["error_code"] == read["error_code"] == "bad_parameter"
    await books.execute("create table missing as select 1")
    assert (await stack.act(given, "resume", variables={"total": 7}, wait=10))["variables"] == {"total": 7}
    assert (await stack.act(read, "resume", wait=10))["variables"] == {"total": 1}


@embedded_only
async def test_a_variable_that_is_corrected_while_the_run_waits_reaches_its_conditions(stack, books):
    await add_row(books)
    await define(stack, conditions={"noted": condition("select 1 from ready where note = :note")})
    run = await stack.start(variables={"note": "wrong"})
    await awaits(stack, run, "no row")
    await stack.post(f"runs/{run['id']}/variables", {"variables": {"note": "a"}})
    await becomes(stack, run, "succeeded")


@embedded_only
async def test_queries_and_conditions_run_in_the_jobs_zone(stack, books):
    day = "cast(timestamptz '2027-01-04 00:30+08' as date)"
    conditions = {"day": condition(f"select {day} = date '2027-01-04'", give_up_after="PT0S")}
    await define(stack, timezone="Asia/Shanghai", parameters={"day": query(f"select {day}")}, conditions=conditions)
    run = await stack.start(wait=10)
    assert (run["status"], run["variables"]) == ("succeeded", {"day": "2027-01-04"})


@embedded_only
async def test_a_shape_keeps_a_list_of_one_row_a_list(stack, books):
    shaped = {shape: query("select note from ready", shape=shape) for shape in ("rows", "row", "value")}
    await define(stack, parameters=shaped)
    assert (await stack.start(wait=10))["variables"] == {"rows": [], "row": None, "value": None}
    await add_row(books)
    assert (await stack.start(wait=10))["variables"] == {"rows": [{"note": "a"}], "row": {"note": "a"}, "value": "a"}
    await add_row(books)
    assert "parameter row: the shape `row` needs at most one row" in (await stack.start(wait=10))["error"]
