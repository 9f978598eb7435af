"""A business date at a glance, and what editors of a job's settings ask."""

from datetime import datetime

from tests.support.diagrams import chain, diagram, element, path, script, task, timer
from tests.support.stacks import embedded_only, eventually

DAY = "2030-03-05"
WAITS = chain(element("userTask", "approve", name="Approve"))


def set_clock(stack, moment):
    stack.clock.move_to(int(datetime.fromisoformat(f"{moment}+00:00").timestamp() * 1000))


def cron(expression, **fields):
    return {"type": "cron", "expression": expression, **fields}


async def test_each_run_is_in_one_group_and_counts_go_past_the_limit(stack):
    half_failed = diagram(
        element("startEvent", "start"),
        element("parallelGateway", "fork"),
        script("bad", "exit 1"),
        element("userTask", "approve"),
        path("start", "fork", "bad"),
        path("fork", "approve"),
    )
    flows = {"good": chain(task("a")), "bad": chain(script("a", "exit 1")), "half": half_failed}
    flows["slow"] = chain(element("intermediateCatchEvent", "pause", timer("PT1H")))
    for job, xml in {**flows, "asks": WAITS, "gated": WAITS, "never": WAITS}.items():
        await stack.publish(xml, job)
    await stack.put("jobs/gated", {"conditions": {"first": {"type": "job", "job": "never"}}})
    for job in ("good", "good", "good", "bad", "slow", "half", "asks", "gated"):
        await stack.start(job, business_date=DAY)
    for day in ("2030-03-01", "2030-03-06"):
        await stack.start("bad", business_date=day, wait=20)

    async def settled():
        overview = await stack.get("overview", business_date=DAY, limit=2)
        return [overview["counts"][group] for group in ("decision", "failed", "succeeded")] == [1, 1, 3] and overview

    overview = await eventually(settled)
    assert {group: [run["job"] for run in runs] for group, runs in overview["runs"].items()} == {
        "outdated": [],
        "decision": ["half"],
        "person": ["asks"],
        "failed": ["bad"],
        "waiting": ["gated"],
        "running": ["slow"],
        "succeeded": ["good", "good"],
        "terminated": [],
        "rerun": [],
    }
    assert overview["earlier"] == {"2030-03-01": 1}
    assert (await stack.get("overview", business_date="2030-03-06"))["earlier"] == {DAY: 5, "2030-03-01": 1}
    await stack.get("overview", business_date="soon", status=422)


async def test_a_run_needs_a_person_at_an_approval_or_a_hold_but_not_for_a_signal(stack):
    await stack.publish(chain(element("userTask", "approve"), task("pay"), element("receiveTask", "paid")))
    run = await stack.start(business_date=DAY)

    async def seen_at(node, state):
        view = await stack.reaches(run, node, state)
        [listed] = (await stack.get("runs"))["items"]
        assert listed["needs_person"] == view["needs_person"]
        counts = (await stack.get("overview", business_date=DAY))["counts"]
        return listed["needs_person"], counts["person"], counts["running"]

    assert await seen_at("approve", "waiting") == (True, 1, 0)
    await stack.act(run, "hold", "pay")
    await stack.act(run, "complete", "approve")
    assert await seen_at("pay", "held") == (True, 1, 0)
    await stack.restart()
    await stack.act(run, "release", "pay")
    assert await seen_at("paid", "waiting") == (False, 0, 1)


async def test_a_job_is_expected_until_its_last_fire_and_late_until_it_succeeds(stack):
    set_clock(stack, f"{DAY}T12:00")
    jobs = {
        "evening": {"triggers": {"b": cron("0 22 * * *"), "a": cron("0 8,20 * * *")}, "deadline": "23:00"},
        "night": {"triggers": {"a": cron("0 2 * * *")}, "day_starts": "06:00"},
        "morning": {"triggers": {"a": cron("0 8 * * *")}},
        "paused": {"triggers": {"a": cron("0 20 * * *", paused=True)}},
        "manual": {"deadline": "12:30"},
    }
    for name, job in jobs.items():
        await stack.publish(chain(task("a")), name)
        await stack.put(f"jobs/{name}", {"timezone": "UTC", **job})
    overview = await stack.get("overview", business_date=DAY)
    assert [(each["job"], each["trigger"], each["scheduled_at"][:16]) for each in overview["expected"]] == [
        ("evening", "a", f"{DAY}T20:00"),
        ("night", "a", "2030-03-06T02:00"),
    ]

    async def late(day=DAY):
        return [alert["job"] for alert in (await stack.get("overview", business_date=day))["late"]]

    assert await late() == []
    stack.advance(3600)
    assert await eventually(late) == ["manual"]
    assert await late("2030-03-04") == await late("1900-01-01") == []
    await stack.start("manual", business_date=DAY, wait=20)
    assert await late() == []


async def test_the_present_has_each_job_on_its_own_date_and_every_live_run_once(stack):
    set_clock(stack, f"{DAY}T23:00")
    jobs = {"night": {"day_starts": "06:00"}, "east": {"timezone": "Asia/Tokyo"}, "plain": {}}
    for name, job in jobs.items():
        await stack.publish(WAITS, name)
        await stack.put(f"jobs/{name}", {"timezone": "UTC", **job})
        await stack.start(name)
        await stack.act(await stack.start(name), "terminate")

    async def listed(group, **query):
        return sorted(
            (run["job"], run["business_date"]) for run in (await stack.get("overview", **query))["runs"][group]
        )

    everyone = [("east", "2030-03-06"), ("night", DAY), ("plain", DAY)]
    assert await listed("person") == await listed("terminated") == everyone
    set_clock(stack, "2030-03-06T02:00")
    assert (await listed("person"), await listed("terminated")) == (everyone, everyone[:2])
    assert await listed("person", business_date="2030-03-06") == everyone[:1]
    overview = await stack.get("overview")
    assert (overview["counts"]["person"], overview["earlier"]) == (3, {})


async def test_a_missed_fire_is_listed_until_a_run_makes_up_for_it(stack):
    set_clock(stack, f"{DAY}T06:00")
    await stack.publish(chain(task("a")))
    await stack.put("jobs/job", {"triggers": {"close": cron("30 15 * * *", timezone="Asia/Shanghai", misfire="skip")}})
    await stack.get("jobs/job/triggers")
    await stack.idle()
    await stack.stop_server(stack.server)
    set_clock(stack, f"{DAY}T09:00")
    await stack.restart()

    async def missed(**query):
        return (await stack.get("overview", **query))["missed"]

    [fire] = await eventually(missed)
    assert (fire["scheduled_at"][:16], fire["timezone"]) == (f"{DAY}T07:30", "Asia/Shanghai")
    assert await missed(business_date="2030-03-04") == []
    await stack.start(wait=20)
    assert await missed() == []


@embedded_only
async def test_a_month_marks_closed_days_and_counts_the_fires_to_come(stack):
    set_clock(stack, f"{DAY}T12:00")
    await stack.put("calendars/desk", {"excluded_weekdays": ["SAT", "SUN"], "covers_until": "2030-03-20"})

    async def month(expression):
        trigger = cron(expression, calendar="desk", timezone="Asia/Shanghai")
        days = (await stack.post("preview/trigger/month", {"trigger": trigger, "year": 2030, "month": 3}))["items"]
        assert len(days) == 31
        return [tuple(days[number - 1].values())[1:] for number in (4, 5, 6, 9, 21)]

    past, closed, unknown = (True, 0, None), (False, 0, None), (None, 0, None)
    assert await month("0 1,21 * * *") == [past, (True, 1, "21:00:00"), (True, 2, "01:00:00"), closed, unknown]
    assert (await month("* * * * * ?"))[2] == (True, 1000, "00:00:00")
