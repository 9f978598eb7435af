"""Each key of a message trigger is its own work for the business date."""

from datetime import date, timedelta
from unittest.mock import Mock

import pytest

from batonflow.engine.backfills import History, KnownRun, standing_of_left_out
from batonflow.engine.dependencies import Outcome, deciding_outcome
from batonflow.schemas.backfills import Backfill
from batonflow.services.conditions import jobs
from batonflow.storage.databases.schema import POSTGRES_TYPES
from batonflow.storage.tables import replaced_runs
from batonflow.storage.tables.retention import delete_old_runs
from tests.support.days import counts, day_becomes, day_of, define_graph, latest, mark_done, runs_of
from tests.support.diagrams import element, task
from tests.support.gates import DAY, awaits, becomes, define, define_held, finish
from tests.support.messages import send
from tests.support.stacks import embedded_only, eventually

ON_PAID = {"t": {"type": "message", "message": "paid"}}


async def define_both(stack, **settings):
    await define_graph(stack, held="a", a={"triggers": ON_PAID, **settings}, b="a")


async def run_for(stack, key):
    [id] = (await send(stack, key, business_date=DAY))["runs"]
    return {"id": id}


async def shown(stack, job="a"):
    seen = (await day_of(stack))[job]
    return seen["state"], seen["run"]


async def one_of_two_fails(stack):
    first, second = await run_for(stack, "A"), await run_for(stack, "B")
    await finish(stack, first, "failed")
    await finish(stack, second)
    return first


async def delete_old(stack):
    await stack.idle()
    await delete_old_runs(stack.server.app.database, stack.clock.now() + 1000, "")


async def test_a_failed_key_holds_up_the_date_until_its_run_is_rerun(stack):
    await define_both(stack)
    failed = await one_of_two_fails(stack)
    await awaits(stack, await latest(stack, "b"), failed["id"])
    await finish(stack, await stack.start("a", business_date=DAY))
    assert await shown(stack) == ("failed", failed["id"]) and await counts(stack, "b") == [0]
    await finish(stack, await stack.act(failed, "rerun"))
    await day_becomes(stack, a="succeeded", b="succeeded")


@embedded_only
async def test_of_several_keys_the_last_message_of_each_must_succeed(stack):
    await define_both(stack)
    slow = await run_for(stack, "A")
    await finish(stack, await run_for(stack, "B"))
    assert await shown(stack) == ("running", slow["id"])
    stack.advance(1)
    failed = await finish(stack, await run_for(stack, "A"), "failed")
    await finish(stack, slow)
    assert await shown(stack) == ("failed", failed["id"])
    await finish(stack, await run_for(stack, "A"))
    await day_becomes(stack, a="succeeded", b="succeeded")


@embedded_only
async def test_the_only_key_of_a_date_stands_for_a_start_by_hand_but_not_for_its_next_message(stack):
    await define_both(stack)
    await finish(stack, await stack.start("a", business_date=DAY), "failed")
    done = await finish(stack, await run_for(stack, "A"))
    assert await shown(stack) == ("succeeded", done["id"])
    failed = await finish(stack, await run_for(stack, "A"), "failed")
    assert await shown(stack) == ("failed", failed["id"])


@embedded_only
async def test_under_once_the_date_is_one_work(stack):
    await define_both(stack, once=True)
    await finish(stack, await run_for(stack, "A"), "failed")
    await finish(stack, await run_for(stack, "B"))
    await becomes(stack, await run_for(stack, "C"), "skipped")
    await day_becomes(stack, a="succeeded", b="succeeded")


async def test_a_skipped_key_counts_until_it_is_rerun(stack):
    await define_both(stack, overlap="skip")
    first = await stack.reaches(await run_for(stack, "A"), "work", "waiting")
    skipped = await becomes(stack, await run_for(stack, "B"), "skipped")
    await finish(stack, first)
    assert await shown(stack) == ("skipped", skipped["id"])
    await finish(stack, await stack.act(skipped, "rerun"))
    await day_becomes(stack, a="succeeded", b="succeeded")


async def test_a_terminated_or_skipped_key_outlives_its_run_until_the_date_is_marked_done(stack):
    await define_both(stack, overlap="skip")
    terminated = await stack.reaches(await run_for(stack, "A"), "work", "waiting")
    skipped = await becomes(stack, await run_for(stack, "B"), "skipped")
    await stack.act(terminated, "terminate", wait=10)
    await finish(stack, await run_for(stack, "C"))
    await delete_old(stack)
    assert await runs_of(stack, "a") == [] and await shown(stack) == ("skipped", skipped["id"])
    await finish(stack, await run_for(stack, "B"))
    await delete_old(stack)
    assert await shown(stack) == ("terminated", terminated["id"])
    assert "retention has deleted" in str(await stack.post("jobs/a/redo", {"business_date": DAY}, status=409))
    await mark_done(stack, "a")
    await day_becomes(stack, a="succeeded", b="succeeded")


@pytest.mark.parametrize("key", ["A", "B"])
async def test_a_late_message_outdates_dependants_and_flags_later_dates(stack, key):
    await define_both(stack)
    await define(stack, "next", task("a"), conditions={"b": {"type": "job", "job": "b", "date": "T-1"}})
    await finish(stack, await run_for(stack, "A"))
    await day_becomes(stack, b="succeeded")
    next_day = str(date.fromisoformat(DAY) + timedelta(1))
    later = await becomes(stack, await stack.start("next", business_date=next_day), "succeeded")
    late = await finish(stack, await run_for(stack, key))
    assert late["id"] in (await day_becomes(stack, a="succeeded", b="outdated"))["b"]["outdated"]
    assert (await stack.run(later))["inputs_changed"] and await counts(stack, "b") == [1]
    await stack.post("jobs/b/redo", {"business_date": DAY})
    await day_becomes(stack, a="succeeded", b="succeeded")


@embedded_only
async def test_a_late_key_outdates_those_that_used_a_job_that_it_calls(stack):
    await define(stack, "child", task("a"))
    await define(stack, "a", element("callActivity", "call", calledElement="child"), triggers=ON_PAID)
    await define(stack, "b", task("a"), conditions={"child": {"type": "job", "job": "child"}})
    await becomes(stack, await run_for(stack, "A"), "succeeded")
    used = await becomes(stack, await stack.start("b", business_date=DAY), "succeeded")
    await becomes(stack, await run_for(stack, "B"), "succeeded")
    assert (await stack.run(used))["outdated"]


@embedded_only
async def test_a_late_message_without_a_key_outdates_nothing(stack):
    await define_both(stack)
    for _ in range(2):
        await finish(stack, await run_for(stack, ""))
        await day_becomes(stack, a="succeeded", b="succeeded")


async def test_a_rerun_of_one_key_outdates_dependants_and_a_redo_repeats_every_key_side_by_side(stack):
    await define_both(stack)
    runs = [await run_for(stack, key) for key in "ABC"]
    for run in runs:
        await finish(stack, run)
    await day_becomes(stack, b="succeeded")
    runs[0] = await finish(stack, await stack.act(runs[0], "rerun"))
    await day_becomes(stack, a="succeeded", b="outdated")

    redo = await stack.post("jobs/a/redo", {"business_date": DAY})

    async def repeats():
        items = (await stack.get(f"redos/{redo['id']}"))["items"]
        return items[1]["runs"] and items[0]["runs"]

    again = [await stack.reaches({"id": id}, "work", "waiting") for id in await eventually(repeats)]
    assert {run["rerun_of"] for run in again} == {run["id"] for run in runs}
    for run in again:
        assert await counts(stack, "b") == [1]
        await finish(stack, run)
    await day_becomes(stack, a="succeeded", b="succeeded")


@embedded_only
async def test_a_call_for_one_key_does_not_make_good_that_for_another(stack):
    await define_held(stack, "child")
    await define(stack, "a", element("callActivity", "call", calledElement="child"), triggers=ON_PAID)
    for key, status in (("A", "failed"), ("B", "succeeded")):
        parent = await stack.until(await run_for(stack, key), lambda seen: seen["children"])
        await stack.idle()
        await finish(stack, {"id": parent["children"][0]}, status)
        await becomes(stack, parent, status)
    assert (await shown(stack, "child"))[0] == "failed"


@embedded_only
async def test_news_that_comes_during_the_rest_after_a_long_look_is_not_lost(stack, monkeypatch):
    monkeypatch.setattr(jobs, "_RUNS_PER_REST", 1)
    monkeypatch.setattr(jobs, "_REST_MS", 600_000)
    await define_both(stack)
    failed = await finish(stack, await run_for(stack, "A"), "failed")
    stack.advance(600)
    await awaits(stack, await latest(stack, "b"), failed["id"])
    await finish(stack, await stack.act(failed, "rerun"))
    stack.advance(1200)
    await day_becomes(stack, b="succeeded")


def test_the_date_has_succeeded_only_since_its_slowest_key_did():
    assert (
        deciding_outcome(
            [Outcome("1", True, 90, "", key=("paid", "A")), Outcome("2", True, 20, "", key=("paid", "B"))]
        ).ended_at
        == 90
    )


def test_a_backfill_does_not_count_a_date_with_a_failed_key_as_done():
    failed = KnownRun("1", "failed", DAY, "t", message_key="A")
    history = History([failed, KnownRun("2", "succeeded", DAY, "t", message_key="B"), KnownRun("3", "succeeded", DAY)])
    backfill = Mock(Backfill, trigger=None, once=False, left_out={DAY: "3"})
    assert standing_of_left_out(backfill, DAY, history).decider == failed


async def test_a_run_that_a_later_message_has_replaced_acts_only_on_request(stack):
    await define_both(stack)
    old, other = [await finish(stack, await run_for(stack, key), "failed") for key in "AB"]
    later = await finish(stack, await run_for(stack, "A"))
    for action, node in (("resume", None), ("retry", "last"), ("skip", "last"), ("rerun", None)):
        assert later["id"] in (await stack.act(old, action, node, status=409))["detail"]
    assert (await stack.get(f"runs/{old['id']}/rerun"))["replaced_by"] == later["id"]
    assert (await stack.act(other, "resume", variables={"code": 0}, wait=20))["status"] == "succeeded"
    chosen = await finish(stack, await stack.act(old, "rerun", same_messages=True), "failed")
    assert (await stack.act(chosen, "resume", variables={"code": 0}, wait=20))["status"] == "succeeded"


async def fails_before_midnight(stack, first=None, second=None):
    """The key's first run fails, and a message of the next day starts one that succeeds."""
    await define_held(stack, "a", triggers=ON_PAID)
    [id] = (await send(stack, 4711, business_date=first))["runs"]
    old = await finish(stack, {"id": id}, "failed")
    stack.advance(24 * 3600)
    [id] = (await send(stack, 4711, business_date=second))["runs"]
    later = await finish(stack, {"id": id})
    assert old["business_date"] != later["business_date"]
    return old, later


@pytest.mark.parametrize("dates", [(None, None), ("2020-01-01", None), (None, "2020-01-01")])
async def test_a_message_on_another_date_may_be_the_same_work_unless_both_name_their_dates(stack, dates):
    old, later = await fails_before_midnight(stack, *dates)
    for action, node in (("resume", None), ("retry", "last"), ("skip", "last"), ("complete", "last"), ("rerun", None)):
        refusal = (await stack.act(old, action, node, status=409))["detail"]
        assert later["id"] in refusal and "--same-messages" in refusal
    assert (await stack.get(f"runs/{old['id']}/rerun"))["replaced_by"] == later["id"]
    [outcome] = (await stack.post("runs/actions", {"action": "resume", "job": "a"}))["items"]
    assert later["id"] in outcome["refusal"]
    resumed = await stack.act(old, "resume", variables={"code": 0}, same_messages=True, wait=20)
    assert resumed["status"] == "succeeded"
    assert "with the same messages" in str((await stack.get("audit"))["items"][0])


async def test_messages_that_name_different_dates_are_different_work_in_reruns_too(stack):
    old, _ = await fails_before_midnight(stack, "2020-01-01", "2020-01-02")
    assert (await stack.get(f"runs/{old['id']}/rerun"))["replaced_by"] is None
    await becomes(stack, await stack.act(old, "resume"), "failed")
    again = await finish(stack, await stack.act(old, "rerun"), "failed")
    await finish(stack, await run_for(stack, 4711))
    redo = await stack.post("jobs/a/redo", {"business_date": "2020-01-01"})
    [id] = redo["items"][0]["runs"]
    redone = await finish(stack, {"id": id}, "failed")
    assert redone["rerun_of"] == again["id"]
    await send(stack, 4711, business_date="2020-01-03")
    assert (await stack.act(redone, "resume", variables={"code": 0}, wait=20))["status"] == "succeeded"


async def test_a_redo_of_the_earlier_date_needs_the_same_choice(stack):
    old, later = await fails_before_midnight(stack)
    asked = {"business_date": old["business_date"]}
    plan = await stack.post("jobs/a/redo", asked | {"dry_run": True})
    assert plan["replaced"] == [{"run": old["id"], "later": later["id"]}]
    assert later["id"] in (await stack.post("jobs/a/redo", asked, status=409))["detail"]
    [id] = (await stack.post("jobs/a/redo", asked | {"same_messages": True}))["items"][0]["runs"]
    assert (await finish(stack, {"id": id}))["rerun_of"] == old["id"]


@pytest.mark.parametrize(("dates", "refused"), [((None, None), True), (("2020-01-01", "2020-01-02"), False)])
async def test_the_later_run_still_counts_once_retention_has_deleted_it(stack, dates, refused):
    old, later = await fails_before_midnight(stack, *dates)
    await delete_old(stack)
    await stack.get(f"runs/{later['id']}", status=404)
    bulk = {"action": "skip", "node": "last", "job": "a"}
    [outcome] = (await stack.post("runs/actions", bulk))["items"]
    assert (later["id"] in (outcome["refusal"] or "")) == refused
    await stack.post("runs/actions", bulk | {"same_messages": True})
    await becomes(stack, old, "succeeded")


async def test_later_runs_are_looked_up_by_their_key(stack):
    database = stack.server.app.database
    async with database.transaction() as session:
        if is_postgres := database.column_types is POSTGRES_TYPES:
            await session.fetch("SET LOCAL enable_seqscan = off")  # it would rather read an empty table
        explain = "EXPLAIN" if is_postgres else "EXPLAIN QUERY PLAN"
        rows = await session.fetch(f"{explain} {replaced_runs._REPLACEMENTS}", ["a"], "default")
    plan = " ".join(row[-1] for row in rows)
    assert " run_of_key" in plan and " deleted_run_of_key" in plan, plan
