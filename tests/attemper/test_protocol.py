"""The wire protocol of Attemper's Java SDK."""

import asyncio
import json
import os
from pathlib import Path

import pytest

from batonflow.services.access.passwords import encode_password
from tests.support import diagrams
from tests.support.attemper import chain, node, secret
from tests.support.callers import Caller, within
from tests.support.firing import ms
from tests.support.programs import require
from tests.support.stacks import cluster_only, embedded_only, eventually, states

DELAY = "/api/dispatch/delay"
WAITING = chain(node("n", "asyncHttpTask", {"timeout": "600"}))


@embedded_only
async def test_reply_rules(stack, service):
    await stack.put("projects/root", {"addresses": [service.url]})
    await stack.put("jobs/job", {"parameters": {"named": secret("s-1"), "other": secret("s-2")}})
    await stack.publish(diagrams.chain(diagrams.task("n", "bean", {"secrets": "named"})))
    for status, text, error in [
        (200, "", None),
        (200, '{"code": 500, "success": null, "paramMap": null}', None),
        (200, '{"success": false, "logKey": "500", "logText": "no bean"}', "500:no bean"),
        (200, "[]", "not with a task's result"),
        (200, "<html>", "not with a task's result"),
        (503, "busy", "answered 503: busy"),
    ]:
        service.answer(status=status, text=text)
        run = await stack.start(wait=20)
        assert error in run["error"] if error else run["status"] == "succeeded"
    assert json.loads(service.requests[0].body)["bizParamMap"] == {"named": "s-1"}


async def waiting(stack, java):
    java.signals = "never"
    await stack.publish(WAITING)
    return await stack.reaches(await stack.start(), "n", "waiting"), java.calls[-1]["metaParam"]


@cluster_only
async def test_w1_w3_a_signal_needs_its_own_id_and_lands_on_any_server_after_a_crash(stack, java):
    run, meta = await waiting(stack, java)
    await stack.restart(crash=True)
    other = await stack.add_server()
    for guess in (meta["actInstId"][:-32] + "0" * 32, "n:7004", None):
        await java.signal(meta | {"actInstId": guess})
    assert states(await stack.run(run), "n") == ["waiting"]
    await java.signal(meta, {"paramMap": {"first": 1}}, other.url)
    await java.signal(meta, {"success": False})
    run = await stack.run(run, wait=20)
    assert (run["status"], run["variables"]) == ("succeeded", {"first": 1})


@embedded_only
async def test_w2_a_signal_may_come_early_or_fail_and_silence_is_a_timeout(stack, java):
    java.signals, java.results = "before", {"n": {"success": False, "logKey": "E1", "logText": "short"}}
    assert "E1:short" in (await stack.play(WAITING))["error"]
    run, _ = await waiting(stack, java)
    stack.advance(601)
    assert "timed out" in str(await stack.reaches(run, "n", "unknown"))


async def log_in(stack, tenant="default", name="billing"):
    await stack.put(f"tenants/{tenant}", {})
    await stack.put(f"users/{name}", {"password": "s3cret-long", "role": "operator"}, headers=within(tenant))
    reply = await Caller(stack).post("/api/sys/login", {"userName": name, "password": "s3cret-long"})
    return Caller(stack, {"token": reply["result"]["token"]})


@cluster_only
async def test_the_encoded_password_gives_a_token_for_every_server_and_login_never_answers_401(stack):
    assert encode_password("billing", "s3cret") == "rYrVq4DbaP5YsMbx+LD09NApXlRbizE2VdblZMXHs8c="
    await log_in(stack)
    other, anyone = await stack.add_server(), Caller(stack, {"token": ""})
    encoded = encode_password("billing", "s3cret-long")
    for name, password, code in [("", "x", 5100), ("billing", None, 5101), ("billing", "x", 1301), ("no", "x", 1301)]:
        reply = await anyone.post("/api/sys/login/encoded", {"userName": name, "password": password})
        assert (reply["code"], "result" in reply) == (code, False)
    reply = await anyone.post("/api/sys/login/encoded", {"userName": "billing", "password": encoded})
    assert reply.keys() == {"code", "msg", "handleTime", "duration", "result"} and reply["result"].keys() == {"token"}
    service = Caller(stack, reply["result"]).at(other)
    assert (await service.call("DELETE", DELAY, {"ids": ["unknown"]}))["code"] == 200
    assert (await anyone.post(DELAY, {}, status=401))["code"] == 1002
    stack.advance(24 * 3600)
    assert (await service.post(DELAY, {}, status=401))["code"] == 1001


async def fires(stack, count):
    async def runs():
        items = (await stack.get("runs"))["items"]
        return len(items) >= count and [await stack.run(item) for item in items]

    return sorted((run["variables"]["delayId"], ms(run["scheduled_at"])) for run in await eventually(runs))


async def none_left(stack):
    async def is_empty():
        return not await stack.server.app.database.fetch("SELECT 1 FROM delay")

    await eventually(is_empty)


async def test_w20_delay_jobs_count_from_their_start_outlive_a_crash_and_finish(stack):
    await stack.publish(diagrams.chain(diagrams.task("n")))
    service, stranger = await log_in(stack), await log_in(stack, "east", "eve")
    start = stack.clock.now() + 3_600_007
    order = {"jobName": "job", "startTime": start, "endTime": None, "calendarNames": None}
    for fields in [
        {"id": "job", "repeatInterval": 1, "repeatCount": 0, "misfireInstruction": 2},
        {
            "id": "thrice",
            "repeatInterval": 420,
            "repeatCount": -1,
            "endTime": start + 840_000,
            "misfireInstruction": -1,
        },
        {"id": "deleted"},
    ]:
        assert (await service.post(DELAY, order | fields))["result"] == {"id": fields["id"]}
    assert (await service.post(DELAY, order | {"id": "job"}))["code"] == 1200
    assert (await stranger.post(DELAY, order))["code"] == 6050
    await stranger.call("DELETE", DELAY, {"ids": ["job"]})
    await service.call("DELETE", DELAY, {"ids": ["deleted"]})
    await stack.stop_server(stack.server, crash=True)
    stack.advance(7200)
    await stack.restart()
    await none_left(stack)
    assert await fires(stack, 4) == [("job", start), *(("thrice", start + step * 420_000) for step in range(3))]


@embedded_only
async def test_a_repeating_delay_skips_missed_fires_and_closed_days(stack):
    stack.clock.move_to(ms("2025-06-05T00:00Z"))  # a Thursday
    await stack.publish(diagrams.chain(diagrams.task("n")))
    await stack.put("jobs/job", {"timezone": "UTC"})
    service, start, day = await log_in(stack), ms("2025-06-05T12:00Z"), 86_400_000
    order = {"id": "d", "jobName": "job", "startTime": start, "repeatInterval": 86_400, "repeatCount": 4}
    await service.post(DELAY, order | {"calendarNames": ["Working"]})
    for moment in (start + 60_000, *(start + days * day for days in range(1, 5))):
        stack.clock.move_to(moment)

        async def has_moved_on(moment=moment):
            return not await stack.server.app.database.fetch("SELECT 1 FROM delay WHERE next_at <= $1", moment)

        await eventually(has_moved_on)
    await none_left(stack)
    assert await fires(stack, 2) == [("d", start + day), ("d", start + 4 * day)]


@embedded_only
@pytest.mark.parametrize(("job", "code"), [(" ", 6000), ("none", 6050), ("draft", 6058), ("off", 6300)])
async def test_a_delay_that_cannot_be_added_gets_its_code(stack, job, code):
    await stack.put("jobs/draft", {})
    await stack.put("jobs/off", {"enabled": False})
    await stack.publish(diagrams.chain(diagrams.task("n")), "off")
    assert (await stack.post(DELAY, {"jobName": job}))["code"] == code
    assert (await stack.call("DELETE", DELAY, {"ids": []}))["code"] == 6300


@embedded_only
async def test_a_delay_whose_job_is_disabled_or_deleted_raises_an_alert(stack):
    for job in ("off", "gone"):
        await stack.publish(diagrams.chain(diagrams.task("n"), job=job), job)
        await stack.post(DELAY, {"id": job, "jobName": job, "startTime": stack.clock.now() + 60_000})
    await stack.put("jobs/off", {"enabled": False})
    await stack.call("DELETE", "jobs/gone")
    stack.advance(61)
    await none_left(stack)
    alerts = (await stack.get("alerts"))["items"]
    assert {(each["job"], each["kind"], each["text"]) for each in alerts} == {
        ("off", "missed_fire", "delay off started no run: job off is disabled"),
        ("gone", "missed_fire", "delay gone started no run: there is no published job named gone"),
    }


@embedded_only
@pytest.mark.parametrize(("example", "error"), [(0, None), (1, "the ledger is closed")])
async def test_the_manuals_curl_commands_finish_a_node(stack, java, example, error):
    require("curl")
    manual = (Path(__file__).parents[2] / "docs/called-services.md").read_text()
    command = [line for line in manual.splitlines() if line.startswith("curl ")][example]
    run, meta = await waiting(stack, java)
    environment = os.environ | {"callback": f"{meta['requestPath']}/callbacks/{meta['actInstId']}", "no_proxy": "*"}
    assert await (await asyncio.create_subprocess_shell(command, env=environment)).wait() == 0
    run = await stack.run(run, wait=20)
    assert error in run["error"] if error else run["variables"] == {"posted": 1250}
