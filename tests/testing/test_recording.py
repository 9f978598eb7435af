"""A test that is written from a run repeats that run."""

import asyncio
import json

import pytest
from aiohttp import ClientSession, web

from tests.support.diagrams import call, chain, each, element, path, script, task
from tests.support.web import Service

LOGIN = 'echo "token=tok-$RANDOM-abcdef" > "$BATONFLOW_OUTPUT"; echo "code=000001" >> "$BATONFLOW_OUTPUT"'
SECOND_TRY = 'test "$item" = a || test -e tried || { touch tried; exit 3; }; echo "last=$item" > "$BATONFLOW_OUTPUT"'


def test_a_recorded_run_passes_as_a_test_and_holds_no_secret(served):
    query = {"connection": "books", "sql": "select 10.5 as total, 'x' as kind"}
    nodes = [
        script("login", LOGIN, inputs={"secrets": "key"}),
        task("sum", "sql", query, {"total": "${result[0].total}", "again": "${token}"}),
        task("row", "sql", query | {"shape": "row", "set_variables": "true"}),
        script("each", SECOND_TRY, loop=each("${items}", sequential=True), retries=1, retryDelay="PT0.01S"),
        call("child", "child", outputs={"got": "${result.answer}"}),
        script("broken", "exit 7"),
        script("never", "true"),
    ]
    caught = element("boundaryEvent", "caught", "<errorEventDefinition/>", attachedToRef="broken") + path(
        "caught", "end"
    )
    served.write("r/job.bpmn", chain(*nodes, extra=caught))
    served.write("r/child.bpmn", chain(script("answer", 'echo answer=42 > "$BATONFLOW_OUTPUT"'), job="child"))
    served.write(
        "r/job.yaml", "parameters: {key: {type: secret, value: hunter2hunter2}, day: {type: date, value: T-1}}"
    )
    served.write("r/books.db", b"")
    served.write("r/connections.yaml", f"books: {{url: 'sqlite://{served.folder}/r/books.db'}}")
    served.write("r/job.test.yaml", "# Ours\nlogin fails: {stubs: {login: {error: x}}, expect: {status: failed}}")
    served("apply", "r")
    run = served.json("start", "job", "--wait", "-p", 'items=["a","b"]', "-p", "dsn=pg://me:s3cr3t@db/x")
    served("test", "r", "--from-run", run["id"])
    written = (served.folder / "r/job.test.yaml").read_text()
    assert written.startswith("# Ours\n") and "exit_7" in written and "total: 10.5" in written
    assert not any(secret in written for secret in ("hunter2", "s3cr3t", run["variables"]["token"]))
    assert "2 passed" in served("test", "r").stdout
    assert "already has" in served("test", "r", "--from-run", run["id"], exits=2).stderr


REPLIES = {
    "/total": (200, {"code": 0, "state": "OK", "total": 5}),
    "/gone": (404, {"code": 0, "state": "OK"}),
    "/refused": (200, {"code": 7}),
    "/later": (202, {"code": 0, "state": "OK"}),
}


@pytest.mark.parametrize("last", ["total", "refused"])
async def test_so_does_one_whose_http_nodes_have_success_rules(served, last):
    async def cli(*arguments, **options):
        return await asyncio.to_thread(served, *arguments, **options)

    async def answer(request):
        status, body = REPLIES[request.path]
        if request.path == "/later":
            async with ClientSession() as client:
                await client.post(request.headers["Batonflow-Callback"], json={"success": False, "message": "no"})
        return web.json_response(body, status=status)

    def get(id, at, outputs=None, **options):
        inputs = {"url": f"{service.url}/{at}", "success": "${result.body.code == 0 && result.body.state == wanted}"}
        return task(id, "http", inputs | ({"mode": "async"} if at == "later" else {}), outputs, **options)

    job = f"rules-{last}"
    caught = element("boundaryEvent", "caught", "<errorEventDefinition/>", attachedToRef="later")
    async with Service() as service:
        service.handler = answer
        nodes = [
            get("sum", "total", {"total": "${result.body.total}"}),
            get("each", "gone", {"status": "${result.status}"}, loop=each("${items}", sequential=True)),
            get("later", "later"),
            get("last", last, retries=1, retryDelay="PT0.01S"),
        ]
        served.write(f"{job}/{job}.bpmn", chain(*nodes, extra=caught + path("caught", "last"), job=job))
        await cli("apply", job)
        given = "-p", "wanted=OK", "-p", "items=[1,2]"
        run = json.loads((await cli("start", job, "--wait", "--json", *given, exits=int(last == "refused"))).stdout)
    assert (run["variables"]["total"], run["variables"]["status"]) == (5, 404)
    assert [each["error_code"] for each in run["nodes"] if each["id"] == "later"] == ["callback_failed"]
    assert "Note" not in served("test", job, "--from-run", run["id"]).stdout
    assert "1 passed" in served("test", job).stdout


def test_a_stub_cannot_meet_a_rule_that_its_node_lacks(cli):
    cli.write("r/job.bpmn", chain(task("get", "http", {"url": "http://127.0.0.1:9/"})))
    cli.write("r/job.test.yaml", "plain: {stubs: {get: {meets_rule: true}}, expect: {status: succeeded}}")
    assert "the node has no success rule" in cli("test", "r", exits=1).stdout
