"""How far a flag reaches, and runs that went ahead on a mark or a waiver."""

import os

import pytest

from tests.behaviour.test_redo import listed, redo, redo_becomes, run_day
from tests.support.days import day_becomes, day_of, define_graph, latest, mark_done
from tests.support.firing import move
from tests.support.gates import DAY, becomes, finish
from tests.support.stacks import embedded_only, eventually

DATES = [f"2025-10-0{number}" for number in range(1, 5)]


def awaiting(job, **fields):
    return {"conditions": {job: {"type": "job", "job": job, **fields}}}


async def flagged(stack, dates=DATES):
    return {
        f"{job} {day[-2:]}": each["outdated"] or each["inputs_changed"]
        for day in dates
        for job, each in (await day_of(stack, day)).items()
        if each["outdated"] or each["inputs_changed"]
    }


async def test_a_flag_passes_down_a_chain_of_dates_until_its_first_run_is_accepted(stack):
    nav = {"after": ["a"], **awaiting("nav", date="T-1")}
    await define_graph(stack, a={}, nav=nav, monthly=awaiting("nav", period="month"), invoice={"after": ["monthly"]})
    await mark_done(stack, "nav", "2025-09-30")
    for day in DATES[:3]:
        await run_day(stack, "nav", day)
    await stack.start("monthly", business_date=DATES[2])
    await day_becomes(stack, DATES[2], invoice="succeeded")

    view = await redo_becomes(stack, await redo(stack, business_date=DATES[0]), "succeeded")
    reach = ["nav 02", "invoice 03", "monthly 03", "nav 03"]
    assert listed(view, "later") == reach and not view["flagged_inputs"]
    assert (await flagged(stack)).keys() == set(reach)

    planned = await redo(stack, "monthly", business_date=DATES[2], dry_run=True)
    assert listed(planned, "flagged_inputs") == ["nav 02", "nav 03"]
    await redo_becomes(stack, await redo(stack, "monthly", business_date=DATES[2]), "succeeded")
    await run_day(stack, "nav", DATES[3])
    seen = await flagged(stack)
    assert seen.keys() == {*reach, "nav 04"}
    assert all("job nav ran again for 2025-10-01" in reason for reason in seen.values())
    assert (await stack.run(await latest(stack, "nav")))["inputs_changed"] == seen["nav 04"]

    await mark_done(stack, "nav", DATES[3])
    assert (await flagged(stack)).keys() == set(reach)
    await mark_done(stack, "nav", DATES[1])
    assert await flagged(stack) == {}
    await redo_becomes(stack, await redo(stack, business_date=DATES[0]), "succeeded")
    assert (await flagged(stack)).keys() == {"nav 02", "invoice 03", "monthly 03", "nav 03", "nav 04"}


async def test_the_flag_of_a_replaced_file_passes_on(stack, tmp_path):
    await move(stack, "2030-01-07T08:00Z")
    (file := tmp_path / "prices.csv").write_text("100")
    os.utime(file, (1_700_000_000, 1_700_000_000))
    arrives = {"file": {"type": "local_file", "stable_for": "PT0S", "path": str(file)}}
    await define_graph(stack, a={"conditions": arrives}, b="a", c="b")
    await run_day(stack, "c", "2030-01-07")

    async def is_read():
        rows = await stack.server.app.database.fetch("SELECT body FROM file_watch")
        return any(b'"contents":{' in bytes(row[0]) for row in rows)

    await eventually(is_read)
    file.write_text("2000")
    stack.advance(31)
    c = await stack.until(await latest(stack, "c"), lambda seen: seen["inputs_changed"])
    assert "job a had an input replaced for 2030-01-07" in c["inputs_changed"] and not c["outdated"]
    await mark_done(stack, "b", "2030-01-07")
    assert (await flagged(stack, ["2030-01-07"])).keys() == {"a 07"}


async def fail_up(stack):
    return await becomes(
        stack, await finish(stack, await stack.start("up", business_date=DATES[0]), "failed"), "failed"
    )


async def resume(stack, run):
    await stack.act(run, "resume", variables={"code": 0})
    await becomes(stack, run, "succeeded")


@pytest.mark.parametrize("has_succeeded", [False, True])
async def test_a_success_after_a_mark_counts_as_running_again(stack, has_succeeded):
    others = {"next": awaiting("up", date="T-1"), "month": awaiting("up", period="month")}
    await define_graph(stack, held="up", up={}, down=awaiting("up"), **others)
    if has_succeeded:
        await finish(stack, await stack.start("up", business_date=DATES[0]))
    up = await fail_up(stack)
    for day in DATES[:2]:
        await mark_done(stack, "up", day)
    for job, day in (("down", DATES[0]), ("next", DATES[1]), ("month", DATES[1])):
        await becomes(stack, await stack.start(job, business_date=day), "succeeded")
    assert await flagged(stack) == {}
    await resume(stack, up)
    reason = f"job up ran again for 2025-10-01, as run {up['id']}"
    assert await flagged(stack) == dict.fromkeys(["down 01", "next 02", "month 02"], reason)
    await day_becomes(stack, DATES[0], down="outdated")
    await redo_becomes(stack, await redo(stack, "down", business_date=DATES[0]), "succeeded")
    await mark_done(stack, "next", DATES[1])
    assert (await flagged(stack)).keys() == {"month 02"}


@embedded_only
async def test_resuming_a_run_that_a_later_success_had_made_good_counts_as_running_again(stack):
    await define_graph(stack, held="up", up={}, down={"after": ["up"]})
    up = await fail_up(stack)
    await finish(stack, await stack.start("up", business_date=DATES[0]))
    await day_becomes(stack, DATES[0], down="succeeded")
    await resume(stack, up)
    await day_becomes(stack, DATES[0], down="outdated")


@embedded_only
async def test_a_date_that_was_marked_done_with_no_run_can_be_started_and_fail(stack):
    await define_graph(stack, held="up", up={}, down={"after": ["up"]})
    await mark_done(stack, "up", DATES[0])
    await day_becomes(stack, DATES[0], down="succeeded")
    await fail_up(stack)
    await day_becomes(stack, DATES[0], up="failed", down="outdated")


@pytest.mark.parametrize("how", ["resume", "rerun", "start"])
async def test_a_success_after_a_waiver_flags_the_run_that_went_without_it(stack, how):
    await define_graph(
        stack, held="up", up={}, down={"after": ["up"]}, last={"after": ["down"]}, next=awaiting("up", date="T-1")
    )
    up = await fail_up(stack)
    for run in (await latest(stack, "down"), await stack.start("next", business_date=DATES[1])):
        await stack.post(f"runs/{run['id']}/conditions/up/waive", {})
        await becomes(stack, run, "succeeded")
    await day_becomes(stack, DATES[0], last="succeeded")
    if how == "resume":
        await resume(stack, up)
    else:
        again = await (stack.act(up, "rerun") if how == "rerun" else stack.start("up", business_date=DATES[0]))
        assert await flagged(stack) == {}
        await finish(stack, again)
    seen = await flagged(stack)
    assert seen.keys() == {"down 01", "last 01", "next 02"} and "job up was waived" in seen["last 01"]
    await day_becomes(stack, DATES[0], down="succeeded", last="succeeded")
    planned = await redo(stack, "up", business_date=DATES[0], through=DATES[1], dry_run=True)
    assert listed(planned) == ["up 01", "down 01", "next 02", "last 01"]
    await mark_done(stack, "down", DATES[0])
    await redo_becomes(stack, await redo(stack, "next", business_date=DATES[1]), "succeeded")
    assert await flagged(stack) == {}


@embedded_only
async def test_a_waived_job_that_succeeds_before_the_run_starts_counts_as_used(stack):
    await define_graph(stack, held="up", up={}, x={}, down={"after": ["up", "x"]})
    up = await fail_up(stack)
    await stack.post(f"runs/{(await latest(stack, 'down'))['id']}/conditions/up/waive", {})
    await resume(stack, up)
    await stack.start("x", business_date=DATES[0])
    await day_becomes(stack, DATES[0], down="succeeded")
    assert await flagged(stack) == {}
    await stack.act(up, "rerun")
    await day_becomes(stack, DATES[0], down="outdated")


async def test_a_redo_names_the_mark_at_which_a_chain_stops(stack):
    await define_graph(stack, acc=awaiting("acc", date="T-1"))
    for day in ("2025-09-30", DATES[2]):
        await mark_done(stack, "acc", day)
    for day in (*DATES[:2], DATES[3]):
        await becomes(stack, await stack.start("acc", business_date=day), "succeeded")
    for dry_run in (True, False):
        view = await redo(stack, "acc", business_date=DATES[0], through=DATES[3], dry_run=dry_run)
        assert (listed(view), listed(view, "stops_at"), view["later"]) == (["acc 01", "acc 02"], ["acc 03"], [])


async def test_the_overview_counts_outdated_runs_apart_until_they_are_redone(stack):
    async def groups():
        overview = await stack.get("overview", business_date=DAY)
        assert all(len(runs) == overview["counts"][group] for group, runs in overview["runs"].items())
        return {group: sorted(run["job"] for run in runs) for group, runs in overview["runs"].items() if runs}

    await define_graph(stack, a={}, b="a", c="b")
    await run_day(stack, "c")
    await becomes(stack, await stack.act(await latest(stack, "a"), "rerun"), "succeeded")
    assert await groups() == {"succeeded": ["a", "a"], "outdated": ["b", "c"]}
    await redo_becomes(stack, await redo(stack, "b"), "succeeded")
    assert await groups() == {"succeeded": ["a", "a", "b", "c"], "rerun": ["b", "c"]}
