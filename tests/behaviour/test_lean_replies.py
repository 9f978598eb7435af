"""What a caller or an executor has no use for is not sent to it."""

import asyncio
import contextlib
import sqlite3

from batonflow.actors.executor.executor import Executor
from tests.support.diagrams import chain, each, task
from tests.support.messages import define_waiting, start_waiting


async def test_a_reply_without_nodes_is_otherwise_the_same(stack):
    await stack.publish(chain(task("add", outputs={"n": "${n + 1}"})))
    start = {"key": "once", "variables": {"n": 1}}
    short = await stack.post("jobs/job/runs", start, wait=20, nodes="false")
    whole = await stack.run(short)
    assert [node["id"] for node in whole["nodes"]] == ["start", "add", "end"]
    assert short == whole | {"nodes": []}
    assert await stack.get(f"runs/{short['id']}", nodes="false") == short
    assert await stack.post("jobs/job/runs", start, nodes="false") == short
    assert await stack.post("jobs/job/runs", start) == whole


async def test_each_who_waits_for_a_run_gets_the_form_that_they_asked_for(stack):
    await define_waiting(stack)
    run = await start_waiting(stack, 7)
    waits = [asyncio.create_task(stack.get(f"runs/{run['id']}", wait=20, nodes=nodes)) for nodes in ("true", "false")]
    assert (await stack.get(f"runs/{run['id']}", nodes="false"))["nodes"] == []
    for _ in range(2):  # the second is a repeat
        receipt = await stack.post("messages/paid", {"key": 7, "id": "a"}, wait=20, until="ended", nodes="false")
        assert [(each["status"], each["nodes"]) for each in receipt["results"]] == [("succeeded", [])]
    assert [len(view["nodes"]) for view in await asyncio.gather(*waits)] == [3, 0]


async def test_a_pass_is_sent_only_the_large_variables_that_its_sql_names(stack, tmp_path, monkeypatch):
    sent, start = [], Executor.start

    def note(executor, assignment, *rest):
        if assignment.node_id == "post":
            sent.append(sorted(assignment.variables.keys() & {"ids", "note", "small"}))
        start(executor, assignment, *rest)

    monkeypatch.setattr(Executor, "start", note)
    await stack.put("connections/books", {"url": f"sqlite:///{tmp_path}/books.db?mode=rwc"})
    create = task("create", "sql", {"connection": "books", "sql": "create table posting (id, size)"})
    insert = {"connection": "books", "sql": "insert into posting values (:id, length(:note))"}
    ids = [letter * 1000 for letter in "abc"]
    flow = chain(create, task("post", "sql", insert, loop=each("${ids}", "id", sequential=True)))
    run = await stack.play(flow, {"ids": ids, "note": "x" * 5000, "small": [1]})
    assert run["status"] == "succeeded", run["error"]
    assert sent == [["note", "small"]] * 3
    with contextlib.closing(sqlite3.connect(tmp_path / "books.db")) as books:
        assert books.execute("select * from posting").fetchall() == [(id, 5000) for id in ids]
