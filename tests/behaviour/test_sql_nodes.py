"""SQL nodes in a flow, through a real server."""

import pytest

from tests.support.diagrams import chain, task
from tests.support.gates import becomes, define
from tests.support.stacks import embedded_only, eventually


def sql(id, text, outputs=None, **inputs):
    return task(id, "sql", {"connection": "books", "sql": text, **inputs}, outputs)


async def test_a_moment_is_read_on_the_jobs_clock_and_no_row_leaves_no_old_value(stack, books):
    day = {"day": "${formatDate(result, 'yyyyMMdd')}", "moment": "${result}"}
    nodes = (
        sql("moment", "select timestamptz '2027-01-04 00:30+08'", day, shape="value"),
        sql("ann", "select 5 as balance", shape="row", set_variables="true"),
        sql("bob", "select 7 as balance where false", shape="row", set_variables="true"),
    )
    await define(stack, "job", *nodes, timezone="Asia/Shanghai")
    run = await becomes(stack, await stack.start(), "succeeded")
    assert run["variables"] == {"day": "20270104", "moment": "2027-01-04T00:30:00+08:00", "balance": None}


@embedded_only
async def test_a_copy_with_no_data_is_not_published(stack, books):
    status, reply = await stack.publish(chain(sql("load", "truncate t; copy t from stdin")), status=None)
    assert status >= 400 and "copies from STDIN" in str(reply)


SLOW_WRITE = "insert into t values (1); select pg_sleep(seconds) from pause"
STOPPED = {
    "a write": (SLOW_WRITE, {}, "succeeded", 1),
    "a procedure": ("call slowly()", {}, "unknown", 0),
    "a function": ("select pg_sleep(seconds) from pause", {"writes": "true"}, "unknown", 0),
    "autocommit": (SLOW_WRITE, {"autocommit": "true"}, "unknown", 1),
}


@pytest.mark.parametrize(("text", "inputs", "state", "rows"), STOPPED.values(), ids=STOPPED)
@embedded_only
async def test_only_a_confirmed_rollback_is_tried_again_after_a_shutdown(stack, books, text, inputs, state, rows):
    await books.execute("""
        create table t (n int); create table pause as select 600 as seconds;
        create procedure slowly() language sql as 'insert into t values (1); select pg_sleep(600)'
    """)
    sleeping = "select 1 from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'"
    await stack.publish(chain(sql("load", text, **inputs)))
    run = await stack.start()
    await eventually(lambda: books.fetchval(sleeping))
    await books.execute("update pause set seconds = 0")

    await stack.restart()

    await stack.reaches(run, "load", state)
    assert await books.fetchval("select count(*) from t") == rows
