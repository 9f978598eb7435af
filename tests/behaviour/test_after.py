"""Jobs that come after others, conditions on other dates, and overriding them. No test here moves the clock to poll."""

from tests.support.days import counts, day_becomes, day_of, define_graph, latest, mark_done, runs_of
from tests.support.firing import cron, move
from tests.support.gates import DAY, awaits, becomes, finish
from tests.support.stacks import embedded_only, eventually

WEEKDAYS = {"excluded_weekdays": ["SAT", "SUN"], "covers_from": "2025-01-01", "covers_until": "2025-12-31"}


def fires(expression, **fields):
    return {"triggers": {"t": cron(expression, **fields)}}


async def test_followers_appear_with_the_first_run_and_start_once_after_the_last(stack):
    await define_graph(stack, held="ab", a={}, b={}, c="ab", d="ca")
    a = await stack.start("a", business_date=DAY)
    day = await day_becomes(stack, a="running", b="expected", c="pending", d="pending")
    assert list(day) == ["a", "b", "c", "d"] and day["d"]["waits_for"] == ["c", "a"] and day["a"]["run"] == a["id"]
    await finish(stack, a)
    b = await finish(stack, await stack.start("b", business_date=DAY), "failed")
    await awaits(stack, await latest(stack, "c"), f"{b['id']}: failed")
    await stack.restart(crash=True)
    await stack.act(b, "resume", variables={"code": 0})
    await day_becomes(stack, d="succeeded")
    assert await counts(stack, "abcd") == [1, 1, 1, 1] and len(await runs_of(stack, "d")) == 1


@embedded_only
async def test_only_jobs_that_are_due_or_started_are_awaited(stack):
    monthly = fires("0 9 1 * *", paused=True)
    await define_graph(stack, held="m", a=fires("0 9 * * *", paused=True), m=monthly, n="m", c="an")
    await stack.start("a", business_date="2025-09-02")
    assert list(await day_becomes(stack, "2025-09-02", c="succeeded")) == ["a", "c"]
    for day in ("2025-09-01", "2025-09-03"):
        if day == "2025-09-03":
            await stack.start("m", business_date=day)
        await stack.start("a", business_date=day, wait=10)
        await awaits(stack, await latest(stack, "c", business_date=day), "not succeeded yet")
    await finish(stack, await latest(stack, "m"))
    await day_becomes(stack, "2025-09-03", c="succeeded")
    await day_becomes(stack, "2025-09-01", m="expected", n="expected", c="pending")


@embedded_only
async def test_the_last_fire_counts_and_a_follower_takes_its_day_and_deadline_from_it(stack):
    await move(stack, "2030-01-07T12:00Z")
    night = {"triggers": {"t": cron("0 2,22 * * *")}, "day_starts": "08:00"}
    once = {"triggers": {"t": cron("0 2,22 * * *")}, "day_starts": "08:00", "once": True}
    await define_graph(stack, held="b", a=night, b={"after": ["a"], "deadline": "09:00"}, o=once, p="o")
    await move(stack, "2030-01-07T22:00:01Z")
    await day_becomes(stack, "2030-01-07", a="succeeded", b="pending", p="succeeded")
    await awaits(stack, await latest(stack, "b"), "its fire at 2030-01-08T02:00")
    await move(stack, "2030-01-08T02:00:01Z")
    await day_becomes(stack, "2030-01-07", b="running")
    assert (await stack.post("jobs/b/conditions/check", {}))["business_date"] == "2030-01-07"
    await move(stack, "2030-01-08T09:00:01Z")
    assert [(each["job"], each["key"]) for each in (await stack.get("alerts"))["items"]] == [("b", "2030-01-07")]


@embedded_only
async def test_a_job_with_triggers_only_waits_and_a_follower_gives_way_to_a_start_by_hand(stack):
    await define_graph(stack, a={}, own={"after": ["a"], **fires("0 9 1 1 *")}, b="a")
    by_hand = await stack.start("b", business_date=DAY)
    await awaits(stack, by_hand, "not succeeded yet")
    await stack.start("a", business_date=DAY)
    await becomes(stack, by_hand, "succeeded")
    assert await counts(stack, ["b", "own"]) == [1, 0]


async def test_conditions_on_the_day_before_and_on_a_month_say_what_is_missing(stack):
    await stack.put("calendars/ours", WEEKDAYS)
    nav = {"type": "job", "job": "nav", "calendar": "ours"}
    await define_graph(
        stack,
        nav={"conditions": {"yesterday": nav | {"date": "T-1"}}},
        close={"conditions": {"dailies": nav | {"period": "month"}}},
    )
    close = await stack.start("close", business_date="2025-10-06")
    runs = [await stack.start("nav", business_date=f"2025-10-0{day}") for day in (6, 2, 1)]
    await awaits(stack, runs[0], "2025-10-03: no run")
    await mark_done(stack, "nav", "2025-09-30")
    await awaits(stack, close, "2 of 4, missing 2025-10-03, 2025-10-06")
    await stack.start("nav", business_date="2025-10-03")
    await becomes(stack, close, "succeeded")
    refusal = await stack.post("jobs/close/runs", {"business_date": "2026-01-30"}, status=422)
    assert "condition dailies: calendar ours ends on 2025-12-31" in refusal["detail"]
    assert len(await runs_of(stack, "close")) == 1
    await stack.call("DELETE", "calendars/ours", status=409)


@embedded_only
async def test_what_cannot_work_is_refused_and_changes_nothing(stack):
    await define_graph(stack, a={}, b="a", c="b")
    on_a = {"type": "job", "job": "a"}
    for settings, cause in (
        ({"after": ["c"]}, "a > c > b > a"),
        ({"conditions": {"x": on_a | {"period": "month"}}}, "a > a"),
        ({"conditions": {"x": on_a | {"date": "yesterday"}}}, "is not a trade date"),
        ({"conditions": {"x": on_a | {"date": "T-1", "calendar": "none"}}}, "no calendar named none"),
        ({"after": ["x"], "conditions": {"x": on_a | {"date": "T-1"}}}, "also the name of a condition"),
    ):
        assert cause in (await stack.put("jobs/a", settings, status=422))["detail"]
    assert not (await stack.get("jobs/a")).get("after")


@embedded_only
async def test_a_job_after_very_many_stores_only_the_first_that_it_still_awaits(stack):
    names = [f"feed{number}" for number in range(60)]
    await define_graph(stack, **{name: {} for name in names}, total={"after": names})
    await stack.start(names[0], business_date=DAY, wait=10)
    run = await stack.until(
        await latest(stack, "total"), lambda seen: (seen["awaited"] or [{}])[0].get("name") == "feed1"
    )
    assert len(run["awaited"]) == 50 and len((await stack.get(f"runs/{run['id']}/conditions"))["items"]) == 60


async def test_a_waiver_is_for_one_run_and_one_condition(stack):
    await define_graph(stack, a={}, b={}, x={}, c="abx")
    await stack.start("a", business_date=DAY)
    run = await latest(stack, "c")
    await awaits(stack, run, "not succeeded yet")
    path = f"runs/{run['id']}/conditions"
    gives_up_at = (await stack.get(path))["items"][0]["gives_up_at"]
    assert "It has a, b, x" in (await stack.post(f"{path}/z/waive", {}, status=404))["detail"]
    await stack.post(f"{path}/b/waive", {"reason": "closed today"})
    await stack.restart(crash=True)
    await stack.idle()
    assert [(each["name"], each["gives_up_at"]) for each in (await stack.get(path))["items"]] == [
        ("a", gives_up_at),
        ("x", gives_up_at),
    ]
    await stack.post(f"{path}/x/waive", {"reason": "closed too"})
    assert [each["node"] for each in (await becomes(stack, run, "succeeded"))["actions"]] == ["b", "x"]
    await stack.post(f"{path}/a/waive", {}, status=409)
    assert "closed today" in str(await stack.get("audit"))


@embedded_only
async def test_marking_done_ends_the_pending_run_frees_dependants_and_stops_later_fires(stack):
    await move(stack, "2030-01-07T08:00Z")
    await define_graph(stack, held="a", a={}, b={"after": ["a"], **fires("0 9,10 * * *")}, c="b")
    a = await stack.reaches(await stack.start("a"), "work", "waiting")
    assert "is running" in (await mark_done(stack, "a", "2030-01-07", 409))["detail"]
    await move(stack, "2030-01-07T09:00:01Z")
    await mark_done(stack, "b", "2030-01-07")
    day = await day_becomes(stack, "2030-01-07", b="succeeded", c="succeeded")
    assert day["b"]["run"] is None and day["b"]["marked_done"].endswith(": checked")
    await finish(stack, a)
    await move(stack, "2030-01-07T10:00:01Z")
    assert [run["status"] for run in await runs_of(stack, "b")] == ["skipped", "skipped"]
    assert "marked done for 2030-01-07" in str(await stack.get("audit"))


@embedded_only
async def test_starting_a_day_runs_each_due_job_once_even_when_its_fire_comes(stack):
    await move(stack, "2030-01-07T08:00Z")
    await define_graph(stack, a=fires("0 18 * * *"), b=fires("0 9 * * *", paused=True), c="ab", m=fires("0 9 1 * *"))
    assert (await day_of(stack, "2030-01-07"))["c"]["scheduled_at"] == "2030-01-07T18:00:00.000Z"
    assert list((await stack.post("days/2030-01-07/start", {"reason": "early close"}))["runs"]) == ["a", "b"]
    await day_becomes(stack, "2030-01-07", c="succeeded")
    assert (await stack.post("days/2030-01-07/start", {}))["runs"] == {}
    await move(stack, "2030-01-07T18:00:01Z")
    assert await counts(stack, "abcm") == [1, 1, 1, 0]


@embedded_only
async def test_a_backfill_runs_dependants_only_if_asked(stack):
    await define_graph(stack, a=fires("0 9 * * *", paused=True), b="a", c="ab")

    async def backfill(day, **fields):
        await stack.post("jobs/a/backfills", {"from": day, "to": day, "trigger": "t", **fields})

    await backfill("2025-01-01")
    await day_becomes(stack, "2025-01-01", a="succeeded")
    assert await counts(stack, "abc") == [1, 0, 0]
    for count, fields in enumerate(({}, {"key": "again"}), 1):
        await backfill("2025-01-02", dependants=True, **fields)

        async def has_run(count=count):
            return [run["status"] for run in await runs_of(stack, "c")] == ["succeeded"] * count

        await eventually(has_run)
    await day_becomes(stack, "2025-01-02", b="succeeded", c="succeeded")
    assert await counts(stack, "abc") == [3, 2, 2]


@embedded_only
async def test_a_clock_that_was_ahead_costs_the_followers_too_no_run(stack):
    await move(stack, "2025-06-01T13:00Z")
    await define_graph(stack, a=fires("0 12 * * *"), b="a", c="b")
    await move(stack, "2025-06-01T13:01Z", "2025-06-02T13:00Z")
    await day_becomes(stack, "2025-06-02", c="succeeded")
    await move(stack, "2025-06-01T13:02Z")

    async def has_noticed():
        return (await stack.get("alerts", kind="wrong_clock"))["items"]

    await eventually(has_noticed)
    await move(stack, "2025-06-02T12:00:01Z")
    await day_becomes(stack, "2025-06-02", c="succeeded")
    assert await counts(stack, "abc") == [2, 2, 2]
