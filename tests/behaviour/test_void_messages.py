"""Messages that a trigger has missed, and the runs of those that are discarded or superseded."""

import pytest

from batonflow.storage.tables import admission, missed_messages, senders, void_messages
from tests.behaviour.test_redo_sends import HOLD, TELL, define_sender, on, redo, redo_becomes, run_number
from tests.support.days import counts, day_becomes, day_of, latest, mark_done, runs_of
from tests.support.diagrams import call, each, script, subprocess, task
from tests.support.gates import DAY, awaits, becomes, define, finish
from tests.support.messages import send
from tests.support.query_plans import query_plan
from tests.support.stacks import eventually

TWO = {"triggers": {name: {"type": "message", "message": name} for name in ("cash", "refund")}}
FED = {"conditions": {"in": {"type": "message", "message": "source"}}}


async def discard(stack, receipt):
    await stack.post(f"messages/{receipt['message']}/discard", {})


async def miss_refund(stack, how="paused"):
    await define(stack, "post", task("work"), **TWO)
    await define(stack, "report", task("work"), after=["post"])
    if how == "paused":
        await stack.post("jobs/post/triggers/refund/pause", {})
    else:
        await stack.put("jobs/post", {**TWO, "enabled": False})
    missed = await send(stack, "T", "refund", business_date=DAY)
    if how == "paused":
        await stack.post("jobs/post/triggers/refund/resume", {})
    else:
        await stack.put("jobs/post", TWO)
    assert missed["message"] in (await day_of(stack))["post"]["advice"]
    await send(stack, "T", "cash", business_date=DAY)
    await becomes(stack, await latest(stack, "post"), "succeeded")
    await awaits(stack, await latest(stack, "report"), missed["message"])
    assert (await day_of(stack))["post"]["state"] == "skipped"
    return missed


@pytest.mark.parametrize(
    ("how", "remedy"), [("paused", "catch up"), ("disabled", "catch up"), ("paused", "discard"), ("paused", "mark")]
)
async def test_a_missed_message_holds_up_the_date(stack, how, remedy):
    missed = await miss_refund(stack, how)
    if remedy == "catch up":
        await stack.post("jobs/post/triggers/refund/resume", {"catch_up": "all"})
    else:
        await (discard(stack, missed) if remedy == "discard" else mark_done(stack, "post"))
    await day_becomes(stack, post="succeeded", report="succeeded")
    assert await counts(stack, ["post", "report"]) == [1 + (remedy == "catch up"), 1]


async def test_a_missed_message_with_no_date_holds_up_the_date_on_which_it_came(stack):
    await define(stack, "post", task("work"), **TWO)
    await stack.post("jobs/post/triggers/refund/pause", {})
    await send(stack, "T", "refund")
    [post] = (await stack.get("days/today"))["jobs"]
    assert (post["job"], post["state"], post["run"]) == ("post", "skipped", None)


async def define_chain(stack, folder, *last, key="A", called=False, **settings):
    """`feed` sends each amount to `line`, which books it, or fails on 0."""
    sends = subprocess("all", TELL, loop=each("${amounts}", "amt"))
    if called:
        await define_sender(stack, "child", "line", sends, key=key)
        await define(stack, "feed", call("call", inputs={"amounts": "${amounts}"}), *last, **FED)
    else:
        await define_sender(stack, "feed", "line", sends, *last, key=key, **FED)
    book = script("book", f'test "$amt" != 0 && echo "$amt" >> {folder}/line')
    await define(stack, "line", book, **on("line"), **settings)
    await define(stack, "tail", task("work"), after=["feed", "line"])


async def supply(stack, *amounts):
    stack.advance(1)
    await send(stack, name="source", business_date=DAY, variables={"amounts": amounts})


async def feed(stack, *amounts):
    await supply(stack, *amounts)
    return await stack.start("feed", business_date=DAY)


async def failed_line(stack):
    async def look():
        return next((run for run in await runs_of(stack, "line") if run["status"] == "failed"), None)

    return await eventually(look)


async def booked_by_redo(stack, folder, **choice):
    (folder / "line").write_text("")
    await redo_becomes(stack, await redo(stack, "line", **choice), "succeeded")
    return sorted(map(int, (folder / "line").read_text().split()))


async def refusal(stack, run, action):
    return (await stack.post(f"runs/{run['id']}/{action}", {}, status=409))["detail"]


async def test_a_missed_message_that_is_superseded_holds_up_nothing_and_is_not_caught_up(stack, tmp_path):
    await define_chain(stack, tmp_path)
    await stack.post("jobs/line/triggers/in/pause", {})
    first = await feed(stack, 1)
    await awaits(stack, await latest(stack, "tail"), "missed")
    await stack.post("jobs/line/triggers/in/resume", {})
    await supply(stack, 2)
    await stack.act(await becomes(stack, first, "succeeded"), "rerun", wait=10)
    await day_becomes(stack, line="succeeded", tail="succeeded")
    await stack.post("jobs/line/triggers/in/resume", {"catch_up": "all"})
    await stack.idle()
    assert await counts(stack, ["line"]) == [1]


@pytest.mark.parametrize("key", ["A", ""])
async def test_the_run_of_a_discarded_message_is_not_repeated(stack, tmp_path, key):
    await define_chain(stack, tmp_path, key=key)
    await feed(stack, 100)
    await day_becomes(stack, tail="succeeded")
    wrong = await send(stack, key, "line", business_date=DAY, variables={"amt": 999})
    run = await becomes(stack, await run_number(stack, "line", 2), "succeeded")
    await discard(stack, wrong)
    assert "discarded" in await refusal(stack, run, "rerun")
    assert await booked_by_redo(stack, tmp_path) == [100]
    await day_becomes(stack, line="succeeded", tail="succeeded")
    await becomes(stack, await stack.act(run, "rerun", same_messages=True), "succeeded")


async def test_a_discarded_message_s_failed_run_holds_up_the_date_until_it_is_terminated(stack, tmp_path):
    await define_chain(stack, tmp_path)
    wrong = await send(stack, "B", "line", business_date=DAY, variables={"amt": 0})
    failed = await failed_line(stack)
    await discard(stack, wrong)
    assert "discarded" in (await redo(stack, "line", status=409))["detail"]
    await feed(stack, 100)
    await awaits(stack, await latest(stack, "tail"), failed["id"])
    await stack.act(failed, "terminate")
    await day_becomes(stack, line="succeeded", tail="succeeded")


@pytest.mark.parametrize("settings", [{}, {"after": ["feed"]}], ids=["started", "after"])
async def test_a_redo_repeats_only_the_runs_of_the_sender_s_latest_messages(stack, tmp_path, settings):
    await define_chain(stack, tmp_path, **settings)
    await feed(stack, 100, 50)
    await day_becomes(stack, tail="succeeded")
    await supply(stack, 100, 60)
    await redo_becomes(stack, await redo(stack), "succeeded")
    assert await booked_by_redo(stack, tmp_path, same_messages=True) == [60, 100]
    await supply(stack, 70)
    await redo_becomes(stack, await redo(stack), "succeeded")
    assert await booked_by_redo(stack, tmp_path) == [70]


@pytest.mark.parametrize("called", [False, True])
async def test_a_superseded_failure_holds_up_the_date_only_until_the_sender_has_succeeded(stack, tmp_path, called):
    await define_chain(stack, tmp_path, HOLD, key="${amt}", called=called)
    await finish(stack, await feed(stack, 100, 0))
    failed = await failed_line(stack)
    await supply(stack, 100)
    view = await redo(stack)
    again = await stack.reaches(await run_number(stack, "feed", 2), "work", "waiting")
    await becomes(stack, await run_number(stack, "line", 3), "succeeded")
    assert again["id"] in await refusal(stack, failed, "resume")
    assert (await day_of(stack))["line"]["state"] == "failed"
    await finish(stack, again)
    await redo_becomes(stack, view, "succeeded")
    await day_becomes(stack, line="succeeded", tail="succeeded")


@pytest.mark.parametrize(("node", "is_repeated"), [("work", False), ("all", True)])
async def test_a_rerun_from_a_node_supersedes_only_the_sends_that_it_repeats(stack, tmp_path, node, is_repeated):
    await define_chain(stack, tmp_path, HOLD, key="${amt}")
    first = await finish(stack, await feed(stack, 0))
    failed = await failed_line(stack)
    await finish(stack, await stack.act(first, "rerun", **{"from": node}))
    if is_repeated:
        assert "superseded" in await refusal(stack, failed, "resume")
    else:
        await awaits(stack, await latest(stack, "tail"), failed["id"])
        await stack.act(failed, "resume")


async def test_the_messages_of_a_superseded_run_are_superseded_too(stack, tmp_path):
    await define_chain(stack, tmp_path)
    await define_sender(stack, "feed", "middle", subprocess("all", TELL, loop=each("${amounts}", "amt")), **FED)
    await define_sender(stack, "middle", "line", key="${amt}", **on("middle"))
    await stack.put("jobs/tail", {"after": ["feed", "middle", "line"]})
    await feed(stack, 0)
    failed = await failed_line(stack)
    await supply(stack, 5)
    await stack.act(await becomes(stack, await latest(stack, "feed"), "succeeded"), "rerun", wait=10)
    await day_becomes(stack, line="succeeded", tail="succeeded")
    assert "superseded" in await refusal(stack, failed, "resume")


async def test_a_redo_fails_while_its_pending_run_waits_for_a_failed_date(stack, tmp_path):
    await define_chain(stack, tmp_path)
    await send(stack, "B", "line", business_date=DAY, variables={"amt": 0})
    failed = await failed_line(stack)
    await becomes(stack, await feed(stack, 100), "succeeded")
    view = await redo_becomes(stack, await redo(stack), "failed")
    assert failed["id"] in view["error"]
    assert [item["status"] for item in view["items"]] == ["succeeded", "failed", "pending"]
    await mark_done(stack, "line")
    await redo_becomes(stack, view, "succeeded")


@pytest.mark.parametrize(
    ("sql", "values", "index"),
    [
        (admission._RUNS_AND_PROMISES, ["default", ["a"], DAY], "missed_message_by_date"),
        (missed_messages._OF_TRIGGER, ["default", "a", "t", "", 0, 10], "missed_message_by_trigger"),
        (void_messages._OF_RUNS, [["a"]], "message_match_by_start"),
        (senders._SENDING, [["a"], ""], "message_by_work"),
    ],
    ids=["date", "trigger", "run", "work"],
)
async def test_the_look_ups_have_indexes(stack, sql, values, index):
    assert index in await query_plan(stack, sql, *values)
