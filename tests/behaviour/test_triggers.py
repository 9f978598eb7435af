"""Triggers fire once, at the right time and for the right date."""

import asyncio

import pytest

from batonflow.engine.schedules import Schedule
from batonflow.schemas.errors import BadInput
from tests.support.diagrams import chain, task
from tests.support.firing import cron, define, fired, move, ms, owner_of, runs_of, trigger_view
from tests.support.servers import Postgres
from tests.support.stacks import Stack, cluster_only, embedded_only, eventually

NOON = "0 12 * * *"


@pytest.mark.parametrize(
    ("expression", "after", "first"),
    [
        ("0 0 5 4W * ?", "2025-04-30", "2025-05-05T05:00"),
        ("0 30 15 1W * ?", "2025-10-20", "2025-11-03T15:30"),
        ("0 0 2 ? * 1", "2025-06-02", "2025-06-08T02:00"),
        ("0 0 2 ? * L", "2025-06-02", "2025-06-07T02:00"),
        ("0 2 * * 1", "2025-06-03", "2025-06-09T02:00"),
    ],
)
@embedded_only
async def test_a_trigger_fires_when_its_preview_says(stack, expression, after, first):
    await move(stack, f"{after}T00:00Z")
    preview = await stack.post("preview/trigger", {"trigger": cron(expression), "after": after, "count": 2})
    assert preview["next"][0] == f"{first}:00+00:00"
    await define(stack, {"t": cron(expression, variables={"market": "SH"})})
    assert (await trigger_view(stack))["next"][:2] == preview["next"]

    await move(stack, f"{first}Z")

    (run,) = await runs_of(stack)
    assert (run["scheduled_at"][:16], run["business_date"], run["trigger"]) == (first, first[:10], "t")
    run = await stack.run(run, wait=10)
    assert (run["status"], run["variables"]) == ("succeeded", {"market": "SH"})


async def test_clock_changes_give_one_run_each(stack):
    await move(stack, "2025-03-09T00:00Z")
    window = {"type": "daily_interval", "interval": 2, "unit": "hour", "days_of_week": ["MON"], "end": "2025-03-11"}
    window |= {"start_time_of_day": "17:00", "end_time_of_day": "19:30"}
    triggers = {
        "gap": cron("30 2 * * *", end="2025-03-09"),
        "window": window,
        "fold": cron("30 1 * * *", start="2025-11-02"),
    }
    await define(stack, triggers, timezone="America/New_York")
    times = ["2025-03-09T07:00", "2025-03-10T21:00", "2025-03-10T23:00", "2025-11-02T05:30"]
    await move(stack, *(f"{time}Z" for time in times), "2025-11-02T06:30Z", "2025-11-02T08:00Z")
    assert await fired(stack) == times
    assert (await trigger_view(stack, "gap"))["state"] == "finished"


async def test_a_make_up_sunday_is_a_working_day_and_no_trading_day(stack):
    await move(stack, "2025-09-27T00:00Z")
    await define(stack, {"work": cron(NOON, calendar="CN"), "trade": cron(NOON, calendar="XSHG")})
    await move(stack, "2025-09-27T12:00Z", "2025-09-28T12:00Z")
    assert [(run["trigger"], run["business_date"]) for run in await runs_of(stack)] == [("work", "2025-09-28")]


async def test_a_trigger_warns_stops_and_goes_on_with_its_calendar(stack, enqueued_alerts):
    await move(stack, "2025-10-02T00:00Z")
    await stack.put("calendars/ours", {"excluded_dates": ["2025-11-01"]})
    await define(
        stack, {"t": cron("0 12 1 * *", calendar="ours"), "ends": cron(NOON, calendar="ours", end="2025-10-01")}
    )
    await move(stack, "2025-10-31T00:00Z")
    assert (enqueued_alerts, (await trigger_view(stack))["warning"]) == ([], None)

    await move(stack, "2025-11-01T12:00Z")
    await stack.restart()
    await stack.idle()
    assert [each.alert for each in enqueued_alerts] == ["calendar_running_out"]
    assert "ends on 2025-12-31" in (await trigger_view(stack))["warning"]

    await move(stack, "2025-12-01T12:00Z", "2026-01-01T12:00Z", "2026-01-02T00:00Z")
    view = await trigger_view(stack)
    assert (view["state"], view["next"]) == ("beyond_calendar", [])
    assert "2026-01-01" in view["reason"]
    assert len(enqueued_alerts) == 2 and "has stopped" in enqueued_alerts[1].text
    assert await fired(stack) == ["2025-12-01T12:00"]

    await stack.post("calendars/ours/import", b"2026-05-01\n")
    await move(stack, "2026-01-02T00:01Z", "2026-02-01T12:00Z")
    assert await fired(stack) == ["2025-12-01T12:00", "2026-01-01T12:00", "2026-02-01T12:00"]
    assert [miss["first"][:10] for miss in (await trigger_view(stack))["misses"]] == ["2026-01-01"]


async def test_a_trigger_waits_for_its_calendar_to_begin(stack):
    await move(stack, "2025-12-20T00:00Z")
    await stack.put("calendars/ours", {"covers_from": "2026-01-01", "covers_until": "2026-12-31"})
    await define(stack, {"t": cron(NOON, calendar="ours")})
    assert (await trigger_view(stack))["state"] == "beyond_calendar"
    await move(stack, "2026-01-01T12:00Z")
    assert await fired(stack) == ["2026-01-01T12:00"]


@embedded_only
@pytest.mark.parametrize("saved", ["2025-12-20T00:00Z", "2026-01-02T00:00Z"])
@pytest.mark.parametrize(
    ("period", "fire"),
    [
        ({"unit": "week"}, "2026-01-05T12:00"),
        ({"unit": "month", "reversed": True, "outer_offset": 5}, "2026-02-04T12:00"),
    ],
)
async def test_a_period_that_begins_before_the_calendar_is_passed_over_with_an_alert(
    stack, enqueued_alerts, saved, period, fire
):
    await move(stack, saved)
    await stack.post("calendars/ours/import", b"2026-01-01")
    await define(stack, {"t": {"type": "calendar_offset", "time_of_day": "12:00", "calendar": "ours", **period}})
    await move(stack, "2026-01-03T00:00Z", f"{fire}Z")
    assert await fired(stack) == [fire]
    assert ["begins on 2026-01-01" in alert.text for alert in enqueued_alerts] == [True]


async def test_a_calendar_edit_counts_from_when_it_is_saved(stack):
    await move(stack, "2025-06-02T00:00Z")
    await stack.put("calendars/ours", {"excluded_dates": ["2025-06-02"]})
    await define(stack, {"t": cron(NOON, calendar="ours")})
    await move(stack, "2025-06-02T13:00Z")
    await stack.put("calendars/ours", {"excluded_dates": ["2025-06-03"]})
    await stack.idle()
    await stack.restart()
    await move(stack, "2025-06-03T12:00Z", "2025-06-04T12:00Z")
    assert await fired(stack) == ["2025-06-04T12:00"]


@pytest.mark.parametrize(
    ("job", "trigger", "day"),
    [
        ({}, {"timezone": "Asia/Shanghai"}, "2025-06-03"),
        ({"timezone": "UTC"}, {"timezone": "Asia/Shanghai"}, "2025-06-02"),
        ({"timezone": "Asia/Shanghai", "day_starts": "06:00"}, {}, "2025-06-02"),
        ({"timezone": "Asia/Shanghai", "day_starts": "02:00"}, {}, "2025-06-03"),
    ],
)
@embedded_only
async def test_the_business_date_follows_the_zone_and_the_day_boundary(stack, job, trigger, day):
    await move(stack, "2025-06-02T12:00Z")
    await define(stack, {"t": cron("0 2 * * *", **trigger)}, **job)
    await move(stack, "2025-06-02T18:00Z")
    assert [run["business_date"] for run in await runs_of(stack)] == [day]
    assert len((await stack.get(f"forecast/{day}"))["runs"]) == 1


async def test_a_late_start_a_rerun_and_a_backfill_keep_the_planned_date(stack):
    await move(stack, "2025-10-31T12:00Z")
    await define(stack, {"t": cron("50 23 31 10 *")}, parameters={"day": {"type": "trade_date", "value": "T"}})
    await move(stack, "2025-11-01T00:10Z")
    await stack.run((await runs_of(stack))[0], wait=10)
    await move(stack, "2025-11-03T09:00Z")
    await stack.act((await runs_of(stack))[0], "rerun", wait=10)
    await stack.post("jobs/job/backfills", {"from": "2025-10-01", "to": "2025-11-02", "key": "again"})

    async def all_three():
        runs = await runs_of(stack)
        return len(runs) == 3 and [await stack.run(run) for run in runs]

    runs = await eventually(all_three)
    assert {(run["business_date"], run["variables"]["day"]) for run in runs} == {("2025-10-31", 20251031)}


@pytest.mark.parametrize("crash", [False, True])
async def test_an_outage_is_met_by_each_policy_and_shown(stack, enqueued_alerts, crash):
    await move(stack, "2025-06-01T00:00Z")
    for policy in ("skip", "once", "all"):
        await define(stack, {"t": cron(NOON, misfire=policy)}, policy)
    await move(stack, "2025-06-01T12:00Z")
    await stack.stop_server(stack.server, crash)
    stack.clock.move_to(ms("2025-06-04T15:00Z"))
    for _ in range(2):
        await stack.restart()
        await stack.idle()

    for policy, days in {"skip": [1], "once": [1, 4], "all": [1, 2, 3, 4]}.items():
        assert await fired(stack, policy) == [f"2025-06-0{day}T12:00" for day in days]
        (miss,) = (await stack.get(f"jobs/{policy}/triggers/t/misses"))["items"]
        assert (miss["first"][:10], miss["last"][:10], miss["count"]) == ("2025-06-02", "2025-06-04", 3)
        assert miss["caught_up"] == len(days) - 1
    assert [each.alert for each in enqueued_alerts] == ["missed_fire"] * 3


async def test_catching_up_is_bounded(stack):
    await move(stack, "2025-01-01T00:00:01Z")
    await define(stack, {"t": cron("* * * * *", misfire="all", end="2025-12-31")}, overlap="allow")
    await move(stack, "2026-02-01T00:00Z")
    times = await fired(stack)
    assert (len(times), times[0], times[-1]) == (100, "2025-12-31T22:20", "2025-12-31T23:59")
    (miss,) = (await trigger_view(stack))["misses"]
    assert (miss["first"][:16], miss["count"], miss["caught_up"]) == ("2025-01-01T00:01", 1000, 100)


async def test_a_database_stall_misses_fires_and_does_not_heap_them_up(tmp_path, nats_url):
    with Postgres() as postgres:
        stack = Stack(tmp_path, postgres.create_database(), nats_url)
        await stack.restart()
        try:
            await move(stack, "2025-06-01T00:00Z")
            await define(stack, {"t": cron(NOON, misfire="skip")})
            await stack.idle()
            postgres.pause()
            for time in ("2025-06-01T12:00Z", "2025-06-02T12:00Z", "2025-06-02T13:00Z"):
                stack.clock.move_to(ms(time))
                await asyncio.sleep(0.1)
            postgres.resume()
            await stack.idle()
            await move(stack, "2025-06-03T12:00Z")
            assert await fired(stack) == ["2025-06-03T12:00"]
            assert [miss["count"] for miss in (await trigger_view(stack))["misses"]] == [2]
        finally:
            postgres.resume()
            await stack.close()


@pytest.mark.parametrize(("body", "late"), [({}, 0), ({"catch_up": "once"}, 1), ({"catch_up": "all"}, 7)])
@pytest.mark.parametrize("in_definition", [False, True])
async def test_a_resumed_trigger_makes_no_burst_unless_asked(stack, enqueued_alerts, body, late, in_definition):
    await move(stack, "2025-06-01T00:00Z")
    await define(stack, {"t": cron(NOON, misfire="all")})
    if not in_definition:
        assert (await stack.post("jobs/job/triggers/t/pause"))["state"] == "paused"
    await define(stack, {"t": cron(NOON, misfire="all", paused=in_definition)}, description="saved again")
    await move(stack, "2025-06-01T12:00Z")
    await stack.restart()
    await move(stack, "2025-06-08T09:00Z")
    assert await fired(stack) == []

    view = await stack.post("jobs/job/triggers/t/resume", body)
    await move(stack, "2025-06-08T12:00Z")

    assert view["state"] == "active"
    assert [(miss["count"], miss["reason"]) for miss in view["misses"]] == [(7, "it was paused")]
    assert await fired(stack) == [f"2025-06-0{day}T12:00" for day in range(8 - late, 9)]
    assert enqueued_alerts == []


async def test_a_disabled_or_unpublished_job_does_not_fire(stack):
    await move(stack, "2025-06-01T00:00Z")
    await stack.put("jobs/job", {"triggers": {"t": cron(NOON)}})
    await move(stack, "2025-06-01T12:00Z")
    assert (await trigger_view(stack))["state"] == "unpublished"
    await define(stack, {"t": cron(NOON)}, enabled=False)
    await move(stack, "2025-06-02T12:00Z")
    assert (await trigger_view(stack))["state"] == "disabled"
    await define(stack, {"t": cron(NOON)})
    await move(stack, "2025-06-03T12:00Z")
    assert await fired(stack) == ["2025-06-03T12:00"]


async def test_edits_count_at_once_and_never_reach_back(stack):
    await move(stack, "2025-06-01T12:00:30Z")
    await define(stack, {"t": cron(NOON, misfire="all", start="2025-01-01"), "gone": cron("0 16 * * *")})
    await move(stack, "2025-06-01T14:00Z")
    await define(stack, {"t": cron("0 13,15 * * *", misfire="all")})
    await move(stack, "2025-06-01T15:00Z")
    await define(stack, {"t": cron("0 15 * * *", misfire="all")})
    await stack.restart(crash=True)
    await move(stack, "2025-06-01T16:00Z", "2025-06-02T12:00Z", "2025-06-02T13:00Z")
    assert await fired(stack) == ["2025-06-01T15:00"]
    assert (await trigger_view(stack))["misses"] == []


@cluster_only
async def test_an_edit_with_no_engine_up_counts_from_when_it_was_saved(stack):
    await move(stack, "2025-06-01T00:00Z")
    await define(stack, {"t": cron("0 9,11 * * *")})
    await stack.idle()
    await stack.restart(roles=("api",))
    stack.clock.move_to(ms("2025-06-01T10:00Z"))
    await define(stack, {"t": cron("0 8,12 * * *", misfire="all"), "new": cron("0 7,13 * * *", misfire="all")})
    await stack.server.app.database.fetch("DELETE FROM audit")
    stack.clock.move_to(ms("2025-06-01T14:00Z"))
    await stack.restart()
    await stack.idle()
    assert await fired(stack) == ["2025-06-01T09:00", "2025-06-01T12:00", "2025-06-01T13:00"]


@cluster_only
@pytest.mark.parametrize("crash", [False, True])
async def test_two_servers_fire_once_through_a_takeover(stack, crash):
    await move(stack, "2025-06-01T00:00:01Z")
    jobs = [f"job{number}" for number in range(8)]
    for job in jobs:
        await define(stack, {"t": cron("0 * * * *", misfire="all")}, job)
    other = await stack.add_server()
    both = [stack.server, other]
    stack.clock.move_to(ms("2025-06-01T01:00Z"))  # while the partitions are being shared out
    await eventually(lambda: {owner_of(job, both) for job in jobs} == set(both))
    await move(stack, "2025-06-01T02:00Z")

    stack.clock.move_to(ms("2025-06-01T03:00Z"))
    await asyncio.sleep(0.005)
    await stack.stop_server(other, crash)
    await move(stack, "2025-06-01T04:00Z")

    for job in jobs:
        assert await fired(stack, job) == [f"2025-06-01T0{hour}:00" for hour in range(1, 5)]


async def test_a_trigger_that_raises_is_flagged_alone(stack, enqueued_alerts, monkeypatch):
    await move(stack, "2025-06-01T00:00Z")
    await define(
        stack, {"before": cron(NOON), "t": cron(NOON, timezone="Iceland"), "after": cron(NOON)}, timezone="UTC"
    )
    await stack.idle()
    instants = Schedule.instants

    def faulty(schedule, *span):
        return 1 / 0 if schedule.timezone.key == "Iceland" else instants(schedule, *span)

    monkeypatch.setattr(Schedule, "instants", faulty)
    await move(stack, "2025-06-01T12:00Z", "2025-06-02T12:00Z")
    await stack.restart()
    await move(stack, "2025-06-03T12:00Z")

    assert sorted(run["trigger"] for run in await runs_of(stack)) == ["after"] * 3 + ["before"] * 3 + ["t"]
    view = await trigger_view(stack)
    assert view["state"] == "broken" and "ZeroDivisionError" in view["reason"]
    assert [each.alert for each in enqueued_alerts] == ["broken_trigger"]


@embedded_only
async def test_a_dead_scheduling_loop_takes_the_server_down(stack, monkeypatch):
    monkeypatch.setattr("batonflow.actors.triggers.timetable.Timetable.is_due", lambda timetable, now: 1 / 0)
    stack.advance(1)
    with pytest.raises(ExceptionGroup) as caught:
        await asyncio.wait_for(stack._tasks.pop(stack.server), 10)
    assert caught.group_contains(ZeroDivisionError)
    with pytest.raises(OSError):
        await stack.get("/healthz")


async def test_a_fire_whose_run_is_refused_is_a_miss(stack, enqueued_alerts, monkeypatch):
    def refuse(*arguments):
        raise BadInput("no room")

    await move(stack, "2025-06-01T00:00Z")
    await define(stack, {"t": cron(NOON)})
    monkeypatch.setattr("batonflow.actors.runs.starts.spec_for", refuse)
    await move(stack, "2025-06-01T12:00Z")
    assert [miss["reason"] for miss in (await trigger_view(stack))["misses"]] == ["its run was refused: no room"]
    assert [each.alert for each in enqueued_alerts] == ["missed_fire"]


@embedded_only
async def test_a_tick_reads_nothing_of_the_triggers(stack, monkeypatch):
    await move(stack, "2025-06-01T00:00Z")
    await define(stack, {"t": cron(NOON)})
    await stack.idle()
    database, queries = stack.server.app.database, []
    fetch = database.fetch
    monkeypatch.setattr(database, "fetch", lambda sql, *values: queries.append(sql) or fetch(sql, *values))
    await move(stack, "2025-06-01T12:00Z")
    assert queries and not [sql for sql in queries if "FROM trigger_" in sql]
    assert len(await fired(stack)) == 1


async def test_a_delayed_start_survives_a_restart_and_can_be_cancelled(stack):
    await move(stack, "2025-06-01T00:00Z")
    await define(stack, {})
    kept, cancelled = [await stack.start(at="2025-06-02T12:00:00Z") for _ in range(2)]
    await stack.restart(crash=True)
    assert (await stack.act(cancelled, "terminate"))["status"] == "terminated"
    await stack.restart()
    assert (await stack.run(kept))["waiting_for"] == "start_time"
    await move(stack, "2025-06-02T12:00Z")
    kept, cancelled = await stack.run(kept, wait=10), await stack.run(cancelled)
    assert (kept["status"], kept["business_date"]) == ("succeeded", "2025-06-02")
    assert (cancelled["status"], cancelled["nodes"]) == ("terminated", [])


@embedded_only
async def test_bad_triggers_are_refused_naming_the_field(stack):
    for field, trigger in {
        "expression": cron("0 61 * * * ?"),
        "timezone": cron(NOON, timezone="Mars/Olympus"),
        "calendar": cron(NOON, calendar="nowhere"),
        "start": cron(NOON, start="03/04/2027"),
        "misfire": cron(NOON, misfire="never"),
        "end_time_of_day": {"type": "daily_interval", "start_time_of_day": "15:00", "end_time_of_day": "09:00"},
    }.items():
        assert field in (await stack.put("jobs/job", {"triggers": {"t": trigger}}, status=422))["detail"]
        assert field in (await stack.post("preview/trigger", {"trigger": trigger}, status=422))["detail"]
    assert (
        "after" in (await stack.post("preview/trigger", {"trigger": cron(NOON), "after": "soon"}, status=422))["detail"]
    )
    await stack.post("jobs/job/triggers/t/pause", status=404)


@embedded_only
async def test_a_preview_describes_and_stops_at_the_calendar(stack):
    await stack.put("calendars/ours", {"covers_until": "2025-06-02"})
    body = {"trigger": cron(NOON, calendar="ours"), "after": "2025-06-01T12:00:00+00:00"}
    preview = await stack.post("preview/trigger", body)
    assert preview["next"] == ["2025-06-02T12:00:00+00:00"]
    assert "ends on 2025-06-02" in preview["stopped"]
    assert "Every day" in preview["description"]["en"] and "每天" in preview["description"]["zh"]


async def test_an_outage_of_seconds_is_met_by_each_policy_too(stack):
    await move(stack, "2025-06-01T00:00:01Z")
    for policy in ("skip", "once", "all"):
        await define(stack, {"t": cron("20,25,30 0 0 * * ?", misfire=policy)}, policy)
    await stack.idle()
    await stack.stop_server(stack.server)
    stack.clock.move_to(ms("2025-06-01T00:00:31Z"))
    await stack.restart()
    await stack.idle()
    for policy, seconds in {"skip": [], "once": ["30"], "all": ["20", "25", "30"]}.items():
        assert sorted(run["scheduled_at"][17:19] for run in await runs_of(stack, policy)) == seconds
        assert [miss["count"] for miss in (await trigger_view(stack, job=policy))["misses"]] == [3]


async def test_a_disabled_tenants_triggers_rest_and_raise_no_alerts(stack, enqueued_alerts):
    await move(stack, "2025-06-01T00:00Z")
    theirs = {"tenant": "acme"}
    await stack.put("tenants/acme", {})
    await stack.publish(chain(task("work")), **theirs)
    await stack.put("jobs/job", {"triggers": {"t": cron(NOON)}}, **theirs)
    for enabled, day in ((False, "01"), (True, "02")):
        await stack.put("tenants/acme", {"enabled": enabled})
        await move(stack, f"2025-06-{day}T12:00Z", f"2025-06-{day}T13:00Z")
        view = await stack.get("jobs/job/triggers", **theirs)
        assert [each["state"] for each in view["items"]] == ["active" if enabled else "disabled"]
    assert [run["business_date"] for run in (await stack.get("runs", **theirs))["items"]] == ["2025-06-02"]
    assert enqueued_alerts == []
