"""Load nodes in a flow, and their preview, through a real server."""

import base64

from tests.support.diagrams import chain, task
from tests.support.gates import becomes, define
from tests.support.stacks import embedded_only


def load(id, outputs=None, **inputs):
    return task(id, "load", {"connection": "books", "table": "trade", **inputs}, outputs)


async def test_a_file_and_a_query_are_loaded_in_a_flow(stack, books):
    nodes = (
        task("make", "sql", {"connection": "books", "sql": "create table trade (id int, day date, amount numeric)"}),
        task("out", "sql", {"connection": "books", "sql": "select 1 as id, 0.1 as amount", "file": "a.csv"}),
        load("file", {"first": "${result}"}, file="*.csv", values='{"day": "${run.business_date}"}', expect_rows="1"),
        load(
            "copy",
            {"second": "${result.rows}"},
            source="books",
            query="select id + :step as id, amount from trade where day = :run.business_date",
            expect_sum='{"amount": 0.1, "id": ${step + 1}}',
        ),
    )
    await define(stack, "job", *nodes)
    run = await becomes(stack, await stack.start(variables={"step": 5}), "succeeded")
    assert run["variables"] == {"step": 5, "first": {"rows": 1, "rejected": 0}, "second": 1}


@embedded_only
async def test_a_control_total_that_is_null_fails_and_the_servers_files_are_out_of_reach(stack, books):
    run = await stack.play(chain(load("a", file="a.csv", expect_rows="${count}")), {"count": None})
    assert "expect_rows" in str(run["nodes"]) and run["status"] != "succeeded"
    run = await stack.play(chain(load("a", file="/proc/self/environ")))
    assert "forbidden_path" in str(run["nodes"])
    status, reply = await stack.publish(chain(load("a", source="books")), status=None)
    assert status >= 400 and "`source` and `query` go together" in str(reply)


async def test_a_preview_shows_rows_as_they_would_be_stored(stack, books):
    await stack.play(chain(task("a", "sql", {"connection": "books", "sql": "create table trade (id text, day date)"})))
    content = "编号,Day\nx,never\n" + "000001,30/09/2025\n" * 100_000
    body = {"name": "a.csv", "content": base64.b64encode(content.encode()).decode(), "job": "job"}
    inputs = {"connection": "books", "table": "trade"}
    shown = await stack.post("preview/load", body | {"inputs": inputs})
    assert shown["fields"] == ["编号", "Day"] and [column["field"] for column in shown["columns"]] == [None, "Day"]
    shown = await stack.post("preview/load", body | {"inputs": inputs | {"columns": '{"id": "编号", "day": 2}'}})
    assert shown["rows"] == [{"id": "000001", "day": "2025-09-30"}] * 20
    assert shown["problem"].startswith('a.csv, line 2, column day: "never" must be a date')
