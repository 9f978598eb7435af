"""Alerts, their channels, and deadlines."""

import json
from datetime import datetime

import msgspec
import pytest
from aiohttp import web

from batonflow.definitions import read_folder, write_folder
from batonflow.schemas.definitions import Bundle
from tests.support.diagrams import chain, each, element, path, script, task
from tests.support.mail_server import MailServer
from tests.support.stacks import embedded_only, eventually

FAILING = chain(script("settle", "echo '<b>ledger</b> locked'; exit 1", retries=1, retryDelay="PT0S"))
WAITING = chain(element("userTask", "approve", name="Approve totals"))


@pytest.fixture
async def hook(stack, service):
    await stack.put("channels/ops", {"type": "webhook", "url": f"{service.url}/hook?key=s3cret"})
    return service


def sent(service):
    return [alert for request in service.requests for alert in json.loads(request.body)["alerts"]]


async def raised(stack, count):
    async def enough():
        items = (await stack.get("alerts", limit=1000))["items"]
        return len(items) >= count and items[::-1]

    return await eventually(enough)


async def all_alerts(stack):
    await stack.idle()
    return (await stack.get("alerts"))["items"][::-1]


def move_to(stack, moment):
    stack.clock.move_to(int(datetime.fromisoformat(f"{moment}+08:00").timestamp() * 1000))


async def test_a_failure_alerts_once_after_its_retries_and_again_after_a_resume(stack, hook):
    run = await stack.play(FAILING)
    await hook.received(1)
    await stack.restart()
    [alert] = await all_alerts(stack)
    assert (alert["kind"], alert["job"], alert["run"], alert["node"]) == ("failure", "job", run["id"], "settle")
    assert {each["id"] for each in sent(hook)} == {alert["id"]} and "locked" in alert["text"]

    await stack.act(run, "resume")
    assert len(await raised(stack, 2)) == 2


async def test_a_failed_child_or_loop_alerts_once_and_a_caught_error_not_at_all(stack, hook):
    await stack.publish(chain(script("work", "exit 1", loop=each("${items}"))), "child")
    await stack.play(chain(element("callActivity", "call", calledElement="child")), {"items": list(range(10))})
    caught = element("boundaryEvent", "caught", "<errorEventDefinition/>", attachedToRef="work")
    await stack.play(chain(script("work", "exit 1"), extra=caught + task("tidy") + path("caught", "tidy")))
    await raised(stack, 1)
    assert [alert["job"] for alert in await all_alerts(stack)] == ["child"]


async def test_an_unknown_outcome_alerts(stack, service):
    await stack.publish(chain(task("call", "http", {"url": service.url, "mode": "async"})))
    await stack.reaches(await stack.start(), "call", "waiting")
    stack.advance(3601)
    assert (await raised(stack, 1))[0]["kind"] == "unknown_outcome"


async def test_an_alert_is_retried_through_a_restart_until_its_channel_takes_it(stack, hook):
    hook.answer(status=502)
    await stack.play(FAILING)

    async def channel():
        return (await stack.get("channels"))["items"][0]

    async def shows_error():
        return (await channel())["last_error"]

    error = await eventually(shows_error)
    assert "502" in error and "s3cret" not in error
    await stack.stop_server(stack.server)
    hook.requests.clear()
    hook.answer(text="ok")
    await stack.restart()

    async def is_empty():
        return (await channel())["unsent"] == 0

    await eventually(is_empty)
    assert len(sent(hook)) == 1


async def test_a_storm_becomes_a_few_messages_that_leave_nothing_out(stack, hook):
    await stack.publish(chain(task("work", outputs={"n": "${missing}"})))
    for _ in range(40):
        await stack.start(wait=10)
    await raised(stack, 40)
    assert len(hook.requests) <= 5
    stack.advance(61)
    await eventually(lambda: len({alert["id"] for alert in sent(hook)}) == 40)
    assert len(hook.requests) <= 6


@embedded_only
async def test_each_kind_of_channel_carries_an_alert(stack, service):
    async def accept(request):
        return web.Response(text="ok") if request.path == "/slack" else web.json_response({"errcode": 0})

    service.handler = accept
    with MailServer() as mail:
        await stack.put("connections/mail", msgspec.to_builtins(mail.connection()))
        await stack.put("channels/mail", {"type": "mail", "to": "ops@example.com"})
        for kind in ("dingtalk", "wecom", "slack"):
            await stack.put(f"channels/{kind}", {"type": kind, "url": f"{service.url}/{kind}"})
        await stack.put("channels/other", {"type": "slack", "url": f"{service.url}/other", "default": False})
        await stack.play(FAILING)
        await service.received(3)
        [letter] = await eventually(lambda: mail.received)
    assert letter.message["Subject"] == "Batonflow: job failed" and "&lt;b&gt;ledger" in letter.body()
    assert sorted(request.path for request in service.requests) == ["/dingtalk", "/slack", "/wecom"]
    assert all(b"locked" in request.body for request in service.requests)


@embedded_only
async def test_a_channel_keeps_its_address_to_itself(stack, hook):
    assert await stack.put("channels/ops", {"type": "webhook", "kinds": ["deadline"]}) == await stack.get(
        "channels/ops"
    )
    await stack.post("channels/ops/test")
    assert hook.requests[0].query["key"] == "s3cret"
    assert not any(b"s3cret" in file.read_bytes() for file in (stack.folder / "data").glob("batonflow.db*"))
    for bad in ({"type": "slack"}, {"type": "slack", "url": "hooks"}, {"type": "mail", "to": "a@example.com"}):
        await stack.put("channels/bad", bad, status=422)


@pytest.mark.parametrize(
    ("state", "blocker"),
    [("never started", "not been started"), ("running", "Approve totals (approve)"), ("blocked", "never.flag")],
)
async def test_a_deadline_alerts_once_at_its_time_and_names_what_blocks_it(stack, tmp_path, state, blocker):
    move_to(stack, "2025-09-30T15:00")
    await stack.publish(WAITING)
    conditions = {"flag": {"type": "local_file", "path": f"{tmp_path}/never.flag"}} if state == "blocked" else {}
    await stack.put("jobs/job", {"deadline": "18:00", "timezone": "Asia/Shanghai", "conditions": conditions})
    if state != "never started":
        await stack.until(await stack.start(), lambda run: run["status"] == "running" or run["awaited"])
    move_to(stack, "2025-09-30T17:59")
    assert await all_alerts(stack) == []

    move_to(stack, "2025-09-30T18:00")
    await raised(stack, 1)
    await stack.restart()
    [alert] = await all_alerts(stack)
    assert (alert["kind"], alert["key"]) == ("deadline", "2025-09-30") and blocker in alert["text"]


async def test_a_deadline_is_silent_after_a_success_and_on_days_with_no_fire_but_not_after_an_outage(stack):
    move_to(stack, "2025-09-26T15:00")  # a Friday
    await stack.publish(chain(task("work")))
    trigger = {"type": "cron", "expression": "0 30 15 ? * MON-FRI", "misfire": "skip"}
    await stack.put("jobs/job", {"deadline": "18:00", "timezone": "Asia/Shanghai", "triggers": {"close": trigger}})
    await stack.start(wait=10)
    move_to(stack, "2025-09-28T19:00")
    assert "deadline" not in [alert["kind"] for alert in await all_alerts(stack)]

    await stack.stop_server(stack.server)
    move_to(stack, "2025-09-29T20:00")
    await stack.restart()

    async def missed():
        return (await stack.get("alerts", kind="deadline"))["items"]

    assert [alert["key"] for alert in await eventually(missed)] == ["2025-09-29"]


async def test_a_run_that_starts_too_late_for_its_usual_duration_is_warned_of(stack):
    await stack.publish(WAITING)
    for day in (24, 25, 26):
        move_to(stack, f"2025-09-{day}T15:00")
        run = await stack.start()
        stack.advance(3600)
        await stack.act(run, "complete", "approve")
    move_to(stack, "2025-09-29T16:50")
    await stack.put("jobs/job", {"deadline": "18:00", "timezone": "Asia/Shanghai"})
    assert await all_alerts(stack) == []
    move_to(stack, "2025-09-29T17:01")
    [alert] = await raised(stack, 1)
    assert alert["kind"] == "late" and "usually takes 60 min" in alert["text"]


async def test_a_deadline_looks_for_the_date_that_the_trigger_gives_its_run(stack):
    move_to(stack, "2025-09-30T06:00")
    await stack.publish(WAITING)
    trigger = {"type": "cron", "expression": "0 0 7 * * ?", "timezone": "Asia/Shanghai"}
    await stack.restart(timezone="UTC")
    await stack.put("jobs/job", {"deadline": "07:30", "triggers": {"open": trigger}})
    move_to(stack, "2025-09-30T07:00")
    await eventually(lambda: stack.server.app.database.fetch("SELECT 1 FROM run WHERE status = 'running'"))
    move_to(stack, "2025-09-30T07:30")
    [alert] = await raised(stack, 1)
    assert alert["key"] == "2025-09-30" and "approve" in alert["text"]


async def test_channels_are_applied_and_exported_and_jobs_name_only_those_that_exist(stack, service, tmp_path):
    refused = await stack.put("jobs/job", {"alerts": ["night"]}, status=422)
    assert "no alert channel named night" in refused["detail"]
    url = f"{service.url}/hook?key=s3cret"
    channels = {"night": {"type": "webhook", "url": url}}
    applied = await stack.post("apply", {"channels": channels, "jobs": {"job": {"alerts": ["night"]}}})
    exported = await stack.get("export")
    assert "s3cret" not in str([applied, exported])

    write_folder(msgspec.convert(exported, Bundle), tmp_path / "out")
    for environment in ({}, {"CHANNEL_NIGHT_URL": url}):
        assert (await stack.post("apply", read_folder(tmp_path / "out", environment)))["changes"] == []
    await stack.post("channels/night/test")
    assert len(service.requests) == 1
    await stack.call("DELETE", "channels/night", status=409)
    await stack.put("channels/night", {"type": "slack"}, status=422)


async def test_a_connection_that_carries_alerts_cannot_be_deleted(stack):
    await stack.put("connections/mail", {"url": "smtp://127.0.0.1:1"})
    await stack.put("channels/ops", {"type": "mail", "to": "ops@example.com"})
    assert "channel ops" in (await stack.call("DELETE", "connections/mail", status=409))["detail"]
