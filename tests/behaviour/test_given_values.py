"""A value means the same whichever interface brings it, and an empty one never widens a request."""

import json
from decimal import Decimal

import nats
import pytest

from tests.behaviour.test_http_nodes import async_call, callback_path
from tests.support.gates import DAY, define_held, finish
from tests.support.stacks import cluster_only, embedded_only, eventually

PARAMETERS = {
    "fee": {"type": "decimal"},
    "late": {"type": "boolean"},
    "day": {"type": "trade_date", "calendar": "XSHG"},
    "code": {"type": "string"},
    "key": {"type": "secret"},
}
GIVEN = {"fee": "0.10", "late": "no", "day": "T+1", "code": 7, "other": "0.10"}
READ = {"fee": Decimal("0.10"), "late": False, "day": 20251009, "code": "7", "other": "0.10"}


async def waiting_call(stack, service):
    await stack.publish(async_call(service))
    await stack.put("jobs/job", {"parameters": PARAMETERS})
    return await stack.reaches(await stack.start(business_date="2025-09-30"), "call", "waiting")


@embedded_only
@pytest.mark.parametrize("path", ["nodes/call/complete", "signals/call", "callback", "/api/signal"])
async def test_values_are_read_as_their_declared_types(stack, service, path):
    run = await waiting_call(stack, service)
    callback = callback_path(service.requests[0])

    async def give(variables, status):
        if path == "/api/signal":
            whose = {"actInstId": callback.rpartition("/")[2]}
            body = {"baseExecutionParam": whose, "taskResult": {"success": True, "paramMap": variables}}
            return await stack.post(path, body, status=status)
        url = callback if path == "callback" else f"runs/{run['id']}/{path}"
        return await stack.post(url, {"variables": variables}, status=status)

    assert "parameter fee" in (await give({"fee": "1,250"}, 422))["detail"]
    await give(GIVEN, 200)
    assert (await stack.run(run, wait=10))["variables"] == READ


@cluster_only
async def test_so_are_those_of_a_nats_signal(stack, service, nats_url):
    run = await waiting_call(stack, service)
    async with await nats.connect(nats_url) as client:
        for variables in ({"fee": "1,250"}, GIVEN):
            body = json.dumps({"variables": variables}).encode()
            await client.jetstream().publish(f"batonflow.in.default.signal.{run['id']}.call", body)
    assert (await stack.run(run, wait=10))["variables"] == READ
    await eventually(lambda: stack.server.intake.outcomes["dead"] == 1)


@embedded_only
async def test_a_callback_that_echoes_a_secret_does_not_store_it(stack, service):
    run = await waiting_call(stack, service)
    callback = callback_path(service.requests[0])
    await stack.post(callback, {"variables": {"key": "hunter2"}})
    await stack.post(callback, {"variables": {"fee": "a repeat is not read"}})
    assert (await stack.run(run, wait=10))["status"] == "succeeded"
    assert "hunter2" not in str(await stack.server.app.database.fetch("SELECT * FROM journal"))


@embedded_only
async def test_a_signal_has_the_same_fields_over_http(stack, service):
    run = await waiting_call(stack, service)
    visit = run["nodes"][-1]["visit"]
    done = await stack.post(f"runs/{run['id']}/signals/call", {"key": "k", "reason": "checked", "visit": visit})
    assert [action["reason"] for action in done["actions"]] == ["checked"]


@embedded_only
async def test_an_empty_value_never_comes_to_mean_all_now_or_for_real(stack):
    await define_held(stack)
    failed = await finish(stack, await stack.start(), "failed")
    for path, body, empty in [
        ("runs/actions", {"action": "terminate", "status": "failed"}, "job"),
        ("runs/actions", {"action": "terminate", "job": "job"}, "business_date"),
        (f"runs/{failed['id']}/rerun", {}, "from"),
        ("jobs/job/runs", {}, "business_date"),
        ("jobs/job/runs", {}, "at"),
        ("jobs/job/backfills", {"from": DAY, "to": DAY}, "trigger"),
    ]:
        assert empty in (await stack.post(path, body | {empty: ""}, status=422))["detail"]
    assert "dry_run" in (await stack.post("apply?dry_run", {"jobs": {"new": {}}}, status=422))["detail"]
    await stack.call("DELETE", "jobs/job?tenant=", status=422)
    await stack.call("DELETE", "jobs/job", headers={"Batonflow-Tenant": ""}, status=422)
    await stack.post("jobs/job/enable?reason=")
    assert [job["name"] for job in (await stack.get("jobs?tenant="))["items"]] == ["job"]
    assert [run["status"] for run in (await stack.get("runs?job=&status=&limit="))["items"]] == ["failed"]
