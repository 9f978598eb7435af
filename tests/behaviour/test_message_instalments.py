"""Several messages with one key: other names, other variables, and those that come after a mark."""

from decimal import Decimal
from unittest.mock import Mock

import pytest

from batonflow.engine.backfills import History, KnownRun, standing_of_left_out
from batonflow.engine.message_work import digest_of
from batonflow.schemas.backfills import Backfill
from tests.behaviour.test_message_keys import ON_PAID, define_both, delete_old, shown
from tests.support.days import counts, day_becomes, day_of, define_graph, latest, mark_done, runs_of
from tests.support.diagrams import element, task
from tests.support.gates import DAY, awaits, becomes, define, define_held, finish
from tests.support.messages import send
from tests.support.stacks import eventually


async def run_for(stack, key="A", name="paid", day=DAY, **variables):
    stack.advance(1)
    [id] = (await send(stack, key, name, business_date=day, variables=variables))["runs"]
    return {"id": id}


async def first_instalment_fails(stack):
    await define_both(stack)
    failed = await finish(stack, await run_for(stack, amount=100), "failed")
    return failed, await finish(stack, await run_for(stack, amount=5))


async def redone(stack, job, of="a", **choice):
    """The redo, once it has started the runs of `of`, and those."""
    redo = await stack.post(f"jobs/{job}/redo", {"business_date": DAY, **choice})

    async def started():
        items = (await stack.get(f"redos/{redo['id']}"))["items"]
        return all(item["runs"] for item in items) and next(item["runs"] for item in items if item["job"] == of)

    return [await stack.run({"id": id}) for id in await eventually(started)]


async def finish_all(stack, runs):
    """In whatever order the job's queue lets them through."""
    left = {run["id"] for run in runs}

    async def running():
        return next(
            (run for run in await runs_of(stack, "a") if run["id"] in left and run["status"] == "running"), None
        )

    while left:
        left.remove((await finish(stack, await eventually(running)))["id"])


@pytest.mark.parametrize("second", [100, 5])
async def test_a_live_run_holds_up_the_date_although_a_later_one_of_its_key_has_succeeded(stack, second):
    await define_both(stack)
    slow = await run_for(stack, amount=100)
    await finish(stack, await run_for(stack, amount=second))
    await stack.idle()
    assert await shown(stack) == ("running", slow["id"]) and await counts(stack, "b") == [0]
    assert slow["id"] in (await stack.post("jobs/a/redo", {"business_date": DAY}, status=409))["detail"]
    await finish(stack, slow)
    await day_becomes(stack, a="succeeded", b="succeeded")


@pytest.mark.parametrize("variables", [{}, {"kind": "refund"}])
async def test_messages_with_different_names_are_different_work(stack, variables):
    refunds = {"type": "message", "message": "refunded", "variables": variables}
    await define_graph(stack, held="a", a={"triggers": ON_PAID | {"r": refunds}}, b="a")
    paid = await finish(stack, await run_for(stack), "failed")
    refunded = await finish(stack, await run_for(stack, name="refunded"))
    assert await shown(stack) == ("failed", paid["id"]) and await counts(stack, "b") == [0]
    await finish(stack, await run_for(stack, name="refunded", day=None))
    assert (await stack.act(paid, "resume", variables={"code": 0}, wait=20))["status"] == "succeeded"
    await day_becomes(stack, a="succeeded", b="succeeded")
    again = await redone(stack, "a", same_messages=True, latest_messages=True)
    assert {run["rerun_of"] for run in again} == {paid["id"], refunded["id"]}


@pytest.mark.parametrize("key", ["", "A"])
async def test_a_message_with_no_key_is_not_made_good_by_one_of_another_name(stack, key):
    await define_graph(
        stack, held="a", a={"triggers": ON_PAID | {"r": {"type": "message", "message": "refunded"}}}, b="a"
    )
    paid = await finish(stack, await run_for(stack, ""), "failed")
    await finish(stack, await run_for(stack, key, "refunded"))
    await stack.idle()
    assert await shown(stack) == ("failed", paid["id"]) and await counts(stack, "b") == [0]
    await finish(stack, await run_for(stack, ""))
    await day_becomes(stack, a="succeeded", b="succeeded")


async def test_two_triggers_for_one_name_do_not_replace_each_other(stack):
    triggers = {name: {"type": "message", "message": "paid", "variables": {"market": name}} for name in ("SH", "SZ")}
    await define_held(stack, "a", triggers=triggers)
    await send(stack, "A", business_date=DAY)

    async def both():
        return len(runs := await runs_of(stack, "a")) == 2 and runs

    for run in await eventually(both):
        await finish(stack, run, "failed")
        assert (await stack.act(run, "resume", variables={"code": 0}, wait=20))["status"] == "succeeded"


async def test_names_and_instalments_outlive_their_runs(stack):
    triggers = ON_PAID | {"r": {"type": "message", "message": "refunded"}}
    await define_graph(stack, held="a", a={"triggers": triggers}, b="a")
    failed = await finish(stack, await run_for(stack, amount=100), "failed")
    await finish(stack, await run_for(stack, name="refunded", amount=100))
    await delete_old(stack)
    assert (await stack.get(f"runs/{failed['id']}/rerun"))["replaced_by"] is None
    await finish(stack, await run_for(stack, amount=5))
    await delete_old(stack)
    assert await shown(stack) == ("failed", failed["id"])
    await stack.act(failed, "terminate", wait=10)
    await day_becomes(stack, a="succeeded", b="succeeded")
    await delete_old(stack)
    assert await runs_of(stack, "a") == []
    await becomes(stack, await stack.start("b", business_date=DAY), "succeeded")


@pytest.mark.parametrize("decision", ["terminate", "resume", "rerun", "send again"])
async def test_a_failed_instalment_holds_up_the_date_until_a_person_decides(stack, decision):
    failed, later = await first_instalment_fails(stack)
    assert await shown(stack) == ("failed", failed["id"])
    waiting = await awaits(stack, await latest(stack, "b"), later["id"])
    refusals = [(await stack.act(failed, action, status=409))["detail"] for action in ("resume", "rerun")]
    for text in (waiting["seen"], (await day_of(stack))["a"]["advice"], *refusals):
        assert later["id"] in text and "terminate" in text and "--same-messages" in text
    if decision == "terminate":
        await stack.act(failed, "terminate")
    elif decision == "resume":
        await stack.act(failed, "resume", variables={"code": 0}, same_messages=True)
    elif decision == "rerun":
        await finish(stack, await stack.act(failed, "rerun", same_messages=True))
    else:
        await finish(stack, await run_for(stack, amount=100))
    assert (await day_becomes(stack, a="succeeded", b="succeeded"))["a"]["advice"] is None


@pytest.mark.parametrize("failing", [0, 1])
async def test_an_instalment_that_fails_after_the_other_has_succeeded_holds_up_the_date(stack, failing):
    await define_both(stack)
    runs = [await run_for(stack, amount=amount) for amount in (100, 5)]
    await finish(stack, runs[1 - failing])
    await finish(stack, runs[failing], "failed")
    await awaits(stack, await latest(stack, "b"), runs[failing]["id"])
    assert await shown(stack) == ("failed", runs[failing]["id"])


async def test_terminating_a_failed_rerun_gives_up_its_instalment(stack):
    failed, later = await first_instalment_fails(stack)
    again = await finish(stack, await stack.act(failed, "rerun", same_messages=True), "failed")
    assert later["id"] in (await day_of(stack))["a"]["advice"]
    await stack.act(again, "terminate")
    await day_becomes(stack, a="succeeded", b="succeeded")
    assert [run["rerun_of"] for run in await redone(stack, "a")] == [later["id"]]


async def test_the_rerun_of_an_earlier_instalment_does_not_stand_for_a_later_one(stack):
    await define_both(stack)
    first = await finish(stack, await run_for(stack, amount=100))
    second = await stack.reaches(await run_for(stack, amount=5), "work", "waiting")
    await stack.act(second, "terminate", wait=10)
    await finish(stack, await stack.act(first, "rerun", same_messages=True))
    assert await shown(stack) == ("terminated", second["id"])


async def test_a_skipped_instalment_is_not_made_good_by_the_next(stack):
    await define_both(stack, overlap="skip")
    first = await stack.reaches(await run_for(stack, amount=1), "work", "waiting")
    skipped = await becomes(stack, await run_for(stack, amount=2), "skipped")
    await finish(stack, first)
    await finish(stack, await run_for(stack, amount=3))
    assert await shown(stack) == ("skipped", skipped["id"])
    await finish(stack, await stack.act(skipped, "rerun", same_messages=True))
    await day_becomes(stack, a="succeeded", b="succeeded")


async def test_a_failed_call_of_one_instalment_holds_up_the_called_job(stack):
    await define_held(stack, "child")
    await define(stack, "a", element("callActivity", "call", calledElement="child"), triggers=ON_PAID)
    await define(stack, "b", task("a"), conditions={"child": {"type": "job", "job": "child"}})
    parents = []
    for amount, status in ((100, "failed"), (5, "succeeded")):
        parent = await stack.until(await run_for(stack, amount=amount), lambda seen: seen["children"])
        await stack.idle()
        await finish(stack, {"id": parent["children"][0]}, status)
        parents.append(await becomes(stack, parent, status))
    waiting = await stack.start("b", business_date=DAY)
    await awaits(stack, waiting, parents[1]["id"])
    await stack.act(parents[0], "terminate")
    await becomes(stack, waiting, "succeeded")


@pytest.mark.parametrize(("choice", "count"), [("same_messages", 2), ("latest_messages", 1)])
async def test_a_redo_needs_a_choice_between_all_instalments_and_the_last(stack, choice, count):
    await define(stack, "prices", task("a"))
    await define_both(stack, after=["prices"])
    await becomes(stack, await stack.start("prices", business_date=DAY), "succeeded")
    runs = [await finish(stack, await run_for(stack, amount=amount)) for amount in (100, 5)]
    asked = {"business_date": DAY}
    plan = await stack.post("jobs/prices/redo", asked | {"dry_run": True})
    assert plan["instalments"] == [{"run": runs[0]["id"], "later": runs[1]["id"]}]
    assert "--latest-messages" in (await stack.post("jobs/prices/redo", asked, status=409))["detail"]
    again = await redone(stack, "prices", **{choice: True})
    assert {run["rerun_of"] for run in again} == {run["id"] for run in runs[-count:]}
    await finish_all(stack, again)
    await day_becomes(stack, a="succeeded", b="succeeded")


async def test_terminating_a_repeat_does_not_take_its_instalment_out_of_a_redo(stack):
    await define_both(stack)
    first = await finish(stack, await run_for(stack, amount=100))
    await stack.act(await stack.reaches(await run_for(stack, amount=100), "work", "waiting"), "terminate", wait=10)
    last = await finish(stack, await run_for(stack, amount=5))
    plan = await stack.post("jobs/a/redo", {"business_date": DAY, "dry_run": True})
    assert plan["instalments"] == [{"run": first["id"], "later": last["id"]}]


async def test_an_outdated_instalment_stays_so_although_the_next_has_the_new_input(stack):
    await define(stack, "prices", task("a"))
    await define_both(stack, after=["prices"])
    prices = await becomes(stack, await stack.start("prices", business_date=DAY), "succeeded")
    first = await finish(stack, await run_for(stack, amount=100))
    await becomes(stack, await stack.act(prices, "rerun"), "succeeded")
    await finish(stack, await run_for(stack, amount=5))
    assert await shown(stack) == ("outdated", first["id"])


async def test_a_message_after_a_mark_runs_and_the_mark_covers_only_what_was_there(stack):
    await define_both(stack)
    await finish(stack, await run_for(stack, "A"), "failed")
    stack.advance(-5)  # the mark's id is then ahead of the clock
    await mark_done(stack, "a")
    await day_becomes(stack, a="succeeded", b="succeeded")
    late = await stack.reaches(await run_for(stack, "B"), "work", "waiting")
    await day_becomes(stack, a="running", b="outdated")
    await finish(stack, late, "failed")
    assert await shown(stack) == ("failed", late["id"])
    await stack.act(late, "resume", variables={"code": 0}, wait=20)
    await day_becomes(stack, a="succeeded", b="outdated")
    await stack.post("jobs/b/redo", {"business_date": DAY})
    await day_becomes(stack, a="succeeded", b="succeeded")


async def test_a_key_that_is_skipped_after_a_mark_needs_another(stack):
    await define_both(stack, overlap="skip")
    await mark_done(stack, "a")
    first = await stack.reaches(await run_for(stack, "A"), "work", "waiting")
    skipped = await becomes(stack, await run_for(stack, "B"), "skipped")
    await finish(stack, first)
    assert await shown(stack) == ("skipped", skipped["id"])
    await mark_done(stack, "a")
    assert (await shown(stack))[0] == "succeeded"


@pytest.mark.parametrize(("key", "once", "status"), [("", False, "running"), ("A", True, "skipped")])
async def test_only_once_keeps_a_message_from_running_after_a_mark(stack, key, once, status):
    await define_both(stack, once=once)
    await mark_done(stack, "a")
    await becomes(stack, await run_for(stack, key), status)


def test_the_order_of_variables_makes_no_other_instalment():
    assert digest_of({"a": 1, "b": {"c": 2, "d": 3}}) == digest_of({"b": {"d": 3, "c": 2}, "a": 1})
    assert digest_of({"a": Decimal("1.5")}) != digest_of({"a": "1.5"})


@pytest.mark.parametrize(
    ("status", "digest", "decider"),
    [("failed", "y", "1"), ("failed", "x", "2"), ("running", "x", "1"), ("terminated", "y", "2")],
)
def test_a_backfill_judges_instalments_in_the_same_way(status, digest, decider):
    first = KnownRun("1", status, DAY, "t", message_key="A", message_digest="x")
    history = History([first, KnownRun("2", "succeeded", DAY, "t", message_key="A", message_digest=digest)])
    backfill = Mock(Backfill, trigger=None, once=False, left_out={DAY: "2"})
    assert standing_of_left_out(backfill, DAY, history).decider.id == decider
