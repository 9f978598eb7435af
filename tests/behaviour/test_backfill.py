"""Backfills and forecasts."""

import pytest

from batonflow.storage.tables.retention import delete_old_runs
from tests.support.diagrams import element, script
from tests.support.firing import cron, define, move, runs_of
from tests.support.stacks import embedded_only, eventually

TRADING = {"t": cron("30 15 * * *", calendar="XSHG", variables={"market": "SH"})}
RANGE = {"from": "2025-09-26", "to": "2025-10-09"}
DAYS = ["2025-09-26", "2025-09-29", "2025-09-30", "2025-10-09"]
WAIT = element("receiveTask", "wait")


async def ended(stack, backfill):
    async def look():
        view = await stack.get(f"jobs/job/backfills/{backfill['id']}")
        return view["status"] != "running" and view

    return await eventually(look)


async def started(stack, count):
    async def look():
        runs = await runs_of(stack)
        return len(runs) >= count and runs

    return await eventually(look)


async def finish(stack, run):
    await stack.reaches(run, "wait", "waiting")
    await stack.act(run, "complete", "wait", wait=10)


async def test_it_runs_the_fired_dates_in_order_and_never_twice(stack):
    await move(stack, "2025-10-09T00:00Z")
    await define(stack, TRADING)
    await move(stack, "2025-10-09T15:30Z")
    plan = await stack.post("jobs/job/backfills", RANGE | {"dry_run": True})
    assert [(run["business_date"], bool(run["run"])) for run in plan["runs"]] == [(day, day == DAYS[3]) for day in DAYS]
    assert len(await runs_of(stack)) == 1

    for _ in range(2):
        view = await ended(stack, await stack.post("jobs/job/backfills", RANGE))
        assert (view["status"], view["counts"]) == ("succeeded", {"succeeded": 4})

    runs = await runs_of(stack)
    assert [run["business_date"] for run in runs] == DAYS
    assert runs[0]["ended_at"] <= runs[1]["created_at"] and runs[1]["ended_at"] <= runs[2]["created_at"]
    assert (await stack.run(runs[0]))["variables"] == {"market": "SH"}
    assert len((await stack.get("jobs/job/backfills"))["items"]) == 2


async def test_a_date_that_ran_by_hand_or_before_an_edit_is_left_out(stack):
    await move(stack, "2025-10-09T00:00Z")
    await define(stack, {"t": cron("0 9 * * *")})
    await move(stack, "2025-10-09T09:00Z", "2025-10-09T20:00Z")
    await stack.start(business_date=DAYS[1])
    await define(stack, TRADING)

    view = await ended(stack, await stack.post("jobs/job/backfills", RANGE))

    assert list(view["left_out"]) == [DAYS[1], DAYS[3]]
    assert sorted(run["business_date"] for run in await runs_of(stack)) == DAYS


async def test_it_keeps_its_bound_across_a_crash_and_can_be_cancelled(stack):
    await define(stack, TRADING, node=WAIT, overlap="allow")
    backfill = await stack.post("jobs/job/backfills", RANGE | {"parallel": 2})
    await started(stack, 2)
    await stack.restart(crash=True)
    assert (await stack.post("jobs/job/backfills", RANGE | {"parallel": 2}))["id"] == backfill["id"]
    await finish(stack, (await runs_of(stack))[1])
    runs = await started(stack, 3)

    view = await stack.post(f"jobs/job/backfills/{backfill['id']}/cancel")
    assert (view["status"], view["counts"]) == ("cancelled", {"running": 2, "succeeded": 1, "not_started": 1})
    await finish(stack, runs[0])
    await stack.restart()
    await finish(stack, runs[2])
    assert len(await runs_of(stack)) == 3

    again = await stack.post("jobs/job/backfills", RANGE)
    await finish(stack, (await started(stack, 4))[3])
    assert (await ended(stack, again))["counts"] == {"succeeded": 4}


@pytest.mark.parametrize(("keep_going", "rest"), [(False, "not_started"), (True, "succeeded")])
async def test_a_failed_date_stops_it_unless_told_otherwise(stack, keep_going, rest):
    parameters = {"day": {"type": "trade_date", "value": "T"}}
    await define(stack, TRADING, node=script("work", '[ "$day" != 20250929 ]'), parameters=parameters)
    view = await ended(stack, await stack.post("jobs/job/backfills", RANGE | {"keep_going": keep_going}))
    assert [run["status"] for run in view["runs"]] == ["succeeded", "failed", rest, rest]
    assert view["status"] == "failed" and "2025-09-29" in view["error"]


async def backfilled(stack, **fields):
    return await ended(stack, await stack.post("jobs/job/backfills", RANGE | fields))


def needing(flag):
    """A node that fails for the second date until the flag exists."""
    parameters = {"day": {"type": "trade_date", "value": "T"}}
    return {"node": script("work", f'[ "$day" != 20250929 ] || [ -e "{flag}" ]'), "parameters": parameters}


@pytest.mark.parametrize("keep_going", [False, True])
@pytest.mark.parametrize("remedy", ["rerun", "start"])
async def test_it_follows_the_run_that_puts_a_failed_date_right(stack, tmp_path, remedy, keep_going):
    await define(stack, TRADING, **needing(tmp_path / "flag"))
    first = await backfilled(stack, keep_going=keep_going)
    failed = await stack.act({"id": first["runs"][1]["run"]}, "rerun", wait=10)
    assert failed["id"] in (await backfilled(stack))["error"]
    (tmp_path / "flag").touch()
    again = stack.act(failed, "rerun", wait=10) if remedy == "rerun" else stack.start(business_date=DAYS[1], wait=10)
    good = await again

    view = await backfilled(stack)

    assert (view["status"], view["counts"], view["runs"][1]["run"]) == ("succeeded", {"succeeded": 4}, good["id"])
    assert len(await runs_of(stack)) == 6
    assert {each["status"] for each in (await stack.get("jobs/job/backfills"))["items"]} == {"succeeded"}


@embedded_only
async def test_a_date_that_failed_by_hand_or_in_a_later_rerun_fails_it(stack, tmp_path):
    await define(stack, TRADING, **needing(flag := tmp_path / "flag"))
    by_hand = await stack.start(business_date=DAYS[1], wait=10)
    view = await backfilled(stack, keep_going=True)
    assert view["status"] == "failed" and by_hand["id"] in view["error"]
    flag.touch()
    good = await stack.act(by_hand, "rerun", wait=10)
    assert (await backfilled(stack))["status"] == "succeeded"
    flag.unlink()
    await stack.act(good, "rerun", wait=10)
    assert (await backfilled(stack))["status"] == "failed"


async def test_fires_that_were_all_skipped_are_run_and_not_taken_for_done(stack):
    await move(stack, "2025-09-26T00:00Z")
    await define(stack, TRADING, node=WAIT, overlap="skip")
    stuck = await stack.start(business_date="2025-09-25")
    await stack.reaches(stuck, "wait", "waiting")
    await move(stack, *(f"{day}T15:30Z" for day in DAYS))
    assert {(await stack.run(run, wait=10))["status"] for run in (await runs_of(stack))[1:]} == {"skipped"}
    await finish(stack, stuck)
    await define(stack, TRADING, overlap="skip")
    for _ in range(2):
        view = await backfilled(stack)
        assert (view["status"], view["counts"], len(await runs_of(stack))) == ("succeeded", {"succeeded": 4}, 9)


async def test_it_knows_how_the_runs_that_retention_has_deleted_ended(stack):
    await move(stack, "2025-09-26T00:00Z")
    await define(stack, TRADING, node=WAIT, overlap="skip")
    await move(stack, f"{DAYS[0]}T15:30Z")
    [terminated] = await started(stack, 1)
    await stack.reaches(terminated, "wait", "waiting")
    await move(stack, f"{DAYS[1]}T15:30Z")
    assert (await stack.run((await started(stack, 2))[1], wait=10))["status"] == "skipped"
    await stack.act(terminated, "terminate", wait=10)
    await stack.post("jobs/job/triggers/t/pause")
    await define(stack, TRADING, overlap="skip")
    await move(stack, "2025-10-10T00:00Z")
    await stack.start(business_date=DAYS[2], wait=10)
    await delete_old_runs(stack.server.app.database, stack.clock.now() + 1000, "")
    assert await runs_of(stack) == []

    view = await backfilled(stack, keep_going=True)

    assert view["status"] == "failed" and f"{DAYS[0]} is terminated" in view["error"]
    assert [run["business_date"] for run in await runs_of(stack)] == [DAYS[1], DAYS[3]]
    await stack.start(business_date=DAYS[0], wait=10)
    await delete_old_runs(stack.server.app.database, stack.clock.now() + 1000, "")
    assert (await backfilled(stack))["status"] == "succeeded" and await runs_of(stack) == []


@embedded_only
@pytest.mark.parametrize("edited", [["SZ"], ["SH", "SZ"]])
async def test_one_markets_success_does_not_hide_anothers_failure_after_an_edit(stack, tmp_path, edited):
    def triggers(moved):
        hours = {"SH": 15, "SZ": 16}
        return {key: cron(f"{5 * (key in moved)} {hours[key]} * * *", variables={"market": key}) for key in hours}

    node = script("work", f'[ "$market" = SZ ] || [ -e "{tmp_path}/flag" ]')
    await move(stack, "2025-09-26T00:00Z")
    await define(stack, triggers([]), node=node)
    await move(stack, "2025-09-26T15:00Z", "2025-09-26T16:00Z", "2025-09-26T20:00Z")
    failed, _ = [await stack.run(run, wait=10) for run in await started(stack, 2)]
    await define(stack, triggers(edited), node=node)
    view = await backfilled(stack, to=DAYS[0])
    assert view["status"] == "failed" and failed["id"] in view["error"]
    (tmp_path / "flag").touch()
    await stack.act(failed, "rerun", wait=10)
    assert (await backfilled(stack, to=DAYS[0]))["status"] == "succeeded" and len(await runs_of(stack)) == 3


@embedded_only
async def test_under_once_a_date_needs_one_success_and_a_key_needs_a_new_one(stack):
    await define(stack, {"t": cron("0 9,15 * * *", calendar="XSHG")}, once=True)
    for _ in range(2):
        view = await backfilled(stack)
        assert (view["status"], view["counts"]) == ("succeeded", {"succeeded": 4, "skipped": 4})
    view = await backfilled(stack, key="again")
    assert view["status"] == "failed" and "has already succeeded" in view["error"]


@pytest.mark.parametrize("overlap", ["replace", "skip"])
async def test_it_waits_for_a_live_run_whatever_the_overlap_policy(stack, overlap):
    await define(stack, TRADING, node=WAIT, overlap=overlap)
    live = await stack.start()
    await stack.reaches(live, "wait", "waiting")
    backfill = await stack.post("jobs/job/backfills", RANGE | {"to": DAYS[0]})
    past = (await started(stack, 2))[0]
    await stack.until(past, lambda run: run["awaited"])
    if overlap == "replace":  # a newer run replaces the live one, and the backfill's keeps its place in the queue
        live = await stack.start()
    await finish(stack, live)
    await finish(stack, past)
    assert [(await stack.run(live))["status"], (await ended(stack, backfill))["status"]] == ["succeeded"] * 2


async def test_a_live_run_is_not_skipped_because_of_a_backfill(stack):
    await define(stack, TRADING, node=WAIT, overlap="skip")
    await stack.post("jobs/job/backfills", RANGE | {"to": DAYS[0]})
    [past] = await started(stack, 1)
    await stack.reaches(past, "wait", "waiting")
    await stack.restart()
    live = await stack.start()
    await stack.until(live, lambda run: run["awaited"])
    assert (await stack.start(wait=10))["status"] == "skipped"
    await finish(stack, past)
    await finish(stack, live)
    assert (await stack.run(live))["status"] == "succeeded"


@embedded_only
async def test_a_range_that_cannot_be_run_is_refused(stack):
    await move(stack, "2025-10-20T00:00Z")
    await stack.put("calendars/ours", {"covers_until": "2025-09-30"})
    await define(
        stack,
        {"t": cron("* * * * *"), "short": cron("@daily", calendar="ours"), "new": cron("@daily", start="2025-10-15")},
    )
    for fields, words in [
        ({"from": "03/04/2025"}, "from: "),
        ({"to": "2025-01-01"}, "before"),
        ({"to": "2025-10-21"}, "future"),
        ({"trigger": "other"}, "no trigger"),
        ({"trigger": "new"}, "outside the `start`"),
        ({"trigger": "t"}, "at most 10,000"),
        ({"trigger": "short"}, "ends on 2025-09-30"),
    ]:
        assert words in (await stack.post("jobs/job/backfills", RANGE | fields, status=422))["detail"]
    assert await runs_of(stack) == []


async def test_a_forecast_resolves_everything_but_secrets_and_starts_nothing(stack):
    await move(stack, "2025-09-01T00:00Z")
    parameters = {
        "previous": {"type": "trade_date", "value": "T-1", "calendar": "XSHG"},
        "password": {"type": "secret", "value": "hunter2-hunter2"},
    }
    conditions = {"file": {"type": "local_file", "path": "/in/${market}_${previous}.csv"}}
    await define(stack, TRADING, parameters=parameters, conditions=conditions)
    await define(stack, TRADING, "paused")
    await stack.post("jobs/paused/triggers/t/pause")

    forecast = await stack.get("forecast/2025-10-09")

    (run,) = forecast["runs"]
    assert (run["job"], run["scheduled_at"][:16]) == ("job", "2025-10-09T15:30")
    assert run["parameters"] == {"market": "SH", "previous": 20250930}
    assert "/in/SH_20250930.csv" in run["awaits"]["file"]
    assert forecast["left_out"] == [{"job": "paused", "trigger": "t", "reason": "it is paused"}]
    assert (await stack.get("forecast/2025-10-01"))["runs"] == []
    assert "ends on" in (await stack.get("forecast/2150-01-05", job="job"))["left_out"][0]["reason"]
    assert await runs_of(stack) == []


async def test_a_forecast_lists_delayed_starts_until_they_are_cancelled(stack):
    await move(stack, "2025-09-01T00:00Z")
    await define(stack, {}, conditions={"file": {"type": "local_file", "path": "/in/${market}.csv"}})
    await define(stack, {}, "other")
    run = await stack.start(variables={"market": "SZ"}, at="2025-10-09T10:00:00Z")
    (listed,) = (await stack.get("forecast/2025-10-09"))["runs"]
    assert (listed["run"], listed["scheduled_at"], listed["parameters"]) == (
        run["id"],
        run["scheduled_at"],
        {"market": "SZ"},
    )
    assert "/in/SZ.csv" in listed["awaits"]["file"]
    assert (await stack.get("forecast/2025-10-09", job="other"))["runs"] == []
    await stack.act(run, "terminate")
    assert (await stack.get("forecast/2025-10-09"))["runs"] == []
