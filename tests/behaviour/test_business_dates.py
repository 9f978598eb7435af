"""A job has one zone and one day boundary, for its fires, starts by hand, calendars and deadlines."""

import pytest

from batonflow.schemas.jobs import Job
from batonflow.schemas.triggers import CronTrigger
from batonflow.storage.catalog.kinds import JOB
from tests.support.diagrams import chain, element, script, timer
from tests.support.firing import cron, define, fired, move, ms, runs_of, trigger_view
from tests.support.stacks import embedded_only, eventually

SHANGHAI = "Asia/Shanghai"
NIGHTLY = {"t": cron("0 2 * * *", calendar="XSHG")}


async def dates(stack):
    return [run["business_date"] for run in await runs_of(stack)]


async def test_the_calendar_judges_the_business_date_everywhere(stack):
    await move(stack, "2025-09-26T12:00Z")  # a Friday
    await define(stack, NIGHTLY, day_starts="08:00")
    view = await trigger_view(stack)
    preview = await stack.post("preview/trigger", {"trigger": NIGHTLY["t"], "day_starts": "08:00", "count": 5})
    assert preview["next"] == view["next"] and view["warning"] is None
    await stack.restart()
    await move(stack, *(f"2025-09-{day}T02:00Z" for day in (27, 28, 29, 30)))
    assert await dates(stack) == ["2025-09-26", "2025-09-29"]
    assert [len((await stack.get(f"forecast/2025-09-{day}"))["runs"]) for day in (26, 27, 28, 29)] == [1, 0, 0, 1]
    plan = await stack.post("jobs/job/backfills", {"from": "2025-09-19", "to": "2025-09-22", "dry_run": True})
    assert [run["scheduled_at"][:16] for run in plan["runs"]] == ["2025-09-20T02:00", "2025-09-23T02:00"]


@embedded_only
async def test_a_new_day_boundary_takes_effect_when_it_is_saved(stack):
    await move(stack, "2025-09-26T12:00Z")
    await define(stack, NIGHTLY)
    await move(stack, "2025-09-27T03:00Z")
    await define(stack, NIGHTLY, day_starts="08:00")
    await move(stack, "2025-09-29T02:00Z", "2025-09-30T02:00Z")
    assert await dates(stack) == ["2025-09-29"] and (await trigger_view(stack))["misses"] == []


@embedded_only
async def test_a_weekday_that_is_always_dropped_is_warned_of(stack):
    await move(stack, "2025-09-26T12:00Z")
    triggers = {"t": cron("0 2 * * 1-5", calendar="XSHG")}
    await define(stack, {})
    applied = await stack.post("apply", {"jobs": {"job": {"triggers": triggers, "day_starts": "08:00"}}})
    for warning in (str(applied), (await trigger_view(stack))["warning"]):
        assert "drops the fire on Monday every week" in warning


async def test_a_zone_on_the_trigger_alone_is_the_jobs(stack):
    await move(stack, "2025-06-02T22:00Z")
    await define(stack, {"t": cron("0 7 * * *", timezone=SHANGHAI)}, once=True)
    await move(stack, "2025-06-02T23:00Z")
    await stack.run((await runs_of(stack))[0], wait=10)
    by_hand = await stack.start(wait=10)
    assert (by_hand["business_date"], by_hand["status"]) == ("2025-06-03", "skipped")
    assert (await stack.start(at="2025-06-05T07:30"))["scheduled_at"][:16] == "2025-06-04T23:30"


@embedded_only
@pytest.mark.parametrize("other", [{}, {"timezone": "America/New_York"}])
async def test_triggers_in_two_zones_need_the_job_to_name_one(stack, other):
    triggers = {"a": cron("0 7 * * *", timezone=SHANGHAI), "b": cron("0 7 * * *", **other)}
    refusal = (await stack.put("jobs/job", {"triggers": triggers}, status=422))["detail"]
    assert "Give the job a timezone" in refusal
    assert ("keep their zones" if other else "moves b to the job's zone, unless given the timezone UTC") in refusal
    await stack.put("jobs/job", {"triggers": triggers, "timezone": SHANGHAI})


@embedded_only
async def test_a_stored_job_whose_triggers_disagree_keeps_its_times_and_dates(stack):
    await move(stack, "2025-09-26T12:00Z")  # a Friday
    await define(stack, {})
    triggers = {
        "a": CronTrigger(expression="0 7 * * *", timezone=SHANGHAI, calendar="weekdays"),
        "b": CronTrigger(expression="0 20 * * *", calendar="weekdays"),
    }
    async with stack.server.app.catalog.change() as change:
        change.put(JOB, "default", "job", Job(triggers=triggers))
    await move(stack, *(f"2025-09-{day}T{hour}:00Z" for day in (26, 27, 28) for hour in (20, 23)))
    assert await fired(stack) == ["2025-09-26T20:00", "2025-09-28T23:00"]
    assert await dates(stack) == ["2025-09-26", "2025-09-29"]
    assert [run["trigger"] for run in (await stack.get("forecast/2025-10-03"))["runs"]] == ["a", "b"]


@embedded_only
async def test_timers_and_conditions_follow_a_zone_on_the_trigger_alone(stack, tmp_path):
    await move(stack, "2025-06-02T22:00Z")
    (tmp_path / "2025-06-03").touch()
    file = {"type": "local_file", "path": f"{tmp_path}/${{run.business_date}}", "stable_for": "PT0S"}
    conditions = {"file": file, "up": {"type": "job", "job": "up"}}
    wait = element("intermediateCatchEvent", "wait", timer("${run.business_date}T09:00", "timeDate"))
    triggers = {"t": cron("0 7 * * *", timezone=SHANGHAI)}
    await define(stack, triggers, "up")
    await stack.start("up", wait=10)
    await define(stack, triggers, node=wait, conditions=conditions)
    run = await stack.start()
    await stack.reaches(run, "wait", "waiting")
    await move(stack, "2025-06-03T01:00Z")
    run = await stack.run(run, wait=10)
    assert (run["status"], run["business_date"], run["ended_at"][:16]) == (
        "succeeded",
        "2025-06-03",
        "2025-06-03T01:00",
    )


async def deadline_alerts(stack, *times):
    """The dates alerted, once the deadline at each of the times has been checked."""
    database = stack.server.app.database
    for time in times:
        await move(stack, time)
        await eventually(lambda at=time: database.fetch("SELECT 1 FROM deadline WHERE checked_until = $1", ms(at)))

    async def is_sent():
        return not await database.fetch("SELECT 1 FROM outbox")

    await eventually(is_sent)
    return sorted(alert["key"] for alert in (await stack.get("alerts", kind="deadline"))["items"])


@pytest.mark.parametrize("change", ["created", "enabled", "published", "given a trigger"])
@pytest.mark.parametrize("expression", ["0 22 * * *", "0 2 * * *"])
@embedded_only
async def test_no_deadline_is_missed_for_a_fire_from_before_the_job_could_run(stack, change, expression):
    job, flow = {"deadline": "06:00", "triggers": {"t": cron(expression)}}, chain(element("userTask", "wait"))
    await move(stack, "2025-09-29T12:00Z")
    if change != "published":
        await stack.publish(flow)
    earlier = {"enabled": {"enabled": False}, "published": {}, "given a trigger": {"triggers": {"y": cron("@yearly")}}}
    if change in earlier:
        await stack.put("jobs/job", job | earlier[change])
    await move(stack, "2025-09-30T03:00Z")
    await stack.publish(flow)
    await stack.put("jobs/job", job | {"enabled": True})
    await move(stack, "2025-09-30T04:00Z")
    await stack.restart()
    assert await deadline_alerts(stack, "2025-09-30T06:00Z") == []
    first_date = "2025-09-30" if "22" in expression else "2025-10-01"
    assert await deadline_alerts(stack, "2025-10-01T06:00Z") == [first_date]


async def test_renaming_a_trigger_does_not_hide_its_late_run(stack):
    await move(stack, "2025-09-29T12:00Z")
    wait = element("userTask", "wait")
    await define(stack, {"t": cron("0 22 * * *")}, node=wait, deadline="06:00")
    await move(stack, "2025-09-29T22:00Z", "2025-09-30T03:00Z")
    await define(stack, {"renamed": cron("0 22 * * *")}, node=wait, deadline="06:00")
    assert await deadline_alerts(stack, "2025-09-30T06:00Z") == ["2025-09-29"]


@embedded_only
async def test_a_backfill_of_a_new_job_misses_no_deadline(stack):
    await move(stack, "2025-09-30T03:00Z")
    await define(stack, {"t": cron("0 22 * * *")}, node=element("userTask", "wait"), deadline="06:00")
    await move(stack, "2025-09-30T03:05Z")
    await stack.post("jobs/job/backfills", {"from": "2025-09-29", "to": "2025-09-29"})
    await eventually(lambda: runs_of(stack))
    assert await deadline_alerts(stack, "2025-09-30T06:00Z") == []


@embedded_only
async def test_one_markets_success_does_not_meet_the_deadline_for_anothers_failure(stack):
    await move(stack, "2025-09-29T12:00Z")
    triggers = {market: cron("0 15 * * *", variables={"market": market}) for market in ("SH", "SZ")}
    await define(stack, triggers, node=script("work", '[ "$market" = SH ]'), deadline="18:00")
    await move(stack, "2025-09-29T15:00Z")
    assert {(await stack.run(run, wait=10))["status"] for run in await runs_of(stack)} == {"succeeded", "failed"}
    assert await deadline_alerts(stack, "2025-09-29T18:00Z") == ["2025-09-29"]


async def test_a_market_that_overlap_skipped_meets_no_condition_or_deadline(stack):
    await move(stack, "2025-09-29T12:00Z")
    times = {"SH": "0,20 15 * * *", "SZ": "10 15 * * *"}
    triggers = {market: cron(times[market], variables={"market": market}) for market in times}
    await define(stack, triggers, node=element("userTask", "wait"), overlap="skip", deadline="18:00")
    await define(stack, {}, "down", conditions={"up": {"type": "job", "job": "job"}})

    async def is_met_after(run):
        await stack.reaches(run, "wait", "waiting")
        await stack.act(run, "complete", "wait", wait=10)
        return (await stack.post("jobs/down/conditions/check", {"business_date": "2025-09-29"}))["met"]

    await move(stack, "2025-09-29T15:00Z", "2025-09-29T15:10Z", "2025-09-29T15:20Z")
    sh, sz, again = await runs_of(stack)
    assert [(await stack.run(run, wait=10))["status"] for run in (sz, again)] == ["skipped"] * 2
    assert not await is_met_after(sh)
    assert await deadline_alerts(stack, "2025-09-29T18:00Z") == ["2025-09-29"]
    assert "its run is skipped" in (await stack.get("alerts", kind="deadline"))["items"][0]["text"]
    assert await is_met_after(await stack.act(sz, "rerun"))
