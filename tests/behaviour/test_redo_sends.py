"""What waits for a job never goes ahead of the messages that flows have sent to it, in a redo or outside one."""

import asyncio

import pytest

from batonflow.actors.correlation.correlator import Correlator
from batonflow.actors.correlation.deliveries import Deliveries
from batonflow.schemas.messages.correlation import PublishMessage
from batonflow.storage.tables import admission, promises, redos
from tests.behaviour.test_redo import redo_becomes
from tests.support.days import counts, day_becomes, define_graph, latest, mark_done, runs_of
from tests.support.diagrams import call, chain, each, element, extensions, script, subprocess, task
from tests.support.gates import DAY, awaits, becomes, define, finish
from tests.support.messages import send, with_message
from tests.support.query_plans import query_plan
from tests.support.stacks import embedded_only, eventually

HOLD = element("userTask", "work")
TELL = element("sendTask", "tell", extensions({"amt": "${amt}"}), messageRef="m")
FED = {"conditions": {"in": {"type": "message", "message": "source"}}}
MADE = {"made": {"type": "message", "message": "made", "key": "${run.business_date}"}}


def on(name):
    return {"triggers": {"in": {"type": "message", "message": name}}}


async def define_sender(stack, job, name, *nodes, key="L", **settings):
    await stack.publish(with_message(chain(*nodes or [TELL], job=job), name, key), job)
    await stack.put(f"jobs/{job}", settings)


async def define_line_and_tail(stack, folder, after, *first, **settings):
    """`line` notes its amount, and `tail` copies the last that it finds."""
    await define(stack, "line", *first, script("note", f'echo "$amt" >> {folder}/line'), **on("line"), **settings)
    await define(stack, "tail", script("copy", f"tail -n 1 {folder}/line >> {folder}/tail"), after=after)


def copied(folder):
    return (folder / "tail").read_text().split()


async def supply(stack, amt):
    await send(stack, name="source", business_date=DAY, variables={"amt": amt})


async def run_feed(stack, last="tail"):
    await supply(stack, 1)
    await stack.start("feed", business_date=DAY)
    if last:
        await day_becomes(stack, **{last: "succeeded"})


async def redo(stack, job="feed", status=200, **fields):
    return await stack.post(f"jobs/{job}/redo", {"business_date": DAY, **fields}, status=status)


async def run_number(stack, job, number):
    async def look():
        return (await runs_of(stack, job))[number - 1 :]

    return (await eventually(look))[0]


async def alerted(stack, job):
    await stack.idle()
    alerts = (await stack.get("alerts"))["items"]
    return [each["run"] for each in alerts if (each["kind"], each["job"]) == ("input_replaced", job)]


def hold_back(monkeypatch, where, key):
    """Stops a flow's messages with this key before they are `stored`, or before they have `started` their runs."""
    released, tasks = asyncio.Event(), []

    def later(original, is_held):
        async def when_released(*args):
            await released.wait()
            original(*args)

        def patched(self, first, *rest):
            if is_held(first) and not released.is_set():
                tasks.append(asyncio.create_task(when_released(self, first, *rest)))
            else:
                original(self, first, *rest)

        return patched

    if where == "stored":
        receive = later(Correlator.receive, lambda it: type(it) is PublishMessage and it.sender_date and it.key == key)
        monkeypatch.setattr(Correlator, "receive", receive)
    else:
        monkeypatch.setattr(Deliveries, "send", later(Deliveries.send, lambda it: it.receiver.message_key == key))
    return released


async def has_looked(stack, job, since):
    """The conditions of its latest run, once each has been checked after that run's end."""
    run, ended_at = await latest(stack, job), (await stack.run(since))["ended_at"]

    async def look():
        stack.advance(1)
        await stack.put("jobs/other", {"description": str(stack.clock.now())})  # which wakes every look at a job
        items = (await stack.get(f"runs/{run['id']}/conditions"))["items"]
        assert items, "it has passed its conditions"
        return all((each["checked_at"] or "") > ended_at for each in items) and items

    return {each["name"]: each["state"] for each in await eventually(look)}


@pytest.mark.parametrize("after", [["feed", "line"], ["line"]])
@pytest.mark.parametrize("key", ["L", ""])
async def test_a_redo_repeats_what_comes_after_the_run_that_its_send_starts(stack, tmp_path, after, key):
    await define_line_and_tail(stack, tmp_path, ["line"], HOLD)
    await define_sender(stack, "feed", "line", key=key, **FED)
    await stack.put("jobs/tail", {"after": after})
    await run_feed(stack, None)
    await finish(stack, await latest(stack, "line"))
    await day_becomes(stack, tail="succeeded")
    await supply(stack, 2)
    planned = (await redo(stack, dry_run=True))["items"]
    effects = [(item["job"], [effect["node"] for effect in item["effects"]]) for item in planned]
    assert effects == [("feed", ["tell"]), ("line", ["note"]), ("tail", ["copy"])]
    view = await redo(stack)
    line = await stack.reaches(await run_number(stack, "line", 2), "work", "waiting")
    await stack.restart(crash=True)
    assert await counts(stack, ["tail"]) == [1]
    await finish(stack, line)
    assert (await redo_becomes(stack, view, "succeeded"))["items"][1]["runs"] == [line["id"]]
    await day_becomes(stack, feed="succeeded", line="succeeded", tail="succeeded")
    assert copied(tmp_path) == ["1", "2"] and await counts(stack, ["feed", "line"]) == [2, 2]


async def test_a_redo_follows_a_chain_of_sends_from_a_called_job(stack, tmp_path):
    await define_line_and_tail(stack, tmp_path, ["line"])
    await define_sender(stack, "middle", "line", HOLD, TELL, **on("middle"))
    await define_sender(stack, "child", "middle")
    await define(stack, "feed", call("call", inputs={"amt": "${amt}"}), **FED)
    await run_feed(stack, None)
    await finish(stack, await latest(stack, "middle"))
    await day_becomes(stack, tail="succeeded")
    await supply(stack, 2)
    view = await redo(stack)
    assert [item["job"] for item in view["items"]] == ["feed", "middle", "line", "tail"]
    await finish(stack, await run_number(stack, "middle", 2))
    await redo_becomes(stack, view, "succeeded")
    assert copied(tmp_path) == ["1", "2"]


@embedded_only
async def test_a_redo_stops_at_a_failed_run_that_its_send_started_until_that_is_rerun(stack, tmp_path):
    await define_line_and_tail(stack, tmp_path, ["line"], script("check", f"test ! -e {tmp_path}/broken"))
    await define_sender(stack, "feed", "line", **FED)
    await run_feed(stack)
    await supply(stack, 2)
    (tmp_path / "broken").touch()
    view = await redo(stack)
    assert "job line is failed" in (await redo_becomes(stack, view, "failed"))["error"]
    (tmp_path / "broken").unlink()
    await stack.act(await latest(stack, "line"), "rerun", wait=10)
    await redo_becomes(stack, view, "succeeded")
    assert copied(tmp_path) == ["1", "2"]


@embedded_only
async def test_a_redo_fails_if_its_message_starts_no_run(stack, tmp_path):
    await define_line_and_tail(stack, tmp_path, ["line"])
    await define_sender(stack, "feed", "line", **FED)
    await run_feed(stack)
    await stack.put("jobs/line", {"triggers": {"in": {"type": "message", "message": "line", "paused": True}}})
    assert "job line is skipped" in (await redo_becomes(stack, await redo(stack), "failed"))["error"]
    assert copied(tmp_path) == ["1"]


@embedded_only
async def test_a_redo_can_accept_what_comes_after_a_started_job_but_not_that_job(stack, tmp_path):
    await define_line_and_tail(stack, tmp_path, ["line"])
    await define_sender(stack, "feed", "line", **FED)
    await run_feed(stack)
    assert "starts line in any case" in str(await redo(stack, status=422, **{"except": ["line"]}))
    await redo_becomes(stack, await redo(stack, **{"except": ["tail"]}), "succeeded")
    await day_becomes(stack, tail="succeeded")
    assert await counts(stack, ["line", "tail"]) == [2, 1]


@embedded_only
async def test_a_job_that_is_both_after_the_sender_and_started_by_it_acts_once_for_each_key(stack):
    await define_sender(stack, "feed", "line", **FED)
    await define(stack, "line", task("work"), after=["feed"], **on("line"))
    await run_feed(stack, "line")
    await send(stack, "outside", "line", business_date=DAY)
    await becomes(stack, await run_number(stack, "line", 2), "succeeded")
    await redo_becomes(stack, await redo(stack), "succeeded")
    assert await counts(stack, ["line"]) == [4]
    await day_becomes(stack, line="succeeded")


@pytest.mark.parametrize("where", ["stored", "started"])
async def test_a_dependant_waits_for_every_key_that_was_sent(stack, tmp_path, monkeypatch, where):
    await define_sender(stack, "feed", "line", subprocess("all", TELL, loop=each("${keys}", "amt")), key="${amt}")
    await define_line_and_tail(stack, tmp_path, ["feed", "line"])
    released = hold_back(monkeypatch, where, "B")
    await stack.start("feed", {"keys": ["A", "B"]}, business_date=DAY, wait=20)
    first = await becomes(stack, await latest(stack, "line"), "succeeded")
    assert await has_looked(stack, "tail", first) == {"feed": "met", "line": "waiting"}
    released.set()
    await day_becomes(stack, tail="succeeded")
    await stack.idle()
    assert copied(tmp_path) == ["B"] and not await stack.server.app.database.fetch("SELECT * FROM promise")


async def test_a_redo_fails_if_its_run_is_outdated_as_it_ends_but_not_if_that_comes_later(stack):
    await define_graph(stack, held="b", a={}, x={}, b="ax")
    for job in "ax":
        await stack.start(job, business_date=DAY)
    await finish(stack, await latest(stack, "b"))
    first = await redo(stack, "a")
    await finish(stack, await latest(stack, "b"))
    stack.advance(1)
    second = await redo(stack, "a")
    b = await stack.reaches(await latest(stack, "b"), "work", "waiting")
    await stack.act(await latest(stack, "x"), "rerun", wait=10)
    stack.advance(1)
    await finish(stack, b)
    failed = await redo_becomes(stack, second, "failed")
    assert "job b is outdated" in failed["error"] and failed["items"][1]["status"] == "outdated"
    await redo_becomes(stack, first, "succeeded")
    await mark_done(stack, "b")
    await redo_becomes(stack, second, "succeeded")


async def define_consumer(stack, *after_send):
    await define_sender(stack, "feed", "made", TELL, *after_send, key="${run.business_date}", **FED)
    await define(stack, "cons", task("work"), after=["feed"], conditions=MADE)


async def test_a_redo_raises_no_alert_for_a_message_that_its_own_run_will_use(stack, monkeypatch):
    await define_consumer(stack)
    await run_feed(stack, "cons")
    await supply(stack, 2)
    released = hold_back(monkeypatch, "stored", DAY)
    view = await redo(stack)
    await becomes(stack, await latest(stack, "feed"), "succeeded")
    await awaits(stack, await latest(stack, "cons"), ("on its way", "superseded"))  # it may have looked before the send
    released.set()
    await redo_becomes(stack, view, "succeeded")
    assert await alerted(stack, "cons") == []
    cons = await stack.run(await latest(stack, "cons"))
    assert cons["variables"]["amt"] == 2 and cons["inputs_changed"] is None


@pytest.mark.parametrize("how", ["cancel", "terminate"])
async def test_the_alert_comes_when_the_repeat_is_called_off(stack, how):
    await define_consumer(stack, HOLD)
    await run_feed(stack, None)
    await finish(stack, await latest(stack, "feed"))
    old = await becomes(stack, await latest(stack, "cons"), "succeeded")
    await supply(stack, 2)
    view = await redo(stack)
    await stack.until(old, lambda seen: seen["inputs_changed"])
    assert await alerted(stack, "cons") == []
    if how == "cancel":
        await stack.post(f"redos/{view['id']}/cancel", {})
    else:
        await stack.act(await latest(stack, "cons"), "terminate")
    assert await eventually(lambda: alerted(stack, "cons")) == [old["id"]]
    assert (await stack.run(old))["inputs_changed"]


@embedded_only
async def test_a_start_by_hand_puts_off_the_alert_too(stack):
    await define(stack, "feed", task("work"), conditions={**FED["conditions"], **MADE})
    made = await send(stack, DAY, "made")
    await run_feed(stack, "feed")
    old = await latest(stack, "feed")
    await stack.post(f"messages/{made['message']}/discard", {})
    pending = await stack.start("feed", business_date=DAY)
    await supply(stack, 2)
    assert await alerted(stack, "feed") == []
    await stack.act(pending, "terminate")
    assert await eventually(lambda: alerted(stack, "feed")) == [old["id"]]


async def test_a_cancelled_redo_leaves_what_it_had_yet_to_start_outdated_and_alerted(stack):
    await define_sender(stack, "feed", "line", key="", **FED)
    await define_sender(stack, "line", "made", TELL, HOLD, key="${run.business_date}", **on("line"))
    await define(stack, "cons", task("work"), after=["line"], conditions=MADE)
    await run_feed(stack, None)
    await finish(stack, await latest(stack, "line"))
    old = await becomes(stack, await latest(stack, "cons"), "succeeded")
    await supply(stack, 2)
    view = await redo(stack)
    await stack.until(old, lambda seen: seen["inputs_changed"])
    assert await alerted(stack, "cons") == []
    await stack.post(f"redos/{view['id']}/cancel", {})
    assert await eventually(lambda: alerted(stack, "cons")) == [old["id"]]
    await finish(stack, await latest(stack, "line"))
    await day_becomes(stack, line="succeeded", cons="outdated")


@pytest.mark.parametrize(
    ("sql", "values", "index"),
    [
        (admission._RUNS_AND_PROMISES, ["default", ["a"], DAY], "promise_by_job"),
        (promises._FOR_ADDRESS, [b"a", DAY], "promise_by_address"),
        (promises._STARTED_BY, [["run:a"], "a"], "message_by_sender"),
        (redos._UNFINISHED_OF_TENANT, ["default"], "redo_unfinished"),
    ],
    ids=["job", "address", "sender", "redo"],
)
async def test_the_look_ups_have_indexes(stack, sql, values, index):
    assert index in await query_plan(stack, sql, *values)
