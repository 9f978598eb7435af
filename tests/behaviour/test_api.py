"""Starting and listing runs, and what bad requests get."""

import asyncio
import json
from pathlib import Path

import pytest

from batonflow.schemas.errors import Unavailable
from batonflow.schemas.limits import MAX_DIAGRAM_BYTES, MAX_REQUEST_BYTES, MAX_VARIABLES_BYTES
from batonflow.schemas.values import decode_json
from tests.support.diagrams import chain, element, task
from tests.support.stacks import embedded_only

GOOD = chain(task("work"))


async def test_one_key_makes_one_run_whatever_races_or_restarts(stack):
    await stack.publish(GOOD)
    await stack.publish(GOOD, "other")
    ids = {run["id"] for run in await asyncio.gather(*(stack.start(key="eod-1") for _ in range(20)))}
    await stack.restart()
    assert ids == {(await stack.start(key="eod-1"))["id"]}
    assert (await stack.start("other", key="eod-1"))["id"] not in ids
    assert len((await stack.get("runs", job="job"))["items"]) == 1


async def test_runs_are_listed_newest_first_by_pages(stack):
    await stack.publish(GOOD)
    ids = [(await stack.start(wait=10))["id"] for _ in range(5)]
    first = await stack.get("runs", limit=3)
    second = await stack.get("runs", limit=3, cursor=first["next"])
    assert ([run["id"] for run in first["items"] + second["items"]], second["next"]) == (ids[::-1], None)
    assert (await stack.get("runs?status=failed"))["items"] == []


async def test_a_live_run_keeps_its_version(stack):
    await stack.publish(chain(element("userTask", "wait"), task("old")))
    run = await stack.start()
    assert (await stack.publish(chain(task("new"))))["version"] == 2
    await stack.restart()
    run = await stack.act(run, "complete", "wait", wait=10)
    assert (run["version"], [visit["id"] for visit in run["nodes"]]) == (1, ["start", "wait", "old", "end"])


@pytest.mark.parametrize(
    ("xml", "status", "cause"),
    [
        (b"<definitions", 422, "XML"),
        (b"", 422, "empty"),
        (b'<!DOCTYPE d [<!ENTITY e "x">]>' + GOOD, 422, "DTD"),
        (chain(element("complexGateway", "odd")), 422, "complexGateway"),
        (chain(task("work", outputs={"n": "${1 +}"})), 422, "${1 +}"),
        (chain(task("work", "http", {"ur": "/x"})), 422, "url"),
        (GOOD + b" " * MAX_DIAGRAM_BYTES, 413, "MiB"),
        (b" " * (MAX_REQUEST_BYTES + 1), 413, "MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@embedded_only
async def test_a_bad_diagram_is_refused_and_changes_nothing(stack, xml, status, cause):
    await stack.publish(GOOD)
    assert cause in json.dumps(await stack.publish(xml, status=status))
    assert await stack.get("jobs/job/flow") == GOOD.decode()
    await stack.publish(xml, "new", status=status)
    await stack.post("jobs/new/runs", status=404)


@embedded_only
@pytest.mark.parametrize(
    "body",
    [
        b"{",
        b"[]",
        b'{"variables": 3}',
        b'{"varaibles": {}}',
        b'{"business_date": "03/04/2027"}',
        b'{"at": "soon"}',
        b'{"variables": {"x": 1e999999}}',
        b'{"variables": {"x": "\xff"}}',
        b'{"variables": {"x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}}",
    ],
    ids=lambda body: body[:30].decode("latin-1"),
)
async def test_a_bad_start_is_refused(stack, body):
    await stack.publish(GOOD)
    await stack.post("jobs/job/runs", body, status=422)
    assert (await stack.get("runs"))["items"] == []


@embedded_only
async def test_variables_past_the_limit_fail_their_node_alone(stack):
    flow = chain(task("twice", outputs={"copy": "${big}"}))
    run = await stack.play(flow, {"big": "x" * (MAX_VARIABLES_BYTES // 2 + 1)})
    assert run["status"] == "failed" and "16 MiB" in run["error"]
    run = await stack.start(variables={"big": "x" * (MAX_VARIABLES_BYTES // 2 - 100)}, wait=20)
    assert run["status"] == "succeeded"


async def test_unknown_things_get_404(stack):
    run = await stack.play(GOOD)
    for path in ("runs/nope", f"runs/{'f' * 24}", f"runs/{'0' * 24}/logs", "jobs/nope/flow", "nothing"):
        await stack.get(path, status=404)
    assert "work" in (await stack.act(run, "retry", "wrok", status=404))["detail"]


@embedded_only
async def test_the_expression_preview_gives_the_reference_answers(stack):
    for line in (Path(__file__).parents[1] / "vectors" / "el.jsonl").read_text("utf-8").splitlines():
        case = decode_json(line)
        body = {"expression": case["expression"], "variables": case["variables"]}
        reply = await stack.post("preview/expression", body, status=422 if case.get("error") else 200)
        if not case.get("error"):
            assert (reply["value"], type(reply["value"])) == (case["value"], type(case["value"])), case["expression"]


@embedded_only
async def test_the_template_preview_gives_the_reference_answers(stack):
    for line in (Path(__file__).parents[1] / "vectors" / "freemarker.jsonl").read_text("utf-8").splitlines():
        case = decode_json(line)
        body = {"template": case["template"], "data": case["data"]}
        reply = await stack.post("preview/template", body, status=422 if case.get("error") else 200)
        assert case.get("output") == reply.get("output"), case["template"]


@embedded_only
async def test_a_server_whose_database_keeps_failing_says_so_instead_of_hanging(stack):
    await stack.server.app.database.fetch("DROP TABLE outbox")
    with pytest.RaisesGroup(pytest.RaisesExc(Unavailable, match="no such table: outbox"), flatten_subgroups=True):
        await stack.restart(startup_wait=0.5)


async def test_any_text_survives_a_shared_commit(stack):
    await stack.publish(chain(element("userTask", "wait")))
    reasons = ["plain", "NULL", 'a "b", {c}', "back\\slash \\u0041", "two\nlines\t\x01", "清算 \u2028 '"]
    runs = [await stack.start() for _ in reasons]
    await asyncio.gather(*(stack.act(run, "terminate", reason=why) for run, why in zip(runs, reasons, strict=True)))
    listed = [run["error"] for run in (await stack.get("runs"))["items"]]
    assert listed[::-1] == [f"terminated by admin: {why}" for why in reasons]
