"""Expected ends, the critical path, the early alert, and a channel's summary."""

import json

from hypothesis import given
from hypothesis import strategies as st

from batonflow.engine.prediction import Work, critical_jobs, predict
from tests.support.days import day_becomes, day_of, define_graph, mark_done
from tests.support.nights import EVENING, define_night, move_to, play_night
from tests.support.stacks import embedded_only, eventually


def ends(jobs):
    return {name: each["expected_end"] and each["expected_end"][11:16] for name, each in jobs.items()}


async def alerts_of(stack, kind):
    return (await stack.get("alerts", kind=kind))["items"]


async def test_ends_follow_recent_durations_and_month_ends_keep_their_own(stack):
    await define_night(stack, deadline="23:00")
    assert set(ends(await day_of(stack, "2025-08-28")).values()) == {None}
    await play_night(stack, "2025-08-28", clearing=30, books=60, nav=30)
    await play_night(stack, "2025-08-29", clearing=30, books=200, nav=30)  # a Friday, and the month's last weekday
    move_to(stack, "2025-09-01T12:00")
    jobs = await day_of(stack, "2025-09-01")
    assert ends(jobs) == {"clearing": "18:30", "fx": "18:00", "books": "19:30", "nav": "20:00"}
    assert [name for name, each in jobs.items() if each["critical"]] == ["clearing", "books", "nav"]
    assert (jobs["nav"]["deadline"], jobs["nav"]["late"]) == ("2025-09-01T23:00:00.000Z", False)
    assert ends(await day_of(stack, "2025-09-30"))["nav"] == "22:20"

    supposed = (await stack.get("days/today", what_if="clearing=21:30"))["jobs"][-1]
    assert (supposed["expected_end"][:16], supposed["late"]) == ("2025-09-01T23:30", True)
    supposed = (await stack.get("days/today", what_if="fx=01:00"))["jobs"][-1]
    assert (supposed["expected_end"][:16], supposed["held_by"]) == ("2025-09-02T01:30", "fx")
    for what_if, cause in (("nobody=21:00", "no job named nobody"), ("fx", "a job and a time"), ("fx=25:00", "a time")):
        assert cause in (await stack.get("days/today", what_if=what_if, status=422))["detail"]


async def test_a_late_file_raises_one_alert_when_it_endangers_the_last_deadline(stack, tmp_path):
    await define_night(stack)
    await play_night(stack, "2025-08-28", clearing=30, books=60, nav=30)
    move_to(stack, "2025-09-02T17:00")
    file = {"type": "local_file", "path": str(tmp_path / "clearing.csv"), "every": "PT1H"}
    await stack.put("jobs/clearing", EVENING | {"conditions": {"file": file}})
    await stack.put("jobs/nav", {"after": ["books", "fx"], "deadline": "02:00"})
    await stack.post("days/today/start", {})
    clearing = (await day_becomes(stack, "2025-09-02", clearing="pending", fx="succeeded"))["clearing"]
    move_to(stack, "2025-09-02T23:58")
    await stack.idle()
    assert await alerts_of(stack, "late") == []
    move_to(stack, "2025-09-03T00:02")
    [alert] = await eventually(lambda: alerts_of(stack, "late"))
    assert (alert["job"], alert["run"]) == ("nav", clearing["run"])
    assert all(each in alert["text"] for each in ("2025-09-03 02:02", "clearing > books > nav", "clearing.csv"))
    assert (await stack.get("days/current"))["business_date"] == "2025-09-02"
    await stack.restart()
    move_to(stack, "2025-09-03T01:45")
    await stack.idle()
    assert await alerts_of(stack, "late") == [alert]


@embedded_only
async def test_what_is_waived_or_marked_done_holds_nothing_up(stack):
    await define_night(stack)
    await play_night(stack, "2025-08-28", clearing=30, books=60, nav=30)
    move_to(stack, "2025-09-02T18:00")
    await stack.start("clearing", business_date="2025-09-02")
    nav = (await day_becomes(stack, "2025-09-02", clearing="running", nav="pending"))["nav"]
    assert nav["held_by"] == "books"
    await stack.post(f"runs/{nav['run']}/conditions/books/waive", {})
    assert ends(await day_of(stack, "2025-09-02"))["nav"] == "18:30"
    await mark_done(stack, "books", "2025-09-02")
    assert ends(await day_of(stack, "2025-09-02"))["books"] == "18:00"


async def test_a_channel_gets_one_summary_of_the_night_at_its_time(stack, service):
    await define_night(stack, deadline="23:00")
    channel = {"type": "webhook", "url": f"{service.url}/hook", "kinds": ["failure"], "timezone": "Asia/Shanghai"}
    assert "summary_at" in (await stack.put("channels/shift", channel | {"summary_at": "7 am"}, status=422))["detail"]
    await stack.put("channels/shift", channel | {"summary_at": "07:30"})
    await stack.put("channels/other", channel | {"kinds": ["failure", "summary"]})
    await play_night(stack, "2025-08-28", clearing=30, books=60)
    await day_becomes(stack, "2025-08-28", nav="running")
    move_to(stack, "2025-08-28T23:31")
    await service.received(1)
    [alert] = json.loads(service.requests[0].body)["alerts"]
    assert alert["channels"] == ["shift"] and alert["text"].startswith("2025-08-28: 3 succeeded, 1 running\n")
    assert "nav: running, due by 2025-08-29 07:00 Asia/Shanghai, late for its deadline" in alert["text"]
    await stack.restart()
    stack.advance(600)
    await stack.idle()
    assert len(await alerts_of(stack, "summary")) == 1


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 99), st.sets(st.integers(0, 7))), min_size=1, max_size=8))
def test_an_end_is_that_of_the_longest_way_and_the_critical_path_is_such_a_way(jobs):
    day = {
        str(at): Work([str(each) for each in above if each < at], duration, earliest)
        for at, (duration, earliest, above) in enumerate(jobs)
    }

    def ways(name):
        return [[name], *([name, *way] for other in day[name].waits_for for way in ways(other))]

    def end_of(way):
        return max(day[way[-1]].earliest, 20) + sum(day[name].duration for name in way)

    spans = predict(day, 20)
    for name in day:
        assert spans[name].end == max(map(end_of, ways(name))) == end_of(critical_jobs(spans, [name]))


@embedded_only
async def test_the_first_and_last_dates_that_can_be_written_are_answered_or_refused(stack):
    await define_night(stack, deadline="23:00", conditions={"file": {"type": "local_file", "path": "/none"}})
    await define_graph(stack, alone={"deadline": "06:00"}, last={"triggers": EVENING["triggers"], "after": ["alone"]})
    for day in ("0001-01-01", "0001-01-31", "1900-01-31", "9998-12-31", "9999-12-31"):
        assert (await stack.call("GET", f"days/{day}", status=None))[0] in (200, 422), day


async def test_a_backfill_does_not_move_the_time_at_which_a_file_is_expected(stack, tmp_path):
    move_to(stack, "2025-09-01T12:00")
    file = {"type": "local_file", "path": str(tmp_path / "prices.csv"), "stable_for": "PT0S"}
    (tmp_path / "prices.csv").write_text("1")
    waits = EVENING | {"conditions": {"file": file}}
    await define_graph(stack, queued=waits, free=waits | {"overlap": "allow"})
    move_to(stack, "2025-09-01T18:00")
    await stack.post("days/2025-09-01/start", {})
    await day_becomes(stack, "2025-09-01", queued="succeeded", free="succeeded")
    move_to(stack, "2025-09-03T11:00")
    for job in ("queued", "free"):
        await stack.post(f"jobs/{job}/backfills", {"from": "2025-09-02", "to": "2025-09-02", "trigger": "night"})
    await day_becomes(stack, "2025-09-02", queued="succeeded", free="succeeded")
    assert {each["expected_start"][:16] for each in (await day_of(stack, "2025-09-04")).values()} == {
        "2025-09-04T18:00"
    }
