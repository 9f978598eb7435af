"""Messages find their runs by name and key."""

import asyncio
import gc
from decimal import Decimal

import pytest

from batonflow.actors.runs import registry
from batonflow.engine.machine.state import Visit
from batonflow.schemas import limits
from batonflow.storage.tables import retention
from tests.support import gates
from tests.support.callers import PASSWORD, logged_in, within
from tests.support.diagrams import chain, element, path, task
from tests.support.gates import DAY, awaits, define
from tests.support.messages import (
    becomes,
    define_waiting,
    receive,
    send,
    shown,
    start_waiting,
    subscribed,
    with_message,
)
from tests.support.stacks import embedded_only, eventually, states

ON_PAID = {"on_paid": {"type": "message", "message": "paid"}}


async def ended(stack, run):
    run = await stack.run(run, wait=20)
    assert run["status"] == "succeeded"
    return run["variables"]


async def test_a_message_acts_once_whether_it_comes_early_or_late(stack):
    await define_waiting(stack)
    first, other = await start_waiting(stack, 4711), await start_waiting(stack, 4712)
    receipt = await send(stack, " 4711", id="a", variables={"amount": Decimal("0.10")})
    assert receipt["runs"] == [first["id"]]
    assert await ended(stack, first) == {"order": 4711, "amount": Decimal("0.10")}
    assert await send(stack, 4711, id="a") == receipt | {"repeated": True}
    [match] = (await shown(stack, receipt))["matches"]
    assert match == {"kind": "node", "job": "job", "at": "wait", "run": first["id"], "delivered": True}

    second = await start_waiting(stack, 4711)
    early = await send(stack, 4713, variables={"n": 1})
    assert "other keys" in (await becomes(stack, early, "kept"))["reason"]
    await stack.restart(crash=True)
    assert (await ended(stack, await stack.start("job", {"order": "4713"})))["n"] == 1
    assert (await becomes(stack, early, "matched"))["variables"] == {"n": 1}
    waiting = (await stack.get("subscriptions", name="paid"))["items"]
    assert {(each["run"], each["key"]) for each in waiting} == {(other["id"], "4712"), (second["id"], "4711")}
    page = await stack.get("subscriptions", limit=1)
    assert page["items"] + (await stack.get("subscriptions", cursor=page["next"]))["items"] == waiting


async def test_each_job_gets_a_message_once_and_in_order(stack):
    count = 70  # more than one read of the subscriptions holds
    for job in ("a", "b", "c"):
        await define_waiting(stack, job)
    runs = {job: await asyncio.gather(*(stack.start(job, {"order": 1}) for _ in range(count))) for job in "ab"}
    await stack.idle()
    for n in range(count):
        await stack.post("messages/paid", {"key": 1, "variables": {"n": n}})
    for started in runs.values():
        oldest_first = sorted(started, key=lambda run: run["id"])
        assert [(await ended(stack, run))["n"] for run in oldest_first] == list(range(count))
    assert [(await ended(stack, await stack.start("c", {"order": 1})))["n"] for _ in range(3)] == [0, 1, 2]


async def test_a_date_and_a_tenant_keep_messages_apart(stack):
    await define_waiting(stack)
    await stack.put("tenants/other", {})
    today = await start_waiting(stack, 1, business_date=DAY)
    assert (await send(stack, 1, headers=within("other")))["runs"] == []
    assert (await stack.get("messages"))["items"] == []
    dated = await send(stack, 1, business_date="2027/10/30", variables={"n": 1})
    assert f"on the business date {DAY}" in (await shown(stack, dated))["reason"]
    assert (await ended(stack, await stack.start("job", {"order": 1}, business_date="2027-10-30")))["n"] == 1
    assert (await send(stack, 1, business_date=DAY))["runs"] == [today["id"]]


async def test_a_rerun_receives_the_same_messages_until_they_are_discarded(stack):
    await define_waiting(stack, "child", receive("first"), task("keep", outputs={"was": "${n}"}), receive("second"))
    await stack.publish(chain(element("callActivity", "call", calledElement="child")))
    receipts = [await send(stack, 1, variables={"n": n}) for n in range(6)]
    for job, expected in (("child", (0, 1)), ("job", (2, 3))):
        run = await stack.start(job, {"order": 1})
        for _ in range(3):
            variables = await ended(stack, run)
            assert (variables["was"], variables["n"]) == expected
            last, run = run, await stack.post(f"runs/{run['id']}/rerun", {"same_messages": True})
        await ended(stack, run)
    await stack.post(f"messages/{receipts[3]['message']}/discard")
    variables = await ended(stack, await stack.post(f"runs/{last['id']}/rerun", {"same_messages": True}))
    assert (variables["was"], variables["n"]) == (2, 4)


async def test_an_event_that_does_not_interrupt_takes_every_message(stack):
    heard = element("boundaryEvent", "heard", '<messageEventDefinition messageRef="m"/>', attachedToRef="work")
    heard = heard.replace("attachedToRef", 'cancelActivity="false" attachedToRef')
    extra = heard + task("note") + element("endEvent", "noted") + path("heard", "note", "noted")
    await stack.publish(with_message(chain(element("userTask", "work"), extra=extra)))
    await send(stack, 1)
    run = await start_waiting(stack, 1)
    await asyncio.gather(*(send(stack, 1) for _ in range(4)))
    await stack.until(run, lambda seen: states(seen, "note") == ["succeeded"] * 5)
    await stack.act(run, "complete", "work", wait=20)
    rerun = await stack.post(f"runs/{run['id']}/rerun", {})
    await stack.until(rerun, lambda seen: states(seen, "note") == ["succeeded"] * 5)
    await stack.act(rerun, "terminate")
    await becomes(stack, await send(stack, 1), "kept")


async def test_a_sender_can_wait_for_the_runs_to_end(stack):
    await define_waiting(stack)
    await define(stack, "started", task("a"), triggers=ON_PAID)
    await start_waiting(stack, 1)
    for _ in range(2):
        receipt = await stack.post("messages/paid", {"key": 1, "id": "a"}, wait=20, until="ended")
        assert {run["job"]: run["status"] for run in receipt["results"]} == {"job": "succeeded", "started": "succeeded"}


async def test_one_flow_sends_to_another(stack):
    await define_waiting(stack)
    await define_waiting(stack, "sender", element("sendTask", "tell", messageRef="m"))
    run, sender = await stack.start("job", {"order": 7}), await stack.start("sender", {"order": 7})
    await ended(stack, run)
    assert [each["sender"] for each in (await stack.get("messages", key="7"))["items"]] == [f"run:{sender['id']}"]


async def test_each_message_starts_one_run_while_its_trigger_is_on(stack):
    trigger = {**ON_PAID["on_paid"], "key_variable": "order", "variables": {"market": "SH", "n": 0}}
    nightly = {"type": "cron", "expression": "0 0 1 1 *", "timezone": "Asia/Shanghai"}
    await define(stack, "other", task("a"), triggers={"nightly": nightly, "x": {"type": "message", "message": "x"}})
    await define(stack, "job", element("userTask", "work"), triggers={"on_paid": trigger})
    [view] = (await stack.get("jobs/job/triggers"))["items"]
    assert (view["state"], view["next"], view["description"]["en"]) == ("active", [], "For each message named paid")
    receipts = await asyncio.gather(
        *(send(stack, 7, id=n % 2, variables={"n": 1, "order": 8}, business_date=DAY) for n in range(6))
    )
    assert sorted(each["repeated"] for each in receipts) == [False] * 2 + [True] * 4
    runs = (await stack.get("runs"))["items"]
    assert [(run["trigger"], run["business_date"]) for run in runs] == [("on_paid", DAY)] * 2
    for run in runs:  # they do not queue behind each other
        assert (await stack.reaches(run, "work", "waiting"))["variables"] == {"market": "SH", "n": 1, "order": "7"}

    await stack.post("jobs/job/triggers/on_paid/pause")
    missed = [await send(stack, variables={"n": n}) for n in (2, 3)]
    assert "trigger on_paid of job job" in (await becomes(stack, missed[0], "kept"))["reason"]
    for policy, n in (("skip", None), ("once", 3), ("all", 2)):
        await stack.post("jobs/job/triggers/on_paid/resume", {"catch_up": policy})
        if n:
            [match] = (await becomes(stack, missed.pop(), "matched"))["matches"]
            assert (await stack.get(f"runs/{match['run']}"))["variables"]["n"] == n
        assert len((await stack.get("messages", state="kept"))["items"]) == len(missed)
    assert len((await send(stack))["runs"]) == 1
    for page in (f"days/{DAY}", f"forecast/{DAY}", "overview", "triggers"):
        await stack.get(page)
    refusal = await stack.post("jobs/job/backfills", {"from": DAY, "to": DAY}, status=422)
    assert "no trigger to say which dates" in refusal["detail"]


async def test_a_condition_counts_only_a_message_for_its_date(stack):
    by_key = {"type": "message", "message": "ready", "key": "${run.business_date}", "every": "PT1H"}
    await define(stack, "by_key", task("a"), conditions={"prices": by_key})
    await define(stack, "by_date", task("a"), conditions={"prices": by_key | {"key": "SH"}})
    runs = {job: await stack.start(job, business_date=DAY) for job in ("by_key", "by_date")}
    await send(stack, "2027-10-30", "ready")
    await send(stack, "SH", "ready", business_date="2027-10-30")
    await send(stack, "SH", "ready")
    await awaits(stack, runs["by_date"], "neither its key nor")
    await awaits(stack, runs["by_key"], "it has not come")
    receipts = [await send(stack, DAY, "ready"), await send(stack, "SH", "ready", business_date=DAY)]
    for run, receipt in zip(runs.values(), receipts, strict=True):
        await gates.becomes(stack, run, "succeeded")
        [match] = (await becomes(stack, receipt, "matched"))["matches"]
        assert (match["kind"], match["run"]) == ("condition", run["id"])
    stack.advance(8 * 86_400)
    await gates.becomes(stack, await stack.post(f"runs/{runs['by_key']['id']}/rerun", {}), "succeeded")


async def test_a_message_that_expires_unmatched_raises_an_alert_and_retention_deletes_it(stack):
    await define_waiting(stack)
    run = await start_waiting(stack, 1)
    used, typo, longer = await send(stack, 1), await send(stack, 4171), await send(stack, 3, keep_for="P9D")
    await stack.post(f"messages/{(await send(stack, 2))['message']}/discard")
    stack.advance(7 * 86_400 + 1)
    await becomes(stack, typo, "expired")
    await stack.restart()
    await stack.idle()
    [alert] = (await stack.get("alerts"))["items"]
    assert (alert["kind"], "'4171'" in alert["text"]) == ("message_expired", True)
    await start_waiting(stack, 4171)

    database, later = stack.server.app.database, stack.clock.now() + 10**10
    await retention.delete_old_messages(database, later, "")
    await retention.delete_stale_subscriptions(database, later, b"")
    assert [each["message"] for each in (await stack.get("messages"))["items"]] == [longer["message"], used["message"]]
    assert len((await stack.get("subscriptions"))["items"]) == 1
    await ended(stack, run)
    await retention.delete_old_runs(database, later, "")
    await retention.delete_old_messages(database, later, "")
    assert await database.fetch("SELECT 1 FROM message_match") == []


async def test_a_tenant_keeps_only_so_many_messages(stack, monkeypatch):
    monkeypatch.setattr(limits, "MAX_KEPT_MESSAGES", 3)
    await define_waiting(stack)
    await stack.put("tenants/other", {})
    run = await start_waiting(stack, "wanted")
    replies = await asyncio.gather(*(send(stack, key, status=None) for key in range(5)))
    assert sorted(status for status, _ in replies) == [200] * 3 + [429] * 2
    kept = (await stack.get("messages", state="kept"))["items"]
    assert len(kept) == 3
    await send(stack, 9, headers=within("other"))
    assert (await send(stack, "wanted"))["runs"] == [run["id"]]
    await stack.post(f"messages/{kept[0]['message']}/discard", status=404, headers=within("other"))
    await stack.post(f"messages/{kept[0]['message']}/discard")
    await send(stack, 9)


async def test_a_full_tenant_still_has_room_for_what_a_condition_needs(stack, monkeypatch):
    monkeypatch.setattr(limits, "MAX_KEPT_MESSAGES", 1)
    monkeypatch.setattr(limits, "MORE_KEPT_FOR_CONDITIONS", 2)
    await define(stack, "job", task("a"), conditions={"prices": {"type": "message", "message": "ready", "key": "SH"}})
    await send(stack, 1)
    await send(stack, 2, status=429)
    await send(stack, "SZ", "ready")
    await send(stack, "SH", "ready", business_date=DAY)
    await send(stack, "HK", "ready", status=429)
    await gates.becomes(stack, await stack.start("job", business_date=DAY), "succeeded")


@embedded_only
async def test_a_run_that_waits_leaves_memory_without_the_collector(stack, monkeypatch):
    monkeypatch.setattr(registry, "_IDLE_SECONDS", 0)
    await define_waiting(stack, "job", receive("a_long_wait"))
    gc.disable()
    try:
        run = await start_waiting(stack, 1)
        await eventually(lambda: not any(type(it) is Visit and it.node.id == "a_long_wait" for it in gc.get_objects()))
    finally:
        gc.enable()
    assert (await send(stack, 1))["runs"] == [run["id"]]


@embedded_only
async def test_a_bad_message_is_refused_with_its_cause_and_nothing_is_stored(stack):
    await define(stack, "job", task("a"), triggers=ON_PAID, parameters={"pin": {"type": "secret", "value": "x"}})
    for fields, status, cause in [
        ({"key": None}, 422, "text or a number"),
        ({"key": [1]}, 422, "text or a number"),
        ({"key": "k" * 513}, 422, "at most 512"),
        ({"id": "k" * 513}, 422, "512"),
        ({"business_date": "soon"}, 422, "business_date"),
        ({"keep_for": "P91D"}, 422, "at most 90 days"),
        ({"variables": {"big": "x" * limits.MAX_MESSAGE_BYTES}}, 413, "1 MiB"),
        ({"variables": {"pin": "1234"}}, 422, "secret pin"),
        ({"name": "n" * 201}, 422, "message name"),
    ]:
        assert cause in (await send(stack, status=status, **fields))["detail"]
    assert (await stack.get("messages"))["items"] == []
    await stack.put("jobs/job", {"triggers": {"on": {"type": "message", "message": " "}}}, status=422)
    await stack.put("jobs/job", {"conditions": {"c": {"type": "message", "message": "m", "key": "${"}}}, status=422)


@pytest.mark.parametrize("early", [True, False])
async def test_a_sender_reaches_only_the_jobs_that_it_may_operate(stack, early):
    await stack.put("projects/desk", {})
    for job, project in (("ours", "desk"), ("theirs", None)):
        await define_waiting(stack, job)
        await stack.put(f"jobs/{job}", {"project": project})
    await define(stack, "started", task("a"), triggers=ON_PAID)
    grants = [{"role": "operator", "project": "desk"}]
    await stack.put("users/ann", {"password": PASSWORD, "role": "none", "grants": grants})
    ann, receipt = await logged_in(stack, "ann"), None
    if early:
        receipt = await send(ann, 1)
    ours, theirs = await stack.start("ours", {"order": 1}), await stack.start("theirs", {"order": 1})
    await subscribed(stack, theirs)
    receipt = receipt or await send(ann, 1)
    await ended(stack, ours)
    await stack.idle()
    assert [each["job"] for each in (await becomes(stack, receipt, "matched"))["matches"]] == ["ours"]
    await send(stack, 2)
    assert [each["key"] for each in (await ann.get("messages"))["items"]] == ["1"]
    assert (await ann.get("subscriptions"))["items"] == []


async def test_a_message_for_a_wait_that_has_just_ended_goes_to_the_next(stack):
    await define_waiting(stack)
    gone = await start_waiting(stack, 1)
    database = stack.server.app.database
    [row] = await database.fetch("SELECT * FROM subscription")
    await stack.act(gone, "terminate")
    await stack.idle()
    marks = ", ".join(f"${number}" for number in range(1, len(row) + 1))
    await database.fetch(f"INSERT INTO subscription VALUES ({marks})", *row)  # as if its end had not been heard yet
    run = await start_waiting(stack, 1)
    assert (await send(stack, 1))["runs"] == [run["id"]]

    async def is_empty():
        return not await database.fetch("SELECT 1 FROM subscription")

    await eventually(is_empty)


async def test_a_run_that_a_flows_message_starts_has_the_senders_date(stack):
    await define_waiting(stack, "sender", element("sendTask", "tell", messageRef="m"))
    await define_waiting(stack, "waiter")
    await stack.publish(chain(task("a")))
    await stack.put("jobs/job", {"triggers": ON_PAID})
    waiter = await start_waiting(stack, 1, "waiter")
    await stack.start("sender", {"order": 1}, business_date="2024-12-30")
    await ended(stack, waiter)

    async def started():
        return (await stack.get("runs", job="job"))["items"]

    assert [run["business_date"] for run in await eventually(started)] == ["2024-12-30"]
