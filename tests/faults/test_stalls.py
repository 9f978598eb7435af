"""Whoever fills a server stops no one else, and due work that does not move is never silent."""

import asyncio

import pytest

from batonflow.actors.correlation.deliveries import Deliveries
from batonflow.actors.runs import starts
from batonflow.actors.runs.wakes import Wakes
from batonflow.actors.triggers.timetable import Timetable
from batonflow.monitor import stalls
from batonflow.storage.databases.database import StoreDown
from tests.support.diagrams import chain, element, task, timer
from tests.support.messages import define_waiting, start_waiting
from tests.support.stacks import cluster_only, embedded_only, eventually
from tests.support.turnstile import Turnstile

OTHER = {"Batonflow-Tenant": "other"}
NOWHERE = chain(task("work", pool="nowhere"))
EVERY_MINUTE = {"triggers": {"often": {"type": "cron", "expression": "0 * * * * ?"}}}


@pytest.fixture(autouse=True)
def short_minute(monkeypatch):
    monkeypatch.setattr(stalls, "LOOK_SECONDS", 0.03)


async def stalled(stack, work, count=1):
    line = f'batonflow_stalled{{work="{work}"}} {count}.0'

    async def is_shown():
        return line in await stack.get("/metrics")

    await eventually(is_shown)


async def alert_for(stack, job, text):
    async def look():
        items = (await stack.get("alerts", kind="stalled", job=job))["items"]
        return [item for item in items if text in item["text"]]

    return await eventually(look)


@cluster_only
async def test_many_definitions_are_saved_at_once(stack):
    await stack.publish(chain(task("a")))
    saves = (stack.put(f"parameters/p{number}", {"type": "string", "value": "x"}) for number in range(24))

    async with asyncio.timeout(30):
        await asyncio.gather(*saves, stack.start(wait=20))

    assert len((await stack.get("parameters"))["items"]) == 24


@embedded_only
@pytest.mark.parametrize(("limit", "value"), [("MOST_WORKING_RUNS", 20), ("MOST_WORKING_BYTES", 20 * 10_000)])
async def test_a_tenant_that_piles_up_runs_refuses_only_its_own(stack, monkeypatch, limit, value):
    monkeypatch.setattr(starts, limit, value)
    await stack.put("tenants/other", {"pools": ["default", "nowhere"]})
    await stack.publish(chain(task("a")))
    await stack.put("jobs/job", EVERY_MINUTE)

    async def pile_up(job, count):
        await stack.publish(NOWHERE, job, headers=OTHER)
        body = {"variables": {"text": "x" * 10_000}}
        return [(await stack.post(f"jobs/{job}/runs", body, headers=OTHER, status=None))[0] for _ in range(count)]

    assert await pile_up("first", 22) == [200] * 20 + [429] * 2
    assert [await pile_up(f"job{number}", 2) for number in range(7)] == [[200, 429]] * 5 + [[429, 429]] * 2

    stack.advance(60)

    async def has_fired():
        return (await stack.get("runs"))["items"]

    await eventually(has_fired)
    await asyncio.sleep(0.15)  # for the next count of who has what
    assert (await stack.start(wait=20))["status"] == "succeeded"


async def test_a_fire_that_is_refused_raises_an_alert_and_still_runs(stack, monkeypatch):
    monkeypatch.setattr(starts, "MOST_WORKING_RUNS", 1)
    await stack.publish(NOWHERE)
    await stack.put("jobs/job", {**EVERY_MINUTE, "overlap": "allow"})
    await stack.start()
    stack.advance(60)

    [alert] = await alert_for(stack, "job", "trigger often")
    assert "too many runs" in alert["text"]
    await stalled(stack, "starts")

    monkeypatch.setattr(starts, "MOST_WORKING_RUNS", 100)
    await stalled(stack, "starts", 0)
    assert "often" in [run["trigger"] for run in (await stack.get("runs"))["items"]]


@embedded_only
async def test_a_job_that_gets_no_slot_is_alerted_once_and_one_that_runs_is_not(stack, service):
    await stack.restart(slots=1)
    calls = Turnstile(service)
    await stack.publish(chain(calls.node("slow"), job="busy"), "busy")
    await stack.publish(chain(task("a")))
    _, _, run, _ = [await stack.start(job) for job in ("busy", "busy", "job", "job")]

    await alert_for(stack, "job", "1 of 1 slots are in use")
    await stalled(stack, "tasks")
    calls.open()
    await stalled(stack, "tasks", 0)

    alerts = [each for each in (await stack.get("alerts"))["items"] if each["node"]]
    assert [(each["job"], each["run"]) for each in alerts] == [("job", run["id"])]


@embedded_only
async def test_a_timer_or_trigger_that_is_forgotten_is_found(stack, monkeypatch):
    await stack.publish(chain(element("intermediateCatchEvent", "pause", timer("PT30S"))))
    await stack.put("jobs/job", EVERY_MINUTE)
    await stack.idle()
    monkeypatch.setattr(Wakes, "add", lambda *arguments: None)
    monkeypatch.setattr(Timetable, "is_due", lambda *arguments: False)
    monkeypatch.setattr(stack.clock, "sleep_until", lambda ms, wake: asyncio.sleep(0.05))
    await stack.reaches(await stack.start(), "pause", "waiting")
    stack.advance(62)

    await alert_for(stack, "job", "has a step to take")
    await alert_for(stack, "job", "Trigger often was due")


@embedded_only
async def test_an_engine_that_cannot_commit_tells_the_channels_itself(stack, service, monkeypatch):
    service.answer(text="{}")
    await stack.put("channels/ops", {"type": "webhook", "url": service.url})
    await stack.publish(chain(task("a")))

    async def refuse(*arguments):
        raise StoreDown("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(stack.server.app.database, "commit", refuse)
        start = asyncio.create_task(stack.start(wait=20))
        patch.setattr(stalls, "LOOK_SECONDS", 0.3)  # longer than the engine takes to start over
        await service.received(1)
        assert b"the disk is full" in service.requests[0].body
        await stalled(stack, "engine")

    assert (await start)["status"] == "succeeded"
    await alert_for(stack, stalls.SERVER, "the disk is full")
    await stalled(stack, "engine", 0)


async def test_a_message_whose_run_cannot_start_raises_an_alert_and_still_starts_it(stack, monkeypatch):
    await stack.publish(NOWHERE)
    await stack.put("jobs/job", {"triggers": {"on_paid": {"type": "message", "message": "paid"}}})
    await stack.start()
    with monkeypatch.context() as patch:
        patch.setattr(starts, "MOST_WORKING_RUNS", 1)
        receipt = await stack.post("messages/paid", {})
        [alert] = await alert_for(stack, "job", f"Message {receipt['message']} is being retried for on_paid")
        assert "too many runs" in alert["text"]
        await stalled(stack, "messages")
    await stalled(stack, "messages", 0)
    assert len((await stack.get("runs"))["items"]) == 2


async def test_a_message_that_does_not_reach_its_node_raises_an_alert(stack, monkeypatch):
    await define_waiting(stack)
    run = await start_waiting(stack, 1)
    with monkeypatch.context() as patch:
        patch.setattr(Deliveries, "send", lambda self, delivery: None)
        await stack.post("messages/paid", {"key": 1})
        [alert] = await alert_for(stack, "job", "gets no answer from wait")
    assert (alert["run"], alert["node"]) == (run["id"], "wait")
