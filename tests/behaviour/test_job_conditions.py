"""When a job counts as having succeeded for a business date."""

from batonflow.engine.dependencies import Outcome, deciding_outcome
from tests.support.diagrams import each, element
from tests.support.gates import DAY, awaits, becomes, define, define_held, finish, queues
from tests.support.stacks import embedded_only, eventually

AFTER_UP = {"up": {"type": "job", "job": "up"}}


def calling(job, loop=""):
    return element("callActivity", f"call_{job}", loop, calledElement=job)


async def define_both(stack, **settings):
    await define_held(stack, "up", **settings)
    await define(stack, "down", conditions=AFTER_UP)


async def start(stack, job="up", **fields):
    return await stack.start(job, business_date=DAY, **fields)


async def is_met(stack):
    return (await stack.post("jobs/down/conditions/check", {"business_date": DAY}))["met"]


async def child(stack, parent, number):
    id = (await stack.until(parent, lambda seen: len(seen["children"]) > number))["children"][number]

    async def exists():
        return (await stack.get(f"runs/{id}", status=None))[0] == 200

    await eventually(exists)
    return {"id": id}


async def test_a_rerun_withdraws_the_success_from_when_it_is_accepted_until_it_succeeds(stack):
    await define_both(stack, once=True)
    first = await finish(stack, await start(stack))
    rerun = await stack.act(first, "rerun")
    down = await start(stack, "down")
    await awaits(stack, down, rerun["id"])
    await finish(stack, rerun, "failed")
    assert (await start(stack, wait=10))["status"] == "skipped"
    assert not await is_met(stack)
    await finish(stack, await stack.act(first, "rerun"))
    stack.advance(30)
    await becomes(stack, down, "succeeded")


@embedded_only
async def test_a_later_start_by_hand_withdraws_it_unless_it_is_skipped(stack):
    await define_both(stack, overlap="skip")
    await finish(stack, await start(stack), "failed")
    await finish(stack, await start(stack))
    other_date = await stack.reaches(await stack.start("up"), "work", "waiting")
    assert (await start(stack, wait=10))["status"] == "skipped" and await is_met(stack)
    await finish(stack, other_date)
    delayed = await start(stack, at="2099-01-01T00:00:00Z")
    assert not await is_met(stack)
    await stack.act(delayed, "terminate", wait=10)
    assert not await is_met(stack)
    failed = await finish(stack, await start(stack), "failed")
    await stack.act(failed, "resume", variables={"code": 0}, wait=10)
    assert await is_met(stack)


@embedded_only
async def test_a_backfill_withdraws_it_until_its_run_succeeds(stack):
    await define_both(stack, timezone="UTC", triggers={"t": {"type": "cron", "expression": "0 9 1 1 *"}})
    day = "2025-01-01"

    async def met():
        return (await stack.post("jobs/down/conditions/check", {"business_date": day}))["met"]

    async def backfill(key):
        id = (await stack.post("jobs/up/backfills", {"from": day, "to": day, "key": key}))["id"]

        async def look():
            return (await stack.get(f"jobs/up/backfills/{id}"))["runs"][0]["run"]

        return await stack.reaches({"id": await eventually(look)}, "work", "waiting")

    await finish(stack, await stack.start("up", business_date=day))
    assert await met()
    for status in ("failed", "succeeded"):
        run = await backfill(status)
        assert not await met()
        await finish(stack, run, status)
        assert await met() == (status == "succeeded")


@embedded_only
async def test_a_later_fire_withdraws_nothing_unless_it_is_for_other_variables(stack):
    def daily(hour, market):
        return {"type": "cron", "expression": f"0 {hour} * * *", "variables": {"market": market}}

    async def fired(trigger):
        async def look():
            return [run for run in (await stack.get("runs", job="up"))["items"] if run["trigger"] == trigger]

        stack.advance(3600)
        return (await eventually(look))[0]

    stack.advance(86400 - stack.clock.now() // 1000 % 86400 + 10)
    await define_both(stack, timezone="UTC", triggers={"a": daily(1, "SH"), "b": daily(2, "SH"), "c": daily(3, "SZ")})
    for trigger, status, met in (("a", "succeeded", True), ("b", "failed", True), ("c", "failed", False)):
        run = await finish(stack, await fired(trigger), status)
        assert (await stack.post("jobs/down/conditions/check", {"business_date": run["business_date"]}))["met"] == met


async def test_a_run_that_queued_checks_again_when_it_gets_its_place(stack):
    await define_held(stack, "up")
    await define_held(stack, "down", overlap="queue", conditions=AFTER_UP)
    up = await finish(stack, await start(stack))
    ahead = await stack.reaches(await start(stack, "down"), "work", "waiting")
    queued = await start(stack, "down")
    await queues(stack, queued)
    rerun = await stack.act(up, "rerun")
    await finish(stack, ahead)
    await awaits(stack, queued, rerun["id"])
    await finish(stack, rerun)
    stack.advance(30)
    await finish(stack, queued)


async def test_every_call_must_succeed_whichever_ends_last(stack):
    await define_both(stack)
    await define(stack, "close", calling("up", each("${markets}")))
    parent = await start(stack, "close", variables={"markets": ["SZ", "SH"]})
    failed = await finish(stack, await child(stack, parent, 0), "failed")
    await finish(stack, await child(stack, parent, 1))
    await becomes(stack, parent, "failed")
    assert not await is_met(stack)
    await finish(stack, await stack.act(failed, "rerun"))
    assert await is_met(stack)


@embedded_only
async def test_a_call_that_is_still_to_come_counts_at_any_depth_but_other_work_does_not(stack):
    await define_both(stack)
    await define(stack, "market", element("userTask", "pause"), calling("up"))
    await define(stack, "close", calling("market", each("${markets}", sequential=True)), element("userTask", "sign"))
    parent = await start(stack, "close", variables={"markets": ["SH", "SZ"]})
    for number in range(2):
        market = await stack.reaches(await child(stack, parent, number), "pause", "waiting")
        assert not await is_met(stack)
        await stack.act(market, "complete", "pause")
        await finish(stack, await child(stack, market, 0))
    await stack.reaches(parent, "sign", "waiting")
    assert await is_met(stack)
    await stack.act(parent, "complete", "sign", wait=10)
    await stack.act(parent, "rerun")
    assert not await is_met(stack)


@embedded_only
async def test_a_caller_that_was_terminated_between_its_calls_has_not_made_them_all(stack):
    await define_both(stack)
    await define(
        stack,
        "close",
        calling("up"),
        element("userTask", "pause"),
        element("callActivity", "again", calledElement="up"),
    )
    parent = await start(stack, "close")
    await finish(stack, await child(stack, parent, 0))
    await stack.reaches(parent, "pause", "waiting")
    await stack.act(parent, "terminate", wait=10)
    assert not await is_met(stack)


@embedded_only
async def test_a_failed_call_is_made_good_only_by_the_same_work(stack):
    await define_both(stack)
    await define(stack, "close", calling("up"))
    sz, sh = [await start(stack, "close", variables={"market": market}) for market in ("SZ", "SH")]
    await finish(stack, await child(stack, sz, 0), "failed")
    await finish(stack, await child(stack, sh, 0))
    assert not await is_met(stack)
    rerun = await stack.act(await becomes(stack, sz, "failed"), "rerun")
    await stack.act(await child(stack, rerun, 0), "terminate")
    await stack.act(await becomes(stack, rerun, "failed"), "resume")
    assert not await is_met(stack)
    await finish(stack, await child(stack, rerun, 1))
    assert await is_met(stack)


def test_a_rerun_that_fails_after_a_later_one_succeeded_has_the_last_word():
    first, slow, quick = Outcome("1", True, 10, ""), Outcome("2", False, 40, "", rerun=True), Outcome("3", True, 30, "")
    assert deciding_outcome([first, slow, quick]) is slow
