import asyncio
from urllib.parse import quote

import pytest

from batonflow.storage import audit
from batonflow.storage.databases.database import StoreDown
from tests.support.callers import PASSWORD, new_user, with_token
from tests.support.diagrams import chain, element, task
from tests.support.gates import define_held, finish


async def entries(caller, **filters):
    return (await caller.get("audit", **filters))["items"]


async def test_changes_and_interventions_say_who_what_and_why(stack):
    ann = await new_user(stack, "ann", "author")
    await ann.publish(chain(element("userTask", "approve")), headers={"Batonflow-Reason": quote("新费率")})
    run = await ann.reaches(await ann.start(), "approve", "waiting")
    await ann.post("preview/expression", {"expression": "${1}"})
    await ann.act(run, "retry", "approve", status=409)
    await ann.publish(b"not XML", status=422)
    await ann.act(run, "complete", "approve", reason="checked\0")
    await ann.post("jobs/job/disable", reason="holiday")
    assert [(each["action"], each["changes"], each["reason"]) for each in await entries(stack, user="ann")] == [
        ("disable_job", ["job job: changed enabled = false"], "holiday"),
        ("act_on_node", [], "checked\0"),
        ("publish_flow", ["job job: created", "flow job: created"], "新费率"),
        ("log_in", ["sessions ann: created"], ""),
    ]
    [acted] = await entries(stack, about=run["id"])
    assert acted["request"] == f"POST /api/v1/runs/{run['id']}/nodes/approve/complete"
    assert (acted["via"], acted["address"]) == ("session", "127.0.0.1")


async def test_no_secret_reaches_the_log(stack):
    ann = await new_user(stack, "ann", "admin")
    for secret in ("hunter2-a", "hunter2-b"):
        await ann.put("connections/db", {"url": "postgresql://app@127.0.0.1/x", "password": secret})
        await ann.put("parameters/key", {"type": "secret", "value": secret})
    await ann.post("me/password", {"current": PASSWORD, "new": "hunter2-c"})
    logged = await entries(stack)
    assert ["connection db: changed password"] in [each["changes"] for each in logged]
    for secret in ("hunter2", PASSWORD, "argon2", "gAAAA", ann.headers["Cookie"][-20:]):
        assert secret not in str(logged)


async def test_filters_and_pages(stack):
    for number in range(5):
        await stack.publish(chain(task("a")), f"job_{number}")
        stack.advance(10)  # after a jump of minutes, an entry can be sealed before its request is over
    everything, paged, cursor = await entries(stack), [], ""
    while cursor is not None:
        page = await stack.get("audit", limit=2, cursor=cursor)
        paged, cursor = paged + page["items"], page["next"]
    assert paged == everything and len(paged) == 5
    assert await entries(stack, since=everything[3]["at"], until=everything[1]["at"]) == everything[2:4]
    assert await entries(stack, about="job_4", action="publish_flow") == everything[:1]
    assert await entries(stack, about="job%") == await entries(stack, action="log_in") == []
    await stack.get("audit", since="yesterday", status=422)


async def test_a_change_that_cannot_be_recorded_is_not_made(stack, monkeypatch):
    async def fail(*_):
        raise StoreDown("the disk is full")

    monkeypatch.setattr(audit, "record", fail)
    await stack.publish(chain(task("a")), status=503)
    await stack.restart()
    await stack.get("jobs/job/flow", version=1, status=404)
    await stack.get("jobs/job", status=404)


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("runs/{id}/resume", {}, "Act"),
        ("runs/{id}/rerun", {}, "StartRun"),
        ("runs/actions", {"action": "terminate", "job": "job"}, "Act"),
    ],
)
async def test_an_action_has_its_entry_even_if_the_server_gets_no_further(stack, monkeypatch, path, body, message):
    await define_held(stack)
    run = await finish(stack, await stack.start(), "failed")
    ask, done = stack.server.router.ask, asyncio.Event()

    async def hang_after_the_commit(sent, *arguments):
        answer = await ask(sent, *arguments)
        if type(sent).__name__ == message:
            done.set()
            await asyncio.Future()
        return answer

    monkeypatch.setattr(stack.server.router, "ask", hang_after_the_commit)
    request = asyncio.create_task(stack.post(path.format(**run), body | {"reason": "the file is in"}))
    await done.wait()
    entry = (await entries(stack))[0]
    request.cancel()
    assert (entry["user"], entry["reason"]) == ("admin", "the file is in")
    assert entry["changes"] == ([] if message == "Act" else [audit.UNCONFIRMED])


async def test_an_action_that_cannot_be_recorded_is_not_taken(stack, monkeypatch):
    async def fail(*_, **__):
        raise StoreDown("the disk is full")

    await define_held(stack)
    run = await finish(stack, await stack.start(), "failed")
    with monkeypatch.context() as patch:
        patch.setattr(audit.AuditWriter, "record", fail)
        await stack.act(run, "rerun", status=503)
    again = await stack.act(run, "rerun", variables={"code": 0}, key="first")
    await stack.act(run, "rerun", status=409)
    assert len((await stack.get("runs"))["items"]) == 2
    assert [entry["changes"] for entry in await entries(stack, action="rerun")] == [[f"run {again['id']}: started"]]


async def test_an_auditor_reads_the_log_and_changes_nothing(stack):
    await stack.publish(chain(task("a")), headers={"Batonflow-Reason": "new"})
    auditor = await new_user(stack, "ann", "auditor")
    token = await with_token(auditor)
    assert [each["reason"] for each in await entries(token, action="publish_flow")] == ["new"]
    await auditor.post("jobs/job/runs", status=403)
    await auditor.post("tokens", {"name": "more", "role": "operator"}, status=403)
    await stack.put("users/ann", {"role": "author"})
    await auditor.get("audit", status=403)
    await token.get("audit", status=403)
    assert (await token.get("me"))["role"] == "viewer"


async def test_an_entry_says_what_a_bulk_action_or_a_rerun_did(stack):
    await define_held(stack)
    run = await finish(stack, await stack.start(), "failed")
    again = await stack.act(run, "rerun", **{"from": "work"})
    await stack.reaches(again, "work", "waiting")
    await stack.post("runs/actions", {"action": "skip", "node": "work", "job": "job"})
    bulk, skip, rerun = (await entries(stack))[:3]
    assert (skip["run"]["id"], skip["run"]["action"]) == (again["id"], "skip")
    assert bulk["changes"] == ["action: skip, node: work, job: job", "runs changed: 1"]
    assert rerun["changes"] == [f"run {again['id']}: started from work"]
