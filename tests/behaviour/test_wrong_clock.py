"""A clock that is wrong neither silences triggers nor uses up their fires."""

import time

import pytest

from batonflow.schemas.messages.base import JobMessage
from batonflow.schemas.messages.runs import StartRun
from batonflow.schemas.messages.triggers import DeliverFires
from batonflow.schemas.values import decode_json
from batonflow.services.steady_time import DOUBT_SECONDS, SteadyTime
from tests.support.diagrams import chain, task
from tests.support.firing import cron, define, fired, move, ms, runs_of, trigger_view
from tests.support.stacks import embedded_only, eventually

NOON = "0 12 * * *"
DAY = 86_400


class Host:
    """A wall clock that can be wrong, and time that can be made to pass."""

    def __init__(self):
        self.wrong_s = self.passed_s = 0
        self.steady = SteadyTime(
            lambda: time.time_ns() + (self.passed_s + self.wrong_s) * 10**9,
            lambda: time.monotonic_ns() + self.passed_s * 10**9,
        )

    def error_s(self):
        return round(self.steady.now_ms() / 1000 - time.time() - self.passed_s)


async def clock_alerts(stack):
    return [each["text"] for each in (await stack.get("alerts", kind="wrong_clock"))["items"]]


async def statuses(stack, job="job"):
    return [
        (await stack.run(run, wait=10))["status"] for run in sorted(await runs_of(stack, job), key=lambda r: r["id"])
    ]


@pytest.mark.parametrize("wrong_s", [DAY, -DAY])
def test_a_leap_is_believed_only_once_it_has_lasted(wrong_s):
    host = Host()
    for _ in range(2):
        host.wrong_s = wrong_s
        assert host.error_s() == pytest.approx(0, abs=5)
        host.passed_s += DOUBT_SECONDS - 10
        assert host.error_s() == pytest.approx(0, abs=5)
        host.wrong_s = 0
        host.error_s()
    host.wrong_s = wrong_s
    host.error_s()
    host.passed_s += DOUBT_SECONDS
    assert host.error_s() == pytest.approx(wrong_s, abs=5)
    assert host.steady.setbacks == (wrong_s < 0)


@pytest.mark.parametrize(("first_s", "second_s"), [(-DAY, DAY), (DAY, -DAY), (120, DAY), (DAY, 120)])
def test_a_second_jump_is_doubted_for_as_long_as_the_first(first_s, second_s):
    host = Host()
    host.wrong_s = first_s
    host.error_s()
    host.passed_s += DOUBT_SECONDS
    host.wrong_s = second_s
    assert host.error_s() == pytest.approx(0, abs=5)
    leap = host.steady.unreported
    assert (leap.to_ms - leap.from_ms) / 1000 == pytest.approx(second_s, abs=5)
    host.passed_s += DOUBT_SECONDS
    host.wrong_s += 10  # a correction is no new jump
    assert host.error_s() == pytest.approx(second_s + 10, abs=5)


@embedded_only
async def test_a_clock_that_is_a_day_ahead_for_five_seconds_fires_nothing_and_alerts(stack):
    host = Host()
    stack.clock.steady = host.steady
    await move(stack, "2025-06-01T11:00Z")
    await define(stack, {"t": cron(NOON)})
    await stack.idle()
    for host.wrong_s in (DAY, 0):
        stack.advance(5)
        await stack.idle()
    assert await fired(stack) == []
    assert ["jumped" in text for text in await clock_alerts(stack)] == [True]

    await move(stack, "2025-06-01T12:00Z", "2025-06-02T12:00Z")
    assert await fired(stack) == ["2025-06-01T12:00", "2025-06-02T12:00"]


@pytest.mark.parametrize("restart", [False, True])
async def test_triggers_resume_after_a_wrong_clock_was_believed_and_tomorrow_keeps_its_run(stack, restart):
    await move(stack, "2025-06-01T11:00Z")
    await define(stack, {"t": cron(NOON)}, once=True)
    await define(stack, {"t": cron("0 0 12 2 6 ? 2025")}, "single")
    await move(stack, "2025-06-01T11:58Z", "2025-06-02T13:00Z")
    (early,) = await runs_of(stack)
    assert (await stack.run(early, wait=10))["status"] == "succeeded"
    if restart:
        await stack.stop_server(stack.server)
        stack.clock.move_to(ms("2025-06-02T13:10Z"))
        await stack.restart()
        await stack.idle()
        await stack.stop_server(stack.server)
    stack.clock.move_to(ms("2025-06-01T11:59Z"))
    if restart:
        await stack.restart()

    texts = await eventually(lambda: clock_alerts(stack))
    await stack.idle()
    assert any(early["id"] in text for text in await clock_alerts(stack)), texts
    assert (await trigger_view(stack))["misses"] == []
    await stack.put("jobs/next", {"conditions": {"job": {"type": "job", "job": "job"}}})
    checked = await stack.post("jobs/next/conditions/check", {"business_date": "2025-06-02"})
    assert not checked["met"]

    await move(stack, "2025-06-01T12:00Z", "2025-06-02T12:00Z")
    assert await fired(stack) == ["2025-06-01T12:00", "2025-06-02T12:00", "2025-06-02T12:00"]
    assert await statuses(stack) == ["succeeded"] * 3
    assert await fired(stack, "single") == ["2025-06-02T12:00"] * 2


@embedded_only
async def test_an_early_run_that_has_not_begun_is_terminated(stack):
    await move(stack, "2025-06-01T13:00Z")
    await stack.publish(chain(task("work"), job="feed"), "feed")
    await define(stack, {"t": cron(NOON)}, conditions={"feed": {"type": "job", "job": "feed"}})
    await move(stack, "2025-06-01T13:01Z", "2025-06-02T13:00Z")
    stack.clock.move_to(ms("2025-06-01T13:02Z"))
    await eventually(lambda: clock_alerts(stack))
    assert await statuses(stack) == ["terminated"]


@embedded_only
async def test_a_clock_that_falls_behind_repeats_no_fire_however_often(stack):
    await move(stack, "2025-06-01T11:59Z")
    await define(stack, {"t": cron(NOON)})
    await move(stack, "2025-06-01T12:00Z")
    for count in (1, 2):
        await move(stack, f"2025-06-01T12:0{count}Z")
        stack.clock.move_to(ms(f"2025-06-01T09:0{count}Z"))

        async def has_alerted(count=count):
            return len(await clock_alerts(stack)) == count

        await eventually(has_alerted)
        await move(stack, "2025-06-01T12:00Z")
    assert await fired(stack) == ["2025-06-01T12:00"]


@embedded_only
@pytest.mark.parametrize(("ahead_s", "gate"), [(3, None), (DAY, "start_time")])
async def test_a_fire_waits_for_its_time_again_only_if_the_clock_went_far_back(stack, ahead_s, gate):
    await define(stack, {})
    at = stack.clock.now() + ahead_s * 1000
    run = await stack.server.router.ask(StartRun("default", "job", f"fire:t:{at // 1000}", scheduled_at=at))
    assert decode_json(bytes(run))["waiting_for"] == gate


def noon_fire():
    at = ms("2025-06-02T12:00Z")
    return StartRun("default", "job", f"fire:t:{at // 1000}", {}, "2025-06-02", at, "t")


@embedded_only
@pytest.mark.parametrize(("by_hand", "runs"), [(False, 2), (True, 1)])
async def test_a_run_that_was_made_before_the_leap_uses_up_its_fire_only_if_a_person_started_it(stack, by_hand, runs):
    await move(stack, "2025-06-01T13:00Z")
    await define(stack, {"t": cron(NOON)}, once=True)
    if by_hand:
        await stack.post("days/2025-06-02/start", {})
    else:
        await stack.server.router.ask(noon_fire())  # it waits for its time, until the wrong clock lets it go
    await move(stack, "2025-06-01T13:01Z", "2025-06-02T13:00Z")
    assert await statuses(stack) == ["succeeded"]
    stack.clock.move_to(ms("2025-06-01T13:02Z"))
    await eventually(lambda: clock_alerts(stack))

    await move(stack, "2025-06-02T12:00Z")
    assert await statuses(stack) == ["succeeded"] * runs


@embedded_only
@pytest.mark.parametrize(("back_to", "runs"), [("2025-06-01T13:02Z", 0), ("2025-06-01T09:00Z", 1)])
async def test_a_fire_that_is_on_its_way_is_dropped_only_if_its_time_was_leapt_to(stack, back_to, runs):
    await move(stack, "2025-06-01T13:00Z")
    await define(stack, {"t": cron("0 0 0 1 1 ? 2030")})
    await move(stack, "2025-06-01T13:01Z", "2025-06-02T13:00Z")
    stack.clock.move_to(ms(back_to))
    await eventually(lambda: clock_alerts(stack))

    home = JobMessage("default", "job").partition(stack.server.app.partitions)
    await stack.server.router.ask(DeliverFires(home, ms("2025-06-02T13:00Z"), [noon_fire()]))
    assert len(await runs_of(stack)) == runs


@embedded_only
async def test_a_backfill_does_not_count_a_run_that_was_fired_early(stack):
    await move(stack, "2025-06-01T13:00Z")
    await define(stack, {"t": cron(NOON)})
    await move(stack, "2025-06-01T13:01Z", "2025-06-02T13:00Z")
    assert await statuses(stack) == ["succeeded"]
    stack.clock.move_to(ms("2025-06-01T13:02Z"))
    await eventually(lambda: clock_alerts(stack))
    await stack.put("jobs/job", {"triggers": {"t": cron(NOON, paused=True)}})
    await move(stack, "2025-06-03T11:00Z")

    asked = {"from": "2025-06-02", "to": "2025-06-02", "trigger": "t", "dry_run": True}
    planned = await stack.post("jobs/job/backfills", asked)

    assert (planned["left_out"], planned["counts"]) == ({}, {"not_started": 1})
