"""Outdated runs, replaced files, and redoing what depends on a job."""

import os
from unittest.mock import AsyncMock, patch

import pytest

from batonflow.schemas.messages.admission import DriveRedo
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.services import outdated
from batonflow.storage.tables.redos import read_redo
from tests.support.days import counts, day_becomes, day_of, define_graph, latest, mark_done, runs_of
from tests.support.diagrams import call, chain, element, subprocess, task
from tests.support.diagrams import each as for_each
from tests.support.firing import cron, move
from tests.support.ftp_servers import Pyftpdlib
from tests.support.gates import DAY, awaits, becomes, define, finish
from tests.support.messages import with_message
from tests.support.stacks import embedded_only, eventually


async def run_day(stack, last, day=DAY):
    await stack.start("a", business_date=day)
    await day_becomes(stack, day, **{last: "succeeded"})


async def redo(stack, job="a", status=200, **fields):
    return await stack.post(f"jobs/{job}/redo", {"business_date": DAY, **fields}, status=status)


async def redo_becomes(stack, view, status):
    async def look():
        seen = await stack.get(f"redos/{view['id']}")
        return seen["status"] == status and seen

    return await eventually(look)


def listed(view, field="items"):
    return [f"{each['job']} {each['business_date'][-2:]}" for each in view[field]]


async def test_a_rerun_outdates_all_that_used_the_old_success_until_it_is_accepted(stack):
    await define_graph(stack, a={}, b="a", c="b", x={}, d="cx")
    await run_day(stack, "c")
    again = await stack.act(await latest(stack, "a"), "rerun")
    c = await latest(stack, "c")
    assert again["id"] in c["outdated"] and (await stack.run(c))["outdated"] == c["outdated"]
    await stack.start("x", business_date=DAY)
    await awaits(stack, await latest(stack, "d"), "is outdated: job a ran again")
    await mark_done(stack, "b")
    await day_becomes(stack, b="succeeded", c="succeeded", d="succeeded")
    assert await counts(stack, "abcd") == [2, 1, 1, 1]
    await stack.act(again, "rerun")
    await day_becomes(stack, b="outdated", c="outdated", d="outdated", x="succeeded")


async def test_a_redo_lists_its_effects_and_runs_each_job_once_in_order_through_a_crash(stack):
    await define_graph(stack, held="b", a={}, b="a", c="a", d="bc", other={})
    await stack.start("a", {"market": "SH"}, business_date=DAY)
    await finish(stack, await latest(stack, "b"))
    await day_becomes(stack, d="succeeded")
    planned = await redo(stack, dry_run=True)
    assert listed(planned) == ["a 31", "b 31", "c 31", "d 31"] and planned["status"] == "planned"
    assert [(each["node"], each["type"]) for each in planned["items"][1]["effects"]] == [("last", "script")]
    assert await counts(stack, "abcd") == [1, 1, 1, 1]
    view = await redo(stack, reason="corrected file")
    await stack.restart(crash=True)
    await finish(stack, await latest(stack, "b"), "failed")
    assert "job b is failed" in (await redo_becomes(stack, view, "failed"))["error"]
    await stack.post(f"runs/{view['items'][1]['runs'][0]}/variables", {"variables": {"code": 0}})
    await stack.post(f"redos/{view['id']}/resume", {})
    await redo_becomes(stack, view, "succeeded")
    assert await counts(stack, "abcd") == [2, 2, 2, 2]
    a, b, d = [await stack.run(await latest(stack, job)) for job in "abd"]
    assert a["variables"] == {"market": "SH"} and a["ended_at"] <= b["started_at"] <= b["ended_at"] <= d["started_at"]
    assert [bool(run["outdated"]) for run in await runs_of(stack, "d")] == [True, False]
    assert [each["reason"] for each in (await stack.get("redos"))["items"]] == ["corrected file"]


@embedded_only
async def test_a_live_dependant_is_outdated_when_it_ends_and_a_pending_one_runs_only_once(stack):
    await define_graph(stack, held="b", a={}, b={"after": ["a"], "overlap": "allow", "once": True}, c="b")
    await stack.start("a", business_date=DAY)
    old = await stack.reaches(await latest(stack, "b"), "work", "waiting")
    view = await redo(stack)
    assert listed(view) == ["a 31", "b 31", "c 31"] and (await stack.run(old))["outdated"] is None
    new = await latest(stack, "b")
    await awaits(stack, new, "has the place")
    assert (await finish(stack, old))["outdated"]
    await finish(stack, new)
    await day_becomes(stack, b="succeeded", c="succeeded")
    assert await counts(stack, "abc") == [2, 2, 1]


@embedded_only
@pytest.mark.parametrize("calls", [False, True])
async def test_a_live_dependant_that_fails_cannot_be_resumed_after_its_redo(stack, calls):
    await define_graph(stack, held=("b", "child"), a={}, b="a", child={})
    if calls:
        await define(stack, "b", element("callActivity", "call", calledElement="child"), after=["a"])
    await stack.start("a", business_date=DAY)
    worker = await stack.reaches(await latest(stack, "child" if calls else "b"), "work", "waiting")
    old = await latest(stack, "b")
    await redo(stack)
    await stack.until(old, lambda seen: seen["rerun_as"])
    await finish(stack, worker, "failed")
    await becomes(stack, old, "failed")
    await stack.idle()

    for run in (old, worker):
        assert "has taken over" in (await stack.post(f"runs/{run['id']}/resume", {}, status=409))["detail"]
    assert "has taken over" in (await stack.post(f"runs/{worker['id']}/nodes/last/skip", {}, status=409))["detail"]


async def test_a_live_dependant_can_be_resumed_once_its_redo_is_cancelled(stack):
    await define_graph(stack, held="b", a={}, b="a")
    await stack.start("a", business_date=DAY)
    old = await stack.reaches(await latest(stack, "b"), "work", "waiting")
    view = await redo(stack)
    await stack.until(old, lambda seen: seen["rerun_as"])
    await stack.post(f"redos/{view['id']}/cancel", {})
    await stack.until(old, lambda seen: not seen["rerun_as"])
    await finish(stack, old, "failed")
    await stack.act(old, "resume", variables={"code": 0})
    await becomes(stack, old, "succeeded")


async def test_what_is_left_out_is_accepted_with_all_that_used_only_it(stack):
    await define_graph(stack, a={}, m="a", b="m", c="b", d="ba")
    await run_day(stack, "d")
    await day_becomes(stack, c="succeeded")
    for left_out, cause in ((["a"], "the job to redo"), (["z"], "does not reach z")):
        assert cause in (await redo(stack, status=422, **{"except": left_out}))["detail"]
    view = await redo(stack, **{"except": ["b"]})
    assert listed(view) == ["a 31", "d 31", "m 31"] and listed(view, "accepted") == ["b 31"]
    await redo_becomes(stack, view, "succeeded")
    assert {each["state"] for each in (await day_of(stack)).values()} == {"succeeded"}
    assert await counts(stack, "ambcd") == [2, 2, 1, 1, 2]


async def test_later_dates_are_flagged_block_nothing_and_are_redone_only_through_a_date(stack):
    nav = {"type": "job", "job": "nav"}
    await define_graph(
        stack,
        a={},
        nav={"after": ["a"], "conditions": {"yesterday": nav | {"date": "T-1"}}},
        close={"conditions": {"dailies": nav | {"period": "month"}}},
    )
    await mark_done(stack, "nav", "2025-09-30")
    for day in ("2025-10-01", "2025-10-02"):
        await run_day(stack, "nav", day)
    close = await stack.start("close", business_date="2025-10-02", wait=10)
    view = await redo(stack, business_date="2025-10-01")
    assert listed(view) == ["a 01", "nav 01"] and listed(view, "later") == ["close 02", "nav 02"]
    await redo_becomes(stack, view, "succeeded")
    close = await stack.run(close)
    assert close["outdated"] is None and "ran again for 2025-10-01" in close["inputs_changed"]
    await run_day(stack, "nav", "2025-10-03")
    view = await redo(stack, business_date="2025-10-01", through="2025-10-02")
    assert listed(view) == ["a 01", "nav 01", "nav 02", "close 02"] and listed(view, "later") == ["nav 03"]
    await redo_becomes(stack, view, "succeeded")
    assert not any(each["inputs_changed"] or each["outdated"] for each in (await day_of(stack, "2025-10-02")).values())
    assert (await day_of(stack, "2025-10-03"))["nav"]["inputs_changed"]


@embedded_only
async def test_cancelling_a_redo_starts_nothing_more_and_hides_nothing(stack):
    await define_graph(stack, held="a", a={}, b="a", c="b")
    assert "has no run" in (await redo(stack, status=409))["detail"]
    await finish(stack, await stack.start("a", business_date=DAY))
    await day_becomes(stack, c="succeeded")
    view = await redo(stack)
    a = await stack.reaches(await latest(stack, "a"), "work", "waiting")
    assert "is running" in (await redo(stack, status=409))["detail"]
    cancelled = await stack.post(f"redos/{view['id']}/cancel", {})
    assert [each["status"] for each in cancelled["items"]] == ["running", "skipped", "skipped"]
    await finish(stack, a)
    await day_becomes(stack, a="succeeded", b="outdated", c="outdated")
    await redo_becomes(stack, await redo(stack, "b"), "succeeded")
    assert await counts(stack, "abc") == [2, 2, 2]


@pytest.mark.parametrize("restart", [False, True])
async def test_a_redo_stays_cancelled_when_its_first_request_is_delivered_again(stack, restart):
    await define_graph(stack, held="a", a={}, b="a")
    await finish(stack, await stack.start("a", business_date=DAY))
    await day_becomes(stack, b="succeeded")
    id = (await redo(stack))["id"]
    await stack.reaches(await latest(stack, "a"), "work", "waiting")
    first = DriveRedo(DEFAULT_TENANT, "a", await read_redo(stack.server.app.database, DEFAULT_TENANT, id))
    await stack.post(f"redos/{id}/cancel", {})
    if restart:
        await stack.restart()
    await stack.server.app.router.ask(first)
    view = await stack.get(f"redos/{id}")
    assert (view["status"], view["items"][1]["status"]) == ("cancelled", "skipped")


@embedded_only
async def test_a_redo_repeats_each_market_and_reaches_what_waited_for_a_call(stack):
    await move(stack, "2030-01-07T08:00Z")
    markets = {name: cron("0 9 * * *", variables={"market": name}) for name in ("SH", "SZ")}
    await define_graph(stack, up={}, d={"conditions": {"up": {"type": "job", "job": "up"}}})
    await define(stack, "a", element("callActivity", "call", calledElement="up"), triggers=markets)
    await move(stack, "2030-01-07T09:00:01Z")
    await day_becomes(stack, "2030-01-07", a="succeeded")
    first = await stack.start("d", wait=10)
    view = await redo_becomes(stack, await redo(stack, business_date="2030-01-07"), "succeeded")
    assert listed(view) == ["a 07", "d 07"] and (await stack.run(first))["outdated"]
    assert sorted([(await stack.get(f"runs/{id}"))["variables"]["market"] for id in view["items"][0]["runs"]]) == [
        "SH",
        "SZ",
    ]
    assert (await day_of(stack, "2030-01-07"))["d"]["state"] == "succeeded"


@embedded_only
async def test_a_rerun_that_keeps_outdated_results_is_outdated_too(stack):
    await define_graph(stack, a={})
    await define(stack, "b", task("read"), task("send"), after=["a"])
    await run_day(stack, "b")
    await stack.act(await latest(stack, "a"), "rerun", wait=10)
    partial = await stack.act(await latest(stack, "b"), "rerun", wait=10, **{"from": "send"})
    assert partial["status"] == "succeeded" and "job a ran again" in (await stack.run(partial))["outdated"]
    await redo_becomes(stack, await redo(stack, "b"), "succeeded")
    assert (await day_of(stack))["b"]["state"] == "succeeded"


@pytest.mark.parametrize("kind", ["local_file", "ftp_file"])
async def test_a_file_that_comes_again_flags_its_run_only_if_its_content_differs(stack, kind):
    async def stored(text):
        async def look():
            return any(
                text in bytes(row[0]) for row in await stack.server.app.database.fetch("SELECT body FROM file_watch")
            )

        await eventually(look)

    def send(content, modified):
        file.write_text(content)
        os.utime(file, (modified, modified))

    await move(stack, "2030-01-07T08:00Z")
    with Pyftpdlib() as ftp:
        file = ftp.root / "clearing.csv"
        send("100", 1_700_000_000)
        await stack.put("connections/exchange", ftp.fields)
        where = {"path": str(file)} if kind == "local_file" else {"path": file.name, "connection": "exchange"}
        await define_graph(stack, a={"conditions": {"file": {"type": kind, "stable_for": "PT0S", **where}}}, b="a")
        run = await becomes(stack, await stack.start("a"), "succeeded")
        await stored(b'"contents":{')
        await becomes(stack, await latest(stack, "b"), "succeeded")  # or the crash could leave it to wait out a claim
        send("100", 1_700_001_000)
        await stack.restart(crash=True)
        await stored(b"1700001000")
        assert (await stack.run(run))["inputs_changed"] is None
        send("200", 1_700_002_000)
        stack.advance(31)
        flagged = await stack.until(run, lambda seen: seen["inputs_changed"])
        assert "clearing.csv came with different content" in flagged["inputs_changed"] and not flagged["outdated"]
        assert await counts(stack, "ab") == [1, 1]
        (alert,) = (await stack.get("alerts"))["items"]
        assert alert["kind"] == "input_replaced" and "redo a --business-date 2030-01-07" in alert["text"]
        await mark_done(stack, "a", "2030-01-07")
        assert (await stack.run(run))["inputs_changed"] is None
        await move(stack, "2030-01-08T00:00:01Z")
        assert not await stack.server.app.database.fetch("SELECT 1 FROM file_watch")


@embedded_only
async def test_marking_a_date_done_starts_its_followers_unless_told_not_to(stack):
    await define_graph(stack, a={}, b="a")
    await stack.post("jobs/a/mark-done", {"business_date": "2025-01-02", "dependants": False})
    await mark_done(stack, "a")
    await day_becomes(stack, b="succeeded")
    assert [run["business_date"] for run in await runs_of(stack, "b")] == [DAY]


@embedded_only
@pytest.mark.parametrize("is_due", [True, False])
async def test_cancelling_a_redo_leaves_a_follower_the_first_run_that_it_was_due(stack, is_due):
    await define_graph(stack, held="a", a={}, x={})
    await finish(stack, await stack.start("a", business_date=DAY))
    await define_graph(stack, b="ax")
    view = await redo(stack)
    a = await stack.reaches(await latest(stack, "a"), "work", "waiting")
    if is_due:
        await stack.start("x", business_date=DAY)
        await stack.idle()
        assert [run["status"] for run in await runs_of(stack, "b")] == ["pending", "skipped"]
    await stack.post(f"redos/{view['id']}/cancel", {})
    await finish(stack, a)
    if is_due:
        await day_becomes(stack, b="succeeded")
    assert await counts(stack, "b") == [is_due]
    assert all(run["ended_at"] for run in await runs_of(stack, "b"))


async def restart_an_hour_behind(stack):
    await stack.idle()
    await stack.stop_server(stack.server)
    stack.advance(-3600)
    await stack.restart()


async def test_a_run_that_is_asked_for_is_the_newer_even_by_a_slow_clock(stack):
    await define_graph(stack, a={}, b="a")
    await run_day(stack, "b")
    await restart_an_hour_behind(stack)
    await stack.start("a", business_date=DAY)
    await day_becomes(stack, b="outdated")
    await redo_becomes(stack, await redo(stack, "b"), "succeeded")
    await day_becomes(stack, b="succeeded")


@embedded_only
async def test_a_rerun_that_is_terminated_by_a_slow_clock_withdraws_the_earlier_success(stack):
    await define_graph(stack, held="a", a={}, b="a")
    await finish(stack, await stack.start("a", business_date=DAY))
    await day_becomes(stack, b="succeeded")
    await restart_an_hour_behind(stack)
    again = await stack.start("a", business_date=DAY)
    await stack.reaches(again, "work", "waiting")
    await stack.act(again, "terminate")
    await day_becomes(stack, a="terminated", b="outdated")


async def test_what_is_outdated_is_worked_out_again_only_when_it_may_have_changed(stack, monkeypatch):
    monkeypatch.setattr(outdated, "WORTH_KEEPING", 1)
    await define_graph(stack, a={}, b="a", c="b")
    await run_day(stack, "c")
    await redo_becomes(stack, await redo(stack), "succeeded")
    await stack.idle()
    known, spy = outdated.OutdatedRuns(stack.server.app.database), AsyncMock(wraps=outdated.outdated_on)
    old, new = (run["id"] for run in await runs_of(stack, "c"))

    async def look():
        return {old, new} & (await known.among("default", {DAY: [old, new]})).keys()

    assert await look() == {old}
    monkeypatch.setattr(outdated, "outdated_on", spy)
    assert await look() == {old} and not spy.called
    await stack.act(await latest(stack, "a"), "rerun")
    assert await look() == {old, new}
    await mark_done(stack, "b")
    assert await look() == {old}
    # With the stamps held still, it is as if the run had started just as its input was superseded.
    monkeypatch.setattr(outdated, "stamps_of", AsyncMock(return_value=set()))
    assert await look() == {old}
    await stack.act(await latest(stack, "b"), "rerun")
    assert await look() == {old, new}


@pytest.mark.parametrize("had_succeeded", [True, False])
async def test_a_second_redo_lists_and_waits_for_the_runs_that_the_first_left_pending(stack, had_succeeded):
    await define_graph(stack, held="bd", a={}, b="a", c="b", d="c")
    await stack.start("a", business_date=DAY)
    await finish(stack, await latest(stack, "b"), *([] if had_succeeded else ["failed"]))
    if had_succeeded:
        await finish(stack, await latest(stack, "d"))
    first = await redo(stack)
    await finish(stack, await latest(stack, "b"), "failed")
    await redo_becomes(stack, first, "failed")
    c, d = await latest(stack, "c"), await latest(stack, "d")

    second = await redo(stack)
    assert listed(second) == ["a 31", "b 31", "c 31", "d 31"]
    assert [each["runs"] for each in second["items"][2:]] == [[c["id"]], [d["id"]]]
    assert [each["node"] for each in second["items"][3]["effects"]] == ["last"] * had_succeeded
    await finish(stack, await latest(stack, "b"))
    await stack.reaches(d, "work", "waiting")
    assert (await stack.get(f"redos/{second['id']}"))["status"] == "running"
    await finish(stack, d)
    await redo_becomes(stack, second, "succeeded")
    assert await counts(stack, "abcd") == [3, 3, 1 + had_succeeded, 1 + had_succeeded]


def effects(repeats):
    return {each["node"]: each["times"] for each in repeats}


async def test_the_effects_include_what_reruns_from_a_node_have_kept(stack):
    await define_graph(stack, child={})
    nets = subprocess("nets", call("pay"), loop=for_each("${nets}"))
    throw = element("intermediateThrowEvent", "throw", '<messageEventDefinition messageRef="m"/>')
    flow = chain(nets, element("sendTask", "tell", messageRef="m"), throw, call("report"), call("mail"), job="a")
    await stack.publish(with_message(flow, key="1"), "a")
    run = await stack.start("a", {"nets": [1, 2, 3]}, business_date=DAY, wait=20)
    everything = {"pay": 3, "tell": 1, "throw": 1, "report": 1, "mail": 1}
    for node in ("report", "mail", "tell", "mail"):
        assert effects((await redo(stack, dry_run=True))["items"][0]["effects"]) == everything
        last, run = run, await stack.act(run, "rerun", wait=20, **{"from": node})
    assert effects((await stack.get(f"runs/{run['id']}/rerun"))["repeats"]) == everything
    from_report = await stack.get(f"runs/{run['id']}/rerun", **{"from": "report"})
    assert effects(from_report["repeats"]) == {"report": 1, "mail": 1}

    # As after retention, only the diagram is left to say what is inside the subprocess.
    journals = stack.server.app.journals
    load = journals.load_history
    with patch.object(type(journals), "load_history", lambda _, id: load("0" if id == last["id"] else id)):
        assert effects((await redo(stack, dry_run=True))["items"][0]["effects"]) == everything | {"pay": 1}


@embedded_only
async def test_the_later_dates_that_are_listed_are_those_that_get_flagged(stack):
    yesterday = {"type": "job", "job": "nav", "date": "T-1"}
    await define_graph(
        stack, a={}, nav={"after": ["a"], "conditions": {"yesterday": yesterday}}, report={"after": ["nav"]}
    )
    await mark_done(stack, "nav", "2025-09-30")
    days = ("2025-10-01", "2025-10-02", "2025-10-03")
    for day in days:
        await run_day(stack, "report", day)
    view = await redo_becomes(stack, await redo(stack, business_date=days[0]), "succeeded")
    flagged = [
        f"{job} {day[-2:]}"
        for day in days
        for job, each in (await day_of(stack, day)).items()
        if each["inputs_changed"]
    ]
    assert listed(view, "later") == flagged == ["nav 02", "report 02", "nav 03", "report 03"]
